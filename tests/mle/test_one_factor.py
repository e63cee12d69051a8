"""`mle` with a lone factor, against the likelihood summed on a plain grid."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import jaxord as jo

slow = pytest.mark.slow


def simulated(groups, rows, sd, cuts, slope_sd=0.0):
    rng, g = np.random.default_rng(0), np.repeat(range(groups), rows)
    x, effects = rng.integers(2, size=len(g)), special.ndtri((np.arange(groups) + 0.5) / groups)
    eta = sd * effects[g] + (0.7 + slope_sd * rng.permutation(effects)[g]) * x
    return pd.DataFrame({"g": g, "x": x, "y": np.digitize(eta + rng.logistic(size=len(g)), cuts)})


def exact_loglik(data, p):
    """Of two thresholds, a slope, and an SD or else two and their correlation."""
    if len(p) == 4:
        z = np.linspace(-7, 7, 4001)
        effects, squares = p[3] * np.stack([z, z]), z * z
    else:
        first, second = np.reshape(np.meshgrid(*[np.linspace(-6, 6, 161)] * 2), (2, -1))
        slope = p[4] * (p[5] * first + np.sqrt(1 - p[5] ** 2) * second)
        effects, squares = p[3] * first + np.stack([0 * slope, slope]), first**2 + second**2
    low, high = (special.expit(cut - effects - [[0], [p[2]]]) for cut in p[:2])
    log_probs = np.log(np.stack([low, high - low, 1 - high], 1) + 1e-300)
    counts = np.zeros((data.g.max() + 1, 2, 3))
    np.add.at(counts, (data.g, data.x, data.y), 1)
    return special.logsumexp(np.tensordot(counts, log_probs, 2) + special.log_softmax(-squares / 2), 1).sum()


@pytest.mark.parametrize(
    ("data", "term"),
    [
        pytest.param(simulated(12, 300, 0.4, [-0.5, 1]), "1", id="large groups"),
        pytest.param(simulated(12, 300, 2, [6, 7]), "1", id="large groups and a rare outcome", marks=slow),
        pytest.param(simulated(12, 300, 8, [-1, 2]), "1", id="large groups far apart", marks=slow),
        pytest.param(simulated(200, 4, 5, [-1, 2]), "1", id="small groups far apart", marks=slow),
        pytest.param(simulated(20, 300, 0.6, [-0.5, 1], 0.6), "1 + x", id="large groups with slopes", marks=slow),
        pytest.param(simulated(150, 12, 1.5, [-0.5, 1], 1.5), "1 + x", id="small groups with slopes", marks=slow),
    ],
)
def test_the_default_has_the_exact_maximum_and_curvature(data, term):
    fit = jo.Model(f"y ~ x + ({term} | g)", data).fit("mle")
    estimate, steps = fit.params.flatten(), np.linalg.cholesky(fit.cov.to_numpy()).T
    size = 0.01

    def height(step):
        return exact_loglik(data, estimate + size * step)

    # In these steps, the exact gradient is a distance in standard errors, and the exact Hessian is minus the identity.
    gradient = [(height(a) - height(-a)) / (2 * size) for a in steps]
    crossed = [[height(a + b) - height(a - b) - height(b - a) + height(-a - b) for a in steps] for b in steps]
    assert fit.loglik == pytest.approx(height(0), abs=0.05)
    assert np.linalg.norm(gradient) < 0.05
    np.testing.assert_allclose(np.divide(crossed, -4 * size**2), np.eye(len(steps)), atol=0.03)


def test_an_sd_of_zero_takes_few_iterations():
    wine = jo.datasets.wine()
    with pytest.warns(jo.FitWarning, match="boundary"):
        fit = jo.Model("rating ~ temp + contact + (1 | bottle)", wine).fit("mle")
    assert fit.loglik == pytest.approx(-86.4919, abs=1e-4)  # R's clm, without the term
    assert fit.stats["iterations"] < 15
