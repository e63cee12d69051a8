"""Observed shares as bars, under what the model expects."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxord.api import Fit, Ratings
from jaxord.api.kinds import checks_kinds
from jaxord.checks.goodness import FITTED
from jaxord.errors import InputError
from jaxord.plots import style

_MOST_BARS = 150
_SHOWN_GROUPS = 6


@checks_kinds
def predictive(fit: Fit, by: str | None = None, *, prob: float = 0.95, seed: Any = 0, ax: Axes | None = None) -> Axes:
    """The levels' observed shares in groups of rows, with their range in simulations.

    Args:
        fit: the result of `Model.fit`.
        by: a column to group by; by default the fitted mean.
        prob: the share that an interval holds.
        seed: a whole number or a JAX key.
        ax: the axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    if not isinstance(by, str | None):
        raise InputError(f"by must be the name of one column, not {by!r}.")
    table = fit.goodness_of_fit(by or FITTED, seed=seed, prob=prob).table.droplevel("by")
    totals = table.observed.groupby("group", sort=False, dropna=False).transform("sum")
    ax = _bars(table.div(totals, axis=0), "expected", fit.frame.response.name, ax)
    ax.set(xlabel=style.text(by or FITTED, 60), ylabel=f"share: observed (bars),\npredicted (dots, {prob:.0%})")
    return ax


@checks_kinds
def ratings(
    result: Ratings, groups: Sequence[Any] | None = None, *, prob: float = 0.95, ax: Axes | None = None
) -> Axes:
    """The observed shares of each rating with the fitted ones.

    Args:
        result: that of `jo.ratings`.
        groups: their labels; by default the most rated.
        prob: the share that an interval holds.
        ax: the axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    if groups is None:
        groups = list(result.counts.sum(axis=1).nlargest(_SHOWN_GROUPS).index.sort_values())
    ax = _bars(result.shares(groups, prob), "estimate", result.counts.columns.name, ax)
    ax.set(xlabel=style.text(result.counts.index.name), ylabel=f"share: observed (bars),\nfitted (dots, {prob:.0%})")
    return ax


def _bars(table: pd.DataFrame, fitted: str, title: str, ax: Axes | None) -> Axes:
    """From a table by (group, level)."""
    if len(table) > _MOST_BARS:
        raise InputError(
            f"That would draw {len(table):,} bars, and at most {_MOST_BARS} can be read. Use fewer groups."
        )
    groups, levels = (list(table.index.unique(level)) for level in (0, 1))
    ax, width = style.axes(ax), 0.85 / len(levels)
    places = np.add.outer(np.arange(len(groups)), width * (np.arange(len(levels)) - (len(levels) - 1) / 2)).ravel()
    ax.bar(places, table.observed, width, color=np.tile(style.level_colors(len(levels)), (len(groups), 1)))
    ax.vlines(places, table.lower, table.upper, color="white", linewidth=2.2)
    ax.vlines(places, table.lower, table.upper, color="0.1", linewidth=1)
    ax.scatter(places, table[fitted], min(600 / len(table), 22), "white", edgecolor="0.1", zorder=3, clip_on=False)
    style.level_key(ax, levels, title)
    style.label_positions(ax, groups)
    return ax
