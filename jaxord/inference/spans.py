"""Thresholds as a few knots, and fractions of the way from each knot to the next.

The way is measured in exp(tilt * threshold), which within a span is nearly the share of units below. On that scale the
fractions hardly depend on the knots, and the steps between them are nearly gamma variables divided by their sum.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.runtime.tracing import computed_once

_LEAST_TILT = 1e-9


class Spans(NamedTuple):
    knots: Array
    """Their indices. The first and the last threshold are among them."""
    span: Array
    """For each threshold, and so for the gap above it: the last knot that is not higher."""
    tilts: Array
    """For each knot's span: the slope of the log density of units. None is zero."""
    shapes: Array
    rates: Array
    """Of the gamma variable for each step."""

    @staticmethod
    def at_mode(knots: Array, thresholds: Array, shapes: Array) -> "Spans":
        """`shapes` are about the units between each threshold and the next."""
        span = (knots[1:] <= jnp.arange(thresholds.size)[:, None]).sum(1)
        log_densities, first, last = jnp.log(shapes / jnp.diff(thresholds)), knots[:-1], knots[1:] - 1
        tilts = (log_densities[last] - log_densities[first]) / jnp.diff(thresholds[knots])
        tilts = jnp.pad(tilts, (0, 1))
        spans = Spans(knots, span, jnp.where(jnp.abs(tilts) > _LEAST_TILT, tilts, _LEAST_TILT), shapes, shapes)
        return spans._replace(rates=shapes / spans.steps(spans.fractions(thresholds)))

    def sums(self, by_gap: Array) -> Array:
        return jax.ops.segment_sum(by_gap, self.span[:-1], self.knots.size - 1, indices_are_sorted=True)

    def thresholds(self, knots: Array, fractions: Array) -> Array:
        rises = jnp.log1p(fractions * self._growth(knots)[self.span]) / self.tilts[self.span]
        return computed_once(knots[self.span] + rises)

    def fractions(self, thresholds: Array) -> Array:
        """Undoes `thresholds`. A knot's is zero."""
        return jnp.expm1(self._exponents(thresholds)) / self._growth(thresholds[self.knots])[self.span]

    def log_jacobians(self, thresholds: Array) -> Array:
        """For each span, of its thresholds in their fractions."""
        widths = (self._growth(thresholds[self.knots]) / self.tilts)[:-1]
        return (jnp.diff(self.knots) - 1) * jnp.log(widths) - self.sums(self._exponents(thresholds)[:-1])

    def steps(self, fractions: Array) -> Array:
        """For each gap, its share of its span."""
        return jnp.diff(fractions) + jnp.diff(self.span)

    def filled_by(self, steps: Array) -> Array:
        """The fractions whose steps are in proportion to these."""
        reached = jnp.pad(jnp.cumsum(steps / self.sums(steps)[self.span[:-1]]), (1, 0))
        return reached - reached[self.knots][self.span]

    def _growth(self, knots: Array) -> Array:
        # The last knot has no span, so any width serves.
        return computed_once(jnp.expm1(self.tilts * jnp.pad(jnp.diff(knots), (0, 1), constant_values=1)))

    def _exponents(self, thresholds: Array) -> Array:
        return self.tilts[self.span] * (thresholds - thresholds[self.knots][self.span])
