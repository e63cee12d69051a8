"""States over time, from a transition model."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxord.api.kinds import checks_kinds
from jaxord.errors import InputError
from jaxord.plots import style, tables


@checks_kinds
def occupancy(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The share in each state over time, stacked with the lowest at the bottom. `trend` draws the intervals.

    Args:
        table: from `Fit.occupancy`, without `states`. Each value of its `compare` gets a panel.
        ax: the axes to draw on, whose place panels share; by default those of a new figure.

    Returns:
        The axes of the first panel.
    """
    labels = tables.labels_of(table)
    if labels.shape[1] < 2 or labels.columns[-1] != "level" or labels.dtypes.iloc[-2].kind not in "iuf":
        raise InputError("This takes a table by time and level, from fit.occupancy without `states`.")
    *arms, time, _ = labels
    levels, panels = list(labels.level.unique()), list(tables.parts(labels, arms))
    all_axes = style.panels(ax, len(panels), shared=True)
    for own, (title, rows) in zip(all_axes, panels, strict=True):
        shares = labels.assign(share=table.estimate.to_numpy()).iloc[rows].pivot_table("share", time, "level")
        heights = np.nan_to_num(shares.reindex(columns=levels).to_numpy().T)
        own.stackplot(shares.index, heights, colors=style.level_colors(len(levels)), edgecolor="white", linewidth=0.4)
        own.margins(x=0)
        own.set_ylim(0, 1)
        own.set_title(style.named(title, 60 // min(len(panels), 3)), fontsize="medium")
    style.label_axes(all_axes, time, "Probability")
    style.level_key(all_axes[-1], levels, "State")
    return all_axes[0]
