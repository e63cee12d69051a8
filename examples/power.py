"""The power of a trial with an ordinal outcome: 2,000 simulated trials, all fitted in one compiled call.

python examples/power.py
"""

import jax
import jax.numpy as jnp
import numpy as np

from jaxord import core, mle

PATIENTS = 200
CONTROL_SHARES = np.array([0.15, 0.25, 0.3, 0.2, 0.1])
ODDS_RATIOS = np.array([1.0, 1.5, 2.0, 2.5])
TRIALS = 500
TREATED = (np.arange(PATIENTS) % 2).astype(np.float32)


def trial(key: jax.Array, odds_ratio: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Whether one trial finds an effect at the 5% level, and whether its fit converged."""
    thresholds = jax.scipy.special.logit(CONTROL_SHARES.cumsum()[:-1])
    outcome = core.sample(key, TREATED * jnp.log(odds_ratio), thresholds)
    solution = mle.fit(core.Problem(TREATED[:, None], outcome, len(CONTROL_SHARES)))
    return jnp.abs(solution.params.coef[0]) > 1.96 * jnp.sqrt(solution.cov[-1, -1]), solution.converged


def main() -> np.ndarray:
    keys = jax.random.split(jax.random.key(0), (len(ODDS_RATIOS), TRIALS))
    found, converged = jax.jit(jax.vmap(jax.vmap(trial, (0, None))))(keys, ODDS_RATIOS)
    power = np.mean(found, axis=1)
    print(f"{np.sum(converged):,} of {converged.size:,} fits converged.")
    for odds_ratio, share in zip(ODDS_RATIOS, power, strict=True):
        print(f"odds ratio {odds_ratio}: power {share:.2f}")
    return np.asarray(power)


if __name__ == "__main__":
    main()
