"""The effect of one predictor on the population: probabilities are averaged first, and compared last."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
import pandas as pd
from jax import Array

from jaxord.core.likelihood import in_noise_units
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.distributions.effects import Rule, padded_alike
from jaxord.distributions.marginalization import level_probabilities
from jaxord.distributions.ordinal import look_up
from jaxord.errors import InputError, listing, require_choice
from jaxord.estimands.averaging import Averaging, is_extreme, tails, with_rule
from jaxord.estimands.predictions import level_scores, warn_of_crossing
from jaxord.frames import ModelFrame
from jaxord.frames.data.columns import observed_labels, tidy
from jaxord.frames.data.table import column_names, is_blank, require_columns
from jaxord.runtime.progress import tracked
from jaxord.runtime.tracing import namespace
from jaxord.uncertainty.blocks import Floats
from jaxord.uncertainty.chained import spanning
from jaxord.uncertainty.propagation import Scale, Uncertainty
from jaxord.uncertainty.rowwise import row_total
from jaxord.uncertainty.tables import COLUMNS, as_table

# A measure takes two (..., 2, cutpoints) arrays, of JAX or of NumPy, one for each value of the variable. They have the
# probability of the other side of a cutpoint, and then of the side that is asked for.


def _odds_ratio(first: Array, second: Array) -> Array:
    return (second[..., 1, :] / second[..., 0, :]) / (first[..., 1, :] / first[..., 0, :])


def _risk_difference(first: Array, second: Array) -> Array:
    return second[..., 1, :] - first[..., 1, :]


def _risk_ratio(first: Array, second: Array) -> Array:
    return second[..., 1, :] / first[..., 1, :]


def _probability_difference(first: Array, second: Array) -> Array:
    return _levels(second) - _levels(first)


def _win_probability(first: Array, second: Array) -> Array:
    """That a unit under the second value is at a higher level than one under the first; a tie counts half."""
    higher = (_levels(second)[..., 1:] * first[..., 0, :]).sum(-1)
    return higher + (_levels(second) * _levels(first)).sum(-1) / 2


def _mean_difference(steps: Array, first: Array, second: Array) -> Array:
    return _risk_difference(first, second) @ steps


def _levels(sides: Array) -> Array:
    return level_probabilities(sides[..., 0, :], sides[..., 1, :])


def _exp(values: Array) -> Any:
    return namespace(values).exp(values)


_MEASURES: dict[str, tuple[Callable[..., Array], Scale]] = {
    "odds_ratio": (_odds_ratio, "log"),
    "risk_difference": (_risk_difference, "identity"),
    "risk_ratio": (_risk_ratio, "log"),
    "probability_difference": (_probability_difference, "identity"),
    "win_probability": (_win_probability, "logit"),
    "mean_difference": (_mean_difference, "identity"),
}
_PER_CUTPOINT = ("odds_ratio", "risk_difference", "risk_ratio")


def contrast(
    averaging: Averaging, variable: str, values: Any, measure: str, at: Any, by: Any, direction: str, prob: float
) -> pd.DataFrame:
    require_choice("measure", measure, _MEASURES)
    require_choice("direction", direction, ("above", "below"))
    frame, tables = averaging.frame, {}
    pairs = _pairs(frame, variable, values)
    for key, data, weights in subsets(frame, variable, at, by):
        for label, pair in tracked(pairs.items()):
            settings = [data.assign(**{variable: value}) for value in pair or _one_unit_more(frame, data, variable)]
            table = _compare(averaging, settings, weights, measure, direction, prob)
            if frame.problem.can_cross and table.estimate.isna().any():
                warn_of_crossing(f"at {variable} = {label}")
            side = f" {direction}" * (measure in _PER_CUTPOINT)
            table["estimand"] = f"{measure.replace('_', ' ')}{side}, {label}, {averaging.estimand}"
            tables[*key, label] = table
    stacked = stack(tables, [*column_names("by", by), "comparison"], keep_last=len(pairs) > 1)
    stacked.attrs = {"variable": variable, "direction": direction, "population": averaging.estimand}
    stacked.attrs["comparison"] = next(iter(pairs)) if len(pairs) == 1 else ""
    return stacked


def _compare(
    averaging: Averaging, settings: list[pd.DataFrame], weights: Floats, measure: str, direction: str, prob: float
) -> pd.DataFrame:
    frame, uncertainty = averaging.frame, averaging.uncertainty
    problems = [averaging.problem(data, weights)[0] for data in settings]
    function, scale = _MEASURES[measure]
    if measure == "mean_difference":
        function = jax.tree_util.Partial(function, np.diff(level_scores(frame)))
    order = slice(None, None, -1 if direction == "below" and measure in _PER_CUTPOINT else 1)

    def averaged(source: Uncertainty, rule: Rule) -> list[Floats]:
        return [row_total(source, with_rule(tails, rule), each)[order] for each in tracked(problems)]

    for far in (False, True):
        rule, *rivals = averaging.rules_to_compare(problems, far)
        sides = averaged(uncertainty, rule)
        if averaging.effects in ("zero", "fitted") or not is_extreme(np.array(sides)[..., 0]).any():
            break

    if measure in _PER_CUTPOINT:
        index = pd.Index(frame.cutpoints, name="cutpoint")
    elif measure == "probability_difference":
        index = pd.Index(frame.levels, name="level")
    else:
        index, uncertainty = pd.Index([measure], name="measure"), spanning(uncertainty)
    table = as_table(uncertainty.summarize(uncertainty.apply(function, *sides), scale, prob), index)

    if measure == "odds_ratio":
        plain = Averaging.of(frame, uncertainty, "zero")
        first, second = (row_total(plain.uncertainty, _log_odds, plain.problem(data, weights)[0]) for data in settings)
        ratio = uncertainty.apply(_exp, (second - first) * (order.step or 1))
        table[[f"conditional_{name}".removesuffix("_estimate") for name in COLUMNS]] = uncertainty.summarize(
            ratio, "log", prob
        )

    probes = uncertainty.extremes(frame.problem) if averaging.effects != "fitted" else None
    table["error"] = 0.0
    if probes is not None and rivals:
        results = np.array([probes.apply(function, *averaged(probes, each)) for each in padded_alike([rule, *rivals])])
        own, *others = np.log(results) if scale == "log" else results
        errors = np.abs(others[0] - own) if len(others) == 1 else np.std(others, 0, ddof=1) / np.sqrt(len(others))
        table["error"] = errors.max(-1)
    return table


def _log_odds(problem: Problem, params: Params) -> Array:
    """Of being above each cutpoint, for one row with no random effect."""
    family, link = look_up(problem.family, problem.link)
    eta, cuts, _ = in_noise_units(problem.rows, params)
    if family.ordered and link.logistic:
        return eta[:, None] - cuts
    below, above = family.log_tails(link, eta, cuts)
    return above - below


def _pairs(frame: ModelFrame, variable: str, values: Any) -> dict[str, tuple[Any, Any] | None]:
    """From a label to the two values of the variable, or to None for one unit more than each row has."""
    continuous = frame.is_continuous(variable)
    if values is None:
        values = observed_labels(frame.data[variable]) if not continuous or frame.data[variable].nunique() == 2 else []
        # A 0/1 dummy goes from one value to the other; anything else numeric goes up by one.
        if continuous and (len(values) != 2 or values[1] - values[0] != 1):
            return {f"{variable} + 1 vs {variable}": None}
    if isinstance(values, str | set) or not np.iterable(values) or len(given := list(map(tidy, values))) < 2:
        raise InputError(f"values must list the reference value and then those to set against it, not {values!r}.")
    return {f"{value} vs {given[0]}": (given[0], value) for value in given[1:]}


def _one_unit_more(frame: ModelFrame, data: pd.DataFrame, variable: str) -> tuple[Floats, Floats]:
    """A row that would leave the model's range, as that of a spline, takes the last unit of the data's instead."""
    x, (least, most) = data[variable].to_numpy(float), frame.bounds(variable)
    defined = frame.is_defined(data.assign(**{variable: x + 1}))
    if not defined.all() and most - 1 < least:
        raise InputError(
            f"The model is defined for less than one unit of '{variable}'. Give two values to compare, "
            f"such as values=[{least:g}, {most:g}]."
        )
    return np.where(defined, x, most - 1), np.where(defined, x + 1, most)


def subsets(
    frame: ModelFrame, varied: str | None, at: Any, by: Any
) -> Iterator[tuple[tuple[Any, ...], pd.DataFrame, Floats]]:
    """The rows to average over, with `at` applied, and their shares of the weight: once per value of `by`."""
    if not isinstance(at := {} if at is None else at, Mapping) or any(np.ndim(value) for value in at.values()):
        raise InputError("at must be a dict with one value for each column, such as {'age': 50}.")
    allowed = [name for name in frame.predictors if name != varied]
    allowed += [name for grouping in frame.groupings for name in grouping.columns]
    if unknown := [name for name in at if name not in allowed]:
        raise InputError(f"at names {listing(unknown)}, but can only set {listing(allowed, 20) or 'nothing'}.")
    require_columns(frame.data, names := column_names("by", by))
    data, weights = frame.data[frame.row_weights > 0], frame.row_weights[frame.row_weights > 0]
    if gaps := [name for name in names if is_blank(data[name]).any()]:
        raise InputError(f"Column {listing(gaps)} has missing values, so it cannot divide the rows. Give them a label.")
    codes = data.groupby(names, observed=True, dropna=False).ngroup().to_numpy() if names else np.zeros(len(data))
    for code in tracked(np.unique(codes)):
        rows = codes == code
        key = tuple(tidy(data[name][rows].iloc[0]) for name in names)
        yield key, data[rows].assign(**at), weights[rows] / weights[rows].sum()


def stack(tables: dict[tuple[Any, ...], pd.DataFrame], names: list[Any], keep_last: bool) -> pd.DataFrame:
    if len(names) == 1 and not keep_last:
        return next(iter(tables.values()))
    end = None if keep_last else -1
    return pd.concat(tables.values(), keys=[key[:end] for key in tables], names=names[:end])
