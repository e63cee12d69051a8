"""Cuts a problem into blocks of rows, so that no result ever holds a draws x rows array."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from jaxord.core.many_levels import MAX_DENSE_LEVELS
from jaxord.core.priors import Priors
from jaxord.core.problem import Problem
from jaxord.core.rows import pad_rows, padded_size
from jaxord.errors import InputError
from jaxord.runtime.compilation import sized_for
from jaxord.runtime.devices import on_cpu
from jaxord.runtime.progress import tracked
from jaxord.runtime.threads import on_all_cores
from jaxord.runtime.tracing import evolve

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

_BLOCK_CELLS, _UNIT_BLOCK_ROWS = 1 << 20, 512
_ACCELERATOR_BLOCKS = 32
"""How many of a CPU's blocks an accelerator takes at once. It has no cache to stay in, and a call costs it more."""
_NODES = 10
"""An allowance for integration, in judging whether a job is small."""
_MOST_EVALUATIONS, _MOST_FOR_A_ROW = 10**10, 10**8
"""With very many levels: a minute or two of work, and a few gigabytes at once."""


def _blocks_at_once() -> int:
    return 1 if on_cpu() else _ACCELERATOR_BLOCKS


def take_rows(problem: Problem, which: Any, size: int) -> Problem:
    return evolve(problem, rows=pad_rows(jax.tree.map(lambda a: a[which], problem.rows), size), weighted=True)


def map_blocks(
    compute: Callable[[Problem, slice], Any],
    problem: Problem,
    cells_per_row: int,
    among: Indices | None = None,
    cost_per_row: int | None = None,
) -> Iterator[Any]:
    """`compute` of each block and of the rows in it, in order and on all cores. A block ends with rows of no weight.

    With `among`, the blocks have only those rows, and a slice counts through them.
    `cost_per_row` counts evaluations of the link, where that is known. It decides how hard `compute` is compiled.
    """
    total = problem.num_rows if among is None else len(among)
    if problem.num_levels > MAX_DENSE_LEVELS:
        _check_work(problem, total, cost_per_row or cells_per_row)
    # One size, and a power of two, so that it rarely compiles.
    fitting = max(_BLOCK_CELLS * _blocks_at_once() // cells_per_row, 1)
    size = 1 << min(fitting.bit_length() - 1, max(total - 1, 15).bit_length())
    starts = range(0, total, size)

    def of_block(start: int) -> Any:
        rows = slice(start, min(start + size, total))
        with sized_for(total * (cost_per_row or _NODES * cells_per_row)):
            return compute(take_rows(problem, rows if among is None else among[rows], size), rows)

    return tracked(on_all_cores(of_block, starts), len(starts))


def _check_work(problem: Problem, rows: int, cost_per_row: int) -> None:
    start = f"With {problem.num_levels:,} levels, that takes {cost_per_row:,} evaluations for"
    if cost_per_row > _MOST_FOR_A_ROW:
        raise InputError(f"{start} one row, and the limit is {_MOST_FOR_A_ROW:,}. Use fewer draws, or a fit by mle.")
    if rows * cost_per_row > _MOST_EVALUATIONS:
        raise InputError(
            f"{start} each of {rows:,} distinct rows, and the limit is {_MOST_EVALUATIONS:,} in all. Ask for fewer "
            "rows, with `new` or `at`. A sampler's fit takes that many for its draws, and one by mle far fewer."
        )


def by_row(compute: Callable[[Problem], Floats], problem: Problem, cells_per_row: int) -> Floats:
    return joined(map_blocks(lambda block, _: compute(block), problem, cells_per_row), problem.num_rows)


def joined(pieces: Iterator[Any], rows: int) -> NDArray[Any]:
    """The first `rows` of the pieces, copied as they come so that they are never held twice."""
    whole, start = None, 0
    for piece in pieces:
        whole = np.empty((rows, *piece.shape[1:]), piece.dtype) if whole is None else whole
        whole[start : start + len(piece)] = piece[: rows - start]
        start += len(piece)
    assert whole is not None
    return whole


class UnitBlock(NamedTuple):
    """Rows that hold whole units, and the shape that they are padded to, which many blocks share."""

    rows: Indices
    size: int
    counts: list[int]
    """Of the units, and then of each factor's groups."""


def whole_units(unit: Any, factors: Sequence[Any]) -> list[UnitBlock]:
    """From each row's unit and groups: the blocks of small units, and then those of large ones."""
    lengths, usual, blocks = np.bincount(unit), _UNIT_BLOCK_ROWS * _blocks_at_once(), []
    for tier in (lengths <= usual, lengths > usual):
        if len(rows := np.flatnonzero(tier[unit])):
            size = padded_size(max(int(lengths[tier].max()), min(len(rows), usual)))
            rows, ends, cuts = rows[np.argsort(unit[rows], kind="stable")], np.cumsum(lengths[tier]), [0]
            while cuts[-1] < len(rows):
                cuts.append(int(ends[np.searchsorted(ends, cuts[-1] + size, "right") - 1]))
            parts = np.split(rows, cuts[1:-1])
            counts = [padded_size(max(len(np.unique(codes[part])) for part in parts)) for codes in (unit, *factors)]
            blocks += [UnitBlock(part, size, counts) for part in parts]
    return blocks


def needed_for(problem: Problem, points: Floats) -> tuple[Problem, Floats]:
    """`with_own_groups`, where that pays. Draws that are on an accelerator already stay whole."""
    has_effects = points.shape[1] > problem.num_params and problem.rows.codes
    if has_effects and problem.num_effects > 2 * problem.num_rows and isinstance(points, np.ndarray):
        return with_own_groups(problem, points, [min(factor.size, problem.num_rows) for factor in problem.factors])
    return problem, points


def with_own_thresholds(block: Problem, points: Floats) -> tuple[Problem, Floats]:
    """With only the thresholds around these rows' levels, for what sees no others in a parallel cumulative model."""
    y, cuts, size = np.asarray(block.y), block.num_levels - 1, 2 * block.num_rows
    kept = np.unique(np.clip([y - 1, np.asarray(block.rows.upper)], 0, cuts - 1))
    rows = block.rows.recoded(lambda codes: np.where(codes == cuts, size, np.searchsorted(kept, codes)).astype(y.dtype))
    columns = np.append(np.pad(kept, (0, size - len(kept)), mode="edge"), np.arange(cuts, points.shape[1]))
    return evolve(block, rows=rows, num_levels=size + 1, priors=Priors()), points.take(columns, 1)


def with_own_groups(block: Problem, points: Floats, sizes: Sequence[int]) -> tuple[Problem, Floats]:
    """Without the effects of groups that have no row here, so that a block costs the same however many there are."""
    start, columns, codes = block.num_params, [np.arange(block.num_params)], []
    for own, factor, size in zip(block.rows.codes, block.factors, sizes, strict=True):
        groups, renumbered = np.unique(own, return_inverse=True)
        groups = np.pad(groups, (0, size - len(groups)))
        columns.append(start + (groups[:, None] * factor.terms + np.arange(factor.terms)).ravel())
        codes.append(renumbered.astype(np.int32))
        start += factor.size * factor.terms
    factors = tuple(factor._replace(size=size) for factor, size in zip(block.factors, sizes, strict=True))
    return evolve(block.with_rows(codes=tuple(codes)), factors=factors), points.take(np.concatenate(columns), 1)
