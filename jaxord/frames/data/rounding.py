"""Numbers that differ only by rounding, as 4.3 - 4.2 and 0.1 do, are one value."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_NOISE = 1e-9
"""Relative to a value. It allows for a difference of numbers a million times as large."""
_SINGLE_NOISE = 5e-3
"""In single precision, relative to the last decimal."""


def without_rounding(values: Floats) -> Floats:
    """Of finite values. They come back as they are if no two are nearly the same."""
    distinct, which = np.unique(values, return_inverse=True)
    if (distinct % 1 == 0).all():
        return values
    return np.asarray(_merged(_zeroed(_as_decimals(distinct)))[which])


def nearest_level(values: Floats, levels: Any) -> NDArray[np.intp]:
    """Each value's position among numeric levels, if it is far nearer to one than they are to each other; or -1."""
    levels = np.asarray(levels, float)
    order = np.argsort(levels)
    ordered = levels[order]
    nearest = np.searchsorted((ordered[1:] + ordered[:-1]) / 2, values)
    near = np.abs(values - ordered[nearest]) <= 1e-6 * np.diff(ordered).min(initial=1)
    return np.asarray(np.where(near, order[nearest], -1))


def _as_decimals(distinct: Floats) -> Floats:
    """Single precision, as Stata stores, is too coarse to tell noise by its size. Few decimals can still be seen."""
    with np.errstate(over="ignore"):
        is_single = (distinct.astype(np.float32) == distinct).all()
    for decimals in range(5 * is_single):
        rounded = distinct.round(decimals)
        allowed = np.where(rounded == 0, 1e-6, _SINGLE_NOISE * 0.1**decimals)
        if (np.abs(distinct - rounded) <= allowed).all() and rounded[0] < rounded[-1]:
            return np.asarray(rounded)
    return distinct


def _zeroed(distinct: Floats) -> Floats:
    """What is left of zero has no size of its own to be judged by, so it is judged by the next larger value."""
    sizes = np.unique(np.abs(distinct))
    tiny = sizes[:-1][sizes[:-1] <= _NOISE * np.minimum(sizes[1:], 1)]
    return np.where(np.abs(distinct) <= tiny.max(initial=0), 0.0, distinct)


def _merged(ordered: Floats) -> Floats:
    gaps = np.diff(ordered)
    noise = (gaps <= _NOISE * np.abs(ordered[1:])) & (gaps <= 1e-4 * gaps.max(initial=0))
    if not noise.any():
        return ordered
    first = np.append(True, ~noise)
    short = np.char.mod("%.9g", ordered[first]).astype(float)
    labels: Floats = short if (np.diff(short) > 0).all() else ordered[first]
    return np.asarray(labels[np.cumsum(first) - 1])
