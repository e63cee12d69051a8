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

    def log_prob(
        self, link: Link, y: Array, eta: Array, cuts: Array, scale: Array | float = 1.0, highest: Array | None = None
    ) -> Array:
        log_odds = _log_odds(link, _distances(eta, cuts, scale))
        return _normalized(log_odds, y)[0] if highest is None else _in_range(log_odds, y, highest)[0]

    def log_probs(self, link: Link, eta: Array, cuts: Array, scale: Array | float = 1.0) -> Array:
        log_odds = _log_odds(link, _distances(eta, cuts, scale))
        return _normalized(log_odds, running_sums(log_odds).argmin(-1))[1]

    def tails(self, link: Link, eta: Array, cuts: Array) -> tuple[Array, Array]:
        return _tails(jnp.exp(self.log_probs(link, eta, cuts)))

    def log_tails(self, link: Link, eta: Array, cuts: Array) -> tuple[Array, Array]:
        return log_tails_of(self.log_probs(link, eta, cuts))

    def derivatives(
        self, link: Link, y: Array, eta: Array, cuts: Array, scale: Array | float = 1.0, highest: Array | None = None
    ) -> tuple[Array, Array, RowDerivatives]:
        t = _distances(eta, cuts, scale)
        if highest is not None:
            return _range_derivatives(link, y, highest, t)
        log_prob, log_probs = computed_once(_normalized(_log_odds(link, t), y))
        below, above = _tails(jnp.exp(log_probs))
        # The derivative in the log odds at cut k is P(Y > k), less one if y is above it.
        residual = jnp.where(y[..., None] > jnp.arange(t.shape[-1]), -below, above)
        slope, bend = (jnp.where(residual == 0, 0, part) for part in _log_odds_derivatives(link, t))
        left, right = -slope * below, slope * above
        return (
            log_prob,
            t,
            RowDerivatives(None, slope * residual, left * right + bend * residual, None, ((left, right),)),
        )

    def roughness(
        self, link: Link, y: Array, eta: Array, cuts: Array, moves: Moves, radius: float, highest: Array | None = None
    ) -> Array:
        # Under the logit link it is a third central moment, which is at most its range cubed over 6 sqrt(3).
        bound = row_sums(speeds(moves)) ** 3 * (0.0963 if link.logistic else jnp.inf)
        # A range's is the difference of two such moments.
        return bound if highest is None else jnp.where(highest > y, 2 * bound, bound)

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


def _log_ratios(log_odds: Array, level: Array) -> Array:
    """Of each level's probability to this one's. Summing outwards from it keeps far cuts from costing it digits."""
    lower = jnp.arange(log_odds.shape[-1]) < level[..., None]
    return running_sums(jnp.where(lower, log_odds, 0), reverse=True) - running_sums(jnp.where(lower, 0, log_odds))


def _normalized(log_odds: Array, level: Array) -> tuple[Array, Array]:
    """log P(Y = level), and every level's."""
    index, ratios = jnp.arange(log_odds.shape[-1] + 1), _log_ratios(log_odds, level)
    most = jax.lax.stop_gradient(ratios.max(-1))
    others = row_sums(jnp.where(index == level[..., None], 0, jnp.exp(ratios - most[..., None])))
    log_prob = -most - jnp.log1p(others + jnp.expm1(-most))
    return log_prob, ratios + log_prob[..., None]


def _in_range(log_odds: Array, y: Array, highest: Array) -> tuple[Array, Array, Array]:
    """log P(y <= Y <= highest); then the levels' probabilities given that, and given that it is not so."""
    index, ratios = jnp.arange(log_odds.shape[-1] + 1), _log_ratios(log_odds, y)
    inside = (index >= y[..., None]) & (index <= highest[..., None])
    # The inside and the outside are each measured from their own likeliest level, so neither underflows.
    most_in, most_out = (jax.lax.stop_gradient(jnp.where(part, ratios, -1e37).max(-1)) for part in (inside, ~inside))
    sizes = jnp.exp(ratios - jnp.where(inside, most_in[..., None], most_out[..., None]))
    within, without = jnp.where(inside, sizes, 0), jnp.where(inside, 0, sizes)
    total_in, total_out = row_sums(within), jnp.maximum(row_sums(without), 0.5)  # it is 1 or more, unless it is empty
    log_prob = jax.nn.log_sigmoid(most_in - most_out + jnp.log(total_in / total_out))
    return log_prob, within / total_in[..., None], without / total_out[..., None]


def _range_derivatives(link: Link, y: Array, highest: Array, t: Array) -> tuple[Array, Array, RowDerivatives]:
    """In the log odds, they are the moments of the indicators of Y <= k given the range, less the plain ones."""
    log_prob, within, without = computed_once(_in_range(_log_odds(link, t), y, highest))
    (below_in, above_in), (below_out, above_out) = _tails(within), _tails(without)
    chance, otherwise = jnp.exp(log_prob)[..., None], -jnp.expm1(log_prob)[..., None]
    below, above = chance * below_in + otherwise * below_out, chance * above_in + otherwise * above_out
    residual = otherwise * (below_in * above_out - above_in * below_out)
    is_idle = (residual == 0) & (below * above == 0)  # a cut so far out that its own derivatives may overflow
    slope, bend = (jnp.where(is_idle, 0, part) for part in _log_odds_derivatives(link, t))
    factors = ((-slope * below, slope * above), (slope * below_in, slope * above_in))
    curvature = sum((left * right for left, right in factors), bend * residual)
    return log_prob, t, RowDerivatives(None, slope * residual, curvature, None, factors)


def _tails(probs: Array) -> tuple[Array, Array]:
    return running_sums(probs)[..., 1:-1], running_sums(probs, reverse=True)[..., 1:-1]
