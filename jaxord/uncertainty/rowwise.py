"""A quantity of many rows at many draws, reduced over one or the other, so that no draws x rows array is held.

Rows are interpolated where that pays and meets its tolerance. The others are computed a block at a time.
"""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.runtime.blas import blas_for
from jaxord.runtime.compilation import sized_for
from jaxord.runtime.progress import tracked
from jaxord.runtime.threads import on_all_cores
from jaxord.runtime.tracing import as_data
from jaxord.uncertainty.blocks import Floats, Indices, block_cells, evaluations, map_blocks
from jaxord.uncertainty.interpolation import FOR_ROWS, FOR_TOTALS, NODES, Curve, Interpolation, Tolerance
from jaxord.uncertainty.propagation import Asymptotic, Draws, Quantity, Resampled, Uncertainty

_MANY_CELLS = 1 << 22
"""Of a job whose rows' own results are worth interpolating."""
_LEAST_DRAWS = 100
_BLOCKS_IN_A_RUN = 4
"""A run holds one number for each row and draw, where a block has many temporaries."""


def row_summaries(
    uncertainty: Uncertainty, quantity: Quantity, problem: Problem, summarize: Callable[[Floats], Floats], width: int
) -> Floats:
    """`summarize` of each row's propagated quantity. A row needs `width` temporary values at each draw."""

    def of_curve(curve: Curve, _: Indices) -> Floats:
        return np.concatenate([summarize(values) for values in curve.values()])

    def of_block(block: Problem) -> Floats:
        return summarize(uncertainty.propagate(quantity, block))

    return _for_each_row(uncertainty, quantity, problem, len(uncertainty.points) * width, of_curve, of_block)


def row_estimates(uncertainty: Uncertainty, quantity: Quantity, problem: Problem) -> Floats:
    """Each row's estimate of a quantity that has about one value for each level."""
    if isinstance(uncertainty, Asymptotic | Resampled):
        uncertainty = Draws(uncertainty.points[None, :1])
    cells = len(uncertainty.points) * problem.num_levels
    return _for_each_row(
        uncertainty, quantity, problem, cells, lambda curve, _: curve.means(), lambda b: uncertainty.estimate(quantity, b)
    )


def row_total(uncertainty: Uncertainty, quantity: Quantity, problem: Problem) -> Floats:
    """Propagates a quantity's weighted sum over the rows."""
    weighted, weights = jax.tree_util.Partial(_weighted_sum, as_data(quantity)), np.asarray(problem.weights)
    parts = _in_parts(
        _interpolation(uncertainty, quantity, problem, FOR_TOTALS),
        problem,
        cells_in_a_total(uncertainty, problem),
        lambda curve, rows: curve.total(weights[rows]),
        lambda block: uncertainty.propagate(weighted, block),
    )
    return np.asarray(sum(total for _, total in parts))


def cells_in_a_total(uncertainty: Uncertainty, problem: Problem) -> int:
    """For each row. Draws are taken a few at a time, but derivatives all at once."""
    return len(uncertainty.points) * (problem.num_levels if isinstance(uncertainty, Asymptotic) else 1)


def _weighted_sum(quantity: Quantity, problem: Problem, params: Params) -> Array:
    return jax.numpy.moveaxis(quantity(problem, params), 0, -1) @ problem.weights


def _for_each_row(
    uncertainty: Uncertainty,
    quantity: Quantity,
    problem: Problem,
    cells_per_row: int,
    of_curve: Callable[[Curve, Indices], Floats],
    of_block: Callable[[Problem], Floats],
) -> Floats:
    is_large = problem.num_rows * cells_per_row >= _MANY_CELLS
    interpolation = _interpolation(uncertainty, quantity, problem, FOR_ROWS) if is_large else None
    whole = None
    for rows, values in _in_parts(interpolation, problem, cells_per_row, of_curve, of_block):
        whole = np.empty((problem.num_rows, *values.shape[1:])) if whole is None else whole
        whole[rows] = values[: len(rows)]
    assert whole is not None
    return whole


def _interpolation(
    uncertainty: Uncertainty, quantity: Quantity, problem: Problem, tolerance: Tolerance
) -> Interpolation | None:
    """None if there are few draws, if effects on the scale move each row in a second way, or if levels abound."""
    if isinstance(uncertainty, Asymptotic) or problem.rows.scale_design is not None:
        return None
    draws = len(uncertainty.points)
    if draws < _LEAST_DRAWS or NODES * problem.num_levels * draws > _MANY_CELLS:
        return None
    return Interpolation(uncertainty, quantity, problem, tolerance)


def _in_parts(
    interpolation: Interpolation | None,
    problem: Problem,
    cells_per_row: int,
    of_curve: Callable[[Curve, Indices], Any],
    of_block: Callable[[Problem], Any],
) -> Iterator[tuple[Indices, Any]]:
    """Some rows and their result, until every row has been in one part."""
    is_left = np.ones(problem.num_rows, bool)
    with blas_for(0):
        if interpolation is not None:
            runs = interpolation.runs(_BLOCKS_IN_A_RUN * block_cells() // len(interpolation.draws.points))

            def of_run(run: Indices) -> list[tuple[Indices, Any]]:
                with sized_for(evaluations(NODES * len(runs), cells_per_row)):
                    return [(rows, of_curve(curve, rows)) for rows, curve in interpolation.curves(run)]

            for parts in tracked(on_all_cores(of_run, runs), len(runs)):
                for rows, result in parts:
                    is_left[rows] = False
                    yield rows, result
        if len(left := np.flatnonzero(is_left)):
            yield from map_blocks(lambda block, rows: (left[rows], of_block(block)), problem, cells_per_row, left)
