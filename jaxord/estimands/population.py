"""The distribution of the response in some rows taken together, once their predictors have been set."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jax import Array
from scipy.special import logit

from jaxord.core.likelihood import in_noise_units
from jaxord.core.many_levels import require_few_levels
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.distributions.effects import Rule, padded_alike
from jaxord.distributions.ordinal import look_up
from jaxord.errors import InputError
from jaxord.estimands.averaging import Averaging, is_extreme, latent_means, tails, with_rule
from jaxord.estimands.measures import quantile_scores
from jaxord.estimands.settings import Block, Settings
from jaxord.fitting.clusters import outermost_factor
from jaxord.frames import ModelFrame
from jaxord.frames.validation.limits import check_output
from jaxord.runtime.progress import step
from jaxord.uncertainty.blocks import Floats, Indices
from jaxord.uncertainty.propagation import Asymptotic, Draws, Quantity, Resampled, Simulated, Uncertainty
from jaxord.uncertainty.rowwise import row_total
from jaxord.uncertainty.sampled_rows import SampledRows

_SIMULATIONS = 2000


class Sample(NamedTuple):
    """How the data's rows were drawn from a population."""

    rows: SampledRows
    units: Indices
    """Of each row."""

    @staticmethod
    def of(averaging: Averaging, settings: Settings, population: bool | str) -> "Sample | None":
        if not population:
            return None
        if settings.over == "grid":
            raise InputError("A balanced grid is no sample, so population=True goes with over='data'.")
        frame, uncertainty = averaging.frame, averaging.uncertainty
        require_few_levels(frame.problem, "population=True")
        if frame.survey is None:
            units, sizes = _units(averaging, settings, population)
            rows = SampledRows(uncertainty, sizes, partial(_independent_deviations, sizes))
        elif isinstance(population, str):
            raise InputError("A Survey's design says how its rows were sampled, so write population=True.")
        else:
            units, sizes = frame.survey.cluster.astype(np.intp), np.ones(len(frame.survey.stratum))
            rows = SampledRows(uncertainty, sizes, frame.survey.deviations)
        if isinstance(uncertainty, Asymptotic):
            check_output(8 * len(sizes) * len(frame.levels), "Leave population=True out, or bin the response.")
        return Sample(rows, units)


def _independent_deviations(sizes: Floats, totals: Floats) -> Floats:
    """With the factor n / (n - 1) for n units."""
    return np.asarray(totals * np.sqrt(sizes.sum() / max(sizes.sum() - 1, 1) / sizes)[:, None])


def _units(averaging: Averaging, settings: Settings, population: bool | str) -> tuple[Indices, Floats]:
    """Whole clusters if the rows depend on one another, and otherwise sets of alike rows with their counts."""
    frame = averaging.frame
    cluster = population if isinstance(population, str) else outermost_factor(frame)
    if cluster is not None:
        units = np.zeros(len(frame.data), np.intp)
        units[frame.response.row] = frame.units_by(cluster)[0]
        return units, np.ones(units.max() + 1)
    if frame.groupings or _has_clusters(frame, averaging.uncertainty):
        raise InputError("These rows are not independent. Name the column of what was sampled, as population='id'.")
    columns = list(dict.fromkeys([*frame.predictors, *settings.by]))
    alike = frame.data.groupby(columns, observed=True, dropna=False).ngroup() if columns else [0] * len(frame.data)
    units = np.asarray(alike, np.intp)
    sizes = np.bincount(units, frame.row_weights)
    return units, np.where(sizes > 0, sizes, 1)


def _has_clusters(frame: ModelFrame, uncertainty: Uncertainty) -> bool:
    """Errors from clusters have fewer degrees of freedom than those from units would."""
    df = getattr(uncertainty, "df", None)
    return df is not None and df < frame.units - 1 - frame.problem.num_slopes


@dataclass(frozen=True, eq=False)
class Population:
    averaging: Averaging
    block: Block
    data: pd.DataFrame
    """The block's rows, with any further predictor set."""
    sample: Sample | None

    @property
    def sides(self) -> Floats:
        """(2, cutpoints, ...): P(Y <= k) and P(Y > k)."""
        return self._integrated[0]

    @cached_property
    def probed(self) -> list[Floats]:
        """`sides` at a few hard draws, by its own rule and then by those that its error is judged by."""
        rules = self._integrated[1]
        if len(rules) == 1 or self.averaging.effects == "fitted":
            return []
        probes = self.averaging.uncertainty.extremes(self.averaging.frame.problem)
        with step(0):
            return [row_total(probes, with_rule(tails, rule), self._distinct[0]) for rule in padded_alike(rules)]

    @cached_property
    def log_odds(self) -> Floats:
        """Of being above each cutpoint: the mean of the rows' own, with no random effect."""
        plain = Averaging.of(self.averaging.frame, self.averaging.uncertainty, "zero")
        sample = self.sample and self.sample._replace(rows=self.sample.rows.at(plain.uncertainty))
        with step(0):
            return Population(plain, self.block, self.data, sample)._average(_log_odds)

    @cached_property
    def latent(self) -> Floats:
        return self._average(with_rule(latent_means, self.averaging.rule(self._distinct[0])))

    def quantiles(self, shares: Floats) -> Floats:
        """(shares, ...), as `on_levels` propagates them."""
        uncertainty, below = self.averaging.uncertainty, self.sides[0]
        if isinstance(uncertainty, Asymptotic):
            check_output(max(below.shape) * _SIMULATIONS, "Round the response.")
            value, errors = below[:, :1], uncertainty.simulated_errors(below, _SIMULATIONS)
            with np.errstate(all="ignore"):
                moves = np.nan_to_num(errors / (value * self.sides[1][:, :1]), posinf=0, neginf=0)
            below, shares = logit(np.minimum(value, 1)) + np.insert(moves, 0, 0, 1), logit(shares)
        return quantile_scores(self.averaging.frame, below, shares)

    @cached_property
    def _integrated(self) -> tuple[Floats, list[Rule]]:
        for far in (False, True):
            rules = self.averaging.rules_to_compare(self._distinct[0], far)
            sides = self._average(with_rule(tails, rules[0]))
            if self.averaging.effects in ("zero", "fitted") or not is_extreme(sides[..., 0]).any():
                break
        return sides, rules

    @cached_property
    def _distinct(self) -> tuple[Problem, Any]:
        return self.averaging.problem(self.data, self.block.weights)

    def _average(self, quantity: Quantity) -> Floats:
        problem, which = self._distinct
        if self.sample is None:
            return row_total(self.averaging.uncertainty, quantity, problem)
        return self.sample.rows.average(
            quantity, problem, which, self.sample.units[self.block.rows], self.block.weights
        )


def on_levels(uncertainty: Uncertainty) -> Draws:
    """A quantile moves in steps, which the delta method cannot follow, so the errors of an estimate are simulated."""
    if isinstance(uncertainty, Asymptotic):
        return Simulated.of(_SIMULATIONS)
    return (
        Simulated.of(len(uncertainty.points) - 1, uncertainty.df) if isinstance(uncertainty, Resampled) else uncertainty
    )


def _log_odds(problem: Problem, params: Params) -> Array:
    family, link = look_up(problem.family, problem.link)
    eta, cuts, _ = in_noise_units(problem.rows, params)
    if family.ordered and link.logistic:
        return eta[:, None] - cuts
    below, above = family.log_tails(link, eta, cuts)
    return above - below
