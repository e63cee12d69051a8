"""The log determinant of a positive definite A that is known only by its products, and is not far from the identity.

For a probe z of random signs, z' log(A) z has the mean log |A| (Hutchinson, 1990). Conjugate gradients for A^-1 z give
that form too, by Lanczos quadrature (Ubaru, Chen and Saad, 2017); and z' A^-1 dA z has the mean d log |A|.
Kündig and Sigrist (arXiv 2505.09552) apply this to crossed effects.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.distributions.numerics import epsilon

PROBES = 8
"""In a batch."""
MOST_ITERATIONS = 2000
_SHIFTS = np.exp(np.arange(-20.0, 17))[:, None]
"""log a is the integral over log t of t / (1 + t) - t / (a + t). On this grid the sum is right to 1e-7."""


def probes(batch: Any, size: int, dtype: Any) -> Array:
    """Always the same for a batch's number, so that the estimate is a smooth function of A."""
    key = jax.random.fold_in(jax.random.key(0, impl="threefry2x32"), batch)
    bits = jax.random.bits(key, (size, 1), jnp.uint8) >> np.arange(PROBES, dtype=np.uint8)
    return 1 - 2 * (bits & 1).astype(dtype)


class _Iterate(NamedTuple):
    solution: Array
    residual: Array
    direction: Array
    length: Array
    """Of the last step. With `ratio`, by which it cut the squared residual, it gives a row of the Lanczos matrix T."""
    ratio: Array
    pivot: Array
    """The last of T + t, for each shift t."""
    term: Array
    resolvent: Array
    """z' (A + t)^-1 z, as the sum of the terms so far."""
    number: Array


def solve_and_log(times: Callable[[Array], Array], z: Array) -> tuple[Array, Array]:
    """A^-1 z, and z' log(A) z for each column; NaN if they do not converge. It is not to be differentiated."""
    shifts, least = _SHIFTS.astype(z.dtype), len(z) * epsilon(z) ** 0.7

    def going(last: _Iterate) -> Array:
        return jnp.logical_and(_dots(last.residual, last.residual).max() > least, last.number < MOST_ITERATIONS)

    def step(last: _Iterate) -> _Iterate:
        product, before = times(last.direction), _dots(last.residual, last.residual)
        # A column that is solved exactly stays as it is.
        length = jnp.where(before > 0, before / _dots(last.direction, product), 1)
        residual = last.residual - length * product
        ratio = _dots(residual, residual) / jnp.where(before > 0, before, 1)
        beside = last.ratio / last.length**2
        pivot = 1 / length + last.ratio / last.length + shifts - beside / last.pivot
        term = jnp.where(last.number > 0, last.term * beside / last.pivot, len(z)) / pivot
        solution, direction = last.solution + length * last.direction, residual + ratio * last.direction
        return _Iterate(
            solution, residual, direction, length, ratio, pivot, term, last.resolvent + term, last.number + 1
        )

    one, ones = jnp.ones(z.shape[1], z.dtype), jnp.ones((len(shifts), z.shape[1]), z.dtype)
    end = jax.lax.while_loop(going, step, _Iterate(0 * z, z, z, one, 0 * one, ones, ones, 0 * ones, jnp.int32(0)))
    logs = (shifts * (len(z) / (1 + shifts) - end.resolvent)).sum(0)
    return end.solution, jnp.where(end.number < MOST_ITERATIONS, logs, jnp.nan)


def _dots(left: Array, right: Array) -> Array:
    return (left * right).sum(0)
