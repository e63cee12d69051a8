"""The levels of a response: those given or those seen, and each value's place among them."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxord.errors import InputError, listing, warn
from jaxord.frames.data.columns import (
    codes_in,
    holds_numbers,
    is_number,
    observed_labels,
    reject_near_duplicates,
    spelling_key,
    tidy,
)
from jaxord.frames.data.rounding import nearest_level
from jaxord.frames.data.table import rows_of
from jaxord.frames.validation.ambiguity import check_end_levels
from jaxord.frames.validation.limits import MAX_LEVELS


def read_levels(levels: Any) -> tuple[Any, ...] | None:
    if levels is None:
        return None
    if isinstance(levels, str | set | dict) or not np.iterable(levels):
        raise InputError(f"levels must be a list, from the lowest level to the highest, not {levels!r}.")
    labels = tuple(map(tidy, levels))
    if not all(isinstance(label, Hashable) for label in labels):
        raise InputError(f"levels must be a flat list of labels, not {levels!r}.")
    if len(set(labels)) < len(labels) or any(pd.isna(label) is True for label in labels):
        raise InputError(f"levels must be distinct and not missing, but are {listing(labels)}.")
    return labels


def check_level_count(name: str, count: int) -> None:
    if count > MAX_LEVELS:
        raise InputError(
            f"The response '{name}' has {count:,} levels, and the limit is {MAX_LEVELS:,}. "
            "Round or bin it, or check that it is not an id."
        )


def infer_levels(column: pd.Series) -> tuple[Any, ...]:
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        reject_near_duplicates(column.name, column.cat.categories)
        levels = tuple(map(tidy, column.cat.categories))
        check_end_levels(column.name, levels)
        return levels
    check_level_count(column.name, column.nunique())
    labels = observed_labels(column)
    if not holds_numbers(column):
        raise InputError(
            f"The response '{column.name}' has the labels {listing(labels, 12)} in no known order. "
            "Pass levels=[...], lowest first, or make it an ordered Categorical."
        )
    if (wrong := ~np.isfinite(column.to_numpy(float))).any():
        raise InputError(f"The response '{column.name}' is infinite or not a number in {rows_of(column, wrong)}.")
    labels.sort()
    steps = np.diff(np.array(labels, float))
    # A score with many levels has gaps by chance; there, only a huge one suggests a stray code.
    suspect = len(labels) <= 20 or steps.max() > steps.sum() / 2
    if all(isinstance(label, int) for label in labels) and len(set(steps)) > 1 and suspect:
        warn(
            f"The codes of '{column.name}' have gaps; the levels used are {listing(labels[-20:], 20)}"
            f"{' and lower ones' * (len(labels) > 20)}. "
            "If one stands for a missing answer, recode it. Pass levels=[...] to confirm them or to add empty ones."
        )
    return tuple(labels)


def match_levels(column: pd.Series, levels: Sequence[Any], counts: NDArray[np.bool_]) -> Any:
    """A row that `counts` for nothing may lie outside the levels."""
    codes = codes_in(levels, column)
    if (loose := codes < 0).any() and len(set(keys := list(map(spelling_key, levels)))) == len(levels):
        codes[loose] = codes_in(keys, column[loose].astype(object).map(spelling_key))
    if (loose := codes < 0).any() and all(map(is_number, levels)) and holds_numbers(column):
        codes[loose] = nearest_level(column[loose].to_numpy(float), levels)
    if (outside := (codes < 0) & counts).any():
        raise InputError(
            f"The response '{column.name}' has {listing(map(tidy, column[outside].unique()))} in "
            f"{rows_of(column, outside)}, which is not among the levels {listing(levels, 12)}."
        )
    return codes.clip(0)
