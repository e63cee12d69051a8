"""A horseshoe prior, added to the probit sampler as a Gibbs step of one's own.

    python examples/horseshoe.py

Coefficient j is Normal(0, local_j * overall), and both scales are half-Cauchy. Written as mixtures of
inverse gammas, they have conjugate conditionals (Makalic and Schmidt, 2016).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxord import core, gibbs, mle, priors
from jaxord.gibbs import steps

TRUTH = np.array([1.0, -0.8, 0.6, *[0.0] * 27])


class Variances(NamedTuple):
    local: jax.Array
    overall: jax.Array


def shrink(key: jax.Array, sweep: gibbs.Sweep, state: gibbs.SweepState) -> tuple[gibbs.SweepState, None]:
    squares, (local, overall) = state.params.coef**2, state.own
    keys = jax.random.split(key, 3)
    # An inverse gamma is its scale over a gamma draw, and a gamma of shape 1 is an exponential.
    first, second = jax.random.exponential(keys[0], (2, len(local)))
    local = (first / (1 + 1 / local) + squares / (2 * overall)) / second
    rate = jax.random.exponential(keys[1]) / (1 + 1 / overall) + (squares / local).sum() / 2
    return state._replace(own=Variances(local, rate / jax.random.gamma(keys[2], (len(local) + 1) / 2))), None


def main() -> tuple[float, float]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, len(TRUTH)))
    y = np.digitize(X @ TRUTH + rng.normal(size=len(X)), [-1.0, 0.0, 1.0])

    # Prior variances span many orders of magnitude, so this needs double precision.
    with jax.enable_x64(True):
        problem = core.Problem(X, y, 4, link="probit")
        kernel = gibbs.sweep(
            problem,
            [steps.collapsed_thresholds, steps.latent, steps.coefficients, shrink],
            own=Variances(jnp.ones(len(TRUTH)), 1.0),
            priors=lambda own: {"coef": priors.Normal(0, jnp.sqrt(own.local * own.overall))},
        )
        params, info = gibbs.run(jax.random.key(0), kernel, draws=1000, chains=2, warmup=300)
        estimates = np.mean(np.asarray(params.coef), (0, 1)), np.asarray(mle.fit(problem).params.coef)
        print(f"The overall scale is about {np.sqrt(np.median(np.asarray(info['own'].overall))):.3f}.")

    shrunk, plain = (float(np.sqrt(np.mean(np.square(estimate - TRUTH)))) for estimate in estimates)
    print(f"RMS error of the coefficients: {shrunk:.3f} under the horseshoe, {plain:.3f} by maximum likelihood.")
    return shrunk, plain


if __name__ == "__main__":
    main()
