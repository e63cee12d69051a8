import jax
import numpy as np
import oracle
import pytest
from scipy import stats

from jaxord import InputError, core
from jaxord.core.likelihood import log_likelihood
from jaxord.inference.derivatives import expand_likelihood, sampling_likelihood

MODELS = [(family, link) for family in oracle.FAMILIES for link in oracle.NOISE]
CUTS = np.array([-1.0, 0.2, 0.9])
probs = jax.jit(core.probs, static_argnums=(2, 3))


@pytest.mark.parametrize(("family", "link"), MODELS)
def test_probabilities_match_scipy(family, link, x64):
    eta, scale = np.array([-2, 0, 0.7, 3]), np.array([1, 2, 0.5, 1.5])
    expected = oracle.level_probs((CUTS[:, None] - eta) / scale, family, link).T
    np.testing.assert_allclose(probs(eta, CUTS, family, link, scale), expected, rtol=1e-11)
    log_prob = jax.jit(core.log_prob, static_argnums=(3, 4))
    for cuts in (CUTS, np.tile(CUTS, (4, 1))):
        np.testing.assert_allclose(np.exp(log_prob(np.arange(4), eta, cuts, family, link, scale)), np.diag(expected))


@pytest.mark.parametrize("family", oracle.FAMILIES)
def test_samples_follow_the_probabilities(family):
    draws = core.sample(jax.random.key(0), 0.4, CUTS, family, "cloglog", shape=(20_000,))
    expected = 20_000 * oracle.level_probs(CUTS - 0.4, family, "cloglog")
    assert stats.chisquare(np.bincount(draws), expected).pvalue > 1e-4


@pytest.mark.parametrize(
    ("family", "link", "levels", "scales", "thresholds"),
    [
        ("cumulative", "probit", 4, 2, "flexible"),
        ("cumulative", "cauchit", 20, 0, "symmetric"),
        ("cumulative", "loglog", 2, 1, "flexible"),
        ("sequential", "cloglog", 4, 1, "equidistant"),
        ("adjacent", "logit", 40, 0, "flexible"),
        ("adjacent", "cloglog", 4, 2, "flexible"),
    ],
)
def test_assembled_derivatives_match_autodiff(family, link, levels, scales, thresholds, x64):
    rng = np.random.default_rng(0)
    X, Z, W, y = *rng.normal(size=(3, 40, 2)), rng.integers(levels, size=40)
    options = {"offset": rng.normal(size=40), "scale": W[:, :scales], "thresholds": thresholds}
    problem = core.Problem(X, y, levels, family, link, rng.random(40), Z, **options)
    slopes = 0.02 * rng.normal(size=problem.num_slopes)
    free = problem.narrow(np.concatenate([np.linspace(-3, 3, levels - 1), slopes, [0.3, -0.2][:scales]]))

    @jax.jit
    def both_ways(problem, free):
        def plain(free):
            return log_likelihood(problem, problem.unpack(free)[0], block=7)

        fast = jax.grad(lambda free: sampling_likelihood(problem, problem.unpack(free)[0], 1))(free)
        by_hand = (*expand_likelihood(problem, free)[:3], fast)
        return by_hand, (plain(free), jax.grad(plain)(free), jax.hessian(plain)(free), jax.grad(plain)(free))

    for mine, theirs in zip(*both_ways(problem, free), strict=True):
        assert np.isfinite(theirs).all()
        np.testing.assert_allclose(mine, theirs, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("code", [4, -1, 1.5])
def test_a_code_out_of_range_is_refused_or_nan(code):
    with pytest.raises(InputError, match="codes from 0 to 3"):
        core.log_prob(code, 0.0, CUTS)
    with pytest.raises(InputError, match="codes from 0 to 3"):
        core.Problem(np.eye(2), np.array([0, code]), 4)
    assert np.isnan(jax.jit(core.log_prob)(code, 0.0, CUTS))


def test_crossing_thresholds_are_refused_or_nan():
    with pytest.raises(InputError, match="must increase"):
        core.probs(0.0, CUTS[::-1])
    assert np.isnan(probs(0.0, CUTS[::-1], "cumulative", "logit")).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": np.ones(3)}, "X must be a numeric matrix"),
        ({"X": np.ones((3, 1))}, "constant"),
        ({"X": np.array([[0], [np.nan], [1]])}, "NaN"),
        ({"weights": np.ones(2)}, "3 rows"),
        ({"weights": -np.ones(3)}, "zero or more"),
        ({"link": "identity"}, "link must be one of"),
        ({"priors": {"slopes": None}}, "key must be"),
    ],
)
def test_a_problem_checks_its_arrays(change, message):
    with pytest.raises(InputError, match=message):
        core.Problem(**{"X": np.arange(3.0)[:, None], "y": np.arange(3), "num_levels": 3} | change)
