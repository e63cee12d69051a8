"""The integral of the likelihood times the prior, over the samplers' coordinates and any random effects."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from jaxord.checks.evidence.bridge import LogMass, log_integral
from jaxord.checks.evidence.whitened import BATCH, Density, in_batches
from jaxord.core.groups import split
from jaxord.core.likelihood import pass_cost
from jaxord.core.problem import Problem
from jaxord.errors import FitError
from jaxord.inference.basis import standardize
from jaxord.inference.mixed.by_group import no_effects
from jaxord.inference.mixed.guide import Guide
from jaxord.inference.mixed.modes import find_modes
from jaxord.inference.mixed.posterior import MixedPosterior, has_few_groups
from jaxord.inference.posterior import Posterior, coordinates_at
from jaxord.runtime.compilation import compiled, sized_for
from jaxord.uncertainty.blocks import Floats

_FOR_COORDINATES = 256
"""Draws that set them. They need only be roughly right."""


def posterior_mass(rng: np.random.Generator, problem: Problem, flat: Floats, draws: int) -> LogMass:
    """`flat` has the draws of the parameters and effects, in the user's units; `draws` counts them before thinning."""
    few = flat[np.arange(_FOR_COORDINATES) * (len(flat) // 2) // _FOR_COORDINATES, : problem.num_params]
    with sized_for(pass_cost(problem) * problem.num_params):
        posterior = _posterior_near(problem, few)
    with sized_for(flat.size):
        points = in_batches(lambda batch: _positions(posterior, batch), flat)
    if not (np.isfinite(points).all() and points[: len(points) // 2].std(0).all()):
        raise FitError("The marginal likelihood needs draws that move within the prior's range; check the sampler.")
    density = Density(Partial(_log_density, posterior), pass_cost(problem), problem.num_free)
    with sized_for(density.cost * (draws + 16 * problem.num_effects)):
        return log_integral(rng, density, points, draws)


@compiled()
def _posterior_near(problem: Problem, flat: Any) -> Posterior | MixedPosterior:
    """In coordinates that make these draws nearly normal. The samplers choose theirs likewise, from the mode."""
    counts = problem.level_counts()
    problem, basis = standardize(problem, constant_first=True)
    user = problem.unflatten(flat)
    free = jax.vmap(lambda each: problem.narrow(basis.to_standard(each).flatten()))(user.fixed)
    cov = jnp.atleast_2d(jnp.cov(free.T))
    # The ridge is for more parameters than draws.
    root = jnp.linalg.cholesky(jnp.linalg.inv(cov + 1e-6 * jnp.diag(jnp.diag(cov))))
    fixed = Posterior(problem, basis, coordinates_at(problem, counts, free.mean(0), root))
    if not problem.factors:
        return fixed

    # Only the effects need a guide.
    unguided = MixedPosterior(fixed, None)  # type: ignore[arg-type]
    covariances = jax.vmap(lambda each: unguided.locate(each)[0])(user)[:, problem.free_layout.num_fixed :]
    center, roots = problem.unpack(free.mean(0))[0], unguided.roots(covariances.mean(0))
    guide = Guide.at(problem, center, roots, find_modes(problem, center, roots, no_effects(problem)))
    sd_scales = None if has_few_groups(problem) else jnp.exp(covariances[:, : problem.num_sds]).std(0)
    return MixedPosterior(fixed, guide, sd_scales)


@compiled()
def _positions(posterior: Posterior | MixedPosterior, flat: Any) -> Array:
    def of_draw(draw: Array) -> Array:
        position, deviations = posterior.locate(posterior.problem.unflatten(draw))
        return jnp.concatenate([position, *(part.ravel() for part in deviations)])

    return jax.vmap(of_draw)(flat)


def _log_density(posterior: Posterior | MixedPosterior, point: Array) -> Array:
    if isinstance(posterior, Posterior):
        return posterior.evaluate(point, BATCH)[0]
    problem = posterior.problem
    position, *parts = split(point, [problem.num_free, *(f.size * f.terms for f in problem.factors)])
    deviations = tuple(part.reshape(f.size, f.terms) for part, f in zip(parts, problem.factors, strict=True))
    return posterior.evaluate(position, deviations)[0]
