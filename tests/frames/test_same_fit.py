"""Data as people keep it gives the fit of the clean data. The expected values come from R's ordinal."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import BASE_ERRORS, BASE_ESTIMATES, BASE_LOGLIK
from samples import DOZEN as D

import jaxord as jo

WORDS = ["low", "mid", "high"]
TEXT = D.y.map(dict(enumerate(WORDS, 1)))
WITH_BLANKS = pd.read_csv(io.StringIO(D.assign(**{"": None}).to_csv(index=False) + ",,,\n,,,\n"))
POLARS = pl.DataFrame({"x": list(D.x), "y": pl.Series(list(TEXT), dtype=pl.Enum(WORDS)), "g": list(D.g)})


def summary(formula, data, **options):
    return jo.Model(formula, data, **options).fit("mle").summary()


@pytest.mark.parametrize(
    ("formula", "data", "options", "labels"),
    [
        ("y ~ x", D.assign(y=pd.Categorical(TEXT, WORDS, ordered=True)), {}, "low|mid"),
        ("y ~ x", D.assign(y=TEXT.where(D.x > 3, " " + TEXT.str.upper())), {"levels": WORDS}, "low|mid"),
        ("y ~ x", D.assign(y=D.y - 1), {}, "0|1"),
        ("y ~ x", D.assign(y=D.y * 1.0), {}, "1|2"),
        ("y ~ x", D.assign(y=D.y.astype(str)), {"levels": [1, 2, 3]}, "1|2"),
        ("y ~ x", D.assign(y=D.y.map({1: 2, 2: 9, 3: 10})), {"levels": [2, 9, 10]}, "2|9"),
        ("y ~ x", D.astype({"x": object, "y": "category"}), {}, "1|2"),
        ("y ~ x", D.astype({"x": "Int64", "y": "Int8"}), {}, "1|2"),
        ("y ~ x", D.assign(unused=np.nan), {}, "1|2"),
        ("y ~ x", D.assign(unused=D.x.mask(D.x > 1)).set_axis([7] * 12), {}, "1|2"),
        ("y ~ x", WITH_BLANKS, {}, "1|2"),
        ("y ~ x", POLARS, {}, "low|mid"),
        ("y ~ 0 + x", D, {}, "1|2"),
        ("pain.score ~ I(exposure.time)", D.rename(columns={"x": "exposure.time", "y": "pain.score"}), {}, "1|2"),
        ("`pain score` ~ größe", D.rename(columns={"x": "größe", "y": "pain score"}), {}, "1|2"),
        ("y ~ scale", D.rename(columns={"x": "scale"}), {}, "1|2"),
        ("counts(a, b, `c d`) ~ x", pd.get_dummies(D.y).set_axis(["a", "b", "c d"], axis=1).join(D.x), {}, "a|b"),
    ],
)
def test_the_base_fit(formula, data, options, labels):
    table = summary(formula, data, **options)
    assert table.index[0] == f"threshold[{labels}]"
    np.testing.assert_allclose(table[["estimate", "sd"]].T, [BASE_ESTIMATES, BASE_ERRORS], rtol=1e-6)


@pytest.mark.parametrize(("shift", "factor"), [(2010, 1), (1.7e9, 1), (0, 1e4), (0, 1e-6)])
def test_origin_and_units(shift, factor):
    fit = jo.Model("y ~ x", D.assign(x=D.x * factor + shift)).fit("mle")
    np.testing.assert_allclose(fit.summary().loc["x"][:2] * factor, [BASE_ESTIMATES[2], BASE_ERRORS[2]], rtol=1e-6)
    assert fit.loglik == pytest.approx(BASE_LOGLIK)
    np.testing.assert_allclose(fit.predict(), jo.Model("y ~ x", D).fit("mle").predict(), atol=1e-6)


@pytest.mark.parametrize(
    ("formula", "data", "options", "expected"),
    [
        ("y ~ x + g - 1", D, {}, [0.553463, 0.0620423]),
        ("y ~ x + g", D.astype({"g": "string"}), {}, [0.553463, 0.0620423]),
        ("y ~ x + g", D.assign(g=pd.Categorical(D.g, ["z", "a", "b"])), {}, [0.553463, 0.0620423]),
        ("y ~ x + C(k)", D.assign(k=[1.0, 2.0] * 6), {}, [0.553463, 0.0620423]),
        ("y ~ x + C(g, contr.treatment('b'))", D, {}, [0.553463, -0.0620423]),
        ("y ~ x + I(x^2)", D, {}, [0.4054097, 0.0119751]),
        ("y ~ x + I(x**2)", D.astype({"x": "int8"}), {}, [0.4054097, 0.0119751]),
        ("y ~ I(t / 1e17)", D.assign(t=D.x * 10**17), {}, [0.5540686]),
        ("y ~ 1", D, {}, [-0.6931472, 0.3364722]),
        ("y > 1 ~ x", D, {}, [2.405561, 0.5570303]),
        ("y ~ center(x)", D.assign(x=D.x.mask(D.x == 3)), {"missing": "drop"}, [0.6672969]),
        ("y ~ x", D.assign(n=D.x < 12), {"weights": "n"}, [0.5279036]),
        ("y ~ x", D.assign(n=1000), {"weights": "n"}, [0.5540686]),
        ("y ~ x", D.assign(n=1e-6), {"weights": jo.Counts("n")}, [0.5540686]),
        ("y ~ x + offset(offset)", D.assign(offset=0.25 * D.x), {}, [0.3040686]),
    ],
)
def test_known_estimates(formula, data, options, expected):
    np.testing.assert_allclose(summary(formula, data, **options).estimate[-len(expected) :], expected, atol=1e-6)


def test_weights_count_as_repeated_rows():
    assert summary("y ~ x", D.assign(n=2), weights="n").sd["x"] == pytest.approx(0.1703744)
    assert summary("y ~ x", pd.concat([D, D])).sd["x"] == pytest.approx(0.1703744)


def test_a_gap_in_the_codes_warns_and_keeps_numeric_order():
    with pytest.warns(jo.FitWarning, match="levels used are 1, 2, 3, 99") as caught:
        jo.Model("y ~ x", D.assign(y=D.y.mask(D.x == 12, 99)))
    assert caught[0].filename == __file__


@pytest.mark.parametrize("term", ["center(x)", "scale(x)", "poly(x, 2)", "cr(x, df=2, constraints='center')", "x + g"])
def test_one_row_is_predicted_as_it_was_in_the_sample(term):
    fit = jo.Model(f"y ~ {term} + offset(x / 4)", D).fit("mle")
    alone = pd.DataFrame({"x": [6], "g": pd.Categorical(["b"], ["b", "a"])})
    np.testing.assert_allclose(fit.predict_proba(alone), fit.predict_proba().loc[[5]])


def test_the_model_keeps_its_own_copy_of_the_data():
    data = D.copy()
    fit = jo.Model("y ~ x", data).fit("mle")
    before = fit.predict_proba()
    data.loc[:, "x"] = 0
    assert fit.predict_proba().equals(before)


def test_both_layouts_of_the_study_data_hold_371_miners():
    wide = jo.Model("counts(normal, mild, severe) ~ exposure", jo.datasets.pneumo())
    long = jo.Model("severity ~ exposure", jo.datasets.pneumo(long=True), weights="count")
    np.testing.assert_array_equal(wide.counts("exposure"), long.counts("exposure"))
    assert long.at_risk().to_numpy().tolist() == [[371, 289, 82], [82, 38, 44]]
    assert "normal < mild < severe" in str(wide)
    assert "371 units" in str(wide)
