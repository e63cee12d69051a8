"""Draws from the prior alone: directly where it is made of standard distributions, or else by the default sampler."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import cho_solve, solve_triangular

from jaxord.core.covariance import Effects, lkj_shapes, roots_from_free, with_effects
from jaxord.core.many_levels import require_few_levels
from jaxord.core.params import Params
from jaxord.core.priors import MultivariateNormal, Normal
from jaxord.core.problem import Problem
from jaxord.core.simulation import draw_prior_thresholds, has_independent_thresholds, with_easy_thresholds
from jaxord.distributions.numerics import epsilon
from jaxord.gibbs.collapsed.kernel import blocked
from jaxord.gibbs.driver import run
from jaxord.gibbs.state import Info
from jaxord.inference.basis import Basis, standardize
from jaxord.inference.derivatives import Expansion
from jaxord.inference.prior_density import default_sd_scales, lkj_eta, log_prior_parts, with_default_thresholds
from jaxord.runtime.compilation import compiled, sized_for
from jaxord.runtime.seeds import host_generator


def run_prior(key: Array, problem: Problem, draws: int, chains: int, **options: Any) -> tuple[Params, Info]:
    """As `run`. Dirichlet thresholds are drawn exactly where they are independent of the rest."""
    require_few_levels(problem, "A sample of the prior")
    problem = with_default_thresholds(problem.prior().with_typical_rows())
    if not has_independent_thresholds(problem):
        return run(key, blocked(problem), draws, chains, **options)
    chain_key, exact_key = jax.random.split(key)
    direct = _draw_directly(chain_key, problem, (chains, draws), options.get("thin_effects", 1))
    params, info = direct or run(chain_key, blocked(with_easy_thresholds(problem)), draws, chains, **options)
    with sized_for(params.thresholds.size):
        return params._replace(thresholds=_exact_thresholds(exact_key, problem, params.fixed)), info


def _draw_directly(
    key: Array, problem: Problem, shape: tuple[int, int], thin_effects: int
) -> tuple[Params, Info] | None:
    """All but the thresholds, if the coefficients' prior is a normal in standard units and the SDs have the default."""
    priors = problem.priors
    stated = [prior for prior in (priors.coef, priors.scale, *priors.single) if prior is not None]
    stated += [contrast.prior for contrast in priors.contrasts]
    # Scale terms stretch the slopes, so what is normal in the user's units is not so in standard ones.
    stretched = problem.num_scales and (priors.coef is not None or priors.positions or priors.contrasts)
    normal = not stretched and all(isinstance(prior, Normal | MultivariateNormal) for prior in stated)
    if not normal or priors.sd is not None:
        return None
    rng, (chains, draws) = host_generator(key, "prior"), shape
    z = rng.standard_normal((*shape, problem.num_fixed - (problem.num_levels - 1)))
    u = tuple(rng.standard_normal((chains, -(-draws // thin_effects), f.size, f.terms)) for f in problem.factors)
    with sized_for(z.size + problem.X.size + sum(part.size for part in u)):
        params, accurate = _in_user_units(problem, z, _draw_covariances(rng, problem, shape), u, thin_effects)
    ones: Any = np.ones(shape)
    return (params, Info(acceptance=ones, failures=0 * ones, steps=ones, gradients=0 * ones)) if accurate else None


def _draw_covariances(rng: np.random.Generator, problem: Problem, shape: tuple[int, int]) -> Any:
    """In standard units, and in the form that `roots_from_free` takes."""
    sds = default_sd_scales(problem) * np.abs(rng.standard_normal((*shape, problem.num_sds)))
    shapes = np.concatenate([[], *(lkj_shapes(factor, float(lkj_eta(problem))) for factor in problem.factors)])
    # Fisher's z of such a beta variable is half the log ratio of two gamma variables.
    above, below = np.log(rng.gamma(shapes, size=(2, *shape, shapes.size)))
    return np.concatenate([np.log(sds), (above - below) / 2], -1)


@compiled("thin_effects")
def _in_user_units(problem: Problem, z: Any, covariances: Any, u: Any, thin_effects: int) -> tuple[Params, Array]:
    """From standard normal `z` and `u`. Also says whether rounding has left the draws accurate."""
    problem, basis = standardize(problem, constant_first=True)
    fixed, accurate = _normal_draws(problem, basis, z)

    def to_user(fixed: Params, free: Array, u: Effects) -> Params:
        roots = roots_from_free(problem.factors, free)
        standard = with_effects(fixed, roots, u) if u else fixed
        return basis.mixed_to_user(problem, standard, roots) if roots else basis.to_user(standard)

    each_to_user: Any = jax.vmap(jax.vmap(to_user))
    kept = jax.tree.map(lambda a: a[:, ::thin_effects], (fixed, covariances))
    effects = each_to_user(*kept, u).effects if u else ()
    return each_to_user(fixed, covariances, ())._replace(effects=effects), accurate


def _normal_draws(problem: Problem, basis: Basis, z: Array) -> tuple[Params, Array]:
    """The log prior is quadratic, so its gradient and Hessian at zero give its mean and covariance."""

    def standard(coefficients: Array) -> Params:
        return problem.unflatten(jnp.pad(coefficients, (problem.num_levels - 1, 0)))

    def log_prior(coefficients: Array) -> Array:
        return log_prior_parts(problem, basis, standard(coefficients))[0]

    _, gradient, hessian, _ = Expansion.of(log_prior, jnp.zeros(z.shape[-1], z.dtype))
    root = jnp.linalg.cholesky(-hessian)
    values = cho_solve((root, True), gradient) + z @ solve_triangular(root, jnp.eye(len(root)), lower=True)
    # Priors of very unequal widths on correlated predictors cancel most of the digits of a pivot.
    accurate = (jnp.square(jnp.diag(root)) > -jnp.diag(hessian) * 1e4 * epsilon(root)).all()
    return jax.vmap(jax.vmap(standard))(values), accurate


@compiled()
def _exact_thresholds(key: Array, problem: Problem, params: Params) -> Array:
    basis, exact = standardize(problem)[1], draw_prior_thresholds(key, problem, params.coef.shape[:2])

    def to_user(user: Params, standard: Array) -> Array:
        return basis.to_user(basis.to_standard(user)._replace(thresholds=standard)).thresholds

    return jax.vmap(jax.vmap(to_user))(params, exact)
