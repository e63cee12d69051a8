"""The distribution of parameters: from draws, or the normal approximation of a fit by `mle`."""

from collections.abc import Sequence
from itertools import batched
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.stats import gaussian_kde, norm

from jaxord.api import Fit
from jaxord.api.kinds import checks_kinds
from jaxord.errors import InputError
from jaxord.estimands.derived import propagate_function
from jaxord.frames import ModelFrame
from jaxord.plots import style
from jaxord.runtime.precision import in_double_precision
from jaxord.uncertainty.blocks import Floats
from jaxord.uncertainty.chained import Chained
from jaxord.uncertainty.propagation import Draws


@checks_kinds
def densities(fit: Fit, parameters: Sequence[str] | None = None, *, ax: Axes | None = None) -> Axes:
    """The densities of some parameters. Those in the same units, such as a factor's levels, share a panel.

    Args:
        fit: the result of `Model.fit`.
        parameters: named as in the summary; by default the coefficients.
        ax: the axes to draw on, whose place panels share; by default those of a new figure.

    Returns:
        The axes of the first panel.
    """
    if parameters is None:
        parameters = fit.frame.slope_names or fit.frame.names
    parameters = [parameters] if isinstance(parameters, str) else list(parameters)
    if not parameters:
        raise InputError("parameters must name at least one.")
    curves = {name: _density(fit, _spread(fit, name)) for name in parameters}
    groups = _in_like_units(fit.frame, parameters)
    labels = {name: style.text(name, 40) for name in parameters}
    most_lines = max(sum(labels[name].count("\n") + 1 for name in names) for names in groups)
    grid = style.panels(ax, len(groups), shared=False, columns=2, row_inches=1.1 + 0.13 * most_lines)
    for own, names in zip(grid, groups, strict=True):
        lines = []
        for name, look in zip(names, style.looks(len(names)), strict=True):
            own.fill_between(*curves[name], color=look["color"], alpha=0.15, linewidth=0)
            lines += own.plot(*curves[name], color=look["color"], linestyle=look["linestyle"])
        own.set(ylim=(0, None), yticks=[])
        own.locator_params("x", nbins=5)
        above: dict[str, Any] = (
            {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0} if len(grid) > 1 else {}
        )
        own.legend(lines, [labels[name] for name in names], frameon=False, fontsize="small", labelspacing=0.2, **above)
    style.label_axes(grid, "value", _density_in_words(fit).replace(" ", "\n" if len(grid) > 1 else " "))
    return grid[0]


def _in_like_units(frame: ModelFrame, names: Sequence[str]) -> list[list[str]]:
    """The thresholds go together, and so do the coefficients of one term: as many as there are colours."""
    term_of = dict(zip(frame.design.names, frame.design.terms, strict=True))
    units: dict[str, Any] = dict.fromkeys(frame.names_in("thresholds"), "thresholds")
    units |= {name: term_of[column] for name, column in zip(frame.slope_names, frame.slope_columns, strict=True)}
    groups: dict[Any, list[str]] = {}
    for name in names:
        groups.setdefault(units.get(name, (name,)), []).append(name)
    return [list(few) for group in groups.values() for few in batched(group, len(style.DISTINCT))]


@checks_kinds
@in_double_precision
def difference(fit: Fit, first: str, second: str, *, ax: Axes | None = None) -> Axes:
    """The density of `first` minus `second`, shaded where it is positive.

    Args:
        fit: the result of `Model.fit`.
        first: a parameter's name.
        second: that of the one to take off.
        ax: the axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    propagated = _spread(fit, first) - _spread(fit, second)
    if isinstance(fit.uncertainty, Chained):
        propagated = propagate_function(fit.frame, fit.uncertainty, lambda p: p[first] - p[second])[0][0]
    grid, density = _density(fit, propagated)
    ax = style.axes(ax)
    ax.plot(grid, density, color="0.15")
    ax.fill_between(grid, density, where=(grid >= 0).tolist(), color="0.15", alpha=0.2, linewidth=0)
    ax.axvline(0, color="0.4", linestyle=":")
    if isinstance(fit.uncertainty, Draws):
        ax.annotate(
            f"P(> 0) = {np.mean(propagated > 0):.3f}", (0.98, 0.95), xycoords="axes fraction", ha="right", va="top"
        )
    ax.set(xlabel=style.text(f"{first} \N{MINUS SIGN} {second}", 60), ylim=(0, None))
    ax.set(ylabel=_density_in_words(fit), yticks=[])
    return ax


def _spread(fit: Fit, name: str) -> Floats:
    return fit.uncertainty.points[:, fit.frame.position_of(name)]


def _density(fit: Fit, propagated: Floats) -> tuple[Any, Any]:
    estimate, sd, lower, upper = fit.uncertainty.summarize(propagated, "identity", 0.9995)
    if not sd > 0:
        raise InputError("That quantity does not vary, so it has no density.")
    grid = np.linspace(lower, upper, 400)
    return grid, gaussian_kde(propagated)(grid) if isinstance(fit.uncertainty, Draws) else norm.pdf(grid, estimate, sd)


def _density_in_words(fit: Fit) -> str:
    return "posterior density" if isinstance(fit.uncertainty, Draws) else "normal approximation"
