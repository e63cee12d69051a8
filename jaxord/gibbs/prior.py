"""Draws from the prior alone."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.basis import standardize
from jaxord.core.compilation import compiled, sized_for
from jaxord.core.params import Params
from jaxord.core.prior_density import with_default_thresholds
from jaxord.core.priors import Dirichlet
from jaxord.core.problem import Problem
from jaxord.core.simulation import draw_thresholds
from jaxord.core.tracing import evolve
from jaxord.gibbs.collapsed import blocked
from jaxord.gibbs.driver import run


def run_prior(key: Array, problem: Problem, draws: int, chains: int, **options: Any) -> tuple[Params, Any]:
    """As `run`. Dirichlet thresholds are drawn exactly where they are independent of the rest.

    With many levels their gaps span dozens of orders of magnitude, which no step size suits.
    """
    problem = with_default_thresholds(problem.prior())
    if not isinstance(problem.priors.thresholds, Dirichlet) or problem.can_cross or problem.num_tied:
        return run(key, blocked(problem), draws, chains, **options)
    chain_key, exact_key = jax.random.split(key)
    # The chains get an easy stand-in, whose draws are then replaced.
    easy = evolve(problem, priors=evolve(problem.priors, thresholds=Dirichlet(4.0)))
    params, info = run(chain_key, blocked(easy), draws, chains, **options)
    with sized_for(params.thresholds.size):
        return params._replace(thresholds=_exact_thresholds(exact_key, problem, params.fixed)), info


@compiled()
def _exact_thresholds(key: Array, problem: Problem, params: Params) -> Array:
    prior, basis = problem.priors.thresholds, standardize(problem)[1]
    assert isinstance(prior, Dirichlet)
    concentration = jnp.broadcast_to(prior.concentration, (problem.num_levels,)).astype(params.thresholds.dtype)
    exact = draw_thresholds(key, problem.family, prior.link or problem.link, concentration, params.coef.shape[:2])

    def to_user(user: Params, standard: Array) -> Array:
        return basis.to_user(basis.to_standard(user)._replace(thresholds=standard)).thresholds

    return jax.vmap(jax.vmap(to_user))(params, prior.scale * exact)
