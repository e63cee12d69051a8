"""The five links, each as the distribution of the latent noise.

A link never subtracts one probability from another. It is given an interval's width beside its
ends, because the difference of two thresholds keeps digits that are lost once eta is taken off.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri

from jaxord.distributions import normal
from jaxord.distributions.numerics import epsilon, log_of, magnitude, open_uniform

Curve = Callable[[Array], Array]


class Link(NamedTuple):
    log_interval: Callable[[Array, Array, Array], Array]
    """log P(lower < noise < upper) from (lower, upper, width); one end may be infinite."""
    log_side: Callable[[Array, Array], Array]
    """From (t, below): log F(t) where `below`, and log(1 - F(t)) elsewhere."""
    outer_tail: Curve
    """1 - F(t) for positive t, and otherwise F(t)."""
    log_pdf: Curve
    score: Curve
    """The derivative of `log_pdf`."""
    quantile: Curve
    upper_quantile: Curve
    """The value that the noise exceeds with this probability."""
    truncated_quantile: Callable[[Array, Array, Array], Array]
    """From (uniform draw, lower, upper): a draw of the noise between those bounds."""
    roughness: Callable[[Array, Array], tuple[Array | float, Array | float]]
    """Bounds on third derivatives, while ends stay within (low, high) and move at a speed of one at most.

    The first is for `log_side`, and the second for `log_interval` less the log of its finite width.
    """
    width: float
    """The interquartile range, relative to the logistic's."""
    logistic: bool = False
    """Whether the log odds of F(t) are t itself."""


def _side_of(log_interval: Callable[[Array, Array, Array], Array]) -> Callable[[Array, Array], Array]:
    def log_side(t: Array, below: Array) -> Array:
        lower, upper = jnp.where(below, -jnp.inf, t), jnp.where(below, t, jnp.inf)
        return log_interval(lower, upper, jnp.full_like(lower, jnp.inf))

    return log_side


def _truncation_of(
    log_interval: Callable[[Array, Array, Array], Array], from_log_cdf: Curve, from_log_sf: Curve
) -> Callable[[Array, Array, Array], Array]:
    """Inversion on the log scale, from whichever tail is nearer."""
    log_side = _side_of(log_interval)

    def beyond(end: Array, below: bool) -> Array:
        finite = jnp.isfinite(end)
        return jnp.where(finite, log_side(jnp.where(finite, end, 0), jnp.asarray(below)), -jnp.inf)

    def truncated_quantile(u: Array, lower: Array, upper: Array) -> Array:
        u = open_uniform(u)
        inside = log_interval(lower, upper, upper - lower)
        log_cdf = jnp.logaddexp(beyond(lower, True), jnp.log(u) + inside)
        log_sf = jnp.logaddexp(beyond(upper, False), jnp.log1p(-u) + inside)
        return jnp.clip(jnp.where(log_cdf < log_sf, from_log_cdf(log_cdf), from_log_sf(log_sf)), lower, upper)

    return truncated_quantile


def _logit_interval(lower: Array, upper: Array, width: Array) -> Array:
    # F(upper) - F(lower) = F(upper) (1 - F(lower)) (1 - exp(-width))
    a, b = jnp.exp(-magnitude(upper)), jnp.exp(-magnitude(lower))
    inverse = 1 / ((1 + a) * (1 + b))
    outside = jnp.where((upper > 0) & (lower <= 0), (a + b + 2 * a * b) * inverse, 1)
    factored = jnp.where(upper > 0, 0, upper) - jnp.where(lower > 0, lower, 0)
    return factored + log_of(-jnp.expm1(-width) * inverse, outside)


def _logit_log_cdf(t: Array) -> Array:
    return jnp.where(t > 0, 0, t) - jnp.log1p(jnp.exp(-magnitude(t)))


def _logit_from_log(log_p: Array) -> Array:
    return log_p - jnp.log1p(-jnp.exp(log_p))


def _cloglog_interval(lower: Array, upper: Array, width: Array) -> Array:
    # F(upper) - F(lower) = exp(-e^lower) (1 - exp(-(e^upper - e^lower)))
    linear_below = math.log(epsilon(upper))  # there, log F(t) = t to the last digit
    clipped = jnp.clip(upper, linear_below, 40)
    rise = jnp.exp(clipped) * -jnp.expm1(-width)
    return jnp.minimum(upper - clipped, 0) - jnp.exp(lower) + log_of(-jnp.expm1(-rise), jnp.exp(-rise))


def _cloglog_side(t: Array, below: Array) -> Array:
    rate = jnp.exp(jnp.minimum(t, 40))
    return jnp.where(below, -jnp.expm1(-rate), jnp.exp(-rate))


def _cloglog_log_pdf(t: Array) -> Array:
    return t - jnp.exp(jnp.minimum(t, 80))


def _cloglog_score(t: Array) -> Array:
    return 1 - jnp.exp(jnp.minimum(t, 80))


def _cloglog_from_log_cdf(log_p: Array) -> Array:
    return jnp.where(log_p < -40, log_p, jnp.log(-jnp.log1p(-jnp.exp(log_p))))


def _cloglog_from_log_sf(log_p: Array) -> Array:
    return jnp.log(-log_p)


def _loglog_interval(lower: Array, upper: Array, width: Array) -> Array:
    return _cloglog_interval(-upper, -lower, width)


def _cauchit_interval(lower: Array, upper: Array, width: Array) -> Array:
    # atan(upper) - atan(lower) is the angle of the point (1 + lower upper, width).
    reflected = lower + upper < 0
    near, far = jnp.where(reflected, -upper, lower), jnp.where(reflected, -lower, upper)
    half_line = jnp.isinf(far)
    far, width = jnp.where(half_line, 1, far), jnp.where(half_line, 1, width)
    # Scaling a point keeps its angle, and keeps products and squares from overflowing.
    shrink = jax.lax.stop_gradient(1 / (1 + far))
    x, y = jnp.where(half_line, 0, shrink) + near * (far * shrink), width * shrink
    shrink = jax.lax.stop_gradient(1 / jnp.maximum(jnp.abs(x), y))
    x, y = x * shrink, y * shrink
    steep = y > jnp.abs(x)
    angle = jnp.arctan(jnp.where(steep, x, y) / jnp.where(steep, y, x)) / math.pi
    inside = jnp.where(steep, 0.5 - angle, jnp.where(x > 0, angle, 1 + angle))
    return log_of(inside, jnp.where(~steep & (x < 0), -angle, 1))


def _cauchit_outer_tail(t: Array) -> Array:
    far = magnitude(t) > 1
    angle = jnp.arctan(jnp.where(far, 1 / jnp.where(far, magnitude(t), 1), magnitude(t))) / math.pi
    return jnp.where(far, angle, 0.5 - angle)


def _cauchit_quantile(p: Array) -> Array:
    return -1 / jnp.tan(math.pi * p)


_SKEW_BOUND = 0.0963
"""1 / (6 sqrt(3)), rounded up: the largest p (1 - p) (1 - 2p). That is the third derivative of the logistic's log CDF,
and the largest third central moment of anything that lies between 0 and 1."""


def _interval_roughness(first: Array | float, second: Array | float, third: Array | float) -> Array | float:
    """From bounds on the derivatives of the log density g; `second` is the range of g2, with zero in it.

    The log of the mean density has the third derivative E[g3] + 3 Cov[g1, g2] + E[(g1 - E[g1])^3], over the interval.
    Here g1 has the range 2 `first`. A covariance is at most a quarter of the product of the ranges (Grüss's
    inequality), which gives 1.5. The third moment is at most `_SKEW_BOUND` times the range cubed, which gives 0.77.
    """
    return third + 1.5 * first * second + 0.77 * first**3


def _cloglog_roughness(low: Array, high: Array) -> tuple[Array, Array | float]:
    """g = t - e^t and log(1 - F) = -e^t, so every derivative is within max(1, e^t). Those of log F are within 1."""
    most = jnp.exp(jnp.maximum(high, 0))
    return most, _interval_roughness(most, most, most)


_LOGISTIC_IQR = 2 * math.log(3)
_GUMBEL_IQR = math.log(math.log(4) / math.log(4 / 3))

LINKS = {
    "logit": Link(
        _logit_interval,
        lambda t, below: _logit_log_cdf(jnp.where(below, t, -t)),
        lambda t: jnp.exp(-magnitude(t)) / (1 + jnp.exp(-magnitude(t))),
        lambda t: -magnitude(t) - 2 * jnp.log1p(jnp.exp(-magnitude(t))),
        lambda t: -jnp.tanh(t / 2),
        lambda p: jnp.log(p) - jnp.log1p(-p),
        lambda p: jnp.log1p(-p) - jnp.log(p),
        _truncation_of(_logit_interval, _logit_from_log, lambda log_p: -_logit_from_log(log_p)),
        # An interval has the probability F(upper) (1 - F(lower)) (1 - e^-w). Its width w moves twice as fast as an end,
        # and the third derivative of log((1 - e^-w) / w) peaks at 0.0132.
        roughness=lambda low, high: (_SKEW_BOUND, 2 * _SKEW_BOUND + 8 * 0.0133),
        width=1.0,
        logistic=True,
    ),
    "probit": Link(
        normal.log_interval,
        lambda t, below: normal.log_sf(jnp.where(below, -t, t)),
        normal.outer_tail,
        normal.log_pdf,
        jnp.negative,
        ndtri,
        lambda p: -ndtri(p),
        normal.truncated_quantile,
        # The third derivative of log F peaks at 0.296. g1 = -t, g2 = -1 and g3 = 0.
        roughness=lambda low, high: (0.3, _interval_roughness(jnp.maximum(-low, high), 1, 0)),
        width=1.3489795 / _LOGISTIC_IQR,
    ),
    "cloglog": Link(
        _cloglog_interval,
        _side_of(_cloglog_interval),
        lambda t: _cloglog_side(t, t <= 0),
        _cloglog_log_pdf,
        _cloglog_score,
        lambda p: jnp.log(-jnp.log1p(-p)),
        lambda p: jnp.log(-jnp.log(p)),
        _truncation_of(_cloglog_interval, _cloglog_from_log_cdf, _cloglog_from_log_sf),
        roughness=_cloglog_roughness,
        width=_GUMBEL_IQR / _LOGISTIC_IQR,
    ),
    "loglog": Link(
        _loglog_interval,
        _side_of(_loglog_interval),
        lambda t: _cloglog_side(-t, t > 0),
        lambda t: _cloglog_log_pdf(-t),
        lambda t: -_cloglog_score(-t),
        lambda p: -jnp.log(-jnp.log(p)),
        lambda p: -jnp.log(-jnp.log1p(-p)),
        _truncation_of(
            _loglog_interval, lambda log_p: -_cloglog_from_log_sf(log_p), lambda log_p: -_cloglog_from_log_cdf(log_p)
        ),
        roughness=lambda low, high: _cloglog_roughness(-high, -low),
        width=_GUMBEL_IQR / _LOGISTIC_IQR,
    ),
    "cauchit": Link(
        _cauchit_interval,
        _side_of(_cauchit_interval),
        _cauchit_outer_tail,
        lambda t: -math.log(math.pi) - jnp.log1p(t * t),
        lambda t: -2 * t / (1 + t * t),
        _cauchit_quantile,
        lambda p: -_cauchit_quantile(p),
        _truncation_of(
            _cauchit_interval,
            lambda log_p: _cauchit_quantile(jnp.exp(log_p)),
            lambda log_p: -_cauchit_quantile(jnp.exp(log_p)),
        ),
        # That of log F peaks at 1.02. With g = -log(1 + t^2): |g1| <= 1, -2 <= g2 <= 1/4 and |g3| <= 3/2 + sqrt(2).
        roughness=lambda low, high: (1.03, _interval_roughness(1, 2.25, 2.92)),
        width=2 / _LOGISTIC_IQR,
    ),
}
