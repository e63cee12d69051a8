"""A `Problem` as a NumPyro model, with the priors of the Gibbs samplers."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpyro
from jax import Array

from jaxord.core.groups import split
from jaxord.core.mixed.posterior import MixedPosterior, approximate_any
from jaxord.core.params import Params
from jaxord.core.posterior import Gaussian, Posterior
from jaxord.core.problem import Problem, check_problem


class Whitened(NamedTuple):
    """The posterior as a density over one vector that is close to standard normal."""

    posterior: Posterior | MixedPosterior
    gaussian: Gaussian

    @staticmethod
    def of(problem: Problem) -> "Whitened":
        return Whitened(*approximate_any(problem))

    @property
    def size(self) -> int:
        return self.posterior.problem.num_free + self.posterior.problem.num_effects

    def evaluate(self, white: Array) -> tuple[Array, Params]:
        problem = self.posterior.problem
        head, *rest = split(white, [problem.num_free, *(factor.size * factor.terms for factor in problem.factors)])
        if isinstance(self.posterior, Posterior):
            return self.posterior.evaluate(self.gaussian.color(head))
        e = tuple(part.reshape(factor.size, -1) for part, factor in zip(rest, problem.factors, strict=True))
        log_density, point = self.posterior.evaluate(self.gaussian.color(head), e)
        return log_density, point.params


def model(problem: Problem) -> Callable[[], None]:
    """A model that takes no arguments. Its sites are the fields of `Params`, with "effects_0", ... per factor.

    Those are functions of one sampled site, "white", in which the posterior is close to standard
    normal. NumPyro's default starting points and mass matrix are therefore already good.
    """
    check_problem(problem)
    return functools.partial(whitened_model, Whitened.of(problem))


def whitened_model(target: Whitened) -> None:
    # The mask leaves the density to the factor; the normal only serves to draw starting points.
    white = numpyro.sample("white", numpyro.distributions.Normal().expand([target.size]).to_event(1).mask(False))
    log_density, params = target.evaluate(white)
    numpyro.factor("log_density", log_density)
    sites = params._asdict()
    sites |= {f"effects_{f}": values for f, values in enumerate(sites.pop("effects"))}
    for name, value in sites.items():
        if value is not None and value.size:
            numpyro.deterministic(name, value)
