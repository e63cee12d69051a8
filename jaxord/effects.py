"""Distributions of a random effect, for `effects=` and for `core.marginalize`."""

from jaxord.distributions.effects import Discrete, MonteCarlo, Normal

__all__ = ["Discrete", "MonteCarlo", "Normal"]
