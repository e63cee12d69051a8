"""The response as level codes and weights."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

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
from jaxord.frames.data.rounding import nearest_level, without_rounding
from jaxord.frames.data.table import rows_of
from jaxord.frames.formulas.expressions import Expression, Reading, expression_variables
from jaxord.frames.formulas.parsing import ParsedFormula
from jaxord.frames.validation.ambiguity import check_end_levels
from jaxord.frames.validation.limits import MAX_LEVELS
from jaxord.frames.weights import Survey, Weights, as_whole, non_negative, row_weights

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
    formula: ParsedFormula, frame: pd.DataFrame, levels: tuple[Any, ...] | None, weights: Weights, reading: Reading
) -> Response:
    weight = row_weights(weights, frame)
    if formula.counts:
        response = _read_table(formula.counts, frame, levels, weight, weights)
    else:
        if isinstance(weights, str):
            weight = as_whole(weight, f"The column of weights '{weights}'", frame, weights)
        column = _evaluate(formula.response, frame, reading)
        if not (levels and column.isin(levels).all()):
            column = _without_rounding(column)
        levels = levels or _infer_levels(column)
        _check_count(column.name, len(levels))
        codes = _match(column, levels, weight > 0)
        response = Response(column.name, levels, np.arange(len(frame)), codes, weight, is_table=False)

    if not response.weight.any():
        raise InputError("Every weight or count is zero, so there are no observations.")
    if len(filled := np.flatnonzero(response.counts)) < 2:
        raise InputError(
            f"Every observation is at the level {listing([response.levels[filled[0]]])}: "
            "the response has 1 level, and needs at least 2."
        )
    return response


def _read_table(
    names: tuple[str, ...], frame: pd.DataFrame, levels: tuple[Any, ...] | None, weight: Any, weights: Weights
) -> Response:
    if isinstance(weights, Survey):
        raise InputError("Survey needs one row for each sampled unit, not a table of counts.")
    if len(set(names)) < len(names) or len(levels or names) != len(names):
        raise InputError("counts(...) needs each column once, and as many columns as there are levels.")
    if levels and set(levels) == set(names) and levels != names:
        raise InputError("counts(...) and levels give different orders; list the columns lowest first.")
    table = np.column_stack([non_negative(frame[name]) * weight for name in names])
    if isinstance(weights, str | None):
        table = as_whole(table, "counts(...)" + f" times '{weights}'" * bool(weights), frame, weights)
    _check_no_total(table, frame)
    row, code = np.nonzero(table)
    return Response("level", levels or names, row, code, table[row, code], is_table=True)


def _check_no_total(table: Any, frame: pd.DataFrame) -> None:
    """A table's row of totals would count every unit twice."""
    for row in (0, -1) if len(table) > 2 else ():
        if np.count_nonzero(table.any(1)) > 2 and np.allclose(2 * table[row], table.sum(0), 1e-9, 0):
            message = f"The counts in row {frame.index[row]} are the sums of all the others, as in a row of totals."
            if any(set(spelling_key(cell).split()) & _TOTALS for cell in [frame.index[row], *frame.iloc[row]]):
                raise InputError(f"{message} Leave it out.")
            warn(f"{message} If it is one, leave it out.")


def _evaluate(source: str, frame: pd.DataFrame, reading: Reading) -> pd.Series:
    expression = Expression(source, reading)
    if expression.column is not None:
        return frame[expression.column]
    columns = {name: frame[name] if reading.format_1 else _widened(frame[name]) for name in expression.variables}
    values = expression.evaluate(columns)
    if np.shape(values := getattr(values, "__wrapped__", values)) != (len(frame),):
        raise InputError(f"The response '{source}' must give one value for each row.")
    return pd.Series(values, frame.index, name=source)


def _widened(column: pd.Series) -> pd.Series:
    """So that arithmetic neither overflows nor depends on the library that holds the column."""
    if isinstance(column.dtype, pd.CategoricalDtype) or not holds_numbers(column):
        return column
    return (
        column.astype(bool)
        if pd.api.types.infer_dtype(column) == "boolean"
        else _without_rounding(column).astype(float)
    )


def _without_rounding(column: pd.Series) -> pd.Series:
    if pd.api.types.infer_dtype(column) not in ("floating", "mixed-integer-float"):
        return column
    values = column.to_numpy(float)
    return pd.Series(without_rounding(values), column.index, name=column.name) if np.isfinite(values).all() else column


def _check_count(name: str, count: int) -> None:
    if count > MAX_LEVELS:
        raise InputError(
            f"The response '{name}' has {count:,} levels, and the limit is {MAX_LEVELS:,}. "
            "Round or bin it, or check that it is not an id."
        )


def _infer_levels(column: pd.Series) -> tuple[Any, ...]:
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        reject_near_duplicates(column.name, column.cat.categories)
        levels = tuple(map(tidy, column.cat.categories))
        check_end_levels(column.name, levels)
        return levels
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


def _match(column: pd.Series, levels: Sequence[Any], counts: NDArray[np.bool_]) -> Any:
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
