"""The table of a fit's own parameters."""

import numpy as np
import pandas as pd

from jaxord.errors import InputError
from jaxord.fitting.estimability import FULL_CORRELATION
from jaxord.frames import ModelFrame
from jaxord.uncertainty.intervals import standard_cdf
from jaxord.uncertainty.propagation import Asymptotic, Uncertainty
from jaxord.uncertainty.tables import as_table

_EVENTS = {"cumulative": "being above a cutpoint", "sequential": "passing a stage", "adjacent": "the next level up"}


def parameter_table(frame: ModelFrame, parameters: Uncertainty, prob: float) -> pd.DataFrame:
    propagated = parameters.points.T
    summary = parameters.summarize(propagated, "identity", prob)
    if isinstance(parameters, Asymptotic):
        # Intervals for SDs and correlations stay in range: on the log scale, and on Fisher's.
        fixed, pairs = frame.problem.num_fixed, frame.problem.num_fixed + frame.problem.num_sds
        summary[fixed:pairs] = parameters.summarize(propagated[fixed:pairs], "log", prob)
        shares = (propagated[pairs:] + (np.arange(propagated.shape[1]) == 0)) / 2
        summary[pairs:] = 2 * parameters.summarize(shares, "logit", prob) - [1, 0, 1, 1]
        # On the boundary there is no standard error.
        summary[fixed:][summary[fixed:, 1] == 0, 1:] = np.nan
        summary[pairs:][np.abs(summary[pairs:, 0]) > FULL_CORRELATION, 1:] = np.nan
    return as_table(summary, pd.Index(frame.names))


def with_wald_tests(frame: ModelFrame, table: pd.DataFrame, df: float | None) -> pd.DataFrame:
    """An SD gets none: zero is the edge of its range, where the test does not hold."""
    z = (table.estimate / table.sd).mask(table.index.isin(frame.sd_names))
    return table.assign(z=z, **({} if df is None else {"df": df}), p=2 * standard_cdf(-z.abs(), df))


def odds_ratio_table(frame: ModelFrame, parameters: Uncertainty, prob: float) -> pd.DataFrame:
    problem = frame.problem
    if problem.link != "logit" or problem.num_scales:
        cause = "With scale terms" if problem.link == "logit" else f"Under the {problem.link} link"
        raise InputError(f"{cause}, a coefficient is not a log odds ratio. fit.contrast(variable) gives odds ratios.")
    propagated = parameters.points.T[len(frame.cutpoints) :][: problem.num_slopes]
    with np.errstate(over="ignore"):
        ratios = (
            np.exp(propagated[:, :1]) * np.insert(propagated[:, 1:], 0, 1, 1)
            if isinstance(parameters, Asymptotic)
            else np.exp(propagated)
        )
    table = as_table(parameters.summarize(ratios, "log", prob), pd.Index(frame.slope_names))
    return table.assign(estimand=f"conditional odds ratio, {_EVENTS[problem.family]}")
