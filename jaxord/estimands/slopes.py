"""The derivative of each level's probability in one predictor, averaged over the rows."""

from typing import Any

import jax
import numpy as np
import pandas as pd
from jax import Array

from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.distributions.effects import Rule
from jaxord.errors import InputError
from jaxord.estimands.averaging import Averaging, warn_of_crossing, with_rule
from jaxord.estimands.estimate import Estimate, caption, labelled
from jaxord.estimands.predictions import probabilities
from jaxord.estimands.settings import Settings
from jaxord.uncertainty.blocks import Floats, map_blocks, take_rows
from jaxord.uncertainty.propagation import Uncertainty
from jaxord.uncertainty.rowwise import cells_in_a_total, row_totals


def slopes(averaging: Averaging, variable: str, *, at: Any, by: Any, over: str) -> Estimate:
    frame = averaging.frame
    if not frame.is_continuous(variable):
        raise InputError(f"'{variable}' is not continuous, so it has no slope; use contrast.")
    settings = Settings.of(frame, None, at, by, over)
    results = {block.key: _average_slopes(averaging, variable, block.data, block.weights) for block in settings}
    propagated = np.vstack(list(results.values()))
    if frame.problem.can_cross and np.isnan(propagated).any():
        warn_of_crossing("at those values")
    index = labelled(list(results), settings.names, pd.Index(frame.levels, name="level"))
    estimand = f"change in probability per unit of {variable}, {averaging.estimand}"
    about = {"caption": caption(f"{estimand}; {settings.in_words}")}
    return Estimate(averaging.uncertainty, propagated, index, "identity", estimand, about)


def _average_slopes(averaging: Averaging, variable: str, data: pd.DataFrame, weights: Floats) -> Floats:
    """By the chain rule: the design's derivative in the variable, then the probabilities' in the design."""
    frame, uncertainty = averaging.frame, averaging.uncertainty
    fitted = [name for each in frame.groupings for name in each.columns] * (averaging.effects == "fitted")
    which = data.groupby(list(dict.fromkeys(frame.predictors + fitted)), observed=True).ngroup().to_numpy()
    data, weights = data.iloc[np.unique(which, return_index=True)[1]], np.bincount(which, weights).astype(float)
    problem = frame.at(data, weights, **averaging.random_parts)
    tangent, rule = frame.at(data, weights, **averaging.random_parts, slope_in=variable), averaging.rule(problem)

    moves = tangent.rows
    if any(np.any(part) for part in (moves.Z, moves.W, *moves.designs)):
        return _through_every_part(uncertainty, rule, problem, tangent)
    return _through_eta(uncertainty, rule, problem, tangent)


def _through_eta(uncertainty: Uncertainty, rule: Rule, problem: Problem, tangent: Problem) -> Floats:
    """Each column that moves weights the rows' derivatives in eta, which can be interpolated."""
    moving = np.flatnonzero(np.any(tangent.X, 0))
    weights = np.vstack([tangent.rows.offset, tangent.X.T[moving]]) * np.asarray(problem.weights)
    totals = row_totals(uncertainty, with_rule(_slopes_in_eta, rule), problem, weights)
    coef = uncertainty.points.T[problem.layout.positions("coef")[moving]]
    return uncertainty.apply(_combined, totals, coef)


def _slopes_in_eta(rule: Rule, problem: Problem, params: Params) -> Array:
    def at(shift: Array) -> Array:
        return probabilities(rule, problem.with_rows(offset=problem.rows.offset + shift), params)

    derivatives: Array = jax.jacfwd(at)(0.0)
    return derivatives


def _combined(totals: Array, coef: Array) -> Array:
    """The offset's total comes first."""
    return totals[..., 0, :] + (coef[..., None] * totals[..., 1:, :]).sum(-2)


def _through_every_part(uncertainty: Uncertainty, rule: Rule, problem: Problem, tangent: Problem) -> Floats:
    def of_block(block: Problem, rows: slice) -> Floats:
        along = _moving_parts(take_rows(tangent, rows, block.num_rows))
        return uncertainty.propagate(with_rule(_total_slopes, rule, along), block)

    return np.asarray(sum(map_blocks(of_block, problem, cells_in_a_total(uncertainty, problem))))


def _moving_parts(problem: Problem) -> dict[str, Any]:
    return {name: getattr(problem.rows, name) for name in ("X", "Z", "W", "offset", "designs")}


def _total_slopes(rule: Rule, along: dict[str, Any], problem: Problem, params: Params) -> Array:
    def at(parts: dict[str, Any]) -> Array:
        return probabilities(rule, problem.with_rows(**parts), params)

    total: Array = jax.jvp(at, (_moving_parts(problem),), (along,))[1].T @ problem.weights
    return total
