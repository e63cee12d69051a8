"""Weights have a kind. A survey's estimates and errors are those of R's svyolr."""

import numpy as np
import pandas as pd
import pytest
from samples import BASE_ERRORS, DOZEN, reference_data, reference_json
from scipy import stats

import jaxord as jo

FORMULA = "band ~ Q('avg.ed') + mobility + stype"
DESIGNS = {
    "clusters": ("apiclus1.csv", {"cluster": "dnum", "fpc": "fpc"}),
    "strata": ("apistrat.csv", {"strata": "stype", "fpc": "fpc"}),
    "nested": ("apistrat.csv", {"strata": "stype", "cluster": "dnum"}),
    "weights": ("apistrat.csv", {}),
}


def schools(name="apiclus1.csv"):
    return reference_data(name).assign(band=lambda d: pd.cut(d.meals, [0, 25, 50, 75, 100]))


def survey_model(data, **design):
    return jo.Model(FORMULA, data, weights=jo.Survey("pw", **design), missing="drop")


@pytest.fixture(scope="module")
def clustered():
    return survey_model(schools(), cluster="dnum", fpc="fpc").fit("mle")


@pytest.mark.parametrize("case", DESIGNS)
def test_a_survey_matches_svyolr(case):
    expected, (name, design) = reference_json("api.json")["svyolr"][case], DESIGNS[case]
    table = survey_model(schools(name), **design).fit("mle").summary()
    np.testing.assert_allclose(table.estimate, expected["estimate"], atol=1e-4)
    # svyolr's Hessian is from differences.
    np.testing.assert_allclose(table.sd, expected["se"], rtol=1e-3)
    assert (table.df == expected["df"]).all()


def test_every_table_of_a_survey_has_its_degrees_of_freedom(clustered):
    t, row = stats.t(14), clustered.summary().loc["mobility"]
    assert clustered.n == len(schools().dropna())
    assert row.p == pytest.approx(2 * t.sf(abs(row.estimate / row.sd)))
    for table in (
        clustered.summary(),
        clustered.contrast("stype", measure="risk_difference"),
        clustered.slopes("mobility"),
    ):
        np.testing.assert_allclose(table.upper - table.estimate, t.ppf(0.975) * table.sd)
    assert len(clustered.residuals()) == len(clustered.simulate()) == clustered.n


def test_neither_the_weights_scale_nor_the_form_of_the_fpc_matters(clustered):
    other = survey_model(schools().assign(pw=lambda d: d.pw * 1e-7, fpc=15 / 757), cluster="dnum", fpc="fpc")
    pd.testing.assert_frame_equal(other.fit("mle").summary(), clustered.summary(), rtol=1e-6)


def test_clusters_that_are_dropped_whole_stay_in_the_design_even_after_loading(tmp_path):
    data, expected = schools(), reference_json("api.json")["svyolr"]["lost"]
    data["avg.ed"] = data["avg.ed"].mask(data.dnum.isin([637, 448]))
    survey_model(data, cluster="dnum", fpc="fpc").fit("mle").save(tmp_path / "fit.nc")
    loaded = jo.load(tmp_path / "fit.nc")
    for fit in (loaded, jo.Model.of(loaded).fit("mle")):
        np.testing.assert_allclose(fit.summary().sd, expected["se"], rtol=1e-3)
        assert (fit.summary().df == expected["df"]).all()


@pytest.mark.parametrize(
    "call",
    [
        *(lambda fit, method=method: jo.Model.of(fit).fit(method) for method in ("gibbs", "nuts", "albert-chib")),
        lambda fit: jo.Model.of(fit).problem,
        lambda fit: jo.lr_test(fit, fit),
        lambda fit: jo.compare({"a": fit, "b": fit}),
        lambda fit: fit.loglik,
        *(getattr(jo.Fit, name) for name in ("drop_terms", "test_parallel", "profile", "bootstrap", "robust")),
        jo.Fit.goodness_of_fit,
    ],
)
def test_what_ignores_a_design_refuses_one(call, clustered):
    with pytest.raises(jo.InputError, match="Survey's design"):
        call(clustered)


@pytest.mark.parametrize(
    ("change", "design", "message"),
    [
        ({}, {"strata": "dnum", "cluster": "dnum"}, "has 1 cluster"),
        ({"fpc": 10}, {"cluster": "dnum", "fpc": "fpc"}, "is 10 .* 15 clusters were sampled"),
        ({"fpc": lambda d: d.meals + 200}, {"fpc": "fpc"}, "same throughout a stratum"),
        ({}, {"cluster": "district"}, "no column 'district'"),
    ],
)
def test_a_wrong_design_is_named(change, design, message):
    with pytest.raises(jo.InputError, match=message):
        survey_model(schools().assign(**change), **design)


def test_fractions_need_a_kind():
    data, table = DOZEN.assign(w=2.5), pd.get_dummies(DOZEN.y).add_prefix("n").mul(2.5).join(DOZEN.x)
    for formula, frame, weights in [("y ~ x", data, "w"), ("counts(n1, n2, n3) ~ x", table, None)]:
        with pytest.raises(jo.InputError, match=r"jo\.Survey.*jo\.Counts"):
            jo.Model(formula, frame, weights=weights)
        fit = jo.Model(formula, frame, weights=jo.Counts(weights)).fit("mle")
        np.testing.assert_allclose(fit.summary().sd, np.divide(BASE_ERRORS, 2.5**0.5), rtol=1e-6)
    assert jo.Model("y ~ x", DOZEN.assign(n=0.1 * 3 * 10), weights="n").fit("mle").n == 36


def test_a_level_without_weight_can_be_left_out_of_the_levels():
    wine = jo.datasets.wine().assign(w=lambda d: 1 * (d.rating != 2))
    fit = jo.Model("rating ~ temp + contact", wine, weights="w", levels=[1, 3, 4, 5]).fit("mle")
    assert fit.loglik == pytest.approx(-46.76236, abs=1e-5)  # R's clm


@pytest.mark.parametrize("method", ["gibbs", "nuts"])
def test_more_units_than_double_precision_can_sample_are_refused_at_once(method):
    with pytest.raises(jo.InputError, match="limit in float64 is 1e\\+13"):
        jo.Model("y ~ x", DOZEN.assign(n=1e16), weights="n").fit(method)


def test_single_precision_has_a_lower_limit():
    problem = jo.core.Problem(np.float32(DOZEN[["x"]]), DOZEN.y.to_numpy() - 1, 3, weights=np.full(12, 1e7, np.float32))
    with pytest.raises(jo.InputError, match="enable_x64"):
        jo.gibbs.blocked(problem)
