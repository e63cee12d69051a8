"""The share of each level against a predictor: as observed, and as fitted."""

from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxord.api import Fit
from jaxord.api.kinds import checks_kinds
from jaxord.core.many_levels import require_few_levels
from jaxord.errors import InputError
from jaxord.estimands import predictions
from jaxord.estimands.averaging import Averaging
from jaxord.frames import ModelFrame
from jaxord.plots import style

_MOST_GROUPS = 20
_MOST_LABELS = 200
_BINS = 10


@runtime_checkable
class ModelOrFit(Protocol):
    @property
    def frame(self) -> ModelFrame: ...


@checks_kinds
def observed(model: ModelOrFit, by: str, *, ax: Axes | None = None) -> Axes:
    """Stacked bars of the levels' observed shares.

    Args:
        model: a model or a fit.
        by: a column, with one bar for each of its values.
        ax: the axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    counts = _grouped_counts(model.frame, by)
    ax, totals = style.axes(ax), counts.sum(axis=1).to_numpy()
    shares = counts.to_numpy() / totals[:, None]
    for share, top, color in zip(shares.T, shares.cumsum(1).T, style.level_colors(counts.shape[1]), strict=True):
        bars = ax.bar(range(len(counts)), share, bottom=top - share, color=color)
    ax.bar_label(bars, [f"{total:,.10g}" for total in totals.round(1)], fontsize="x-small", color="0.35", padding=2)
    style.label_positions(ax, list(counts.index))
    ax.set(xlabel=style.text(by), ylabel="observed share (units above each bar)", ylim=(0, 1.07))
    style.level_key(ax, model.frame.levels, model.frame.response.name)
    return ax


@checks_kinds
def curves(fit: Fit, variable: str, *, prob: float = 0.95, ax: Axes | None = None) -> Axes:
    """Each level's fitted probability against `variable`, with a band, over the observed shares.

    The curves average over the data's other predictors and any random effects. The dots are raw shares,
    sized by their number of units, so they differ from the curves where predictors are correlated.
    More than 11 levels are pooled into a few runs.

    Args:
        fit: the result of `Model.fit`.
        variable: a predictor.
        prob: the share that an interval holds.
        ax: the axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    frame = fit.frame
    continuous, counts = frame.is_continuous(variable), _grouped_counts(frame, variable)
    column = frame.data[variable]
    grid = np.linspace(float(column.min()), float(column.max()), 50) if continuous else list(counts.index)
    pooling, levels = predictions.pooled_levels(frame)
    fitted, counts = (
        predictions.curves(Averaging.of(fit.frame, fit.uncertainty, "average"), variable, grid, pooling, prob),
        counts.dot(pooling),
    )

    ax, totals = style.axes(ax), counts.sum(axis=1).to_numpy()
    for k, color in enumerate(style.level_colors(len(levels))):
        estimate, _, lower, upper = fitted[:, k].T
        if continuous:
            places = counts.index.to_numpy(float)
            ax.fill_between(grid, lower, upper, color=color, alpha=0.22, linewidth=0)
            ax.plot(grid, estimate, color=color)
        else:
            places = np.arange(len(grid)) + 0.6 * ((k + 0.5) / len(levels) - 0.5)
            ax.vlines(places, lower, upper, color=color, alpha=0.35, linewidth=5)
            ax.plot(places, estimate, "_", color=color, markersize=14)
        sizes = 8 + 70 * totals / totals.max()
        ax.scatter(places, counts.iloc[:, k] / totals, sizes, color=color, edgecolor="white", zorder=3, clip_on=False)
    if not continuous:
        style.label_positions(ax, list(grid))
    ax.set(xlabel=style.text(variable), ylabel=f"probability ({prob:.0%} band), observed share (dots)", ylim=(0, None))
    style.level_key(ax, levels, frame.response.name)
    return ax


def _grouped_counts(frame: ModelFrame, by: str) -> pd.DataFrame:
    column = frame.binned(by, _BINS, _MOST_GROUPS)
    if (count := column.nunique()) > _MOST_LABELS:
        raise InputError(f"'{by}' has {count:,} labels, and at most {_MOST_LABELS} can be drawn. Is it an id column?")
    require_few_levels(frame.problem, "A figure of the levels' shares")
    counts = frame.counts(column)
    return counts[counts.sum(axis=1) > 0]
