"""Marginal odds ratios beside conditional ones."""

import pandas as pd
from matplotlib.axes import Axes

from jaxord.api.kinds import checks_kinds
from jaxord.errors import InputError
from jaxord.plots import style, tables
from jaxord.plots.forests import forest


@checks_kinds
def odds_ratios(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Marginal odds ratios beside the conditional ones, by cutpoint: a panel for each subset and comparison.

    Args:
        table: from `Fit.contrast`. That of `Fit.odds_ratios`, which has only conditional ones, is drawn by `forest`.
        ax: the axes to draw on, whose place panels share; by default those of a new figure.

    Returns:
        The axes of the first panel.
    """
    if "conditional" not in table:
        if tables.is_ratio(table):
            return forest(table, ax=ax)
        raise InputError("odds_ratios takes the table that fit.contrast(variable) returns; `forest` draws any other.")
    labels = tables.labels_of(table)
    about = {"variable": "", "comparison": "", "population": "marginal", "direction": "at"} | table.attrs
    *outer, inner = labels
    blocks, cutpoints = list(tables.parts(labels, outer)), pd.Index(labels[inner].unique())
    across = style.columns_for(list(cutpoints))
    grid = style.panels(ax, len(blocks), shared=True, columns=across)
    columns = {
        about["population"]: tables.ENDS,
        "conditional": [f"conditional{end}" for end in ("", "_lower", "_upper")],
    }
    for own, (title, rows) in zip(grid, blocks, strict=True):
        places, keys = cutpoints.get_indexer(labels[inner].iloc[rows]), []
        for shift, look, names in zip((-0.12, 0.12), style.looks(2), columns.values(), strict=True):
            estimate, lower, upper = table[names].to_numpy()[rows].T
            own.vlines(places + shift, lower, upper, color=look["color"])
            keys += own.plot(places + shift, estimate, look["marker"], color=look["color"], markersize=5)
        own.axhline(1, **style.REFERENCE)
        own.set(xlim=(-0.6, len(cutpoints) - 0.4))
        own.set_title(style.named(title, 60 // min(across, len(blocks))), fontsize="medium")
    style.ratio_axis(grid[0], "y")
    style.label_axes(grid, inner, f"odds ratio {about['direction']} the cutpoint")
    compared = ": ".join(filter(None, [about["variable"], about["comparison"]]))
    style.series_key(grid[0], keys, [{compared: name} for name in columns], grid)
    style.label_positions(grid[0], list(cutpoints))
    return grid[0]
