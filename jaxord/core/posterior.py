"""The posterior that all three samplers share, and its normal approximation."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from jaxord.core.basis import Basis, standardize
from jaxord.core.coordinates import Coordinates
from jaxord.core.derivatives import Expansion, expand_likelihood, sampling_likelihood
from jaxord.core.distribution import look_up
from jaxord.core.newton import maximize
from jaxord.core.ordering import expand_barrier
from jaxord.core.prior_density import log_prior_parts, with_default_thresholds
from jaxord.core.problem import Params, Problem
from jaxord.core.tracing import compiled


class Gaussian(NamedTuple):
    """Positions are center + root @ z, for standard normal z."""

    center: Array
    root: Array
    inverse_root: Array

    def color(self, z: Array) -> Array:
        return self.center + z @ self.root.T

    def whiten(self, position: Array) -> Array:
        return (position - self.center) @ self.inverse_root.T

    def disperse(self, key: Array, shape: tuple[int, ...] = ()) -> Array:
        """A start for a chain: wider than the normal, so that R-hat has something to detect."""
        # In many dimensions the same factor would put the start absurdly far out.
        spread = 1 + min(1.0, 2 / self.center.size**0.5)
        return self.color(jax.random.uniform(key, shape + self.center.shape, self.center.dtype, -1.7, 1.7) * spread)

    @staticmethod
    def from_cov(center: Array, cov: Array) -> "Gaussian":
        root = jnp.linalg.cholesky(cov)
        return Gaussian(center, root, solve_triangular(root, jnp.eye(len(root), dtype=root.dtype), lower=True))


class Posterior(NamedTuple):
    """A density over unconstrained positions."""

    problem: Problem
    """In standard predictors."""
    basis: Basis
    coordinates: Coordinates

    def standard_params(self, position: Array) -> Params:
        return self.coordinates.to_params(self.problem, position)[0]

    def evaluate(self, position: Array, batch: int = 1) -> tuple[Array, Params]:
        """The log density, and the parameters in the user's units.

        `batch` is the size of any `vmap` around the call, to size the blocks of rows.
        """
        log_prior, params = self.log_prior(position)
        total = log_prior + sampling_likelihood(self.problem, params, batch)
        return jnp.where(log_prior == -jnp.inf, -jnp.inf, total), self.basis.to_user(params)

    def log_prior(self, position: Array) -> tuple[Array, Params]:
        """The log prior with the Jacobian of the coordinates, and the standard parameters."""
        params, log_jacobian = self.coordinates.to_params(self.problem, position)
        normal, other = log_prior_parts(self.problem, self.basis, params)
        return jnp.where(log_jacobian == -jnp.inf, -jnp.inf, log_jacobian + normal + other), params


def starting_point(problem: Problem) -> Array:
    """The fixed parameters: no effects, and thresholds that match the levels' shares."""
    family, link = look_up(problem.family, problem.link)
    counts = problem.level_counts()
    counts += jnp.minimum(0.5, counts.sum() / counts.size) * (counts == 0)
    return jnp.pad(family.thresholds_for(link, counts / counts.sum()), (0, problem.num_slopes))


@compiled()
def approximate(problem: Problem) -> tuple[Posterior, Gaussian]:
    """The posterior of a model without random effects, and the normal that matches its mode and curvature."""
    return approximate_by(problem, lambda standard, flat: expand_likelihood(standard, standard.unflatten(flat)))


def approximate_by(
    problem: Problem,
    expand_data: Callable[[Problem, Array], Expansion],
    log_extra_prior: Callable[[Problem, Basis, Array], Array | float] = lambda *_: 0.0,
) -> tuple[Posterior, Gaussian]:
    """`approximate` for any likelihood. Parameters after the fixed ones must be unconstrained."""
    problem, basis = standardize(with_default_thresholds(problem))
    ordered, fixed = look_up(problem.family, problem.link)[0].ordered, problem.num_fixed

    def log_prior(flat: Array) -> Array:
        normal, other = log_prior_parts(problem, basis, problem.unflatten(flat[:fixed]))
        return normal + other + log_extra_prior(problem, basis, flat[fixed:])

    def expand(flat: Array) -> Expansion:
        (value, gradient), along = jax.linearize(jax.value_and_grad(log_prior), flat)
        prior = Expansion(value, gradient, jax.vmap(along)(jnp.eye(flat.size, dtype=flat.dtype))[1])
        total = expand_data(problem, flat).plus(prior)
        # The barrier is the Jacobian of the log gaps, so this is the mode in the sampler's coordinates.
        return total.plus(expand_barrier(problem, problem.unflatten(flat))) if ordered else total

    counts = problem.level_counts()
    mode = maximize(
        expand, jnp.pad(starting_point(problem), (0, problem.num_params - fixed)), counts.sum(), exact=False
    )
    root = solve_triangular(mode.root, jnp.eye(problem.num_params, dtype=mode.root.dtype), lower=True).T

    cuts = problem.num_levels - 1
    gap_sd = jnp.linalg.norm(jnp.diff(root[:cuts], axis=0), axis=1)
    coordinates = Coordinates(
        anchor=jnp.argmin(jnp.abs(jnp.cumsum(counts)[:-1] - counts.sum() / 2)),
        sharpness=jnp.maximum(jnp.diff(mode.position[:cuts]) / gap_sd, 1),
        center=jnp.zeros_like(gap_sd),
    )

    def to_position(flat: Array) -> Array:
        return jnp.append(coordinates.to_position(problem, problem.unflatten(flat[:fixed])), flat[fixed:])

    center, along = jax.linearize(to_position, mode.position)
    root = jax.vmap(along, 1, 1)(root)
    return Posterior(problem, basis, coordinates._replace(center=center[1:cuts])), Gaussian.from_cov(
        center, root @ root.T
    )
