"""An ordinal outcome in a NumPyro model of one's own: a dose whose effect levels off.

python examples/numpyro_model.py
"""

import jax
import numpy as np
import numpyro
from numpyro.infer import MCMC, NUTS, Predictive

from jaxord import nuts

TRUTH = {"most": 3.0, "half_dose": 1.5, "thresholds": np.array([0.0, 1.0, 2.2])}


def model(dose: np.ndarray, relief: np.ndarray | None = None) -> None:
    most = numpyro.sample("most", numpyro.distributions.Normal(0, 3))
    half_dose = numpyro.sample("half_dose", numpyro.distributions.LogNormal(0, 1))
    # Without a dose, every split of the four levels is as likely as any other.
    thresholds = numpyro.sample("thresholds", nuts.OrderedThresholds(np.ones(4), link="probit"))
    with numpyro.plate("patients", len(dose)):
        numpyro.sample("relief", nuts.Ordinal(most * dose / (half_dose + dose), thresholds, link="probit"), obs=relief)


def main() -> dict[str, jax.Array]:
    dose, keys = np.repeat([0.0, 0.5, 1, 2, 4, 8], 60), jax.random.split(jax.random.key(0), 3)
    relief = jax.jit(Predictive(numpyro.handlers.condition(model, TRUTH), num_samples=1))(keys[0], dose)["relief"][0]

    mcmc = MCMC(NUTS(model), num_warmup=300, num_samples=1000, progress_bar=False)
    mcmc.run(keys[1], dose, relief)
    mcmc.print_summary()
    predicted = Predictive(model, mcmc.get_samples())(keys[2], np.array([3.0]))["relief"]
    print("The levels' probabilities at a dose of 3:", np.bincount(predicted[:, 0], minlength=4) / len(predicted))
    return mcmc.get_samples()


if __name__ == "__main__":
    main()
