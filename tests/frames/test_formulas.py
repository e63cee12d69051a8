"""A formula means what it says: it gives the model of the same columns made by hand, or of R."""

import io

import numpy as np
import pandas as pd
import pytest
from samples import reference_data, reference_json

import jaxord as jo

_rng = np.random.default_rng(0)
D = pd.DataFrame({name: _rng.random(90) < 0.5 for name in "abc"}).assign(
    x=_rng.normal(size=90), z=_rng.uniform(1, 2, 90), y=_rng.integers(4, size=90), g=list("pqr") * 30
)
A, B, C = (D[name].to_numpy(int) for name in "abc")


def columns(formula, data=D, **options):
    return jo.Model(formula, data, **options).problem.X


@pytest.mark.parametrize("dtype", [bool, "boolean", "int8", float, object])
@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(x * ~a)", D.x * (1 - A)),
        ("I(not a)", 1 - A),
        ("I(~(a & b) + c)", 1 - A * B + C),
        ("I(a | (x > 0))", np.maximum(A, D.x > 0)),
        ("I(a - b)", A - B),
        ("I((x > 0) + (z > 1.5) - (x > 1))", 1 * (D.x > 0) + (D.z > 1.5) - (D.x > 1)),
        ("I(-g.isin(['p']))", -1 * (D.g == "p")),
        ("np.exp(x > 0)", np.exp(1.0 * (D.x > 0))),
        ("exp10(z)", 10**D.z),
        ("sqrt(z)", D.z**0.5),
        ("I(center(x) * center(x))", (D.x - D.x.mean()) ** 2),
    ],
)
def test_a_term_is_the_column_that_it_describes(term, expected, dtype):
    np.testing.assert_allclose(columns(f"y ~ {term}", D.astype(dict.fromkeys("abc", dtype)))[:, 0], expected)


def test_a_response_counts_booleans_and_never_overflows():
    np.testing.assert_array_equal(jo.Model("I(a + b + c) ~ x", D).problem.y, A + B + C)
    narrow = D.assign(u=(100 + D.y).astype("int8"), before=np.uint8(2), after=D.y.astype("uint8"))
    assert jo.Model("I(u + u) ~ x", narrow).levels == [200, 202, 204, 206]
    assert jo.Model("I(after - before) ~ x", narrow).levels == [-2, -1, 0, 1]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("levels", [None, np.arange(-0.1, 0.25, 0.1)])
@pytest.mark.parametrize("response", ["change", "I(after - before)"])
def test_rounding_makes_no_levels(response, levels, dtype):
    before = np.arange(700, 790) / 10
    data = D.assign(before=before.astype(dtype), after=(before + (D.y - 1) / 10).round(1).astype(dtype))
    model = jo.Model(f"{response} ~ x", data.assign(change=data.after - data.before), levels=levels)
    np.testing.assert_allclose(model.levels, [-0.1, 0, 0.1, 0.2], atol=1e-12)
    np.testing.assert_array_equal(model.problem.y, D.y)


def test_a_mean_of_items_has_no_levels_from_the_order_of_its_sum():
    items = np.random.default_rng(0).integers(1, 4, (90, 3))
    model = jo.Model("m ~ x", D.assign(m=(items / 3).sum(1) - 2))
    np.testing.assert_array_equal(model.problem.y, items.sum(1) - 3)


@pytest.mark.parametrize("values", [[1e-30, 1e-25, 1e-20, 1e-12], [0.1, 0.2, 0.3, 1e9], 1.7e9 + np.arange(4) / 2])
def test_values_that_really_differ_stay_apart(values):
    assert jo.Model("v ~ x", D.assign(v=np.take(values, D.y))).levels == list(values)


@pytest.mark.parametrize("rows", ["all", "first_60"])
@pytest.mark.parametrize("term", reference_json("api.json")["splines"])
def test_natural_splines_match_r(term, rows):
    data = reference_data("apistrat.csv").head(60 if rows == "first_60" else 200)
    data["y"] = pd.cut(data.meals, [-1, 25, 50, 75, 100])
    data["heap"] = (data.mobility - 8 + data["avg.ed"]) * (data.mobility > 8)
    fit, expected = jo.Model(f"y ~ {term}", data).fit("mle"), reference_json("api.json")["splines"][term][rows]
    assert fit.loglik == pytest.approx(expected["loglik"], abs=1e-6)
    np.testing.assert_allclose(fit.params.coef, expected["coef"], rtol=1e-4)


@pytest.mark.parametrize("term", ["cr(z, df=3)", "cs(z, df=3)", "ns(z, 3)", "rcs(z, 4)"])
def test_a_natural_spline_goes_on_straight_and_can_be_saved(term, tmp_path):
    jo.Model(f"y ~ {term}", D).fit("mle").save(tmp_path / "fit.nc")
    eta = jo.load(tmp_path / "fit.nc").predict({"z": [-2, -1, 0, 3, 4, 5]}, "latent").estimate.to_numpy()
    np.testing.assert_allclose(np.diff(eta.reshape(2, 3), 2), 0, atol=1e-9)


@pytest.mark.parametrize(
    "name", ["class", "lambda", "Diff", "C", "I", "np", "int", "log", "scale", "risk factor(s)", "a~b|c", "x^2", "1st"]
)
def test_a_column_may_have_any_name(name):
    written = name if name.isidentifier() else f"`{name}`"
    data = D.assign(**{name: D.z, f"{name} 2": D.x})
    got = columns(f"y ~ {written} + I(np.log({written}) - `{name} 2`) + C(g, Diff) + log({written}):x", data)
    np.testing.assert_allclose(got, columns("y ~ z + I(np.log(z) - x) + C(g, Diff) + log(z):x"))


def from_stata(labels, **values):
    file = io.BytesIO()
    pd.DataFrame(values).to_stata(file, write_index=False, value_labels=labels)
    return pd.read_stata(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("code", [-9, 8])
@pytest.mark.parametrize("label", ["Don't know", "DK/NA", "Refused", "-9. No answer", "Not applicable", "Weiß nicht"])
def test_no_answer_is_not_an_end_of_the_scale(label, code):
    answers = {1: "disagree", 2: "neutral", 3: "agree"}
    data = from_stata({"y": answers | {code: label}}, y=D.y.replace(0, code), x=D.x)
    with pytest.raises(jo.InputError, match="most extreme answer"):
        jo.Model("y ~ x", data)
    assert jo.Model("y ~ x", data[data.y != label], levels=list(answers.values())).levels == list(answers.values())


def test_a_number_with_one_label_is_no_factor_unless_asked():
    data = from_stata({"age": {89: "89 or older"}}, y=D.y, age=87 + D.index % 3)
    with pytest.raises(jo.InputError, match=r"'89 or older'.*C\(age\)"):
        jo.Model("y ~ age", data)
    assert columns("y ~ C(age)", data).shape[1] == 2


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x - offset(z)", {}, r"offset\(-\(z\)\)"),
        ("y ~ x - z", {}, r"'z' was never in.*I\(a - b\)"),
        ("y ~ x + 2 * offset(z)", {}, "offset|Cannot read"),
        ("y ~ x + (offset(z) | g)", {}, "offset"),
        ("y ~ I(x > 0 & z > 1)", {}, "brackets"),
        ("y ~ I(~z)", {}, "conditions"),
        ("y ~ C(z**9 + 0.1 * a - z**9)", {}, "only by rounding"),
        ("y ~ cs(x)", {}, "nonparallel='x'"),
        ("y | weights(n) ~ x", {}, "weights='n'"),
        ("y ~ C(g, 'q')", {}, "contr.treatment"),
        ("y ~ C(g, ref='q')", {}, "contr.treatment"),
        ("cbind(a, b) ~ x", {}, r"counts\("),
        ("y ~ s(x)", {}, r"ns\(x, 3\)"),
        ("y ~ I(!a)", {}, "~flag"),
        ("y ~ x", {"family": "acat"}, "adjacent"),
        ("y ~ x", {"link": "logistic"}, "logit"),
        ("y ~ x", {"nominal": "~ g"}, "nonparallel="),
    ],
)
def test_what_cannot_be_meant_gets_our_words(formula, options, message):
    with pytest.raises(jo.InputError, match=message):
        jo.Model(formula, D, **options)
