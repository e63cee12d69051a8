"""Leave-one-out cross-validation, one unit at a time, without refitting.

p(y_i | the other units) is the mean of p(y_i | draw) under the importance weights 1 / p(y_i | draw), whose tail is
smoothed (Vehtari, Gelman and Gabry, 2017).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from jax.tree_util import Partial

from jaxord.checks.pareto import reliable_shape, smooth
from jaxord.core.groups import lies_within
from jaxord.core.likelihood import cells_per_row, row_log_probs
from jaxord.core.many_levels import MAX_DENSE_LEVELS, require_few_levels
from jaxord.core.rows import are_whole
from jaxord.errors import InputError, listing, warn
from jaxord.frames import ModelFrame
from jaxord.inference.mixed.holdout import Units, unit_log_likelihoods
from jaxord.report.display import Described, Description
from jaxord.runtime.progress import tracked
from jaxord.runtime.threads import on_all_cores
from jaxord.uncertainty.blocks import Floats, UnitBlock, take_rows, whole_units, with_own_groups
from jaxord.uncertainty.diagnostics import relative_efficiency
from jaxord.uncertainty.interpolation import MOST_ROUNDING, SINGLE_ROUNDING
from jaxord.uncertainty.propagation import Draws
from jaxord.uncertainty.rowwise import at_own_levels, row_summaries

_LEAST_DRAWS = 100
_MANY_EVALUATIONS = 1 << 20
"""Rows x draws, at each of which a group's effects are integrated out."""
Scorer = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False, repr=False)
class Loo(Described):
    """The result of `Fit.loo`.

    Attributes:
        elpd: expected log predictive density, by Pareto-smoothed importance sampling.
        se: its standard error.
        p_loo: the effective number of parameters.
        lpml: the sum of log CPO: the same quantity by plain importance sampling.
        pointwise: per unit of each observation, or per group: `elpd`, `p_loo`, `cpo`, `log_cpo`, `pareto_k`; and its
            `weight`.
    """

    elpd: float
    se: float
    p_loo: float
    lpml: float
    pointwise: pd.DataFrame

    def _describe(self) -> Description:
        facts = {
            "elpd": f"{self.elpd:.2f} (se {self.se:.2f})",
            "p_loo": f"{self.p_loo:.2f}",
            "LPML": f"{self.lpml:.2f}",
        }
        unit = self.pointwise.index.names[0]
        return Description(
            f"Leave one {'unit' if unit == 'row' else unit} out",
            facts | {"largest Pareto k": f"{self.pointwise.pareto_k.max():.2f}"},
        )


def leave_one_out(frame: ModelFrame, draws: Draws, unit: str | None) -> Loo:
    draws = draws.joint
    if len(draws.points) < _LEAST_DRAWS:
        raise InputError(f"LOO needs at least {_LEAST_DRAWS} draws, and this fit has {len(draws.points)}.")
    scorer = partial(smooth, efficiency=relative_efficiency(draws.flat))
    if unit is not None:
        require_few_levels(frame.problem, "Leaving out whole groups", "Leave `unit` out, or round the response.")
        return _leave_groups_out(frame, draws, scorer, unit)
    weights = frame.response.weight
    if not are_whole(weights):
        raise InputError("LOO leaves out one unit at a time, so the weights must be whole numbers.")
    problem, which = frame.merged
    if problem.num_levels > MAX_DENSE_LEVELS:
        values = at_own_levels(draws, row_log_probs, problem, scorer)[which]
    else:
        width = 2 * cells_per_row(problem)  # smoothing makes a copy
        values = row_summaries(draws, row_log_probs, problem, scorer, width)[which]
    return _assemble(values[weights > 0], weights[weights > 0], frame.observations[weights > 0], len(draws.points))


def _leave_groups_out(frame: ModelFrame, draws: Draws, scorer: Scorer, unit: str) -> Loo:
    problem, (codes, labels) = frame.problem, frame.units_by(unit)
    inside = [f for f, inner in enumerate(problem.rows.codes) if lies_within(inner, codes)]
    own = tuple(sorted(inside, key=lambda f: -problem.factors[f].size))
    if len(own) > 2 or (len(own) == 2 and not lies_within(*(problem.rows.codes[f] for f in own))):
        names = listing(frame.groupings[f].name for f in own)
        raise InputError(
            f"Leaving out a '{unit}' integrates over one factor, or two nested ones, but it holds {names}."
        )

    sizes = np.bincount(codes, frame.response.weight, len(labels)).astype(float)
    dtype = _precision(sizes, problem.num_rows * len(draws.points))

    def score(block: UnitBlock) -> tuple[Any, Floats]:
        rows, size, (count, *groups) = block
        present, renumbered = np.unique(codes[rows], return_inverse=True)
        units = Units(np.pad(renumbered, (0, size - len(rows)), mode="edge"), count, own, dtype)
        part, points = with_own_groups(take_rows(problem, rows, size), draws.points, groups)
        log_lik = Draws(points[None]).propagate(Partial(unit_log_likelihoods, units), part)
        return present, scorer(log_lik[: len(present)])

    values, blocks = np.full((len(labels), 4), np.nan), whole_units(codes, problem.rows.codes)
    for present, scores in tracked(on_all_cores(score, blocks), len(blocks)):
        values[present] = scores
    used = sizes > 0
    return _assemble(values[used], np.ones(used.sum()), pd.Index(labels, name=unit)[used], len(draws.points))


def _precision(sizes: Floats, evaluations: int) -> str:
    """Single, if the job is long and rounding is lost in the spread of each unit's log-likelihood over the draws.

    For n of N observations, the first is about n roundings and the second at least sqrt(n / N).
    """
    rounding = SINGLE_ROUNDING * np.sqrt(sizes.max() * sizes.sum())
    return "float32" if evaluations >= _MANY_EVALUATIONS and rounding < MOST_ROUNDING else "float64"


def _assemble(values: Floats, weights: Floats, index: pd.Index, draws: int) -> Loo:
    pointwise = pd.DataFrame(values, index, ["elpd", "p_loo", "log_cpo", "pareto_k"])
    pointwise.insert(2, "cpo", np.exp(pointwise.log_cpo))
    pointwise["weight"] = weights
    if len(unreliable := pointwise[~(pointwise.pareto_k <= (limit := reliable_shape(draws)))]):
        warn(
            f"LOO is unreliable for {index.names[0]} {listing(unreliable.index)}: Pareto k is up to "
            f"{unreliable.pareto_k.max():.2f}, above {limit:.2g}. The fit leans heavily on those "
            "observations; check them, or refit without each to score it."
        )
    elpd, p_loo, lpml = (float(weights @ pointwise[name]) for name in ("elpd", "p_loo", "log_cpo"))
    return Loo(elpd, standard_error(pointwise.elpd.to_numpy(), weights), p_loo, lpml, pointwise)


def standard_error(values: Floats, weights: Floats) -> float:
    """Of the weighted sum, each value standing for `weights` independent units."""
    return float(np.sqrt(weights @ np.square(values - np.average(values, weights=weights))))
