"""Effects that follow a pattern over the cutpoints (Peterson and Harrell, 1990).

Such a predictor has its place in X, for the constant part of its effect. For each column of its pattern it is also
repeated at the end of Z, where its effect at cutpoint k is one coefficient times that column's value at k.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxord.core.structure import Pattern
from jaxord.errors import InputError
from jaxord.runtime.tracing import pytree, static


@pytree
class Patterns:
    """One entry for each of the last columns of Z. It holds no arrays, so a map over the rows leaves it alone."""

    sources: tuple[int, ...] = static()
    """The column of X that it repeats."""
    columns: tuple[tuple[float, ...], ...] = static()

    @staticmethod
    def checked(given: Any, predictors: int, cuts: int) -> "Patterns | None":
        if not isinstance(given, Mapping) or not all(
            isinstance(j, int | np.integer) and 0 <= j < predictors for j in given
        ):
            raise InputError(f"patterns must be a dict from columns of X, 0 to {predictors - 1}, to their patterns.")
        patterns = {int(j): Pattern.checked(f"The pattern of column {j}", given[j], cuts) for j in sorted(given)}
        return Patterns.of([(j, column) for j, pattern in patterns.items() for column in pattern.columns])

    @staticmethod
    def of(entries: list[tuple[int, tuple[float, ...]]]) -> "Patterns | None":
        return Patterns(*zip(*entries, strict=True)) if entries else None

    def matrix(self, dtype: Any = float) -> np.ndarray:
        """(entries, cuts)"""
        return np.array(self.columns, dtype)

    def among(self, kept: np.ndarray) -> "Patterns | None":
        """When only these columns of X are kept."""
        entries = zip(self.sources, self.columns, strict=True)
        return Patterns.of([(int(kept[:j].sum()), column) for j, column in entries if kept[j]])
