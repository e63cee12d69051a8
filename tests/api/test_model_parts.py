"""Scale terms, structured thresholds, the adjacent family, offsets, many levels and the prior alone."""

import numpy as np
import oracle
import pandas as pd
import pytest
from samples import DOZEN, reference_data
from scipy import stats

import jaxord as jo
from jaxord.priors import Dirichlet, Flat, HalfNormal, Normal, StudentT

SOUP = reference_data("soup.csv")
TABLE = pd.DataFrame({"g": [0, 1], "a": [5, 4], "b": [7, 1], "c": [3, 5]})


def test_the_adjacent_family_matches_vgam():
    fit = jo.Model("y ~ x", DOZEN, family="adjacent").fit("mle")
    assert [fit.params.coef[0], fit.loglik] == pytest.approx([0.41738, -9.03271], abs=5e-6)
    with pytest.raises(jo.InputError, match="no latent values"):
        fit.latent()
    with pytest.raises(jo.FitError, match="separation: 'x'"):
        jo.Model("y ~ x", DOZEN.assign(y=sorted(DOZEN.y)), family="adjacent").fit("mle")


def test_nonparallel_coefficients_share_the_structure_as_in_clm():
    fit = jo.Model("SURENESS ~ PROD + DAY", SOUP, nonparallel="DAY", thresholds="equidistant").fit("mle")
    assert (fit.n_params, fit.loglik) == (5, pytest.approx(-2785.1404, abs=1e-4))
    np.testing.assert_allclose(fit.params.nonparallel[0], -0.195533933 - 0.035619403 * np.arange(5), atol=1e-6)


@pytest.mark.slow
def test_tied_thresholds_carry_an_empty_level():
    data = pd.DataFrame({"y": [1, 2, 4], "n": [4, 6, 4]})
    fit = jo.Model("y ~ 1", data, weights="n", levels=[1, 2, 3, 4], thresholds="equidistant").fit("mle")
    assert np.ptp(np.diff(fit.params.thresholds)) < 1e-12
    assert fit.predict_proba().iloc[0, 2] > 0.1
    with pytest.raises(jo.InputError, match="level 3"):
        jo.Model("y ~ 1", data.assign(y=[1, 2, 5]), weights="n", levels=range(1, 6), thresholds="symmetric").fit("mle")


@pytest.mark.slow
def test_nesting_knows_structures_and_scales():
    def fit(**options):
        return jo.Model("SURENESS ~ PROD + DAY", SOUP, **options).fit("mle")

    assert jo.lr_test(fit(thresholds="equidistant"), fit(thresholds="symmetric")).df == 1
    with pytest.raises(jo.InputError, match="cannot reproduce 'scale:DAY"):
        jo.lr_test(fit(thresholds="equidistant", scale="DAY"), fit())


def test_a_scale_that_runs_to_zero_is_named():
    with pytest.raises(jo.FitError, match=r"scale:g\[T.b\]"):
        jo.Model("y ~ x", DOZEN, scale="~ 0 + g").fit("mle")
    with pytest.raises(jo.FitError, match=r"scale:g\[T.b\].*improper"):
        jo.Model("y ~ x", DOZEN, scale="g", priors={"scale": Flat()}).fit()


@pytest.mark.slow
def test_separation_in_a_nonparallel_mixed_model_is_no_estimate():
    with pytest.raises(jo.FitError, match="separation: 'temp"):
        jo.Model("rating ~ temp + contact + (1 | judge)", jo.datasets.wine(), nonparallel="temp").fit("mle")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ g", {"scale": "g", "nonparallel": True}, "nonparallel coefficients"),
        ("I(y > 1) ~ g", {"scale": "g"}, "only two levels"),
        ("y ~ x", {"scale": "(1 | g)"}, "plain terms"),
        ("y ~ x", {"scale": "y"}, "both sides"),
        ("y ~ x", {"scale": "x + I(2 * x)"}, "collinear"),
        ("y ~ x", {"scale": True}, "scale must be terms"),
        ("y ~ x", {"thresholds": "equal"}, "thresholds must be one of"),
        ("y ~ x", {"priors": {"scale": Normal()}}, "no 'scale'"),
    ],
)
def test_a_meaningless_combination_is_refused_with_the_reason(formula, options, message):
    with pytest.raises(jo.InputError, match=message):
        jo.Model(formula, DOZEN, **options)


@pytest.mark.slow
def test_a_scale_terms_origin_changes_no_prediction():
    def predict(shift, method):
        return jo.Model("counts(a, b, c) ~ g", TABLE.assign(w=TABLE.g + shift), scale="w").fit(method).predict_proba()

    np.testing.assert_allclose(predict(0, "mle"), TABLE[list("abc")].to_numpy() / [[15], [10]])
    for method in ("mle", "gibbs"):
        np.testing.assert_allclose(predict(20, method), predict(0, method), atol=1e-6)
    with pytest.raises(jo.InputError, match=r"'w' lies so far from zero.*center"):
        predict(1.7e9, "mle")


@pytest.mark.slow
def test_a_scale_model_matches_quadrature_under_priors_in_the_users_units():
    priors = {"coef": Normal(0, 1), "thresholds": Normal([-1, 1], 2), "scale:g": StudentT(5, 0.2, 0.5)}
    fit = jo.Model("counts(a, b, c) ~ g", TABLE, scale="g", priors=priors).fit(draws=10_000)

    def natural(u):
        return np.array([u[0], u[0] + np.exp(u[1]), u[2], u[3]])

    def log_density(u):
        low, high, slope, scale = natural(u)
        total = (
            u[1] + stats.norm.logpdf([(low + 1) / 2, (high - 1) / 2, slope]).sum(0) + stats.t.logpdf(scale, 5, 0.2, 0.5)
        )
        for g, *counts in TABLE.to_numpy():
            total += counts @ np.log(
                oracle.level_probs((np.array([low, high]) - g * slope) / np.exp(g * scale), "cumulative", "logit")
            )
        return total

    points, mass = oracle.grid_posterior(log_density, 4, 39)
    for name, values in zip(fit.draws, natural(points), strict=True):
        exact = oracle.describe(values, mass)
        oracle.assert_mean(oracle.chains_of(fit, name), exact["mean"], name)
        oracle.assert_mean(np.square(oracle.chains_of(fit, name) - exact["mean"]), exact["sd"] ** 2, name)


@pytest.mark.slow
def test_the_prior_alone_has_the_stated_distributions():
    priors = {"x": Normal(0.3, 0.2), "thresholds": Dirichlet([2, 1, 3]), "scale": Normal(0, 0.3), "sd": HalfNormal(2)}
    data = DOZEN.assign(x=DOZEN.x - 6.5, h=np.arange(12) // 3)
    prior = jo.Model("y ~ x + (1 | h)", data, family="adjacent", link="probit", scale="g", priors=priors).sample_prior(
        draws=4000
    )
    params = prior.params
    shares = oracle.level_probs(np.moveaxis(params.thresholds / np.exp(params.scale / 2), -1, 0), "adjacent", "probit")
    exact = [stats.norm(0.3, 0.2), stats.norm(0, 0.3), stats.halfnorm(0, 2), stats.beta(2, 4), stats.beta(3, 3)]
    for draws, law in zip(
        [params.coef[..., 0], params.scale[..., 0], params.sd[..., 0], *shares[::2]], exact, strict=True
    ):
        oracle.assert_matches(
            draws, {"mean": law.mean(), "sd": law.std(), "q025": law.ppf(0.025), "q975": law.ppf(0.975)}
        )
    with pytest.raises(jo.InputError, match="not draws from the prior"):
        prior.loo()
    with pytest.raises(jo.InputError, match="nothing to draw from"):
        jo.Model("y ~ x", DOZEN, priors={"coef": Flat()}).sample_prior()


def test_a_continuous_outcome_gives_its_mean_and_quantiles():
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    fit = jo.Model("y ~ x", {"x": x, "y": np.exp(0.5 * x + 0.5 * rng.normal(size=500))}, link="probit").fit("mle")
    new, truth = {"x": [1.0]}, stats.lognorm(0.5, scale=np.exp(0.5))
    quantiles, mean = fit.predict(new, "quantile", q=[0.1, 0.5, 0.9]), fit.predict(new, "mean")
    assert (np.abs(quantiles.estimate - truth.ppf([0.1, 0.5, 0.9])) < oracle.Z_LIMIT * quantiles.sd).all()
    assert (np.abs(mean.estimate - truth.mean()) < oracle.Z_LIMIT * mean.sd).all()
    assert (quantiles.sd < (quantiles.upper - quantiles.lower) / 2).all()
    cumulative = fit.predict(new, "cumulative")
    for ours, theirs in ("estimate", "estimate"), ("lower", "upper"), ("upper", "lower"):
        assert quantiles[ours].iloc[1] == fit.frame.levels[np.argmax(cumulative[theirs] >= 0.5)]


def test_a_posterior_quantile_is_the_quantile_of_each_draw():
    fit = jo.Model(
        "y ~ x", DOZEN.assign(y=np.array(["low", "mid", "high"])[DOZEN.y - 1]), levels=["low", "mid", "high"]
    ).fit()
    by_draw = 1 + (fit.params.thresholds - 9 * fit.params.coef < 0).sum(-1)
    row = fit.predict({"x": [9]}, "quantile").iloc[0]
    assert list(row[["estimate", "lower", "upper"]]) == list(np.quantile(by_draw, [0.5, 0.025, 0.975]))
    assert (row.sd, row.level) == (pytest.approx(by_draw.std()), "high")


@pytest.mark.parametrize(
    ("family", "by_vgam", "signs"),
    [
        ("sequential", [-1.98395960, 0.19309087, 1.77183210, 2.41249916, -2.01574012], [1, 1, 1, 1, -1]),
        ("adjacent", [1.29839163, -0.37263139, -1.79652254, -1.85749211, 1.45249506], [-1, -1, -1, -1, 1]),
    ],
)
def test_the_manuals_signs_for_sratio_and_acat(family, by_vgam, signs):
    fit = jo.Model("rating ~ temp", jo.datasets.wine(), family=family).fit("mle")
    np.testing.assert_allclose(fit.params.flatten() * signs, by_vgam, atol=1e-5)


def test_the_default_prior_of_many_levels_is_drawn_exactly():
    thresholds = jo.Model("y ~ 1", {"y": np.arange(50)}).sample_prior().params.thresholds
    # Each level has a concentration of 0.1, under logistic noise of scale 2.5.
    for cut in (4, 24):
        law = stats.beta(0.1 * (cut + 1), 0.1 * (49 - cut))
        assert stats.kstest(stats.logistic.cdf(thresholds[..., cut].ravel() / 2.5), law.cdf).pvalue > 1e-4
