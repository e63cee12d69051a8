"""The latent values behind the observed levels."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.distribution import look_up
from jaxord.core.likelihood import linear_predictor, row_cuts
from jaxord.core.problem import Params, Problem


def draw_latent(key: Array, problem: Problem, params: Params) -> Array:
    """One unit's latent values for each row, from their exact conditional given its level.

    The shape is (rows, 1) for a cumulative model, and (rows, stages) for a sequential one, where
    a stage that the row never reached gets an unconstrained draw. The values are eta plus noise;
    nonparallel terms move the cuts that bound them.
    """
    family, link = look_up(problem.family, problem.link)
    eta = linear_predictor(problem.rows, params)[:, None]
    lower, upper = family.latent_bounds(jnp.asarray(problem.y), row_cuts(problem.rows, params))
    u = jax.random.uniform(key, lower.shape, eta.dtype)
    unbounded = jnp.isinf(lower) & jnp.isinf(upper)
    noise = link.truncated_quantile(u, jnp.where(unbounded, -1e30, lower - eta), upper - eta)
    return jnp.clip(eta + noise, lower, upper)
