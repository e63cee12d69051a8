"""Draws from a model: effects, responses and thresholds."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.covariance import roots_of, with_effects
from jaxord.core.likelihood import predictors
from jaxord.core.params import Params
from jaxord.core.priors import Dirichlet, NestedDirichlet
from jaxord.core.problem import Problem
from jaxord.distributions.dirichlet import thresholds_for_shares
from jaxord.distributions.ordinal import sample
from jaxord.runtime.tracing import evolve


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


def has_independent_thresholds(problem: Problem) -> bool:
    """Whether their prior can be drawn from exactly, apart from the other parameters."""
    return isinstance(problem.priors.thresholds, Dirichlet) and not (problem.can_cross or problem.num_tied)


def with_easy_thresholds(problem: Problem) -> Problem:
    """A stand-in for a chain whose thresholds are then replaced. With many levels, no step size suits the real gaps."""
    return evolve(problem, priors=evolve(problem.priors, thresholds=Dirichlet(4.0)))


def draw_prior_thresholds(key: Array, problem: Problem, shape: tuple[int, ...]) -> Array:
    """In standard units, if they are independent."""
    prior, dtype = problem.priors.thresholds, problem.weights.dtype
    assert isinstance(prior, Dirichlet)
    concentration = jnp.broadcast_to(prior.concentration, (problem.num_levels,)).astype(dtype)
    shares = jax.random.dirichlet(key, concentration, shape, dtype)
    if isinstance(prior, NestedDirichlet):
        shares = _with_pooled_share(jax.random.fold_in(key, 1), prior, shares)
    return prior.scale.astype(dtype) * thresholds_for_shares(problem.family, prior.link or problem.link, shares)


def _with_pooled_share(key: Array, prior: NestedDirichlet, shares: Array) -> Array:
    """How a Dirichlet divides a part is independent of that part's size, so the size can be drawn again."""
    others = (prior.concentration * ~prior.pooled).sum()
    old = (shares * prior.pooled).sum(-1, keepdims=True)
    new = jax.random.beta(key, prior.total, others, old.shape, old.dtype) * prior.pooled.any()
    return shares * jnp.where(prior.pooled, new / old, (1 - new) / (shares * ~prior.pooled).sum(-1, keepdims=True))
