"""Responses that are known only to lie in a range of levels, from `lowest` to `highest` with both ends included."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxord.runtime.tracing import is_concrete, namespace

_MOST_ITERATIONS, _TOLERANCE = 10_000, 1e-11


class Censoring(NamedTuple):
    """What a problem's ranges ask of the engines. Traced data may ask anything."""

    two_sided: bool = False
    """Whether some range reaches neither end of the scale, and so ties two thresholds that are not neighbours."""
    hidden_levels: bool = False
    """Whether some level has no exact observation, so that its estimate may be no probability at all."""

    @staticmethod
    def of(lowest: Any, highest: Any, weights: Any, levels: int) -> "Censoring":
        if highest is None:
            return Censoring()
        if not is_concrete(lowest, highest, weights):
            return Censoring(two_sided=True, hidden_levels=True)
        lowest, highest, weights = map(np.asarray, (lowest, highest, weights))
        inner = (lowest > 0) & (lowest < highest) & (highest < levels - 1)
        return Censoring(bool(inner.any()), not exact_counts(lowest, highest, weights, levels).all())


def _totals(codes: Any, values: Any, size: int) -> Any:
    if is_concrete(codes, values):
        return np.bincount(codes, values, size).astype(values.dtype)
    return jax.ops.segment_sum(values, codes, size)


def _totals_over_ranges(lowest: Any, highest: Any, values: Any, levels: int) -> Any:
    """For each level, the sum of the values whose ranges hold it."""
    return (_totals(lowest, values, levels + 1) - _totals(highest + 1, values, levels + 1)).cumsum()[:-1]


def exact_counts(lowest: Any, highest: Any, weights: Any, levels: int) -> Any:
    """The units that are known to be at each level."""
    return _totals(lowest, weights if highest is None else weights * (lowest == highest), levels)


def spread_counts(lowest: Any, highest: Any, weights: Any, levels: int) -> Any:
    """The units at each level, with a range's spread evenly over it. Only a level that no range holds has none."""
    if highest is None:
        return _totals(lowest, weights, levels)
    xp, wide = namespace(lowest, highest, weights), (highest > lowest) & (weights > 0)
    shares = xp.where(wide, weights / (highest - lowest + 1).astype(weights.dtype), 0)
    # A running sum leaves rounding behind, so the ranges are counted in whole numbers too.
    held = _totals_over_ranges(lowest, highest, wide.astype(np.int32), levels) > 0
    spread = xp.maximum(_totals_over_ranges(lowest, highest, shares, levels), xp.where(wide, shares, xp.inf).min())
    return exact_counts(lowest, highest, weights, levels) + xp.where(held, spread, 0)


def turnbull_counts(lowest: Any, highest: Any, weights: Any, levels: int) -> Any:
    """The units at each level by nonparametric maximum likelihood: Kaplan and Meier's, under right censoring.

    Each range's units are divided in proportion to the counts, until that changes nothing (Turnbull, 1976).
    """
    wide = (highest > lowest) & (weights > 0)
    (starts, ends), which = np.unique([lowest[wide], highest[wide]], axis=1, return_inverse=True)
    units, exact = np.bincount(which, weights[wide]), exact_counts(lowest, highest, weights, levels)
    counts = spread_counts(lowest, highest, weights, levels)
    for _ in range(_MOST_ITERATIONS if wide.any() else 0):
        factors = _totals_over_ranges(starts, ends, units / units_within(counts, starts, ends), levels)
        before, counts = counts, exact + counts * factors.clip(0)
        if (np.abs(counts - before) <= _TOLERANCE * (counts + units.min())).all():
            break
    return counts


def units_within(counts: Any, lowest: Any, highest: Any) -> Any:
    """Of each range, from the units at each level."""
    below = np.append(0, counts.cumsum())
    return below[highest + 1] - below[lowest]


def innermost_ends(lowest: Any, highest: Any) -> Any:
    """The upper ends of Turnbull's intervals: those from some range's start to some range's end, with no other between.

    The likelihood gains nothing from probability outside them, and cannot tell two values within one apart.
    """
    starts, ends = np.unique(lowest), np.unique(highest)
    return ends[np.diff(np.searchsorted(starts, ends, "right"), prepend=0) > 0]
