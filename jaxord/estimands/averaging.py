"""What a result does with the random effects: integrates them out, sets them to zero, or uses those fitted."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from numpy.typing import NDArray

from jaxord.core.covariance import covariances
from jaxord.core.likelihood import effects_by_cut, in_noise_units, linear_predictor, row_scales
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.distributions import effects as distributions
from jaxord.distributions.effects import WHOLE_REACH, Rule, normal_grid, point_masses
from jaxord.distributions.marginalization import in_whole_runs, marginal_tails
from jaxord.distributions.numerics import safe_sqrt
from jaxord.errors import InputError, require_choice, warn
from jaxord.frames import ModelFrame
from jaxord.frames.merging import merge_rows
from jaxord.runtime.progress import step
from jaxord.runtime.tracing import evolve
from jaxord.uncertainty.blocks import Floats, by_row
from jaxord.uncertainty.propagation import Quantity, Uncertainty

NO_EFFECT = Rule(np.zeros(1), np.zeros(1))
# A grid of this many SDs leaves out a mass of 1e-15: enough while no probability is below `_SMALL`.
_USUAL_REACH, _SMALL = 8.0, 1e-9
_BATCHES = 10


def tails(rule: Rule, problem: Problem, params: Params) -> Array:
    """(rows, 2, cutpoints): P(Y <= k) and P(Y > k). They are NaN in a row whose curves cross."""
    eta, cuts, scale = in_noise_units(problem.rows, params)
    sd = jnp.asarray(1 / scale)
    if problem.rows.designs and not params.effects:
        variance = relative_variances(problem, params)
        sd = safe_sqrt(variance)
        if has_closed_form(problem):
            total = jnp.sqrt(1 + variance)
            eta, cuts = eta / total, cuts / total[:, None]
    both = jnp.stack(marginal_tails(eta, cuts, sd, rule, problem.family, problem.link), 1)
    return jnp.where((jnp.diff(cuts) >= 0).all(-1)[:, None, None], both, jnp.nan) if problem.can_cross else both


def latent_means(rule: Rule, problem: Problem, params: Params) -> Array:
    """Each row's linear predictor, with the effect at its mean; by cutpoint if there are nonparallel terms."""
    eta = linear_predictor(problem.rows, params) + jnp.dot(rule.nodes, jnp.exp(rule.log_weights))
    return eta[:, None] + problem.rows.Z @ effects_by_cut(problem.rows, params) if problem.rows.Z.shape[1] else eta


def warn_of_crossing(where: str) -> None:
    warn(
        f"The nonparallel curves cross {where}, at the estimate or in some draws. A level's probability would "
        "be negative there, so the result is NaN. A sequential model cannot cross."
    )


def has_closed_form(problem: Problem) -> bool:
    """A normal effect only widens a cumulative probit's normal noise."""
    return (problem.family, problem.link) == ("cumulative", "probit")


@dataclass(frozen=True, eq=False)
class Averaging:
    frame: ModelFrame
    uncertainty: Uncertainty
    effects: Any

    @staticmethod
    def of(frame: ModelFrame, uncertainty: Uncertainty, effects: Any) -> "Averaging":
        if not isinstance(effects, distributions.Distribution):
            require_choice("effects, unless it is from jo.effects,", effects, ("average", "zero", "fitted"))
            effects = effects if frame.groupings else "zero"
        elif isinstance(effects, distributions.Normal) and effects.sd.ndim:
            raise InputError("For a fit, the sd of a normal effect must be one number.")
        if effects != "fitted":
            uncertainty = uncertainty.head(frame.problem.num_params)
        elif (uncertainty := uncertainty.joint).flat.shape[-1] == frame.problem.num_params:
            raise InputError("Bootstrap and robust errors do not cover single groups' effects; use the fit itself.")
        return Averaging(frame, uncertainty, effects)

    @property
    def estimand(self) -> str:
        if isinstance(self.effects, distributions.Distribution):
            return f"marginal over {type(self.effects).__name__} effects"
        if not self.frame.groupings or self.effects == "average":
            return "marginal"
        return "at zero effects" if self.effects == "zero" else "at the fitted effects"

    @property
    def random_parts(self) -> dict[str, Any]:
        """Those that rows need for these effects, as arguments of `ModelFrame.at`."""
        return {"designs": self.effects in ("average", "fitted"), "codes": self.effects == "fitted"}

    def problem(self, data: pd.DataFrame, weights: Floats | None = None) -> tuple[Problem, Any]:
        """On the distinct rows of `data`, and which of them each row is."""
        return merge_rows(self.frame.at(data, weights, **self.random_parts))

    def observed(self) -> tuple[Problem, Any]:
        """The model's own distinct rows, with their responses, and which of them each observation is."""
        problem, which = self.frame.merged
        return problem if self.effects in ("average", "fitted") else problem.with_rows(designs=()), which

    def rule(self, problem: Problem, far: bool = False, refinement: int = 1) -> Rule:
        reach = WHOLE_REACH if far else _USUAL_REACH
        effects = self.effects
        if isinstance(effects, distributions.Normal):
            least = self._at_extremes(_scales, problem).min() if problem.num_scales else 1
            rule = evolve(effects, sd=effects.sd / max(least, 0.01)).rule(problem.link, reach, refinement)
            return Rule(
                effects.sd * rule.nodes, rule.log_weights, None if rule.step is None else effects.sd * rule.step
            )
        if isinstance(effects, distributions.Discrete):
            return point_masses(effects.values, effects.weights)
        if isinstance(effects, distributions.MonteCarlo):
            return point_masses(effects.draws)
        if effects != "average" or has_closed_form(problem):
            return NO_EFFECT
        grid = normal_grid(self._widest_sd(problem), problem.link, reach, refinement)
        return in_whole_runs(grid, problem.family, problem.link)

    def _widest_sd(self, problem: Problem) -> float:
        """Over the rows, at the draws with the largest SDs."""
        return min(float(np.sqrt(self._at_extremes(relative_variances, problem).max())), 100.0)

    def _at_extremes(self, quantity: Quantity, problem: Problem) -> Floats:
        extremes = self.uncertainty.extremes(problem)
        with step(0):
            return by_row(lambda block: extremes.propagate(quantity, block), problem, len(extremes.points))

    def rules_to_compare(self, problem: Problem, far: bool) -> list[Rule]:
        """The rule for these rows; then any that its error is judged by: twice the nodes, or batches of draws."""
        rule = self.rule(problem, far)
        if isinstance(self.effects, distributions.MonteCarlo):
            draws = np.asarray(self.effects.draws)
            batches = min(_BATCHES, len(draws))
            return [rule, *map(point_masses, draws[: len(draws) - len(draws) % batches].reshape(batches, -1))]
        return [rule, self.rule(problem, far, refinement=2)] if len(rule.nodes) > 1 else [rule]


def is_extreme(values: Floats) -> NDArray[np.bool_]:
    """Whether a result is so tiny or huge that it needs a grid which reaches further than the usual one."""
    sizes = np.abs(values)
    return (sizes < _SMALL) | (sizes > 1 / _SMALL)


def with_rule(function: Any, rule: Rule, *arguments: Any) -> Quantity:
    return jax.tree_util.Partial(function, rule, *arguments)


def row_variances(problem: Problem, params: Params) -> Array:
    assert params.sd is not None and params.corr is not None
    parts = zip(problem.rows.designs, covariances(problem.factors, params.sd, params.corr), strict=True)
    return jnp.stack([((design @ cov) * design).sum(1) for design, cov in parts]).sum(0)


def _scales(problem: Problem, params: Params) -> Array:
    return jnp.asarray(row_scales(problem.rows, params))


def relative_variances(problem: Problem, params: Params) -> Array:
    """Of each row's random part, in units of its noise."""
    return row_variances(problem, params) / row_scales(problem.rows, params) ** 2
