"""The latent values behind the observed levels."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.likelihood import predictors
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.distributions.ordinal import look_up


def draw_latent(key: Array, problem: Problem, params: Params) -> Array:
    """One unit's latent values for each row, from their exact conditional given its level or range.

    The shape is (rows, 1) for a cumulative model, and (rows, stages) for a sequential one, where
    a stage that the row never reached gets an unconstrained draw. The values are eta plus noise;
    nonparallel terms move the cuts that bound them.
    """
    family, link = look_up(problem.family, problem.link)
    eta, cuts, scale = predictors(problem.rows, params)
    lowest, highest = jnp.asarray(problem.y), jnp.asarray(problem.rows.upper)
    if problem.rows.highest is not None and not problem.ordered:
        # A range bounds no single stage's value, so the stage that the row stopped at is drawn first.
        key, level_key = jax.random.split(key)
        lowest = highest = _draw_within(level_key, family.log_probs(link, eta, cuts, scale), lowest, highest)
    eta, scale = eta[:, None], jnp.expand_dims(scale, -1)
    lower, upper = family.latent_bounds(lowest, cuts)[0], family.latent_bounds(highest, cuts)[1]
    u = jax.random.uniform(key, lower.shape, eta.dtype)
    unbounded = jnp.isinf(lower) & jnp.isinf(upper)
    noise = link.truncated_quantile(u, jnp.where(unbounded, -1e30, (lower - eta) / scale), (upper - eta) / scale)
    return jnp.clip(eta + scale * noise, lower, upper)


def _draw_within(key: Array, log_probs: Array, lowest: Array, highest: Array) -> Array:
    level = jnp.arange(log_probs.shape[-1])
    inside = (level >= lowest[:, None]) & (level <= highest[:, None])
    below = jnp.cumsum(jax.nn.softmax(log_probs, where=inside), -1)
    drawn = (below < jax.random.uniform(key, (len(below), 1), below.dtype)).sum(-1, lowest.dtype)
    return jnp.clip(drawn, lowest, highest)
