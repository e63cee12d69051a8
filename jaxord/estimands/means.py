"""Adjusted distributions: every row is given each combination of some predictors' values, and then averaged."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxord.errors import InputError
from jaxord.estimands import measures
from jaxord.estimands.averaging import Averaging, warn_of_crossing
from jaxord.estimands.estimate import Estimate, caption, labelled
from jaxord.estimands.population import Population, Sample, on_levels
from jaxord.estimands.settings import Settings, observed_values
from jaxord.frames import ModelFrame
from jaxord.frames.data.table import column_names
from jaxord.uncertainty.chained import spanning

_MOST_VALUES = 30


def means(
    averaging: Averaging,
    variables: Any,
    *,
    kind: str,
    at: Any,
    by: Any,
    over: str,
    population: bool | str,
    q: Any,
    values: Any,
) -> Estimate:
    frame, uncertainty = averaging.frame, averaging.uncertainty
    measure = measures.of_one(frame, kind, q, values)
    settings = Settings.of(frame, None, _with_each_value(frame, variables, at), by, over)
    sample = Sample.of(averaging, settings, population)
    if kind in ("mean", "quantile"):
        uncertainty = spanning(uncertainty) if kind == "mean" else on_levels(uncertainty)

    results = {}
    for block in settings:
        rows = Population(averaging, block, block.data, sample)
        if measure.function is not None:
            results[block.key] = uncertainty.apply(measure.function, rows.sides)
        else:
            results[block.key] = rows.latent if kind == "latent" else rows.quantiles(measures.shares(q))
    propagated = np.vstack(list(results.values()))
    if frame.problem.can_cross and np.isnan(propagated).any():
        warn_of_crossing("at those values")

    names = settings.names
    keys, names = (list(results), names) if names or measure.labels is not None else ([(kind,)], ["kind"])
    estimand = f"{measure.words}, {averaging.estimand}"
    about = {"caption": caption(f"{estimand}; {settings.in_words}{', as a sample' * bool(population)}"), "null": None}
    index = labelled(keys, names, measure.labels)
    return Estimate(
        uncertainty, propagated, index, measure.scale, estimand, about, bounds=measure.bounds, steps=kind == "quantile"
    )


def _with_each_value(frame: ModelFrame, variables: Any, at: Any) -> Any:
    """`at`, and then a list for each variable: its own from `at`, or the values that it takes in the data."""
    if not isinstance(at := {} if at is None else at, Mapping):
        return at
    lists = {}
    for name in column_names("variables", variables):
        is_continuous = frame.is_continuous(name)
        lists[name] = at[name] if name in at else observed_values(frame, name)
        if name in at and np.isscalar(at[name]):
            lists[name] = [at[name]]
        if name not in at and is_continuous and len(lists[name]) > _MOST_VALUES:
            low, high = frame.bounds(name)
            raise InputError(
                f"'{name}' takes {len(lists[name]):,} values. Choose some, as at={{'{name}': [{low:g}, {high:g}]}}."
            )
    return {name: given for name, given in at.items() if name not in lists} | lists
