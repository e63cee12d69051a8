"""The step for one factor's random effects: a proposal for every group at once, each accepted by itself."""

import jax.numpy as jnp
from jax import Array

from jaxord.core.likelihood import random_parts, row_log_probs
from jaxord.core.mixed.covariance import Roots
from jaxord.core.mixed.guide import drag
from jaxord.core.mixed.modes import apply, group_sums, with_effects
from jaxord.core.mixed.posterior import MixedPosterior, Point
from jaxord.core.problem import Params
from jaxord.gibbs.independence import draw_mixture, log_mixture

_HEAVY_SHARE = 0.2


def effects_step(key: Array, posterior: MixedPosterior, f: int, params: Params, roots: Roots, point: Point) -> Point:
    """Moves `point.u[f]`, given the standard fixed parameters and the other factors' effects."""
    problem, guide, current = posterior.problem, posterior.guide, point.u[f]
    pull = guide.pull(guide.pull_alone[f], params)
    if len(roots) > 1:
        parts = random_parts(problem.rows, with_effects(params, roots, point.u).effects)
        pull -= drag(problem, f, guide.curvature, jnp.asarray(sum(parts[:f] + parts[f + 1 :])))
    mean, spread, inverse = guide.conditional(f, roots[f], pull)

    share = jnp.asarray(_HEAVY_SHARE, current.dtype)
    z, uniform = draw_mixture(key, current.shape, share)
    proposed = mean + apply(spread, z)
    log_probs = row_log_probs(problem, with_effects(params, roots, (*point.u[:f], proposed, *point.u[f + 1 :])))
    log_ratio = group_sums(problem, f, problem.weights * (log_probs - point.log_probs))
    log_ratio += (current * current - proposed * proposed).sum(1) / 2
    log_ratio += log_mixture(apply(inverse, current - mean), share) - log_mixture(z, share)

    accepted = jnp.log(uniform) < log_ratio
    return point._replace(
        u=(*point.u[:f], jnp.where(accepted[:, None], proposed, current), *point.u[f + 1 :]),
        log_probs=jnp.where(accepted[problem.rows.codes[f]], log_probs, point.log_probs),
    )
