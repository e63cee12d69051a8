"""The cumulative family: proportional odds, under the logit link."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.distributions.families.base import (
    Moves,
    RowDerivatives,
    both_log_sides,
    both_sides,
    end_derivatives,
    quantile_between,
    running_sums,
)
from jaxord.distributions.links import Link
from jaxord.distributions.numerics import vectorized
from jaxord.runtime.tracing import computed_once

_FEW_CUTS = 12


def _pick(cuts: Array, index: Array) -> Array:
    return _choose(cuts, index) if cuts.ndim == 1 and len(cuts) <= _FEW_CUTS else _look_up(cuts, index)


@jax.custom_jvp
def _choose(cuts: Array, index: Array) -> Array:
    """A chain of choices vectorises, and a look-up does not. Derivatives look up, which compiles sooner."""
    return functools.reduce(lambda a, k: jnp.where(index == k, cuts[k], a), range(len(cuts)), cuts[0])


_choose.defjvp(lambda primals, tangents: (_look_up(*primals), _look_up(tangents[0], primals[1])))


def _look_up(cuts: Array, index: Array) -> Array:
    if cuts.ndim == 1:
        return cuts.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
    shape = jnp.broadcast_shapes(cuts.shape[:-1], index.shape)
    cuts, index = jnp.broadcast_to(cuts, (*shape, cuts.shape[-1])), jnp.broadcast_to(index, shape)
    return jnp.take_along_axis(cuts, index[..., None], -1, mode="clip")[..., 0]


def _cuts_around(y: Array, highest: Array | None, last: int) -> tuple[Array, Array]:
    return jnp.clip(y - 1, 0, last), jnp.clip(y if highest is None else highest, 0, last)


def _log_interval(link: Link, lower: Array, upper: Array, width: Array, ranged: bool) -> Array:
    """A range may hold every level, and a link takes only one infinite end."""
    if not ranged:
        return link.log_interval(lower, upper, width)
    certain = (lower == -jnp.inf) & (upper == jnp.inf)
    return jnp.where(certain, 0, link.log_interval(lower, jnp.where(certain, 0, upper), width))


def _logistic_derivatives(link: Link, lower: Array, upper: Array, width: Array) -> tuple[Array, Array, Array, Array]:
    """`end_derivatives` at both ends, with no logarithm: the probability is F(upper) (1 - F(lower)) (1 - e^-width)."""
    (below, not_below), (not_above, above) = both_sides(link, lower), both_sides(link, upper)
    narrowness = jnp.exp(-width) / -jnp.expm1(-width)
    bend = narrowness * (1 + narrowness)
    return -below - narrowness, -below * not_below - bend, above + narrowness, -above * not_above - bend


class Cumulative:
    """P(Y <= k) = F(t_k): one latent value, cut into levels."""

    ordered = True

    def _interval(
        self, y: Array, eta: Array, cuts: Array, scale: Array | float = 1.0, highest: Array | None = None
    ) -> tuple[Array, Array, Array]:
        last = cuts.shape[-1] - 1
        low, high = (_pick(cuts, index) for index in _cuts_around(y, highest, last))
        has_low, has_high = y > 0, (y if highest is None else highest) <= last
        # The infinite ends go in last: (inf - eta) / scale has no finite gradient.
        return (
            jnp.where(has_low, (low - eta) / scale, -jnp.inf),
            jnp.where(has_high, (high - eta) / scale, jnp.inf),
            jnp.where(has_low & has_high, (high - low) / scale, jnp.inf),
        )

    def log_prob(
        self, link: Link, y: Array, eta: Array, cuts: Array, scale: Array | float = 1.0, highest: Array | None = None
    ) -> Array:
        return _log_interval(link, *self._interval(y, eta, cuts, scale, highest), ranged=highest is not None)

    def log_probs(self, link: Link, eta: Array, cuts: Array, scale: Array | float = 1.0) -> Array:
        scale = jnp.expand_dims(scale, -1)
        t, widths = (cuts - eta[..., None]) / scale, jnp.diff(cuts) / scale

        def with_ends(values: Array, before: int, after: int, end: float) -> Array:
            return jnp.pad(values, [(0, 0)] * (values.ndim - 1) + [(before, after)], constant_values=end)

        return vectorized(
            link.log_interval,
            with_ends(t, 1, 0, -jnp.inf),
            with_ends(t, 0, 1, jnp.inf),
            with_ends(widths, 1, 1, jnp.inf),
        )

    def tails(self, link: Link, eta: Array, cuts: Array) -> tuple[Array, Array]:
        return both_sides(link, cuts - eta[..., None])

    def log_tails(self, link: Link, eta: Array, cuts: Array) -> tuple[Array, Array]:
        return both_log_sides(link, cuts - eta[..., None])

    def derivatives(
        self, link: Link, y: Array, eta: Array, cuts: Array, scale: Array | float = 1.0, highest: Array | None = None
    ) -> tuple[Array, Array, RowDerivatives]:
        lower, upper, width = self._interval(y, eta, cuts, scale, highest)
        log_prob = computed_once(_log_interval(link, lower, upper, width, ranged=highest is not None))
        if link.logistic:
            down, down_curve, up, up_curve = _logistic_derivatives(link, lower, upper, width)
        else:
            down, down_curve = end_derivatives(link, lower, log_prob, -1)
            up, up_curve = end_derivatives(link, upper, log_prob, 1)
        cut = jnp.stack(_cuts_around(y, highest, cuts.shape[-1] - 1), -1)
        parts = RowDerivatives(cut, jnp.stack([down, up], -1), jnp.stack([down_curve, up_curve], -1), -down * up)
        t = jnp.stack([lower, upper], -1)
        return log_prob, jnp.where(jnp.isinf(t), 0, t), parts

    def roughness(
        self, link: Link, y: Array, eta: Array, cuts: Array, moves: Moves, radius: float, highest: Array | None = None
    ) -> Array:
        lower, upper, width = self._interval(y, eta, cuts, highest=highest)
        changes = jax.vmap(lambda eta, cuts: self._interval(y, eta, cuts, highest=highest))(*moves)
        *ends, widening = (jnp.linalg.norm(jnp.where(jnp.isinf(part), 0, part), axis=0) for part in changes)
        speed = jnp.maximum(*ends)
        low, high = jnp.where(jnp.isinf(lower), upper, lower), jnp.where(jnp.isinf(upper), lower, upper)
        side, interval = link.roughness(low - radius * speed, high + radius * speed)
        of_log_width: Array = 2 * (widening / jnp.maximum(width - radius * widening, 0)) ** 3
        return jnp.where(speed == 0, 0, jnp.where(jnp.isinf(width), side, interval) * speed**3 + of_log_width)

    def latent_bounds(self, y: Array, cuts: Array) -> tuple[Array, Array]:
        lower, upper, _ = self._interval(y, jnp.zeros((), cuts.dtype), cuts)
        return lower[..., None], upper[..., None]

    def thresholds_for(self, link: Link, shares: Array) -> Array:
        return quantile_between(link, running_sums(shares)[..., 1:-1], running_sums(shares, reverse=True)[..., 1:-1])

    def log_jacobian(self, link: Link, thresholds: Array) -> Array:
        return link.log_pdf(thresholds).sum(-1)
