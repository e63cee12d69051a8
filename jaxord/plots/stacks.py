"""Each arm's distribution as one horizontal bar, as stroke trials draw it ("Grotta bars")."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from jaxord.api import Fit
from jaxord.api.kinds import checks_kinds
from jaxord.errors import InputError
from jaxord.frames.data.table import column_names
from jaxord.plots import style, tables
from jaxord.plots.shares import ModelOrFit, adjusted_table

_MOST_BARS, _MOST_LEVELS = 40, 15
_THICKNESS = 0.62
_INCHES_PER_FIGURE = 0.075
"""About the width of a digit in a small font."""


@checks_kinds
def stacked(
    model: ModelOrFit,
    variable: str,
    by: str | Sequence[str] | None = None,
    *,
    adjusted: bool = False,
    at: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A horizontal bar of the levels' percentages for each arm, with lines that join the same cutpoint in each.

    A percentage is printed wherever it fits.

    Args:
        model: a model or a fit.
        variable: a column, with one bar for each of its values.
        by: columns, with one block of bars for each of their values.
        adjusted: whether to draw a fit's probabilities, from `Fit.means`, in place of the observed shares. Every row
            is then given each value of `variable`, and of any predictor in `by`.
        at: with `adjusted`, other predictors to set, as `{"week": 12}`.
        ax: the axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    frame, by = model.frame, column_names("by", by)
    if len(frame.levels) > _MOST_LEVELS:
        raise InputError(f"A bar shows up to {_MOST_LEVELS} levels, and there are {len(frame.levels):,}. Try `curves`.")
    if variable in by:
        raise InputError(f"'{variable}' has a bar for each value, so it cannot be in `by` too.")
    if adjusted and not isinstance(model, Fit):
        raise InputError("adjusted=True needs a fit, such as model.fit().")
    if at is not None and not adjusted:
        raise InputError("at goes with adjusted=True. For the observed shares at each of its values, use `by`.")
    counts = frame.counts([*by, variable])
    counts = counts[counts.sum(axis=1) > 0]
    if len(counts) > _MOST_BARS:
        raise InputError(f"That would draw {len(counts):,} bars, and at most {_MOST_BARS} can be read.")

    if isinstance(model, Fit) and adjusted:
        table = adjusted_table(model, variable, by, at)
        labels = tables.labels_of(table).iloc[:: len(frame.levels), :-1]
        shares, sizes = table.estimate.to_numpy().reshape(len(labels), -1), [""] * len(labels)
    else:
        labels, totals = counts.index.to_frame(index=False), counts.sum(axis=1).to_numpy()
        shares, sizes = counts.to_numpy() / totals[:, None], [f"\n(n = {total:,.10g})" for total in totals.round(1)]
        sizes = sizes if frame.survey is None else [""] * len(labels)  # a survey's weights add up to no sample size

    blocks = list(tables.parts(labels, [name for name in labels if name != variable]))
    names = [style.named({variable: value}) + size for value, size in zip(labels[variable], sizes, strict=True)]
    row_inches = max(0.55, 0.2 * max(name.count("\n") + 1 for name in names))
    ax = style.axes(ax, (7.2, 1.3 + row_inches * (len(labels) + 0.6 * len(blocks) * bool(blocks[0][0]))))
    colors, places, top = style.ramp(len(frame.levels)), np.empty(len(labels)), 0.0
    for heading, rows in blocks:
        if heading:
            ax.text(0, top + 0.6, style.named(heading, 80), fontweight="bold", va="bottom")
            top += 0.5
        places[rows] = top + 0.5 + np.arange(len(rows))
        _draw_block(ax, places[rows], 100 * shares[rows], colors)
        top += len(rows)

    ax.set_yticks(places, names)
    ax.set_xticks(range(0, 101, 10))
    held = [f"{name} = {value}" for name, value in (at or {}).items() if name not in labels]
    quantity = ", ".join([f"{'Adjusted' if adjusted else 'Observed'} percentage", *held])
    ax.set(xlim=(0, 100), ylim=(top, 0), xlabel=style.text(quantity, 60))
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    keys = [Patch(facecolor=color, edgecolor="0.15", linewidth=0.6) for color in colors]
    style.key_above(ax, keys, [style.text(level, 16) for level in frame.levels], style.text(frame.response.name, 60))
    _print_percentages(ax, places, 100 * shares, colors)
    return ax


def _draw_block(ax: Axes, places: Any, percentages: Any, colors: Any) -> None:
    ends = percentages.cumsum(1)
    for width, end, color in zip(percentages.T, ends.T, colors, strict=True):
        ax.barh(places, width, _THICKNESS, end - width, color=color, edgecolor="0.15", linewidth=0.6, clip_on=False)
    for bar in range(len(places) - 1):
        gap = [places[bar] + _THICKNESS / 2, places[bar + 1] - _THICKNESS / 2]
        ax.plot(ends[bar : bar + 2, :-1], gap, color="0.3", linewidth=0.7, linestyle=(0, (3, 1.5)))


def _print_percentages(ax: Axes, places: Any, percentages: Any, colors: Any) -> None:
    inches = style.width_of(ax) * percentages / 100
    middles = percentages.cumsum(1) - percentages / 2
    for (bar, level), value in np.ndenumerate(percentages):
        text = f"{value:.0f}" if value >= 0.5 else "<1"
        if inches[bar, level] >= _INCHES_PER_FIGURE * len(text):
            color = "white" if np.mean(colors[level][:3]) < 0.55 else "black"
            ax.text(middles[bar, level], places[bar], text, color=color, ha="center", va="center", fontsize="small")
