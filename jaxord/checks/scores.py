"""How well predictions did: proper scores, discrimination and errors of classification."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxord.distributions.scores import median_levels, ranked_probability_scores
from jaxord.estimands.averaging import Averaging
from jaxord.estimands.predictions import predict_proba
from jaxord.frames import ModelFrame
from jaxord.frames.data.table import complete_rows, require_columns
from jaxord.frames.formulas.expressions import expression_variables
from jaxord.frames.formulas.parsing import parse_formula
from jaxord.frames.response import Response, read_observations
from jaxord.frames.weights import weight_columns
from jaxord.uncertainty.blocks import Floats, Indices

_TIED = 11
"""Decimals to which predicted means must agree to be a tie."""


class Forecasts(NamedTuple):
    """Predictions beside what was seen, with one entry for each observation."""

    probabilities: Floats
    code: Indices
    upper: Indices
    """Differs from `code` where the level is known only within a range."""
    weight: Floats
    fold: Indices
    """Only predictions from one fit are ranked against each other."""
    observation: Indices

    @staticmethod
    def of(averaging: Averaging, data: pd.DataFrame, response: Response, weight: Floats, fold: int = 0) -> "Forecasts":
        """Of the observations that have any `weight`."""
        used = np.flatnonzero(weight)
        rows, which = np.unique(response.row[used], return_inverse=True)
        probabilities = predict_proba(averaging, data.iloc[rows]).to_numpy()[which]
        folds = np.full(len(used), fold)
        return Forecasts(probabilities, response.code[used], response.upper[used], weight[used], folds, used)


def forecasts(averaging: Averaging, new: Any) -> Forecasts:
    frame = averaging.frame
    data, response = (frame.data, frame.response) if new is None else _with_response(frame, new)
    return Forecasts.of(averaging, data, response, response.weight)


def _with_response(frame: ModelFrame, new: Any) -> tuple[pd.DataFrame, Response]:
    """Without the model's column of weights, each row counts once."""
    data, formula = frame.rows_to_predict(new), parse_formula(frame.spec.formula, list(frame.data))
    outcomes = list(formula.counts or formula.ends) or expression_variables(formula.response)
    require_columns(data, outcomes)
    complete_rows(data, outcomes[len(formula.ends) :], "error")
    weights = frame.spec.weights if set(weight_columns(frame.spec.weights)[:1]) <= set(data) else None
    return data, read_observations(formula, data, frame.levels, weights, frame.reading)


def scores(made: Forecasts, values: Floats) -> tuple[pd.Series, pd.DataFrame]:
    """The scores, and how far each observation moves each. `values` are the levels as numbers.

    A level that is known only within a range has a log score; the others would be biased by leaving it out, so are NaN.
    """
    probabilities, code, weight = made.probabilities, made.code, made.weight / made.weight.sum()
    levels = np.arange(probabilities.shape[1])
    with np.errstate(divide="ignore"):
        log_scores = np.log((probabilities * ((code[:, None] <= levels) & (levels <= made.upper[:, None]))).sum(1))
    ordered, pairs = _concordance(np.round(probabilities @ levels, _TIED), code, weight, made.fold)
    totals = pd.DataFrame(
        {
            "log_score": log_scores,
            "rps": ranked_probability_scores(probabilities, code),
            "c_index": ordered,
            "accuracy": probabilities.argmax(1) == code,
            "mae": np.abs(values[median_levels(probabilities)] - values[code]),
        },
        dtype=float,
    )
    totals[np.isnan(probabilities).any(1)] = np.nan
    if (made.upper > code).any():
        totals.iloc[:, 1:] = np.nan
    counts = pd.DataFrame(1.0, totals.index, totals.columns).assign(c_index=pairs)
    with np.errstate(invalid="ignore"):
        estimates = (weight @ totals) / (weight @ counts)
        moves = (totals - estimates * counts).mul(weight, axis=0) / (weight @ counts)
    # An observation is in a pair on either side.
    return estimates.rename("score"), moves.assign(c_index=2 * moves.c_index)


def _concordance(predicted: Floats, code: Indices, weight: Floats, fold: Indices) -> tuple[Floats, Floats]:
    """For each observation: the weight of those at other levels that are ranked rightly against it, and of them all.

    A tie counts half. Two levels first differ at one binary digit, so a pass for each digit meets every pair once.
    """
    rank = np.unique(predicted, return_inverse=True)[1]
    ordered, pairs, span = np.zeros(len(code)), np.zeros(len(code)), rank.max() + 1
    for digit in range(int(code.max()).bit_length()):
        is_higher = (code >> digit) & 1 == 1
        group = (fold * (code.max() + 1) + (code >> (digit + 1))) * span
        for own in (is_higher, ~is_higher):
            keys = (group + rank)[~own]
            order = np.argsort(keys)
            keys, running = keys[order], np.append(0, np.cumsum(weight[~own][order]))
            start, before, after, end = (
                running[np.searchsorted(keys, (group + place)[own])] for place in (0, rank, rank + 1, span)
            )
            middle = (before + after) / 2
            ordered[own] += middle - start if own is is_higher else end - middle
            pairs[own] += end - start
    return ordered, pairs
