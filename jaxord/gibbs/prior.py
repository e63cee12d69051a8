"""Draws from the prior alone: directly where it is a Dirichlet beside a normal, or else by the default sampler."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import cho_solve, solve_triangular

from jaxord.core.params import Params
from jaxord.core.priors import MultivariateNormal, Normal
from jaxord.core.problem import Problem
from jaxord.core.simulation import draw_prior_thresholds, has_independent_thresholds, with_easy_thresholds
from jaxord.distributions.numerics import epsilon
from jaxord.errors import check_count
from jaxord.gibbs.collapsed.kernel import blocked
from jaxord.gibbs.driver import run
from jaxord.gibbs.state import Info
from jaxord.inference.basis import standardize
from jaxord.inference.derivatives import Expansion
from jaxord.inference.prior_density import log_prior_parts, with_default_thresholds
from jaxord.runtime.compilation import compiled, sized_for
from jaxord.runtime.seeds import host_generator


def run_prior(
    key: Array, problem: Problem, draws: int, chains: int, thin: int = 1, **options: Any
) -> tuple[Params, Info]:
    """As `run`. Dirichlet thresholds are drawn exactly where they are independent of the rest."""
    check_count("thin", thin, 1)
    problem = with_default_thresholds(problem.prior().with_typical_rows())
    if not has_independent_thresholds(problem):
        return run(key, blocked(problem), draws, chains, thin=thin, **options)
    chain_key, exact_key = jax.random.split(key)
    params, info = _draw_directly(chain_key, problem, (chains, draws)) or run(
        chain_key, blocked(with_easy_thresholds(problem)), draws, chains, thin=thin, **options
    )
    with sized_for(params.thresholds.size):
        return params._replace(thresholds=_exact_thresholds(exact_key, problem, params.fixed)), info


def _draw_directly(key: Array, problem: Problem, shape: tuple[int, int]) -> tuple[Params, Info] | None:
    """All but the thresholds, if their prior is a normal in standard units."""
    priors = problem.priors
    stated = [prior for prior in (priors.coef, priors.scale, *priors.single) if prior is not None]
    # Scale terms stretch the slopes, so what is normal in the user's units is not so in standard ones.
    stretched = problem.num_scales and (priors.coef is not None or priors.positions)
    if problem.factors or stretched or not all(isinstance(prior, Normal | MultivariateNormal) for prior in stated):
        return None
    z = host_generator(key, "prior").standard_normal((*shape, problem.num_fixed - (problem.num_levels - 1)))
    with sized_for(z.size + problem.X.size):
        params, accurate = _normal_draws(problem, z)
    ones: Any = np.ones(shape)
    return (params, Info(acceptance=ones, failures=0 * ones, steps=ones, gradients=0 * ones)) if accurate else None


@compiled()
def _normal_draws(problem: Problem, z: Any) -> tuple[Params, Array]:
    """The log prior is quadratic, so its gradient and Hessian at zero give its mean and covariance."""
    problem, basis = standardize(problem)

    def standard(coefficients: Array) -> Params:
        return problem.unflatten(jnp.pad(coefficients, (problem.num_levels - 1, 0)))

    def log_prior(coefficients: Array) -> Array:
        return log_prior_parts(problem, basis, standard(coefficients))[0]

    _, gradient, hessian = Expansion.of(log_prior, jnp.zeros(z.shape[-1], z.dtype))
    root = jnp.linalg.cholesky(-hessian)
    values = cho_solve((root, True), gradient) + z @ solve_triangular(root, jnp.eye(len(root)), lower=True)
    # Priors of very unequal widths on correlated predictors cancel most of the digits of a pivot.
    accurate = (jnp.square(jnp.diag(root)) > -jnp.diag(hessian) * 1e4 * epsilon(root)).all()
    return jax.vmap(jax.vmap(lambda each: basis.to_user(standard(each))))(values), accurate


@compiled()
def _exact_thresholds(key: Array, problem: Problem, params: Params) -> Array:
    basis, exact = standardize(problem)[1], draw_prior_thresholds(key, problem, params.coef.shape[:2])

    def to_user(user: Params, standard: Array) -> Array:
        return basis.to_user(basis.to_standard(user)._replace(thresholds=standard)).thresholds

    return jax.vmap(jax.vmap(to_user))(params, exact)
