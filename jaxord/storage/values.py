"""Labels and priors as JSON, and a data frame as arrays."""

import datetime
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from jaxord.core import priors
from jaxord.errors import InputError
from jaxord.frames.data.columns import tidy

_PRIORS = {
    kind.__name__: kind
    for kind in (
        priors.Flat,
        priors.Normal,
        priors.StudentT,
        priors.MultivariateNormal,
        priors.Dirichlet,
        priors.HalfNormal,
        priors.LKJ,
    )
}
# Labels that are stored as their text. A subclass comes before its parent.
_AS_TEXT: dict[str, tuple[type, Any]] = {
    "timestamp": (datetime.datetime, pd.Timestamp),
    "date": (datetime.date, datetime.date.fromisoformat),
    "timedelta": (datetime.timedelta, pd.Timedelta),
    "decimal": (Decimal, Decimal),
}


def label_to_json(label: Any) -> Any:
    label = label if isinstance(label, float) else tidy(label)
    if label is None or isinstance(label, str | int | float):
        return label
    if isinstance(label, pd.Interval):
        return {"interval": [label_to_json(label.left), label_to_json(label.right), label.closed]}
    if isinstance(label, pd.Period):
        return {"period": [str(label), label.freqstr]}
    if isinstance(label, tuple):
        return {"tuple": list(map(label_to_json, label))}
    for name, (kind, _) in _AS_TEXT.items():
        if isinstance(label, kind):
            return {name: str(label)}
    raise InputError(f"The label {label!r}, a {type(label).__name__}, cannot be saved. Turn its column into text.")


def label_from_json(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return stored
    ((name, value),) = stored.items()
    if name in _AS_TEXT:
        return _AS_TEXT[name][1](value)
    parts = tuple(map(label_from_json, value))
    return parts if name == "tuple" else {"interval": pd.Interval, "period": pd.Period}[name](*parts)


def prior_to_json(prior: Any) -> list[Any]:
    if isinstance(prior, list | tuple | priors.Contrast):
        return ["contrasts", list(map(_contrast_to_json, priors.listed_contrasts(prior)))]
    return [type(prior).__name__, {name: np.asarray(value).tolist() for name, value in vars(prior).items()}]


def prior_from_json(stored: list[Any]) -> Any:
    return list(map(_contrast_from_json, stored[1])) if stored[0] == "contrasts" else _PRIORS[stored[0]](**stored[1])


def _contrast_to_json(contrast: priors.Contrast) -> list[Any]:
    sides = ({name: label_to_json(value) for name, value in side.items()} for side in (contrast.first, contrast.second))
    return [*sides, prior_to_json(contrast.prior)]


def _contrast_from_json(stored: list[Any]) -> priors.Contrast:
    first, second = ({name: label_from_json(value) for name, value in side.items()} for side in stored[:2])
    return priors.Contrast(first, second, prior_from_json(stored[2]))


def table_to_arrays(data: pd.DataFrame) -> tuple[list[Any], dict[str, Any]]:
    """The index's levels and then the columns: each one's numbers or codes, and what else rebuilds them."""
    columns = [data.index.get_level_values(i).to_series() for i in range(data.index.nlevels)]
    arrays, described = [], []
    for column in columns + [data[name] for name in data]:
        about: dict[str, Any] = {"name": label_to_json(column.name)}
        if isinstance(column.dtype, pd.CategoricalDtype):
            values, about["labels"], about["ordered"] = column.cat.codes, column.cat.categories, column.cat.ordered
        elif isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
            values = column
        else:
            values, about["labels"] = pd.factorize(column)
        if "labels" in about:
            if isinstance(dtype := about["labels"].dtype, pd.DatetimeTZDtype) or dtype.kind in "mM":
                about["time_type"] = _time_type(dtype)
            about["labels"] = list(map(label_to_json, about["labels"]))
        arrays.append(np.asarray(values))
        described.append(about)
    return arrays, {"index_levels": data.index.nlevels, "columns": described}


def _time_type(dtype: Any) -> str:
    """A time's text has its offset, but neither its zone nor its unit. A zone without a usable name becomes UTC."""
    try:
        pd.api.types.pandas_dtype(str(dtype))
    except TypeError:
        return f"datetime64[{dtype.unit}, UTC]" if isinstance(dtype, pd.DatetimeTZDtype) else "object"
    return str(dtype)


def table_from_arrays(arrays: list[Any], description: dict[str, Any]) -> pd.DataFrame:
    columns = []
    for values, about in zip(arrays, description["columns"], strict=True):
        if "labels" in about:
            labels = pd.Series(list(map(label_from_json, about["labels"])), dtype=object)
            if "time_type" in about:
                labels = labels.astype(about["time_type"])
            if "ordered" in about:
                values = pd.Categorical.from_codes(values, labels.infer_objects(), bool(about["ordered"]))
            else:
                values = labels.reindex(values).reset_index(drop=True)
                values = values if values.isna().any() else values.infer_objects()
        columns.append(pd.Series(values, name=label_from_json(about["name"])))
    keys, rest = columns[: description["index_levels"]], columns[description["index_levels"] :]
    return pd.concat(rest, axis=1).set_axis(pd.MultiIndex.from_arrays(keys) if len(keys) > 1 else pd.Index(keys[0]))
