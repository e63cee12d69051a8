"""Predictions for the rows of a frame."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from jaxord.core.likelihood import linear_predictor
from jaxord.core.many_levels import MAX_DENSE_LEVELS
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.distributions.effects import Rule
from jaxord.distributions.marginalization import level_probabilities
from jaxord.errors import InputError, require_choice, warn
from jaxord.estimands.averaging import Averaging, is_extreme, tails, with_rule
from jaxord.frames import ModelFrame
from jaxord.frames.data.columns import in_bins, is_number
from jaxord.frames.data.table import rows_of
from jaxord.frames.validation.limits import check_output
from jaxord.runtime.precision import in_double_precision
from jaxord.uncertainty.blocks import Floats, take_rows
from jaxord.uncertainty.chained import spanning
from jaxord.uncertainty.intervals import tail_shares
from jaxord.uncertainty.propagation import Resampled, Scale
from jaxord.uncertainty.rowwise import row_estimates, row_summaries, row_total
from jaxord.uncertainty.tables import as_table, crossed_index

_ROWS_IN_A_CURVE = 256
_MOST_LEVELS, _LEVEL_BINS = 11, 6


def probabilities(rule: Rule, problem: Problem, params: Params) -> Array:
    both = tails(rule, problem, params)
    return level_probabilities(both[:, 0], both[:, 1])


def _cumulative(rule: Rule, problem: Problem, params: Params) -> Array:
    return jnp.minimum(tails(rule, problem, params)[:, 0], 1)


def _odds(rule: Rule, problem: Problem, params: Params) -> Array:
    both = tails(rule, problem, params)
    return both[:, 0] / both[:, 1]


def _mean_share(rule: Rule, shares: Array, problem: Problem, params: Params) -> Array:
    return probabilities(rule, problem, params) @ shares


def _latent(rule: Rule, problem: Problem, params: Params) -> Array:
    eta = linear_predictor(problem.rows, params) + jnp.dot(rule.nodes, jnp.exp(rule.log_weights))
    return eta[:, None] + problem.rows.Z @ params.nonparallel if problem.rows.Z.shape[1] else eta


def level_scores(frame: ModelFrame) -> Floats:
    """The levels themselves if they are numbers, and otherwise 1 to K."""
    numeric = all(map(is_number, frame.levels))
    return np.array(frame.levels if numeric else range(1, len(frame.levels) + 1), float)


def pooled_levels(frame: ModelFrame) -> tuple[Floats, list[Any]]:
    """Many levels are pooled into a few runs of about equal size: their (levels, runs) indicators, and labels."""
    count = len(frame.levels)
    if count <= _MOST_LEVELS:
        return np.eye(count), list(frame.levels)
    run = pd.factorize(in_bins(pd.Series(np.arange(float(count))), frame.response.counts, _LEVEL_BINS))[0]
    labels = [f"{level:.4g}" if isinstance(level, float) else str(level) for level in frame.levels]
    ends = (np.flatnonzero(run == r)[[0, -1]] for r in range(run.max() + 1))
    return np.eye(run.max() + 1)[run], [labels[a] + f" to {labels[b]}" * bool(b > a) for a, b in ends]


def pooled_probabilities(rule: Rule, pooling: Array, problem: Problem, params: Params) -> Array:
    return probabilities(rule, problem, params) @ pooling


def predict(averaging: Averaging, new: Any, kind: str, prob: float, q: Any) -> pd.DataFrame:
    frame, uncertainty = averaging.frame, averaging.uncertainty
    scores = level_scores(frame)
    low, span = scores.min(), np.ptp(scores)
    # A mean is computed as a share of the scores' range, which keeps its interval inside that range.
    kinds: dict[str, tuple[Any, tuple[Any, ...], Scale]] = {
        "probability": (probabilities, (), "logit"),
        "cumulative": (_cumulative, (), "logit"),
        "odds": (_odds, (), "log"),
        "mean": (_mean_share, ((scores - low) / span,), "logit"),
        "latent": (_latent, (), "identity"),
    }
    require_choice("kind", kind, [*kinds, "quantile"])
    if kind == "quantile":
        return _quantiles(averaging, new, 0.5 if q is None else q, prob)
    if q is not None:
        raise InputError("q goes with kind='quantile'.")
    function, arguments, scale = kinds[kind]
    uncertainty = spanning(uncertainty) if kind == "mean" else uncertainty

    def compute(rule: Rule, problem: Problem) -> Floats:
        summarize = partial(uncertainty.summarize, scale=scale, prob=prob)
        return row_summaries(uncertainty, with_rule(function, rule, *arguments), problem, summarize, cells)

    cells = 1 if kind == "latent" and len(scores) > MAX_DENSE_LEVELS else len(scores)
    width = 4 * (1 if kind == "mean" or (kind == "latent" and not frame.varies.any()) else len(frame.levels))
    rows, summary = _for_each_row(averaging, new, compute, width)
    if kind == "mean":
        summary = summary * span + [low, 0, low, low]
    if summary.ndim == 2:
        return as_table(summary, rows.to_flat_index().rename("row"))
    inner = ("level", frame.levels) if kind == "probability" else ("cutpoint", frame.cutpoints)
    return as_table(summary, crossed_index(rows, *inner))


def _quantiles(averaging: Averaging, new: Any, q: Any, prob: float) -> pd.DataFrame:
    """The q quantile is at or below a level just if the level's cumulative probability is q or more."""
    frame, uncertainty, wanted = averaging.frame, averaging.uncertainty, np.atleast_1d(q)
    if wanted.ndim > 1 or wanted.dtype.kind != "f" or not (wanted.size and ((wanted > 0) & (wanted < 1)).all()):
        raise InputError(f"q must be one or more numbers between 0 and 1, such as 0.5, not {q!r}.")
    scores = level_scores(frame)

    def summarize(cumulative: Floats) -> Floats:
        at_or_below = np.stack([uncertainty.chance_above(cumulative, level) for level in wanted], 1)
        mass = np.diff(np.maximum.accumulate(at_or_below, -1), prepend=0, append=1)
        sd = np.sqrt((mass * np.square(scores - (mass @ scores)[..., None])).sum(-1))
        middle, lower, upper = ((mass.cumsum(-1)[..., :-1] < share).sum(-1) for share in (0.5, *tail_shares(prob)))
        if isinstance(uncertainty, Resampled):
            middle = (cumulative[:, None, :, 0] < wanted[:, None]).sum(-1)
        # Codes count from one here, since a zero would pass for a probability that has underflowed.
        return np.where(np.isnan(sd[..., None]), np.nan, 1 + np.stack([middle, sd, lower, upper], -1))

    def compute(rule: Rule, problem: Problem) -> Floats:
        return row_summaries(uncertainty, with_rule(_cumulative, rule), problem, summarize, len(scores))

    rows, summary = _for_each_row(averaging, new, compute, 4 * len(wanted))
    index = crossed_index(rows, "q", wanted) if np.ndim(q) else rows.to_flat_index().rename("row")
    table = as_table(summary - 1, index)
    codes = {name: table[name].fillna(-1).to_numpy(int) for name in ("estimate", "lower", "upper")}
    level = pd.Categorical.from_codes(codes["estimate"], pd.Index(frame.levels), ordered=True)
    return table.assign(**{name: np.append(scores, np.nan)[code] for name, code in codes.items()}, level=level)


def predict_proba(averaging: Averaging, new: Any) -> pd.DataFrame:
    def compute(rule: Rule, problem: Problem) -> Floats:
        return row_estimates(averaging.uncertainty, with_rule(probabilities, rule), problem)

    rows, values = _for_each_row(averaging, new, compute, len(averaging.frame.levels))
    return pd.DataFrame(values, index=rows, columns=pd.Index(averaging.frame.levels, name="level"))


def _for_each_row(
    averaging: Averaging, new: Any, compute: Callable[[Rule, Problem], Floats], width: int
) -> tuple[pd.Index, Floats]:
    data = averaging.frame.rows_to_predict(new)
    check_output(len(data) * width, "Predict fewer rows at a time.")
    distinct, which = averaging.problem(data)
    usual, far = (averaging.rule(distinct, far) for far in (False, True))
    values = compute(usual, distinct)
    if len(far.nodes) > len(usual.nodes):
        again = np.flatnonzero(is_extreme(values).reshape(len(values), -1).any(1))
        if len(again):
            values[again] = compute(far, take_rows(distinct, again, len(again)))
    values = values[which]
    if distinct.can_cross and (crossing := np.isnan(values).reshape(len(data), -1).any(1)).any():
        warn_of_crossing(f"in {rows_of(data, crossing)}")
    return data.index, values


def warn_of_crossing(where: str) -> None:
    warn(
        f"The nonparallel curves cross {where}, at the estimate or in some draws. A level's probability would "
        "be negative there, so the result is NaN. A sequential model cannot cross."
    )


@in_double_precision
def curves(averaging: Averaging, variable: str, values: Any, pooling: Floats, prob: float) -> Floats:
    """(values, levels, 4): each pooled level's probability with `variable` set, averaged over the data's rows.

    It serves figures, so a systematic sample of the rows and of the draws stands in for many.
    """
    weights = averaging.frame.row_weights
    rows = np.flatnonzero(weights)
    if len(rows) > _ROWS_IN_A_CURVE:
        marks = (np.arange(_ROWS_IN_A_CURVE) + 0.5) / _ROWS_IN_A_CURVE * weights.sum()
        rows, weights = np.searchsorted(np.cumsum(weights), marks), np.ones(len(weights))
    uncertainty, data, inputs = averaging.uncertainty.thinned(1000), averaging.frame.data.iloc[rows], []
    for value in values:
        problem = averaging.problem(data.assign(**{variable: value}), weights[rows] / weights[rows].sum())[0]
        inputs.append(
            row_total(uncertainty, with_rule(pooled_probabilities, averaging.rule(problem), pooling), problem)
        )
    return uncertainty.summarize(np.stack(inputs), "logit", prob)
