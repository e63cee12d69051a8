"""The latent values behind the observed levels."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.likelihood import predictors
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.distributions.ordinal import look_up


def draw_latent(key: Array, problem: Problem, params: Params) -> Array:
    """One unit's latent values for each row, from their exact conditional given its level.

    The shape is (rows, 1) for a cumulative model, and (rows, stages) for a sequential one, where
    a stage that the row never reached gets an unconstrained draw. The values are eta plus noise;
    nonparallel terms move the cuts that bound them.
    """
    family, link = look_up(problem.family, problem.link)
    eta, cuts, scale = predictors(problem.rows, params)
    eta, scale = eta[:, None], jnp.expand_dims(scale, -1)
    lower, upper = family.latent_bounds(jnp.asarray(problem.y), cuts)
    u = jax.random.uniform(key, lower.shape, eta.dtype)
    unbounded = jnp.isinf(lower) & jnp.isinf(upper)
    noise = link.truncated_quantile(u, jnp.where(unbounded, -1e30, (lower - eta) / scale), (upper - eta) / scale)
    return jnp.clip(eta + scale * noise, lower, upper)
