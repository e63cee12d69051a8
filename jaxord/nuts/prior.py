"""A problem's whole prior as one NumPyro distribution, over the coordinates that whiten its posterior."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from numpyro import distributions
from numpyro.infer.hmc import hmc

from jaxord.core.groups import split
from jaxord.core.params import Params
from jaxord.core.priors import Flat
from jaxord.core.problem import Problem
from jaxord.core.simulation import draw_prior_thresholds, has_independent_thresholds, with_easy_thresholds
from jaxord.distributions.numerics import epsilon
from jaxord.inference.mixed.posterior import MixedPosterior, approximate_prior
from jaxord.inference.posterior import Posterior
from jaxord.inference.prior_density import with_default_thresholds
from jaxord.nuts.whitened import Whitened
from jaxord.runtime.compilation import compiled

_WARMUP, _STEPS, _TREE_DEPTH = 30, 60, 6


class WhitenedPrior(distributions.Distribution):  # type: ignore[misc]
    """Its density lacks its constant. A flat prior has no draws, and gives NaN."""

    support = distributions.constraints.real_vector
    pytree_data_fields = ("target", "problem")

    def __init__(self, target: Whitened, problem: Problem) -> None:
        self.target, self.problem = target, problem
        super().__init__((), (target.size,), validate_args=False)

    def evaluate(self, white: Array) -> tuple[Array, Params, Params]:
        """The log density, and the parameters in standard units and in the user's."""
        return _evaluate(self.target, white)

    def log_prob(self, value: Array) -> Array:
        log_density: Array = jnp.vectorize(lambda white: self.evaluate(white)[0], signature="(n)->()")(value)
        return log_density

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        priors = self.problem.priors
        draws = _draw(jax.random.split(key, math.prod(sample_shape)), self.target, self.problem)
        proper = not any(
            isinstance(prior, Flat) for prior in (priors.coef, priors.thresholds, priors.scale, *priors.single)
        )
        return jnp.where(proper, draws.reshape(*sample_shape, -1), jnp.nan)


@compiled()
def _evaluate(target: Whitened, white: Array) -> tuple[Array, Params, Params]:
    (position, e), posterior = target.split(white), target.posterior
    if isinstance(posterior, MixedPosterior):
        return posterior.log_prior(position, e)
    log_prior, standard = posterior.log_prior(position)
    return log_prior, standard, posterior.basis.to_user(standard)


@compiled()
def _draw(keys: Array, target: Whitened, problem: Problem) -> Array:
    """Each draw ends a short NUTS chain of its own, as a prior with restrictions has no direct sampler."""
    problem = with_default_thresholds(problem.prior())
    exact = has_independent_thresholds(problem)
    log_prior, prior, normal = approximate_prior(with_easy_thresholds(problem) if exact else problem)
    init, step = hmc(lambda z: -log_prior(normal.color(z)), algo="NUTS")

    def draw(key: Array) -> Array:
        start_key, chain_key, threshold_key, effects_key = jax.random.split(key, 4)
        start = jax.random.normal(start_key, normal.center.shape, normal.center.dtype)
        state = init(
            start, _WARMUP, step_size=0.5, adapt_mass_matrix=False, max_tree_depth=_TREE_DEPTH, rng_key=chain_key
        )
        position = normal.color(jax.lax.fori_loop(0, _STEPS, lambda _, state: step(state), state).z)
        params = prior.standard_params(position)
        if exact:
            params = params._replace(thresholds=_apart(problem, draw_prior_thresholds(threshold_key, problem, ())))
        return _whiten(target, params, split(position, [problem.free_layout.num_fixed, position.size])[1], effects_key)

    draws: Array = jax.lax.map(draw, keys)
    return draws


def _apart(problem: Problem, thresholds: Array) -> Array:
    """Thresholds that rounding has merged have no coordinates."""
    room = 8 * epsilon(thresholds) * (1 + jnp.abs(thresholds).max())
    return thresholds + problem.ordered * room * jnp.arange(thresholds.size, dtype=thresholds.dtype)


def _whiten(target: Whitened, standard: Params, covariance: Array, key: Array) -> Array:
    """With new effects, if there are any. `covariance` has the log SDs, and the correlations' coordinates."""
    posterior: Any = target.posterior
    if isinstance(posterior, Posterior):
        return target.gaussian.whiten(posterior.coordinates.to_position(posterior.problem, standard))
    factors = posterior.problem.factors
    position = posterior.from_log_sds(
        jnp.append(posterior.fixed.coordinates.to_position(posterior.problem, standard), covariance)
    )
    keys = jax.random.split(key, len(factors))
    u = tuple(jax.random.normal(k, (f.size, f.terms), position.dtype) for k, f in zip(keys, factors, strict=True))
    return jnp.concatenate([target.gaussian.whiten(position), *(e.ravel() for e in posterior.deviations(position, u))])
