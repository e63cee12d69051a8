"""The groups' random effects."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import ndtri

from jaxord.api import Fit
from jaxord.api.kinds import checks_kinds
from jaxord.errors import require_choice
from jaxord.plots import style


@checks_kinds
def caterpillar(
    fit: Fit, factor: str | None = None, term: str | None = None, *, prob: float = 0.95, ax: Axes | None = None
) -> Axes:
    """Each group's effect with its interval, in order.

    Args:
        fit: the result of `Model.fit`.
        factor: a grouping factor; by default the first.
        term: one of its terms; by default the first.
        prob: the share that an interval holds.
        ax: the axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    table, factor, term = _effects(fit, factor, term, prob)
    table, ax = table.sort_values("estimate"), style.axes(ax)
    places, thin = np.arange(len(table)), len(table) > 100
    ax.hlines(places, table.lower, table.upper, color=style.DISTINCT[0], alpha=0.25 if thin else 0.7, linewidth=1)
    ax.plot(table.estimate, places, "o", color=style.DISTINCT[0], markersize=1 if thin else 4)
    ax.axvline(0, color="0.4", linestyle=":", linewidth=1)
    style.label_positions(ax, list(table.index), vertical=True)
    ax.set(xlabel=f"{style.text(term)}, with {prob:.0%} interval", ylabel=style.text(factor))
    return ax


@checks_kinds
def effects_qq(
    fit: Fit, factor: str | None = None, term: str | None = None, *, prob: float = 0.95, ax: Axes | None = None
) -> Axes:
    """The estimated effects against a normal. Shrinkage narrows them, so they are put in units of their own SD.

    Args:
        fit: the result of `Model.fit`.
        factor: a grouping factor; by default the first.
        term: one of its terms; by default the first.
        prob: the share that an interval holds.
        ax: the axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    table, factor, term = _effects(fit, factor, term, prob)
    ax = style.axes(ax)
    style.qq(ax, (table.estimate - table.estimate.mean()) / (table.estimate.std() or 1), ndtri, prob)
    ax.set(xlabel="normal quantile", ylabel=f"{style.text(term)} by {style.text(factor)}, standardised")
    return ax


def _effects(fit: Fit, factor: str | None, term: str | None, prob: float) -> tuple[pd.DataFrame, str, str]:
    table = fit.random_effects(prob)
    terms = {grouping.name: grouping.terms for grouping in fit.frame.groupings}
    require_choice("factor", factor := factor or next(iter(terms)), terms)
    require_choice("term", term := term or terms[factor][0], terms[factor])
    return table.xs((factor, term), level=["factor", "term"]), factor, term
