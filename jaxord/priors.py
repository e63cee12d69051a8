"""Prior distributions, for the `priors` argument of `Model` and of `core.Problem`."""

from jaxord.core.priors import Dirichlet, Flat, MultivariateNormal, Normal, StudentT

__all__ = ["Dirichlet", "Flat", "MultivariateNormal", "Normal", "StudentT"]
