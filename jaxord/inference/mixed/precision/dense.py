"""The reduced precision as one matrix and its Cholesky factor, for crossed factors with few groups."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from jaxord.core.problem import Problem
from jaxord.inference.mixed.precision.reduced import Columns, Reduced, stacked, unstacked


class Dense(NamedTuple):
    root: Array

    @staticmethod
    def of(problem: Problem, reduced: Reduced) -> "Dense":
        codes, first, links = problem.rows.codes, problem.inner[0], reduced.links
        size = sum(problem.factors[f].size * problem.factors[f].terms for f in reduced.loadings)
        places = {f: part[..., 0] for f, part in unstacked(problem, jnp.arange(size)[:, None]).items()}
        index = jnp.concatenate([places[f][codes[f]] for f in places], 1)
        values = jnp.concatenate([reduced.loadings[f] for f in places], 1)[:, None, :]

        matrix = jnp.zeros((size, size), values.dtype)
        matrix = matrix.at[index[:, :, None], index[:, None]].add(
            values.mT * (reduced.curvature[:, None, None] * values)
        )
        for f, own in places.items():
            matrix = matrix.at[own[:, :, None], own[:, None]].add(reduced.prior[f])
        where = (codes[first][:, None, None], np.arange(links.shape[1])[:, None], index[:, None])
        coupling = jnp.zeros((problem.factors[first].size, links.shape[1], size), values.dtype)
        coupling = coupling.at[where].add(links[:, :, None] * values).reshape(-1, size)
        return Dense(jnp.linalg.cholesky(matrix - coupling.T @ coupling))

    def whiten(self, problem: Problem, scores: Columns) -> Array:
        return solve_triangular(self.root, stacked(scores), lower=True)

    def color(self, problem: Problem, white: Array) -> Columns:
        return unstacked(problem, solve_triangular(self.root, white, trans=1, lower=True))

    def log_volumes(self, problem: Problem) -> dict[int, Array]:
        pivots = unstacked(problem, jnp.diag(self.root)[:, None])
        return {f: -jnp.log(part).sum((1, 2)) for f, part in pivots.items()}
