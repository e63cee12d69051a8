"""Draws from the prior alone."""

from typing import Any

import jax
from jax import Array

from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.core.simulation import draw_prior_thresholds, has_independent_thresholds, with_easy_thresholds
from jaxord.gibbs.collapsed.kernel import blocked
from jaxord.gibbs.driver import run
from jaxord.inference.basis import standardize
from jaxord.inference.prior_density import with_default_thresholds
from jaxord.runtime.compilation import compiled, sized_for


def run_prior(key: Array, problem: Problem, draws: int, chains: int, **options: Any) -> tuple[Params, Any]:
    """As `run`. Dirichlet thresholds are drawn exactly where they are independent of the rest."""
    problem = with_default_thresholds(problem.prior().with_typical_rows())
    if not has_independent_thresholds(problem):
        return run(key, blocked(problem), draws, chains, **options)
    chain_key, exact_key = jax.random.split(key)
    params, info = run(chain_key, blocked(with_easy_thresholds(problem)), draws, chains, **options)
    with sized_for(params.thresholds.size):
        return params._replace(thresholds=_exact_thresholds(exact_key, problem, params.fixed)), info


@compiled()
def _exact_thresholds(key: Array, problem: Problem, params: Params) -> Array:
    basis, exact = standardize(problem)[1], draw_prior_thresholds(key, problem, params.coef.shape[:2])

    def to_user(user: Params, standard: Array) -> Array:
        return basis.to_user(basis.to_standard(user)._replace(thresholds=standard)).thresholds

    return jax.vmap(jax.vmap(to_user))(params, exact)
