"""A problem's log prior, with the defaults filled in. docs/priors.md gives the reasons for them."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn import logsumexp

from jaxord.core.params import DEFAULT_LOG_SCALE_SD, FIXED_BLOCKS, SLOPES, Params
from jaxord.core.priors import Density, Dirichlet, MultivariateNormal, NestedDirichlet, Normal, Prior, StudentT
from jaxord.core.problem import Problem
from jaxord.distributions.dirichlet import log_dirichlet, shares_of_thresholds
from jaxord.distributions.links import LINKS
from jaxord.inference.basis import Basis
from jaxord.runtime.tracing import evolve, is_concrete

DEFAULT_SPREAD = 2.5


def default_scale(link: str) -> float:
    """The prior SD of the effect of moving a predictor by its own SD."""
    return DEFAULT_SPREAD * LINKS[link].width


def default_sd_scales(problem: Problem) -> np.ndarray:
    """Of each random term's half-normal, in standard units."""
    scales = np.full(problem.num_sds, default_scale(problem.link))
    if problem.rows.scale_design is not None:
        scales[problem.rows.designs[0].shape[1] :] = DEFAULT_LOG_SCALE_SD
    return scales


def lkj_eta(problem: Problem) -> Array | float:
    return 2.0 if problem.priors.corr is None else problem.priors.corr.eta


def default_thresholds(family: str, link: str, counts: Array) -> Dirichlet:
    """A Dirichlet under wide noise, worth at most five units however many levels there are."""
    xp = counts.__array_namespace__()
    concentration = min(1.0, 5 / counts.size)
    scale = default_scale(link)
    if family == "sequential":
        # With many stages every hazard is small, and wide noise would move the thresholds as much as spread them.
        scale -= (scale - LINKS[link].width) * (1 - concentration**0.5)
    # A lower value would let an empty level's width shrink beyond floating point.
    empty, least = counts == 0, 0.5
    each = xp.where(empty, max(concentration, least), concentration).astype(counts.dtype)
    prior = Dirichlet(each, scale, "cauchit" if link == "cauchit" else "logit")
    if concentration >= least or (is_concrete(counts) and not 1 < empty.sum() < counts.size):
        return prior
    # Many such levels would outweigh a small sample, so together they count only as much as filled ones would.
    return NestedDirichlet(prior, empty, xp.maximum(concentration * empty.sum(), least).astype(counts.dtype))


def with_default_thresholds(problem: Problem) -> Problem:
    if problem.priors.thresholds is not None:
        return problem
    counts = problem.level_counts(exact=True)
    # A pattern holds an empty level's thresholds in place, so such a level needs no more than the others.
    prior = default_thresholds(problem.family, problem.link, counts + problem.has_patterned_thresholds)
    return evolve(problem, priors=evolve(problem.priors, thresholds=prior))


def log_prior_parts(problem: Problem, basis: Basis, standard: Params) -> tuple[Array, Array]:
    """The log prior of the standard fixed parameters, less constants, as its normal part and the rest."""
    assert problem.priors.thresholds is not None, "call with_default_thresholds first"
    normal, other = stated_parts(problem, basis, standard)
    if problem.num_scales:
        # What is stated in the user's units needs the Jacobian of the stretch.
        other += _num_stated(problem) * basis.log_stretch(standard)
    has_tied_gaps = problem.ordered and problem.num_tied and not problem.has_patterned_thresholds
    if has_tied_gaps and isinstance(problem.priors.thresholds, Dirichlet):
        other -= jnp.log(jnp.diff(standard.thresholds[: problem.num_free_cuts])).sum()
    return normal + _log_defaults(problem, basis, standard), other


def stated_parts(problem: Problem, basis: Basis, standard: Params) -> tuple[Array, Array]:
    """The normal part and the rest of the priors that the problem names, as densities in the user's units."""
    priors, user = problem.priors, basis.to_user(standard)
    values = user.flatten()[user.thresholds.size :]
    terms: list[tuple[Prior | None, Array]] = [(priors.thresholds, user.thresholds)]
    terms += [(prior, values[j : j + 1]) for j, prior in zip(priors.positions, priors.single, strict=True)]
    for prior, start, end in (priors.coef, 0, problem.num_slopes), (priors.scale, problem.num_slopes, values.size):
        shared = np.setdiff1d(np.arange(start, end), priors.positions)
        if prior is not None and shared.size:
            terms.append(
                (_restricted(prior, shared - start), values[shared]) if priors.positions else (prior, values[start:end])
            )
    if priors.contrasts:
        differences = (
            _contrast_rows(problem, basis) @ basis.mean_effects(standard) * jnp.exp(basis.log_stretch(standard))
        )
        terms += [(contrast.prior, differences[j : j + 1]) for j, contrast in enumerate(priors.contrasts)]

    normal = other = jnp.zeros((), values.dtype)
    for each, part in terms:
        if isinstance(each, Dirichlet):
            other += _dirichlet(problem, each, standard.thresholds)
        elif isinstance(each, Normal | MultivariateNormal):
            normal += each.log_density(part)
        elif each is not None:
            other += each.log_density(part)
    return normal.astype(values.dtype), other.astype(values.dtype)


def _contrast_rows(problem: Problem, basis: Basis) -> Array:
    """Each contrast's difference in the standard predictors."""
    return _in_standard(problem, basis, jnp.stack([each.first - each.second for each in problem.priors.contrasts]))


def _in_standard(problem: Problem, basis: Basis, differences: Array) -> Array:
    """From the columns of X and then `nonparallel`. A basis has them the other way round."""
    return jnp.roll(differences.astype(basis.unmix.dtype), problem.rows.num_nonparallel, 1) @ basis.unmix


def log_prior_by_level(problem: Problem, basis: Basis, standard: Params) -> Array:
    """The thresholds' log prior as one term for each level, which sees only that level's two thresholds.

    It is for a cumulative model with flexible thresholds and no empty level, and leaves out what they do not change.
    """
    prior = problem.priors.thresholds
    if isinstance(prior, Dirichlet):
        thresholds, link = standard.thresholds / prior.scale, prior.link or problem.link
        log_shares = shares_of_thresholds(problem.family, link, thresholds)[0]
        return (prior.concentration - 1) * log_shares + jnp.pad(LINKS[link].log_pdf(thresholds), (1, 0))
    thresholds = basis.to_user(standard).thresholds
    each = jax.tree.map(lambda value: jnp.broadcast_to(value, thresholds.shape), prior)
    return jnp.pad(jax.vmap(lambda own, value: own.log_density(value))(each, thresholds), (1, 0))


def log_sd_prior(problem: Problem, basis: Basis, standard: Params, standard_sd: Array) -> Array:
    if problem.priors.sd is None:
        return -jnp.square(standard_sd / default_sd_scales(problem).astype(standard_sd.dtype)).sum() / 2
    # Under a user's prior the random terms are only rescaled, so each SD changes by one factor.
    units = jnp.concatenate([jnp.diag(matrix) for matrix in basis.effect_maps(problem, standard)])
    return (problem.priors.sd.log_density(units * standard_sd) + jnp.log(units).sum()).astype(standard_sd.dtype)


def _log_defaults(problem: Problem, basis: Basis, standard: Params) -> Array:
    priors, total = problem.priors, jnp.zeros((), standard.thresholds.dtype)
    if priors.positions:
        # Coefficients with a prior of their own count as zero: the rest get the default of the smaller model.
        own = problem.layout.positions(*SLOPES, "scale")[list(priors.positions)]
        others = problem.unflatten(basis.unstretched(standard).flatten().at[own].set(0))
        standard = basis.standard_coefficients(others)
    if priors.coef is None:
        total += _default_slopes(problem, basis, standard)
    for block in FIXED_BLOCKS:
        if block.prior_sd is not None and problem.layout.size(block.name) and getattr(priors, block.name, None) is None:
            values = getattr(standard, block.name).ravel()
            total -= values @ values / (2 * block.prior_sd**2)
    return total


def _num_stated(problem: Problem) -> float:
    """How many free thresholds, slopes and contrasts in place of slopes have a prior in the user's units."""
    priors, free = problem.priors, problem.num_free_cuts
    slopes = range(problem.num_slopes) if priors.coef else [j for j in priors.positions if j < problem.num_slopes]
    by_cut = range(problem.X.shape[-1], problem.X.shape[-1] + problem.layout.size("nonparallel"))
    count = sum(free / (problem.num_levels - 1) if j in by_cut else 1 for j in slopes)
    count += len(priors.contrasts) * (priors.coef is None)
    return count + free * (not isinstance(priors.thresholds, Dirichlet))


def _restricted(prior: Density, positions: np.ndarray) -> Density:
    if not isinstance(prior, Normal | StudentT):
        return prior
    return evolve(prior, **{name: value[positions] for name, value in vars(prior).items() if value.ndim})


def _default_slopes(problem: Problem, basis: Basis, standard: Params) -> Array:
    # A nonparallel term's mean effect has the prior of a parallel one, and so has each departure from it.
    means, nonparallel = basis.mean_effects(standard), standard.nonparallel
    if problem.priors.contrasts:
        # The default is spherical here. Given the contrasts, it is therefore the same in the directions across them.
        own = np.eye(len(means))[problem.columns_with_priors(problem.priors)]
        stated = jnp.vstack([_in_standard(problem, basis, jnp.asarray(own)), _contrast_rows(problem, basis)])
        directions = jnp.linalg.qr(stated.T)[0]
        means -= directions @ (means @ directions)
    squares = means @ means + jnp.square(nonparallel - nonparallel.mean(1, keepdims=True)).sum()
    if basis.pattern is not None:
        # A pattern's departures move together, so they count as one: by their root mean square.
        squares += basis.patterned_effects(standard).var(1).sum()
    return -squares / (2 * default_scale(problem.link) ** 2)


def _dirichlet(problem: Problem, prior: Dirichlet, thresholds: Array) -> Array:
    thresholds = thresholds / prior.scale.astype(thresholds.dtype)
    log_shares, log_jacobian = shares_of_thresholds(problem.family, prior.link or problem.link, thresholds)
    # Under a structure too few thresholds are free to give any shares, so the prior is imaginary units per level.
    total = log_dirichlet(prior.concentration + bool(problem.num_tied), log_shares)
    if isinstance(prior, NestedDirichlet):
        excess = (prior.concentration * prior.pooled).sum() - prior.total
        total -= excess * logsumexp(log_shares, where=prior.pooled | ~prior.pooled.any())
    return total if problem.num_tied else total + log_jacobian
