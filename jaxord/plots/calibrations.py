"""Whether predicted probabilities come true, out of sample."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import betaincinv

from jaxord.api import Fit
from jaxord.api.kinds import checks_kinds
from jaxord.checks.scores import Forecasts
from jaxord.errors import InputError, check_count
from jaxord.frames.data.columns import in_bins
from jaxord.plots import style
from jaxord.uncertainty.intervals import tail_shares

_MOST_CUTPOINTS = 6


@checks_kinds
def calibration(
    fit: Fit,
    new: Any = None,
    *,
    folds: int = 10,
    unit: str | None = None,
    bins: int = 8,
    seed: Any = 0,
    prob: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The observed share above each cutpoint against its predicted probability. A calibrated fit follows the diagonal.

    Of many cutpoints, six are drawn. The bars are Jeffreys' intervals, which take the rows as independent.

    Args:
        fit: any fit.
        new: a frame with the predictors and the response; by default the fit's own rows, by cross-validation.
        folds: as in `Fit.cross_validate`, whose refits it shares.
        unit: as in `Fit.cross_validate`.
        bins: how many sets of about equal size the predictions are put in.
        seed: a whole number or a JAX key.
        prob: the share that an interval holds.
        ax: the axes to draw on, whose place panels share; by default those of a new figure.

    Returns:
        The axes of the first panel.
    """
    check_count("bins", bins, 2, 100)
    made = fit._held_out(folds, unit, "average", seed).forecasts if new is None else fit._forecasts(new, "average")
    if (made.upper > made.code).any():
        raise InputError("Some levels are known only within a range, so their observed shares are not known.")
    reached = np.bincount(made.code, made.weight, len(fit.frame.levels)).cumsum()[:-1] / made.weight.sum()
    cuts = np.arange(len(reached))
    if len(cuts) > _MOST_CUTPOINTS:
        marks = np.arange(1, _MOST_CUTPOINTS + 1) / (_MOST_CUTPOINTS + 1)
        cuts = np.unique(np.abs(reached[:, None] - marks).argmin(0))
    all_axes = style.panels(ax, len(cuts), shared=True)
    for own, cut in zip(all_axes, cuts.tolist(), strict=True):
        predicted, observed, size = _binned(made, cut, bins, is_survey=fit.frame.survey is not None)
        ends = (betaincinv(size * observed + 0.5, size * (1 - observed) + 0.5, share) for share in tail_shares(prob))
        own.plot([0, 1], [0, 1], **style.REFERENCE)
        own.vlines(predicted, *ends, color=style.DISTINCT[0], linewidth=1)
        own.plot(predicted, observed, "o", color=style.DISTINCT[0], markersize=4)
        own.set(xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
        own.set_title(style.text(f"Above {fit.frame.levels[cut]}", 22), fontsize="medium")
    style.label_axes(all_axes, "Predicted", "Observed")
    return all_axes[0]


def _binned(made: Forecasts, cut: int, bins: int, is_survey: bool) -> tuple[Any, Any, Any]:
    """Each bin's mean prediction, its observed share, and its number of units: for a survey, Kish's effective one."""
    predicted = pd.Series(made.probabilities[:, cut + 1 :].sum(1))
    used = predicted.notna().to_numpy()
    weight = made.weight[used]
    group = pd.factorize(in_bins(predicted[used], weight, bins), sort=True)[0]
    total = np.bincount(group, weight)
    means = (np.bincount(group, weight * values) / total for values in (predicted[used], made.code[used] > cut))
    return next(means), next(means), total**2 / np.bincount(group, weight**2) if is_survey else total
