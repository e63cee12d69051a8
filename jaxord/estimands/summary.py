"""The table of a fit's own parameters."""

import numpy as np
import pandas as pd

from jaxord.core.params import BLOCKS
from jaxord.errors import InputError
from jaxord.fitting.estimability import FULL_CORRELATION
from jaxord.frames import ModelFrame
from jaxord.uncertainty.blocks import Floats
from jaxord.uncertainty.intervals import standard_cdf
from jaxord.uncertainty.propagation import Asymptotic, Uncertainty
from jaxord.uncertainty.tables import as_table

_EVENTS = {"cumulative": "being above a cutpoint", "sequential": "passing a stage", "adjacent": "the next level up"}


def parameter_table(frame: ModelFrame, parameters: Uncertainty, prob: float, first: int) -> pd.DataFrame:
    """Of the parameters from number `first` on."""
    propagated = parameters.points.T
    summary = np.pad(parameters.summarize(propagated[first:], "identity", prob), [(first, 0), (0, 0)])
    if isinstance(parameters, Asymptotic):
        for block in BLOCKS:
            if block.interval != "identity":
                rows = frame.problem.layout.slices[block.name]
                summary[rows] = _within_range(parameters, propagated[rows], block.interval, prob)
    return as_table(summary[first:], pd.Index(frame.names[first:]))


def _within_range(parameters: Asymptotic, propagated: Floats, interval: str, prob: float) -> Floats:
    """On the log scale, or on Fisher's. On the boundary there is no standard error."""
    if interval == "log":
        summary = parameters.summarize(propagated, "log", prob)
        summary[summary[:, 1] == 0, 1:] = np.nan
        return summary
    shares = (propagated + (np.arange(propagated.shape[1]) == 0)) / 2
    summary = 2 * parameters.summarize(shares, "logit", prob) - [1, 0, 1, 1]
    summary[np.abs(summary[:, 0]) > FULL_CORRELATION, 1:] = np.nan
    return summary


def with_wald_tests(frame: ModelFrame, table: pd.DataFrame, df: float | None) -> pd.DataFrame:
    """An SD gets none: zero is the edge of its range, where the test does not hold."""
    z = (table.estimate / table.sd).mask(table.index.isin(frame.sd_names))
    return table.assign(z=z, **({} if df is None else {"df": df}), p=2 * standard_cdf(-z.abs(), df))


def odds_ratio_table(frame: ModelFrame, parameters: Uncertainty, prob: float) -> pd.DataFrame:
    problem = frame.problem
    if problem.link != "logit" or problem.num_scales:
        cause = "With scale terms" if problem.link == "logit" else f"Under the {problem.link} link"
        raise InputError(f"{cause}, a coefficient is not a log odds ratio. fit.contrast(variable) gives odds ratios.")
    propagated = parameters.points.T[problem.layout.positions("coef", "nonparallel")]
    with np.errstate(over="ignore"):
        ratios = (
            np.exp(propagated[:, :1]) * np.insert(propagated[:, 1:], 0, 1, 1)
            if isinstance(parameters, Asymptotic)
            else np.exp(propagated)
        )
    table = as_table(parameters.summarize(ratios, "log", prob), pd.Index(frame.slope_names))
    return table.assign(estimand=f"conditional odds ratio, {_EVENTS[problem.family]}")
