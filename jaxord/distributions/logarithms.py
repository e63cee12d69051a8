"""`log` and `log1p` for the likelihood's inner loops.

Where XLA's own are slow, they are a series, which vectorises, and is right to two units in the last place.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.runtime.workarounds import has_scalar_logarithms

_BITS_OF_ROOT_HALF = int(np.sqrt(0.5).view(np.int64))
_MANTISSA_BITS, _BIAS, _TERMS = 52, 1023, 10


def log(x: Array) -> Array:
    logged: Array = _series(x, x - 1) if has_scalar_logarithms(x.dtype) else jnp.log(x)
    return logged


def log1p(x: Array) -> Array:
    logged: Array = _series(1 + x, x) if has_scalar_logarithms(x.dtype) else jnp.log1p(x)
    return logged


@jax.custom_jvp
def _series(x: Array, less_one: Array) -> Array:
    """log x = e log 2 + 2 atanh((m - 1) / (m + 1)), where x = 2^e m and m is within a factor sqrt(2) of one."""
    bits = x.view(np.int64)
    exponent = (bits - _BITS_OF_ROOT_HALF) >> _MANTISSA_BITS
    mantissa = (bits - (exponent << _MANTISSA_BITS)).view(x.dtype)
    # This adds zero, and a derivative: inside a loop, JAX takes higher ones without the rule below.
    shrink = ((_BIAS - exponent).clip(1, 2 * _BIAS) << _MANTISSA_BITS).view(x.dtype)
    excess = jnp.where(exponent == 0, less_one, mantissa - 1 + (x - jax.lax.stop_gradient(x)) * shrink)
    ratio, tail = excess / (excess + 2), jnp.zeros_like(x)
    for k in range(_TERMS, 0, -1):
        tail = (tail + 2 / (2 * k + 1)) * (ratio * ratio)
    regular = exponent.astype(np.int32).astype(x.dtype) * math.log(2) + (excess - ratio * (excess - tail))
    return jnp.where(x > 0, jnp.where(x < jnp.inf, regular, x), jnp.where(x == 0, -jnp.inf, jnp.nan))


@_series.defjvp
def _series_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    return _series(*primals), tangents[0] / primals[0]
