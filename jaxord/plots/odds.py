"""Marginal odds ratios beside conditional ones."""

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes

from jaxord.api.kinds import checks_kinds
from jaxord.errors import InputError
from jaxord.plots import style


@checks_kinds
def odds_ratios(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Marginal odds ratios beside the conditional ones, with their intervals.

    Args:
        table: from `Fit.contrast`.
        ax: the axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    if not isinstance(table, pd.DataFrame) or "conditional" not in table:
        raise InputError("odds_ratios takes the table that fit.contrast(variable) returns.")
    ax, places = style.axes(ax), np.arange(len(table))
    about = {"variable": "", "comparison": "", "population": "marginal", "direction": "at"} | table.attrs
    title = ": ".join(filter(None, [about["variable"], about["comparison"]]))
    series = [
        (about["population"], "o", table[["estimate", "lower", "upper"]]),
        ("conditional", "s", table[["conditional", "conditional_lower", "conditional_upper"]]),
    ]
    for shift, color, (label, marker, values) in zip((-0.1, 0.1), style.DISTINCT, series, strict=False):
        estimate, lower, upper = values.to_numpy().T
        ax.vlines(places + shift, lower, upper, color=color)
        ax.plot(places + shift, estimate, marker, color=color, label=label)
    ax.axhline(1, color="0.5", linestyle=":", linewidth=1)
    rows = [key if isinstance(key, tuple) else (key,) for key in table.index]
    style.label_positions(ax, ["\n".join(map(str, key)) for key in rows])
    ax.set(
        yscale="log",
        ylabel=f"odds ratio {about['direction']} the cutpoint",
        xlabel="cutpoint",
        xlim=(-0.6, len(table) - 0.4),
    )
    decades = np.ptp(np.log10(ax.get_ylim()))
    ax.yaxis.set_major_locator(
        ticker.LogLocator(subs=(1, 1.5, 2, 3, 5, 7) if decades < 1.5 else (1, 2, 5) if decades < 4 else (1,))
    )
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter(ticker.NullFormatter())
    ax.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1), title=style.text(title))
    return ax
