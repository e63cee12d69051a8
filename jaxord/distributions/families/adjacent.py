"""The adjacent-category family."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.distributions.families.base import (
    Moves,
    RowDerivatives,
    both_log_sides,
    end_derivatives,
    log_tails_of,
    quantile_between,
    row_sums,
    running_sums,
    speeds,
)
from jaxord.distributions.links import Link
from jaxord.distributions.numerics import vectorized
from jaxord.errors import InputError
from jaxord.runtime.tracing import computed_once


class Adjacent:
    """P(Y = k | Y is k or k + 1) = F(t_k). Under the logit link, log(P(Y = k) / P(Y = k + 1)) = t_k."""

    ordered = False

    def log_prob(self, link: Link, y: Array, eta: Array, cuts: Array, scale: Array | float = 1.0) -> Array:
        return _normalized(_log_odds(link, _distances(eta, cuts, scale)), y)[0]

    def log_probs(self, link: Link, eta: Array, cuts: Array, scale: Array | float = 1.0) -> Array:
        log_odds = _log_odds(link, _distances(eta, cuts, scale))
        return _normalized(log_odds, running_sums(log_odds).argmin(-1))[1]

    def tails(self, link: Link, eta: Array, cuts: Array) -> tuple[Array, Array]:
        return _tails(self.log_probs(link, eta, cuts))

    def log_tails(self, link: Link, eta: Array, cuts: Array) -> tuple[Array, Array]:
        return log_tails_of(self.log_probs(link, eta, cuts))

    def derivatives(
        self, link: Link, y: Array, eta: Array, cuts: Array, scale: Array | float = 1.0
    ) -> tuple[Array, Array, RowDerivatives]:
        t = _distances(eta, cuts, scale)
        log_prob, log_probs = computed_once(_normalized(_log_odds(link, t), y))
        below, above = _tails(log_probs)
        # The derivative in the log odds at cut k is P(Y > k), less one if y is above it.
        residual = jnp.where(y[..., None] > jnp.arange(t.shape[-1]), -below, above)
        slope, bend = (jnp.where(residual == 0, 0, part) for part in _log_odds_derivatives(link, t))
        left, right = -slope * below, slope * above
        return log_prob, t, RowDerivatives(None, slope * residual, left * right + bend * residual, None, (left, right))

    def roughness(self, link: Link, y: Array, eta: Array, cuts: Array, moves: Moves, radius: float) -> Array:
        # Under the logit link it is a third central moment, which is at most its range cubed over 6 sqrt(3).
        return row_sums(speeds(moves)) ** 3 * (0.0963 if link.logistic else jnp.inf)

    def latent_bounds(self, y: Array, cuts: Array) -> tuple[Array, Array]:
        raise InputError("An adjacent-category model has no latent values; its residuals() serve the same end.")

    def thresholds_for(self, link: Link, shares: Array) -> Array:
        return quantile_between(link, shares[..., :-1], shares[..., 1:])

    def log_jacobian(self, link: Link, thresholds: Array) -> Array:
        below, above = (link.log_side(thresholds, jnp.asarray(side)) for side in (True, False))
        log_probs = self.log_probs(link, jnp.zeros((), thresholds.dtype), thresholds)
        return log_probs.sum(-1) + (0 if link.logistic else (link.log_pdf(thresholds) - below - above).sum(-1))


def _distances(eta: Array, cuts: Array, scale: Array | float) -> Array:
    return (cuts - eta[..., None]) / jnp.expand_dims(scale, -1)


def _log_odds(link: Link, t: Array) -> Array:
    if link.logistic:
        return t
    # Kept finite, so that sums of them never meet inf - inf.
    return jnp.clip(jnp.subtract(*both_log_sides(link, t)), -1e35, 1e35)


def _log_odds_derivatives(link: Link, t: Array) -> tuple[Array, Array]:
    if link.logistic:
        return jnp.ones_like(t), jnp.zeros_like(t)
    sides = zip(both_log_sides(link, t), (1, -1), strict=True)
    below, above = (vectorized(functools.partial(end_derivatives, link, sign=sign), t, side) for side, sign in sides)
    return below[0] - above[0], below[1] - above[1]


def _normalized(log_odds: Array, level: Array) -> tuple[Array, Array]:
    """log P(Y = level), and every level's. Summing outwards from it keeps far cuts from costing it digits."""
    index = jnp.arange(log_odds.shape[-1] + 1)
    lower = index[:-1] < level[..., None]
    ratios = running_sums(jnp.where(lower, log_odds, 0), reverse=True) - running_sums(jnp.where(lower, 0, log_odds))
    most = jax.lax.stop_gradient(ratios.max(-1))
    others = row_sums(jnp.where(index == level[..., None], 0, jnp.exp(ratios - most[..., None])))
    log_prob = -most - jnp.log1p(others + jnp.expm1(-most))
    return log_prob, ratios + log_prob[..., None]


def _tails(log_probs: Array) -> tuple[Array, Array]:
    probs = jnp.exp(log_probs)
    return running_sums(probs)[..., 1:-1], running_sums(probs, reverse=True)[..., 1:-1]
