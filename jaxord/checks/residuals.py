"""Residuals of a discrete outcome: a uniform draw within its level's slice of probability, on a chosen scale.

Dunn and Smyth (1996) use the normal scale. On the link's own scale, in a cumulative model, that is
the surrogate residual of Liu and Zhang (2018): the latent value given the level, less eta, over the scale.
"""

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from jaxord.core.many_levels import MAX_DENSE_LEVELS
from jaxord.core.params import Params
from jaxord.core.problem import MAX_UNITS, Problem
from jaxord.core.rows import are_whole
from jaxord.distributions.effects import Rule
from jaxord.distributions.families.base import quantile_between
from jaxord.distributions.links import LINKS
from jaxord.errors import InputError, require_choice
from jaxord.estimands.averaging import Averaging, tails, with_rule
from jaxord.frames import ModelFrame
from jaxord.runtime.compilation import compiled
from jaxord.runtime.precision import in_double_precision
from jaxord.runtime.seeds import host_generator
from jaxord.uncertainty.blocks import Floats
from jaxord.uncertainty.rowwise import at_own_levels, behind_estimates, row_estimates

_DRAWS = 200


def residuals(averaging: Averaging, kind: str, key: Array) -> pd.Series:
    require_choice("kind", kind, ("surrogate", "quantile"))
    frame, uncertainty, (problem, which) = averaging.frame, averaging.uncertainty.thinned(_DRAWS), averaging.observed()
    # A row without weight may lie where curves cross; it is left out below.
    quantity = with_rule(_slice, averaging.rule(problem))
    if problem.num_levels > MAX_DENSE_LEVELS:
        ends = at_own_levels(behind_estimates(uncertainty), quantity, problem, lambda values: values.mean(-1))
    else:
        ends = row_estimates(uncertainty, quantity, problem)
    units = unit_observations(frame)
    ends, u = ends[which[units]], host_generator(key, "residuals").random(len(units))[:, None]
    below, above = ((1 - u) * ends[..., 0] + u * ends[..., 1]).T
    values = reference_quantiles(kind, problem.link, below, above)
    return pd.Series(values, frame.observations[units], name=f"{kind} residual")


@in_double_precision
def reference_quantiles(kind: str, link: str, below: Floats, above: Floats | None = None) -> Floats:
    """Of the distribution that residuals of this kind should have."""
    return np.asarray(
        _quantile(below, 1 - below if above is None else above, link if kind == "surrogate" else "probit")
    )


def unit_observations(frame: ModelFrame) -> np.ndarray:
    """Each unit's observation. In a survey, or under fractional counts, an observation is one unit."""
    weight = frame.response.weight
    repeats = weight > 0 if frame.survey or not are_whole(weight) else weight
    if repeats.sum() > max(MAX_UNITS, len(weight)):
        raise InputError(
            f"Residuals are per unit, and {repeats.sum():,.0f} is over {MAX_UNITS:,}; see goodness_of_fit."
        )
    return np.repeat(np.arange(len(weight)), repeats.astype(int))


def _slice(rule: Rule, problem: Problem, params: Params) -> Array:
    """(rows, 2, 2): the probability below and above each end of the observed level or range."""
    both = tails(rule, problem, params)
    first = jnp.broadcast_to(jnp.array([[0.0], [1.0]]), both[..., :1].shape)
    ends = jnp.stack([problem.y, problem.rows.upper + 1], -1)[:, None]
    return jnp.take_along_axis(jnp.concatenate([first, both, 1 - first], -1), ends, -1)


@compiled("link")
def _quantile(below: Floats, above: Floats, link: str) -> Array:
    return quantile_between(LINKS[link], jnp.maximum(below, 1e-300), jnp.maximum(above, 1e-300))
