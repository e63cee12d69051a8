"""The reduced precision, eliminated level by level up each ladder of nested factors, at a cost linear in the groups.

If all the factors form one ladder, that is exact. Otherwise it leaves out what ties crossed groups together, and serves
as the preconditioner of `iterative.py`.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.groups import ladders
from jaxord.core.problem import Problem
from jaxord.inference.mixed.by_group import cov_root_of, log_det
from jaxord.inference.mixed.precision.reduced import (
    Columns,
    Reduced,
    elimination_order,
    look_up,
    stacked,
    times_columns,
    unstacked,
)


def _ladders(problem: Problem) -> list[list[int]]:
    return ladders(problem.nesting, elimination_order(problem)[1])


class Nested(NamedTuple):
    """A root B of the inverse: `color` is B times standard normal columns, and `whiten` is B' times scores."""

    cov_roots: dict[int, Array]
    """Of each group's effects, given those of the groups that hold it."""
    couplings: dict[int, Array]
    """(groups, q, the terms of all higher factors), below the top of a ladder."""
    parents: dict[int, Array]
    """The group that holds each one."""

    @staticmethod
    def of(problem: Problem, reduced: Reduced) -> "Nested":
        found, codes = Nested({}, {}, {}), problem.rows.codes
        for ladder in _ladders(problem):
            information = reduced.information(problem, ladder)
            for f, above in zip(ladder, [*ladder[1:], None], strict=True):
                q = problem.factors[f].terms
                found.cov_roots[f] = cov_root_of(reduced.prior[f] + information[:, :q, :q])
                if above is not None:
                    found.parents[f] = jax.ops.segment_max(codes[above], codes[f], len(information)).clip(0)
                    found.couplings[f] = coupling = times_columns(found.cov_roots[f].mT, information[:, :q, q:])
                    left = information[:, q:, q:] - times_columns(coupling.mT, coupling)
                    information = jax.ops.segment_sum(left, found.parents[f], problem.factors[above].size)
        return found

    def whiten(self, problem: Problem, scores: Columns) -> Array:
        white = {}
        for ladder in _ladders(problem):
            taken = None  # by the levels below, from this one and from those above it
            for f, above in zip(ladder, [*ladder[1:], None], strict=True):
                q = problem.factors[f].terms
                white[f] = times_columns(self.cov_roots[f].mT, scores[f] if taken is None else scores[f] - taken[:, :q])
                if above is not None:
                    onward = times_columns(self.couplings[f].mT, white[f]) + (0 if taken is None else taken[:, q:])
                    taken = jax.ops.segment_sum(onward, self.parents[f], problem.factors[above].size)
        return stacked(white)

    def color(self, problem: Problem, white: Array) -> Columns:
        columns = unstacked(problem, white)
        for *lower, top in _ladders(problem):
            columns[top] = path = times_columns(self.cov_roots[top], columns[top])
            for f in reversed(lower):
                higher = look_up(path, self.parents[f])
                columns[f] = times_columns(self.cov_roots[f], columns[f] - times_columns(self.couplings[f], higher))
                path = jnp.concatenate([columns[f], higher], 1)
        return columns

    def log_volumes(self, problem: Problem) -> dict[int, Array]:
        return {f: log_det(root) for f, root in self.cov_roots.items()}
