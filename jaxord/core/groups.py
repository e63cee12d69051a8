"""Grouping factors: which rows share a random effect, and which of its terms may correlate."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from jax.typing import ArrayLike
from numpy.typing import NDArray


class Groups(NamedTuple):
    """One grouping factor of a `Problem`. Row i gets design[i] @ effects[codes[i]] added to eta."""

    codes: ArrayLike
    """(rows,) from 0 to `num_groups` - 1."""
    num_groups: int
    design: ArrayLike | None = None
    """(rows, q); by default a column of ones, for a random intercept."""
    blocks: tuple[int, ...] | None = None
    """The sizes of runs of columns that correlate among themselves; by default all q do."""


class Factor(NamedTuple):
    """The part of `Groups` that is fixed in compiled code."""

    size: int
    blocks: tuple[int, ...]
    intercept: bool
    """Whether the design's first column is known to be all ones."""

    @property
    def terms(self) -> int:
        return sum(self.blocks)

    @property
    def same_block(self) -> NDArray[np.bool_]:
        block = np.repeat(np.arange(len(self.blocks)), self.blocks)
        return np.asarray(block[:, None] == block)

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The terms that have a correlation, in the order of `Params.corr`."""
        linked = self.same_block
        return [pair for pair in combinations(range(self.terms), 2) if linked[pair]]


def split(values: Any, sizes: list[int]) -> list[Any]:
    """Consecutive runs of the last axis."""
    ends = np.cumsum([0, *sizes]).tolist()
    return [values[..., ends[i] : ends[i + 1]] for i in range(len(sizes))]
