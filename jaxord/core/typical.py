"""How typical a row is, for the units and the origin that default priors are stated in.

A skewed predictor's mean and SD are set by its tail, where the response has long since saturated. A prior "per SD"
would then be tight for the bulk of the rows, which is all that informs the slope. So remote rows count for less.
"""

import functools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxord.runtime.tracing import namespace

_REACH = 5
"""In median absolute deviations: 3.4 SDs of a normal, so that well-behaved data has no remote rows to speak of."""
_ENOUGH_ROWS = 1 << 14


def remoteness(column: Any, weights: Any) -> Any:
    """1 within reach of the median, and beyond that the distance in reaches.

    Reach is from 1 to 5 median deviations, of the rows that deviate at all: a mostly zero column has those too.
    """
    xp = namespace(column, weights)
    deviation = xp.abs(column - _median(column, weights))
    # Rounding must not make a tie a deviation.
    deviates = deviation > 4 * np.finfo(column.dtype).eps * xp.abs(column)
    unit = _median(deviation, xp.where(deviates, weights, 0))
    distance = (deviation / xp.where(unit > 0, unit, xp.inf)).clip(max=_largest(column))
    # The more of the variance a tail holds, the nearer the median lie the rows that inform a slope.
    within, whole = weights @ xp.square(distance.clip(max=_REACH)), weights @ xp.square(distance)
    return xp.maximum(distance / xp.maximum(_REACH * within / xp.where(whole > 0, whole, 1), 1), 1)


def typical_shares(distances: Iterable[Any], ones: Any) -> Any:
    """From each term's `remoteness`. With these as weights, the further a row lies the less it adds to a variance."""
    furthest = functools.reduce(namespace(ones, distances := list(distances)).maximum, distances, ones)
    return furthest.clip(max=_largest(ones)) ** -3


def _largest(like: Any) -> float:
    """A distance whose powers stay in range."""
    return math.pow(np.finfo(like.dtype).max, 0.2)


def _median(values: Any, weights: Any) -> Any:
    """Midway between the lower and the upper one, so that it changes sign with the values. Zero without weight."""
    xp = namespace(values, weights)
    if xp is np and len(values) > _ENOUGH_ROWS and len(counted := np.flatnonzero(weights)):
        sample = counted[:: -(-len(counted) // _ENOUGH_ROWS)]
        values, weights = values[sample], weights[sample]
    order = xp.argsort(values)
    below = xp.cumsum(weights[order])
    middle = xp.searchsorted(below, below[-1] * xp.asarray([0.5 - 1e-7, 0.5 + 1e-7], below.dtype))
    return xp.where(below[-1] > 0, values[order[xp.minimum(middle, len(order) - 1)]].mean(), 0)
