"""Where two models predict differently."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from jaxord.api import Fit
from jaxord.api.comparison import align
from jaxord.api.kinds import checks_kinds
from jaxord.errors import InputError
from jaxord.plots import style


@checks_kinds
def cpo(fits: Mapping[str, Fit], *, ax: Axes | None = None) -> Axes:
    """Each observation's leave-one-out probability under the second of two models, against the first.

    A point above the diagonal is predicted better by the second. Its area follows its weight.

    Args:
        fits: two fits by a sampler, under their names.
        ax: the axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    if not isinstance(fits, Mapping) or len(fits) != 2:
        raise InputError("cpo takes a dict of two fits, such as {'cumulative': a, 'sequential': b}.")
    (first_name, first), (second_name, second) = fits.items()
    order = align(first.frame, second.frame)
    across, up = first.loo().pointwise, second.loo().pointwise.iloc[order]
    response = first.frame.response
    colors = style.level_colors(len(response.levels))[response.code[response.weight > 0]]
    sizes = 14 + 130 * (across.weight - 1) / max(across.weight.max() - 1, 1)

    ax = style.axes(ax)
    limits = (max(0.7 * np.min([across.cpo.min(), up.cpo.min()]), 1e-300), 1.3)
    ax.plot(limits, limits, color="0.6", linewidth=0.8, zorder=0)
    ax.scatter(across.cpo, up.cpo, sizes, colors, alpha=0.8, edgecolor="white", linewidth=0.5)
    ax.set(xscale="log", yscale="log", xlim=limits, ylim=limits, aspect="equal")
    ax.set(xlabel=f"CPO, {style.text(first_name)}", ylabel=f"CPO, {style.text(second_name)}")
    style.level_key(ax, response.levels, response.name)
    return ax
