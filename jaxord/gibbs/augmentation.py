"""Albert and Chib's data-augmentation samplers for the probit link.

Cumulative: JASA 88 (1993), 669-679. Sequential: Biometrics 57 (2001), 829-836. They are exact, but
a cumulative threshold can only move within a gap that shrinks like 1 / n, so they mix slowly.
"""

from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from jaxord.core.latent import draw_latent
from jaxord.core.posterior import Gaussian, Posterior, approximate
from jaxord.core.prior_density import log_prior_parts
from jaxord.core.problem import Params, Problem
from jaxord.core.tracing import compiled, evolve, is_concrete
from jaxord.errors import InputError
from jaxord.gibbs.coefficients import Regression, coefficient_step, prepare_regression
from jaxord.gibbs.state import Info
from jaxord.gibbs.thresholds import threshold_step

MAX_UNITS = 10_000_000


class AugmentedState(NamedTuple):
    params: Params
    """In the user's units."""
    standard: Params
    """The same, for centred and uncorrelated predictors. Each sweep draws its latent values afresh."""


class AlbertChib(NamedTuple):
    posterior: Posterior
    gaussian: Gaussian
    """Used only to start the chains."""
    regression: Regression

    @property
    def problem(self) -> Problem:
        return self.posterior.problem

    @compiled()
    def init(self, key: Array) -> AugmentedState:
        """A start that is more dispersed than the posterior."""
        standard = self.posterior.standard_params(self.gaussian.disperse(key))
        return AugmentedState(self.posterior.basis.to_user(standard), standard)

    @compiled()
    def step(self, key: Array, state: AugmentedState) -> tuple[AugmentedState, Info]:
        problem, basis, params = self.problem, self.posterior.basis, state.standard
        latent_key, threshold_key, coefficient_key = jax.random.split(key, 3)

        def log_prior(params: Params) -> tuple[Array, Array]:
            return log_prior_parts(problem, basis, params)

        latent = draw_latent(latent_key, problem, params)
        if cumulative := problem.family == "cumulative":
            params, earlier = threshold_step(threshold_key, problem, log_prior, latent, params)
        params, info = coefficient_step(coefficient_key, problem, log_prior, self.regression, latent, params)
        return AugmentedState(basis.to_user(params), params), earlier.then(info) if cumulative else info


def albert_chib(problem: Problem) -> AlbertChib:
    """The textbook sampler. A model that it cannot sample exactly raises `InputError`."""
    if problem.link != "probit":
        raise _refusal(f"needs the probit link, not {problem.link}")
    if problem.can_cross:
        raise _refusal("cannot keep the curves of a nonparallel cumulative model from crossing")
    if problem.weighted:
        problem = _one_row_per_unit(problem)
    if is_concrete(problem.y) and not np.isin([0, problem.num_levels - 1], problem.y).all():
        raise _refusal("needs an observation in the lowest and in the highest level")
    return _albert_chib(problem.padded())


@compiled()
def _albert_chib(problem: Problem) -> AlbertChib:
    posterior, gaussian = approximate(problem)
    regression = prepare_regression(
        posterior.problem,
        lambda params: log_prior_parts(posterior.problem, posterior.basis, params),
        posterior.standard_params(gaussian.center),
    )
    return AlbertChib(posterior, gaussian, regression)


def _one_row_per_unit(problem: Problem) -> Problem:
    if not is_concrete(problem.weights):
        raise _refusal("cannot take traced weights, as they set the number of latent values")
    weights = np.asarray(problem.weights)
    if (weights != np.round(weights)).any():
        raise _refusal("draws a latent value for each unit, so weights must be whole numbers")
    if weights.sum() > MAX_UNITS:
        raise _refusal(f"draws a latent value for each unit, and {weights.sum():,.0f} is over {MAX_UNITS:,}")
    index = np.repeat(np.arange(len(weights)), weights.astype(int))
    rows = jax.tree.map(lambda a: a[index], problem.rows)
    return evolve(problem, rows=rows._replace(weights=np.ones(len(index), weights.dtype)))


def _refusal(reason: str) -> InputError:
    return InputError(f"The albert-chib sampler {reason}. Use the default sampler, gibbs.")
