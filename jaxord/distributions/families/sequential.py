"""The sequential family: stopping ratios."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.distributions.families.base import (
    Moves,
    RowDerivatives,
    both_log_sides,
    both_sides,
    end_derivatives,
    log_tails_of,
    quantile_between,
    row_sums,
    running_sums,
    speeds,
)
from jaxord.distributions.links import Link
from jaxord.distributions.numerics import vectorized
from jaxord.runtime.tracing import computed_once, sum_by_scan


class Sequential:
    """P(Y = k | Y >= k) = F(t_k): a fresh latent value at each stage, which must clear it to go on."""

    ordered = False

    def _stages(self, y: Array, cuts: Array) -> tuple[Array, Array]:
        """Whether a row reached each stage, and whether it stopped there."""
        stage = jnp.arange(cuts.shape[-1], dtype=y.dtype)
        return stage <= y[..., None], stage == y[..., None]

    def log_prob(
        self, link: Link, y: Array, eta: Array, cuts: Array, scale: Array | float = 1.0, highest: Array | None = None
    ) -> Array:
        if highest is not None:
            return _range_log_prob(link, y, highest, eta, cuts, scale)

        def of_stage(stage: tuple[Array, Array]) -> Array:
            number, cut = stage
            t = jnp.where(number <= y, cut - eta, 0) / scale
            return jnp.where(number <= y, link.log_side(t, number == y), 0)

        # One stage at a time keeps the rows on the last axis, where XLA vectorises them.
        return sum_by_scan(of_stage, (jnp.arange(cuts.shape[-1], dtype=y.dtype), jnp.moveaxis(cuts, -1, 0)))

    def log_probs(self, link: Link, eta: Array, cuts: Array, scale: Array | float = 1.0) -> Array:
        t = (cuts - eta[..., None]) / jnp.expand_dims(scale, -1)
        stop, go_on = both_log_sides(link, t)
        none = jnp.zeros_like(t[..., :1])
        return jnp.concatenate([none, jnp.cumsum(go_on, -1)], -1) + jnp.concatenate([stop, none], -1)

    def tails(self, link: Link, eta: Array, cuts: Array) -> tuple[Array, Array]:
        stop, go_on = both_sides(link, cuts - eta[..., None])
        above = jnp.cumprod(go_on, -1)
        return jnp.cumsum(stop.at[..., 1:].multiply(above[..., :-1]), -1), above

    def log_tails(self, link: Link, eta: Array, cuts: Array) -> tuple[Array, Array]:
        return log_tails_of(self.log_probs(link, eta, cuts))

    def derivatives(
        self, link: Link, y: Array, eta: Array, cuts: Array, scale: Array | float = 1.0, highest: Array | None = None
    ) -> tuple[Array, Array, RowDerivatives]:
        if highest is not None:
            return _range_derivatives(link, y, highest, eta, cuts, scale)
        reached, stopped = self._stages(y, cuts)
        t = jnp.where(reached, cuts - eta[..., None], 0) / jnp.expand_dims(scale, -1)

        def of_stage(t: Array, stopped: Array) -> tuple[Array, Array, Array]:
            log_prob = computed_once(link.log_side(t, stopped))
            return log_prob, *end_derivatives(link, t, log_prob, jnp.where(stopped, 1, -1))

        stages, gradient, curvature = (jnp.where(reached, part, 0) for part in vectorized(of_stage, t, stopped))
        return row_sums(stages), t, RowDerivatives(None, gradient, curvature, None)

    def roughness(
        self, link: Link, y: Array, eta: Array, cuts: Array, moves: Moves, radius: float, highest: Array | None = None
    ) -> Array:
        t, speed = cuts - eta[..., None], speeds(moves)
        side = link.roughness(t - radius * speed, t + radius * speed)[0]
        bound = row_sums(jnp.where(self._stages(y, cuts)[0], side * speed**3, 0))
        # No bound is known for a stop at one of several stages.
        return bound if highest is None else jnp.where(_last_stop(y, highest, cuts) > y, jnp.inf, bound)

    def latent_bounds(self, y: Array, cuts: Array) -> tuple[Array, Array]:
        reached, stopped = self._stages(y, cuts)
        return jnp.where(reached & ~stopped, cuts, -jnp.inf), jnp.where(stopped, cuts, jnp.inf)

    def thresholds_for(self, link: Link, shares: Array) -> Array:
        return quantile_between(link, shares[..., :-1], running_sums(shares, reverse=True)[..., 1:-1])

    def log_jacobian(self, link: Link, thresholds: Array) -> Array:
        later_stages = jnp.arange(thresholds.shape[-1], dtype=thresholds.dtype)[::-1]
        return (link.log_pdf(thresholds) + later_stages * link.log_side(thresholds, jnp.asarray(False))).sum(-1)


def _last_stop(y: Array, highest: Array, cuts: Array) -> Array:
    """A row passed the stages before `y`, and stopped at one from `y` to this. If it need not have stopped, none is."""
    return jnp.where(highest < cuts.shape[-1], highest, y - 1)


def _log_passing(link: Link, t: Array) -> Array:
    # Kept finite, so that one can be taken off a sum again.
    return jnp.maximum(link.log_side(t, jnp.asarray(False)), -1e30)


def _log_stopping(link: Link, stages: Array, log_passing_all: Array, largest_t: Array) -> Array:
    """Of a stop at one of so many `stages`. Where that chance underflows, the likeliest stage stands for them all."""
    several = (stages > 1) & (log_passing_all < -1e3 * np.finfo(largest_t.dtype).tiny)
    passing = jnp.where(several, log_passing_all, -1)
    likeliest = link.log_side(jnp.where(stages > 0, largest_t, 0), jnp.asarray(True))
    return jnp.where(several, jnp.log(-jnp.expm1(passing)), jnp.where(stages > 0, likeliest, 0))


def _range_log_prob(link: Link, y: Array, highest: Array, eta: Array, cuts: Array, scale: Array | float) -> Array:
    last = _last_stop(y, highest, cuts)
    Sums = tuple[Array, Array, Array]

    def add_stage(sums: Sums, stage: tuple[Array, Array]) -> tuple[Sums, None]:
        (before, within, largest_t), (number, cut) = sums, stage
        t = jnp.where(number <= last, cut - eta, 0) / scale
        passing, inside = _log_passing(link, t), (number >= y) & (number <= last)
        before, within = before + jnp.where(number < y, passing, 0), within + jnp.where(inside, passing, 0)
        return (before, within, jnp.where(inside & (t > largest_t), t, largest_t)), None

    shape = jnp.broadcast_shapes(last.shape, eta.shape, cuts.shape[:-1], jnp.shape(scale))
    zeros = jnp.zeros(shape, jnp.result_type(eta, cuts))
    stages = (jnp.arange(cuts.shape[-1], dtype=y.dtype), jnp.moveaxis(cuts, -1, 0))
    before, within, largest_t = jax.lax.scan(add_stage, (zeros, zeros, zeros - jnp.inf), stages)[0]
    return before + _log_stopping(link, last - y + 1, within, largest_t)


def _range_derivatives(
    link: Link, y: Array, highest: Array, eta: Array, cuts: Array, scale: Array | float
) -> tuple[Array, Array, RowDerivatives]:
    stage, last = jnp.arange(cuts.shape[-1], dtype=y.dtype), _last_stop(y, highest, cuts)
    passed, reached = stage < y[..., None], stage <= last[..., None]
    inside = reached & ~passed
    t = jnp.where(reached, cuts - eta[..., None], 0) / jnp.expand_dims(scale, -1)
    passing = computed_once(vectorized(functools.partial(_log_passing, link), t))
    within = row_sums(jnp.where(inside, passing, 0))
    stopping = computed_once(_log_stopping(link, last - y + 1, within, jnp.where(inside, t, -jnp.inf).max(-1)))

    def of_stage(t: Array, passing: Array, inside: Array, within: Array, stopping: Array) -> tuple[Array, Array, Array]:
        # A stage within the range matters as far as the others there are passed.
        own = jnp.where(inside, stopping - (within - passing), passing)
        relative_hazard = jnp.exp(jnp.minimum(link.log_pdf(t) - passing - stopping, 40))
        return *end_derivatives(link, t, own, jnp.where(inside, 1, -1)), relative_hazard

    parts = vectorized(of_stage, t, passing, inside, within[..., None], stopping[..., None])
    gradient, curvature, hazard = (jnp.where(reached, part, 0) for part in parts)
    shared = inside & (last > y)[..., None]
    factors = (jnp.where(shared, -gradient, 0), jnp.where(shared, hazard, 0))
    log_prob = row_sums(jnp.where(passed, passing, 0)) + stopping
    return log_prob, t, RowDerivatives(None, gradient, curvature, None, (factors,))
