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
    """Draws a table of odds ratios from `Fit.contrast`: each row's estimate and the conditional one, with intervals."""
    if not isinstance(table, pd.DataFrame) or "conditional" not in table:
        raise InputError("odds_ratios takes the table that fit.contrast(variable) returns.")
    ax, places = style.axes(ax), np.arange(len(table))
    measure, *comparison, population = table.estimand.iloc[0].split(", ")
    values_compared = ", ".join(comparison) if table.estimand.nunique() == 1 else ""
    title = ": ".join(filter(None, [table.attrs.get("variable"), values_compared]))
    series = [
        (population, "o", table[["estimate", "lower", "upper"]]),
        ("conditional", "s", table[["conditional", "conditional_lower", "conditional_upper"]]),
    ]
    for shift, color, (label, marker, values) in zip((-0.1, 0.1), style.DISTINCT, series, strict=False):
        estimate, lower, upper = values.to_numpy().T
        ax.vlines(places + shift, lower, upper, color=color)
        ax.plot(places + shift, estimate, marker, color=color, label=label)
    ax.axhline(1, color="0.5", linestyle=":", linewidth=1)
    rows = [key if isinstance(key, tuple) else (key,) for key in table.index]
    style.label_positions(ax, ["\n".join(map(str, key)) for key in rows])
    ax.set(yscale="log", ylabel=f"{measure} the cutpoint", xlabel="cutpoint", xlim=(-0.6, len(table) - 0.4))
    decades = np.ptp(np.log10(ax.get_ylim()))
    ax.yaxis.set_major_locator(
        ticker.LogLocator(subs=(1, 1.5, 2, 3, 5, 7) if decades < 1.5 else (1, 2, 5) if decades < 4 else (1,))
    )
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter(ticker.NullFormatter())
    ax.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1), title=style.text(title))
    return ax
