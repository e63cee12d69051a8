"""The kinds of weight: counts of units, whole or not, and a survey's sampling weights."""

from dataclasses import astuple, dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxord.errors import InputError
from jaxord.frames.data.columns import as_numbers
from jaxord.frames.data.table import rows_of


@dataclass(frozen=True)
class Counts:
    """Counts of units that are fractions on purpose, such as expected counts. A weight of 2.5 informs as 2.5 rows do.

    Args:
        column: the counts. Leave it out if the fractions are in a table, as in "counts(a, b, c) ~ x".
    """

    column: str | None = None

    def __post_init__(self) -> None:
        _check_names(self)


@dataclass(frozen=True)
class Survey:
    """Sampling or inverse-probability weights, with the design that the sample was drawn by. It is fitted by `mle`.

    Args:
        column: the weights. Their scale does not matter.
        cluster: the column of primary sampling units, taken within strata; by default each row is one.
        strata: the column of strata.
        fpc: a column with the number of primary sampling units in the stratum's population, or the share sampled.
    """

    column: str
    cluster: str | None = None
    strata: str | None = None
    fpc: str | None = None

    def __post_init__(self) -> None:
        _check_names(self)
        if self.column is None:
            raise InputError("Survey needs a column of weights. For an unweighted sample, add a column of ones.")


Weights = str | Counts | Survey | None


def _check_names(weights: Counts | Survey) -> None:
    for field in fields(weights):
        if not isinstance(getattr(weights, field.name), str | None):
            raise InputError(
                f"The {field.name} of {type(weights).__name__} must be the name of a column; "
                "add the values to the frame first."
            )


def weight_columns(weights: Any) -> list[str]:
    if not isinstance(weights, Weights):
        raise InputError(
            "weights must be the name of a column, jo.Counts or jo.Survey; add the values to the frame first."
        )
    return [
        name for name in (astuple(weights) if isinstance(weights, Counts | Survey) else [weights]) if name is not None
    ]


def row_weights(weights: Weights, frame: pd.DataFrame) -> NDArray[np.float64]:
    column = weights.column if isinstance(weights, Counts | Survey) else weights
    return np.ones(len(frame)) if column is None else non_negative(frame[column])


def non_negative(column: pd.Series) -> Any:
    values = as_numbers(column)
    if (wrong := ~np.isfinite(values) | (values < 0)).any():
        raise InputError(
            f"Weights and counts must be zero or more; '{column.name}' is not in {rows_of(column, wrong)}."
        )
    return values


def as_whole(counts: NDArray[np.float64], source: str, frame: pd.DataFrame, column: str | None) -> Any:
    """(rows,) or (rows, levels) counts, less any rounding. Fractions could be of either other kind."""
    whole = counts.round()
    if (fractions := np.abs(counts - whole) > np.minimum(1e-9 * counts, 1e-6)).any():
        name = "" if column is None else repr(column)
        rows = rows_of(frame, fractions.reshape(len(frame), -1).any(1))
        raise InputError(
            f"{source} must count units, but has fractions in {rows}. For sampling or inverse-probability weights, "
            f"pass weights=jo.Survey({name or repr('w')}), with one row for each unit. For counts that are fractions "
            f"on purpose, pass weights=jo.Counts({name})."
        )
    return whole
