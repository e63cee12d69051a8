"""The checks against R and against refits. tests/calibration has their error rates."""

import jax.numpy as jnp
import numpy as np
import oracle
import pandas as pd
import pytest
from samples import DOZEN, reference_data
from scipy import stats

import jaxord as jo

SOUP, WINE = reference_data("soup.csv"), reference_data("wine.csv")


@pytest.fixture(scope="module")
def soup():
    return jo.Model("SURENESS ~ PROD + DAY + GENDER", SOUP, scale="PROD").fit("mle")


@pytest.fixture(scope="module")
def dozen():
    return jo.Model("y ~ x", DOZEN).fit("mle")


def test_parallel_matches_nominal_test(soup):
    table = soup.test_parallel()
    assert list(table.index) == ["PROD", "DAY", "GENDER", "overall"]
    np.testing.assert_allclose(table.statistic[:3], [7.79921, 7.48336, 7.07353], atol=1e-5)
    np.testing.assert_allclose(table.p[:3], [0.099216, 0.112445, 0.132053], atol=1e-6)
    assert list(table.df) == [4, 4, 4, 12]


def test_parallel_has_a_ratio_even_where_the_larger_model_is_separated():
    # By ordinal::nominal_test. No warm wine is rated 1, and no cold one 5.
    fit = jo.Model("rating ~ temp + contact", WINE, nonparallel="contact").fit("mle")
    assert fit.test_parallel().statistic["contact"] == pytest.approx(0.5667, abs=1e-4)
    assert fit.test_parallel().statistic["overall"] == pytest.approx(
        jo.Model("rating ~ temp + contact", WINE).fit("mle").test_parallel().statistic["overall"]
    )
    assert fit.test_parallel().statistic["overall"] > 3.175
    with pytest.warns(jo.FitWarning, match="With 'temp' nonparallel there is no estimate"):
        table = fit.test_parallel(differences=True).loc["contact[T.yes]"]
    np.testing.assert_allclose(table.estimate, fit.params.nonparallel[0])
    np.testing.assert_allclose(table.difference, table.estimate - table.estimate.mean())


@pytest.mark.slow
def test_parallel_by_a_sampler_agrees_with_the_likelihood_ratio():
    model = jo.Model("SURENESS ~ PROD", SOUP)
    row, ratio = model.fit().test_parallel().loc["PROD"], model.fit("mle").test_parallel().loc["PROD"]
    # On large data the Wald statistic nears the ratio, and LOO nears AIC.
    assert row.statistic == pytest.approx(ratio.statistic, rel=0.15)
    assert row.elpd_diff == pytest.approx(ratio.statistic / 2 - ratio.df, abs=0.5)
    assert row.p < 0.05


def test_dropping_terms_matches_drop1(soup):
    table = soup.drop_terms()
    assert list(table.index) == ["PROD", "DAY", "GENDER", "scale:PROD"]
    np.testing.assert_allclose(table.statistic, [172.2406, 11.8673, 0.6498, 6.52528], atol=1e-4)
    np.testing.assert_allclose(table.aic, [5551.27, 5390.89, 5379.68, 5385.55], atol=0.01)
    assert list(jo.Model("rating ~ temp * contact", WINE).fit("mle").drop_terms().index) == ["temp:contact"]


def test_profile_matches_confint(soup):
    expected = [[1.095607, 1.571317], [-0.520518, -0.140599], [-0.115955, 0.281742], [0.038827, 0.295087]]
    np.testing.assert_allclose(soup.profile()[["lower", "upper"]], expected, atol=1e-5)


def test_the_profile_of_an_sd_ends_where_quadrature_says():
    data = pd.DataFrame({"y": [0, 1, 0, 1] * 4, "h": np.repeat(range(4), 4)})
    with pytest.warns(jo.FitWarning, match="boundary"):
        fit = jo.Model("y ~ (1 | h)", data).fit("mle")
    lower, upper = fit.profile().loc["sd(Intercept|h)", ["lower", "upper"]]
    # By symmetry the threshold stays at zero.
    group = stats.norm(0, upper).expect(lambda b: (stats.logistic.cdf(b) * stats.logistic.sf(b)) ** 2)
    assert lower == 0
    assert 2 * (fit.loglik - 4 * np.log(group)) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-3)


@pytest.mark.parametrize(
    ("cluster", "expected"),
    [
        ("RESP", [0.1158942, 0.0851269, 0.0796666, 0.0809210, 0.0901699, 0.1035467, 0.0751192]),
        (None, [0.0943176, 0.0818298, 0.0805107, 0.0806871, 0.0821546, 0.0894347, 0.0870030]),
    ],
)
def test_robust_errors_match_robcov(cluster, expected):
    # rms::robcov, times the root of G / (G - 1); for clusters, sandwich::vcovCL gives the same.
    fit = jo.Model("SURENESS ~ PROD + DAY", SOUP).fit("mle").robust(cluster)
    np.testing.assert_allclose(fit.summary().sd, expected, rtol=1e-5)
    assert fit.contrast("PROD").conditional_sd.iloc[0] == pytest.approx(
        np.exp(fit.params.coef[0]) * expected[5], rel=1e-5
    )
    with pytest.raises(jo.InputError, match="robust errors play no part"):
        fit.profile()


def test_influence_is_the_derivative_in_a_rows_weight(dozen):
    def odds(weights):
        return np.exp(jo.Model("y ~ x", DOZEN.assign(n=weights), weights=jo.Counts("n")).fit("mle").params.coef[0])

    by_refits = [(odds(1 + step) - odds(1 - step)) / 2e-5 for step in 1e-5 * np.eye(12)]
    np.testing.assert_allclose(dozen.influence(lambda p: jnp.exp(p["x"])).value, by_refits, rtol=1e-5)


def test_influence_on_a_posterior_mean_matches_the_conjugate_beta():
    data = pd.DataFrame({"y": [0, 1], "n": [3, 5]})
    fit = jo.Model("y ~ 1", data, weights="n", priors={"thresholds": jo.priors.Dirichlet(1)}).fit(draws=20_000)
    moves = fit.influence(lambda p: 1 / (1 + jnp.exp(-p.thresholds[0]))).value
    # The mean is (3 + 1) / (8 + 2). A covariance from 80,000 draws has an error of about 1%.
    np.testing.assert_allclose(moves, [6 / 100, -4 / 100], rtol=0.045)


def test_residuals_lie_in_their_levels_slice(dozen):
    cuts = np.array([-np.inf, *dozen.params.thresholds, np.inf])
    latent = dozen.residuals() + dozen.params.coef[0] * DOZEN.x
    assert ((cuts[DOZEN.y - 1] < latent) & (latent < cuts[DOZEN.y])).all()
    np.testing.assert_allclose(stats.norm.cdf(dozen.residuals("quantile")), stats.logistic.cdf(dozen.residuals()))


def test_a_table_of_counts_has_one_residual_per_unit_and_simulates_counts():
    miners = jo.datasets.pneumo()
    fit = jo.Model("counts(normal, mild, severe) ~ np.log(exposure)", miners, family="adjacent", link="cloglog").fit(
        "mle"
    )
    assert len(fit.residuals()) == 371
    assert stats.kstest(fit.residuals(), "gumbel_l").pvalue > 0.01
    counts, sizes = fit.simulate(4000), miners[["normal", "mild", "severe"]].sum(axis=1)
    assert counts.groupby("row").sum().eq(sizes, axis=0).all(axis=None)
    expected = fit.predict_proba().mul(sizes, axis=0).to_numpy().ravel()
    assert (np.abs(counts.mean(axis=1) - expected) < oracle.Z_LIMIT * np.sqrt(expected / 4000)).all()
    table = fit.goodness_of_fit("exposure").table
    np.testing.assert_array_equal(table.observed, miners[["normal", "mild", "severe"]].to_numpy().ravel())
    assert (np.abs(table.expected - expected) < oracle.Z_LIMIT * np.sqrt(expected / 1000)).all()


@pytest.mark.slow
def test_simulated_groups_are_new_and_share_their_effect():
    fit = jo.Model("rating ~ temp + (1 | judge)", WINE, link="probit").fit("mle")
    new = pd.DataFrame({"temp": "warm", "judge": ["a", "a", "b"]})
    draws = fit.simulate(20_000, new).to_numpy()
    expected = 20_000 * fit.predict_proba(new).iloc[0]
    assert stats.chisquare(np.bincount(draws[0])[1:], expected).pvalue > 1e-4
    assert np.corrcoef(draws)[0, 1] > 0.15
    assert abs(np.corrcoef(fit.simulate(20_000, new[["temp"]]))[0, 1]) < oracle.Z_LIMIT / np.sqrt(20_000)
    assert abs(np.corrcoef(draws)[0, 2]) < oracle.Z_LIMIT / np.sqrt(20_000)


def test_a_model_that_fits_its_table_by_design_has_no_p_value():
    result = jo.Model("y ~ g", DOZEN, nonparallel=True).fit("mle").goodness_of_fit()
    assert np.isnan(result.p)
    assert (result.tests.df == 0).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.profile("z"), "no parameter 'z'"),
        (lambda fit: fit.goodness_of_fit("z"), "no column 'z'"),
        (lambda fit: fit.residuals("pearson"), "kind must be"),
        (lambda fit: fit.simulate(0), "replicates must be"),
        (lambda fit: fit.predict(kind="quantile", q=50), "between 0 and 1"),
        (lambda fit: fit.derive(lambda p: np.exp(p["x"])), "jax.numpy"),
    ],
)
def test_a_wrong_argument_is_named(dozen, call, message):
    with pytest.raises(jo.InputError, match=message):
        call(dozen)
