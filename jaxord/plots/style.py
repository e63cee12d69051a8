"""What makes the figures one family: axes, colours and the handling of users' text."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.patches import Patch

from jaxord.frames.columns import tidy

# Okabe and Ito's colours, for things that have no order.
DISTINCT = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MOST_LEGEND_ENTRIES = 10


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


def label_positions(ax: Axes, labels: Sequence[Any]) -> None:
    names = [text(label) for label in labels]
    crowded = len(names) * max(map(len, names)) > 55
    ax.set_xticks(range(len(names)), names, rotation=40 * crowded, ha="right" if crowded else "center")
