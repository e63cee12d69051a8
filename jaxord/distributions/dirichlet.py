"""A prior on thresholds, by way of a Dirichlet on the levels' probabilities when eta is zero."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.distributions.ordinal import look_up


def thresholds_for_shares(family: str, link: str, shares: Array) -> Array:
    """Those that give the levels these probabilities when eta is zero."""
    rule, noise = look_up(family, link)
    # A small concentration gives shares that underflow, and their thresholds would be infinite.
    thresholds = rule.thresholds_for(noise, jnp.maximum(shares, float(np.finfo(shares.dtype).tiny) ** 0.5))
    return jax.lax.cummax(thresholds, shares.ndim - 1) if rule.ordered else thresholds


def shares_of_thresholds(family: str, link: str, thresholds: Array) -> tuple[Array, Array]:
    """The other way: the levels' log-probabilities, and the log-Jacobian of the map to the probabilities."""
    rule, noise = look_up(family, link)
    return rule.log_probs(noise, jnp.zeros((), thresholds.dtype), thresholds), rule.log_jacobian(noise, thresholds)


def log_dirichlet(concentration: Array, log_shares: Array) -> Array:
    """The log density, less its constant."""
    return ((concentration - 1) * log_shares).sum(-1)
