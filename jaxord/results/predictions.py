"""Predictions for the rows of a frame."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from jaxord.core.distribution import log_probs
from jaxord.core.likelihood import linear_predictor, row_cuts
from jaxord.core.problem import Params, Problem
from jaxord.errors import InputError, require_choice, warn
from jaxord.frames import ModelFrame
from jaxord.frames.columns import is_number
from jaxord.frames.merging import merge_rows
from jaxord.frames.table import as_pandas, rows_of
from jaxord.results.precision import in_double_precision
from jaxord.results.uncertainty import (
    Asymptotic,
    Floats,
    Quantity,
    Scale,
    Uncertainty,
    as_table,
    by_row,
    crossed_index,
    row_average,
)

_ROWS_IN_A_CURVE = 256


def _log_probs(problem: Problem, params: Params) -> Array:
    rows = problem.rows
    return log_probs(linear_predictor(rows, params), row_cuts(rows, params), problem.family, problem.link)


def probabilities(problem: Problem, params: Params) -> Array:
    return jnp.exp(_log_probs(problem, params))


def _cumulative(problem: Problem, params: Params) -> Array:
    return jnp.minimum(jnp.cumsum(probabilities(problem, params), -1)[:, :-1], 1)


def _odds(problem: Problem, params: Params) -> Array:
    # Both sides are sums of probabilities: one minus the other would lose the small one.
    above = jax.lax.cumsum(probabilities(problem, params), 1, reverse=True)[:, 1:]
    return _cumulative(problem, params) / above


def _latent(problem: Problem, params: Params) -> Array:
    eta = linear_predictor(problem.rows, params)
    return eta[:, None] + problem.rows.Z @ params.nonparallel if problem.rows.Z.shape[1] else eta


@functools.cache
def _mean_of(scores: tuple[float, ...]) -> Quantity:
    return lambda problem, params: probabilities(problem, params) @ jnp.array(scores)


def level_scores(frame: ModelFrame) -> tuple[float, ...]:
    """The levels themselves if they are numbers, and otherwise 1 to K."""
    numeric = all(map(is_number, frame.levels))
    return tuple(map(float, frame.levels if numeric else range(1, len(frame.levels) + 1)))


def predict(frame: ModelFrame, uncertainty: Uncertainty, new: Any, kind: str, prob: float) -> pd.DataFrame:
    kinds: dict[str, tuple[Quantity, Scale]] = {
        "probability": (probabilities, "logit"),
        "cumulative": (_cumulative, "logit"),
        "odds": (_odds, "log"),
        "mean": (_mean_of(level_scores(frame)), "identity"),
        "latent": (_latent, "identity"),
    }
    require_choice("kind", kind, kinds)
    quantity, scale = kinds[kind]

    def compute(block: Problem) -> Floats:
        spread = uncertainty.spread(quantity, block)
        if kind == "mean" and isinstance(uncertainty, Asymptotic):
            return _summarize_within(uncertainty, spread, level_scores(frame), prob)
        return uncertainty.summarize(spread, scale, prob)

    rows, summary = _for_each_row(frame, new, compute, len(uncertainty.points))
    if summary.ndim == 2:
        return as_table(summary, rows.to_flat_index().rename("row"))
    inner = ("level", frame.levels) if kind == "probability" else ("cutpoint", frame.cutpoints)
    return as_table(summary, crossed_index(rows, *inner))


def _summarize_within(uncertainty: Asymptotic, spread: Floats, scores: tuple[float, ...], prob: float) -> Floats:
    """An interval for a mean score that stays between the lowest and the highest."""
    low, span = min(scores), np.ptp(scores)
    shift = low * (np.arange(spread.shape[-1]) == 0)
    return np.asarray(uncertainty.summarize((spread - shift) / span, "logit", prob) * span + [low, 0, low, low])


def predict_proba(frame: ModelFrame, uncertainty: Uncertainty, new: Any) -> pd.DataFrame:
    points = 1 if isinstance(uncertainty, Asymptotic) else len(uncertainty.points)
    rows, values = _for_each_row(frame, new, lambda block: uncertainty.estimate(probabilities, block), points)
    return pd.DataFrame(values, index=rows, columns=pd.Index(frame.levels, name="level"))


def _for_each_row(
    frame: ModelFrame, new: Any, compute: Callable[[Problem], Floats], points: int
) -> tuple[pd.Index, Floats]:
    data = frame.data if new is None else as_pandas(new)
    if len(data) == 0:
        raise InputError("There are no rows to predict.")
    distinct, which = merge_rows(frame.at(data))
    values = by_row(compute, distinct, points * len(frame.levels))[which]
    if frame.problem.can_cross and (crossing := np.isnan(values).reshape(len(data), -1).any(1)).any():
        warn(
            f"The nonparallel curves cross in {rows_of(data, crossing)}{', in some draws' * (points > 1)}, where a "
            "level's probability would be negative. Those rows are NaN. A sequential model cannot cross."
        )
    return data.index, values


@in_double_precision
def curves(frame: ModelFrame, uncertainty: Uncertainty, variable: str, values: Any, prob: float) -> Floats:
    """(values, levels, 4): each level's probability with `variable` set, averaged over the data's rows.

    It serves figures, so a systematic sample of the rows and of the draws stands in for many.
    """
    weights: Any = np.bincount(frame.response.row, frame.response.weight, len(frame.data))
    rows = np.flatnonzero(weights)
    if len(rows) > _ROWS_IN_A_CURVE:
        marks = (np.arange(_ROWS_IN_A_CURVE) + 0.5) / _ROWS_IN_A_CURVE * weights.sum()
        rows, weights = np.searchsorted(np.cumsum(weights), marks), np.ones(len(weights))
    uncertainty = uncertainty.thinned(1000)
    spreads = []
    for value in values:
        problem = frame.at(frame.data.iloc[rows].assign(**{variable: value}), weights[rows])
        spreads.append(row_average(uncertainty, probabilities, merge_rows(problem)[0]))
    return uncertainty.summarize(np.stack(spreads), "logit", prob)
