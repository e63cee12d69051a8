"""The response as level codes and weights."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxord.core.ranges import exact_counts, innermost_ends, spread_counts
from jaxord.errors import InputError, listing, warn
from jaxord.frames.data.columns import (
    holds_numbers,
    spelling_key,
)
from jaxord.frames.data.rounding import without_rounding
from jaxord.frames.formulas.expressions import Expression, Reading, expression_variables
from jaxord.frames.formulas.parsing import ParsedFormula
from jaxord.frames.intervals import read_ranges
from jaxord.frames.levels import check_level_count, infer_levels, match_levels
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
    highest: NDArray[np.intp] | None = None
    """If some levels are known only within a range: its upper end. `code` is then its lower end."""

    @property
    def upper(self) -> NDArray[np.intp]:
        """The highest level that each observation can be at."""
        return self.code if self.highest is None else self.highest

    @property
    def counts(self) -> NDArray[np.float64]:
        """The units at each level, with a range's spread evenly over it."""
        return np.asarray(spread_counts(self.code, self.highest, self.weight, len(self.levels)), float)

    @property
    def filled(self) -> NDArray[np.bool_]:
        """Which levels have an estimate: some observation may be there, and none of Turnbull's intervals blurs them."""
        filled = self.counts > 0
        if self.highest is not None:
            starts = np.unique(self.code[self.weight > 0])
            ends = innermost_ends(starts, self.highest[self.weight > 0])
            for start, end in zip(starts[np.searchsorted(starts, ends, "right") - 1], ends, strict=True):
                filled[start : end + 1] &= start == end
        return filled

    @property
    def exact_counts(self) -> NDArray[np.float64]:
        """The units that are known to be at each level."""
        return np.asarray(exact_counts(self.code, self.highest, self.weight, len(self.levels)), float)


def check_lost_labels(formula: ParsedFormula, frame: pd.DataFrame, levels: Sequence[Any] | None) -> None:
    """Dropping the "missing" rows would silently remove a whole level."""
    for name in () if formula.counts else formula.ends or expression_variables(formula.response):
        column = frame[name]
        declared = levels or (column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else ())
        suspects = [label for label in declared if spelling_key(label) in _LOOK_MISSING and not (column == label).any()]
        if suspects and (column.isna() & frame.notna().any(axis=1)).any():
            raise InputError(
                f"Column '{name}' has missing values, and pandas reads the level '{suspects[0]}' as missing. "
                "Read the file with keep_default_na=False."
            )


def read_observations(
    formula: ParsedFormula, frame: pd.DataFrame, levels: tuple[Any, ...] | None, weights: Weights, reading: Reading
) -> Response:
    weight = row_weights(weights, frame)
    if formula.counts:
        response = _read_table(formula.counts, frame, levels, weight, weights)
    else:
        if isinstance(weights, str):
            weight = as_whole(weight, f"The column of weights '{weights}'", frame, weights)
        if formula.ends:
            response = _read_interval(formula.ends, frame, levels, weight)
        else:
            response = _read_column(_evaluate(formula.response, frame, reading), levels, weight)

    if not response.weight.any():
        raise InputError("Every weight or count is zero, so there are no observations.")
    return response


def read_response(
    formula: ParsedFormula, frame: pd.DataFrame, levels: tuple[Any, ...] | None, weights: Weights, reading: Reading
) -> Response:
    """Observations that a model can be fitted to."""
    response = read_observations(formula, frame, levels, weights, reading)
    used = response.weight > 0
    if len(filled := innermost_ends(response.code[used], response.upper[used])) < 2:
        verb = "may be" if formula.ends else "is"
        raise InputError(
            f"Every observation {verb} at the level {listing([response.levels[filled[0]]])}: "
            "the response has 1 level, and needs at least 2."
        )
    return response


def _read_column(column: pd.Series, levels: tuple[Any, ...] | None, weight: Any) -> Response:
    if not (levels and column.isin(levels).all()):
        column = _without_rounding(column)
    levels = levels or infer_levels(column)
    check_level_count(column.name, len(levels))
    codes = match_levels(column, levels, weight > 0)
    return Response(column.name, levels, np.arange(len(column)), codes, weight, is_table=False)


def _read_interval(ends: tuple[str, ...], frame: pd.DataFrame, levels: tuple[Any, ...] | None, weight: Any) -> Response:
    name = f"interval({', '.join(ends)})"
    levels, lowest, highest = read_ranges(name, frame[ends[0]], frame[ends[1]], levels, weight > 0)
    response = Response(name, levels, np.arange(len(frame)), lowest, weight, is_table=False)
    return response._replace(highest=highest) if (highest > lowest).any() else response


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
