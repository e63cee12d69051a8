"""The distribution of parameters: from draws, or the normal approximation of a fit by `mle`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.stats import gaussian_kde, norm

from jaxord.api import Fit
from jaxord.api.kinds import checks_kinds
from jaxord.errors import InputError
from jaxord.estimands.derived import propagate_function
from jaxord.plots import style
from jaxord.runtime.precision import in_double_precision
from jaxord.uncertainty.blocks import Floats
from jaxord.uncertainty.chained import Chained
from jaxord.uncertainty.propagation import Draws


@checks_kinds
def densities(fit: Fit, parameters: Sequence[str] | None = None, *, ax: Axes | None = None) -> Axes:
    """The densities of some parameters.

    Args:
        fit: the result of `Model.fit`.
        parameters: named as in the summary; by default the coefficients.
        ax: the axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    if parameters is None:
        parameters = fit.frame.slope_names or fit.frame.names
    parameters = [parameters] if isinstance(parameters, str) else parameters
    curves = [_density(fit, _spread(fit, name)) for name in parameters]
    ax, lines = _density_axes(fit, ax), []
    for i, (grid, density) in enumerate(curves):
        color = style.DISTINCT[i % len(style.DISTINCT)]
        ax.fill_between(grid, density, color=color, alpha=0.2, linewidth=0)
        lines += ax.plot(grid, density, color=color)
    ax.legend(lines, [style.text(name) for name in parameters], frameon=False)
    ax.set(xlabel="value", ylim=(0, None))
    return ax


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
    ax = _density_axes(fit, ax)
    ax.plot(grid, density, color="0.15")
    ax.fill_between(grid, density, where=(grid >= 0).tolist(), color="0.15", alpha=0.2, linewidth=0)
    ax.axvline(0, color="0.4", linestyle=":")
    if isinstance(fit.uncertainty, Draws):
        ax.annotate(
            f"P(> 0) = {np.mean(propagated > 0):.3f}", (0.98, 0.95), xycoords="axes fraction", ha="right", va="top"
        )
    ax.set(xlabel=f"{style.text(first)} \N{MINUS SIGN} {style.text(second)}", ylim=(0, None))
    return ax


def _spread(fit: Fit, name: str) -> Floats:
    return fit.uncertainty.points[:, fit.frame.position_of(name)]


def _density(fit: Fit, propagated: Floats) -> tuple[Any, Any]:
    estimate, sd, lower, upper = fit.uncertainty.summarize(propagated, "identity", 0.9995)
    if not sd > 0:
        raise InputError("That quantity does not vary, so it has no density.")
    grid = np.linspace(lower, upper, 400)
    return grid, gaussian_kde(propagated)(grid) if isinstance(fit.uncertainty, Draws) else norm.pdf(grid, estimate, sd)


def _density_axes(fit: Fit, ax: Axes | None) -> Axes:
    ax = style.axes(ax)
    ax.set(yticks=[], ylabel="posterior density" if isinstance(fit.uncertainty, Draws) else "normal approximation")
    return ax
