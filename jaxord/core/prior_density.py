"""A problem's log prior, with the defaults filled in. docs/priors.md gives the reasons for them."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.core.basis import Basis
from jaxord.core.distribution import look_up
from jaxord.core.links import LINKS
from jaxord.core.priors import Density, Dirichlet, MultivariateNormal, Normal, Prior, StudentT
from jaxord.core.problem import Params, Problem
from jaxord.core.tracing import evolve

DEFAULT_SPREAD = 2.5


def default_scale(link: str) -> float:
    """The prior SD of the effect of moving a predictor by its own SD."""
    return DEFAULT_SPREAD * LINKS[link].spread


def default_thresholds(link: str, counts: Array) -> Dirichlet:
    """A Dirichlet under wide noise, worth at most five units however many levels there are."""
    xp = counts.__array_namespace__()
    concentration = min(1.0, 5 / counts.size)
    # A lower value would let an empty level's width shrink beyond floating point.
    concentration = xp.where(counts > 0, concentration, max(concentration, 0.5)).astype(counts.dtype)
    return Dirichlet(concentration, default_scale(link), "cauchit" if link == "cauchit" else "logit")


def with_default_thresholds(problem: Problem) -> Problem:
    if problem.priors.thresholds is not None:
        return problem
    prior = default_thresholds(problem.link, problem.level_counts())
    return evolve(problem, priors=evolve(problem.priors, thresholds=prior))


def log_prior_parts(problem: Problem, basis: Basis, standard: Params) -> tuple[Array, Array]:
    """The log prior, less constants, as its normal part and the rest."""
    priors, user = problem.priors, basis.to_user(standard)
    slopes = user.flatten()[problem.num_levels - 1 : problem.num_fixed]
    shared = np.setdiff1d(np.arange(slopes.size), priors.positions)
    terms: list[tuple[Prior, Array]] = [
        (prior, slopes[j : j + 1]) for j, prior in zip(priors.positions, priors.single, strict=True)
    ]
    normal = other = jnp.zeros((), slopes.dtype)

    if priors.coef is not None:
        terms.append((_restricted(priors.coef, shared), slopes[shared]) if priors.positions else (priors.coef, slopes))
    elif priors.positions:
        # Slopes with a prior of their own count as zero: the rest get the default of the smaller model.
        others = jnp.zeros_like(slopes).at[shared].set(slopes[shared])
        normal = _default_slopes(
            problem, *basis.standard_slopes(problem.unflatten(jnp.append(user.thresholds, others)))
        )
    else:
        normal = _default_slopes(problem, standard.coef, standard.nonparallel)

    assert priors.thresholds is not None, "call with_default_thresholds first"
    for prior, values in [*terms, (priors.thresholds, user.thresholds)]:
        if isinstance(prior, Dirichlet):
            other += _dirichlet(problem, prior, standard.thresholds)
        elif isinstance(prior, Normal | MultivariateNormal):
            normal += prior.log_density(values)
        else:
            other += prior.log_density(values)
    return normal.astype(slopes.dtype), other.astype(slopes.dtype)


def log_sd_prior(problem: Problem, basis: Basis, standard_sd: Array) -> Array:
    if problem.priors.sd is None:
        return -jnp.square(standard_sd / default_scale(problem.link)).sum() / 2
    # Under a user's prior the random terms are only rescaled, so each SD changes by a constant factor.
    units = jnp.concatenate([jnp.diag(unmix) for unmix in basis.effect_unmix])
    return problem.priors.sd.log_density(units * standard_sd).astype(standard_sd.dtype)


def _restricted(prior: Density, positions: np.ndarray) -> Density:
    if not isinstance(prior, Normal | StudentT):
        return prior
    return evolve(prior, **{name: value[positions] for name, value in vars(prior).items() if value.ndim})


def _default_slopes(problem: Problem, coef: Array, nonparallel: Array) -> Array:
    # A nonparallel term's mean effect has the prior of a parallel one, and so has each departure from it.
    mean = nonparallel.mean(1)
    squares = coef @ coef + mean @ mean + jnp.square(nonparallel - mean[:, None]).sum()
    return -squares / (2 * default_scale(problem.link) ** 2)


def _dirichlet(problem: Problem, prior: Dirichlet, thresholds: Array) -> Array:
    family, link = look_up(problem.family, prior.link or problem.link)
    thresholds = thresholds / prior.scale.astype(thresholds.dtype)
    log_shares = family.log_probs(link, jnp.zeros((), thresholds.dtype), thresholds)
    return ((prior.concentration - 1) * log_shares).sum() + family.log_jacobian(link, thresholds)
