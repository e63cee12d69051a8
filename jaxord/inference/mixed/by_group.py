"""Sums of rows by group, and the algebra of each group's small matrix."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from jaxord.core.covariance import FEW_TERMS, Effects, apply
from jaxord.core.problem import Problem


def no_effects(problem: Problem) -> Effects:
    return tuple(jnp.zeros((factor.size, factor.terms), problem.weights.dtype) for factor in problem.factors)


def group_sums(problem: Problem, f: int, values: Array) -> Array:
    return jax.ops.segment_sum(values, problem.rows.codes[f], problem.factors[f].size)


def gather_up(values: Array, inner: Array, outer: Array, size: int) -> Array:
    """Sums groups' values into the larger groups that hold them."""
    return jax.ops.segment_sum(values, jax.ops.segment_max(outer, inner, len(values)), size)


def group_scores(problem: Problem, f: int, slope: Array) -> Array:
    """From the rows' `eta_derivatives` to the gradient in each group's effects."""
    return group_sums(problem, f, slope.reshape(len(slope), -1) * problem.rows.terms(f))


def group_information(problem: Problem, f: int, design: Array, curvature: Array, upright: bool = False) -> Array:
    """With `upright`, there is no curvature of the wrong sign, as the cauchit link and effects on the scale give."""
    if curvature.ndim == 1:
        return _sums_of_squares(problem, f, design, jnp.maximum(curvature, 0) if upright else curvature)
    information = group_sums(problem, f, curvature * design[:, :, None] * design[:, None, :])
    if not upright:
        return information
    # Nearly every row is a saddle in eta and the log scale, so only a group's total can be judged.
    values, vectors = jnp.linalg.eigh(jax.lax.stop_gradient(information))
    wrong: Array = (vectors * jnp.minimum(values, 0)[:, None]) @ vectors.mT
    return information - 2 * wrong


def _sums_of_squares(problem: Problem, f: int, design: Array, weights: Array) -> Array:
    """Each group's Z' W Z. For many terms it is made column by column, so that no row has a matrix of its own."""
    if design.shape[1] <= FEW_TERMS:
        return group_sums(problem, f, weights[:, None, None] * (design[:, :, None] * design[:, None, :]))
    one_column = jax.checkpoint(lambda term: group_sums(problem, f, (weights * term)[:, None] * design))
    columns: Array = jax.lax.map(one_column, design.T)
    return columns.swapaxes(0, 1)


def cov_root_of(precision: Array) -> Array:
    """For each group, the upper triangular R whose R R' is the inverse of `precision`.

    For a few terms it is Gram-Schmidt written out, because LAPACK would be called once per group.
    """
    if precision.shape[-1] > FEW_TERMS:
        identity = jnp.broadcast_to(jnp.eye(precision.shape[-1], dtype=precision.dtype), precision.shape)
        return solve_triangular(jnp.linalg.cholesky(precision), identity, lower=True).mT
    columns: list[Array] = []
    for j, column in enumerate(jnp.eye(precision.shape[-1], dtype=precision.dtype)):
        weight = precision[..., None, j, :]
        column = column - sum(earlier * apply(weight, earlier) for earlier in columns)
        columns.append(column * jax.lax.rsqrt(apply(weight, column)))
    return jnp.stack(columns, -1)


def log_det(cov_root: Array) -> Array:
    return jnp.log(jnp.diagonal(cov_root, axis1=-2, axis2=-1)).sum(-1)


def squared_norm(u: Effects) -> Array:
    return sum((jnp.vdot(part, part) for part in u[1:]), jnp.vdot(u[0], u[0]))


def group_copies(problem: Problem) -> list[Array]:
    """How many times each group of each factor counts."""
    rows = problem.rows
    if rows.copies is None:
        return [jnp.ones(factor.size, rows.weights.dtype) for factor in problem.factors]
    pairs = zip(rows.codes, problem.factors, strict=True)
    return [jax.ops.segment_max(rows.copies, codes, factor.size).clip(0) for codes, factor in pairs]


def total_of(problem: Problem, shares: Sequence[Array]) -> Array:
    """Of something that is shared out among each factor's groups."""
    return jnp.stack([(count * share).sum() for count, share in zip(group_copies(problem), shares, strict=True)]).sum()
