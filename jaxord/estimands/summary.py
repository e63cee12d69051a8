"""The table of a fit's own parameters."""

import numpy as np
import pandas as pd

from jaxord.core.params import BLOCKS, SLOPES
from jaxord.errors import InputError, listing
from jaxord.estimands.estimate import Estimate, caption
from jaxord.fitting.estimability import FULL_CORRELATION
from jaxord.frames import ModelFrame
from jaxord.frames.curves import terms_with_a_basis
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


def with_wald_tests(frame: ModelFrame, table: pd.DataFrame, parameters: Uncertainty) -> pd.DataFrame:
    """An SD gets none: zero is the edge of its range, where the test does not hold."""
    z = (table.estimate / table.sd).mask(table.index.isin(frame.sd_names))
    df = parameters.degrees_of_freedom(parameters.points.T[len(frame.names) - len(table) :])
    return table.assign(z=z, **({} if df is None else {"df": df}), p=2 * standard_cdf(-z.abs(), df))


def group_effects(frame: ModelFrame, joint: Uncertainty) -> Estimate:
    labels = [(each.name, group, term) for each in frame.groupings for group in each.groups for term in each.terms]
    index = pd.MultiIndex.from_tuples(labels, names=["factor", "group", "term"])
    return Estimate(joint, joint.points[:, len(frame.names) :].T, index)


def odds_ratios(frame: ModelFrame, parameters: Uncertainty) -> Estimate:
    problem = frame.problem
    if problem.link != "logit" or problem.num_scales:
        cause = "With scale terms" if problem.link == "logit" else f"Under the {problem.link} link"
        raise InputError(f"{cause}, a coefficient is not a log odds ratio. fit.contrast(variable) gives odds ratios.")
    curved = terms_with_a_basis(frame.design, frame.data)
    term_of = dict(zip(frame.design.names, frame.design.terms, strict=True))
    kept = np.array([term_of[column] not in curved for column in frame.slope_columns], bool)
    remedy = "fit.contrast(variable, values) compares points of a curve."
    if curved and not kept.any():
        raise InputError(f"The coefficients of a spline or polynomial basis are not log odds ratios. {remedy}")
    propagated = parameters.points.T[problem.layout.positions(*SLOPES)[kept]]
    with np.errstate(over="ignore"):
        ratios = (
            np.exp(propagated[:, :1]) * np.insert(propagated[:, 1:], 0, 1, 1)
            if isinstance(parameters, Asymptotic)
            else np.exp(propagated)
        )
    estimand = f"conditional odds ratio, {_EVENTS[problem.family]}"
    notes = [f"Left out, as a basis has no odds ratios: {listing(map(str, curved))}. {remedy}"] * bool(curved)
    about = {"caption": caption(estimand), "notes": notes}
    return Estimate(parameters, ratios, pd.Index(frame.slope_names)[kept], "log", estimand, about)
