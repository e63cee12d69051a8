"""The share of each level against a predictor: as observed, and as fitted."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxord.api import Fit
from jaxord.api.kinds import checks_kinds
from jaxord.core.many_levels import require_few_levels
from jaxord.errors import InputError
from jaxord.estimands import measures, predictions
from jaxord.estimands.averaging import Averaging
from jaxord.estimands.estimate import labelled
from jaxord.frames import ModelFrame
from jaxord.frames.data.table import column_names
from jaxord.plots import style, tables
from jaxord.plots.trends import draw_trend

_MOST_GROUPS = 20
_MOST_LABELS = 200
_BINS = 10
_FEW_VALUES, _POINTS_IN_A_CURVE = 12, 25
"""A predictor with so few values, such as the visits of a trial, is drawn at those."""
_OBSERVABLE = ("probability", "cumulative", "exceedance", "mean")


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
    ax.set(xlabel=style.text(by, 60), ylabel="observed share\n(units above each bar)", ylim=(0, 1.07))
    style.level_key(ax, model.frame.levels, model.frame.response.name)
    style.label_positions(ax, list(counts.index))
    return ax


@checks_kinds
def curves(
    fit: Fit,
    variable: str,
    by: str | Sequence[str] | None = None,
    kind: str = "probability",
    *,
    values: Any = None,
    at: Mapping[str, Any] | None = None,
    dots: bool = True,
    prob: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Predictions against `variable`, with bands: each level's probability, or one line for each arm.

    The curves average over the data's other predictors and any random effects, as `Fit.means` does. The dots are raw
    shares, sized by their number of units, so they differ from the curves where predictors are correlated.
    Without `by` or `at`, the probabilities of more than 11 levels are pooled into a few runs.

    Args:
        fit: the result of `Model.fit`.
        variable: a predictor.
        by: columns with one line for each of their values; levels or cutpoints then have a panel each. A predictor is
            set for every row, as `variable` is, and any other column divides the rows.
        kind: what to draw, as in `Fit.means`: "probability", "mean", "exceedance", "cumulative", "latent" and so on.
        values: those of the response, for "exceedance".
        at: other predictors to set; or the values of `variable` or `by` to use, as `{"week": [0, 6]}`.
        dots: whether to show what was observed. It is left out if `at` sets other predictors.
        prob: the share that an interval holds.
        ax: the axes to draw on, whose place panels share; by default those of a new figure.

    Returns:
        The axes of the first panel.
    """
    frame, by, at = fit.frame, column_names("by", by), dict(at or {})
    if variable in by:
        raise InputError(f"'{variable}' is on the horizontal axis, so it cannot be in `by` too.")
    if kind == "probability" and values is None and not (by or at or fit.imputations):
        return _curves_of_levels(fit, variable, dots, prob, ax)
    if frame.is_continuous(variable) and frame.data[variable].nunique() > _FEW_VALUES:
        at.setdefault(variable, np.linspace(*frame.bounds(variable), _POINTS_IN_A_CURVE).tolist())
    table = adjusted_table(fit, variable, by, at, kind=kind, values=values, prob=prob)
    shown = dots and kind in _OBSERVABLE and at.keys() <= {variable, *by}
    return draw_trend(table, variable, by or None, ax, _observed(frame, variable, by, kind, values) if shown else None)


def adjusted_table(fit: Fit, variable: str, by: list[Any], at: Any, **options: Any) -> pd.DataFrame:
    """`Fit.means`, where those of `by` that are predictors are set and the others divide the rows."""
    dividing = [name for name in by if name not in fit.frame.predictors]
    return fit.means([*(name for name in by if name not in dividing), variable], by=dividing, at=at, **options)


def _observed(frame: ModelFrame, variable: str, by: list[Any], kind: str, values: Any) -> pd.DataFrame:
    """What `adjusted_table` estimates, from the raw shares: the columns `estimate` and `units`."""
    measure = measures.of_one(frame, kind, values=values)
    assert measure.function is not None
    columns = frame.data[by].assign(**{variable: frame.binned(variable, _BINS, _MOST_GROUPS)})
    groups = list(tables.parts(columns, list(columns)))
    codes = np.empty(len(columns), int)
    for code, (_, rows) in enumerate(groups):
        codes[rows] = code
    counts = frame.counts(pd.Series(codes))
    counts = counts[counts.sum(axis=1) > 0]

    units = counts.sum(axis=1).to_numpy()
    below = counts.to_numpy().cumsum(1)[:, :-1] / units[:, None]
    low, high = measure.bounds
    estimates = low + (high - low) * np.ravel(measure.function(np.stack([below, 1 - below], 1)))
    index = labelled([tuple(groups[code][0].values()) for code in counts.index], list(columns), measure.labels)
    return pd.DataFrame({"estimate": estimates, "units": units.repeat(len(index) // len(units))}, index)


def _curves_of_levels(fit: Fit, variable: str, dots: bool, prob: float, ax: Axes | None) -> Axes:
    """All levels in one panel. A sample of the rows and draws makes it quick for any size of data."""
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
        if dots:
            shares, sizes = counts.iloc[:, k] / totals, 8 + 70 * totals / totals.max()
            ax.scatter(places, shares, sizes, color=color, edgecolor="white", zorder=3, clip_on=False)
    quantity = f"probability ({prob:.0%} band)" + ",\nobserved share (dots)" * dots
    ax.set(xlabel=style.text(variable, 60), ylabel=quantity, ylim=(0, None))
    style.level_key(ax, levels, frame.response.name)
    if not continuous:
        style.label_positions(ax, list(grid))
    return ax


def _grouped_counts(frame: ModelFrame, by: str) -> pd.DataFrame:
    column = frame.binned(by, _BINS, _MOST_GROUPS)
    if (count := column.nunique()) > _MOST_LABELS:
        raise InputError(f"'{by}' has {count:,} labels, and at most {_MOST_LABELS} can be drawn. Is it an id column?")
    require_few_levels(frame.problem, "A figure of the levels' shares")
    counts = frame.counts(column)
    return counts[counts.sum(axis=1) > 0]
