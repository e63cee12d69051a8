"""What kind of predictor a column is, decided once and then applied to new data in the same way."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from jaxord.errors import InputError, listing
from jaxord.frames.data.table import is_blank, rows_of

# As people type numbers: with a currency or unit sign, thousands separators, or a decimal comma.
_LOOKS_NUMERIC = re.compile(r"\s*[<>$€£]?\s*[-+\N{MINUS SIGN}]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s*[%$€£]?\s*")


def tidy(value: Any) -> Any:
    """A plain Python label. Whole floats become integers: one gap turns a column of codes into floats."""
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def spelling_key(label: Any) -> str:
    return " ".join(str(tidy(label)).split()).casefold()


def is_number(value: Any) -> bool:
    return isinstance(value, Real | Decimal | np.bool_)


def holds_numbers(column: pd.Series) -> bool:
    return column.dtype.kind in "biuf" or all(map(is_number, column.dropna().unique()))


def reject_near_duplicates(name: str, labels: Iterable[Any]) -> None:
    spellings = defaultdict(list)
    for label in labels:
        spellings[spelling_key(label)].append(label)
    for variants in spellings.values():
        if len(variants) > 1:
            raise InputError(
                f"Column '{name}' has labels that differ only in case, spaces or type: {listing(variants)}. "
                "Spell them alike if they are the same, or rename them if not."
            )


def observed_labels(column: pd.Series) -> list[Any]:
    """In the order of a categorical's categories, and otherwise sorted."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return [tidy(label) for label in column.cat.remove_unused_categories().cat.categories]
    labels = [tidy(label) for label in column.unique()]
    return sorted(labels, key=None if all(map(is_number, labels)) else str)


def codes_in(labels: Iterable[Any], column: pd.Series) -> Any:
    """Each value's position among `labels`, or -1."""
    position = {label: i for i, label in enumerate(labels)}
    codes, values = pd.factorize(column)
    return np.array([*(position.get(tidy(value), -1) for value in values), -1])[codes]


def as_numbers(column: pd.Series) -> Any:
    """The column in double precision, or an error that shows what is not a number."""
    if not holds_numbers(column):
        text = [value for value in column.unique() if not is_number(value)]
        odd = [value for value in text if pd.isna(pd.to_numeric(str(value), errors="coerce"))]
        raise InputError(f"Column '{column.name}' must hold numbers, but has {listing(odd or text)}.")
    return column.to_numpy(float)


def in_bins(numbers: pd.Series, weights: Any, bins: int) -> pd.Series:
    """Each number replaced by the mean of its bin. The bins hold about equal weight, and ties stay together."""
    totals = pd.Series(weights).groupby(numbers.to_numpy()).sum()
    bin_of = np.floor(bins * (totals.cumsum() - totals / 2) / totals.sum()).clip(upper=bins - 1)
    return numbers.groupby(bin_of.reindex(numbers).to_numpy()).transform("mean")


@dataclass(frozen=True)
class ColumnType:
    name: str
    levels: tuple[Any, ...] | None
    """A factor's observed levels, with the reference first; None for numbers."""
    boolean: bool = False

    @staticmethod
    def learn(column: pd.Series, *, bare: bool, coded: bool) -> "ColumnType":
        """`bare` says that the formula uses the column as it is, not only in calls; `coded`, that it is in a C()."""
        name = str(column.name)
        declared = isinstance(column.dtype, pd.CategoricalDtype)
        kind = pd.api.types.infer_dtype(column)
        if kind.startswith(("date", "time", "period", "complex")):
            raise InputError(
                f"Column '{name}' holds {kind} values. Turn them into numbers first, such as days since a start."
            )
        # Ids too long for floating point must not merge.
        long_ids = coded and not bare and kind == "integer" and max(int(column.max()), -int(column.min())) > 2**53
        if not declared and not long_ids and holds_numbers(column):
            return ColumnType(name, None, boolean=kind == "boolean")
        labels = observed_labels(column)
        if bare and not declared:
            _reject_numbers_as_text(column, labels)
        reject_near_duplicates(name, labels)
        return ColumnType(name, tuple(labels))

    def apply(self, column: pd.Series) -> Any:
        if (blank := is_blank(column)).any():
            raise InputError(f"Column '{self.name}' has missing values in {rows_of(column, blank)}.")
        if self.levels is None:
            # Wide types, so that a square cannot overflow; integers keep `&` and `|` working.
            numbers = as_numbers(column)
            return numbers.astype(np.int64) if self.boolean and np.isin(numbers, (0, 1)).all() else numbers
        codes = codes_in(self.levels, column)
        if (codes < 0).any():
            raise unseen_levels(f"Column '{self.name}'", column[codes < 0].unique(), self.levels)
        return pd.Categorical.from_codes(codes, pd.Index(self.levels, tupleize_cols=False))


def unseen_levels(where: str, found: Iterable[Any], known: Iterable[Any]) -> InputError:
    return InputError(
        f"{where} has {listing(map(tidy, found))}, which the model has not seen. Its levels are {listing(known)}."
    )


def _reject_numbers_as_text(column: pd.Series, labels: list[Any]) -> None:
    numeric = [label for label in labels if is_number(label) or _LOOKS_NUMERIC.fullmatch(str(label))]
    if len(numeric) < 2 or (2 * len(numeric) < len(labels) and column.isin(numeric).mean() < 0.5):
        return
    odd = [label for label in labels if pd.isna(pd.to_numeric(label, errors="coerce"))]
    found = f"numbers mixed with {listing(odd)}" if odd else f"numbers stored as text, such as {listing(labels[:3])}"
    raise InputError(
        f"Column '{column.name}' has {found}. Make it numeric (pd.read_csv has `na_values`, `decimal` and "
        f"`thousands`), or write C({column.name}) if each value is a level of a factor."
    )
