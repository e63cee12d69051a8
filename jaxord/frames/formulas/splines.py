"""Natural cubic splines, which are straight beyond their outer knots, in the two bases that R's users know."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def natural(
    x: Any, df: int | None = None, knots: Any = None, lower_bound: Any = None, upper_bound: Any = None, *, _state: Any
) -> dict[int, Floats]:
    """The basis of `splines::ns`: cubic B-splines, less the first, combined to have no curvature at the bounds."""
    from scipy.interpolate import BSpline  # slow to import

    x = np.asarray(x, float)
    if not _state:
        if (df is None) == (knots is None):
            raise ValueError("ns needs either df, as in ns(x, 3), or knots")
        low, high = x.min() if lower_bound is None else lower_bound, x.max() if upper_bound is None else upper_bound
        if df is not None:
            knots = np.quantile(x[(low <= x) & (x <= high)], np.arange(1, df) / df)
        _state["knots"] = _distinct([low, *np.sort(np.atleast_1d(knots)), high])
    bounds, padded = _state["knots"][[0, -1]], np.pad(_state["knots"], 3, mode="edge")
    b_splines = BSpline(padded, np.eye(len(padded) - 4)[:, 1:], 3)
    straight = np.linalg.qr(b_splines(bounds, 2).T, mode="complete")[0][:, 2:]
    inside = x.clip(*bounds)
    basis = (b_splines(inside) + (x - inside)[:, None] * b_splines(inside, 1)) @ straight
    return dict(enumerate(basis.T, 1))


def restricted(x: Any, knots: Any = 5, *, _state: Any) -> dict[int, Floats]:
    """The basis of `rms::rcs`: x itself, and truncated cubes (Harrell, Regression Modeling Strategies, 2.4.5).

    `knots` is their number or their places.
    """
    x = np.asarray(x, float)
    if not _state:
        if (len(knots) if np.ndim(knots) else knots) < 3:
            raise ValueError("rcs needs at least 3 knots")
        _state["knots"] = _distinct(np.sort(knots) if np.ndim(knots) else _default_knots(x, knots))
    places = _state["knots"]
    cubes = np.maximum(x[:, None] - places, 0) ** 3 / (places[-1] - places[0]) ** 2
    share = (places[-1] - places[:-2]) / (places[-1] - places[-2])
    bends = cubes[:, :-2] - share * cubes[:, -2:-1] + (share - 1) * cubes[:, -1:]
    return dict(enumerate([x, *bends.T], 1))


def _default_knots(x: Floats, count: int) -> Floats:
    """Harrell's quantiles, with the exceptions that rms makes for small samples and for heaps at the ends."""
    values, repeats = np.unique(x, return_counts=True)
    is_heap = repeats >= 0.05 * len(x)
    heaped = is_heap[[0, -1]] & (len(values) > 4) & ~is_heap[1:-1].any()
    # Beside a heap, such as many zeros, the next value is the outer knot, and the others go among the rest.
    outer_knots = values[[1, -2]][heaped] if heaped.any() else values[:0]
    rest = np.sort(x[~np.isin(x, [*values[[0, -1]][heaped], *outer_knots])])
    margin, left = 0.1 if count == 3 else 0.05 if count < 7 else 0.025, count - len(outer_knots)
    knots = np.quantile(rest, np.linspace(margin, 1 - margin, left) if left > 2 else [0.5, 1 - margin][:left])
    if 5 <= len(rest) < 100:
        knots[[0, -1]] = np.where(heaped, knots[[0, -1]], rest[[4, -5]])
    return np.sort([*outer_knots, *knots])


def _distinct(knots: Any) -> Floats:
    knots = np.asarray(knots, float)
    if not (np.diff(knots) > 0).all():
        raise ValueError(f"its knots, {knots.tolist()}, are not distinct; ask for fewer, or give them as knots=[...]")
    return np.asarray(knots)
