"""A posterior with several modes, folded onto one (the Warp-U transformation; Wang, Jones and Meng, 2022).

Mode k has a normal approximation x_k(z) = center_k + root_k z, and claims the share r_k(x) of the density at x.
Then z has the density sum_k p(x_k(z)) r_k(x_k(z)) |root_k|, which is near a standard normal however far apart the
modes lie. One more coordinate, itself standard normal, picks a mode in proportion to its term of that sum. The
result is exact whatever the approximations, and any sampler that suits one mode now visits them all.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtr, ndtri

from jaxord.core.covariance import Effects
from jaxord.core.likelihood import newton_cost
from jaxord.core.problem import Problem
from jaxord.distributions.numerics import open_uniform
from jaxord.inference.mixed.guide import Guide
from jaxord.inference.mixed.posterior import GivenEffects, MixedPosterior, approximate_mixed
from jaxord.inference.mixed.quadrature import nodes_for_a_start
from jaxord.inference.posterior import Gaussian, Peaks, Posterior, approximate
from jaxord.inference.restarts import has_heavy_priors, likelihood_is_concave
from jaxord.runtime.compilation import sized_for
from jaxord.runtime.rehearsal import end_rehearsal
from jaxord.runtime.tracing import is_eager, namespace, to_device, to_host

_LEAST_LOG_MASS = -10.0
"""Beside the largest, by Laplace's approximation. A mode with less would hardly be drawn once in a long run."""
_T_DEGREES = 8


class Warp(NamedTuple):
    peaks: Peaks
    guides: Guide | None = None
    """In a mixed model, one for each mode."""

    def standard_normal(self) -> Gaussian:
        """Over warped positions."""
        center = self.peaks.normals.center
        identity = namespace(center).eye(center.shape[1] + 1, dtype=center.dtype)
        return to_device(Gaussian(0 * identity[0], identity, identity))

    def positions(self, warped: Array) -> Array:
        return jax.vmap(Gaussian.color, (0, None))(self.peaks.normals, warped[:-1])

    def log_shares(self, position: Array) -> Array:
        """Each mode's claim there. Under t tails, no claim falls off faster than the posterior does."""
        z = jax.vmap(Gaussian.whiten, (0, None))(self.peaks.normals, position)
        log_t = -(_T_DEGREES + position.size) / 2 * jnp.log1p(jnp.square(z).sum(1) / _T_DEGREES)
        return jax.nn.log_softmax(self.peaks.log_masses - self.peaks.log_volumes + log_t)

    def at_mode(self, posterior: Any, mode: Array) -> Any:
        return (
            posterior if self.guides is None else posterior._replace(guide=jax.tree.map(lambda a: a[mode], self.guides))
        )


class Warped(NamedTuple):
    """The density of a warped position; in a mixed model, with e held still."""

    posterior: Posterior | MixedPosterior
    warp: Warp
    e: Effects = ()

    @property
    def problem(self) -> Problem:
        return self.posterior.problem

    def evaluate(self, position: Array, batch: int = 1) -> tuple[Array, Any]:
        terms, points = self._terms(position, batch)
        mode = (jnp.cumsum(jax.nn.softmax(terms))[:-1] < ndtr(position[-1])).sum()
        return _log_density(terms, position[-1]), jax.tree.map(lambda a: a[mode], points)

    def pinned(self, position: Array, mode: Array, u: Array | float) -> tuple[Array, Array, Any]:
        """With a last coordinate that picks this mode, at its quantile `u`; also the log density and the point."""
        terms, points = self._terms(position, 1)
        chances = jax.nn.softmax(terms)
        pick = ndtri(open_uniform(jnp.cumsum(chances)[mode] - u * chances[mode]))
        return position.at[-1].set(pick), _log_density(terms, pick), jax.tree.map(lambda a: a[mode], points)

    def _terms(self, warped: Array, batch: int) -> tuple[Array, Any]:
        warp, count = self.warp, len(self.warp.peaks.log_masses)

        def of_mode(mode: Array, position: Array) -> tuple[Array, Any]:
            if not self.e:
                assert isinstance(self.posterior, Posterior)
                log_density, point = self.posterior.evaluate(position, batch * count)
            else:
                log_density, point = warp.at_mode(self.posterior, mode).evaluate(position, self.e)
                point = point._replace(mode=mode)
            return log_density + warp.log_shares(position)[mode] + warp.peaks.log_volumes[mode], point

        return jax.vmap(of_mode)(jnp.arange(count), warp.positions(warped))


def density_given(
    posterior: Posterior | MixedPosterior, warp: Warp | None, e: Effects
) -> Posterior | GivenEffects | Warped:
    """The density of a sampler's position, with any standardised effects `e` held still."""
    if warp is not None:
        return Warped(posterior, warp, e)
    return GivenEffects(posterior, e) if isinstance(posterior, MixedPosterior) else posterior


def _log_density(terms: Array, pick: Array) -> Array:
    return jax.nn.logsumexp(terms) - pick * pick / 2


def warp_position(warp: Warp, position: Array) -> tuple[Array, Array]:
    """A warped position, whose last coordinate is still to be `pinned`; and the mode with the most claim there."""
    mode = warp.log_shares(position).argmax()
    return jnp.pad(jax.tree.map(lambda a: a[mode], warp.peaks.normals).whiten(position), (0, 1)), mode


def approximate_any(problem: Problem) -> tuple[Posterior | MixedPosterior, Gaussian, Warp | None]:
    """The posterior, the normal at its largest mode, and a warp if other modes have mass or, when traced, might."""
    eager = is_eager(problem)
    search = not problem.prior_only and (not likelihood_is_concave(problem) or (eager and has_heavy_priors(problem)))
    with sized_for(newton_cost(problem, nodes_for_a_start(problem), search)):
        if problem.factors:
            posterior, gaussian, peaks, guides = approximate_mixed(problem, search)
        else:
            (posterior, gaussian, peaks), guides = approximate(problem, search), None  # type: ignore[assignment]
    if peaks is None or not eager:
        return posterior, gaussian, None if peaks is None else Warp(peaks, guides)
    end_rehearsal()
    count = int((to_host(peaks.log_masses) > _LEAST_LOG_MASS).sum())
    warp = jax.tree.map(lambda a: a[:count], to_host(Warp(peaks, guides))) if count > 1 else None
    return posterior, gaussian, to_device(warp)
