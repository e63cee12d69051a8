"""`slopes` against derivatives written out by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxord as jo

_rng = np.random.default_rng(0)
DOSE = np.where(_rng.random(200) < 0.4, 0, _rng.integers(1, 40, 200)).astype(float)
WIDE = np.geomspace(1e-3, 1e9, 200)
Y = _rng.integers(3, size=200)


@pytest.mark.parametrize(
    ("terms", "x", "derivatives"),
    [
        ("x + I(x > 0)", DOSE, lambda x: [1, 0]),
        ("x + I(x == 20)", DOSE, lambda x: [1, 0]),
        ("x + I(x * (x >= 20))", DOSE, lambda x: [1, x >= 20]),
        ("x + I(x * (x > 20))", DOSE, lambda x: [1, x > 20]),
        ("x + np.floor(x / 10)", DOSE, lambda x: [1, 0]),
        ("np.maximum(x, 0) + np.abs(x - 20)", DOSE, lambda x: [1, np.sign(x - 20)]),
        ("I(x**1.5) + I(x**3)", DOSE, lambda x: [1.5 * x**0.5, 3 * x * x]),
        ("np.log(x) + np.sqrt(x)", WIDE, lambda x: [1 / x, 0.5 / x**0.5]),
        ("np.log(x - 1000) + np.minimum(x, 1005)", 1000 + WIDE, lambda x: [1 / (x - 1000), x < 1005]),
        ("x + I((x - 1.7e9) ** 2)", 1.7e9 + DOSE, lambda x: [1, 2 * (x - 1.7e9)]),
        ("bs(x, df=2, degree=2)", DOSE, lambda x: [(2 - 4 * x / x.max()) / x.max(), 2 * x / x.max() ** 2]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_average_slope(terms, x, derivatives):
    model = jo.Model(f"y ~ {terms}", pd.DataFrame({"x": x, "y": Y}))
    fit = model.fit("mle")
    change = sum(coef * part for coef, part in zip(fit.params.coef, derivatives(x), strict=True))
    above = (stats.logistic.pdf(fit.params.thresholds[:, None] - model.problem.X @ fit.params.coef) * change).mean(1)
    np.testing.assert_allclose(fit.slopes("x").estimate, -np.diff(above, prepend=0, append=0), rtol=2e-5)


def test_an_infinite_slope_is_named():
    fit = jo.Model("y ~ np.sqrt(x)", {"x": DOSE, "y": Y}).fit("mle")
    with pytest.raises(jo.InputError, match=r"'np.sqrt\(x\)' has no finite slope"):
        fit.slopes("x")
    assert np.isfinite(fit.slopes("x", at={"x": 4}).estimate).all()


def test_one_unit_more_stays_within_a_spline():
    """A spline of degree 1 with no knots is the plain slope, whose conditional odds ratio is the same at every row."""
    spline, line = (jo.Model(f"y ~ {term}", {"x": DOSE, "y": Y}).fit("mle") for term in ("bs(x, df=1, degree=1)", "x"))
    np.testing.assert_allclose(spline.contrast("x").conditional, line.contrast("x").conditional)
    with pytest.raises(jo.InputError, match="less than one unit"):
        jo.Model("y ~ bs(x, df=1, degree=1)", {"x": DOSE / 100, "y": Y}).fit("mle").contrast("x")
