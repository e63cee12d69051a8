"""The derivative of a design's columns in one variable, whatever Python made them.

Each cell gets one-sided differences with shrinking steps and Richardson's extrapolation, until they settle. A side
that meets a jump or leaves a function's domain never settles, so the row's own side is the one that counts.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from jaxord.errors import InputError
from jaxord.frames.data.table import rows_of
from jaxord.frames.design import Design, Matrix

_SHRINK, _MOST_STEPS, _TOLERANCE = 4, 32, 1e-6


def design_slopes(design: Design, data: pd.DataFrame, variable: str, bounds: tuple[float, float]) -> Matrix:
    """`bounds` are the variable's least and greatest values in the model's data. There, a kink is seen from inside."""
    if variable not in design.variables:
        return np.zeros((len(data), len(design.names)))
    data, x = data[design.variables], data[variable].to_numpy(float)
    here = design.matrix(data)

    def at(rows: Any, values: Matrix) -> Matrix:
        return design.unchecked_matrix(data.iloc[rows].assign(**{variable: values}))

    # A first step that dwarfs x would see a nearby kink as lying at x. One too short would see only rounding.
    span = bounds[1] - bounds[0] or 1
    first = np.minimum(np.abs(x).clip(span * 1e-6, span / 128), np.where(x == 0, np.inf, 1e9 * np.abs(x)))
    first = np.maximum(first, 2**12 * np.spacing(np.abs(x)))
    (left, left_jumps), (right, right_jumps) = (_one_sided(at, x, here, sign * first) for sign in (-1, 1))
    left = np.where(np.isnan(left) | ((x == bounds[0])[:, None] & ~np.isnan(right)), right, left)
    right = np.where(np.isnan(right) | (x == bounds[1])[:, None], left, right)
    # A value that stands apart, as in I(x == 99), does not move with x.
    slopes = np.where(np.isnan(left) & (left_jumps | right_jumps), 0, (left + right) / 2)
    if (wrong := np.isnan(slopes)).any():
        column = wrong.any(0).argmax()
        raise InputError(
            f"'{design.terms[column]}' has no finite slope in {rows_of(data, wrong[:, column])}. Ask for the slope "
            f"at={{'{variable}': ...}}, or use contrast."
        )
    return slopes


@np.errstate(all="ignore")
def _one_sided(at: Callable[[Any, Matrix], Matrix], x: Matrix, here: Matrix, step: Matrix) -> tuple[Matrix, Any]:
    """The slopes, or NaN where they never settle; and where that is because the column jumps."""
    slopes, rise, secant, estimate = (np.full_like(here, np.nan) for _ in range(4))
    jumps, steepest, rows = np.zeros(here.shape, bool), np.zeros_like(here), np.arange(len(x))
    for _ in range(_MOST_STEPS):
        moved = x[rows] + step[rows]
        run = (moved - x[rows])[:, None]
        new_rise = at(rows, moved) - here[rows]
        new_estimate = (_SHRINK * new_rise / run - secant[rows]) / (_SHRINK - 1)
        rounding = 16 * np.spacing(np.abs(here[rows])) / np.abs(run)
        settled = np.abs(new_estimate - estimate[rows]) <= _TOLERANCE * np.abs(new_estimate) + rounding
        slopes[rows] = np.where(np.isnan(slopes[rows]) & settled, new_estimate, slopes[rows])

        jumps[rows] = np.abs(new_rise) > 0.95 * np.abs(rise[rows])
        rise[rows], secant[rows], estimate[rows] = new_rise, new_rise / run, new_estimate
        steepest[rows] = np.fmax(steepest[rows], np.abs(secant[rows]))
        step = step / _SHRINK
        rows = rows[np.isnan(slopes[rows]).any(1) & (np.abs(step[rows]) > 4 * np.spacing(np.abs(x[rows])))]
        if not len(rows):
            break
    # A slope of zero can be neared for ever, as that of x**3 is.
    return np.where(np.isnan(slopes) & (np.abs(secant) <= _TOLERANCE * steepest), 0, slopes), jumps
