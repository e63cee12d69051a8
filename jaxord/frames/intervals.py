"""A response written as interval(lowest, highest): both ends are included, and a missing one is open."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxord.core.ranges import innermost_ends
from jaxord.errors import InputError, listing
from jaxord.frames.data.columns import holds_numbers, is_number, tidy
from jaxord.frames.data.rounding import nearest_level, without_rounding
from jaxord.frames.data.table import is_blank, rows_of
from jaxord.frames.levels import check_level_count, infer_levels, match_levels

Codes = NDArray[np.intp]


def rows_with_an_end(frame: pd.DataFrame, ends: Sequence[str], missing: str) -> pd.DataFrame:
    """A range that is open at both ends is a missing response."""
    unknown = _is_open(frame[ends[0]], -np.inf) & _is_open(frame[ends[1]], np.inf)
    if not unknown.any():
        return frame
    # A wholly empty row is left out as it is elsewhere, without a word.
    filled = frame[unknown].notna().any(axis=1).to_numpy() | (frame.shape[1] <= len(ends))
    if missing == "error" and filled.any():
        raise InputError(
            f"The range is open at both ends in {rows_of(frame[unknown], filled)}: {listing(ends)} are missing. "
            "Pass missing='drop' to leave those rows out."
        )
    return frame[~unknown]


def read_ranges(
    name: str, lowest: pd.Series, highest: pd.Series, levels: tuple[Any, ...] | None, counts: NDArray[np.bool_]
) -> tuple[tuple[Any, ...], Codes, Codes]:
    """The levels, and the codes of each row's two ends. A row that `counts` for nothing may lie outside the levels."""
    is_open = np.array([_is_open(lowest, -np.inf), _is_open(highest, np.inf)])
    given = pd.concat([end[~part] for end, part in zip((lowest, highest), is_open, strict=True) if not part.all()])
    given, levels = given.rename(name), levels or _declared_levels(name, lowest, highest)
    places = np.repeat([[-np.inf], [np.inf]], len(lowest), 1)
    if holds_numbers(given) and (levels is None or _are_increasing_numbers(levels)):
        places[~is_open] = _as_numbers(given, levels)
        _check_order(places, lowest, highest)
        levels = levels or _innermost_levels(*places[:, counts | ~counts.any()])
        scale = np.array(levels, float)
    else:
        levels = levels or infer_levels(given)
        places[~is_open] = match_levels(given, levels, np.tile(counts, (2, 1))[~is_open])
        _check_order(places, lowest, highest, counts)
        scale = np.arange(float(len(levels)))
    check_level_count(name, len(levels))

    first, last = np.searchsorted(scale, places[0]), np.searchsorted(scale, places[1], "right") - 1
    if (outside := (first > last) & counts).any():
        raise InputError(f"The range in {rows_of(lowest, outside)} holds none of the levels {listing(levels, 12)}.")
    return levels, np.where(first > last, 0, first), np.where(first > last, 0, last)


def _is_open(end: pd.Series, infinity: float) -> NDArray[np.bool_]:
    return np.asarray(is_blank(end) | end.isin([infinity]).to_numpy(bool))


def _declared_levels(name: str, *ends: pd.Series) -> tuple[Any, ...] | None:
    """Those of an ordered categorical."""
    ordered = [end for end in ends if isinstance(end.dtype, pd.CategoricalDtype) and end.cat.ordered]
    declared = {infer_levels(end) for end in ordered}
    if len(declared) > 1:
        raise InputError(f"The two columns of {name} have different categories. Pass levels=[...], lowest first.")
    return next(iter(declared), None)


def _are_increasing_numbers(levels: tuple[Any, ...]) -> bool:
    return all(map(is_number, levels)) and bool((np.diff(np.array(levels, float)) > 0).all())


def _as_numbers(given: pd.Series, levels: tuple[Any, ...] | None) -> NDArray[np.float64]:
    """Without the rounding that would put an end just beside its level."""
    values = given.to_numpy(float)
    if (wrong := np.isinf(values)).any():
        raise InputError(f"The range is upside down in {rows_of(given, wrong)}: its infinite end is on the wrong side.")
    values = without_rounding(values)
    if levels is None:
        infer_levels(pd.Series(values, name=given.name))  # for its warning of a stray code
        return values
    nearest = nearest_level(values, levels)
    return np.where(nearest < 0, values, np.array(levels, float)[nearest])


def _check_order(places: Any, lowest: pd.Series, highest: pd.Series, counts: Any = True) -> None:
    if (wrong := (places[0] > places[1]) & counts).any():
        raise InputError(
            f"The range is upside down in {rows_of(lowest, wrong)}: '{lowest.name}' is above '{highest.name}'. "
            "Write interval(lowest, highest)."
        )


def _innermost_levels(low: Any, high: Any) -> tuple[Any, ...]:
    """A time at which rows were only censored is no level. An interval is named by its upper end, if it has one."""
    ends = innermost_ends(low, high)
    return tuple(map(tidy, np.where(ends < np.inf, ends, low.max())))
