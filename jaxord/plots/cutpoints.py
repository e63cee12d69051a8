"""How a term's effect changes from one cutpoint to the next."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxord.api import Fit
from jaxord.api.kinds import checks_kinds
from jaxord.errors import InputError, listing
from jaxord.plots import style


@checks_kinds
def by_cutpoint(
    fit: Fit,
    coefficients: str | Sequence[str] | None = None,
    *,
    prob: float = 0.95,
    seed: Any = 0,
    ax: Axes | None = None,
) -> Axes:
    """Each cutpoint's coefficient when its term is made nonparallel, over a dotted line at the parallel one.

    Args:
        fit: the result of `Model.fit`.
        coefficients: their names; by default all.
        prob: the share that an interval holds.
        seed: a whole number or a JAX key.
        ax: the axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    known = fit.frame.design.names
    names = (
        known[: len(style.DISTINCT)]
        if coefficients is None
        else [coefficients]
        if isinstance(coefficients, str)
        else coefficients
    )
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"There is no coefficient {listing(unknown)}. They are {listing(known, 20)}.")
    table, parallel = fit.test_parallel(differences=True, seed=seed, prob=prob), fit.summary().estimate
    names = [name for name in names if name in table.index]
    ax, lines = style.axes(ax), []
    for i, (name, color) in enumerate(zip(names, cycle(style.DISTINCT))):
        part = table.loc[name]
        places = np.arange(len(part)) + 0.4 * ((i + 0.5) / len(names) - 0.5)
        ax.vlines(places, part.lower, part.upper, color=color, alpha=0.6)
        lines += ax.plot(places, part.estimate, "o-", color=color, linewidth=0.8, markersize=4)
        if name in parallel:
            ax.axhline(parallel[name], color=color, linestyle=":", linewidth=1)
    ax.legend(lines, [style.text(name) for name in names], frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    ax.set(xlabel="cutpoint", ylabel=f"coefficient ({prob:.0%});\ndotted if parallel")
    style.label_positions(ax, fit.frame.cutpoints)
    return ax
