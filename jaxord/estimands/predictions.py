"""Predictions for the rows of a frame."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from jax import Array

from jaxord.core.many_levels import MAX_DENSE_LEVELS
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.distributions.effects import Rule
from jaxord.distributions.marginalization import level_probabilities
from jaxord.estimands import measures
from jaxord.estimands.averaging import Averaging, is_extreme, latent_means, tails, warn_of_crossing, with_rule
from jaxord.estimands.estimate import Estimate, in_units, require_draws
from jaxord.estimands.measures import Measure, level_scores
from jaxord.frames import ModelFrame
from jaxord.frames.data.columns import in_bins
from jaxord.frames.data.table import rows_of
from jaxord.frames.validation.limits import check_output
from jaxord.runtime.precision import in_double_precision
from jaxord.runtime.progress import tracked
from jaxord.uncertainty.blocks import Floats, take_rows
from jaxord.uncertainty.chained import spanning
from jaxord.uncertainty.imputation import pooled, pooled_quantities
from jaxord.uncertainty.intervals import tail_shares
from jaxord.uncertainty.propagation import Resampled, Uncertainty
from jaxord.uncertainty.rowwise import row_estimates, row_summaries, row_total
from jaxord.uncertainty.tables import as_table, crossed_index

_Summarize = Callable[[Uncertainty, Floats], Floats]

_POOLED_CELLS = 1 << 24
_ROWS_IN_A_CURVE = 256
_MOST_LEVELS, _LEVEL_BINS = 11, 6


def probabilities(rule: Rule, problem: Problem, params: Params) -> Array:
    both = tails(rule, problem, params)
    return level_probabilities(both[:, 0], both[:, 1])


def _measured(rule: Rule, function: Callable[[Array], Array], problem: Problem, params: Params) -> Array:
    return function(tails(rule, problem, params))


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


def predict(parts: Sequence[Averaging], new: Any, kind: str, prob: float, q: Any, values: Any) -> pd.DataFrame:
    """From one fit, or from one for each imputed data set."""
    frame = parts[0].frame
    measure = measures.of_one(frame, kind, q, values)
    if kind == "quantile":
        return _quantiles(parts, new, measure, measures.shares(q), prob)

    def summarize(uncertainty: Uncertainty, propagated: Floats) -> Floats:
        return uncertainty.summarize(propagated, measure.scale, prob)

    rows, summary = _summaries(parts, new, measure, summarize, 4 * _width(measure))
    return as_table(in_units(summary, measure.bounds), _index(rows, measure))


def predicted_draws(parts: Sequence[Averaging], new: Any, kind: str, q: Any, values: Any) -> pd.DataFrame:
    frame, uncertainty = parts[0].frame, _of_parameters(parts)
    require_draws(uncertainty)
    measure = measures.of_one(frame, kind, q, values)

    def kept(_: Uncertainty, propagated: Floats) -> Floats:
        return measures.quantile_scores(frame, propagated, measures.shares(q)) if kind == "quantile" else propagated

    computed = measures.of_one(frame, "cumulative") if kind == "quantile" else measure
    rows, draws = _summaries(parts, new, computed, kept, len(uncertainty.points) * _width(measure))
    return Estimate(
        uncertainty, draws.reshape(-1, draws.shape[-1]), _index(rows, measure), bounds=measure.bounds
    ).draws()


def _width(measure: Measure) -> int:
    return 1 if measure.labels is None else len(measure.labels)


def _index(rows: pd.Index, measure: Measure) -> pd.Index:
    if measure.labels is None:
        return rows.to_flat_index().rename("row")
    return crossed_index(rows, str(measure.labels.name), measure.labels)


def _of_parameters(parts: Sequence[Averaging]) -> Uncertainty:
    """Enough to summarise by."""
    return parts[0].uncertainty if len(parts) == 1 else pooled([part.uncertainty.head(1) for part in parts])


def _quantiles(parts: Sequence[Averaging], new: Any, measure: Measure, wanted: Floats, prob: float) -> pd.DataFrame:
    """The q quantile is at or below a level just if the level's cumulative probability is q or more."""
    frame = parts[0].frame
    scores = level_scores(frame)

    def summarize(uncertainty: Uncertainty, cumulative: Floats) -> Floats:
        at_or_below = np.stack([uncertainty.chance_above(cumulative, level) for level in wanted], 1)
        mass = np.diff(np.maximum.accumulate(at_or_below, -1), prepend=0, append=1)
        sd = np.sqrt((mass * np.square(scores - (mass @ scores)[..., None])).sum(-1))
        middle, lower, upper = ((mass.cumsum(-1)[..., :-1] < share).sum(-1) for share in (0.5, *tail_shares(prob)))
        if isinstance(uncertainty, Resampled):
            middle = (cumulative[:, None, :, 0] < wanted[:, None]).sum(-1)
        # Codes count from one here, since a zero would pass for a probability that has underflowed.
        return np.where(np.isnan(sd[..., None]), np.nan, 1 + np.stack([middle, sd, lower, upper], -1))

    rows, summary = _summaries(parts, new, measures.of_one(frame, "cumulative"), summarize, 4 * len(wanted))
    table = as_table(summary - 1, _index(rows, measure))
    codes = {name: table[name].fillna(-1).to_numpy(int) for name in ("estimate", "lower", "upper")}
    level = pd.Categorical.from_codes(codes["estimate"], pd.Index(frame.levels), ordered=True)
    return table.assign(**{name: np.append(scores, np.nan)[code] for name, code in codes.items()}, level=level)


def _summaries(
    parts: Sequence[Averaging], new: Any, measure: Measure, summarize: _Summarize, width: int
) -> tuple[pd.Index, Floats]:
    """`summarize` of each row's measure, which leaves `width` values."""
    data = [part.frame.rows_to_predict(new) for part in parts]
    check_output(len(data[0]) * width, "Predict fewer rows at a time.")
    if len(parts) == 1:
        return data[0].index, _summaries_of_one(parts[0], data[0], measure, summarize)

    # Imputed rows differ from one data set to the next, so each fit predicts its own before they are pooled.
    uncertainties, together, pieces = [part.uncertainty for part in parts], _of_parameters(parts), []
    size = max(_POOLED_CELLS // (_width(measure) * sum(len(each.points) for each in uncertainties)), 1)
    for start in tracked(range(0, len(data[0]), size)):
        own = [
            _summaries_of_one(part, rows.iloc[start : start + size], measure, lambda _, propagated: propagated)
            for part, rows in tracked(list(zip(parts, data, strict=True)))
        ]
        pieces.append(summarize(together, pooled_quantities(uncertainties, own, measure.scale)))
    return data[0].index, np.concatenate(pieces)


def _summaries_of_one(averaging: Averaging, data: pd.DataFrame, measure: Measure, summarize: _Summarize) -> Floats:
    uncertainty, levels, is_latent = averaging.uncertainty, len(averaging.frame.levels), measure.function is None
    if measure.labels is None and not is_latent:
        uncertainty = spanning(uncertainty)
    cells = 1 if is_latent and levels > MAX_DENSE_LEVELS else levels

    def compute(rule: Rule, problem: Problem) -> Floats:
        quantity = with_rule(latent_means, rule) if is_latent else with_rule(_measured, rule, measure.function)
        return row_summaries(uncertainty, quantity, problem, partial(summarize, uncertainty), cells)

    return _for_each_row(averaging, data, compute)


def predict_proba(averaging: Averaging, new: Any) -> pd.DataFrame:
    def compute(rule: Rule, problem: Problem) -> Floats:
        return row_estimates(averaging.uncertainty, with_rule(probabilities, rule), problem)

    data, levels = averaging.frame.rows_to_predict(new), pd.Index(averaging.frame.levels, name="level")
    check_output(len(data) * len(levels), "Predict fewer rows at a time.")
    return pd.DataFrame(_for_each_row(averaging, data, compute), index=data.index, columns=levels)


def _for_each_row(averaging: Averaging, data: pd.DataFrame, compute: Callable[[Rule, Problem], Floats]) -> Floats:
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
    return np.asarray(values)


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
