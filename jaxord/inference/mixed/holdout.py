"""The probability of a whole unit's rows, with the effects that belong to it alone integrated out."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.covariance import Roots, apply, roots_of
from jaxord.core.likelihood import random_parts, row_log_probs
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.inference.mixed.marginal import log_marginals
from jaxord.inference.mixed.modes import Precision, expand_effects, find_modes, gather_up, no_effects
from jaxord.inference.mixed.quadrature import default_nodes, integrate_groups


def unit_log_likelihoods(own: tuple[int, ...], units: int, unit: Array, problem: Problem, params: Params) -> Array:
    """(units,). `own` lists the factors inside the unit, innermost first; the others keep their effects."""
    if not own:
        return jax.ops.segment_sum(problem.weights * row_log_probs(problem, params), unit, units)
    assert params.sd is not None and params.corr is not None
    roots = roots_of(problem.factors, params.sd, params.corr)
    kept = [part for f, part in enumerate(random_parts(problem.rows, params.effects)) if f not in own]
    inner = _shifted(problem.with_factors(own), sum(kept))
    integrate = _one_level if len(own) == 1 else _two_levels
    by_group = integrate(inner, params._replace(effects=()), tuple(roots[f] for f in own))
    return gather_up(by_group, inner.rows.codes[-1], unit, units)


def _shifted(problem: Problem, eta: Array | int) -> Problem:
    return problem.with_rows(offset=problem.rows.offset + eta)


def _one_level(problem: Problem, params: Params, roots: Roots, nodes: int | None = None) -> Array:
    modes = find_modes(problem, params, roots, no_effects(problem))
    return log_marginals(problem, params, roots, modes, nodes or max(default_nodes(problem), 2), order=0)[0]


def _two_levels(problem: Problem, params: Params, roots: Roots) -> Array:
    """Quadrature over each outer group's effect, around quadrature over the inner ones."""
    (inner, outer), (_, design), factor = problem.rows.codes, problem.rows.designs, problem.factors[1]
    modes = find_modes(problem, params, roots, no_effects(problem))
    curvature = expand_effects(problem, params, roots, modes)[2]
    cov_root = jnp.linalg.cholesky(Precision.of(problem, roots, curvature, upright=True).covariances(problem)[1])

    def log_joint(u: Array) -> Array:
        given = _shifted(problem.with_factors((0,)), (design * apply(roots[1], u)[outer]).sum(1))
        return gather_up(_one_level(given, params, roots[:1], 7), inner, outer, factor.size)

    return integrate_groups(log_joint, modes[1], cov_root, 7)
