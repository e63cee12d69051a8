"""Residuals against the distribution that they should have, and against a predictor."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxord.api import Fit
from jaxord.api.kinds import checks_kinds
from jaxord.checks.residuals import reference_quantiles, unit_observations
from jaxord.plots import style

_BINS, _MOST_VALUES = 10, 20
_GUIDES = np.array([0.1, 0.5, 0.9])


@checks_kinds
def residual_qq(
    fit: Fit, kind: str = "surrogate", *, prob: float = 0.95, seed: Any = 0, ax: Axes | None = None
) -> Axes:
    """The residuals against their distribution. A bend suggests another link.

    The band takes units as independent, so it is left out in a mixed model.

    Args:
        fit: the result of `Model.fit`.
        kind: "surrogate" or "quantile", as in `Fit.residuals`.
        prob: the share that an interval holds.
        seed: a whole number or a JAX key.
        ax: the axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    values, link = fit.residuals(kind, seed=seed), fit.frame.problem.link
    ax = style.axes(ax)
    style.qq(ax, values, lambda p: reference_quantiles(kind, link, p), None if fit.frame.groupings else prob)
    ax.set(
        xlabel=f"quantile of the {link} link's noise" if kind == "surrogate" else "normal quantile", ylabel=values.name
    )
    if link == "cauchit" and kind == "surrogate":
        ax.set(xscale="asinh", yscale="asinh")
    return ax


@checks_kinds
def residuals(fit: Fit, variable: str, kind: str = "quantile", *, seed: Any = 0, ax: Axes | None = None) -> Axes:
    """Residuals against a column, with their 10%, 50% and 90% points over dotted lines where those should lie.

    A trend suggests a missing term or curve, and a changing spread a scale term.

    Args:
        fit: the result of `Model.fit`.
        variable: any column of the data.
        kind: "surrogate" or "quantile", as in `Fit.residuals`.
        seed: a whole number or a JAX key.
        ax: the axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    frame, values = fit.frame, fit.residuals(kind, seed=seed)
    rows = frame.response.row[unit_observations(frame)]
    binned, column = frame.binned(variable, _BINS, _MOST_VALUES).iloc[rows], frame.data[variable].iloc[rows]
    ax, continuous = style.axes(ax), binned.dtype.kind == "f"
    if continuous:
        places, centers = column.to_numpy(float), binned.to_numpy(float)
    else:
        centers, labels = pd.factorize(column, sort=True, use_na_sentinel=False)
        places = centers + np.random.default_rng(0).uniform(-0.2, 0.2, len(centers))
    ax.scatter(places, values, color="0.55", **style.points(len(values)))
    for share, guide in zip(_GUIDES, reference_quantiles(kind, frame.problem.link, _GUIDES), strict=True):
        ax.axhline(guide, color="0.2", linestyle=":", linewidth=1)
        ax.plot(
            values.groupby(centers).quantile(share), "o-" if continuous else "D", color=style.DISTINCT[1], markersize=4
        )
    ax.set(xlabel=style.text(variable, 60), ylabel=values.name)
    if not continuous:
        style.label_positions(ax, list(labels))
    return ax
