"""Centred, uncorrelated predictors for the engines, and the way back to the user's units."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular
from jax.typing import ArrayLike

from jaxord.core.distribution import valid_codes
from jaxord.core.mixed.covariance import Roots, sd_and_corr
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
    effect_unmix: tuple[Array, ...]
    """The same for each factor's design, which is not centred: its intercept is a column."""

    def to_user(self, standard: Params) -> Params:
        coef, nonparallel = _transform_slopes(self.unmix, standard)
        q = len(nonparallel)
        shift = self.mean_offset + self.center[q:] @ coef + self.center[:q] @ nonparallel
        return Params(standard.thresholds + shift, coef, nonparallel)

    def mixed_to_user(self, problem: Problem, standard: Params, roots: Roots) -> Params:
        sd, corr = sd_and_corr(problem.factors, tuple(map(jnp.matmul, self.effect_unmix, roots)))
        effects = tuple(part @ unmix.T for part, unmix in zip(standard.effects, self.effect_unmix, strict=False))
        return self.to_user(standard)._replace(sd=sd, corr=corr, effects=effects)

    def standard_slopes(self, user: Params) -> tuple[Array, Array]:
        return _transform_slopes(self.mix, user)


def _transform_slopes(matrix: Array, params: Params) -> tuple[Array, Array]:
    q = len(params.nonparallel)
    shared = matrix[:, q:] @ params.coef
    return shared[q:], matrix[:q, :q] @ params.nonparallel + shared[:q, None]


def standardize(problem: Problem) -> tuple[Problem, Basis]:
    """The same likelihood in predictors with mean zero and identity covariance."""
    X, Z, offset, y, weights, codes, designs, copies = problem.rows
    used = weights > 0
    share = weights / weights.sum()
    # Rows without weight move to the mean row, where every valid model gives finite probabilities.
    design = jnp.concatenate([Z, X], 1)
    center, mean_offset = share @ design, share @ offset
    design, mix, unmix = _whiten(jnp.where(used[:, None], design - center, 0), share, True)

    # Terms may be mixed only where they can correlate, and not if the user's priors speak of them one by one.
    free = problem.priors.sd is None and problem.priors.corr is None
    random = [
        _whiten(jnp.where(used[:, None], part, 0), share, factor.same_block if free else np.eye(factor.terms))
        for part, factor in zip(designs, problem.factors, strict=True)
    ]
    valid = valid_codes(y, problem.num_levels) & (weights >= 0)
    for part, factor in zip(codes, problem.factors, strict=True):
        valid &= valid_codes(part, factor.size)

    q, offset, weights = Z.shape[1], jnp.where(used, offset - mean_offset, 0), jnp.where(valid, weights, jnp.nan)
    rows = Rows(design[:, q:], design[:, :q], offset, y, weights, codes, tuple(part[0] for part in random), copies)
    return evolve(problem, rows=rows), Basis(center, unmix, mix, mean_offset, tuple(part[2] for part in random))


def _whiten(design: Array, share: Array, linked: ArrayLike) -> tuple[Array, Array, Array]:
    """The design with unit second moments, and none between `linked` columns; then `mix` and `unmix`."""
    moments = jnp.where(linked, design.T @ (share[:, None] * design), 0)
    # The floor only matters for collinear columns, which then come out as nearly zero.
    variance = jnp.diag(moments)
    floor = jnp.where(variance > 0, (8 + len(moments)) * epsilon(moments) * variance, 1)
    mix = jnp.linalg.cholesky(moments + jnp.diag(floor)).T
    unmix = solve_triangular(mix, jnp.eye(len(mix), dtype=mix.dtype))
    return design @ unmix, mix, unmix
