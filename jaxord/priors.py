"""Prior distributions, for the `priors` argument of `Model` and of `core.Problem`."""

from jaxord.core.priors import LKJ, Dirichlet, Flat, HalfNormal, MultivariateNormal, Normal, StudentT

__all__ = ["LKJ", "Dirichlet", "Flat", "HalfNormal", "MultivariateNormal", "Normal", "StudentT"]
