"""The log-likelihood's gradient and Hessian, from per-row derivatives and matrix products.

Row i meets cut k at u_ik = V_i @ A[:, k] - X_i @ coef, where V = [1, -Z] and A stacks the
thresholds on the nonparallel coefficients, and the link sees t_ik = u_ik / exp(W_i @ scale).
Everything below is the chain rule for that. An effect that follows a pattern is a row of A, times one coefficient.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.core.groups import split
from jaxord.core.layout import symmetric_matrix
from jaxord.core.likelihood import block_size, cells_per_row, log_likelihood, predictors, sum_over_blocks
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.core.rows import Rows
from jaxord.distributions.families import RowDerivatives
from jaxord.distributions.ordinal import look_up

# Up to this many cuts, a product with indicators beats a scatter.
_FEW_CUTS = 12


class Expansion(NamedTuple):
    """A function's value, gradient and Hessian at one point."""

    value: Array
    gradient: Array
    hessian: Any
    """An array; or with many levels, a `Bordered`."""
    memory: Any = None
    """What the function wants back at the next point of a climb."""

    def plus(self, other: "Expansion", weight: Array | float = 1.0) -> "Expansion":
        value, gradient, hessian = jax.tree.map(lambda mine, theirs: mine + weight * theirs, self[:3], other[:3])
        return Expansion(value, gradient, hessian, self.memory)

    def narrowed(self, problem: Problem) -> "Expansion":
        """In the free parameters."""
        return Expansion(self.value, problem.narrow(self.gradient), problem.narrow(problem.narrow(self.hessian).T))

    def through(self, function: Callable[[Array], Array], point: Array) -> "Expansion":
        """The chain rule: from an expansion at `function(point)` to one at `point`."""
        center = function(point)

        def quadratic(moved: Array) -> Array:
            step = function(moved) - center
            return self.value + jnp.dot(self.gradient + step @ self.hessian / 2, step)

        return Expansion.of(quadratic, point)

    @staticmethod
    def of(function: Callable[[Array], Array], point: Array) -> "Expansion":
        """By automatic differentiation, for functions that never see the rows."""
        (value, gradient), along = jax.linearize(jax.value_and_grad(function), point)
        return Expansion(value, gradient, jax.vmap(along)(jnp.eye(point.size, dtype=point.dtype))[1])


class GroupExpansion(NamedTuple):
    """Derivatives of each group's log-likelihood, in the P flat fixed parameters and in its q effects."""

    score: Array
    """(groups, P)"""
    effect_score: Array
    """(groups, q)"""
    mixed: Array
    """(groups, q, P): second derivatives."""
    information: Array
    """(groups, q, q): minus the second derivatives."""
    hessian: Array
    """(P, P): a weighted sum over the groups."""


class _ScaleDerivatives(NamedTuple):
    """Of each row's weighted log-probability in its log scale."""

    gradient: Array
    curvature: Array
    with_cuts: Array
    """(rows, m): the mixed derivative with each u_ik."""


def cut_design(Z: Array) -> Array:
    return jnp.concatenate([jnp.ones((len(Z), 1), Z.dtype), -Z], 1)


def _by_cut(cut: Array | None, values: Array, columns: Array, cuts: int) -> Array:
    """(cuts, r): the sum over rows of (rows, m) `values` times (rows, r) `columns`, for each cut."""
    if cut is not None:
        if cuts > _FEW_CUTS:
            return jnp.zeros((cuts, columns.shape[1]), values.dtype).at[cut].add(values[..., None] * columns[:, None])
        index = jnp.arange(cuts, dtype=cut.dtype)
        parts = (jnp.where(cut[:, j, None] == index, values[:, j, None], 0) for j in range(cut.shape[1]))
        values = sum(parts, jnp.zeros((), values.dtype))
    return values.T @ columns


def _outer(left: Array, right: Array) -> Array:
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)


def by_block(rows: Rows, by_cut: Array) -> dict[str, Array]:
    """From derivatives in A, on the last two axes, to those in the blocks of parameters that make it up."""
    free = 1 + rows.num_nonparallel
    blocks = {"thresholds": by_cut[..., 0, :], "nonparallel": by_cut[..., 1:free, :]}
    if rows.patterns is not None:
        blocks["pattern"] = (by_cut[..., free:, :] * rows.patterns.matrix(by_cut.dtype)).sum(-1)
    return blocks


def flat_by_block(rows: Rows, by_cut: Array) -> dict[str, Array]:
    """`by_block` of a matrix whose columns are A, raveled. Each block is raveled too."""
    columns = 1 + rows.Z.shape[-1]
    blocks = by_block(rows, by_cut.reshape(len(by_cut), columns, by_cut.shape[1] // columns))
    return {name: part.reshape(len(part), math.prod(part.shape[1:])) for name, part in blocks.items()}


def assemble_gradient(rows: Rows, cut: Array | None, gradient: Array, cuts: int) -> Params:
    """Carries weighted derivatives in u_ik back to the parameters."""
    by_cut = _by_cut(cut, gradient, cut_design(rows.Z), cuts).T
    return Params(coef=-gradient.sum(1) @ rows.X, **by_block(rows, by_cut))  # type: ignore[arg-type]


def assemble_hessian(rows: Rows, parts: RowDerivatives, cuts: int, scale: _ScaleDerivatives | None = None) -> Array:
    """Carries weighted second derivatives in u_ik, and in the log scale, back to the parameters."""
    V, X = cut_design(rows.Z), rows.X
    r, pairs = V.shape[1], _outer(V, V)

    def band(cut: Array | None, values: Array, k: int) -> Array:
        blocks = _by_cut(cut, values, pairs, cuts).reshape(cuts, r, r)
        return jnp.einsum("kab,kl->akbl", blocks, jnp.eye(cuts, k=k, dtype=V.dtype)).reshape(r * cuts, -1)

    def between(cut: Array, values: Array) -> Array:
        """At each row's pair of cuts, which are neighbours unless it has a range."""
        if rows.highest is None:
            return band(cut[:, :1], values[:, None], 1)
        blocks = jnp.zeros((cuts, cuts, r * r), V.dtype).at[cut[:, 0], cut[:, 1]].add(values[:, None] * pairs)
        return blocks.reshape(cuts, cuts, r, r).transpose(2, 0, 3, 1).reshape(r * cuts, -1)

    def with_cuts(values: Array, columns: Array) -> Array:
        mixed = _by_cut(parts.cut, values, _outer(V, columns), cuts).reshape(cuts, r, columns.shape[1])
        return mixed.transpose(1, 0, 2).reshape(r * cuts, columns.shape[1])

    among_cuts = band(parts.cut, parts.curvature, 0)
    if parts.cut is not None and parts.coupling is not None:
        above = between(parts.cut, parts.coupling)
        among_cuts += above + above.T
    for factors in parts.factors:
        left, right = (_outer(V, part) for part in factors)
        above = jnp.where(np.tile(~np.tri(cuts, dtype=bool), (r, r)), left.T @ right, 0)
        among_cuts += above + above.T
    with_eta = parts.hessian_times(jnp.ones_like(parts.gradient))
    mixed, among_coef = -with_cuts(with_eta, X), X.T @ (with_eta.sum(1)[:, None] * X)

    pairs_of_blocks = {("coef", "coef"): among_coef}
    for name, part in (flat_by_block(rows, among_cuts) | {"coef": mixed}).items():
        pairs_of_blocks |= {(name, other): block for other, block in flat_by_block(rows, part.T).items()}
    if scale is not None:
        W, with_scale = rows.W, with_cuts(scale.with_cuts, rows.W)
        pairs_of_blocks |= {("scale", other): block for other, block in flat_by_block(rows, with_scale.T).items()}
        pairs_of_blocks |= {
            ("coef", "scale"): -X.T @ (scale.with_cuts.sum(1)[:, None] * W),
            ("scale", "scale"): W.T @ (scale.curvature[:, None] * W),
        }
    return symmetric_matrix(pairs_of_blocks)


def weighted_derivatives(
    problem: Problem, rows: Rows, params: Params
) -> tuple[Array, RowDerivatives, _ScaleDerivatives | None]:
    family, link = look_up(problem.family, problem.link)
    eta, cuts, scale = predictors(rows, params)
    log_prob, t, parts = family.derivatives(link, rows.y, eta, cuts, scale, rows.highest)
    parts = parts.rescaled(rows.weights, rows.weights)
    if isinstance(scale, float):
        return log_prob, parts, None
    bent = parts.gradient + parts.hessian_times(t)
    in_scale = _ScaleDerivatives(-(parts.gradient * t).sum(1), (bent * t).sum(1), -bent / scale[:, None])
    return log_prob, parts.rescaled(1 / scale, 1 / (scale * scale)), in_scale


def _gradient(problem: Problem, rows: Rows, parts: RowDerivatives, scale: _ScaleDerivatives | None) -> Array:
    gradient = assemble_gradient(rows, parts.cut, parts.gradient, problem.num_levels - 1)
    return (gradient if scale is None else gradient._replace(scale=scale.gradient @ rows.W)).flatten()


def eta_derivatives(problem: Problem, params: Params) -> tuple[Array, Array, Array]:
    """Each row's weighted log-probability, its derivative in eta, and minus its second derivative.

    If some random terms act on the log scale, the last two are (rows, q) and (rows, q, q): in eta or in
    the log scale, whichever each term moves.
    """
    rows = problem.rows
    log_prob, parts, scale = weighted_derivatives(problem, rows, params)
    slope, curvature = -parts.gradient.sum(1), -parts.hessian_times(jnp.ones_like(parts.gradient)).sum(1)
    if rows.scale_design is not None and scale is not None:
        moves_scale = np.repeat([0, 1], [rows.designs[0].shape[1], rows.scale_design.shape[1]])
        slope = jnp.stack([slope, scale.gradient], 1)[:, moves_scale]
        curvature = jnp.stack([curvature, scale.with_cuts.sum(1), -scale.curvature], 1)
        curvature = curvature[:, moves_scale[:, None] + moves_scale]
    return log_prob * problem.weights, slope, curvature


def expand_by_group(problem: Problem, params: Params, counts: Array) -> GroupExpansion:
    """For a lone factor whose effects all act on eta. In the Hessian, group g counts `counts[g]` times."""
    rows, cuts, groups = problem.rows, problem.num_levels - 1, len(counts)
    (codes,), (design,) = rows.codes, rows.designs
    _, parts, scale = weighted_derivatives(problem, rows, params)

    def with_eta(first: Array, second: Array) -> Array:
        """(rows, 1 + q, ...): a derivative, and then its own derivative in each effect."""
        return jnp.concatenate([first[:, None], design[:, :, None] * second[:, None]], 1)

    in_cuts = with_eta(parts.gradient, -parts.hessian_times(jnp.ones_like(parts.gradient)))
    columns = [-in_cuts.sum(2, keepdims=True) * jnp.hstack([design, rows.X])[:, None]]
    if scale is not None:
        columns.append(with_eta(scale.gradient[:, None], -scale.with_cuts.sum(1)[:, None]) * rows.W[:, None])
    sums = jax.ops.segment_sum(jnp.concatenate(columns, 2), codes, groups)
    in_effects, coef, in_scale = split(sums, [design.shape[1], rows.X.shape[1], problem.num_scales])

    values = in_cuts.mT[..., None] * cut_design(rows.Z)[:, None, None]
    if parts.cut is None:
        by_cut = jax.ops.segment_sum(values, codes, groups)
    else:
        by_cut = jnp.zeros((groups, cuts, *values.shape[2:]), values.dtype).at[codes[:, None], parts.cut].add(values)
    by_cut = jnp.moveaxis(by_cut, 1, -1)
    flat = Params(coef=coef, scale=in_scale, **by_block(rows, by_cut)).flatten()  # type: ignore[arg-type]

    share = counts[codes]
    scale = jax.tree.map(lambda part: (part.T * share).T, scale)
    hessian = assemble_hessian(rows, parts.rescaled(share, share), cuts, scale)
    return GroupExpansion(flat[:, 0], in_effects[:, 0], flat[:, 1:], -in_effects[:, 1:], hessian)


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

    def of_block(rows: Rows) -> tuple[Array, Array]:
        log_prob, parts, scale = weighted_derivatives(problem, rows, params)
        return log_prob @ rows.weights, _gradient(problem, rows, parts, scale)

    value, gradient = sum_over_blocks(of_block, problem, block_size(4 * batch * cells_per_row(problem)))
    return value, gradient @ tangents[1].flatten()


def expand_likelihood(problem: Problem, free: Array) -> Expansion:
    """Of a model without random effects, in its free parameters."""
    params = problem.unpack(free)[0]

    def of_block(rows: Rows) -> Expansion:
        log_prob, parts, scale = weighted_derivatives(problem, rows, params)
        hessian = assemble_hessian(rows, parts, problem.num_levels - 1, scale)
        return Expansion(log_prob @ rows.weights, _gradient(problem, rows, parts, scale), hessian)

    # Each block builds a whole Hessian, so it needs enough rows to pay for one.
    block = max(block_size(4 * cells_per_row(problem)), 8 * problem.num_params)
    return sum_over_blocks(of_block, problem, block).narrowed(problem)
