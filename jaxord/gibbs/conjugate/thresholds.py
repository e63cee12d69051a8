"""The textbook step for a cumulative model's thresholds, given the latent values.

Under a flat prior, threshold k is uniform between the largest latent value of level k and the least of level k + 1
(Albert and Chib, 1993).
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.gibbs.conjugate.coefficients import LogPriorParts
from jaxord.gibbs.state import Info, metropolis


def threshold_step(
    key: Array, problem: Problem, log_prior: LogPriorParts, latent: Array, params: Params
) -> tuple[Params, Info]:
    """Draws each threshold uniformly between the latent values beside it, and accepts by the prior ratio."""
    level = problem.y
    if problem.rows.highest is not None:
        # A range's level is an unknown too, which is held where its latent value lies.
        level = jnp.clip(jnp.searchsorted(params.thresholds, latent[:, 0]), level, problem.rows.highest)
    level = jnp.where(problem.weights > 0, level, problem.num_levels)
    ends = jax.ops.segment_max(jnp.concatenate([latent, -latent], 1), level, problem.num_levels)
    # Thresholds around an empty level share one interval, and sorting puts them in order.
    lower, upper = jax.lax.cummax(ends[:-1, 0]), -jax.lax.cummax(ends[1:, 1], reverse=True)
    u = jax.random.uniform(key, (problem.num_levels,), latent.dtype)
    proposed = params._replace(thresholds=jnp.sort(lower + u[1:] * (upper - lower)))
    log_ratio = sum(log_prior(proposed)) - sum(log_prior(params))
    log_ratio = jnp.where((jnp.diff(proposed.thresholds) > 0).all() & (log_ratio != jnp.inf), log_ratio, -jnp.inf)
    # An empty end level leaves no interval, which is a failure and not a rejection.
    log_ratio = jnp.where(jnp.isfinite(upper - lower).all(), log_ratio, jnp.nan)
    return metropolis(u[0], log_ratio, proposed, params), Info.of(log_ratio)
