"""The posterior that all three samplers share, and its normal approximation."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from jaxord.core.likelihood import log_likelihood
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.distributions.ordinal import look_up
from jaxord.inference.basis import Basis, standardize
from jaxord.inference.coordinates import Coordinates, Widening, slacks, widened
from jaxord.inference.derivatives import Expansion, expand_likelihood, sampling_likelihood
from jaxord.inference.newton import Ascent, maximize
from jaxord.inference.ordering import expand_barrier
from jaxord.inference.prior_density import log_prior_parts, with_default_thresholds
from jaxord.inference.restarts import distinct_modes, find_starts, from_each
from jaxord.inference.sparse_design import SparseDesign
from jaxord.runtime.compilation import compiled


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
        widening = 1 + min(1.0, 2 / self.center.size**0.5)
        return self.color(jax.random.uniform(key, shape + self.center.shape, self.center.dtype, -1.7, 1.7) * widening)

    @staticmethod
    def from_cov(center: Array, cov: Array) -> "Gaussian":
        root = jnp.linalg.cholesky(cov)
        return Gaussian(center, root, solve_triangular(root, jnp.eye(len(root), dtype=root.dtype), lower=True))


class Posterior(NamedTuple):
    """A density over unconstrained positions."""

    problem: Problem
    """In standard predictors."""
    basis: Basis
    coordinates: Coordinates | Widening
    sparse: SparseDesign | None = None

    @property
    def fixed(self) -> "Posterior":
        """As in a mixed model: the part for the fixed parameters, which here is all of it."""
        return self

    def standard_params(self, position: Array) -> Params:
        return self.coordinates.to_params(self.problem, position)[0]

    def position_of(self, user: Params) -> Array:
        return self.coordinates.to_position(self.problem, self.basis.to_standard(user))

    def locate(self, user: Params) -> tuple[Array, tuple[Array, ...]]:
        """As in a mixed model: the position, and no effects."""
        return self.position_of(user), ()

    def evaluate(self, position: Array, batch: int = 1) -> tuple[Array, Params]:
        """The log density, and the parameters in the user's units.

        `batch` is the size of any `vmap` around the call, to size the blocks of rows.
        """
        log_prior, params = self.log_prior(position)
        if self.sparse is not None:
            total = log_likelihood(*self.sparse.as_offset(self.problem, self.basis, params))
            return self.combine(log_prior, params, total)
        return self.combine(log_prior, params, sampling_likelihood(self.problem, params, batch))

    def combine(self, log_prior: Array, params: Params, log_likelihood: Array) -> tuple[Array, Params]:
        return jnp.where(log_prior == -jnp.inf, -jnp.inf, log_prior + log_likelihood), self.basis.to_user(params)

    def log_prior(self, position: Array) -> tuple[Array, Params]:
        """The log prior with the Jacobian of the coordinates, and the standard parameters."""
        params, log_jacobian = self.coordinates.to_params(self.problem, position)
        normal, other = log_prior_parts(self.problem, self.basis, params)
        # A Dirichlet with a concentration below 1 is infinite where rounding has merged two thresholds.
        merged = (log_jacobian == -jnp.inf) | (other == jnp.inf)
        return jnp.where(merged, -jnp.inf, log_jacobian + normal + other), params


def starting_point(problem: Problem) -> Array:
    """The free fixed parameters: no effects, and thresholds that match the levels' shares."""
    family, link = look_up(problem.family, problem.link)
    counts = problem.level_counts()
    counts += jnp.minimum(0.5, counts.sum() / counts.size) * (counts == 0)
    thresholds = family.thresholds_for(link, counts / counts.sum())
    free = problem.narrow(jnp.pad(thresholds, (0, problem.num_fixed - thresholds.size)))
    if not (problem.ordered and problem.has_patterned_thresholds):
        return free
    # The nearest thresholds that follow the pattern may be out of order.
    params = problem.unpack(free)[0]
    slack = slacks(problem, params)
    return problem.narrow(widened(problem, params, jnp.maximum(jnp.abs(slack).mean() / 20 - slack.min(), 0)).flatten())


class Peaks(NamedTuple):
    """A posterior's modes on a first axis, the largest first."""

    normals: Gaussian
    log_masses: Array
    """By Laplace's approximation, and beside the largest."""

    @property
    def log_volumes(self) -> Array:
        return jnp.log(jnp.diagonal(self.normals.root, axis1=1, axis2=2)).sum(1)


@compiled("search")
def approximate(problem: Problem, search: bool = False) -> tuple[Posterior, Gaussian, Peaks | None]:
    """The posterior of a model without random effects, and the normal that matches its mode and curvature.

    With `search`, that is the largest of the modes that restarts find, and all of them are returned too.
    """
    return approximate_by(problem, expand_likelihood, search)


def approximate_by(
    problem: Problem,
    expand_data: Callable[..., Expansion],
    search: bool,
    log_extra_prior: Callable[[Problem, Basis, Params, Array], Array | float] = lambda *_: 0.0,
    rough: bool = False,
    memory: Any = None,
) -> tuple[Posterior, Gaussian, Peaks | None]:
    """`approximate` for any likelihood. Parameters after the fixed ones must be unconstrained.

    `rough` and `memory` are Newton's.
    """
    problem, basis = standardize(with_default_thresholds(problem), constant_first=True)
    counts, null = problem.level_counts(), starting_point(problem)
    if problem.prior_only:
        problem = problem.with_rows(weights=0 * problem.weights)

    def log_fixed_prior(free: Array) -> Array:
        return jnp.add(*log_prior_parts(problem, basis, problem.unpack(free)[0]))

    def log_prior(free: Array) -> Array:
        return log_fixed_prior(free) + log_extra_prior(problem, basis, *problem.unpack(free))

    def expand(free: Array, *recalled: Any) -> Expansion:
        total = expand_data(problem, free, *recalled).plus(Expansion.of(log_prior, free))
        # The barrier is the Jacobian of the log gaps, so this is the mode in the sampler's coordinates.
        return total.plus(expand_barrier(problem, problem.unpack(free)[0])) if problem.ordered else total

    def climb(fixed: Array) -> Ascent:
        start = jnp.pad(fixed, (0, problem.num_params - problem.num_fixed))
        return maximize(expand, start, counts.sum(), exact=False, rough=rough, memory=memory)

    if not search:
        mode = climb(null)
        coordinates = coordinates_at(problem, counts, mode.position, mode.root)
        return Posterior(problem, basis, coordinates), normal_at(problem, coordinates, mode.position, mode.root), None

    starts = find_starts(problem, null, log_fixed_prior)
    modes, log_masses = _by_mass(problem, from_each(climb, starts), starts.count)
    coordinates = coordinates_at(problem, counts, modes.position[0], modes.root[0])
    normals = jax.lax.map(lambda mode: normal_at(problem, coordinates, mode.position, mode.root), modes)
    usable = jnp.isfinite(normals.inverse_root).all((1, 2)) & jnp.isfinite(log_masses)
    # A place without a mode of its own repeats the first, with no mass to speak of.
    normals = jax.tree.map(lambda a: a[usable * jnp.arange(len(usable))], normals)
    peaks = Peaks(normals, jnp.where(usable, log_masses - log_masses[0], -1e4))
    return Posterior(problem, basis, coordinates), jax.tree.map(lambda a: a[0], normals), peaks


def _by_mass(problem: Problem, ends: Ascent, count: Array) -> tuple[Ascent, Array]:
    """The distinct modes among the first `count`, in falling order of their log masses; the rest have -inf."""
    log_masses = ends.expansion.value - jnp.log(jnp.diagonal(ends.root, axis1=1, axis2=2)).sum(1)
    if problem.ordered:
        log_masses -= jax.lax.map(lambda free: expand_barrier(problem, problem.unpack(free)[0]).value, ends.position)
    places = jnp.arange(len(log_masses))
    log_masses = jnp.where((places < count) & ~jnp.isnan(log_masses), log_masses, -jnp.inf)
    kept, distinct = distinct_modes(ends.position, ends.root, log_masses)
    return jax.tree.map(lambda a: a[kept], ends), jnp.where(places < distinct, log_masses[kept], -jnp.inf)


def _covariance_root(root: Array) -> Array:
    return solve_triangular(root, jnp.eye(len(root), dtype=root.dtype), lower=True).T


def coordinates_at(problem: Problem, counts: Array, mode: Array, root: Array) -> Coordinates | Widening:
    """`root` is the Cholesky factor of the information at the mode."""
    params = problem.unpack(mode)[0]
    gap_sd = jnp.linalg.norm(jnp.diff(problem.unpack(_covariance_root(root).T)[0].thresholds), axis=0)
    if problem.ordered and not problem.has_free_gaps:
        slack, along = jax.linearize(lambda free: slacks(problem, problem.unpack(free)[0]), mode)
        sd = jnp.linalg.norm(jax.vmap(along, 1)(_covariance_root(root)), axis=0)
        return Widening(2 / sd[jnp.argmin(slack / sd)])
    sharpness = jnp.maximum(jnp.diff(params.thresholds) / gap_sd, 1)[: problem.num_free_cuts - 1]
    coordinates = Coordinates(jnp.argmin(jnp.abs(jnp.cumsum(counts)[:-1] - counts.sum() / 2)), sharpness, sharpness)
    return coordinates._replace(center=coordinates.log_gaps(problem, params)) if problem.ordered else coordinates


def normal_at(problem: Problem, coordinates: Coordinates | Widening, mode: Array, root: Array) -> Gaussian:
    def to_position(free: Array) -> Array:
        params, rest = problem.unpack(free)
        return jnp.append(coordinates.to_position(problem, params), rest)

    center, along = jax.linearize(to_position, mode)
    moves = jax.vmap(along, 1, 1)(_covariance_root(root))
    return Gaussian.from_cov(center, moves @ moves.T)
