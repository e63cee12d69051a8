"""Albert and Chib's data-augmentation samplers for the probit link.

Cumulative: JASA 88 (1993), 669-679. Sequential: Biometrics 57 (2001), 829-836. They are exact, but
a cumulative threshold can only move within a gap that shrinks like 1 / n, so they mix slowly.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.latent import draw_latent
from jaxord.core.likelihood import newton_cost
from jaxord.core.many_levels import known_counts, require_few_levels
from jaxord.core.params import Params, with_fixed
from jaxord.core.problem import Problem, check_problem
from jaxord.errors import InputError
from jaxord.gibbs.conjugate.coefficients import Regression, coefficient_step, gram_matrix, prepare_regression
from jaxord.gibbs.conjugate.intercepts import intercept_step, sd_step
from jaxord.gibbs.conjugate.thresholds import threshold_step
from jaxord.gibbs.state import Info, starting_params
from jaxord.inference.basis import standardize
from jaxord.inference.mixed.by_group import no_effects
from jaxord.inference.posterior import Gaussian, Posterior, approximate
from jaxord.inference.prior_density import log_prior_parts, log_sd_prior
from jaxord.runtime.compilation import compiled, sized_for
from jaxord.runtime.tracing import computed_once, evolve


class AugmentedState(NamedTuple):
    params: Params
    """In the user's units."""
    standard: Params
    """The parameters for centred and uncorrelated predictors. Each sweep draws its latent values afresh."""


class AlbertChib(NamedTuple):
    """The kernel that `albert_chib` makes. Its fields are internal."""

    posterior: Posterior
    gaussian: Gaussian
    """Used only to start the chains."""
    regression: Regression

    @property
    def problem(self) -> Problem:
        return self.posterior.problem

    def init(self, position: Params | Array, rng_key: Array | None = None) -> AugmentedState:
        """Starts a chain. Random effects that are not given start at zero.

        Args:
            position: a `core.Params` to start from, or a key for a dispersed start.
            rng_key: unused; it is there for BlackJAX's protocol.

        Returns:
            Its state, with the parameters in `params`.
        """
        params = starting_params(self.problem, position)
        if params is None:
            return self._disperse(position)
        params = params._replace(effects=params.effects or no_effects(self.problem))
        free = self.problem.narrow(self.posterior.basis.to_standard(params).flatten())
        return self._state(with_fixed(params, self.problem.unpack(free)[0]))

    @compiled()
    def _disperse(self, key: Any) -> AugmentedState:
        standard = self.posterior.standard_params(self.gaussian.disperse(key))
        if self.problem.factors:
            log_sd = jax.random.uniform(jax.random.fold_in(key, 1), (self.problem.num_sds,), standard.coef.dtype, -1, 1)
            # Invalid data has made the fixed parameters NaN, and the rest must not look better.
            log_sd += 0 * standard.thresholds[0]
            standard = standard._replace(sd=jnp.exp(log_sd), corr=log_sd[:0], effects=no_effects(self.problem))
        return self._state(standard)

    def _state(self, standard: Params) -> AugmentedState:
        # Random intercepts and their SDs are the same in both sets of units.
        return AugmentedState(with_fixed(standard, self.posterior.basis.to_user(standard)), standard)

    @compiled()
    def step(self, rng_key: Array, state: AugmentedState) -> tuple[AugmentedState, Info]:
        """Draws the latent values, and then each block of parameters given them.

        Args:
            rng_key: a JAX key.
            state: where the chain stands.

        Returns:
            The new state, and its `Info`.
        """
        problem, basis, params = self.problem, self.posterior.basis, state.standard
        latent_key, threshold_key, coefficient_key, *keys = jax.random.split(rng_key, 3 + 2 * len(problem.factors))

        def log_prior(params: Params) -> tuple[Array, Array]:
            return log_prior_parts(problem, basis, params)

        latent = computed_once(draw_latent(latent_key, problem, params))
        infos = []
        for f in range(len(problem.factors)):
            params = intercept_step(keys[2 * f], problem, f, latent, params)
            params, info = sd_step(keys[2 * f + 1], functools.partial(log_sd_prior, problem, basis, params), f, params)
            infos.append(info)
        if problem.family == "cumulative":
            params, info = threshold_step(threshold_key, problem, log_prior, latent, params)
            infos.append(info)
        params, info = coefficient_step(coefficient_key, problem, log_prior, self.regression, latent, params)
        return self._state(params), functools.reduce(Info.then, infos, info)


def albert_chib(problem: Problem) -> AlbertChib:
    """The textbook sampler. A model that it cannot sample exactly raises `InputError`.

    Args:
        problem: the data and the model.

    Returns:
        Its kernel.
    """
    check_problem(problem)
    require_few_levels(problem, "The albert-chib sampler", "Use gibbs or mle.")
    check_conjugate(problem, _refusal)
    problem = problem.by_unit(_refusal).with_typical_rows()
    if (counts := known_counts(problem)) is not None and not (counts[[0, -1]].all() or problem.num_tied):
        raise _refusal("needs an observation in the lowest and in the highest level")
    with sized_for(newton_cost(problem := problem.padded())):
        return _albert_chib(problem)


def check_conjugate(problem: Problem, refusal: Callable[[str], InputError]) -> None:
    if problem.link != "probit":
        raise refusal(f"needs the probit link, not {problem.link}")
    if problem.family == "adjacent":
        raise refusal("needs latent values, which an adjacent-category model does not have")
    if problem.num_scales or problem.prior_only:
        raise refusal("has no conjugate step for scale terms or the prior alone")
    if problem.num_tied and problem.ordered:
        raise refusal("moves a cumulative model's thresholds one by one, which structured thresholds do not allow")
    if problem.can_cross:
        raise refusal("cannot keep the curves of a nonparallel cumulative model from crossing")
    if any(factor.terms > 1 or not factor.intercept or factor.size < 2 for factor in problem.factors):
        raise refusal("takes random intercepts, of two groups or more, but not random slopes")


@compiled()
def _albert_chib(problem: Problem) -> AlbertChib:
    if problem.ordered:
        # Without its end levels a threshold has no interval to move in, which traced data can only report as NaN.
        filled = problem.level_counts(exact=True)[:: problem.num_levels - 1].all()
        problem = problem.with_rows(weights=jnp.where(filled, problem.weights, jnp.nan))
    posterior, gaussian, _ = approximate(problem.with_factors(()))
    if problem.factors:
        standard, basis = standardize(evolve(problem, priors=posterior.problem.priors))
        posterior = posterior._replace(problem=standard, basis=basis)
    regression = prepare_regression(
        posterior.problem,
        gram_matrix(posterior.problem),
        lambda params: log_prior_parts(posterior.problem, posterior.basis, params),
        posterior.standard_params(gaussian.center),
    )
    return AlbertChib(posterior, gaussian, regression)


def _refusal(reason: str) -> InputError:
    return InputError(f"The albert-chib sampler {reason}. Use the default sampler, gibbs.")
