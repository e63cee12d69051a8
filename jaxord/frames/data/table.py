"""A user's frame as pandas: finding its columns, and its complete rows."""

import difflib
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxord.errors import InputError, listing, warn

NOTE = "jaxord_note_on_missing_columns"
"""The key in a frame's `attrs` of a hint for when a column is not found."""


def as_pandas(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        if data.columns.nlevels > 1:
            raise InputError("The data's columns have a header of several rows. Give each column one name first.")
        odd = [j for j, dtype in enumerate(data.dtypes) if dtype == np.float16 or _is_dictionary(dtype)]
        data = data.copy(deep=False) if odd else data
        for j in odd:
            column = data.iloc[:, j]
            # pandas cannot group by half-precision numbers.
            data.isetitem(j, column.astype(float) if column.dtype == np.float16 else _categorical(column.array))
        return data
    if isinstance(data, Mapping):
        try:
            return as_pandas(pd.DataFrame(data, index=[0] if all(map(np.isscalar, data.values())) else None))
        except (TypeError, ValueError) as error:
            raise InputError(f"The dict is not a table: {error}.") from None
    frame = nw.from_native(data, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise InputError(f"The data must be a pandas, polars or Arrow DataFrame, not {type(data).__name__}.")
    # Column by column, because `to_pandas` needs pyarrow.
    return as_pandas(pd.DataFrame({name: _values(frame[name]) for name in frame.columns}))


def _values(column: nw.Series[Any]) -> Any:
    if isinstance(column.dtype, nw.Enum):
        return pd.Categorical(column.to_numpy(), column.dtype.categories, ordered=True)
    if column.implementation.is_pyarrow() and column.dtype == nw.Categorical:
        return _categorical(column.to_native())
    if column.dtype.is_integer() and column.null_count():
        # As floating point, long ids would merge.
        return pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), column.is_null().to_numpy())
    return column.to_numpy()


def _is_dictionary(dtype: Any) -> bool:
    return isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "index_type")


def _categorical(dictionary: Any) -> pd.Categorical:
    """An Arrow dictionary, with its order and its nulls."""
    import pyarrow  # whoever has such a column has pyarrow

    return pyarrow.table({"labels": dictionary}).to_pandas()["labels"].array


def column_names(argument: str, given: Any) -> list[Any]:
    """An argument that names no column, one or several."""
    names = [] if given is None else list(given) if isinstance(given, list | tuple | pd.Index) else [given]
    if not all(isinstance(name, str | int) and not isinstance(name, bool) for name in names):
        raise InputError(f"{argument} must be the name of a column, or a list of names, not {type(given).__name__}.")
    return list(dict.fromkeys(names))


def without_padding(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Finds the named columns under headers with stray outer spaces, where only one header fits."""
    bare = [column.strip() if isinstance(column, str) else column for column in frame.columns]
    padded = {
        frame.columns[bare.index(name)]: name for name in names if name not in frame.columns and bare.count(name) == 1
    }
    return frame.rename(columns=padded) if padded else frame


def require_columns(frame: pd.DataFrame, names: Sequence[str]) -> None:
    found = [str(column) for column in frame.columns]
    for name in names:
        if not isinstance(name, Hashable):
            raise InputError(f"A column is given by its name, not as a {type(name).__name__}.")
        if name not in frame.columns:
            by_key = {column.strip().casefold(): column for column in found}
            near = difflib.get_close_matches(str(name).casefold(), by_key, n=1, cutoff=0.5)
            hint = f" The nearest is '{by_key[near[0]]}'." if near else ""
            if len(found) == 1 and any(mark in found[0] for mark in ";\t,|"):
                hint += " The file may have been read with the wrong separator: see `sep`."
            elif (len(found) == 1 and frame.index.nlevels > 1) or any(
                column.startswith("Unnamed: ") for column in found[1:]
            ):
                hint += " If the file has a title above its header, see `skiprows`."
            elif near and not by_key[near[0]].replace(".", "_").isidentifier():
                hint += " In a formula, such a name goes in backticks."
            hint += f" {frame.attrs[NOTE]}" if NOTE in frame.attrs else ""
            raise InputError(f"There is no column '{name}'. The columns are {listing(found, 20)}.{hint}")
        if found.count(name) > 1:
            raise InputError(f"{found.count(name)} columns are named '{name}'. Drop or rename all but one.")


def is_blank(column: pd.Series) -> NDArray[np.bool_]:
    """Missing, or text with nothing in it."""
    if column.dtype.kind in "biufmM":
        blank = column.isna().to_numpy()
        return np.asarray(
            blank | np.isnan(column.to_numpy(float, na_value=np.nan)) if column.dtype.kind == "f" else blank
        )
    try:
        codes, values = pd.factorize(column)
    except TypeError:
        raise InputError(f"Column '{column.name}' holds lists or other objects, not numbers or labels.") from None
    empty = [isinstance(value, str) and not value.strip() for value in values]
    return np.asarray(np.array([*empty, True])[codes])


def rows_of(frame: pd.DataFrame | pd.Series, mask: Any) -> str:
    """Names the rows in `mask` for a message."""
    labels = frame.index[mask]
    return f"row{'s' * (len(labels) > 1)} {listing(labels)}"


def complete_rows(frame: pd.DataFrame, names: Sequence[str], missing: str) -> pd.DataFrame:
    """Without the rows that are wholly empty and, if `missing` is "drop", those with gaps in `names`."""
    gaps = {name: is_blank(frame[name]) for name in names}
    incomplete = np.logical_or.reduce(list(gaps.values()))
    if not incomplete.any():
        return frame
    empty = np.logical_and.reduce(list(gaps.values())) & (frame.shape[1] > 1)
    for _, column in frame.items():
        if empty.any():
            cells = column[empty].astype(object)
            empty[empty] = cells.isna().to_numpy() | [isinstance(cell, str) and not cell.strip() for cell in cells]
    if missing == "error":
        reports = [
            f"'{name}' has {mask.sum():,} missing value{'s' * bool(mask.sum() > 1)} ({rows_of(frame, mask)})"
            for name, gap in gaps.items()
            if (mask := gap & ~empty).any()
        ]
        if reports:
            raise InputError(
                f"Column {'; '.join(reports)}. Pass missing='drop' to leave those rows out. If the file has "
                "labels such as None or NA there, read it with keep_default_na=False."
            )
    return frame[~incomplete]


def check_not_shifted(frame: pd.DataFrame, names: Sequence[str]) -> None:
    """If each row of a file has more fields than its header, pandas makes the first ones the index, unasked.

    Every column then holds its neighbour's values. A separator at the end of each row leaves this trace.
    """
    last, index = frame.columns[-1], frame.index
    numbered = index.equals(pd.RangeIndex(len(frame)))
    if numbered or any(index.names) or str(last).startswith("Unnamed: ") or frame.iloc[:, -1].notna().any():
        return
    message = (
        f"Column '{last}' is empty and the index is not the usual one. If the file's rows end with a "
        "separator, pandas has moved every column one to the left: read it with index_col=False."
    )
    if last in names:
        raise InputError(message)
    warn(f"{message} If not, drop that column.")
