"""The order of a target's labels."""

from typing import Any

import numpy as np
import pandas as pd

from jaxord.errors import InputError, listing


def declared_levels(y: Any, levels: Any = None) -> list[Any] | None:
    """Those that were given, or else those of an ordered categorical."""
    column = y.iloc[:, 0] if isinstance(y, pd.DataFrame) and y.shape[1] == 1 else y
    if levels is None:
        dtype = getattr(column, "dtype", None)
        return list(dtype.categories) if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered else None
    if isinstance(levels, str | set) or not np.iterable(levels) or len(set(levels)) < len(list(levels)):
        raise InputError(f"levels must list each label once, lowest first, not {levels!r}.")
    return list(levels)


def sorted_levels(labels: Any) -> list[Any]:
    """Only numbers have an order of their own; two labels need none."""
    found = np.unique(labels)
    if len(found) > 2 and pd.api.types.infer_dtype(found) == "string":
        raise InputError(
            f"The labels {listing(found.tolist())} have no order. Give it, as levels=[...], or make y an ordered "
            "categorical."
        )
    return list(found)


def codes_of(labels: Any, levels: list[Any]) -> Any:
    codes = pd.Index(levels).get_indexer(labels)
    if (codes < 0).any():
        unknown = pd.unique(np.asarray(labels)[codes < 0]).tolist()
        raise InputError(f"y has {listing(unknown)}, which is not among the levels {listing(levels, 20)}.")
    return codes
