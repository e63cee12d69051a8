"""A table of results along one of its labels, such as time: lines with bands, or points with bars."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxord.api.kinds import checks_kinds
from jaxord.errors import InputError
from jaxord.frames.data.columns import tidy
from jaxord.plots import style, tables

_OF_THE_RESPONSE = {"level", "cutpoint", "value", "q"}
"""Labels whose values have the response's order."""
_MOST_MARKED = 12


@checks_kinds
def trend(table: pd.DataFrame, variable: str, by: str | Sequence[str] | None = None, *, ax: Axes | None = None) -> Axes:
    """A table's estimates and intervals against one of its labels: a treatment's effect by week, or each arm's mean.

    Args:
        table: from `Fit.means` or `Fit.contrast`, with a list of values in `at`; or from `Fit.slopes`.
        variable: the label on the horizontal axis. Numbers are joined by lines and bands.
        by: labels with one line for each of their values; by default the last. Any others get a panel each.
        ax: the axes to draw on, whose place panels share; by default those of a new figure.

    Returns:
        The axes of the first panel.
    """
    return draw_trend(table, variable, by, ax)


def draw_trend(table: pd.DataFrame, variable: str, by: Any, ax: Axes | None, dots: pd.DataFrame | None = None) -> Axes:
    """`dots` is labelled as the table is, and has observed values as `estimate`, from that many `units`."""
    labels = tables.labels_of(table)
    others = [name for name in labels if name not in tables.chosen("variable", variable, labels)]
    colored = others[-1:] if by is None else tables.chosen("by", by, labels)
    if variable in colored:
        raise InputError(f"'{variable}' is on the horizontal axis, so it cannot be in `by` too.")
    panels = list(tables.parts(labels, [name for name in others if name not in colored]))
    series = list(tables.parts(labels, colored))
    looks = style.looks(len(series), ordered=len(colored) == 1 and colored[0] in _OF_THE_RESPONSE)

    values = pd.Index(labels[variable].unique())
    is_numeric = all(type(tidy(value)) in (int, float) for value in values)

    def places(column: pd.Series, number: int) -> Any:
        shift = 0.6 * ((number + 0.5) / len(series) - 0.5)
        return column.to_numpy(float) if is_numeric else values.get_indexer(column) + shift

    columns = 3 if is_numeric else style.columns_for(list(values))
    all_axes, keys = style.panels(ax, len(panels), shared=True, columns=columns), {}
    for own, (title, block) in zip(all_axes, panels, strict=True):
        for number, ((key, members), look) in enumerate(zip(series, looks, strict=True)):
            if len(rows := np.intersect1d(block, members)):
                across = places(labels[variable].iloc[rows], number)
                keys[number] = _draw(own, across, table.iloc[rows], look, is_numeric, marked=dots is None)
            if dots is not None:
                where = tables.as_columns(dots.index)
                seen = (where[[*title, *key]] == pd.Series(title | key, dtype=object)).all(axis=1)
                seen &= is_numeric or where[variable].isin(values)
                _draw_dots(own, places(where[variable][seen], number), dots, seen.to_numpy(), look["color"])
        if table.attrs.get("null") is not None:
            own.axhline(table.attrs["null"], **style.REFERENCE)
        if not is_numeric:
            own.set_xlim(-0.5, len(values) - 0.5)
        elif len(values) <= _MOST_MARKED and (np.diff(np.sort(values)) > np.ptp(values) / 20).all():
            own.set_xticks(values.to_numpy(float), [style.text(value) for value in values])
        own.set_title(style.named(title, 60 // min(columns, len(panels))), fontsize="medium")
    if tables.is_ratio(table):
        style.ratio_axis(all_axes[0], "y")
    style.label_axes(all_axes, variable, tables.quantity(table) + "\nCircles: observed" * (dots is not None))
    if colored:
        style.series_key(all_axes[0], [keys[number] for number in sorted(keys)], [key for key, _ in series], all_axes)
    if not is_numeric:
        style.label_positions(all_axes[0], list(values))
    return all_axes[0]


def _draw_dots(ax: Axes, places: Any, dots: pd.DataFrame, rows: Any, color: Any) -> None:
    sizes = 6 + 30 * dots.units[rows] / dots.units.max()
    ax.scatter(places, dots.estimate[rows], sizes, facecolor="white", edgecolor=color, zorder=1.9)


def _draw(ax: Axes, places: Any, table: pd.DataFrame, look: dict[str, Any], joined: bool, marked: bool) -> Any:
    order = np.argsort(places)
    places, (estimate, lower, upper) = places[order], table[tables.ENDS].to_numpy(float)[order].T
    if joined and len(places) > 1:
        ax.fill_between(places, lower, upper, color=look["color"], alpha=0.18, linewidth=0)
        look = look if marked and len(places) <= _MOST_MARKED else look | {"marker": ""}
    else:
        ax.vlines(places, lower, upper, color=look["color"])
        look = look | {"linestyle": ""}
    return ax.plot(places, estimate, markersize=4.5, **look)[0]
