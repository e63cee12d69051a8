"""Values of awkward inputs that the other files do not reach. They come from R's ordinal and VGAM."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import BASE_ESTIMATES
from samples import DOZEN as D

import jaxord as jo


def mle(formula, data=D, **options):
    return jo.Model(formula, data, **options).fit("mle")


def test_thresholds_alone_and_far_from_zero():
    np.testing.assert_allclose(mle("y ~ 1").summary().sd, [0.6123724, 0.585540], atol=1e-6)
    np.testing.assert_allclose(mle("y ~ x", D.assign(x=D.x + 2010)).params.thresholds, [1116.071, 1117.866], atol=1e-3)


@pytest.mark.parametrize("levels", [[0, 1, 2, 3], [1, 2, 2.5, 3], [1, 2, 3, 4]])
def test_an_empty_level_is_named_wherever_it_lies(levels):
    with pytest.raises(jo.InputError, match=f"at level {(set(levels) - {1, 2, 3}).pop()},"):
        mle("y ~ x", levels=levels)


@pytest.mark.parametrize("gap", [np.nan, None, pd.NA])
@pytest.mark.parametrize("column", ["x", "y", "n", "g"])
def test_a_gap_in_any_used_column(column, gap):
    data = D.assign(n=1).astype({column: object})
    data.loc[2, column] = gap
    formula = "y ~ x" + " + (1 | g)" * (column == "g")
    with pytest.raises(jo.InputError, match=f"'{column}' has 1 missing"):
        jo.Model(formula, data, weights="n")
    model = jo.Model(formula, data, weights="n", missing="drop")
    assert "11 units in 11 rows, 1 left out" in str(model)
    if column != "g":
        assert model.fit("mle").params.coef == pytest.approx(0.6672969)


def test_narrow_integers_in_an_interaction():
    data = D.assign(z=D.x + 100)
    assert mle("y ~ x:z", data.astype({"x": "int8", "z": "int8"})).loglik == mle("y ~ x:z", data).loglik


@pytest.mark.parametrize("family", ["cumulative", "sequential", "adjacent"])
def test_a_positive_nonparallel_slope_means_higher_levels(family):
    assert (mle("y ~ x", family=family, nonparallel=True).params.nonparallel > 0).all()


def test_the_stopping_ratio_likelihood():
    assert mle("y ~ x", family="sequential").loglik == pytest.approx(-9.04175, abs=5e-6)


def test_fitted_curves_cross_where_they_should():
    fit = mle("y ~ x", nonparallel=True)
    with pytest.warns(jo.FitWarning, match="cross in row 1"):
        assert list(fit.predict_proba({"x": [85.7, 85.8]}).isna().all(axis=1)) == [False, True]


def test_an_offset_gives_the_base_predictions_on_new_data():
    fit = mle("y ~ x + offset(o)", D.assign(o=0.25 * D.x))
    np.testing.assert_allclose(
        fit.predict_proba({"x": [6], "o": [1.5]}), [[0.2827077, 0.4207756, 0.2965167]], atol=1e-6
    )


@pytest.mark.parametrize(
    "method",
    ["gibbs", pytest.param("albert-chib", marks=pytest.mark.slow), pytest.param("nuts", marks=pytest.mark.slow)],
)
@pytest.mark.filterwarnings("ignore:albert-chib has not converged")
@pytest.mark.slow
def test_a_sampler_gives_weights_the_draws_of_the_expanded_rows(method):
    weighted, expanded = (
        jo.Model("y ~ x", D.assign(n=2), weights="n", link="probit"),
        jo.Model("y ~ x", pd.concat([D, D]), link="probit"),
    )
    pd.testing.assert_frame_equal(weighted.fit(method).draws, expanded.fit(method).draws)


def test_polars_gives_what_pandas_gives_in_fitting_and_in_prediction():
    frame = pl.DataFrame({"x": [*D.x, None], "y": [*D.y, 1], "g": pl.Series([*D.g, "a"], dtype=pl.Categorical)})
    fit = mle("y ~ x + g", frame, missing="drop")
    pd.testing.assert_frame_equal(fit.predict(frame.head(12)), mle("y ~ x + g").predict())


def test_headers_with_stray_spaces_are_found_in_new_data_too():
    padded = D.rename(columns={"x": " x", "y": "y "})
    fit = mle("y ~ x", padded)
    np.testing.assert_allclose(fit.params.flatten(), BASE_ESTIMATES, rtol=1e-6)
    assert fit.predict(padded).equals(fit.predict())


IDS = pd.DataFrame({"y": np.arange(200_001) % 3, "id": np.arange(200_001), "x": np.arange(200_001) % 1999 / 7})
IDS = IDS.assign(a=IDS.id % 900, b=IDS.id // 900, few=IDS.id % 30)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("id ~ x", {}, "200,001 levels"),
        ("y ~ C(id)", {}, "id column"),
        ("y ~ C(a):C(b)", {}, "id column"),
        ("y ~ bs(x, df=100000)", {}, "limits are"),
        ("y ~ (C(few) | b)", {}, "30 random terms"),
        ("x ~ y + a + b", {"nonparallel": True}, "parameters"),
    ],
)
def test_a_refusal_comes_before_the_memory_is_taken(formula, options, message):
    tracemalloc.start()
    try:
        with pytest.raises(jo.InputError, match=message):
            jo.Model(formula, IDS, **options)
        assert tracemalloc.get_traced_memory()[1] < 200e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.contrast(D.x), "variable must be a name, not Series"),
        (lambda fit: fit.contrast("x", by=D.g), "by must be the name of a column"),
        (lambda fit: fit.contrast("x", [1, 13]), "spline is not defined outside"),
        (lambda fit: fit.simulate(10**9), "limit"),
        (lambda fit: jo.plots.curves(D, "x"), "fit must be a Fit"),
        (
            lambda fit: jo.Model("y ~ x + a + b", D.assign(a=1 * (D.g == "a"), b=1 * (D.g == "b"))),
            "'b' is collinear with 'a'",
        ),
        (lambda fit: jo.Model("y ~ x", D, weights=[1, 2]), "name of a column"),
        (lambda fit: jo.Model("y ~ x", D.assign(x=[f"1,{v:03}" for v in D.x])), "'x' has numbers mixed with '1,001'"),
    ],
)
def test_a_slip_gets_jaxords_own_error(call, message):
    with pytest.raises(jo.InputError, match=message):
        call(mle("y ~ bs(x, df=2, degree=1)"))
