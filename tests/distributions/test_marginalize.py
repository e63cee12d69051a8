import jax
import mpmath as mp
import numpy as np
import oracle
import pytest
from scipy import integrate, special, stats

from jaxord import InputError, core
from jaxord.effects import Discrete, MonteCarlo, Normal

pytestmark = pytest.mark.usefixtures("x64")


def test_three_point_masses():
    # logit P(Y <= k) = alpha_k - 0.5 x + b, so the slope and the effects change sign here.
    effects = Discrete([-0.5893, -0.0553, 0.8107], [1 / 6, 2 / 3, 1 / 6])
    result = core.marginalize(np.array([0, 0.5]), np.array([-0.2553, 0.9447]), effects)
    np.testing.assert_allclose(result.probs[1], [0.3264, 0.2797, 0.3938], atol=5e-5)
    np.testing.assert_allclose(result.odds[1], [0.48465, 1.53918], atol=5e-6)
    assert result.odds[1, 0] / result.odds[0, 0] == pytest.approx(0.61700, abs=5e-6)
    assert result.mean_conditional_odds[1, 0] / result.mean_conditional_odds[0, 0] == pytest.approx(0.6065, abs=5e-5)
    assert not result.error.any()


def test_marginal_odds_are_not_the_mean_of_conditional_odds():
    result = core.marginalize(0.0, [0, np.log(4)], Discrete([-np.log(4), np.log(4)], [0.5, 0.5]))
    np.testing.assert_allclose(result.odds, [1, 2.579], atol=5e-4)
    assert result.mean_conditional_odds[0] == pytest.approx(2.125)


def test_wide_normal_effects_and_the_error_of_too_few_nodes():
    result = core.marginalize(np.array([1.0, 1.0]), [0.0], Normal(np.array([2, 10])))
    np.testing.assert_allclose(result.probs[:, 1], [0.6477264, 0.5391963], atol=1e-7)
    assert 1 / result.odds[0, 0] == pytest.approx(1.838703)
    assert result.error.max() < 1e-8
    np.testing.assert_allclose(result.mean_conditional_odds[:, 0], np.exp(-1 + np.array([2, 50])))
    coarse = core.marginalize(1.0, [0.0], Normal(10, nodes=20))
    assert coarse.probs[1] == pytest.approx(0.517, abs=5e-4)
    assert coarse.error[0] > 0.01


@pytest.mark.parametrize("family", ["cumulative", "sequential"])
@pytest.mark.parametrize("link", oracle.NOISE)
def test_the_default_grid_matches_adaptive_integration(family, link):
    cuts = np.array([-1.0, 0.3, 2.5])
    for sd in (0.4, 10):

        def given(b, sd=sd):
            return oracle.level_probs(cuts - 0.6 - b, family, link) * stats.norm.pdf(b, 0, sd)

        exact = integrate.quad_vec(given, -9 * sd, 9 * sd, points=[-2, 0, 2], epsabs=1e-12)[0]
        np.testing.assert_allclose(core.marginalize(0.6, cuts, Normal(sd), family, link).probs, exact, rtol=1e-6)


def test_probabilities_near_zero_and_one():
    cuts = np.array([-40.0, 40.0])
    probit = core.marginalize(0.0, cuts, Normal(1.5), link="probit")
    tail = float(mp.ncdf(-40 / mp.sqrt(3.25)))
    np.testing.assert_allclose(probit.odds, [tail, 1 / tail], rtol=1e-7)
    assert np.isinf(probit.mean_conditional_odds).all()
    np.testing.assert_allclose(core.marginalize(0.0, cuts, Normal(2.0)).probs[::2], np.exp(-38), rtol=1e-7)


def test_monte_carlo_draws_report_their_standard_error():
    draws = np.random.default_rng(0).normal(0, 2, 4000)
    result, each = core.marginalize(1.0, [0.0], MonteCarlo(draws)), special.expit(-1 - draws)
    assert result.cumulative[0] == pytest.approx(each.mean())
    assert result.error[0] == pytest.approx(stats.sem(each) / each.mean() / (1 - each.mean()))


def test_a_negative_probability_is_reported():
    assert core.marginalize(0.0, [0.0, -2.0], Discrete([0], [1])).probs[1] == pytest.approx(-0.3808, abs=1e-4)


def test_it_is_differentiable_in_a_traced_sd():
    slope = jax.jit(jax.grad(lambda sd: core.marginalize(1.0, [0.0], Normal(sd), link="probit").probs[1]))(3.0)
    assert slope == pytest.approx(-3 * 10**-1.5 * stats.norm.pdf(10**-0.5))


@pytest.mark.parametrize("make", [lambda: Normal(-1), lambda: Discrete([0, 1], [1]), lambda: MonteCarlo([np.nan, 0])])
def test_a_wrong_distribution_is_refused(make):
    with pytest.raises(InputError):
        make()
