"""Centred, uncorrelated predictors for the engines, and the way back to the user's units."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from jaxord.core.distribution import valid_codes
from jaxord.core.numerics import epsilon
from jaxord.core.problem import Params, Problem, Rows
from jaxord.core.tracing import evolve


class Basis(NamedTuple):
    """The standard predictors are ([Z, X] - center) @ unmix.

    `unmix` is upper triangular, so no parallel column leaks into a nonparallel one.
    """

    center: Array
    unmix: Array
    mix: Array
    """The inverse of `unmix`."""
    mean_offset: Array

    def to_user(self, standard: Params) -> Params:
        coef, nonparallel = _transform_slopes(self.unmix, standard)
        q = len(nonparallel)
        shift = self.mean_offset + self.center[q:] @ coef + self.center[:q] @ nonparallel
        return Params(standard.thresholds + shift, coef, nonparallel)

    def standard_slopes(self, user: Params) -> tuple[Array, Array]:
        return _transform_slopes(self.mix, user)


def _transform_slopes(matrix: Array, params: Params) -> tuple[Array, Array]:
    q = len(params.nonparallel)
    shared = matrix[:, q:] @ params.coef
    return shared[q:], matrix[:q, :q] @ params.nonparallel + shared[:q, None]


def standardize(problem: Problem) -> tuple[Problem, Basis]:
    """The same likelihood in predictors with mean zero and identity covariance."""
    X, Z, offset, y, weights = problem.rows
    used = weights > 0
    share = weights / weights.sum()
    # Rows without weight move to the mean row, where every valid model gives finite probabilities.
    design = jnp.concatenate([Z, X], 1)
    center, mean_offset = share @ design, share @ offset
    design = jnp.where(used[:, None], design - center, 0)
    cov = design.T @ (share[:, None] * design)
    # The floor only matters for collinear columns, which then come out as nearly zero.
    variance = jnp.diag(cov)
    floor = jnp.where(variance > 0, (8 + len(cov)) * epsilon(cov) * variance, 1)
    mix = jnp.linalg.cholesky(cov + jnp.diag(floor)).T
    unmix = solve_triangular(mix, jnp.eye(len(mix), dtype=mix.dtype))
    design = design @ unmix

    weights = jnp.where(valid_codes(y, problem.num_levels) & (weights >= 0), weights, jnp.nan)
    q = Z.shape[1]
    rows = Rows(design[:, q:], design[:, :q], jnp.where(used, offset - mean_offset, 0), y, weights)
    return evolve(problem, rows=rows), Basis(center, unmix, mix, mean_offset)
