"""Steps for the random effects: factor by factor, a proposal for every group at once, each accepted by itself."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.covariance import Effects, Roots, apply, with_effects
from jaxord.core.likelihood import row_log_probs
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.gibbs.collapsed.independence import draw_mixture, log_mixture
from jaxord.gibbs.collapsed.recentering import Overlaps, recentering_step
from jaxord.gibbs.state import State
from jaxord.inference.mixed.by_group import group_sums
from jaxord.inference.mixed.guide import score_from_others
from jaxord.inference.mixed.posterior import MixedPosterior, Point
from jaxord.inference.mixed.warp import Warp, Warped

_HEAVY_SHARE = 0.2


def update_all_effects(
    key: Array, whole: MixedPosterior, overlaps: Overlaps, warp: Warp | None, state: State
) -> tuple[Array, Effects, State]:
    """Every factor in turn, and then the trades between them. Also returns a key for the next step, and the new e."""
    posterior, point, position = whole, state.point, state.position
    if warp is not None:
        posterior, position = warp.at_mode(whole, point.mode), warp.positions(position)[point.mode]
    _, params, roots = posterior.population(position)
    onward, trade_key, *keys = jax.random.split(key, len(roots) + 2)
    for f, key in enumerate(keys):
        point = effects_step(key, posterior, f, params, roots, point)
    u = recentering_step(trade_key, overlaps, roots, point.u)
    user = posterior.fixed.basis.mixed_to_user(posterior.problem, with_effects(params, roots, u), roots)
    point = point._replace(u=u, params=user)
    log_density, e = posterior.reweigh(position, point)
    if warp is None:
        return onward, e, State(point, position, log_density)
    # New effects change every mode's chance, so the coordinate that picks this one is drawn again.
    onward, pick_key = jax.random.split(onward)
    quantile = jax.random.uniform(pick_key, (), position.dtype)
    return onward, e, State.pinned(Warped(whole, warp, e), state.position, point.mode, quantile)


def effects_step(key: Array, posterior: MixedPosterior, f: int, params: Params, roots: Roots, point: Point) -> Point:
    """Moves `point.u[f]`, given the standard fixed parameters and the other factors' effects."""
    problem, guide, current = posterior.problem, posterior.guide, point.u[f]
    score = guide.score(guide.score_alone[f], params)
    if len(roots) > 1:
        score -= score_from_others(problem, f, guide.curvature, with_effects(params, roots, point.u).effects)
    mean, cov_root, inverse = guide.conditional(f, roots[f], score)

    share = jnp.asarray(_HEAVY_SHARE, current.dtype)
    z, uniform = draw_mixture(key, current.shape, share)
    correction = log_mixture(apply(inverse, current - mean), share) - log_mixture(z, share)
    point = _accept(problem, f, params, roots, point, mean + apply(cov_root, z), correction - jnp.log(uniform))
    if problem.rows.scale_design is None:
        return point
    return _stretch(jax.random.fold_in(key, 1), problem, params, roots, point)


def _stretch(key: Array, problem: Problem, params: Params, roots: Roots, point: Point) -> Point:
    """Scales each group's noise, and with it its distance from the threshold nearest its answers.

    A group that uses only two levels fixes just the ratio of those two, and no normal proposal
    follows that thin, curved ridge.
    """
    totals = group_sums(problem, 0, problem.weights[:, None] * jnp.stack([problem.y, jnp.ones_like(problem.y)], 1))
    pivot = jnp.take(params.thresholds, (totals[:, 0] / jnp.maximum(totals[:, 1], 1)).astype(jnp.int32), mode="clip")
    step, noise = jax.random.normal(key, (2, len(pivot)), pivot.dtype)
    effects = apply(roots[0], point.u[0])
    moves = jnp.zeros_like(effects).at[:, problem.rows.designs[0].shape[1]].set(step)
    moves = moves.at[:, 0].set((effects[:, 0] - pivot) * jnp.expm1(step))
    proposed = point.u[0] + apply(jnp.linalg.inv(roots[0]), moves)
    return _accept(problem, 0, params, roots, point, proposed, step - jnp.log(jax.scipy.special.ndtr(noise)))


def _accept(
    problem: Problem, f: int, params: Params, roots: Roots, point: Point, proposed: Array, allowance: Array
) -> Point:
    """Each group takes its proposal if its log density falls by less than its `allowance`."""
    current = point.u[f]
    log_probs = row_log_probs(problem, with_effects(params, roots, (*point.u[:f], proposed, *point.u[f + 1 :])))
    gain = group_sums(problem, f, problem.weights * (log_probs - point.log_probs))
    accepted = gain + (current * current - proposed * proposed).sum(1) / 2 + allowance > 0
    return point._replace(
        u=(*point.u[:f], jnp.where(accepted[:, None], proposed, current), *point.u[f + 1 :]),
        log_probs=jnp.where(accepted[problem.rows.codes[f]], log_probs, point.log_probs),
    )
