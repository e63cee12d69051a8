"""The likelihood of a range and its derivatives, against sums of SciPy's probabilities."""

import itertools

import jax
import numpy as np
import oracle
import pytest
from scipy import special, stats

import jaxord as jo
from jaxord import core
from jaxord.core.coarsening import Coarsening
from jaxord.inference.derivatives import expand_likelihood

LOWEST, HIGHEST = np.array(list(itertools.combinations_with_replacement(range(5), 2))).T
CUTS = np.array([-1.2, -0.3, 0.4, 1.5])
QUICK = [("cumulative", "probit"), ("sequential", "logit"), ("adjacent", "logit")]
EVERY = [
    pytest.param(*pair, marks=() if pair in QUICK else pytest.mark.slow)
    for pair in itertools.product(oracle.FAMILIES, oracle.NOISE)
]


@pytest.mark.parametrize(("family", "link"), EVERY)
def test_value_gradient_and_hessian_of_every_range(family, link, x64):
    rng = np.random.default_rng(0)
    X, Z, W = rng.uniform(-1, 1, (3, len(LOWEST), 1))
    weights, point = 1 + rng.random(len(X)), np.array([*CUTS, 0.5, 0.1, -0.1, 0.2, 0.0, 0.3])
    problem = core.Problem(X, LOWEST, 5, family, link, weights, Z, scale=W, highest=HIGHEST)

    def exact(flat):
        t = (flat[:4, None] - flat[4] * X.T - flat[5:9, None] * Z.T) / np.exp(flat[9] * W.T)
        return np.log(oracle.range_probs(oracle.level_probs(t, family, link), LOWEST, HIGHEST)) @ weights

    def differences(function, flat):
        return np.array([function(flat + step) - function(flat - step) for step in 1e-4 * np.eye(10)]) / 2e-4

    value, gradient, hessian, _ = jax.jit(expand_likelihood)(problem, point)
    assert value == pytest.approx(exact(point), rel=1e-12)
    np.testing.assert_allclose(gradient, differences(exact, point), 1e-6, 1e-6)
    np.testing.assert_allclose(hessian, differences(lambda flat: differences(exact, flat), point), 1e-5, 1e-5)
    plain = jax.jit(jax.value_and_grad(lambda flat: core.log_likelihood(problem, problem.unflatten(flat))))(point)
    np.testing.assert_allclose(np.append(*plain), np.append(value, gradient), 1e-10, 1e-12)


@pytest.mark.parametrize("family", oracle.FAMILIES)
def test_a_range_keeps_its_digits_in_the_tails(family, x64):
    eta = np.array([-500.0, -30, 30, 500])[:, None]
    t = CUTS[:, None, None] - eta + 0 * LOWEST
    below, above, none = special.log_expit(t), special.log_expit(-t), np.zeros_like(t[:1])
    by_level = {
        "cumulative": np.concatenate([below, none])
        + np.concatenate([none, above])
        + np.log(-np.expm1(-np.diff([-np.inf, *CUTS, np.inf])))[:, None, None],
        "sequential": np.concatenate([below, none]) + np.concatenate([none, above.cumsum(0)]),
        "adjacent": special.log_softmax(np.concatenate([none, -t.cumsum(0)]), 0),
    }[family]
    level = np.arange(5)[:, None, None]
    exact = special.logsumexp(np.where((level >= LOWEST) & (level <= HIGHEST), by_level, -np.inf), 0)
    np.testing.assert_allclose(
        core.log_prob(LOWEST, t[0] * 0 + eta, CUTS, family, highest=HIGHEST), exact, 1e-12, 1e-14
    )


@pytest.mark.parametrize("family", ["cumulative", "sequential"])
def test_latent_values_fall_on_the_levels_of_their_range(family, x64):
    rows = 4000
    problem = core.Problem(np.zeros((rows, 0)), np.ones(rows), 5, family, highest=np.full(rows, 3))
    above = np.asarray(core.draw_latent(jax.random.key(0), problem, core.Params(CUTS, np.zeros(0)))) > CUTS
    counts = np.bincount(above.cumprod(1).sum(1), minlength=5)
    probs = oracle.level_probs(CUTS, family, "logit")[1:4]
    assert stats.chisquare(counts[1:4], rows * probs / probs.sum()).pvalue > 1e-5


def test_simulated_levels_are_censored_as_the_data_were(x64):
    """A third of the units are lost after level 0, and the others are followed to the end."""
    lowest, highest, weights = np.array([0, 1, 2, 1]), np.array([0, 1, 2, 2]), np.array([30.0, 10, 30, 20])
    coarsening = Coarsening.of(core.Problem(np.zeros((4, 0)), lowest, 3, weights=weights, highest=highest))
    y = np.arange(9000) % 3
    rows = jax.jit(coarsening.applied)(jax.random.key(0), core.Problem(np.zeros((9000, 0)), y, 3), y).rows
    lost = np.bincount(y, rows.highest > rows.y)
    assert ((rows.y <= y) & (y <= rows.highest)).all()
    assert lost[0] == 0
    assert np.abs(lost[1:] - 1000).max() < oracle.Z_LIMIT * np.sqrt(3000 * 2 / 9)


@pytest.mark.parametrize(
    ("highest", "message"), [([0, 0, 2], "upside down"), ([0, 1, 3], "highest"), ([1, 2], "shape of y")]
)
def test_wrong_ranges_are_refused(highest, message):
    with pytest.raises(jo.InputError, match=message):
        core.Problem(np.zeros((3, 0)), [0, 1, 2], 3, highest=highest)
