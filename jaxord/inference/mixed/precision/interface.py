"""What the rest of jaxord asks of the effects' precision, whichever way it is factorised."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.sparse.linalg import cg

from jaxord.core.covariance import Effects, Roots, apply
from jaxord.core.problem import Problem
from jaxord.distributions.numerics import epsilon
from jaxord.inference.mixed.by_group import cov_root_of, group_information, log_det
from jaxord.inference.mixed.precision.dense import Dense
from jaxord.inference.mixed.precision.iterative import MOST_ITERATIONS, probes, solve_and_log
from jaxord.inference.mixed.precision.nested import Nested
from jaxord.inference.mixed.precision.reduced import Reduced, elimination_order, look_up, unstacked

_ROUGH_RESIDUAL = 1e-3


def unit_blocks(problem: Problem) -> Effects:
    """The prior precision of each group's u."""
    dtype = problem.weights.dtype
    return tuple(jnp.broadcast_to(jnp.eye(f.terms, dtype=dtype), (f.size, f.terms, f.terms)) for f in problem.factors)


class Precision(NamedTuple):
    cov_root: Array
    """(groups, q, q), of the inner factor given the others."""
    reduced: Any = None
    """A `Reduced`, if there are other factors."""
    root: Any = None
    """Its `Dense` or `Nested` factors."""

    @staticmethod
    def of(
        problem: Problem, roots: Roots, curvature: Array, upright: bool = False, prior: Effects | None = None
    ) -> "Precision":
        """With `upright`, there is no curvature of the wrong sign. `prior` takes the place of `unit_blocks`."""
        (first, others), prior = elimination_order(problem), prior or unit_blocks(problem)
        loadings = problem.rows.terms(first) @ roots[first]
        cov_root = cov_root_of(prior[first] + group_information(problem, first, loadings, curvature, upright))
        if not others:
            return Precision(cov_root)
        curvature = jnp.maximum(curvature, 0) if upright else curvature
        links = curvature[:, None] * apply(look_up(cov_root.mT, problem.rows.codes[first]), loadings)
        return Precision.linked(problem, roots, cov_root, curvature, links, prior)

    @staticmethod
    def linked(
        problem: Problem, roots: Roots, cov_root: Array, curvature: Array, links: Array, prior: Effects | None = None
    ) -> "Precision":
        """From (rows, r) `links`: how each row's score moves along r orthonormal directions of its inner group."""
        others, prior = elimination_order(problem)[1], prior or unit_blocks(problem)
        loadings = {f: apply(roots[f].T, problem.rows.terms(f)) for f in others}
        reduced = Reduced(loadings, {f: prior[f] for f in others}, curvature, links)
        return Precision(cov_root, reduced, (Dense if problem.solver == "dense" else Nested).of(problem, reduced))

    def solve(self, problem: Problem, right: Effects, rough: bool = False) -> Effects:
        """With `rough`, an iterative solver stops after a few digits."""
        (first, others), reduced = elimination_order(problem), self.reduced
        half, solved = apply(self.cov_root.mT, right[first]), {}
        if others:
            taken = reduced.from_rows(problem, reduced.from_inner(problem, half[..., None]))
            solved = self.solve_others(problem, {f: right[f] - taken[f][..., 0] for f in others}, rough)
            eta = reduced.to_rows(problem, {f: part[..., None] for f, part in solved.items()})
            half -= reduced.to_inner(problem, eta)[..., 0]
        solved[first] = apply(self.cov_root, half)
        return tuple(solved[f] for f in range(len(right)))

    def solve_others(self, problem: Problem, right: dict[int, Array], rough: bool = False) -> dict[int, Array]:
        """With the reduced precision."""
        white = self.root.whiten(problem, {f: part[..., None] for f, part in right.items()})
        if problem.solver == "iterative":
            tolerance = _ROUGH_RESIDUAL if rough else epsilon(white) ** 0.5
            white = cg(functools.partial(self._whitened, problem), white, tol=tolerance, maxiter=MOST_ITERATIONS)[0]
        return {f: part[..., 0] for f, part in self.root.color(problem, white).items()}

    def blocks_of(self, problem: Problem, f: int) -> Array:
        """Each group's (q, q) block of the reduced precision, for a factor that holds the inner one."""
        blocks: Array = self.reduced.prior[f] + self.reduced.information(problem, [f])
        return blocks

    def log_volumes(self, problem: Problem, batch: Any = 0) -> list[Array]:
        """Minus half the log determinant, shared out among the groups of each factor.

        An iterative solver estimates part of it from this batch of probes. That part has only a first derivative.
        """
        shares = {} if self.root is None else self.root.log_volumes(problem)
        if problem.solver == "iterative":
            excess = self._log_whitened(problem, batch)
            shares = {f: share - excess[f].sum((1, 2)) / 2 for f, share in shares.items()}
        shares[problem.inner[0]] = log_det(self.cov_root)
        return [shares[f] for f in range(len(shares))]

    def _whitened(self, problem: Problem, white: Array) -> Array:
        """B' S B times the columns. It would be the identity if `root` were exact."""
        product: Array = self.root.whiten(problem, self.reduced.times(problem, self.root.color(problem, white)))
        return product

    def _log_whitened(self, problem: Problem, batch: Any) -> dict[int, Array]:
        size = sum(blocks[..., 0].size for blocks in self.reduced.prior.values())
        z, (held, data) = probes(batch, size, self.cov_root.dtype), jax.lax.stop_gradient((self, problem))
        solved, logs = solve_and_log(functools.partial(held._whitened, data), z)
        change = (solved * self._whitened(problem, z)).mean(1, keepdims=True)
        return unstacked(problem, logs.mean() / size + change - jax.lax.stop_gradient(change))
