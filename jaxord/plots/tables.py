"""Reads a table of results for a figure: its labels, its scale and its caption."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxord.errors import InputError, listing
from jaxord.frames.data.table import column_names

ENDS = ["estimate", "lower", "upper"]


def labels_of(table: pd.DataFrame) -> pd.DataFrame:
    """Of a table of results."""
    if missing := [name for name in ENDS if name not in table]:
        raise InputError(
            f"This takes a table of results, as from fit.contrast(variable); it has no {listing(missing)}."
        )
    if table.empty:
        raise InputError("The table has no rows to draw.")
    labels = as_columns(table.index)
    repeats_caption = labels.shape[1] > 1 and labels.columns[-1] == "measure" and labels["measure"].nunique() == 1
    return labels.drop(columns="measure") if repeats_caption else labels


def as_columns(index: pd.Index) -> pd.DataFrame:
    """A level without a name is numbered. A predictor that is itself called "level" keeps that name."""
    names = [k if name is None else name for k, name in enumerate(index.names)]
    distinct = [f"response {name}" if name in names[:k] else name for k, name in enumerate(names)]
    return pd.DataFrame({name: index.get_level_values(k) for k, name in enumerate(distinct)})


def chosen(argument: str, names: str | Sequence[str] | None, labels: pd.DataFrame) -> list[Any]:
    wanted = column_names(argument, names)
    if unknown := [name for name in wanted if name not in labels]:
        raise InputError(f"{argument} names {listing(unknown)}, but the table is labelled by {listing(labels)}.")
    return wanted


def parts(labels: pd.DataFrame, names: Sequence[Any]) -> Iterator[tuple[dict[Any, Any], Any]]:
    """Each combination of these labels, in the table's order, with the numbers of its rows."""
    codes = labels.groupby(list(names), sort=False, dropna=False).ngroup() if names else np.zeros(len(labels))
    for code in pd.unique(codes):
        rows = np.flatnonzero(codes == code)
        yield {name: labels[name].iloc[rows[0]] for name in names}, rows


def quantity(table: pd.DataFrame) -> str:
    """The caption's first and last clauses: what is estimated, and by which intervals."""
    first, *rest = table.attrs.get("caption", "Estimate").split("; ")
    return f"{first}\n({rest[-1]})" if rest else str(first)


def is_ratio(table: pd.DataFrame) -> bool:
    return bool(table.attrs.get("scale") == "log")
