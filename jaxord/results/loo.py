"""Leave-one-out cross-validation, one unit at a time, without refitting."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import pandas as pd
from jax import Array

from jaxord.core.compilation import compiled
from jaxord.core.likelihood import cells_per_row, row_log_probs
from jaxord.core.mixed.holdout import unit_log_likelihoods
from jaxord.core.problem import Problem
from jaxord.errors import InputError, listing, warn
from jaxord.frames import ModelFrame
from jaxord.frames.grouping import lies_within
from jaxord.results.display import Described, Description
from jaxord.results.pareto import smooth
from jaxord.results.uncertainty import Draws, Floats, by_row

_BLOCK_CELLS = 1 << 17
_LEAST_DRAWS = 100
_UNRELIABLE_K = 0.7


@dataclass(frozen=True, eq=False, repr=False)
class Loo(Described):
    elpd: float
    """Expected log predictive density, by Pareto-smoothed importance sampling."""
    se: float
    p_loo: float
    lpml: float
    """The sum of log CPO: the same quantity by plain importance sampling."""
    pointwise: pd.DataFrame
    """Per unit of each observation, or per group: `elpd`, `p_loo`, `cpo`, `log_cpo`, `pareto_k`; and its `weight`."""

    def describe(self) -> Description:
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
    if unit is not None:
        return _leave_groups_out(frame, draws, unit)
    weights = frame.response.weight
    if (weights != np.round(weights)).any():
        raise InputError("LOO leaves out one unit at a time, so the weights must be whole numbers.")
    problem, which = frame.merged
    values = _pointwise(problem, draws)[which]
    return assemble(values[weights > 0], weights[weights > 0], frame.observations[weights > 0])


def _leave_groups_out(frame: ModelFrame, draws: Draws, unit: str) -> Loo:
    problem, (codes, labels) = frame.problem, frame.units_by(unit)
    inside = [f for f, inner in enumerate(problem.rows.codes) if lies_within(inner, codes)]
    own = tuple(sorted(inside, key=lambda f: -problem.factors[f].size))
    if len(own) > 2 or (len(own) == 2 and not lies_within(*(problem.rows.codes[f] for f in own))):
        names = listing(frame.groupings[f].name for f in own)
        raise InputError(
            f"Leaving out a '{unit}' integrates over one factor, or two nested ones, but it holds {names}."
        )

    size = min(max(_BLOCK_CELLS // (problem.num_rows * cells_per_row(problem)), 1), 250)
    points = np.pad(draws.points, [(0, -len(draws.points) % size), (0, 0)], mode="edge")
    parts = [
        _unit_log_likelihoods(problem, codes, part, own, len(labels)) for part in np.split(points, len(points) // size)
    ]
    log_lik = np.concatenate(parts)[: len(draws.points)].T
    used = np.bincount(codes, frame.response.weight, len(labels)) > 0
    return assemble(smooth(log_lik[used]), np.ones(used.sum()), pd.Index(labels, name=unit)[used])


@compiled("own", "units")
def _unit_log_likelihoods(problem: Problem, codes: Any, points: Any, own: tuple[int, ...], units: int) -> Array:
    return jax.vmap(lambda flat: unit_log_likelihoods(own, units, codes, problem, problem.unflatten(flat)))(points)


def assemble(values: Floats, weights: Floats, index: pd.Index) -> Loo:
    pointwise = pd.DataFrame(values, index, ["elpd", "p_loo", "log_cpo", "pareto_k"])
    pointwise.insert(2, "cpo", np.exp(pointwise.log_cpo))
    pointwise["weight"] = weights
    if len(unreliable := pointwise[~(pointwise.pareto_k <= _UNRELIABLE_K)]):
        warn(
            f"LOO is unreliable for {index.names[0]} {listing(unreliable.index)}: Pareto k is up to "
            f"{unreliable.pareto_k.max():.2f}, above {_UNRELIABLE_K}. The fit leans heavily on those "
            "observations; check them, or refit without each to score it."
        )
    elpd, p_loo, lpml = (float(weights @ pointwise[name]) for name in ("elpd", "p_loo", "log_cpo"))
    return Loo(elpd, standard_error(pointwise.elpd.to_numpy(), weights), p_loo, lpml, pointwise)


def standard_error(values: Floats, weights: Floats) -> float:
    """Of the weighted sum, each value standing for `weights` independent units."""
    return float(np.sqrt(weights @ np.square(values - np.average(values, weights=weights))))


def _pointwise(problem: Problem, draws: Draws) -> Floats:
    cells = len(draws.points) * cells_per_row(problem)
    return by_row(lambda block: smooth(draws.spread(row_log_probs, block)), problem, cells)
