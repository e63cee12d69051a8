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
from jaxord.core.patterns import Patterns
from jaxord.core.problem import Problem
from jaxord.core.rows import Rows
from jaxord.core.structure import allows
from jaxord.distributions.numerics import epsilon
from jaxord.runtime.tracing import evolve

_NEAR = 12
_MANY_CELLS = 1 << 22


class PatternUnits(NamedTuple):
    """A column of Z that follows a pattern is mixed with no other: its standard form is (column - center) / unit."""

    patterns: Patterns
    center: Array
    """Zero if the thresholds could not take up the shift, as when they have a structure that lacks the pattern."""
    unit: Array

    @staticmethod
    def of(problem: Problem, center: Array, mix: Array) -> "PatternUnits | None":
        """From the centre and the `mix` of the other columns."""
        if (patterns := problem.rows.patterns) is None:
            return None
        own, matrix = problem.rows.num_nonparallel + np.array(patterns.sources), patterns.matrix()
        unit = jnp.linalg.norm(mix[:, own], axis=0) * np.abs(matrix).max(1).astype(mix.dtype)
        return PatternUnits(patterns, center[own] * allows(problem.structure, matrix), unit)


class Basis(NamedTuple):
    """The standard predictors are ([Z, X] - center) @ unmix, for the columns of Z that follow no pattern.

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
    pattern: PatternUnits | None = None

    def log_stretch(self, standard: Params) -> Array:
        """The log scale at the mean row, in the user's units."""
        return self.scale_center @ self.scale_unmix @ standard.scale

    def unstretched(self, standard: Params) -> Params:
        """For the user's predictors, but with the noise's scale 1 at the mean row."""
        coef, nonparallel = _transform_slopes(self.unmix, standard)
        scale = self.scale_unmix @ standard.scale if self.scale_center.size else standard.scale
        pattern = None if self.pattern is None or standard.pattern is None else standard.pattern / self.pattern.unit
        params = standard.fixed._replace(coef=coef, nonparallel=nonparallel, scale=scale, pattern=pattern)
        return params._replace(thresholds=standard.thresholds + self._shift(params))

    def to_user(self, standard: Params) -> Params:
        params = self.unstretched(standard)
        return _stretched(params, self.log_stretch(standard)) if self.scale_center.size else params

    def to_standard(self, user: Params) -> Params:
        """Undoes `to_user`."""
        params = _stretched(user, -self.scale_center @ user.scale) if self.scale_center.size else user
        thresholds = params.thresholds - self._shift(params)
        return self.standard_coefficients(params)._replace(thresholds=thresholds)

    def standard_coefficients(self, unstretched: Params) -> Params:
        """The thresholds are left as they are."""
        coef, nonparallel = _transform_slopes(self.mix, unstretched)
        pattern = (
            None if self.pattern is None or unstretched.pattern is None else unstretched.pattern * self.pattern.unit
        )
        scale = self.scale_mix @ unstretched.scale
        return unstretched.fixed._replace(coef=coef, nonparallel=nonparallel, scale=scale, pattern=pattern)

    def patterned_effects(self, standard: Params) -> Array:
        """(standard predictors, cutpoints): what the patterns add to their effects."""
        assert self.pattern is not None and standard.pattern is not None
        patterns = self.pattern.patterns
        columns = self.mix[:, len(standard.nonparallel) + np.array(patterns.sources)]
        return (columns * standard.pattern / self.pattern.unit) @ patterns.matrix(columns.dtype)

    def mean_effects(self, standard: Params) -> Array:
        """Of each standard predictor, over the cutpoints."""
        means = jnp.append(standard.nonparallel.mean(1), standard.coef)
        return means if self.pattern is None else means + self.patterned_effects(standard).mean(1)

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

    def standard_z(self, Z: Array) -> Array:
        """Other rows of Z, in the standard predictors."""
        q = Z.shape[1] - (0 if self.pattern is None else len(self.pattern.unit))
        free = (Z[:, :q] - self.center[:q]) @ self.unmix[:q, :q]
        return (
            free if self.pattern is None else jnp.hstack([free, (Z[:, q:] - self.pattern.center) / self.pattern.unit])
        )

    def _shift(self, params: Params) -> Array:
        q = len(params.nonparallel)
        shift = self.mean_offset + self.center[q:] @ params.coef + self.center[:q] @ params.nonparallel
        if self.pattern is None or params.pattern is None:
            return shift
        return shift + (self.pattern.center * params.pattern) @ self.pattern.patterns.matrix(shift.dtype)


def _stretched(params: Params, log_factor: Array) -> Params:
    names = (block.name for block in FIXED_BLOCKS if block.in_noise_units and getattr(params, block.name) is not None)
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
    X, W, offset, weights, q = given.X, given.W, given.offset, given.weights, given.num_nonparallel
    designs, scale_design = given.designs, given.scale_design

    def importance(rows: Rows) -> Array:
        return rows.weights if rows.typical is None else rows.weights * rows.typical

    share = importance(problem.rows) / (total := importance(problem.rows).sum())
    center, mean_offset = jnp.append(share @ given.Z[:, :q], share @ X), share @ offset
    scale_center = (share @ W) * (not problem.scaled_offset)
    W, scale_mix, scale_unmix = _whiten(W - scale_center, share, True)
    offset -= mean_offset

    def centered(rows: Rows) -> Array:
        return jnp.concatenate([rows.Z[:, :q], rows.X], 1) - center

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
    offset, weights = jnp.where(used, offset, 0), jnp.where(problem.valid_rows(), weights, jnp.nan)
    if scale_design is not None:
        scale_design = random[0][0][:, designs[0].shape[1] :]
    designs = tuple(part[0][:, : own.shape[1]] for part, own in zip(random, designs, strict=True))
    Z, pattern = design[:, :q], PatternUnits.of(problem, center, mix)
    if pattern is not None:
        patterned = jnp.where(used[:, None], given.Z[:, q:], center[q + np.array(pattern.patterns.sources)])
        Z = jnp.hstack([Z, (patterned - pattern.center) / pattern.unit])
    rows = given._replace(X=design[:, q:], Z=Z, W=W, offset=offset, weights=weights)
    rows = rows._replace(designs=designs, scale_design=scale_design)
    effect_unmix = tuple(part[2] for part in random)
    basis = Basis(center, unmix, mix, mean_offset, scale_center, scale_unmix, scale_mix, effect_unmix, pattern)
    ordered_at = None if problem.ordered_at is None else basis.standard_z(problem.ordered_at)
    return evolve(problem, rows=rows, ordered_at=ordered_at), basis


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
