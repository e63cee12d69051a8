"""The precision S of the other factors' effects, once the inner factor's are integrated out. It is never formed.

S = I + V' (W - sum of l l') V, where V takes those effects to eta. Each l is a "link": it says how the scores of one
inner group's rows move along one direction of that group's effects.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxord.core.problem import Problem
from jaxord.inference.mixed.by_group import gather_up, group_information, group_sums

Columns = dict[int, Array]
"""(groups, q, columns) for each of the other factors: several vectors of their effects, side by side."""


def elimination_order(problem: Problem) -> tuple[int, list[int]]:
    return problem.inner[0], [f for f in range(len(problem.factors)) if f != problem.inner[0]]


def look_up(values: Array, codes: Array) -> Array:
    return jnp.take(values, codes, 0, mode="clip")


def times_columns(matrices: Array, columns: Array) -> Array:
    """Each group's small matrix times its own columns."""
    return functools.reduce(jnp.add, (matrices[..., j, None] * columns[:, None, j] for j in range(columns.shape[1])))


def stacked(columns: Columns) -> Array:
    """(effects, columns)"""
    return jnp.concatenate([columns[f].reshape(-1, columns[f].shape[-1]) for f in sorted(columns)])


def unstacked(problem: Problem, matrix: Array) -> Columns:
    parts, start = {}, 0
    for f in elimination_order(problem)[1]:
        size, terms = problem.factors[f].size, problem.factors[f].terms
        parts[f], start = matrix[start : start + size * terms].reshape(size, terms, -1), start + size * terms
    return parts


class Reduced(NamedTuple):
    loadings: dict[int, Array]
    """(rows, q) for each of the other factors: its part of V."""
    prior: dict[int, Array]
    """The blocks that stand for I."""
    curvature: Array
    links: Array
    """(rows, directions)"""

    def to_rows(self, problem: Problem, columns: Columns) -> Array:
        """V times the columns."""
        parts = (
            times_columns(part[:, None], look_up(columns[f], problem.rows.codes[f]))
            for f, part in self.loadings.items()
        )
        return functools.reduce(jnp.add, parts)[:, 0]

    def from_rows(self, problem: Problem, values: Array) -> Columns:
        """V' times (rows, columns) values."""
        return {f: group_sums(problem, f, part[:, :, None] * values[:, None]) for f, part in self.loadings.items()}

    def to_inner(self, problem: Problem, values: Array) -> Array:
        """(inner groups, directions, columns): each link times the values."""
        return group_sums(problem, problem.inner[0], self.links[:, :, None] * values[:, None])

    def from_inner(self, problem: Problem, amounts: Array) -> Array:
        """The transpose of `to_inner`."""
        return times_columns(self.links[:, None], look_up(amounts, problem.rows.codes[problem.inner[0]]))[:, 0]

    def times(self, problem: Problem, columns: Columns) -> Columns:
        eta = self.to_rows(problem, columns)
        scores = self.curvature[:, None] * eta - self.from_inner(problem, self.to_inner(problem, eta))
        sums = self.from_rows(problem, scores)
        return {f: sums[f] + times_columns(self.prior[f], columns[f]) for f in sums}

    def information(self, problem: Problem, ladder: Sequence[int]) -> Array:
        """What the rows of each group of `ladder[0]` add to S, among its effects and those of the groups that hold it.

        Unless the inner factor lies within that one, each row counts as if no other shared both its groups.
        """
        first, lowest, codes = problem.inner[0], ladder[0], problem.rows.codes
        design = jnp.concatenate([self.loadings[f] for f in ladder], 1)
        if (first, lowest) not in problem.nesting:
            left = jnp.maximum(self.curvature - jnp.square(self.links).sum(1), 0)
            return group_information(problem, lowest, design, left)
        links = self.to_inner(problem, design)
        taken = gather_up(times_columns(links.mT, links), codes[first], codes[lowest], problem.factors[lowest].size)
        return group_information(problem, lowest, design, self.curvature) - taken
