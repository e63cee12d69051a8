"""Ambiguous or wrong input gets one error that names the cause."""

import io

import numpy as np
import pandas as pd
import pytest
from samples import DOZEN as D

import jaxord as jo

TEXT = D.y.map({1: "low", 2: "mid", 3: "high"})
NONE_LOST = pd.read_csv(io.StringIO(D.assign(y=D.y.map({1: "None", 2: "Mild", 3: "Severe"})).to_csv()))
MANY = pd.DataFrame({"y": np.arange(6000) % 3, "id": [f"p{i}" for i in range(6000)], "k": np.arange(6000)})


def with_third(column, value):
    return D.assign(**{column: D[column].astype(object).mask(D.x == 3, value)})


@pytest.mark.parametrize(
    ("formula", "data", "options", "message"),
    [
        ("y ~ x", D.assign(y=TEXT), {}, r"'high', 'low', 'mid'.*levels="),
        ("y ~ x", D.assign(y=TEXT.astype("category")), {}, "no known order"),
        ("y ~ x", with_third("y", 99), {"levels": [1, 2, 3]}, "99 in row 2"),
        ("y ~ x", D.assign(y=2), {}, "1 level"),
        ("y ~ x", D.head(0), {}, "0 complete rows"),
        ("k ~ y", MANY, {"family": "sequential"}, "2,000 levels, and the response has 6,000"),
        ("y ~ id", MANY, {}, "'id'.*id column"),
        ("y ~ C(k)", MANY, {}, r"'C\(k\)'.*id column"),
        ("y ~ x + z", D.assign(z=0.1), {}, "'z' takes one value"),
        ("y ~ x + g", D.assign(g="a"), {}, "'g' has only one level"),
        ("y ~ x + C(k)", D.assign(k=1), {}, r"'C\(k\)' has only one level"),
        ("y ~ x + g + z", D.assign(z=2 * D.x + 1), {}, "'z' is collinear with 'x',"),
        ("y ~ g * h", D.assign(h=list("uuvu") * 3), {}, r"g\[T.b\]:h\[T.v\]"),
        ("y ~ x + x^2", D, {}, r"I\(x\*\*2\)"),
        ("y ~ x + (x)**2", D, {}, r"I\(x\*\*2\)"),
        ("y ~ t", D.assign(t=pd.date_range("2020", periods=12)), {}, "'t' holds datetime"),
        ("y ~ x + TEXT", D, {}, "no column 'TEXT'"),
        ("y ~ x + y", D, {}, "'y' is on both sides"),
        ("y ~ x", pd.concat([D, D.x], axis=1), {}, "2 columns are named 'x'"),
        ("y ~ x", with_third("x", None), {}, r"'x' has 1 missing value \(row 2\)"),
        ("y ~ x", with_third("y", pd.NA), {}, "'y' has 1 missing"),
        ("y ~ g", with_third("g", " "), {}, "'g' has 1 missing"),
        ("y ~ x", with_third("x", np.inf), {"missing": "drop"}, "'x' is infinite.*row 2"),
        ("y ~ np.log(x - 3)", D, {"missing": "drop"}, r"log\(x - 3\).*rows 0, 1, 2"),
        ("y ~ x", D.assign(n=D.x - 2), {"weights": "n"}, "'n' is not in row 0"),
        ("y ~ x", D.assign(n=0), {"weights": "n"}, "Every weight"),
        ("y ~ I(x - x.mean())", D, {}, "depends on the other rows"),
        ("y ~ I(x > np.median(x))", D, {}, "depends on the other rows"),
        ("y ~ x", NONE_LOST, {"levels": ["None", "Mild", "Severe"], "missing": "drop"}, "'None'.*keep_default_na"),
        ("y ~ x", with_third("x", ".").astype({"x": str}), {}, r"'x' has numbers mixed with '\.'"),
        ("y ~ x", D.assign(x=[f"{v},5" for v in D.x]), {}, "'x' has numbers mixed with '1,5'"),
        ("y ~ x", D.astype({"x": str}), {}, "numbers stored as text"),
        ("y ~ np.log(x)", with_third("x", "."), {}, "'x' holds text"),
        ("y ~ x", pd.DataFrame({"y;x": ["1;2"]}), {}, "'y;x'.*separator"),
        ("y ~ X", D, {}, "nearest is 'x'"),
        ("y ~ g", with_third("g", "A "), {}, "'A ', 'a'"),
        ("factor(y) ~ x", D, {}, r"R's.*C\(name\)"),
        ("y x", D, {}, "one '~'"),
        ("y ~ x +", D, {}, "Cannot read"),
        ("y ~ nothing(x)", D, {}, "nothing"),
        ("y ~ x + offset(g)", D, {}, "offset must be numeric"),
        ("y ~ x", D, {"nonparallel": "g"}, "nonparallel names 'g'"),
        ("y ~ x", D, {"family": "ordered"}, "family must be one of"),
        ("y ~ x", D.to_numpy(), {}, "DataFrame"),
    ],
)
def test_a_model_is_refused(formula, data, options, message):
    with pytest.raises(jo.InputError, match=message):
        jo.Model(formula, data, **options)


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"x": [1], "g": ["z"], "k": [1]}, "'g' has 'z'"),
        ({"x": [1], "g": ["a"], "k": [7]}, "'k' has 7"),
        ({"x": [1], "g": ["a"], "k": ["2"]}, "'k'.*'2'"),
        ({"x": [1, np.nan, 3], "g": "a", "k": 1}, "'x' has missing values in row 1"),
        ({"g": ["a"], "k": [1]}, "no column 'x'"),
    ],
)
def test_new_data_is_refused(new, message):
    fit = jo.Model("y ~ x + g + C(k)", D.assign(k=[1, 1, 2, 2] * 3)).fit("mle")
    with pytest.raises(jo.InputError, match=message):
        fit.predict(new)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"levels": [1, 2, 3, 4]}, {"method": "mle"}, "level 4"),
        ({"weights": "n"}, {"method": "mle"}, "level 2"),
        ({}, {"method": "stan"}, "method must be"),
        ({}, {"draws": 0}, "draws must be"),
        ({}, {"draws": 10**9}, "limit"),
        ({}, {"seed": "a"}, "seed must be"),
        ({}, {"tune": 10}, "no option 'tune'"),
    ],
)
def test_a_fit_is_refused(options, arguments, message):
    with pytest.raises(jo.InputError, match=message):
        jo.Model("y ~ x", D.assign(n=D.y != 2), **options).fit(**arguments)
