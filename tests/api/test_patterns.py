"""Effects and thresholds that follow a pattern over the cutpoints."""

import jax
import numpy as np
import oracle
import pandas as pd
import pytest
from samples import reference_data, reference_json

import jaxord as jo
from jaxord import core
from jaxord.inference.derivatives import expand_likelihood
from jaxord.inference.ordering import expand_barrier

SOUP, FORMULA, CUT = reference_data("soup.csv"), "SURENESS ~ DAY + PROD", np.arange(1, 6)
slow = pytest.mark.slow
VGAM = {
    "linear": {"nonparallel": {"PROD": "cut"}},
    "last": {"nonparallel": {"PROD": "I(cut == 5)"}, "link": "probit"},
    "quadratic_thresholds": {"nonparallel": {"PROD": "I(cut == 1)"}, "thresholds": "poly(cut, 2)"},
    "spline_stages": {
        "nonparallel": {"PROD": "poly(cut, 2)"},
        "thresholds": "bs(cut, df=3)",
        "family": "sequential",
        "link": "cloglog",
    },
    "adjacent": {"nonparallel": {"PROD": "cut"}, "family": "adjacent"},
}


def soup(formula=FORMULA, data=SOUP, **options):
    return jo.Model(formula, data, **options).fit("mle")


@pytest.fixture(scope="module")
def linear():
    return soup(**VGAM["linear"])


@pytest.mark.parametrize("name", [name if name == "linear" else pytest.param(name, marks=slow) for name in VGAM])
def test_it_matches_vgams_constraint_matrices(name):
    fit, expected = soup(**VGAM[name]), reference_json("patterns.json")[name]
    assert fit.loglik == pytest.approx(expected["loglik"], abs=1e-6)
    np.testing.assert_allclose(fit.summary().estimate, expected["estimate"], atol=1e-5)
    np.testing.assert_allclose(fit.summary().sd[5:], expected["sd"], 1e-4)


def test_its_rows_and_answers(linear):
    estimate = linear.summary().estimate
    assert list(estimate.index[-2:]) == ["PROD[T.Test]", "PROD[T.Test]:cut"]
    assert linear.n_params == 8
    effects = estimate.iloc[-2] + estimate.iloc[-1] * CUT
    new = SOUP.head(1).assign(DAY="day1", PROD="Test")
    probs = oracle.level_probs(estimate.iloc[:5].to_numpy() - effects, "cumulative", "logit")
    np.testing.assert_allclose(linear.predict(new).estimate, probs)
    np.testing.assert_allclose(linear.contrast("PROD", measure="latent").estimate, effects)
    np.testing.assert_allclose(np.log(linear.odds_ratios().estimate), estimate[5:])
    assert linear.anova().df["PROD"] == 2


def test_it_is_saved(linear, tmp_path):
    linear.save(tmp_path / "fit.nc")
    loaded = jo.load(tmp_path / "fit.nc")
    assert str(loaded) == str(linear)
    assert jo.Model.of(loaded).fit("mle").loglik == linear.loglik


@slow
def test_tests_count_a_patterns_own_parameters(linear):
    parallel, free, without = soup(), soup(nonparallel="PROD"), soup("SURENESS ~ DAY")
    assert tuple(linear.test_parallel().loc["PROD"])[:2] == pytest.approx((2 * (linear.loglik - parallel.loglik), 1))
    assert tuple(linear.drop_terms().loc["PROD"])[:2] == pytest.approx((2 * (linear.loglik - without.loglik), 2))
    assert linear.drop_terms().loglik["DAY"] == pytest.approx(soup("SURENESS ~ PROD", **VGAM["linear"]).loglik)
    np.testing.assert_allclose(
        linear.test_parallel(differences=True).estimate["PROD[T.Test]"],
        linear.contrast("PROD", measure="latent").estimate,
    )
    assert [jo.lr_test(linear, other).df for other in (parallel, free, soup(nonparallel={"PROD": "poly(cut, 2)"}))] == [
        1,
        3,
        1,
    ]
    with pytest.raises(jo.InputError, match="not nested"):
        jo.lr_test(linear, soup(nonparallel={"PROD": "I(cut == 1) + I(cut == 5)"}))


@slow
def test_a_pattern_of_full_rank_is_the_free_model():
    full, free = soup(nonparallel={"PROD": "C(cut)"}, thresholds="C(cut)"), soup(nonparallel="PROD")
    pd.testing.assert_frame_equal(full.contrast("PROD").iloc[:, :4], free.contrast("PROD").iloc[:, :4], rtol=1e-5)
    assert soup(thresholds="cut").loglik == pytest.approx(soup(thresholds="equidistant").loglik)


@slow
@pytest.mark.parametrize("family", oracle.FAMILIES)
def test_derivatives_by_the_chain_rule(family, x64):
    rng = np.random.default_rng(0)
    X, Z, W = np.split(rng.uniform(-1, 1, (30, 4)), [2, 3], 1)
    y, patterns = rng.integers(5, size=30), {1: np.column_stack([CUT, CUT == 2])}
    options = {"scale": W, "thresholds": np.column_stack([CUT, CUT**2]), "highest": y + np.arange(30) % 2}
    problem = core.Problem(X, y, 6, family, nonparallel=Z, patterns=patterns, **options)
    point = problem.narrow(np.pad(CUT - 3.0, (0, problem.num_params - 5))) + 0.05 * rng.normal(size=problem.num_free)

    def by_hand(free):
        return expand_likelihood(problem, free).plus(expand_barrier(problem, problem.unpack(free)[0]))

    def automatic(free):
        params = problem.unpack(free)[0]
        return core.log_likelihood(problem, params) + expand_barrier(problem, params).value

    _, gradient, hessian, _ = jax.jit(by_hand)(point)
    np.testing.assert_allclose(gradient, jax.jit(jax.grad(automatic))(point), 1e-9)
    np.testing.assert_allclose(hessian, jax.jit(jax.hessian(automatic))(point), 1e-8, 1e-10)


@slow
def test_the_default_prior_does_not_depend_on_how_a_pattern_is_written():
    """Its mean effect has the prior of a parallel one, and so has the root mean square of its departures."""
    sd = 2.5 / (SOUP.PROD == "Test").std(ddof=0)
    for pattern in "cut", "I(100 - 3 * cut)":
        model = jo.Model("SURENESS ~ PROD", SOUP, family="sequential", nonparallel={"PROD": pattern})
        effects = model.sample_prior().contrast("PROD", measure="latent", draws=True)
        oracle.assert_mean(np.square(effects.mean(axis=1)).unstack(), sd**2)
        oracle.assert_mean(effects.var(axis=1, ddof=0).unstack(), sd**2)


@slow
@pytest.mark.parametrize(
    ("family", "method"), [("cumulative", "gibbs"), ("cumulative", "nuts"), ("sequential", "albert-chib")]
)
def test_samplers_match_quadrature_where_the_order_binds(family, method):
    """Thresholds on a curve, with an empty level between two of them."""
    y, curve = np.array([0, 0, 1, 3, 3, 4, 4]), np.array([0, 1, 1.2, 3.0])
    options = {"thresholds": "I(np.where(cut == 3, 1.2, cut - 1))", "priors": {"thresholds": jo.priors.Normal(0, 2)}}
    model = jo.Model("y ~ 1", pd.DataFrame({"y": y}), family=family, link="probit", levels=range(5), **options)
    fit = model.fit(method, draws=4000)

    def log_density(flat):
        thresholds = flat[0] + flat[1] * curve[:, None]
        return np.log(oracle.level_probs(thresholds, family, "probit")[y]).sum(0) - np.square(thresholds).sum(0) / 8

    points, mass = oracle.grid_posterior(log_density, 2, 201)
    oracle.assert_matches(oracle.chains_of(fit, "threshold[0|1]"), oracle.describe(points[0], mass))
    oracle.assert_matches(oracle.chains_of(fit, "threshold[3|4]"), oracle.describe(points[0] + 3 * points[1], mass))


@slow
def test_patterned_thresholds_stay_in_order_over_empty_levels():
    data = pd.DataFrame({"y": [1, 2, 5, 6], "n": [10, 40, 40, 10]})
    with pytest.warns(jo.FitWarning, match="meet"):
        fit = soup("y ~ 1", data, weights="n", levels=range(1, 7), thresholds="poly(cut, 3)")
    assert (np.diff(fit.summary().estimate) > 0).all()


def test_an_interaction_takes_its_pattern_to_the_terms_that_it_contains():
    model = jo.Model("SURENESS ~ DAY * PROD", SOUP, nonparallel={"DAY:PROD": "cut", "DAY": True})
    assert model.frame.names[-2:] == ["PROD[T.Test]:cut", "DAY[T.day2]:PROD[T.Test]:cut"]
    assert model.frame.nonparallel_names == ["DAY[T.day2]"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nonparallel": {"PROD": "cut + I(2 * cut)"}}, "wrong rank"),
        ({"nonparallel": {"PROD": "I(cut == 6)"}}, "wrong rank"),
        ({"nonparallel": {"PROD": "poly(cut, 5)"}}, "wrong rank"),
        ({"thresholds": "bs(cut, df=7)"}, "wrong rank"),
        ({"nonparallel": {"PROD": "DAY"}}, "a formula in `cut`"),
        ({"nonparallel": {"PROD": 2}}, "a formula in `cut`"),
        ({"nonparallel": {"arm": "cut"}}, "the formula's terms are"),
        ({"thresholds": "equidistent"}, "'equidistant'"),
        ({"thresholds": "I(cut == 2)"}, "must increase"),
    ],
)
def test_a_wrong_pattern_is_refused(options, message):
    with pytest.raises(jo.InputError, match=message):
        jo.Model(FORMULA, SOUP, **options)
