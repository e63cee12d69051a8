"""A quantity of many rows at many draws, reduced over one or the other, so that no draws x rows array is held.

Rows are interpolated where that pays and is accurate enough. The others are computed a block at a time.
"""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.distributions.effects import Rule
from jaxord.runtime.blas import blas_for
from jaxord.runtime.compilation import sized_for
from jaxord.runtime.progress import step, tracked
from jaxord.runtime.threads import on_all_cores
from jaxord.runtime.tracing import as_data
from jaxord.uncertainty.blocks import Floats, Indices, by_row, map_blocks, take_rows, with_own_thresholds
from jaxord.uncertainty.interpolation import FOR_ROWS, FOR_TOTALS, Accuracy, Curve, Interpolation
from jaxord.uncertainty.propagation import Asymptotic, Draws, Quantity, Resampled, Uncertainty

_MANY_EVALUATIONS = 1 << 24
"""Of the link, in a job whose rows' own results are worth interpolating."""
_LEAST_DRAWS = 100
_FEW_LEFT = 256
"""So few rows that interpolation leaves go in blocks shaped like its nodes, and so need no program of their own."""
_MOST_AT_NODES = 1 << 23
"""Nodes x levels x draws, which are held at once."""
_OWN_LEVEL_CELLS = 1 << 13
"""Keeps a block to about a hundred rows, since each brings two thresholds for all the others."""


def row_summaries(
    uncertainty: Uncertainty, quantity: Quantity, problem: Problem, summarize: Callable[[Floats], Floats], width: int
) -> Floats:
    """`summarize` of each row's propagated quantity. A row needs `width` temporary values at each draw."""

    def of_curve(curve: Curve, _: Indices) -> Floats:
        return np.concatenate([summarize(values) for values in curve.values()])

    def of_block(block: Problem, _: Indices) -> Floats:
        return summarize(uncertainty.propagate(quantity, block))

    return Job(uncertainty, quantity, problem, width, of_curve, of_block).for_each_row()


def behind_estimates(uncertainty: Uncertainty) -> Draws:
    """The parameters over which a quantity's mean is its estimate."""
    return Draws(uncertainty.points[None, :1]) if isinstance(uncertainty, Asymptotic | Resampled) else uncertainty


def row_estimates(uncertainty: Uncertainty, quantity: Quantity, problem: Problem) -> Floats:
    """Each row's estimate of a quantity that has about one value for each level."""
    uncertainty = behind_estimates(uncertainty)

    def of_curve(curve: Curve, _: Indices) -> Floats:
        return curve.means()

    def of_block(block: Problem, _: Indices) -> Floats:
        if block.num_rows == FOR_ROWS.nodes:
            return np.asarray(uncertainty.propagate(quantity, block).mean(-1))  # by the nodes' own program
        return uncertainty.estimate(quantity, block)

    return Job(uncertainty, quantity, problem, problem.num_levels, of_curve, of_block).for_each_row()


def at_own_levels(draws: Draws, quantity: Quantity, problem: Problem, summarize: Callable[[Floats], Floats]) -> Floats:
    """As `row_summaries` with very many levels, for a quantity that sees only the thresholds around a row's own."""

    def of_block(block: Problem) -> Floats:
        block, points = with_own_thresholds(block, draws.points)
        return summarize(Draws(points[None]).propagate(quantity, block))

    return by_row(of_block, problem, max(2 * len(draws.points), _OWN_LEVEL_CELLS))


def row_total(
    uncertainty: Uncertainty, quantity: Quantity, problem: Problem, accuracy: Accuracy = FOR_TOTALS
) -> Floats:
    """Propagates the weighted sum over the rows of a quantity that has about one value for each level."""
    return np.asarray(row_totals(uncertainty, quantity, problem, np.asarray(problem.weights)[None], accuracy)[0])


def row_totals(
    uncertainty: Uncertainty, quantity: Quantity, problem: Problem, weights: Floats, accuracy: Accuracy = FOR_TOTALS
) -> Floats:
    """`row_total` under each of the (sets, rows) weights, in one pass."""

    def of_curve(curve: Curve, rows: Indices) -> Floats:
        return curve.totals(weights[:, rows])

    def of_block(block: Problem, rows: Indices) -> Floats:
        padded = np.pad(weights[:, rows], [(0, 0), (0, block.num_rows - len(rows))])
        return uncertainty.propagate(jax.tree_util.Partial(_weighted_sums, as_data(quantity), padded), block)

    job = Job(uncertainty, quantity, problem, problem.num_levels, of_curve, of_block)
    return np.asarray(sum(totals for _, totals in job.in_parts(accuracy, cells_in_a_total(uncertainty, problem))))


def cells_in_a_total(uncertainty: Uncertainty, problem: Problem) -> int:
    """For each row. Draws are taken a few at a time, but derivatives all at once."""
    return len(uncertainty.points) * (problem.num_levels if isinstance(uncertainty, Asymptotic) else 1)


def _weighted_sums(quantity: Quantity, weights: Array, problem: Problem, params: Params) -> Array:
    return jax.numpy.moveaxis(jax.numpy.moveaxis(quantity(problem, params), 0, -1) @ weights.T, -1, 0)


class Job(NamedTuple):
    """One reduction, in the two forms that it takes: of interpolated rows, and of a block."""

    uncertainty: Uncertainty
    quantity: Quantity
    problem: Problem
    width: int
    of_curve: Callable[[Curve, Indices], Floats]
    of_block: Callable[[Problem, Indices], Floats]

    @property
    def cost_per_row(self) -> int:
        """In evaluations of the link, at every node of a rule that the quantity brings."""
        parts = jax.tree.leaves(as_data(self.quantity), is_leaf=lambda part: isinstance(part, Rule))
        nodes = max((len(part.nodes) for part in parts if isinstance(part, Rule)), default=1)
        return len(self.uncertainty.points) * self.width * nodes

    def for_each_row(self) -> Floats:
        count, whole = self.problem.num_rows, None
        accuracy = FOR_ROWS if count * self.cost_per_row >= _MANY_EVALUATIONS else None
        for rows, values in self.in_parts(accuracy, len(self.uncertainty.points) * self.width):
            whole = np.empty((count, *values.shape[1:])) if whole is None else whole
            whole[rows] = values[: len(rows)]
        assert whole is not None
        return whole

    def in_parts(self, accuracy: Accuracy | None, cells_per_row: int) -> Iterator[tuple[Indices, Floats]]:
        """Some rows and their result, until every row has been in one part."""
        is_left = np.ones(self.problem.num_rows, bool)

        def of_block(block: Problem, rows: slice) -> tuple[Indices, Floats]:
            return left[rows], self.of_block(block, left[rows])

        with blas_for(0):
            for rows, result in () if accuracy is None else self._interpolated(accuracy):
                is_left[rows] = False
                yield rows, result
            left = np.flatnonzero(is_left)
            if accuracy is FOR_ROWS and len(left) <= min(_FEW_LEFT, len(is_left) - 1):
                for start in range(0, len(left), accuracy.nodes):
                    rows = left[start : start + accuracy.nodes]
                    yield rows, self.of_block(take_rows(self.problem, rows, accuracy.nodes), rows)
            elif len(left):
                with step(len(left) / len(is_left)):
                    yield from map_blocks(of_block, self.problem, cells_per_row, left, self.cost_per_row)

    def _interpolated(self, accuracy: Accuracy) -> Iterator[tuple[Indices, Floats]]:
        """Nothing if effects on the scale move each row in a second way, if draws are few, or if levels abound."""
        draws, problem = self.uncertainty, self.problem
        if isinstance(draws, Asymptotic) or problem.rows.scale_design is not None:
            return
        if not _LEAST_DRAWS <= len(draws.points) <= _MOST_AT_NODES // (accuracy.nodes * problem.num_levels):
            return
        interpolation = Interpolation(draws, self.quantity, problem, accuracy)
        runs = interpolation.runs()

        def of_run(run: Indices) -> list[tuple[Indices, Floats]]:
            with sized_for(len(runs) * accuracy.nodes * self.cost_per_row):
                return [(rows, self.of_curve(curve, rows)) for rows, curve in interpolation.curves(run)]

        with step(sum(map(len, runs)) / problem.num_rows):
            yield from chain.from_iterable(tracked(on_all_cores(of_run, runs), len(runs)))
