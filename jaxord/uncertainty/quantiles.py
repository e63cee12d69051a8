"""Quantiles of draws, which lie along a last axis. Selecting a few of them is several times quicker than a sort."""

import math
from collections.abc import Sequence

import numpy as np

from jaxord.uncertainty.blocks import Floats


def quantiles(draws: Floats, shares: Sequence[float]) -> list[Floats]:
    """As `np.quantile`, for rising shares."""
    places = np.multiply(shares, draws.shape[-1] - 1)
    pairs = zip(_neighbours(draws, places), places % 1, strict=True)
    return [np.where(low == high, low, low + part * (high - low)) for (low, high), part in pairs]


def median_ratio(draws: Floats) -> Floats:
    """Between two middle values it takes their geometric mean, which commutes with the reciprocal."""
    ((low, high),) = _neighbours(draws, np.array([(draws.shape[-1] - 1) / 2]))
    return np.where(low > 0, np.sqrt(low) * np.sqrt(high), low)


def _neighbours(draws: Floats, places: Floats) -> list[tuple[Floats, Floats]]:
    """For each rising place in the sorted draws, the values on either side. One NaN makes them all NaN."""
    values, start, pairs = draws.copy(), 0, []
    for place in places:
        rank = math.floor(place)
        # NumPy has vector code only for one rank at a time.
        values[..., start:].partition(rank - start)
        low, start = values[..., rank].copy(), rank
        pairs.append((low, values[..., rank + 1 :].min(-1) if place > rank else low))
    has_nan = np.isnan(values[..., start:].max(-1))
    return [(np.where(has_nan, np.nan, low), np.where(has_nan, np.nan, high)) for low, high in pairs]
