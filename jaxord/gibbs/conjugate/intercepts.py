"""The textbook steps for random intercepts and their SDs, given the latent values of a probit model.

A group of n latent residuals r has the intercept Normal(sum(r) / p, 1 / p), with the precision p = n + 1 / sd^2.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.likelihood import linear_predictor
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.gibbs.conjugate.coefficients import units_at_risk
from jaxord.gibbs.state import Info, metropolis
from jaxord.inference.mixed.by_group import group_sums


def intercept_step(key: Array, problem: Problem, f: int, latent: Array, params: Params) -> Params:
    """Draws factor f's intercepts from their conjugate normal."""
    assert params.sd is not None
    at_risk, current = units_at_risk(problem), params.effects[f][:, 0]
    residuals = ((latent - linear_predictor(problem.rows, params)[:, None]) * at_risk).sum(1)
    count = group_sums(problem, f, at_risk.sum(1))
    precision = count + params.sd[f] ** -2
    mean = (group_sums(problem, f, residuals) + count * current) / precision
    drawn = mean + jax.random.normal(key, mean.shape, mean.dtype) / jnp.sqrt(precision)
    return params._replace(effects=(*params.effects[:f], drawn[:, None], *params.effects[f + 1 :]))


def sd_step(key: Array, log_prior: Callable[[Array], Array], f: int, params: Params) -> tuple[Params, Info]:
    """Draws the variance from the inverse gamma that a flat prior on the SD gives, and accepts by the prior ratio."""
    assert params.sd is not None
    effects = params.effects[f][:, 0]
    noise = jax.random.normal(key, effects.shape, effects.dtype)
    proposed = params.sd.at[f].set(jnp.sqrt((effects @ effects) / (noise[1:] @ noise[1:])))
    log_ratio = log_prior(proposed) - log_prior(params.sd)
    sd = metropolis(jax.scipy.special.ndtr(noise[0]), log_ratio, proposed, params.sd)
    return params._replace(sd=sd), Info.of(log_ratio)
