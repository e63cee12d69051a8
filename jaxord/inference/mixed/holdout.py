"""The probability of a whole unit's rows, with the effects that belong to it alone integrated out."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.covariance import Roots, apply, roots_of, with_effects
from jaxord.core.likelihood import linear_predictor, random_parts, row_log_probs
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.inference.mixed.by_group import cov_root_of, gather_up, group_sums, no_effects
from jaxord.inference.mixed.modes import expand_effects, find_modes, find_modes_and_spread
from jaxord.inference.mixed.precision import Precision
from jaxord.inference.mixed.quadrature import default_nodes, integrate_groups
from jaxord.runtime.tracing import computed_once, pytree, static

_NESTED_NODES = 7


@pytree
class Units:
    """What is left out, one at a time."""

    codes: Any
    """Each row's unit."""
    count: int = static()
    own: tuple[int, ...] = static()
    """The factors inside a unit, innermost first. The others keep their effects."""
    dtype: str = static()
    """Of the integration."""


def unit_log_likelihoods(units: Units, problem: Problem, params: Params) -> Array:
    if not units.own:
        return jax.ops.segment_sum(problem.weights * row_log_probs(problem, params), units.codes, units.count)
    assert params.sd is not None and params.corr is not None
    roots = roots_of(problem.factors, params.sd, params.corr)
    inner, fixed = _given_the_rest(problem, params, units.own)
    integrate = _one_level if len(units.own) == 1 else _two_levels
    by_group = integrate(*_rounded((inner, fixed, tuple(roots[f] for f in units.own)), units.dtype))
    return gather_up(by_group.astype(problem.weights.dtype), inner.rows.codes[-1], units.codes, units.count)


def _given_the_rest(problem: Problem, params: Params, own: tuple[int, ...]) -> tuple[Problem, Params]:
    """With only these factors, and the rest of eta as an offset. Thresholds are centred, so that they round well."""
    rows, fixed, centre = problem.rows, params._replace(effects=()), params.thresholds.mean()
    kept = (part for f, part in enumerate(random_parts(rows, params.effects)) if f not in own)
    inner = problem.with_factors(own).with_rows(
        X=rows.X[:, :0], offset=sum(kept, linear_predictor(rows, fixed) - centre)
    )
    return inner, fixed._replace(coef=params.coef[:0], thresholds=params.thresholds - centre)


def _rounded[T](tree: T, dtype: str) -> T:
    rounded: T = jax.tree.map(lambda a: a.astype(dtype) if jnp.result_type(a).kind == "f" else a, tree)
    return rounded


def _one_level(problem: Problem, params: Params, roots: Roots, nodes: int | None = None) -> Array:
    (modes,), cov_root = find_modes_and_spread(problem, params, roots, no_effects(problem))

    def log_joint(u: Array) -> Array:
        # Fused with the sums, the link would not be vectorised.
        log_probs = computed_once(problem.weights * row_log_probs(problem, with_effects(params, roots, (u,))))
        return group_sums(problem, 0, log_probs)

    return integrate_groups(log_joint, modes, cov_root, nodes or max(default_nodes(problem), 2))


def _two_levels(problem: Problem, params: Params, roots: Roots) -> Array:
    """Quadrature over each outer group's effect, around quadrature over the inner ones."""
    (inner, outer), (_, design), factor = problem.rows.codes, problem.rows.designs, problem.factors[1]
    modes = find_modes(problem, params, roots, no_effects(problem))
    curvature = expand_effects(problem, params, roots, modes)[2]
    cov_root = cov_root_of(Precision.of(problem, roots, curvature, upright=True).blocks_of(problem, 1))

    def log_joint(u: Array) -> Array:
        offset = problem.rows.offset + (design * apply(roots[1], u)[outer]).sum(1)
        given = problem.with_factors((0,)).with_rows(offset=offset)
        return gather_up(_one_level(given, params, roots[:1], _NESTED_NODES), inner, outer, factor.size)

    return integrate_groups(log_joint, modes[1], cov_root, _NESTED_NODES)
