"""A Metropolis step for the thresholds between knots (`inference/knots.py`).

Each span's gaps are proposed afresh, as gamma variables that are stretched to fill it. Given the knots and the
coefficients the spans are independent, so each accepts or rejects for itself.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.distributions.gamma import draw_gamma
from jaxord.gibbs.state import State, metropolis
from jaxord.inference.knots import KnotPosterior, Point, Spans


def log_proposal(spans: Spans, gaps: Array) -> Array:
    """Each span's density, less a constant of its width: the gammas', integrated over their common stretch."""
    return spans.sums((spans.shapes - 1) * jnp.log(gaps)) - spans.sums(spans.shapes) * jnp.log(
        spans.sums(spans.rates * gaps)
    )


def update_gaps(key: Array, posterior: KnotPosterior, state: State) -> tuple[Array, Array, State]:
    """Also returns a key for the next step, and the new fractions."""
    spans, old = posterior.spans, state.point.fractions
    key, gamma_key, accept_key = jax.random.split(key, 3)
    new = spans.fractions(draw_gamma(gamma_key, spans.shapes) / spans.rates)
    params = posterior.given(old).standard_params(state.position)[0]
    knots = params.thresholds[spans.knots]

    def densities(fractions: Array) -> tuple[Array, Array]:
        thresholds = spans.thresholds(knots, fractions)
        return posterior.by_span(params._replace(thresholds=thresholds)), log_proposal(spans, jnp.diff(thresholds))

    target, proposal = jax.lax.map(densities, jnp.stack([old, new]))
    gain = target[1] - target[0]
    # Two thresholds that rounding has merged make a density infinite, of either sign.
    log_ratio = jnp.where(jnp.isfinite(gain + proposal[1]), gain - proposal[1] + proposal[0], -jnp.inf)
    u = jax.random.uniform(accept_key, gain.shape, gain.dtype)
    accepted = metropolis(u, log_ratio, jnp.asarray(True), jnp.asarray(False))
    fractions = jnp.where(jnp.pad(accepted, (0, 1))[spans.span], new, old)
    user = posterior.basis.to_user(params._replace(thresholds=spans.thresholds(knots, fractions)))
    log_density = state.log_density + jnp.where(accepted, gain, 0).sum()
    return key, fractions, State(Point(user, fractions), state.position, log_density)
