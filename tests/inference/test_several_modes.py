"""Likelihoods with more than one mode: `mle` finds the highest, and each sampler gives every mode its mass."""

import jax
import numpy as np
import oracle
import pandas as pd
import pytest
from scipy import optimize, special, stats

import jaxord as jo
from jaxord.priors import Normal, StudentT


def with_outliers(rows, slopes=(2,), share=0.025):
    """A cluster far out along each predictor contradicts the rest."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, len(slopes)))
    y = 1 * (X @ slopes + rng.standard_cauchy(rows) > 0)
    for j, cluster in enumerate(np.split(np.arange(int(share * rows) * len(slopes)), len(slopes))):
        X[cluster, j], y[cluster] = 20 * np.sign(slopes[j]), 0
    return X, y


@pytest.mark.parametrize(("rows", "slopes"), [(200, (2,)), (4000, (2,)), (100_000, (2,)), (4000, (2, -2, 1.5, 2, -3))])
def test_mle_finds_the_highest_cauchit_mode(rows, slopes):
    X, y = with_outliers(rows, slopes, 0.025 / len(slopes) ** 0.5)

    def loss(p):
        return -stats.cauchy.logcdf((2 * y - 1) * (X @ p[1:] - p[0])).sum()

    low, high = (-optimize.minimize(loss, [0, *start], method="BFGS").fun for start in (np.zeros(len(slopes)), slopes))
    data = pd.DataFrame(X).add_prefix("x").assign(y=y)
    fit = jo.Model("y ~ " + " + ".join(data.columns[:-1]), data, link="cauchit").fit("mle")
    assert fit.loglik == pytest.approx(max(low, high), abs=1e-3)


@pytest.mark.slow
def test_the_highest_mode_is_found_under_vmap_and_with_random_effects(x64):
    X, y = with_outliers(4000)
    batch = jax.vmap(lambda y: jo.mle.fit(jo.core.Problem(X, y, 2, link="cauchit")))(np.stack([y, 1 - y]))
    # R's glm, started at 1.5. From zero it stops at -2768.6.
    np.testing.assert_allclose(batch.loglik, -2418.7, atol=0.05)
    groups = [jo.core.Groups(np.arange(4000) % 10, 10)]
    assert jo.mle.fit(jo.core.Problem(X, y, 2, link="cauchit", groups=groups), 1).loglik > -2418.75


def opposed(counts):
    """Two groups whose slopes have opposite signs. Whichever gets the large scale is taken for noise."""
    cells = pd.MultiIndex.from_product([[0, 1], [-1, 1], range(3)], names=["g", "x", "y"]).to_frame(index=False)
    return cells.assign(n=counts)


def test_mle_finds_the_highest_mode_of_a_scale_model():
    data = opposed([60, 35, 5, 5, 35, 60, 5, 40, 55, 55, 40, 5])

    def loss(p):
        t = (np.array([p[0], p[0] + np.exp(p[1])])[:, None] - p[2] * data.x.to_numpy()) / np.exp(
            p[3] * data.g.to_numpy()
        )
        return -data.n @ np.log(np.choose(data.y, oracle.level_probs(t, "cumulative", "logit")))

    heights = [-optimize.minimize(loss, [-1, 1, sign, sign]).fun for sign in (1, -1)]
    assert np.ptp(heights) > 1
    assert jo.Model("y ~ x", data, weights="n", scale="g").fit("mle").loglik == pytest.approx(max(heights), abs=1e-4)


def test_a_spike_that_fits_a_few_rows_exactly_is_no_mode():
    """With a scale coefficient of 24, the rows of lowest z are certain and the rest uniform, which is likelier."""
    rng = np.random.default_rng(1078949)
    x, z = rng.normal(size=(48, 2)).T
    y = 3 - np.digitize(x + rng.logistic(size=48), [-1, 0, 1])

    def loss(p):
        probs = oracle.level_probs((p[:3, None] - p[3] * x - p[4] * z) / np.exp(p[5] * z), "adjacent", "probit")
        return -np.log(np.choose(y, probs)).sum()

    fit = jo.Model("y ~ x + z", {"x": x, "z": z, "y": y}, family="adjacent", link="probit", scale="z").fit("mle")
    np.testing.assert_allclose(fit.params.flatten(), optimize.minimize(loss, np.zeros(6)).x, atol=1e-4)


# Its two modes, at slopes of about 0 and 1.3, have comparable masses and very different widths.
TWO_MODES = pd.DataFrame({"x": [-1, -1, 1, 1, 30], "y": [0, 1, 0, 1, 0], "n": [80, 20, 20, 80, 10]})
WIDE = stats.norm(0, 5)
PRIORS = {"coef": Normal(0, 5), "thresholds": Normal(0, 5)}


def exact_posterior(slope_prior=WIDE, data=TWO_MODES, noise=stats.cauchy):
    cut, slope = np.linspace(-2, 2, 201)[:, None], np.sinh(np.linspace(-4.5, 6.5, 2001)) / 50
    log_density = sum(n * noise.logcdf((2 * y - 1) * (slope * x - cut)) for x, y, n in data.to_numpy())
    log_density += WIDE.logpdf(cut) + slope_prior.logpdf(slope) + np.log(np.gradient(slope))
    return slope, special.softmax(log_density).sum(0)


def assert_visits_both(fit, slope, mass, between):
    draws = oracle.chains_of(fit, "x")
    assert 0.05 < mass[slope > between].sum() < 0.95
    oracle.assert_mean(draws > between, mass[slope > between].sum())
    oracle.assert_mean(draws, slope @ mass)
    oracle.assert_mean(draws**2, slope**2 @ mass)
    assert fit.summary().ess_bulk.min() > 0.1 * draws.size


@pytest.mark.parametrize("method", ["gibbs", "nuts"])
def test_a_sampler_gives_each_mode_its_mass(method):
    model = jo.Model("y ~ x", TWO_MODES, weights="n", link="cauchit", priors=PRIORS)
    assert_visits_both(model.fit(method, draws=2500), *exact_posterior(), between=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["gibbs", "nuts"])
def test_so_it_does_with_random_effects(method):
    """Their SD is held so near zero that the posterior is the same."""
    data = pd.concat([TWO_MODES.assign(g=g, n=TWO_MODES.n // 5) for g in range(5)])
    priors = PRIORS | {"sd": jo.priors.HalfNormal(1e-3)}
    model = jo.Model("y ~ x + (1 | g)", data, weights="n", link="cauchit", priors=priors)
    assert_visits_both(model.fit(method, draws=2500), *exact_posterior(), between=0.2)


@pytest.mark.slow
def test_a_t_prior_in_conflict_with_the_data_has_both_modes_visited():
    data = TWO_MODES[:4].assign(n=[71, 29, 29, 71])
    model = jo.Model("y ~ x", data, weights="n", priors=PRIORS | {"coef": StudentT(3, 0, 0.002)})
    exact = exact_posterior(slope_prior=stats.t(3, 0, 0.002), data=data, noise=stats.logistic)
    assert_visits_both(model.fit(draws=2500), *exact, between=0.2)


@pytest.mark.slow
def test_the_modes_of_a_symmetric_scale_model_are_visited_equally():
    model = jo.Model("y ~ x", opposed([60, 35, 5, 5, 35, 60, 5, 35, 60, 60, 35, 5]), weights="n", scale="g")
    oracle.assert_mean(oracle.chains_of(model.fit(), "scale:g") > 0, 0.5)


def test_a_kernel_starts_in_the_mode_that_it_is_given(x64):
    kernel = jo.gibbs.blocked(jo.Model("y ~ x", TWO_MODES, weights="n", link="cauchit", priors=PRIORS).problem)
    for slope in (0.0, 1.3):
        start = jo.core.Params(np.array([0.1]), np.array([slope]))
        np.testing.assert_allclose(kernel.init(start).params.flatten(), [0.1, slope], atol=1e-9)
