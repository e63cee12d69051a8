"""Thresholds for an optimiser: any real vector stands for increasing ones."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxord.distributions.dirichlet import thresholds_for_shares
from jaxord.distributions.numerics import as_floats
from jaxord.errors import InputError
from jaxord.runtime.tracing import as_array, is_concrete


def ordered(free: ArrayLike) -> Array:
    """Increasing thresholds from any numbers: the first as it is, and then gaps that are the softplus of the others.

    Args:
        free: K - 1 numbers on a last axis.

    Returns:
        The thresholds, in the same shape.

    Example:
        >>> free = jo.core.unordered(shares=[10, 20, 10])
        >>> jo.core.probs(0.0, jo.core.ordered(free)).round(2).tolist()
        [0.25, 0.5, 0.25]
    """
    values = _along_last_axis("free", free)
    return jnp.cumsum(values.at[..., 1:].set(jax.nn.softplus(values[..., 1:])), -1)


def unordered(thresholds: ArrayLike | None = None, *, shares: ArrayLike | None = None, link: str = "logit") -> Array:
    """The numbers that `ordered` turns into these thresholds; or a start, from the levels' shares.

    Args:
        thresholds: K - 1 increasing values on a last axis.
        shares: in their place, K counts or shares, all above zero, which the levels then have where eta is zero.
        link: the one that `shares` are for.

    Returns:
        K - 1 numbers on a last axis.
    """
    if (thresholds is None) == (shares is None):
        raise InputError("unordered takes either thresholds, or shares=[...].")
    if shares is not None:
        sizes = _along_last_axis("shares", shares)
        if sizes.shape[-1] < 2 or (is_concrete(sizes) and not (np.asarray(sizes) > 0).all()):
            raise InputError("shares needs two levels or more, all above zero. Add a half to each if one is empty.")
        thresholds = thresholds_for_shares("cumulative", link, sizes / sizes.sum(-1, keepdims=True))
    values = _along_last_axis("thresholds", thresholds)
    gaps = jnp.diff(values)
    if is_concrete(gaps) and not (np.asarray(gaps) > 0).all():
        raise InputError("The thresholds must increase.")
    return values.at[..., 1:].set(gaps + jnp.log(-jnp.expm1(-gaps)))


def _along_last_axis(name: str, given: Any) -> Array:
    values = as_array(given)
    if values.ndim == 0 or values.shape[-1] == 0 or values.dtype.kind not in "iuf":
        raise InputError(f"{name} must be numbers along a last axis, but has shape {values.shape}.")
    return jnp.asarray(as_floats(values)[0])
