"""The response as level codes and weights."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from formulaic.utils.stateful_transforms import stateful_eval
from numpy.typing import NDArray

from jaxord.errors import InputError, listing, warn
from jaxord.frames.columns import (
    as_numbers,
    codes_in,
    holds_numbers,
    observed_labels,
    reject_near_duplicates,
    spelling_key,
    tidy,
)
from jaxord.frames.formula import ParsedFormula, expression_variables
from jaxord.frames.limits import MAX_LEVELS
from jaxord.frames.table import rows_of

# Labels that people use for a level and that pandas reads as missing.
_LOOK_MISSING = {"none", "na", "n/a", "null", "nan"}
_TOTALS = {"total", "totals", "all", "sum", "overall"}


class Response(NamedTuple):
    """One entry per observation: a row of the frame, or a filled cell of a table of counts."""

    name: str
    levels: tuple[Any, ...]
    row: NDArray[np.intp]
    code: NDArray[np.intp]
    weight: NDArray[np.float64]
    is_table: bool

    @property
    def counts(self) -> NDArray[np.float64]:
        return np.bincount(self.code, self.weight, len(self.levels)).astype(float)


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


def check_lost_labels(formula: ParsedFormula, frame: pd.DataFrame, levels: Sequence[Any] | None) -> None:
    """Dropping the "missing" rows would silently remove a whole level."""
    for name in () if formula.counts else expression_variables(formula.response):
        column = frame[name]
        declared = levels or (column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else ())
        suspects = [label for label in declared if spelling_key(label) in _LOOK_MISSING and not (column == label).any()]
        if suspects and (column.isna() & frame.notna().any(axis=1)).any():
            raise InputError(
                f"Column '{name}' has missing values, and pandas reads the level '{suspects[0]}' as missing. "
                "Read the file with keep_default_na=False."
            )


def read_response(
    formula: ParsedFormula, frame: pd.DataFrame, levels: tuple[Any, ...] | None, weights: str | None
) -> Response:
    weight = np.ones(len(frame)) if weights is None else _read_weights(frame[weights])
    if formula.counts:
        if len(set(formula.counts)) < len(formula.counts) or len(levels or formula.counts) != len(formula.counts):
            raise InputError("counts(...) needs each column once, and as many columns as there are levels.")
        if levels and set(levels) == set(formula.counts) and levels != formula.counts:
            raise InputError("counts(...) and levels give different orders; list the columns lowest first.")
        table = np.column_stack([_read_weights(frame[name]) * weight for name in formula.counts])
        _check_no_total(table, frame)
        row, code = np.nonzero(table)
        response = Response("level", levels or formula.counts, row, code, table[row, code], is_table=True)
    else:
        column = _evaluate(formula.response, frame)
        levels = levels or _infer_levels(column)
        _check_count(column.name, len(levels))
        response = Response(column.name, levels, np.arange(len(frame)), _match(column, levels), weight, is_table=False)

    if not response.weight.any():
        raise InputError("Every weight or count is zero, so there are no observations.")
    if len(filled := np.flatnonzero(response.counts)) < 2:
        raise InputError(
            f"Every observation is at the level {listing([response.levels[filled[0]]])}: "
            "the response has 1 level, and needs at least 2."
        )
    return response


def _check_no_total(table: Any, frame: pd.DataFrame) -> None:
    """A table's row of totals would count every unit twice."""
    for row in (0, -1) if len(table) > 2 else ():
        if np.count_nonzero(table.any(1)) > 2 and np.allclose(2 * table[row], table.sum(0), 1e-9, 0):
            message = f"The counts in row {frame.index[row]} are the sums of all the others, as in a row of totals."
            if any(set(spelling_key(cell).split()) & _TOTALS for cell in [frame.index[row], *frame.iloc[row]]):
                raise InputError(f"{message} Leave it out.")
            warn(f"{message} If it is one, leave it out.")


def _evaluate(source: str, frame: pd.DataFrame) -> pd.Series:
    names = expression_variables(source)
    if source.strip("`") in names:
        return frame[names[0]]
    try:
        values = stateful_eval(source, TRANSFORMS | {name: frame[name] for name in names}, None, {}, None)
        return pd.Series(getattr(values, "__wrapped__", values), frame.index, name=source)
    except Exception as error:  # the expression is the user's own Python code
        raise InputError(f"Cannot evaluate the response '{source}': {error}") from None


def _read_weights(column: pd.Series) -> Any:
    values = as_numbers(column)
    if (wrong := ~np.isfinite(values) | (values < 0)).any():
        raise InputError(
            f"Weights and counts must be zero or more; '{column.name}' is not in {rows_of(column, wrong)}."
        )
    return values


def _check_count(name: str, count: int) -> None:
    if count > MAX_LEVELS:
        raise InputError(
            f"The response '{name}' has {count:,} levels, and the limit is {MAX_LEVELS:,}. "
            "Round or bin it, or check that it is not an id."
        )


def _infer_levels(column: pd.Series) -> tuple[Any, ...]:
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        reject_near_duplicates(column.name, column.cat.categories)
        return tuple(map(tidy, column.cat.categories))
    _check_count(column.name, column.nunique())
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


def _match(column: pd.Series, levels: Sequence[Any]) -> Any:
    codes = codes_in(levels, column)
    keys = [spelling_key(level) for level in levels]
    if (loose := codes < 0).any() and len(set(keys)) == len(keys):
        codes[loose] = codes_in(keys, column[loose].astype(object).map(spelling_key))
    if (outside := codes < 0).any():
        raise InputError(
            f"The response '{column.name}' has {listing(map(tidy, column[outside].unique()))} in "
            f"{rows_of(column, outside)}, which is not among the levels {listing(levels, 12)}."
        )
    return codes
