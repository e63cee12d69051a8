"""A forest plot: each row of a table of effects as a point on its interval."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from jaxord.api.kinds import checks_kinds
from jaxord.errors import InputError
from jaxord.plots import style, tables

_MOST_ROWS = 150
_ROW_INCHES, _LABEL_WIDTH = 0.24, 38


@checks_kinds
def forest(
    table: pd.DataFrame,
    by: str | Sequence[str] | None = None,
    *,
    log: bool | None = None,
    numbers: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """A forest plot of any table of effects, in the table's order. Its outer labels become headings.

    Args:
        table: from `Fit.odds_ratios`, `contrast`, `slopes`, `means`, `summary` or `derive`; or any frame with the
            columns `estimate`, `lower` and `upper`.
        by: labels of the table whose values stand together, in different colours.
        log: whether the effects are ratios, with a log axis and a line at 1. By default the table says.
        numbers: whether to print each estimate and interval on the right.
        ax: the axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    labels = tables.labels_of(table)
    colored = tables.chosen("by", by, labels)
    if len(table) > _MOST_ROWS:
        raise InputError(f"The table has {len(table):,} rows, and at most {_MOST_ROWS} can be read. Select some.")
    values = table[tables.ENDS].to_numpy(float)
    log = tables.is_ratio(table) if log is None else log
    if log and (values < 0).any():
        raise InputError("log=True is for ratios, and this table has negative values.")

    places, ticks, height = _lay_out(labels, [name for name in labels if name not in colored])
    ax = style.axes(ax, (7.2 if numbers else 6.0, 1.1 + 0.5 * bool(colored) + _ROW_INCHES * height))
    if log:
        style.ratio_axis(ax, "x")
    null = table.attrs.get("null", 0) if log == tables.is_ratio(table) else int(log)
    if null is not None:
        ax.axvline(null, **style.REFERENCE)

    series = list(tables.parts(labels, colored))
    keys = []
    for (_, rows), look in zip(series, style.looks(len(series)), strict=True):
        color = look["color"] if colored else "0.15"
        keys += ax.plot(values[rows, 0], places[rows], look["marker"], color=color, markersize=5, zorder=3)
        ax.hlines(places[rows], values[rows, 1], values[rows, 2], color=color, linewidth=1.2)
    _mark_open_ends(ax, places, values, log)
    if colored:
        style.series_key(ax, keys, [key for key, _ in series])

    ax.set_yticks([place for place, _, _ in ticks], [text for _, text, _ in ticks], ha="right")
    for label, (_, _, is_heading) in zip(ax.get_yticklabels(), ticks, strict=True):
        label.set_fontweight("bold" if is_heading else "normal")
    ax.set(ylim=(height + 0.2, -0.2), xlabel=style.text(tables.quantity(table), 48))
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    if numbers:
        # Rows with named labels hold one quantity, and those of a summary each have their own units.
        widths = table.upper - table.lower
        widths = widths if None in table.index.names else [widths.median()] * len(table)
        for place, row, width in zip(places, values, widths, strict=True):
            beside: dict[str, Any] = {
                "xycoords": ax.get_yaxis_transform(),
                "textcoords": "offset points",
                "va": "center",
            }
            ax.annotate(_in_figures(row, width), (1, place), (8, 0), fontsize="small", **beside)
    return ax


def _lay_out(labels: pd.DataFrame, names: list[Any]) -> tuple[Any, list[tuple[float, str, bool]], float]:
    """From the top down, in rows: each point's place; each label's place, text and whether it heads; and the height."""
    places, ticks, top = np.empty(len(labels)), [], 0.0

    def add(text: str, is_heading: bool, points: int) -> float:
        nonlocal top
        height = max(points * 0.75 + 0.25, text.count("\n") * 0.7 + 1) + 0.3 * (points > 1)
        ticks.append((top + height / 2, text, is_heading))
        top += height
        return top - height / 2

    for heading, block in tables.parts(labels, names[:-1]):
        if heading:
            top += 0.4 * (top > 0)
            add(style.named(heading, _LABEL_WIDTH), True, 0)
        for label, rows in tables.parts(labels.iloc[block], names[-1:]):
            middle = add(style.named(label, _LABEL_WIDTH), False, len(rows))
            places[block[rows]] = middle + 0.75 * (np.arange(len(rows)) - (len(rows) - 1) / 2)
    return places, ticks, top


def _mark_open_ends(ax: Axes, places: Any, values: Any, log: bool) -> None:
    """An interval with no end runs from its estimate to an arrow at the edge."""
    is_open = np.isinf(values[:, 1:]) | (log & (values[:, 1:] == 0))
    if not is_open.any():
        return
    shown = values[np.isfinite(values) & (values > 0 if log else True)]
    ax.update_datalim(np.column_stack([shown, 0 * shown]))
    ax.autoscale_view()
    limits = ax.set_xlim(ax.get_xlim())
    for row, side in zip(*np.nonzero(is_open), strict=True):
        ends = np.clip(values[row, [2 - side, 1 + side]], *limits)
        arrow: dict[str, Any] = {"marker": "<>"[side], "markevery": [1], "markersize": 5, "clip_on": False}
        ax.add_line(Line2D(ends, [places[row]] * 2, color="0.15", linewidth=1.2, **arrow))


def _in_figures(row: Any, width: float) -> str:
    """An estimate and its interval: to two decimals, or as many as give this width two figures."""
    estimate, lower, upper = row
    decimals = min(max(1 - math.floor(math.log10(width)), 2), 6) if 0 < width < math.inf else 2

    def shown(value: float) -> str:
        text = f"{value:.{decimals}f}" if abs(value) < 100 else f"{value:,.0f}" if abs(value) < 1e6 else f"{value:.1e}"
        return text.replace("-", "\N{MINUS SIGN}").replace("inf", "\N{INFINITY}")

    if np.isnan(estimate):
        return ""
    return shown(estimate) if np.isnan(row).any() else f"{shown(estimate)} ({shown(lower)} to {shown(upper)})"
