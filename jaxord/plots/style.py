"""What makes the figures one family: axes, colours and the handling of users' text."""

from collections.abc import Callable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.patches import Patch
from scipy.special import betaincinv

from jaxord.frames.data.columns import tidy
from jaxord.uncertainty.intervals import tail_shares

# Okabe and Ito's colours, for things that have no order.
DISTINCT = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MOST_LEGEND_ENTRIES = 11
_MOST_TICKS = 20


def axes(ax: Axes | None) -> Axes:
    if ax is None:
        _, ax = plt.subplots(figsize=(6.4, 4), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def text(label: Any) -> str:
    """A label that matplotlib will not read as mathematics."""
    label = tidy(label)
    return (f"{label:.4g}" if isinstance(label, float) else str(label)).replace("$", r"\$")


def level_colors(count: int) -> Any:
    """Light to dark, so that the order survives colour blindness and grey print."""
    return plt.get_cmap("viridis")(np.linspace(0.85, 0.05, count))


def level_key(ax: Axes, levels: Sequence[Any], title: str) -> None:
    """A legend with the highest level on top, or a colour bar if there are many."""
    colors = level_colors(len(levels))
    if len(levels) <= _MOST_LEGEND_ENTRIES:
        handles = [Patch(color=color) for color in colors[::-1]]
        labels = [text(level) for level in levels[::-1]]
        ax.legend(handles, labels, title=text(title), loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
        return
    scale = ScalarMappable(Normalize(-0.5, len(levels) - 0.5), ListedColormap(colors))
    ticks = np.linspace(0, len(levels) - 1, 6).round().astype(int).tolist()
    ax.figure.colorbar(scale, ax=ax, label=text(title)).set_ticks(ticks, labels=[text(levels[k]) for k in ticks])


def label_positions(ax: Axes, labels: Sequence[Any], vertical: bool = False) -> None:
    """Labels 0, 1, 2, ... on an axis: as many of them as can be read."""
    places = range(0, len(labels), -(-len(labels) // _MOST_TICKS))
    names = [text(labels[i]) for i in places]
    if vertical:
        ax.set_yticks(places, names)
        return
    crowded = len(names) * max(map(len, names)) > 55
    ax.set_xticks(places, names, rotation=40 * crowded, ha="right" if crowded else "center")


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
