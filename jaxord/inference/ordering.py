"""The region where a cumulative model's cuts are in order at every row of the data, and at any of `ordered_at`."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.core.likelihood import effects_by_cut
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.inference.derivatives import Expansion, cut_design, flat_by_block


def rows_kept_in_order(problem: Problem) -> Array:
    """Their columns of Z."""
    return problem.rows.Z if problem.ordered_at is None else jnp.vstack([problem.rows.Z, problem.ordered_at])


def least_gaps(problem: Problem, params: Params, count: int | None = None) -> Array:
    """How far apart adjacent thresholds must be for no row's cuts to cross: all of them, or the first `count`."""
    steps = jnp.diff(effects_by_cut(problem.rows, params)[:, :count])
    return (rows_kept_in_order(problem) @ steps).max(0) if problem.can_cross else jnp.zeros(steps.shape[1], steps.dtype)


def expand_barrier(problem: Problem, params: Params) -> Expansion:
    """Sums, over the free gaps, the log of their harmonic mean over the rows; in the free parameters.

    It is concave, and falls like the log of the smallest gap, however many rows there are. Without
    nonparallel terms it is the sum of the log gaps. Outside the region it is NaN.
    Thresholds that follow a pattern have many gaps and few parameters, so there one mean takes in all the gaps.
    """
    rows, cuts, pooled = problem.rows, problem.num_levels - 1, problem.has_patterned_thresholds
    free = problem.num_free_cuts if problem.has_free_gaps else cuts
    V = cut_design(rows_kept_in_order(problem) if problem.can_cross else rows.Z[:1])
    gaps = V @ jnp.diff(jnp.concatenate([params.thresholds[None], effects_by_cut(rows, params)])[:, :free])
    inverse = jnp.where(gaps > 0, 1 / gaps, jnp.nan)
    total = inverse.sum() if pooled else inverse.sum(0)
    derivatives = inverse * inverse / total

    # Derivatives in the differences of adjacent columns of [thresholds; nonparallel].
    gradient = V.T @ derivatives
    blocks = -2 * jnp.einsum("ik,ia,ib->kab", derivatives * inverse, V, V)
    if not pooled:
        blocks += jnp.einsum("ak,bk->kab", gradient, gradient)
    difference = jnp.diff(jnp.eye(free, cuts, dtype=V.dtype), axis=0)
    gradient = (gradient @ difference).ravel()
    # Transposed differences, not products with `difference`: those would be cubic in the levels.
    differenced = jnp.pad(
        jnp.einsum("kab,km->akbm", blocks, difference), [(0, 0), (1, cuts - free + 1), (0, 0), (0, 0)]
    )
    hessian = -jnp.diff(differenced, axis=1).reshape(gradient.size, -1)
    if pooled:
        hessian += jnp.outer(gradient, gradient)

    def to_parameters(matrix: Array) -> Array:
        return jnp.concatenate(list(flat_by_block(rows, matrix).values()), 1)

    gradient, hessian = to_parameters(gradient[None])[0], to_parameters(to_parameters(hessian).T)
    place = problem.layout.positions("thresholds", "nonparallel", "pattern")
    zeros = jnp.zeros((problem.num_params,) * 2, V.dtype)
    return Expansion(
        -jnp.log(total / len(V)).sum(), zeros[0].at[place].set(gradient), zeros.at[np.ix_(place, place)].set(hessian)
    ).narrowed(problem)
