"""A density in coordinates where a normal that approximates it is standard, and Hamiltonian steps in them.

The density of such a point z is the standard normal's times exp(log_ratio(z)). A `power` between 0 and 1 on that ratio
gives the distributions that lie between the normal and the density.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from scipy.linalg import solve_triangular

from jaxord.runtime.compilation import compiled
from jaxord.runtime.tracing import to_host
from jaxord.uncertainty.blocks import Floats

BATCH = 64
"""Points to a call, so that one program serves any number of them."""
_CACHED_CELLS = 1 << 16
"""About as many row evaluations are made side by side."""
_TURN = 1.3
"""The mean angle of a Hamiltonian step. Under a normal, a quarter turn would give an independent draw."""
_LEAPFROGS, _LEAST_ACCEPTANCE = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32), 0.7


class Density(NamedTuple):
    function: Callable[[Array], Array]
    """A `Partial`, from one vector to its log density."""
    cost: int
    """Of one call, in row evaluations."""
    correlated: int
    """How many of the first coordinates may be strongly correlated. The rest are standardised random effects."""
    batch: int = BATCH

    def __call__(self, points: Floats, gradient: bool = False) -> tuple[Floats, Floats]:
        """At each point, the log density and, on request, its gradient."""
        together = math.gcd(self.batch, 1 << (_CACHED_CELLS // self.cost).bit_length())
        values, gradients = in_batches(
            lambda few: _evaluate(self.function, few, gradient, together), points, self.batch
        )
        return np.where(np.isfinite(values), values, -np.inf), gradients


def in_batches(function: Callable[[Floats], Any], points: Floats, size: int = BATCH) -> Any:
    """Applies a compiled function to `size` points at a time, and joins its results."""
    padded = np.concatenate([points, np.repeat(points[:1], -len(points) % size, 0)])
    parts = [to_host(function(batch)) for batch in np.split(padded, len(padded) // size)]
    return jax.tree.map(lambda *each: np.concatenate(each)[: len(points)], *parts)


@compiled("gradient", "together")
def _evaluate(function: Callable[[Array], Array], points: Any, gradient: bool, together: int) -> Any:
    at_point = jax.value_and_grad(function) if gradient else lambda point: (function(point), point[:0])
    return jax.lax.map(at_point, points, batch_size=together if together > 1 else None)


class Particles(NamedTuple):
    z: Floats
    log_ratio: Floats
    gradient: Floats
    """Of `log_ratio`."""


class Whitened(NamedTuple):
    density: Density
    center: Floats
    sd: Floats
    root: Floats
    """The Cholesky factor of the correlations among the first coordinates."""

    @staticmethod
    def fitted(density: Density, points: Floats) -> "Whitened":
        """By the moments of these draws. Where they are few beside the dimensions, correlations are shrunk."""
        center, sd = points.mean(0), points.std(0)
        scores = ((points - center) / sd)[:, : density.correlated]
        shrinkage = min(density.correlated / len(points), 1) ** 2
        correlations = (1 - shrinkage) * scores.T @ scores / len(points) + shrinkage * np.eye(density.correlated)
        return Whitened(density, center, sd, np.linalg.cholesky(correlations))

    def color(self, z: Floats) -> Floats:
        first, rest = np.split(z, [len(self.root)], 1)
        return np.asarray(self.center + self.sd * np.hstack([first @ self.root.T, rest]))

    def whiten(self, points: Floats) -> Floats:
        first, rest = np.split((points - self.center) / self.sd, [len(self.root)], 1)
        return np.hstack([solve_triangular(self.root, first.T, lower=True).T, rest])

    def log_ratio(self, z: Floats) -> Floats:
        return self.density(self.color(z))[0] - self._log_normal(z)

    def particles(self, z: Floats) -> Particles:
        values, gradient = self.density(self.color(z), gradient=True)
        first, rest = np.split(gradient * self.sd, [len(self.root)], 1)
        return Particles(z, values - self._log_normal(z), np.hstack([first @ self.root, rest]) + z)

    def _log_normal(self, z: Floats) -> Floats:
        log_volume = np.log(self.sd).sum() + np.log(np.diag(self.root)).sum()
        return np.asarray(-(np.vecdot(z, z) + z.shape[1] * math.log(2 * math.pi)) / 2 - log_volume)

    @np.errstate(all="ignore")  # a path that diverges is rejected
    def step(
        self, rng: np.random.Generator, start: Particles, power: Floats | float, leapfrogs: int
    ) -> tuple[Particles, float]:
        """Moves each particle under its own power of the ratio; also returns the acceptance rate.

        The normal's part of the dynamics is a rotation, and is solved exactly (Shahbaba, Lan, Johnson and Neal, 2014).
        """

        def energy(particles: Particles, momentum: Floats) -> Any:
            squares = np.vecdot(particles.z, particles.z) + np.vecdot(momentum, momentum)
            return squares / 2 - power * particles.log_ratio

        angle = rng.uniform(0.5, 1.5, (len(start.z), 1)) * _TURN / leapfrogs
        kick = angle / 2 * np.reshape(power, (-1, 1))
        end, momentum = start, rng.standard_normal(start.z.shape)
        before = energy(start, momentum)
        for _ in range(leapfrogs):
            momentum = momentum + kick * end.gradient
            z = np.cos(angle) * end.z + np.sin(angle) * momentum
            momentum = np.cos(angle) * momentum - np.sin(angle) * end.z
            end = self.particles(z)
            momentum = momentum + kick * end.gradient
        accepted = energy(end, momentum) - before < rng.standard_exponential(len(before))
        moved = (np.where(accepted, new.T, old.T).T for new, old in zip(end, start, strict=True))
        return Particles(*moved), float(accepted.mean())

    def leapfrogs_for(self, rng: np.random.Generator, particles: Particles) -> int:
        """The fewest with which most steps from these draws are accepted."""
        enough = (count for count in _LEAPFROGS if self.step(rng, particles, 1.0, count)[1] >= _LEAST_ACCEPTANCE)
        return next(enough, _LEAPFROGS[-1])
