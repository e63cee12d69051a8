"""Means, contrasts and joint tests on three real data sets, beside emmeans, marginaleffects, rms and mice.

tests/reference/answers.R has the calls. Errors that R takes from differences hold fewer digits.
"""

import numpy as np
import pandas as pd
import pytest
from samples import reference_data, reference_json

import jaxord as jo

R = reference_json("answers.json")
SCHOOLS = reference_data("apistrat.csv").assign(y=lambda d: np.searchsorted([10, 15, 20], d.mobility, "right"))
CURVED = "y ~ {} * stype + {}"
CURVED_ROWS = {
    "meals": 0,
    "meals: interactions": 1,
    "meals: nonlinear": 2,
    "stype": 3,
    "stype: interactions": 4,
    "avg.ed": 5,
    "avg.ed: nonlinear": 6,
    "meals:stype": 7,
    "meals:stype: nonlinear": 8,
    "(all nonlinear)": 10,
    "(all terms)": 12,
}


def assert_matches(table, expected, order=slice(None), rtol=1e-5, columns=("estimate", "sd", "p")):
    for name in columns:
        if expected.get(name) is not None and name in table:
            # A small p-value magnifies the error of its statistic.
            own, theirs = table[name].to_numpy(), np.array(expected[name])[order]
            np.testing.assert_allclose(*(np.log([own, theirs]) if name == "p" else (own, theirs)), rtol=3 * rtol)


@pytest.fixture(scope="module")
def housing():
    data = reference_data("housing.csv")
    return jo.Model("Sat ~ Infl * Type + Cont", data, levels=["Low", "Medium", "High"], weights="Freq").fit("mle")


@pytest.fixture(scope="module")
def soup():
    return jo.Model("SURENESS ~ PROD * SOUPTYPE + DAY + (1 | RESP)", reference_data("soup.csv")).fit(
        "mle", quadrature=15
    )


def test_means_over_a_grid_match_emmeans(housing):
    assert_matches(housing.means("Infl", over="grid"), R["housing"]["probability"])
    assert_matches(housing.means("Infl", "exceedance", over="grid"), R["housing"]["exceedance"])
    assert_matches(housing.means("Type", "mean", by="Cont", over="grid"), R["housing"]["mean"])


def test_all_pairs_match_emmeans_with_the_multivariate_normal_adjustment(housing):
    expected = R["housing"]["pairs"]
    table = housing.contrast("Type", "pairwise", "latent", over="grid", joint=True)
    order = [expected["labels"].index(label.replace("vs", "-")) for label in table.index.unique("comparison")]
    assert_matches(table, expected, order)
    # Directions are simulated, 131,072 of them: a relative error of about 1%, at most.
    np.testing.assert_allclose(table.p_adjusted, np.array(expected["p_adjusted"])[order], rtol=0.01)
    np.testing.assert_allclose((table.upper - table.estimate) / table.sd, expected["critical"], rtol=1e-3)


def test_differences_between_subsets_match_interaction_contrasts(housing):
    table = housing.contrast("Infl", measure="latent", by="Type", between="reference")
    assert table.index[0] == ("Atrium vs Apartment", "Low vs High", "latent")
    assert_matches(table, R["housing"]["between"])


def test_averages_over_the_data_match_marginaleffects(housing):
    by_level = np.arange(9).reshape(3, 3).T.ravel()
    assert_matches(housing.means("Infl"), R["housing"]["predictions"], by_level)
    differences = {"variable": "Cont", "measure": "probability_difference"}
    assert_matches(housing.contrast(**differences), R["housing"]["differences"])
    assert_matches(housing.contrast(**differences, null=0.05), R["housing"]["margin"])
    assert_matches(housing.contrast(**differences, by="Type"), R["housing"]["by_type"])


def test_joint_tests_of_factors_match_rms(housing):
    table = housing.anova().drop("(all interactions)", errors="ignore")
    rows = ["Infl", "Infl: interactions", "Type", "Type: interactions", "Cont", "Infl:Type", "(all terms)"]
    assert table.index.tolist() == rows
    assert_matches(table, R["housing"]["anova"], columns=("statistic", "df"))
    assert table.p["Cont"] == pytest.approx(R["housing"]["anova"]["p"][4], rel=1e-4)


def test_a_mixed_model_matches_emmeans_and_performance(soup):
    expected = R["soup"]
    assert_matches(soup.means("PROD", effects="zero", over="grid"), expected["probability"], rtol=1e-4)
    pairs = soup.contrast("SOUPTYPE", "pairwise", "latent", by="PROD")
    assert_matches(pairs, expected["pairs"], rtol=2e-4)
    np.testing.assert_allclose(pairs.p_adjusted["Test"], expected["pairs"]["p_adjusted"], rtol=0.01)
    assert soup.anova().p["PROD:SOUPTYPE"] == pytest.approx(expected["interaction"]["p.value"], rel=1e-3)
    assert soup.icc().estimate["RESP"] == pytest.approx(expected["icc"], rel=1e-4)
    # performance divides the predictors' variance by n - 1, and jaxord by n, which is 1,847.
    np.testing.assert_allclose(soup.r2().estimate, expected["r2"], rtol=1 / 1800)


@pytest.mark.parametrize(
    "terms",
    [
        ("rcs(meals, 4)", "poly(`avg.ed`, 2)"),
        ("ns(meals, knots={inner}, lower_bound={low}, upper_bound={high})", "`avg.ed` + I(`avg.ed` ** 2)"),
    ],
)
def test_joint_tests_of_curves_match_rms_in_any_basis(terms):
    low, *inner, high = np.quantile(SCHOOLS.meals, [0.05, 0.35, 0.65, 0.95]).tolist()
    fit = jo.Model(CURVED.format(*terms).format(inner=inner, low=low, high=high), SCHOOLS).fit("mle")
    table = fit.anova()
    assert set(table.index) == set(CURVED_ROWS)
    order = list(map(CURVED_ROWS.get, table.index))
    assert_matches(table, R["schools"]["anova"], order, columns=("statistic", "df", "p"))

    # robcov has no factor G / (G - 1).
    robust, clusters = fit.robust("dnum").anova(), SCHOOLS.dnum.nunique()
    robust["statistic"] *= clusters / (clusters - 1)
    assert_matches(robust, R["schools"]["robust"], order, columns=("statistic", "df"))


def test_slopes_match_marginaleffects():
    fit = jo.Model("y ~ meals * stype + `avg.ed`", SCHOOLS).fit("mle")
    assert_matches(fit.slopes("meals"), R["schools"]["slopes"], rtol=1e-4)


def test_a_surveys_joint_test_matches_regtermtest():
    fit = jo.Model("y ~ meals + stype", SCHOOLS, weights=jo.Survey("pw", strata="stype", fpc="fpc")).fit("mle")
    table = fit.anova()
    # svyolr's Hessian is from differences.
    assert table.statistic["stype"] == pytest.approx(R["schools"]["survey"], rel=2e-3)
    assert table.p["meals"] == pytest.approx(fit.summary().p["meals"])
    assert table.df_error.to_dict() == {"meals": 197, "stype": 196, "(all terms)": 195}


def test_pooled_fits_match_mice_and_mitml():
    gaps, expected = np.arange(1, 201, 3), R["imputed"]
    filled = (pd.Series(100 * (gaps * np.sqrt(m + 0.5) % 1), gaps - 1) for m in range(1, 6))
    copies = (SCHOOLS.assign(meals=values.combine_first(SCHOOLS.meals)) for values in filled)
    pooled = jo.pool([jo.Model("y ~ meals + stype", data).fit("mle") for data in copies])
    assert pooled.summary().loc["meals", list(expected["meals"])].to_dict() == pytest.approx(expected["meals"], 1e-5)
    difference = pooled.contrast("stype", measure="probability_difference").iloc[0]
    assert [difference.estimate, difference.sd] == pytest.approx(list(expected["difference"].values())[:2], 1e-5)
    test = pooled.anova().loc["(all terms)"]
    assert [test.statistic / 3, test.df, test.df_error, test.p] == pytest.approx(list(expected["joint"].values()), 1e-4)
