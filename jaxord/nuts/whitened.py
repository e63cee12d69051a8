"""The posterior as a density over one vector that is close to standard normal."""

from typing import NamedTuple

from jax import Array

from jaxord.core.covariance import Effects
from jaxord.core.groups import split
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.inference.mixed.posterior import MixedPosterior
from jaxord.inference.mixed.warp import Warp, approximate_any, density_given
from jaxord.inference.posterior import Gaussian, Posterior


class Whitened(NamedTuple):
    posterior: Posterior | MixedPosterior
    gaussian: Gaussian
    warp: Warp | None = None

    @staticmethod
    def of(problem: Problem) -> "Whitened":
        posterior, gaussian, warp = approximate_any(problem)
        return Whitened(posterior, gaussian if warp is None else warp.standard_normal(), warp)

    @property
    def size(self) -> int:
        return self.gaussian.center.size + self.posterior.problem.num_effects

    def split(self, white: Array) -> tuple[Array, Effects]:
        """The position, and e."""
        factors = self.posterior.problem.factors
        head, *rest = split(white, [self.gaussian.center.size, *(factor.size * factor.terms for factor in factors)])
        return self.gaussian.color(head), tuple(part.reshape(f.size, -1) for part, f in zip(rest, factors, strict=True))

    def evaluate(self, white: Array) -> tuple[Array, Params]:
        position, e = self.split(white)
        log_density, point = density_given(self.posterior, self.warp, e).evaluate(position)
        return log_density, point if isinstance(point, Params) else point.params
