"""What makes the figures one family: axes, colours and the handling of users' text."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import cycle, islice
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.patches import Patch
from scipy.special import betaincinv

from jaxord.errors import InputError
from jaxord.frames.data.columns import is_number, tidy
from jaxord.uncertainty.intervals import tail_shares

# Okabe and Ito's colours, for things that have no order.
DISTINCT = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
REFERENCE: dict[str, Any] = {"color": "0.45", "linestyle": ":", "linewidth": 1, "zorder": 1}
"""The line at no effect."""
_MARKERS, _DASHES = "osD^v", ("-", "--", "-.", ":")
_MOST_LEGEND_ENTRIES, _MOST_SERIES, _MOST_PANELS = 11, 20, 36
_MOST_TICKS, _CHARACTERS_PER_INCH = 20, 12
_INCHES_FOR_PANELS = 5.0
_BREAKS = ":_/|"
"""A line may end after these, as it may at a space."""
_LINE_OF_KEYS = 70
"""Characters that fit in a row of a legend."""
_SAY_WHAT_THEY_ARE = {"comparison", "between", "measure", "kind"}
"""Labels of a table whose values need no name."""


def axes(ax: Axes | None, inches: tuple[float, float] = (6.4, 4)) -> Axes:
    if ax is None:
        _, ax = plt.subplots(figsize=inches, layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def panels(ax: Axes | None, count: int, shared: bool, columns: int = 3, row_inches: float = 2.4) -> list[Axes]:
    """A grid in the place of `ax`, which becomes its first panel. With `shared`, all have the same scales."""
    if count == 1:
        return [axes(ax)]
    if count > _MOST_PANELS:
        raise InputError(f"That would draw {count:,} panels, and at most {_MOST_PANELS} can be read. Select fewer.")
    rows = -(-count // columns)
    columns = -(-count // rows)
    ax = axes(ax, (7.2, 1.2 + row_inches * rows))
    if (place := ax.get_subplotspec()) is None:
        raise InputError("This figure has several panels, so ax must come from plt.subplots or add_subplot.")
    grid, like = place.subgridspec(rows, columns), ax if shared else None
    ax.set_subplotspec(grid[0])
    found = [ax, *(axes(ax.figure.add_subplot(grid[k], sharex=like, sharey=like)) for k in range(1, count))]
    for k, each in enumerate(found):
        each.tick_params(labelleft=not (shared and k % columns))
    return found


def _columns(grid: Sequence[Axes]) -> int:
    return place.get_geometry()[1] if len(grid) > 1 and (place := grid[0].get_subplotspec()) else 1


def label_axes(grid: Sequence[Axes], across: Any, up: Any) -> None:
    """Of `panels`: under the lowest in each column, and beside the first in each row."""
    columns = _columns(grid)
    for ax in grid[-columns:]:
        ax.set_xlabel(text(across, 60 // columns))
    for ax in grid[::columns]:
        ax.set_ylabel(text(up, 34 if len(grid) == 1 else 28))


def text(label: Any, width: int = 28) -> str:
    """A label that matplotlib will not read as mathematics, in lines of up to `width` characters."""
    label = tidy(label)
    words = f"{label:.4g}" if isinstance(label, float) else str(label)
    lines = re.findall(rf"\S.{{0,{width - 1}}}(?:$|(?<=[{_BREAKS}])|(?=\s))|\S{{{width}}}", words, re.MULTILINE)
    return "\n".join(line.strip() for line in lines).replace("$", r"\$")


def named(labels: Mapping[Any, Any], width: int = 28) -> str:
    """Some labels of a row of a table, each with its name unless it is a word that speaks for itself."""

    def one(name: Any, value: Any) -> str:
        shown = f"{value:.4g}" if isinstance(value := tidy(value), float) else str(value)
        if not isinstance(name, str) or name in _SAY_WHAT_THEY_ARE:
            return shown
        if name == "value":
            return f"{shown} or above"
        if name in ("level", "cutpoint"):
            return f"{name} {shown}" if len(shown) < 8 else shown
        return f"{name} = {shown}" if is_number(value) or len(shown) < 4 else shown

    return text(", ".join(one(name, value) for name, value in labels.items()), width)


def looks(count: int, ordered: bool = False) -> list[dict[str, Any]]:
    """For lines that differ in more than colour, so that grey print keeps them apart."""
    if count > _MOST_SERIES:
        raise InputError(f"That would need {count:,} colours, and at most {_MOST_SERIES} can be told apart.")
    colors = level_colors(count) if ordered else islice(cycle(DISTINCT), count)
    each = zip(colors, cycle(_MARKERS), cycle(_DASHES[: 1 if ordered else None]))
    return [{"color": color, "marker": marker, "linestyle": dashes} for color, marker, dashes in each]


def series_key(ax: Axes, handles: Sequence[Any], keys: Sequence[Mapping[Any, Any]], grid: Sequence[Axes] = ()) -> None:
    """A legend for the values of some labels: above `ax`, or to the right of the first row of a `grid` of `panels`."""
    labels = [named(dict(enumerate(key.values())), 22) for key in keys]
    title = ", ".join(name for name in keys[0] if isinstance(name, str))
    if not grid:
        return key_above(ax, handles, labels, text(title, 60))
    options: dict[str, Any] = {"frameon": False, "loc": "upper left", "bbox_to_anchor": (1, 1)}
    grid[_columns(grid) - 1].legend(handles, labels, title=text(title, 22), **options)


def key_above(ax: Axes, handles: Sequence[Any], labels: Sequence[str], title: str) -> None:
    """In as few rows as fit, which are read from left to right."""
    width = max(len(line) for label in labels for line in label.split("\n")) + 5
    columns = math.ceil(len(labels) / math.ceil(len(labels) / max(_LINE_OF_KEYS // width, 1)))
    order = [k for first in range(columns) for k in range(first, len(labels), columns)]  # a legend fills by column
    options: dict[str, Any] = {
        "loc": "lower center",
        "bbox_to_anchor": (0.5, 1),
        "handlelength": 1.6,
        "handletextpad": 0.5,
    }
    handles, labels = [handles[k] for k in order], [labels[k] for k in order]
    ax.legend(handles, labels, title=title, ncols=columns, frameon=False, columnspacing=1.1, **options)


class _RoundRatios(ticker.LogLocator):
    """As many round numbers as can be read, however wide the range."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        decades = abs(math.log10(vmax / vmin)) if min(vmin, vmax) > 0 else math.inf
        if decades < 0.5:
            return [tick for tick in ticker.MaxNLocator(5).tick_values(vmin, vmax) if tick > 0]
        self.set_params(subs=(1, 1.5, 2, 3, 5, 7) if decades < 1 else (1, 2, 5) if decades < 2.5 else (1,))
        return super().tick_values(vmin, vmax)


def ratio_axis(ax: Axes, which: str) -> None:
    """Logarithmic, and labelled in plain numbers."""
    ax.set(**{f"{which}scale": "log"})
    axis = ax.xaxis if which == "x" else ax.yaxis
    axis.set_major_locator(_RoundRatios(numticks=7))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(ticker.NullLocator())


def ramp(count: int) -> Any:
    """One hue from light to dark, for levels that have text on them."""
    return plt.get_cmap("Blues")(np.linspace(0.03, 0.95, count))


def level_colors(count: int) -> Any:
    """Light to dark, so that the order survives colour blindness and grey print."""
    return plt.get_cmap("viridis")(np.linspace(0.85, 0.05, count))


def level_key(ax: Axes, levels: Sequence[Any], title: str) -> None:
    """A legend with the highest level on top, or a colour bar if there are many."""
    colors = level_colors(len(levels))
    if len(levels) <= _MOST_LEGEND_ENTRIES:
        handles = [Patch(color=color) for color in colors[::-1]]
        labels = [text(level, 22) for level in levels[::-1]]
        ax.legend(handles, labels, title=text(title, 22), loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
        return
    scale = ScalarMappable(Normalize(-0.5, len(levels) - 0.5), ListedColormap(colors))
    ticks = np.linspace(0, len(levels) - 1, 6).round().astype(int).tolist()
    ax.figure.colorbar(scale, ax=ax, label=text(title)).set_ticks(ticks, labels=[text(levels[k]) for k in ticks])


def label_positions(ax: Axes, labels: Sequence[Any], vertical: bool = False) -> None:
    """Labels 0, 1, 2, ... on an axis: as many of them as can be read. Call it once any legend has taken its room."""
    places = range(0, len(labels), -(-len(labels) // _MOST_TICKS))
    shown = [labels[i] for i in places]
    if vertical:
        ax.set_yticks(places, [text(label, 28 if len(shown) <= 10 else 50) for label in shown])
        return
    # Upright on a few lines if their words fit side by side, and otherwise slanted.
    ax.set_xticks(places, [""] * len(shown))
    room = max(int(_CHARACTERS_PER_INCH * width_of(ax) * places.step / np.ptp(ax.get_xlim())) - 1, 1)
    names = [text(label, room) for label in shown]
    if _longest_word(shown) <= room and max(name.count("\n") for name in names) < 4:
        ax.set_xticks(places, names)
        return
    names = [text(label, 24 if room > 6 else 40) for label in shown]
    for each in ax.get_shared_x_axes().get_siblings(ax):
        each.set_xticks(places, names, rotation=45 if room > 1 else 90, ha="right", rotation_mode="anchor")


def columns_for(labels: Sequence[Any]) -> int:
    """How many panels can stand side by side with these labels under each."""
    needed = min(len(labels), _MOST_TICKS) * (_longest_word(labels) + 1) / _CHARACTERS_PER_INCH
    return int(np.clip(_INCHES_FOR_PANELS // needed, 1, 3))


def _longest_word(labels: Sequence[Any]) -> int:
    return max(len(word) for label in labels for word in re.split(f"(?<=[{_BREAKS}])| ", text(label, 1000)))


def width_of(ax: Axes) -> float:
    """In inches, once the figure's layout has made room for what it holds so far."""
    figure = ax.get_figure(root=True)
    assert figure is not None
    if (engine := figure.get_layout_engine()) is not None:
        engine.execute(figure)
    return ax.bbox.width / figure.dpi


def points(count: int) -> dict[str, Any]:
    """Options for a scatter that stays readable, and small as a file, however many points it has."""
    return {
        "s": np.clip(4000 / count, 3, 16),
        "alpha": np.clip(1500 / count, 0.3, 0.8),
        "linewidth": 0,
        "rasterized": count > 5000,
    }


def qq(ax: Axes, values: Any, quantile: Callable[[Any], Any], prob: float | None) -> None:
    """Sorted values against a distribution's quantiles, with a pointwise band for independent draws from it."""
    count = len(values)
    # Thinned in the middle only: the tails are what one looks at.
    lower = np.geomspace(1, (count + 1) / 2, 600).round().astype(int)
    ranks: Any = np.union1d(lower, count + 1 - lower) if count > 1200 else np.arange(1, count + 1)
    expected = quantile((ranks - 0.5) / count)
    if prob is not None:
        band = (quantile(betaincinv(ranks, count + 1 - ranks, share)) for share in tail_shares(prob))
        ax.fill_between(expected, *band, color="0.88", linewidth=0)
    ax.plot(expected[[0, -1]], expected[[0, -1]], color="0.5", linewidth=0.8)
    ax.scatter(expected, np.sort(values)[ranks - 1], 12, DISTINCT[0], linewidth=0, zorder=3)
