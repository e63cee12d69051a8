"""The sequential family: stopping ratios."""

import jax.numpy as jnp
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

    def log_prob(self, link: Link, y: Array, eta: Array, cuts: Array, scale: Array | float = 1.0) -> Array:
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
        self, link: Link, y: Array, eta: Array, cuts: Array, scale: Array | float = 1.0
    ) -> tuple[Array, Array, RowDerivatives]:
        reached, stopped = self._stages(y, cuts)
        t = jnp.where(reached, cuts - eta[..., None], 0) / jnp.expand_dims(scale, -1)

        def of_stage(t: Array, stopped: Array) -> tuple[Array, Array, Array]:
            log_prob = computed_once(link.log_side(t, stopped))
            return log_prob, *end_derivatives(link, t, log_prob, jnp.where(stopped, 1, -1))

        stages, gradient, curvature = (jnp.where(reached, part, 0) for part in vectorized(of_stage, t, stopped))
        return row_sums(stages), t, RowDerivatives(None, gradient, curvature, None)

    def roughness(self, link: Link, y: Array, eta: Array, cuts: Array, moves: Moves, radius: float) -> Array:
        t, speed = cuts - eta[..., None], speeds(moves)
        side = link.roughness(t - radius * speed, t + radius * speed)[0]
        return row_sums(jnp.where(self._stages(y, cuts)[0], side * speed**3, 0))

    def latent_bounds(self, y: Array, cuts: Array) -> tuple[Array, Array]:
        reached, stopped = self._stages(y, cuts)
        return jnp.where(reached & ~stopped, cuts, -jnp.inf), jnp.where(stopped, cuts, jnp.inf)

    def thresholds_for(self, link: Link, shares: Array) -> Array:
        return quantile_between(link, shares[..., :-1], running_sums(shares, reverse=True)[..., 1:-1])

    def log_jacobian(self, link: Link, thresholds: Array) -> Array:
        later_stages = jnp.arange(thresholds.shape[-1], dtype=thresholds.dtype)[::-1]
        return (link.log_pdf(thresholds) + later_stages * link.log_side(thresholds, jnp.asarray(False))).sum(-1)
