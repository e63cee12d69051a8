"""No test or contrast depends on a reference level, or on how random terms are written."""

import numpy as np
import oracle
import pandas as pd
import pytest
from samples import reference_data
from scipy import stats

import jaxord as jo

WINE = jo.datasets.wine()
SOUP = reference_data("soup.csv")


def with_reversed(data, name):
    return data.assign(**{name: pd.Categorical(data[name], sorted(data[name].unique(), reverse=True))})


@pytest.mark.parametrize("nonparallel", [None, "PROD:DAY"])
def test_an_interaction_is_freed_with_the_terms_in_it(nonparallel):
    fits = [
        jo.Model("SURENESS ~ PROD * DAY", data, nonparallel=nonparallel).fit("mle")
        for data in (SOUP, with_reversed(SOUP, "PROD"))
    ]
    pd.testing.assert_frame_equal(*(fit.test_parallel() for fit in fits), rtol=1e-5)
    if nonparallel is None:
        # With every term free the model is saturated, so its likelihood is that of the cells' own shares.
        cells = SOUP.groupby(["PROD", "DAY"]).SURENESS
        saturated = cells.value_counts() @ np.log(cells.value_counts(normalize=True))
        expected = [2 * (saturated - fits[0].loglik), 12]
        np.testing.assert_allclose(fits[0].test_parallel().loc["PROD:DAY", ["statistic", "df"]], expected, rtol=1e-6)


@pytest.mark.slow
def test_a_likelihood_ratio_sees_through_the_coding_of_random_terms():
    small, *large = (
        jo.Model(f"SURENESS ~ PROD + {bars}", SOUP).fit("mle", quadrature=1)
        for bars in ("(1 | RESP)", "(PROD | RESP)", "(0 + PROD | RESP)")
    )
    first, second = (jo.lr_test(small, each) for each in large)
    assert first == pytest.approx(second, rel=1e-4)
    # The slope's variance is on its boundary, which halves the chance of each number of degrees of freedom.
    assert first.p == pytest.approx(stats.chi2.sf(first.statistic, [1, 2]).mean(), rel=1e-9)


@pytest.mark.slow
def test_equal_variances_are_no_boundary():
    rng, g = np.random.default_rng(0), np.arange(400) // 8
    data = {
        "g": g,
        "arm": np.where(g % 2, "a", "b"),
        "y": np.digitize(1.5 * rng.normal(size=50)[g] + rng.logistic(size=400), [0, 1]),
    }
    test = jo.lr_test(
        *(jo.Model(f"y ~ {bars}", data).fit("mle", quadrature=1) for bars in ("(1 | g)", "(0 + arm || g)"))
    )
    assert test.p == pytest.approx(stats.chi2.sf(test.statistic, 1))


@pytest.mark.slow
def test_the_default_prior_does_not_depend_on_the_coding_of_a_random_slope():
    first, second = (
        jo.Model(f"rating ~ temp + {bars}", WINE).fit(draws=4000) for bars in ("(temp | judge)", "(0 + temp | judge)")
    )
    sd, corr = (np.moveaxis(part, -1, 0) for part in (first.params.sd, first.params.corr))
    for ours, theirs in [(sd[0] ** 2, 0), (sd[0] ** 2 + sd[1] ** 2 + 2 * corr[0] * sd[0] * sd[1], 1)]:
        oracle.assert_mean(np.log(ours) - 2 * np.log(second.params.sd[..., theirs]), 0)


@pytest.fixture(scope="module")
def posterior():
    return jo.Model("rating ~ temp + contact", WINE).fit()


@pytest.mark.parametrize("measure", ["odds_ratio", "risk_ratio"])
def test_a_ratio_is_the_reciprocal_of_its_inverse(measure, posterior):
    there, back = (posterior.contrast("temp", values, measure) for values in (["cold", "warm"], ["warm", "cold"]))
    np.testing.assert_allclose(there.estimate * back.estimate, 1, rtol=1e-9)


def test_the_estimate_of_a_ratio_is_its_posterior_median(posterior):
    median = np.exp(posterior.draws["temp[T.warm]"].median())
    assert posterior.odds_ratios().estimate["temp[T.warm]"] == pytest.approx(median)
    np.testing.assert_allclose(posterior.contrast("temp").conditional, median)


def test_a_posterior_probability_has_its_monte_carlo_error(posterior):
    table = posterior.derive(
        lambda p: {"a": p["temp[T.warm]"] > 2.5, "b": 1.0 * (p["temp[T.warm]"] > 2.5), "never": p.coef[0] > 99}
    )
    event = oracle.chains_of(posterior, "temp[T.warm]") > 2.5
    error = event.std() / np.sqrt(min(oracle.effective_sample_size(1.0 * event), event.size))
    np.testing.assert_allclose(table.loc[["a", "b"], ["estimate", "sd"]], [[event.mean(), error]] * 2, rtol=0.05)
    assert table.upper["a"] - table.lower["a"] == pytest.approx(2 * 1.96 * error, rel=0.05)
    assert table.estimate["never"] == 0 < table.upper["never"] < 0.002
