"""Draws, tests, quantiles and sampled rows, each against a calculation by hand."""

import numpy as np
import pandas as pd
import pytest
from samples import reference_data
from scipy import special, stats

import jaxord as jo
from jaxord.fitting.runs import Sampled
from jaxord.uncertainty.propagation import Draws

WINE = jo.datasets.wine()
SCHOOLS = reference_data("apistrat.csv").assign(y=lambda d: np.searchsorted([10, 15, 20], d.mobility, "right"))
FORMULA = "y ~ meals * stype"


def with_draws(fit, count=4000):
    """Draws from the normal of a fit by mle stand in for a posterior, so nothing is sampled."""
    flat = np.random.default_rng(0).multivariate_normal(fit.summary().estimate, fit.cov, (2, count // 2))
    return jo.Fit(fit.frame, Draws(flat), Sampled("gibbs", {}))


@pytest.fixture(scope="module")
def fit():
    return jo.Model(FORMULA, SCHOOLS).fit("mle")


@pytest.fixture(scope="module")
def posterior(fit):
    return with_draws(fit)


def above(flat, stype):
    """(..., rows, cutpoints) for `FORMULA`, with every school of one type."""
    dummies = np.array([stype == "H", stype == "M"], float)
    slope, shift = flat[..., 3] + flat[..., 6:8] @ dummies, flat[..., 4:6] @ dummies
    eta = slope[..., None] * SCHOOLS.meals.to_numpy() + shift[..., None]
    return special.expit(eta[..., None] - flat[..., None, :3])


def test_the_draws_of_a_contrast_and_its_probability_of_passing_a_margin(posterior):
    flat = posterior.draws.to_numpy()
    expected = (above(flat, "M") - above(flat, "E")).mean(1)
    asked = {"variable": "stype", "values": ["E", "M"], "measure": "risk_difference"}
    draws, table = posterior.contrast(**asked, draws=True), posterior.contrast(**asked, null=-0.1)
    assert draws.index.equals(posterior.draws.index)
    assert draws.columns.equals(table.index)
    np.testing.assert_allclose(draws, expected, atol=1e-7)
    np.testing.assert_allclose(table.p_above, (expected > -0.1).mean(0))
    assert "p" not in table


@pytest.mark.parametrize(
    "call",
    [
        lambda fit, **options: fit.predict(SCHOOLS.head(3), **options),
        lambda fit, **options: fit.predict(SCHOOLS.head(3), "mean", **options),
        lambda fit, **options: fit.means("stype", "mean", at={"meals": [20, 80]}, **options),
        lambda fit, **options: fit.slopes("meals", by="stype", **options),
        lambda fit, **options: fit.derive(lambda p: p.coef[:2], **options),
    ],
)
def test_draws_have_a_column_for_each_row_of_the_table(posterior, fit, call):
    table, draws = call(posterior), call(posterior, draws=True)
    assert draws.columns.equals(table.index)
    np.testing.assert_allclose([draws.mean(), draws.std()], [table.estimate, table.sd])
    with pytest.raises(jo.InputError, match="needs posterior draws"):
        call(fit, draws=True)


def test_a_list_in_at_gives_the_blocks_of_its_values_in_their_order(fit):
    table = fit.contrast("stype", at={"meals": np.array([80, 20])})
    assert table.index.names == ["meals", "comparison", "cutpoint"]
    assert table.index.unique("meals").tolist() == [80, 20]
    np.testing.assert_allclose(table.estimate[20], fit.contrast("stype", at={"meals": 20}).estimate)
    # The ratio of the odds ratios is the interaction's.
    change = fit.contrast("stype", ["E", "H"], at={"meals": [20, 21]}, between="reference")
    expected = fit.odds_ratios().loc["meals:stype[T.H]"]
    np.testing.assert_allclose(change[["estimate", "lower", "p"]], [expected[["estimate", "lower", "p"]].tolist()] * 3)
    assert expected.p == pytest.approx(fit.summary().p["meals:stype[T.H]"])


def test_win_odds_are_the_odds_of_the_win_probability(fit):
    chance, odds = (fit.contrast("stype", measure=name) for name in ("win_probability", "win_odds"))
    ends = chance[["estimate", "lower", "upper"]].to_numpy()
    np.testing.assert_allclose(odds[["estimate", "lower", "upper"]], ends / (1 - ends))
    np.testing.assert_allclose(odds.p, chance.p)


def test_exceedance_includes_the_value_itself(fit):
    table = fit.predict(SCHOOLS.assign(stype="M").head(2), "exceedance", values=[2, 1.5, 2.01, -1, 7])
    expected = above(fit.summary().estimate.to_numpy(), "M")[:2]
    np.testing.assert_allclose(table.estimate, np.c_[expected[:, [1, 1, 2]], [1, 1], [0, 0]].ravel())


def test_a_posteriors_joint_intervals_hold_their_share_of_the_draws(posterior):
    asked = {"variable": "stype", "values": "pairwise", "measure": "latent", "at": {"meals": [10, 50, 90]}}
    draws, table = posterior.contrast(**asked, draws=True), posterior.contrast(**asked, joint="table", prob=0.9)
    assert ((draws > table.lower) & (draws < table.upper)).all(axis=1).mean() == pytest.approx(0.9, abs=1e-3)


def test_the_max_t_of_independent_estimates_is_sidaks():
    data = pd.DataFrame({"g": list("abc") * 4, "arm": np.repeat([0, 1], 6), "y": ([0] * 3 + [1] * 3) * 2})
    data["n"] = [20, 30, 25, 20, 10, 25, 10, 25, 20, 30, 15, 30]
    table = (
        jo.Model("y ~ g * arm", data, weights="n").fit("mle").contrast("arm", measure="latent", by="g", joint="table")
    )
    np.testing.assert_allclose(table.p_adjusted, 1 - (1 - table.p) ** 3, rtol=0.005)
    critical = stats.norm.isf((1 - 0.95 ** (1 / 3)) / 2)
    np.testing.assert_allclose(table.upper, table.estimate + critical * table.sd, atol=1e-3)


def test_quantile_differences_follow_the_draws_and_a_simulation_of_the_estimates_error(fit, posterior):
    flat, shares = posterior.draws.to_numpy(), [0.3, 0.55]
    first, second = (np.stack([(1 - above(flat, each).mean(1) < q).sum(1) for q in shares], 1) for each in "EH")
    asked = {"variable": "stype", "values": ["E", "H"], "measure": "quantile_difference", "q": shares}
    np.testing.assert_array_equal(posterior.contrast(**asked, draws=True), second - first)
    table = fit.contrast(**asked)
    quantiles = fit.means("stype", "quantile", q=shares).estimate
    np.testing.assert_array_equal(table.estimate, quantiles["H"] - quantiles["E"])
    # Both variances are simulated, from 2,000 and 4,000 draws.
    squares = np.square(second - first - (second - first).mean(0))
    assert (np.abs(table.sd**2 - squares.mean(0)) < 4 * squares.std(0) * np.sqrt(1 / 2000 + 1 / 4000)).all()


@pytest.mark.parametrize("unit", [True, "dnum"])
def test_sampled_rows_add_the_variance_of_their_mean(fit, posterior, unit):
    flat = fit.summary().estimate.to_numpy()
    effects = pd.DataFrame(above(flat, "H") - above(flat, "E"))
    totals = (effects - effects.mean()).groupby(SCHOOLS.index if unit is True else SCHOOLS.dnum).sum() / len(effects)
    asked = {"variable": "stype", "values": ["E", "H"], "measure": "risk_difference"}
    own, wider = fit.contrast(**asked), fit.contrast(**asked, population=unit)
    np.testing.assert_allclose(wider.estimate, own.estimate)
    np.testing.assert_allclose(wider.sd**2 - own.sd**2, totals.var() * len(totals))

    flat = posterior.draws.to_numpy()
    effects = above(flat, "H") - above(flat, "E")
    deviations = (effects - effects.mean(1, keepdims=True)) / len(SCHOOLS)
    members = np.eye(len(SCHOOLS)) if unit is True else pd.get_dummies(SCHOOLS.dnum).to_numpy(float)
    expected = np.square(np.einsum("drk,ru->duk", deviations, members)).sum(1).mean(0)
    added = posterior.contrast(**asked, population=unit, draws=True) - posterior.contrast(**asked, draws=True)
    # The squares' own Monte Carlo error, and the Bayesian bootstrap's factor n / (n + 1) for an effective n.
    error, effective = (added**2).sem(), members.sum() ** 2 / np.square(members.sum(0)).sum()
    assert (np.abs((added**2).mean() - expected) < 4 * error + 4 * expected / effective).all()


def test_counts_are_sampled_as_their_units_are(fit):
    twice, counted = pd.concat([SCHOOLS] * 2), SCHOOLS.assign(n=2)
    long, short = jo.Model(FORMULA, twice).fit("mle"), jo.Model(FORMULA, counted, weights="n").fit("mle")
    pd.testing.assert_frame_equal(*(each.means("stype", population=True) for each in (long, short)))


def test_latent_shares_with_a_random_slope_and_a_scale_term():
    model = jo.Model("rating ~ temp + (1 + contact | judge) + (1 | bottle)", WINE, link="probit", scale="temp")
    values = dict(zip(model.frame.names, [-1, 0, 1, 2, 1.5, 0.4, 0.9, 0.6, 0.3, -0.5], strict=True))
    fit = jo.Fit(model.frame, Draws(np.array([[list(values.values())]])), Sampled("gibbs", {}))
    judge, bottle, noise, fixed = 0.81 + (0.36 - 0.54) / 2, 0.09, (1 + np.exp(0.8)) / 2, 1.5**2 / 4
    np.testing.assert_allclose(fit.icc().estimate, np.array([judge, bottle, judge + bottle]) / (judge + bottle + noise))
    explained = np.array([fixed, fixed + judge + bottle])
    np.testing.assert_allclose(fit.r2().estimate, explained / (explained[1] + noise))


@pytest.mark.slow
def test_a_joint_test_takes_in_nonparallel_and_scale_terms():
    fit = jo.Model("y ~ meals + stype", SCHOOLS, nonparallel="meals", scale="stype").fit("mle")
    table, estimate = fit.anova(), fit.summary().estimate
    for variable in ("meals", "stype"):
        names = estimate.index[estimate.index.str.contains(variable)]
        expected = estimate[names] @ np.linalg.solve(fit.cov.loc[names, names], estimate[names])
        assert table.loc[variable, ["statistic", "df"]].tolist() == pytest.approx([expected, len(names)])
    # The draws are normal, so the share beyond the contour is the chi-square's tail.
    p = with_draws(fit).anova().p
    assert (np.abs(p - table.p) < 4 * np.sqrt(2 * table.p / 4000) + 1 / 4000).all()


@pytest.mark.slow
def test_a_joint_test_counts_free_parameters_and_knows_a_spline_of_a_transform():
    tied = jo.Model("y ~ meals", SCHOOLS, nonparallel=True, thresholds="equidistant").fit("mle")
    assert tied.anova().df["meals"] == 2
    data = SCHOOLS.assign(logged=np.log(SCHOOLS.meals + 1))
    tables = [jo.Model(f"y ~ bs({x}, df=4)", data).fit("mle").anova() for x in ("np.log(meals + 1)", "logged")]
    np.testing.assert_allclose(*tables)
    assert tables[0].df.to_dict() == {"meals": 4, "meals: nonlinear": 3, "(all terms)": 4}


def test_odds_ratios_leave_out_a_basis():
    table = jo.Model("y ~ bs(meals, df=3) * stype", SCHOOLS).fit("mle").odds_ratios()
    assert table.index.tolist() == ["stype[T.H]", "stype[T.M]"]
    assert "bs(meals, df=3)" in repr(table).splitlines()[-1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.contrast("stype", null=0), "above 0"),
        (lambda fit: fit.contrast("stype", measure="latent", null="0"), "a number"),
        (lambda fit: fit.contrast("stype", "all"), "pairwise"),
        (lambda fit: fit.contrast("stype", between="pairwise"), "two or more subsets"),
        (lambda fit: fit.contrast("stype", at={"meals": []}), "one value or a list"),
        (lambda fit: fit.contrast("stype", q=0.5), "goes with"),
        (lambda fit: fit.contrast("stype", over="grid", population=True), "no sample"),
        (lambda fit: fit.means("meals"), "Choose some"),
        (lambda fit: fit.means("dnum"), "not among the model's predictors"),
        (lambda fit: fit.means("stype", by="stype"), "cannot both"),
        (lambda fit: fit.means("stype", by="dnum", over="grid"), "only the model's predictors"),
        (lambda fit: fit.predict(kind="exceedance", values=["high"]), "numbers"),
        (lambda fit: fit.icc(), "no random effects"),
    ],
)
def test_bad_arguments_are_named(fit, call, message):
    with pytest.raises(jo.InputError, match=message):
        call(fit)
