"""The conditional modes of the random effects, and the curvature there.

They maximise log p(y | u) - |u|^2 / 2, by Newton's method. The precision is block diagonal in the largest factor,
which is eliminated first; the other factors share its dense Schur complement.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import cho_solve, solve_triangular

from jaxord.core.covariance import Effects, Roots, apply, with_effects
from jaxord.core.groups import split
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.distributions.numerics import epsilon
from jaxord.inference.derivatives import eta_derivatives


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
    pairs = design[:, :, None] * design[:, None, :]
    if curvature.ndim == 1:
        return group_sums(problem, f, (jnp.maximum(curvature, 0) if upright else curvature)[:, None, None] * pairs)
    information = group_sums(problem, f, curvature * pairs)
    if not upright:
        return information
    # Nearly every row is a saddle in eta and the log scale, so only a group's total can be judged.
    values, vectors = jnp.linalg.eigh(jax.lax.stop_gradient(information))
    wrong: Array = (vectors * jnp.minimum(values, 0)[:, None]) @ vectors.mT
    return information - 2 * wrong


def cov_root_of(precision: Array) -> Array:
    """For each group, the upper triangular R whose R R' is the inverse of `precision`.

    It is Gram-Schmidt written out, because LAPACK would be called once per group.
    """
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


class Precision(NamedTuple):
    """The precision of u, factorised with the largest factor's block-diagonal part eliminated first."""

    cov_root: Array
    """(groups, q, q), of the largest factor given the others."""
    coupling: Array
    """(groups, q, m): its link to the m other effects, times the transpose of `cov_root`."""
    rest_root: Array
    """The Cholesky factor of the others' (m, m) marginal precision."""

    @staticmethod
    def of(problem: Problem, roots: Roots, curvature: Array, upright: bool = False) -> "Precision":
        first, others = elimination_order(problem)
        loadings = problem.rows.terms(first) @ roots[first]
        identity = jnp.eye(problem.factors[first].terms, dtype=curvature.dtype)
        cov_root = cov_root_of(identity + group_information(problem, first, loadings, curvature, upright))
        if not others:
            return Precision(cov_root, cov_root[..., :0], identity[:0, :0])
        curvature = jnp.maximum(curvature, 0) if upright else curvature
        links = curvature[:, None] * apply(cov_root.mT[problem.rows.codes[first]], loadings)
        return Precision.linked(problem, roots, cov_root, curvature, links)

    @staticmethod
    def linked(problem: Problem, roots: Roots, cov_root: Array, curvature: Array, links: Array) -> "Precision":
        """From (rows, r) `links`: how each row's score moves along r orthonormal directions of its inner group."""
        (first, others), rows = elimination_order(problem), problem.rows
        *starts, m = np.cumsum([0, *_sizes(problem, others)]).tolist()
        columns = [
            start + rows.codes[f][:, None] * problem.factors[f].terms + np.arange(problem.factors[f].terms)
            for f, start in zip(others, starts, strict=True)
        ]
        index = jnp.concatenate(columns, 1)
        values = jnp.concatenate([rows.terms(f) @ roots[f] for f in others], 1)[:, None, :]
        where = (rows.codes[first][:, None, None], np.arange(links.shape[1])[:, None], index[:, None, :])
        coupling = jnp.zeros((len(cov_root), links.shape[1], m), values.dtype).at[where].add(links[:, :, None] * values)
        pairs = values.mT * (curvature[:, None, None] * values)
        rest = jnp.eye(m, dtype=values.dtype).at[index[:, :, None], index[:, None, :]].add(pairs)
        flat = coupling.reshape(-1, m)
        return Precision(cov_root, coupling, jnp.linalg.cholesky(rest - flat.T @ flat))

    def solve(self, problem: Problem, right: Effects) -> Effects:
        first, others = elimination_order(problem)
        half, solved = apply(self.cov_root.mT, right[first]), {}
        if others:
            solved = self.solve_others(problem, dict(enumerate(right)), jnp.tensordot(half, self.coupling, 2))
            half -= self.coupling @ jnp.concatenate([solved[f].ravel() for f in others])
        solved[first] = apply(self.cov_root, half)
        return tuple(solved[f] for f in range(len(right)))

    def solve_others(self, problem: Problem, right: dict[int, Array], less: Array | float = 0.0) -> dict[int, Array]:
        """With the marginal precision of the other factors' effects."""
        others = elimination_order(problem)[1]
        rest = cho_solve((self.rest_root, True), jnp.concatenate([right[f].ravel() for f in others]) - less)
        parts = split(rest, _sizes(problem, others))
        return {f: part.reshape(right[f].shape) for f, part in zip(others, parts, strict=True)}

    def blocks_of(self, problem: Problem, f: int) -> Array:
        """Each of factor f's groups' (q, q) block of that marginal precision."""
        others, factor = elimination_order(problem)[1], problem.factors[f]
        rows = split(self.rest_root.T, _sizes(problem, others))[others.index(f)].T.reshape(
            factor.size, factor.terms, -1
        )
        return jnp.sum(rows[:, :, None] * rows[:, None], -1)

    def covariances(self, problem: Problem) -> Effects:
        """Each group's (q, q) block of the inverse."""
        first, others = elimination_order(problem)
        inverse = solve_triangular(
            self.rest_root, jnp.eye(len(self.rest_root), dtype=self.cov_root.dtype), lower=True
        ).T
        halves = {first: jnp.concatenate([self.cov_root, self.cov_root @ self.coupling @ inverse], -1)}
        for f, part in zip(others, split(inverse.T, _sizes(problem, others)), strict=True):
            halves[f] = part.T.reshape(problem.factors[f].size, problem.factors[f].terms, -1)
        return tuple(halves[f] @ halves[f].mT for f in range(len(problem.factors)))

    def log_volumes(self, problem: Problem) -> list[Array]:
        """Minus half the log determinant, shared out among the groups of each factor."""
        first, others = elimination_order(problem)
        pivots = split(-jnp.log(jnp.diag(self.rest_root)), _sizes(problem, others))
        shares = {f: part.reshape(problem.factors[f].size, -1).sum(1) for f, part in zip(others, pivots, strict=True)}
        return [log_det(self.cov_root) if f == first else shares[f] for f in range(len(problem.factors))]


def elimination_order(problem: Problem) -> tuple[int, list[int]]:
    return problem.inner[0], [f for f in range(len(problem.factors)) if f != problem.inner[0]]


def _sizes(problem: Problem, which: list[int]) -> list[int]:
    return [problem.factors[f].size * problem.factors[f].terms for f in which]


def expand_effects(problem: Problem, params: Params, roots: Roots, u: Effects) -> tuple[Array, Effects, Array]:
    """The rows' weighted log-probabilities, the gradient in u of the joint log density, and the rows' curvatures."""
    log_prob, slope, curvature = eta_derivatives(problem, with_effects(params, roots, u))
    return log_prob, tuple(group_scores(problem, f, slope) @ root - u[f] for f, root in enumerate(roots)), curvature


def find_modes(problem: Problem, params: Params, roots: Roots, start: Effects) -> Effects:
    return find_modes_and_spread(problem, params, roots, start)[0]


def find_modes_and_spread(problem: Problem, params: Params, roots: Roots, start: Effects) -> tuple[Effects, Array]:
    """Damped Newton, not to be differentiated. The groups of a lone factor each have their own step length.

    The spread is `Precision.cov_root` from just before the last step, which is near enough to place nodes by.
    """
    problem, params, roots, start = jax.lax.stop_gradient((problem, params, roots, start))
    eps, apart = epsilon(problem.weights), len(start) == 1
    Search = tuple[Effects, Effects, Array, Array, Array]

    def going(search: Search) -> Array:
        _, step, _, count, _ = search
        return jnp.logical_or(count == 0, (squared_norm(step) > eps**0.66) & (count < 200))

    def climb(search: Search) -> Search:
        u, step, best, count, _ = search
        trial = jax.tree.map(jnp.add, u, step)
        log_prob, gradient, curvature = expand_effects(problem, params, roots, trial)
        if apart:
            value = (group_sums(problem, 0, log_prob) - jnp.square(trial[0]).sum(1) / 2)[:, None]
        else:
            value = log_prob.sum() - squared_norm(trial) / 2
        precision = Precision.of(problem, roots, curvature, upright=True)
        onward = precision.solve(problem, gradient)
        better = value >= best - 16 * eps * (1 + jnp.abs(value))
        moved, stayed = (trial, onward, value), (u, tuple(part / 2 for part in step), best)
        u, step, best = jax.tree.map(lambda a, b: jnp.where(better, a, b), moved, stayed)
        return u, step, best, count + 1, precision.cov_root

    unknown = jnp.full((len(start[0]), 1) if apart else (), -jnp.inf, problem.weights.dtype)
    inner = problem.factors[problem.inner[0]]
    spread = jnp.zeros((inner.size, inner.terms, inner.terms), unknown.dtype)
    first = (start, no_effects(problem), unknown, jnp.zeros((), jnp.int32), spread)
    u, step, _, _, spread = jax.lax.while_loop(going, climb, first)
    return tuple(map(jnp.add, u, step)), spread
