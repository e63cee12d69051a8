"""Prior distributions, for the `priors` argument of `Model` and of `core.Problem`."""

from jaxord.core.priors import LKJ, Contrast, Dirichlet, Flat, HalfNormal, MultivariateNormal, Normal, StudentT

__all__ = ["LKJ", "Contrast", "Dirichlet", "Flat", "HalfNormal", "MultivariateNormal", "Normal", "StudentT"]
