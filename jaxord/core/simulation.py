"""New responses from a model."""

import jax
from jax import Array

from jaxord.core.distribution import sample
from jaxord.core.likelihood import predictors
from jaxord.core.mixed.covariance import roots_of
from jaxord.core.mixed.modes import with_effects
from jaxord.core.params import Params
from jaxord.core.problem import Problem


def with_new_effects(key: Array, problem: Problem, params: Params) -> Params:
    """With every group's effects drawn afresh."""
    if params.sd is None or params.corr is None:
        return params
    keys = jax.random.split(key, len(problem.factors))
    u = (jax.random.normal(k, (f.size, f.terms), params.sd.dtype) for k, f in zip(keys, problem.factors, strict=True))
    return with_effects(params, roots_of(problem.factors, params.sd, params.corr), tuple(u))


def simulate(key: Array, problem: Problem, params: Params) -> Array:
    """One level for each row. Random effects are drawn afresh, unless `params` holds them."""
    key, effects_key = jax.random.split(key)
    eta, cuts, scale = predictors(
        problem.rows, params if params.effects else with_new_effects(effects_key, problem, params)
    )
    return sample(key, eta, cuts, problem.family, problem.link, scale).astype(problem.y.dtype)
