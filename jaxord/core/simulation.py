"""New responses from a model."""

import jax
from jax import Array

from jaxord.core.distribution import sample
from jaxord.core.likelihood import linear_predictor, row_cuts
from jaxord.core.mixed.covariance import roots_of
from jaxord.core.mixed.modes import with_effects
from jaxord.core.problem import Params, Problem


def simulate(key: Array, problem: Problem, params: Params) -> Array:
    """One level for each row, with every group's effects drawn afresh."""
    key, *keys = jax.random.split(key, 1 + len(problem.factors))
    if params.sd is not None and params.corr is not None:
        u = (
            jax.random.normal(k, (f.size, f.terms), params.sd.dtype) for k, f in zip(keys, problem.factors, strict=True)
        )
        params = with_effects(params, roots_of(problem.factors, params.sd, params.corr), tuple(u))
    eta, cuts = linear_predictor(problem.rows, params), row_cuts(problem.rows, params)
    return sample(key, eta, cuts, problem.family, problem.link).astype(problem.y.dtype)
