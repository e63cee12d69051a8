"""How a family turns thresholds and a linear predictor into the probability of a level.

Throughout, `cuts` has the K - 1 thresholds on its last axis: one vector for all rows, or one per
row when nonparallel terms have moved them. The link sees t_k = (cuts_k - eta) / scale.
"""

from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.links import Link


class RowDerivatives(NamedTuple):
    """Derivatives of each row's log-probability in the m values t_k that it depends on."""

    cut: Array | None
    """(rows, m): which k each column is. None means that the columns are all K - 1, in order."""
    gradient: Array
    curvature: Array
    """(rows, m): the second derivative in each t_k."""
    coupling: Array | None
    """(rows,): the mixed second derivative, for a family whose rows see two adjacent cuts."""


class Family(Protocol):
    ordered: bool
    """Whether the cuts must increase."""

    def log_prob(self, link: Link, y: Array, eta: Array, cuts: Array, scale: Array | float = 1.0) -> Array:
        """log P(Y = y)."""

    def log_probs(self, link: Link, eta: Array, cuts: Array, scale: Array | float = 1.0) -> Array:
        """log P(Y = k) for every level, on a new last axis."""

    def tails(self, link: Link, eta: Array, cuts: Array) -> tuple[Array, Array]:
        """P(Y <= k) and P(Y > k) for every cut, on a new last axis."""

    def log_tails(self, link: Link, eta: Array, cuts: Array) -> tuple[Array, Array]:
        """The logs of `tails`, also where those underflow."""

    def derivatives(self, link: Link, y: Array, eta: Array, cuts: Array) -> tuple[Array, RowDerivatives]:
        """`log_prob` and its first two derivatives."""

    def latent_bounds(self, y: Array, cuts: Array) -> tuple[Array, Array]:
        """The interval in which observing `y` places each latent value, on a new last axis."""

    def thresholds_for(self, link: Link, shares: Array) -> Array:
        """The thresholds that give the levels these probabilities when eta is zero."""

    def log_jacobian(self, link: Link, thresholds: Array) -> Array:
        """log |d(level probabilities) / d(thresholds)| when eta is zero."""


def _pick(cuts: Array, index: Array) -> Array:
    if cuts.ndim == 1:
        return cuts.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
    shape = jnp.broadcast_shapes(cuts.shape[:-1], index.shape)
    cuts, index = jnp.broadcast_to(cuts, (*shape, cuts.shape[-1])), jnp.broadcast_to(index, shape)
    return jnp.take_along_axis(cuts, index[..., None], -1, mode="clip")[..., 0]


def _adjacent_cuts(y: Array, last: int) -> tuple[Array, Array]:
    return jnp.clip(y - 1, 0, last), jnp.clip(y, 0, last)


class Cumulative:
    """P(Y <= k) = F(t_k): one latent value, cut into levels."""

    ordered = True

    def _interval(self, y: Array, eta: Array, cuts: Array, scale: Array | float = 1.0) -> tuple[Array, Array, Array]:
        last = cuts.shape[-1] - 1
        low, high = (_pick(cuts, index) for index in _adjacent_cuts(y, last))
        # The infinite ends go in last: (inf - eta) / scale has no finite gradient.
        return (
            jnp.where(y > 0, (low - eta) / scale, -jnp.inf),
            jnp.where(y <= last, (high - eta) / scale, jnp.inf),
            jnp.where((y > 0) & (y <= last), (high - low) / scale, jnp.inf),
        )

    def log_prob(self, link: Link, y: Array, eta: Array, cuts: Array, scale: Array | float = 1.0) -> Array:
        return link.log_interval(*self._interval(y, eta, cuts, scale))

    def log_probs(self, link: Link, eta: Array, cuts: Array, scale: Array | float = 1.0) -> Array:
        scale = jnp.expand_dims(scale, -1)
        t, widths = (cuts - eta[..., None]) / scale, jnp.diff(cuts) / scale

        def with_ends(values: Array, before: int, after: int, end: float) -> Array:
            return jnp.pad(values, [(0, 0)] * (values.ndim - 1) + [(before, after)], constant_values=end)

        return link.log_interval(
            with_ends(t, 1, 0, -jnp.inf), with_ends(t, 0, 1, jnp.inf), with_ends(widths, 1, 1, jnp.inf)
        )

    def tails(self, link: Link, eta: Array, cuts: Array) -> tuple[Array, Array]:
        return _both_sides(link, cuts - eta[..., None])

    def log_tails(self, link: Link, eta: Array, cuts: Array) -> tuple[Array, Array]:
        t = cuts - eta[..., None]
        return link.log_side(t, jnp.asarray(True)), link.log_side(t, jnp.asarray(False))

    def derivatives(self, link: Link, y: Array, eta: Array, cuts: Array) -> tuple[Array, RowDerivatives]:
        lower, upper, width = self._interval(y, eta, cuts)
        # Without the barrier XLA recomputes this, the dear part, for each derivative.
        log_prob = jax.lax.optimization_barrier(link.log_interval(lower, upper, width))
        (down, down_curve), (up, up_curve) = _end(link, lower, log_prob, -1), _end(link, upper, log_prob, 1)
        cut = jnp.stack(_adjacent_cuts(y, cuts.shape[-1] - 1), -1)
        return log_prob, RowDerivatives(
            cut, jnp.stack([down, up], -1), jnp.stack([down_curve, up_curve], -1), -down * up
        )

    def latent_bounds(self, y: Array, cuts: Array) -> tuple[Array, Array]:
        lower, upper, _ = self._interval(y, jnp.zeros((), cuts.dtype), cuts)
        return lower[..., None], upper[..., None]

    def thresholds_for(self, link: Link, shares: Array) -> Array:
        return link.quantile(jnp.cumsum(shares)[:-1])

    def log_jacobian(self, link: Link, thresholds: Array) -> Array:
        return link.log_pdf(thresholds).sum()


class Sequential:
    """P(Y = k | Y >= k) = F(t_k): a fresh latent value at each stage, which must clear it to go on."""

    ordered = False

    def _stages(self, y: Array, cuts: Array) -> tuple[Array, Array]:
        """Whether a row reached each stage, and whether it stopped there."""
        stage = jnp.arange(cuts.shape[-1], dtype=y.dtype)
        return stage <= y[..., None], stage == y[..., None]

    def log_prob(self, link: Link, y: Array, eta: Array, cuts: Array, scale: Array | float = 1.0) -> Array:
        reached, stopped = self._stages(y, cuts)
        t = jnp.where(reached, cuts - eta[..., None], 0) / jnp.expand_dims(scale, -1)
        return _sum_stages(jnp.where(reached, link.log_side(t, stopped), 0))

    def log_probs(self, link: Link, eta: Array, cuts: Array, scale: Array | float = 1.0) -> Array:
        t = (cuts - eta[..., None]) / jnp.expand_dims(scale, -1)
        passed = jnp.cumsum(link.log_side(t, jnp.asarray(False)), -1)
        none = jnp.zeros_like(t[..., :1])
        stop = jnp.concatenate([link.log_side(t, jnp.asarray(True)), none], -1)
        return jnp.concatenate([none, passed], -1) + stop

    def tails(self, link: Link, eta: Array, cuts: Array) -> tuple[Array, Array]:
        stop, go_on = _both_sides(link, cuts - eta[..., None])
        above = jnp.cumprod(go_on, -1)
        return jnp.cumsum(stop.at[..., 1:].multiply(above[..., :-1]), -1), above

    def log_tails(self, link: Link, eta: Array, cuts: Array) -> tuple[Array, Array]:
        log_probs = self.log_probs(link, eta, cuts)
        up, down = (jax.lax.cumlogsumexp(log_probs, log_probs.ndim - 1, reverse) for reverse in (False, True))
        return up[..., :-1], down[..., 1:]

    def derivatives(self, link: Link, y: Array, eta: Array, cuts: Array) -> tuple[Array, RowDerivatives]:
        reached, stopped = self._stages(y, cuts)
        t = jnp.where(reached, cuts - eta[..., None], 0)
        stages = jax.lax.optimization_barrier(link.log_side(t, stopped))
        gradient, curvature = _end(link, t, stages, jnp.where(stopped, 1, -1))
        stages, gradient, curvature = (jnp.where(reached, part, 0) for part in (stages, gradient, curvature))
        return _sum_stages(stages), RowDerivatives(None, gradient, curvature, None)

    def latent_bounds(self, y: Array, cuts: Array) -> tuple[Array, Array]:
        reached, stopped = self._stages(y, cuts)
        return jnp.where(reached & ~stopped, cuts, -jnp.inf), jnp.where(stopped, cuts, jnp.inf)

    def thresholds_for(self, link: Link, shares: Array) -> Array:
        at_risk = jnp.cumsum(shares[::-1])[::-1]
        return link.quantile((shares / at_risk)[:-1])

    def log_jacobian(self, link: Link, thresholds: Array) -> Array:
        later_stages = jnp.arange(thresholds.size, dtype=thresholds.dtype)[::-1]
        return (link.log_pdf(thresholds) + later_stages * link.log_side(thresholds, jnp.asarray(False))).sum()


def _both_sides(link: Link, t: Array) -> tuple[Array, Array]:
    """F(t) and 1 - F(t), from whichever of them can be small."""
    outer = link.outer_tail(t) if link.outer_tail else jnp.exp(link.log_side(t, t < 0))
    return jnp.where(t < 0, outer, 1 - outer), jnp.where(t < 0, 1 - outer, outer)


def _sum_stages(values: Array) -> Array:
    # XLA's CPU reductions do not vectorise what feeds them; a product with ones does.
    return values @ jnp.ones(values.shape[-1], values.dtype)


def _end(link: Link, t: Array, log_prob: Array, sign: Array | int) -> tuple[Array, Array]:
    """First and second derivatives of an interval's log-probability in its upper (+1) or lower (-1) end."""
    finite = jnp.isfinite(t)
    t = jnp.where(finite, t, 0)
    slope = sign * jnp.exp(jnp.where(finite, link.log_pdf(t) - log_prob, -jnp.inf))
    return slope, slope * (link.score(t) - slope)


FAMILIES: dict[str, Family] = {"cumulative": Cumulative(), "sequential": Sequential()}
