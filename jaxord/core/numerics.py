"""Small pieces of arithmetic that stay accurate, with finite gradients, where the obvious form fails."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxord.core.logarithms import log


def epsilon(like: Array) -> float:
    return float(np.finfo(like.dtype).eps)


def as_floats(*values: ArrayLike) -> list[Array]:
    """The values as arrays of their common floating-point type."""
    arrays = [jnp.asarray(value) for value in values]
    dtype = jnp.result_type(*arrays, float)
    return [array.astype(dtype) for array in arrays]


def magnitude(x: Array) -> Array:
    """`abs`, differentiated at zero like the `x <= 0` branch of the formulas that use it."""
    return jnp.where(x > 0, x, -x)


def log_of(probability: Array, complement: Array) -> Array:
    """The log of a probability, taken from its complement where it has rounded towards one."""
    close = complement < epsilon(probability) ** 0.25
    series = -complement * (1 + complement * (1 / 2 + complement / 3))
    return jnp.where(close, series, log(probability))


def safe_sqrt(x: Array) -> Array:
    """Zero at and below zero, with a derivative of zero there."""
    return jnp.where(x > 0, jnp.sqrt(jnp.where(x > 0, x, 1)), 0 * x)


def open_uniform(u: Array) -> Array:
    """A uniform draw moved off 0 and 1, where quantiles are infinite."""
    return jnp.clip(u, epsilon(u) / 2, 1 - epsilon(u) / 2)
