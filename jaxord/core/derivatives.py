"""The log-likelihood's gradient and Hessian, from per-row derivatives and matrix products.

Row i meets cut k at t_ik = V_i @ A[:, k] - X_i @ coef, where V = [1, -Z] and A stacks the
thresholds on the nonparallel coefficients. Everything below is the chain rule for that.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.distribution import look_up
from jaxord.core.families import RowDerivatives
from jaxord.core.likelihood import (
    block_size,
    cells_per_row,
    linear_predictor,
    log_likelihood,
    row_cuts,
    sum_over_blocks,
)
from jaxord.core.problem import Params, Problem, Rows

# Up to this many cuts, a product with indicators beats a scatter.
_FEW_CUTS = 12


class Expansion(NamedTuple):
    """A function's value, gradient and Hessian at one point, in the order of `Params.flatten`."""

    value: Array
    gradient: Array
    hessian: Array

    def plus(self, other: "Expansion", weight: Array | float = 1.0) -> "Expansion":
        return Expansion(*(mine + weight * theirs for mine, theirs in zip(self, other, strict=True)))


def cut_design(rows: Rows) -> Array:
    return jnp.concatenate([jnp.ones_like(rows.offset)[:, None], -rows.Z], 1)


def _by_cut(cut: Array | None, values: Array, columns: Array, cuts: int) -> Array:
    """(cuts, r): the sum over rows of (rows, m) `values` times (rows, r) `columns`, for each cut."""
    if cut is not None:
        if cuts > _FEW_CUTS and jax.default_backend() == "cpu":
            return jnp.zeros((cuts, columns.shape[1]), values.dtype).at[cut].add(values[..., None] * columns[:, None])
        index = jnp.arange(cuts, dtype=cut.dtype)
        parts = (jnp.where(cut[:, j, None] == index, values[:, j, None], 0) for j in range(cut.shape[1]))
        values = sum(parts, jnp.zeros((), values.dtype))
    return values.T @ columns


def _outer(left: Array, right: Array) -> Array:
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)


def assemble_gradient(rows: Rows, cut: Array | None, gradient: Array, cuts: int) -> Params:
    """Carries weighted derivatives in t_ik back to the parameters."""
    by_cut = _by_cut(cut, gradient, cut_design(rows), cuts).T
    return Params(by_cut[0], -gradient.sum(1) @ rows.X, by_cut[1:])


def assemble_hessian(rows: Rows, parts: RowDerivatives, cuts: int) -> Array:
    """Carries weighted second derivatives in t_ik back to the parameters."""
    V, X = cut_design(rows), rows.X
    (r, p), pairs = (V.shape[1], X.shape[1]), _outer(V, V)

    def band(cut: Array | None, values: Array, k: int) -> Array:
        blocks = _by_cut(cut, values, pairs, cuts).reshape(cuts, r, r)
        return jnp.einsum("kab,kl->akbl", blocks, jnp.eye(cuts, k=k, dtype=V.dtype)).reshape(r * cuts, -1)

    among_cuts, with_eta = band(parts.cut, parts.curvature, 0), parts.curvature
    if parts.cut is not None and parts.coupling is not None:
        above = band(parts.cut[:, :1], parts.coupling[:, None], 1)
        among_cuts, with_eta = among_cuts + above + above.T, with_eta + parts.coupling[:, None]
    mixed = -_by_cut(parts.cut, with_eta, _outer(V, X), cuts).reshape(cuts, r, p)
    mixed = mixed.transpose(1, 0, 2).reshape(r * cuts, p)
    among_coef = X.T @ (with_eta.sum(1)[:, None] * X)
    # In the flat order, `coef` stands between the thresholds and the nonparallel coefficients.
    first, rest = slice(cuts), slice(cuts, None)
    return jnp.block(
        [
            [among_cuts[first, first], mixed[first], among_cuts[first, rest]],
            [mixed[first].T, among_coef, mixed[rest].T],
            [among_cuts[rest, first], mixed[rest], among_cuts[rest, rest]],
        ]
    )


def _weighted_derivatives(problem: Problem, rows: Rows, params: Params) -> tuple[Array, RowDerivatives]:
    family, link = look_up(problem.family, problem.link)
    log_prob, parts = family.derivatives(link, rows.y, linear_predictor(rows, params), row_cuts(rows, params))
    weights = rows.weights
    return log_prob, RowDerivatives(
        parts.cut,
        parts.gradient * weights[:, None],
        parts.curvature * weights[:, None],
        None if parts.coupling is None else parts.coupling * weights,
    )


def eta_derivatives(problem: Problem, params: Params) -> tuple[Array, Array, Array]:
    """Each row's weighted log-probability, its derivative in eta, and minus its second derivative."""
    log_prob, parts = _weighted_derivatives(problem, problem.rows, params)
    curvature = parts.curvature.sum(1) + (0 if parts.coupling is None else 2 * parts.coupling)
    return log_prob * problem.weights, -parts.gradient.sum(1), -curvature


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def sampling_likelihood(problem: Problem, params: Params, batch: int) -> Array:
    """`log_likelihood` with a faster derivative, in the fixed parameters only.

    `batch` is the size of any `vmap` around the call, to size the blocks of rows.
    """
    return log_likelihood(problem, params, block_size(batch * cells_per_row(problem)))


@sampling_likelihood.defjvp
def _sampling_likelihood_jvp(
    batch: int, primals: tuple[Problem, Params], tangents: tuple[Problem, Params]
) -> tuple[Array, Array]:
    problem, params = primals

    def of_block(rows: Rows) -> tuple[Array, Params]:
        log_prob, parts = _weighted_derivatives(problem, rows, params)
        return log_prob @ rows.weights, assemble_gradient(rows, parts.cut, parts.gradient, problem.num_levels - 1)

    value, gradient = sum_over_blocks(of_block, problem.rows, block_size(4 * batch * cells_per_row(problem)))
    return value, gradient.flatten() @ tangents[1].flatten()


def expand_likelihood(problem: Problem, params: Params) -> Expansion:
    cuts = problem.num_levels - 1

    def of_block(rows: Rows) -> Expansion:
        log_prob, parts = _weighted_derivatives(problem, rows, params)
        gradient = assemble_gradient(rows, parts.cut, parts.gradient, cuts)
        return Expansion(log_prob @ rows.weights, gradient.flatten(), assemble_hessian(rows, parts, cuts))

    # Each block builds a whole Hessian, so it needs enough rows to pay for one.
    block = max(block_size(4 * cells_per_row(problem)), 8 * problem.num_params)
    return sum_over_blocks(of_block, problem.rows, block)
