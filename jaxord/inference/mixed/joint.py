"""The posterior of a model with a few large groups, in coordinates where the whole of it is nearly a standard normal.

Given the covariance of the effects, the `Guide` makes everything else normal. So a position has three parts:

- the fixed parameters, less their conditional mean and over their conditional SD. The thresholds' common level is known
  only as well as the mean of a few effects, so its SD follows theirs;
- for each coordinate of the covariance, its normal score under the guide's own posterior, however skewed that is;
- the standardised effects e.

One proposal then moves everything, for one pass over the rows. The guide's errors cost speed, not accuracy.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular
from scipy.special import ndtr

from jaxord.core.covariance import apply
from jaxord.core.groups import split
from jaxord.core.likelihood import block_size, cells_per_row, log_likelihood
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.inference.mixed.by_group import log_det
from jaxord.inference.mixed.posterior import MixedPosterior
from jaxord.inference.mixed.quadrature import group_log_joint
from jaxord.inference.posterior import Gaussian
from jaxord.runtime.compilation import compiled

_MOST_EFFECTS = 256
"""Each adds a little to the mismatch that one proposal must get past."""
_SCORES = np.linspace(-4, 4, 41)
"""Where the quantiles are kept. The map is linear between them, and beyond."""
_GRID = np.sinh(np.linspace(-3.5, 3.5, 141))
"""In standard errors about the mode: close together there, and reaching far into an exponential tail."""
_WIDEST = 30.0
"""The most by which a fixed parameter's variance may exceed that at the mode."""


class _Axes(NamedTuple):
    """Directions for the fixed parameters, and the guide's quadratic along each."""

    center: Array
    directions: Array
    """(P, P), in columns. At the mode they are independent, with an SD of one, given the covariance."""
    scores: Array
    """(1 + P, groups, q): the groups' scores at the centre, and their derivatives along the directions."""
    slope: Array
    curvature: Array
    """These two are of the log posterior with the effects held at zero."""

    def gains(self, posterior: MixedPosterior, root: Array) -> tuple[Array, Array]:
        """Integrating out the effects adds |h @ (1, t)|^2 / 2 plus a constant, at a move t. Returns h' and that."""
        cov_root = posterior.guide.conditional(0, root, self.scores[0])[1]
        halves = apply(cov_root.mT, apply(root.T, self.scores))
        return halves.reshape(len(halves), -1), log_det(cov_root).sum()

    def given(self, posterior: MixedPosterior, root: Array) -> tuple[Array, Array, Array]:
        """The mean and SD along each direction, and the log of what is left when all are integrated out."""
        halves, log_volume = self.gains(posterior, root)
        sd = jax.lax.rsqrt(jnp.maximum(self.curvature - jnp.square(halves[1:]).sum(1), 1 / _WIDEST))
        z = sd * (self.slope + halves[1:] @ halves[0])
        return sd * z, sd, log_volume + (halves[0] @ halves[0] + z @ z) / 2 + jnp.log(sd).sum()


class Joint(NamedTuple):
    posterior: MixedPosterior
    axes: _Axes
    quantiles: Array
    """(coordinates of the covariance, scores)"""
    excess: Array
    """The most by which a group's log density exceeds the guide's, three SDs out."""

    @property
    def problem(self) -> Problem:
        return self.posterior.problem

    def evaluate(self, position: Array, batch: int = 1) -> tuple[Array, Params]:
        """As `Posterior.evaluate`. The parameters come with their effects."""
        problem, (factor,) = self.problem, self.problem.factors
        z, scores, e = split(position, [self.axes.center.size, len(self.quantiles), problem.num_effects])
        rest, stretch = jax.vmap(_quantile)(self.quantiles, scores)
        (root,) = self.posterior.roots(rest)
        mean, sd, _ = self.axes.given(self.posterior, root)
        fixed = self.axes.center + self.axes.directions @ (mean + sd * z)
        log_prior, params, user = self.posterior.log_prior(jnp.append(fixed, rest), (e.reshape(factor.size, -1),))
        log_prior += jnp.log(jnp.append(sd, stretch)).sum()
        data = log_likelihood(problem, params, block_size(batch * cells_per_row(problem)))
        return jnp.where(log_prior == -jnp.inf, -jnp.inf, log_prior + data), user


def suits_joint(problem: Problem) -> bool:
    is_lone = len(problem.factors) == 1 and problem.rows.scale_design is None
    return is_lone and problem.factors[0].large and problem.num_effects <= _MOST_EFFECTS


@compiled()
def joint_of(posterior: MixedPosterior, gaussian: Gaussian) -> Joint:
    """From a mixed model's posterior and the normal at its mode."""
    fixed = posterior.problem.free_layout.num_fixed
    center, rest = split(gaussian.center, [fixed, gaussian.center.size])
    axes = _axes_at(posterior, center, rest, gaussian.inverse_root[:, :fixed])

    def log_density(rest: Array) -> Array:
        log_prior, _, (root,) = posterior.population(jnp.append(center, rest))
        return log_prior + axes.given(posterior, root)[2]

    # Each coordinate by itself, with the others at the mode.
    moves = jnp.linalg.norm(gaussian.root[fixed:], axis=1)[:, None] * _GRID.astype(rest.dtype)
    points = rest + moves[:, :, None] * jnp.eye(rest.size, dtype=rest.dtype)[:, None]
    heights = jax.vmap(jax.vmap(log_density))(points)
    return Joint(
        posterior,
        axes,
        jax.vmap(_quantiles)(rest[:, None] + moves, heights),
        _excess(posterior, center, rest, axes.scores[0]),
    )


def _excess(posterior: MixedPosterior, center: Array, rest: Array, scores: Array) -> Array:
    (root,), identity = posterior.roots(rest), np.eye(scores.shape[1], dtype=scores.dtype)
    mean, cov_root, _ = posterior.guide.conditional(0, root, scores)
    log_likelihoods = group_log_joint(posterior.problem, posterior.fixed.standard_params(center), root)

    def log_ratios(e: Array) -> Array:
        u = mean + apply(cov_root, e)
        return log_likelihoods(u) + (e @ e - jnp.square(u).sum(1)) / 2

    ratios: Array = jax.lax.map(log_ratios, 3 * np.vstack([0 * identity[0], identity, -identity]))
    return (ratios - ratios[0]).max()


def _axes_at(posterior: MixedPosterior, center: Array, rest: Array, precision_root: Array) -> _Axes:
    guide, (root,) = posterior.guide, posterior.roots(rest)
    identity = jnp.eye(center.size, dtype=center.dtype)
    white = solve_triangular(jnp.linalg.cholesky(precision_root.T @ precision_root), identity, lower=True)

    def score_at(fixed: Array) -> Array:
        return guide.score(guide.score_jointly[0], posterior.fixed.standard_params(fixed))

    score, along = jax.linearize(score_at, center)
    axes = _Axes(center, white.T, jnp.concatenate([score[None], jax.vmap(along)(white)]), center, center)

    # Turned so that the few directions whose spread follows the effects' SDs are among them.
    here, wider = (axes.gains(posterior, factor * root)[0] for factor in (1, 2))
    turn = jnp.linalg.eigh(wider[1:] @ wider[1:].T - here[1:] @ here[1:].T)[1]
    halves = turn.T @ here[1:]
    scores = axes.scores.at[1:].set(jnp.tensordot(turn.T, axes.scores[1:], 1))
    return _Axes(center, white.T @ turn, scores, -halves @ here[0], 1 + jnp.square(halves).sum(1))


def _quantiles(grid: Array, log_density: Array) -> Array:
    log_density = jnp.where(jnp.isnan(log_density), -jnp.inf, log_density)
    density = jnp.exp(log_density - log_density.max())
    mass = jnp.pad(jnp.cumsum((density[1:] + density[:-1]) * jnp.diff(grid)), (1, 0))
    # A sum of ramps, one for each cell of the grid, inverts the distribution function without a search.
    wanted = mass[-1] * ndtr(_SCORES).astype(grid.dtype)[:, None]
    return grid[0] + jnp.clip((wanted - mass[:-1]) / jnp.maximum(jnp.diff(mass), 1e-30), 0, 1) @ jnp.diff(grid)


def _quantile(quantiles: Array, score: Array) -> tuple[Array, Array]:
    """The value at this normal score, and its derivative."""
    spacing = float(_SCORES[1] - _SCORES[0])
    place = (score - float(_SCORES[0])) / spacing
    cell = jnp.clip(place.astype(jnp.int32), 0, len(_SCORES) - 2)
    rise = quantiles[cell + 1] - quantiles[cell]
    return quantiles[cell] + (place - cell) * rise, rise / spacing
