"""A Metropolis step for the thresholds between knots (`inference/knots.py`).

Each span's gaps are proposed afresh, from gamma variables that are stretched to fill it. Given the knots and the
coefficients the spans are independent, so each accepts or rejects for itself.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.distributions.gamma import draw_gamma
from jaxord.gibbs.state import State, metropolis
from jaxord.inference.knots import KnotPosterior, Point
from jaxord.inference.spans import Spans


def log_proposal(spans: Spans, fractions: Array) -> Array:
    """Each span's density, less a constant: the gammas', integrated over their common stretch."""
    steps = spans.steps(fractions)
    powers, total = spans.sums((spans.shapes - 1) * jnp.log(steps)), spans.sums(spans.rates * steps)
    return powers - spans.sums(spans.shapes) * jnp.log(total)


def update_gaps(key: Array, posterior: KnotPosterior, state: State) -> tuple[Array, Array, State]:
    """Also returns a key for the next step, and the new fractions."""
    spans, old = posterior.spans, state.point
    key, gamma_key, accept_key = jax.random.split(key, 3)
    fractions = spans.filled_by(draw_gamma(gamma_key, spans.shapes) / spans.rates)
    new = posterior.given(fractions).evaluate(state.position)[1]
    gain = new.by_span - old.by_span
    log_ratio = gain - log_proposal(spans, new.fractions) + log_proposal(spans, old.fractions)
    # Two thresholds that rounding has merged make a density infinite, of either sign.
    log_ratio = jnp.where(jnp.isfinite(log_ratio), log_ratio, -jnp.inf)
    u = jax.random.uniform(accept_key, gain.shape, gain.dtype)
    accepted = metropolis(u, log_ratio, jnp.asarray(True), jnp.asarray(False))

    moved = jnp.pad(accepted, (0, 1))[spans.span]
    params = old.params._replace(thresholds=jnp.where(moved, new.params.thresholds, old.params.thresholds))
    point = Point(params, jnp.where(moved, new.fractions, old.fractions), jnp.where(accepted, new.by_span, old.by_span))
    return key, point.fractions, State(point, state.position, state.log_density + jnp.where(accepted, gain, 0).sum())
