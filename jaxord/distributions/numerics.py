"""Small pieces of arithmetic that stay accurate, with finite gradients, where the obvious form fails."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxord.runtime.devices import on_cpu

_SHORT = 32


def epsilon(like: Array) -> float:
    return float(np.finfo(like.dtype).eps)


def as_floats(*values: ArrayLike) -> list[Array]:
    """The values as arrays of their common floating-point type."""
    arrays = [jnp.asarray(value) for value in values]
    dtype = jnp.result_type(*arrays, float)
    return [array.astype(dtype) for array in arrays]


def vectorized[T](function: Callable[..., T], *arrays: Array) -> T:
    """An elementwise function of arrays whose last axis is short, such as one over cuts.

    XLA's CPU code vectorises the last axis alone, so a loop over a short one is up to ten times faster.
    """
    shape = jnp.broadcast_shapes(*map(jnp.shape, arrays))
    if len(shape) < 2 or not 1 < shape[-1] <= _SHORT or not on_cpu():
        return function(*arrays)
    turned = [jnp.moveaxis(jnp.broadcast_to(array, shape), -1, 0) for array in arrays]
    result: T = jax.tree.map(lambda a: jnp.moveaxis(a, 0, -1), jax.lax.map(lambda each: function(*each), turned))
    return result


def magnitude(x: Array) -> Array:
    """`abs`, differentiated at zero like the `x <= 0` branch of the formulas that use it."""
    return jnp.where(x > 0, x, -x)


def log_of(probability: Array, complement: Array) -> Array:
    """The log of a probability, taken from its complement where it has rounded towards one."""
    close = complement < epsilon(probability) ** 0.25
    series = -complement * (1 + complement * (1 / 2 + complement / 3))
    return jnp.where(close, series, jnp.log(probability))


def safe_sqrt(x: Array) -> Array:
    """Zero at and below zero, with a derivative of zero there."""
    return jnp.where(x > 0, jnp.sqrt(jnp.where(x > 0, x, 1)), 0 * x)


def open_uniform(u: Array) -> Array:
    """A uniform draw moved off 0 and 1, where quantiles are infinite."""
    return jnp.clip(u, epsilon(u) / 2, 1 - epsilon(u) / 2)
