"""Symmetric matrices that are tridiagonal but for their last few rows and columns, and their Cholesky factors.

    [ T   B ]   [ L   0 ] [ L'  C ]
    [ B'  D ] = [ C'  S ] [ 0   S']      with L bidiagonal, C = L^-1 B and S S' = D - C'C.

Everything here is linear in the size of T.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from jaxord.distributions.numerics import epsilon

Pair = tuple[Array, Array]


class Bordered(NamedTuple):
    diagonal: Array
    """(m,)"""
    below: Array
    """(m,): entry (k, k - 1), which is zero for the first k."""
    border: Array
    """(m, r)"""
    corner: Array
    """(r, r)"""

    @staticmethod
    def identity(band: int, like: Array) -> "Bordered":
        """For vectors such as `like`, whose first `band` entries are the tridiagonal's."""
        rest, ones = like.size - band, jnp.ones(band, like.dtype)
        return Bordered(ones, 0 * ones, jnp.zeros((band, rest), like.dtype), jnp.eye(rest, dtype=like.dtype))

    def __neg__(self) -> "Bordered":
        return Bordered(*(-part for part in self))

    def times(self, vector: Array) -> Array:
        head, tail = jnp.split(vector, [self.diagonal.size])
        neighbours = self.below * jnp.roll(head, 1) + jnp.roll(self.below * head, -1)
        return jnp.append(
            self.diagonal * head + neighbours + self.border @ tail, head @ self.border + self.corner @ tail
        )


class BorderedRoot(NamedTuple):
    """A lower Cholesky factor: L's two diagonals, C and S."""

    diagonal: Array
    below: Array
    border: Array
    corner: Array

    @staticmethod
    def of(matrix: Bordered, factor_corner: Callable[[Array], tuple[Array, Array]]) -> tuple["BorderedRoot", Array]:
        """Also says whether the matrix is positive definite. If not, pivots of the wrong sign are turned round."""
        least = epsilon(matrix.diagonal) * jnp.abs(matrix.diagonal) + epsilon(matrix.diagonal) ** 2

        def eliminate(last: Array, row: tuple[Array, ...]) -> tuple[Array, Array]:
            diagonal, below, least = row
            pivot = diagonal - below * below / last
            return jnp.maximum(jnp.abs(pivot), least), pivot

        pivots = jax.lax.scan(eliminate, jnp.ones((), least.dtype), (matrix.diagonal, matrix.below, least))[1]
        diagonal = jnp.sqrt(jnp.maximum(jnp.abs(pivots), least))
        below = matrix.below / jnp.roll(diagonal, 1)
        border = _substitute(diagonal, below, matrix.border)
        corner, definite = factor_corner(matrix.corner - border.T @ border)
        return BorderedRoot(diagonal, below, border, corner), definite & (pivots > 0).all()

    def solve(self, vector: Array) -> Array:
        """The factorised matrix's inverse times a vector."""
        head, tail = jnp.split(vector, [self.diagonal.size])
        head = _substitute(self.diagonal, self.below, head)
        tail = solve_triangular(self.corner, tail - head @ self.border, lower=True)
        return self.color(jnp.append(head, tail))

    def color(self, z: Array) -> Array:
        """The transposed factor's inverse times a vector: from standard normals, a normal with this precision."""
        head, tail = jnp.split(z, [self.diagonal.size])
        tail = solve_triangular(self.corner, tail, lower=True, trans="T")
        return jnp.append(_substitute(self.diagonal, jnp.roll(self.below, -1), head - self.border @ tail, True), tail)

    def chain(self) -> Array:
        """(2, m): directions that give the variances in T^-1, and the covariances of neighbours.

        Under that covariance, x[k] is a multiple of x[k + 1] plus noise of its own. So each is a vector in a plane, as
        long as its SD, and turned from the next by the angle whose cosine is their correlation.
        """

        def step(last: Pair, row: Pair) -> tuple[Pair, Pair]:
            shared, own = -row[1] * last[0] / row[0], 1 / row[0]
            return ((jnp.hypot(shared, own), last[1] + jnp.arctan2(own, shared)),) * 2

        zero = jnp.zeros((), self.diagonal.dtype)
        sd, angle = jax.lax.scan(step, (zero, zero), (self.diagonal, jnp.roll(self.below, -1)), reverse=True)[1]
        return sd * jnp.stack([jnp.cos(angle), jnp.sin(angle)])


def _substitute(diagonal: Array, beside: Array, values: Array, reverse: bool = False) -> Array:
    """Solves diagonal[k] x[k] + beside[k] x[k - 1] = values[k]; in `reverse`, with x[k + 1]."""

    def step(last: Array, row: tuple[Array, ...]) -> tuple[Array, Array]:
        return ((row[2] - row[1] * last) / row[0],) * 2

    return jax.lax.scan(step, jnp.zeros_like(values[0]), (diagonal, beside, values), reverse=reverse)[1]
