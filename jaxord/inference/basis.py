"""Centred, uncorrelated predictors for the engines, and the way back to the user's units."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular
from jax.typing import ArrayLike

from jaxord.core.covariance import Roots, sd_and_corr
from jaxord.core.likelihood import block_size, map_over_blocks, sum_over_blocks
from jaxord.core.params import FIXED_BLOCKS, Params
from jaxord.core.problem import Problem
from jaxord.core.rows import Rows
from jaxord.distributions.numerics import epsilon
from jaxord.runtime.tracing import evolve

_NEAR = 12
_MANY_CELLS = 1 << 22


class Basis(NamedTuple):
    """The standard predictors are ([Z, X] - center) @ unmix.

    `unmix` is upper triangular, so no parallel column leaks into a nonparallel one. Centring the
    scale terms changes the noise's unit, and so stretches everything that is measured in it.
    """

    center: Array
    unmix: Array
    mix: Array
    """The inverse of `unmix`."""
    mean_offset: Array
    scale_center: Array
    scale_unmix: Array
    scale_mix: Array
    effect_unmix: tuple[Array, ...]
    """An `unmix` for each factor's terms, which are not centred: its intercept is a column."""

    def log_stretch(self, standard: Params) -> Array:
        """The log scale at the mean row, in the user's units."""
        return self.scale_center @ self.scale_unmix @ standard.scale

    def unstretched(self, standard: Params) -> Params:
        """For the user's predictors, but with the noise's scale 1 at the mean row."""
        coef, nonparallel = _transform_slopes(self.unmix, standard)
        scale = self.scale_unmix @ standard.scale if self.scale_center.size else standard.scale
        thresholds = standard.thresholds + self._shift(coef, nonparallel)
        return standard.fixed._replace(thresholds=thresholds, coef=coef, nonparallel=nonparallel, scale=scale)

    def to_user(self, standard: Params) -> Params:
        params = self.unstretched(standard)
        return _stretched(params, self.log_stretch(standard)) if self.scale_center.size else params

    def to_standard(self, user: Params) -> Params:
        """Undoes `to_user`."""
        params = _stretched(user, -self.scale_center @ user.scale) if self.scale_center.size else user
        thresholds = params.thresholds - self._shift(params.coef, params.nonparallel)
        return self.standard_coefficients(params)._replace(thresholds=thresholds)

    def standard_coefficients(self, unstretched: Params) -> Params:
        """The thresholds are left as they are."""
        coef, nonparallel = _transform_slopes(self.mix, unstretched)
        return unstretched.fixed._replace(coef=coef, nonparallel=nonparallel, scale=self.scale_mix @ unstretched.scale)

    def effect_maps(self, problem: Problem, standard: Params) -> tuple[Array, ...]:
        """For each factor, the matrix that takes a group's standard effects to the user's."""
        if not self.scale_center.size:
            return self.effect_unmix
        stretch = jnp.exp(self.log_stretch(standard))
        return tuple(
            jnp.where(np.arange(len(unmix))[:, None] < design.shape[1], stretch * unmix, unmix)
            for unmix, design in zip(self.effect_unmix, problem.rows.designs, strict=True)
        )

    def mixed_to_user(self, problem: Problem, standard: Params, roots: Roots) -> Params:
        maps = self.effect_maps(problem, standard)
        sd, corr = sd_and_corr(problem.factors, tuple(map(jnp.matmul, maps, roots)))
        effects = tuple(part @ matrix.T for part, matrix in zip(standard.effects, maps, strict=False))
        return self.to_user(standard)._replace(sd=sd, corr=corr, effects=effects)

    def _shift(self, coef: Array, nonparallel: Array) -> Array:
        q = len(nonparallel)
        return self.mean_offset + self.center[q:] @ coef + self.center[:q] @ nonparallel


def _stretched(params: Params, log_factor: Array) -> Params:
    names = (block.name for block in FIXED_BLOCKS if block.in_noise_units)
    return params.fixed._replace(**{name: jnp.exp(log_factor) * getattr(params, name) for name in names})


def _transform_slopes(matrix: Array, params: Params) -> tuple[Array, Array]:
    q = len(params.nonparallel)
    shared = matrix[:, q:] @ params.coef
    return shared[q:], matrix[:q, :q] @ params.nonparallel + shared[:q, None]


def standardize(problem: Problem, constant_first: bool = False) -> tuple[Problem, Basis]:
    """The same likelihood in predictors with mean zero and identity covariance, over the typical rows.

    With `constant_first`, random terms that add up to an intercept are turned so that the first is that intercept.
    """
    given = problem.rows
    X, Z, W, offset, weights = given.X, given.Z, given.W, given.offset, given.weights
    designs, scale_design = given.designs, given.scale_design

    def importance(rows: Rows) -> Array:
        return rows.weights if rows.typical is None else rows.weights * rows.typical

    share = importance(problem.rows) / (total := importance(problem.rows).sum())
    center, mean_offset = jnp.append(share @ Z, share @ X), share @ offset
    scale_center = (share @ W) * (not problem.scaled_offset)
    W, scale_mix, scale_unmix = _whiten(W - scale_center, share, True)
    offset -= mean_offset

    def centered(rows: Rows) -> Array:
        return jnp.concatenate([rows.Z, rows.X], 1) - center

    # A row without weight could still turn a sum into NaN, if it lies far out or where curves cross.
    # Such rows move to the mean row. The others stay, so that the derivative in their weight is right.
    def whitened(rows: Rows) -> tuple[Array, Array]:
        design = centered(rows) @ unmix
        near = jnp.square(design).sum(1) + jnp.square(rows.W).sum(1) + jnp.square(rows.offset) < _NEAR**2
        used = (rows.weights > 0) | (near & (not problem.can_cross))
        return jnp.where(used[:, None], design, 0), used

    # A large design goes by blocks, so that it is copied only once.
    block = max(block_size(center.size), 4 * center.size) if problem.num_rows * center.size > _MANY_CELLS else None
    mix, unmix = _mixing(
        sum_over_blocks(lambda rows: _moments(centered(rows), importance(rows) / total), problem, block)
    )
    design, used = map_over_blocks(whitened, problem.with_rows(W=W, offset=offset), block)
    W = jnp.where(used[:, None], W, 0)
    weights = jnp.where(used, weights, jax.lax.stop_gradient(weights))

    # Terms may be mixed only where they can correlate, and not if the user's priors speak of them one by one.
    free = problem.priors.sd is None and problem.priors.corr is None
    random = [
        _whiten(jnp.where(used[:, None], part, 0), share, factor.same_block if free else np.eye(factor.terms))
        for part, factor in zip(map(problem.rows.terms, range(len(designs))), problem.factors, strict=True)
    ]
    if constant_first and free:
        random = [
            _turned(*part, share) if len(f.blocks) == 1 and f.terms > 1 and not f.intercept else part
            for part, f in zip(random, problem.factors, strict=True)
        ]
    q, offset, weights = Z.shape[1], jnp.where(used, offset, 0), jnp.where(problem.valid_rows(), weights, jnp.nan)
    if scale_design is not None:
        scale_design = random[0][0][:, designs[0].shape[1] :]
    designs = tuple(part[0][:, : own.shape[1]] for part, own in zip(random, designs, strict=True))
    rows = given._replace(X=design[:, q:], Z=design[:, :q], W=W, offset=offset, weights=weights)
    rows = rows._replace(designs=designs, scale_design=scale_design)
    effect_unmix = tuple(part[2] for part in random)
    basis = Basis(center, unmix, mix, mean_offset, scale_center, scale_unmix, scale_mix, effect_unmix)
    return evolve(problem, rows=rows), basis


def _whiten(design: Array, share: Array, linked: ArrayLike) -> tuple[Array, Array, Array]:
    """The design with unit second moments, and none between `linked` columns; then `mix` and `unmix`."""
    mix, unmix = _mixing(jnp.where(linked, _moments(design, share), 0))
    return design @ unmix, mix, unmix


def _turned(design: Array, mix: Array, unmix: Array, share: Array) -> tuple[Array, Array, Array]:
    """A whitened design holds the constant just if its mean has length one."""
    mean, identity = share @ design, jnp.eye(len(mix), dtype=mix.dtype)
    turn = jnp.where(mean @ mean > 0.999, jnp.linalg.qr(mean[:, None], mode="complete")[0], identity)
    return design @ turn, turn.T @ mix, unmix @ turn


def _moments(design: Array, share: Array) -> Array:
    return design.T @ (share[:, None] * design)


def _mixing(moments: Array) -> tuple[Array, Array]:
    if not moments.size:
        return moments, moments
    # The floor only matters for collinear columns, which then come out as nearly zero.
    variance = jnp.diag(moments)
    floor = jnp.where(variance > 0, (8 + len(moments)) * epsilon(moments) * variance, 1)
    mix = jnp.linalg.cholesky(moments + jnp.diag(floor)).T
    return mix, solve_triangular(mix, jnp.eye(len(mix), dtype=mix.dtype))
