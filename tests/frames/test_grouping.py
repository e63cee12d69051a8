"""Random terms in formulas, awkward ids, and variances at their limits."""

import numpy as np
import pandas as pd
import pytest
from samples import DOZEN
from scipy import special

import jaxord as jo

SCHOOLS = pd.concat([DOZEN] * 3, ignore_index=True).assign(school=np.repeat(list("pqr"), 12), room=[1, 1, 2, 2] * 9)


@pytest.mark.parametrize(
    ("bars", "names"),
    [
        ("(x | school)", ["sd(Intercept|school)", "sd(x|school)", "corr(Intercept,x|school)"]),
        ("(1 + x || school)", ["sd(Intercept|school)", "sd(x|school)"]),
        ("(0 + x | school) + (1|school)", ["sd(Intercept|school)", "sd(x|school)"]),
        ("(1 | school/room)", ["sd(Intercept|school)", "sd(Intercept|school:room)"]),
        ("(0 + g | school)", ["sd(g[a]|school)", "sd(g[b]|school)", "corr(g[a],g[b]|school)"]),
        ("(I(x**2) - 1 | school) + (1 | room)", ["sd(I(x ** 2)|school)", "sd(Intercept|room)"]),
    ],
)
def test_random_terms_are_named(bars, names):
    for formula in (f"y ~ x + {bars}", f"y ~ {bars} + x"):
        assert jo.Model(formula, SCHOOLS).frame.names[2:] == ["x", *names]


def test_rooms_of_different_schools_are_distinct():
    assert jo.Model("y ~ (1 | school/room)", SCHOOLS).frame.groupings[1].groups[:3] == ["p:1", "p:2", "q:1"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ (1 | id)", "'id' has one observation per group"),
        ("y ~ (1 | same)", "'same' has 1 group"),
        ("y ~ g + (1 | g)", "'g' is a fixed effect too"),
        ("y ~ (1 | school) + (1 | school)", "twice"),
        ("y ~ (1 | school/same)", "same groups"),
        ("y ~ x * (1 | school)", "only be added"),
        ("y ~ x | school", "bracket"),
        ("y ~ (0 | school)", "needs terms"),
        ("y ~ (1 | typed)", "'P', 'p'"),
        ("y ~ (1 | holes)", "'holes' has 12 missing"),
    ],
)
def test_a_variance_that_cannot_be_estimated_is_refused(formula, message):
    school = SCHOOLS.school
    data = SCHOOLS.assign(id=range(36), same="a", typed=school.replace("q", "P"), holes=school.mask(school == "q"))
    with pytest.raises(jo.InputError, match=message):
        jo.Model(formula, data)


def test_a_variance_at_zero_is_said_to_be_at_the_boundary():
    with pytest.warns(jo.FitWarning, match=r"sd\(Intercept\|h\)' is at the boundary"):
        fit = jo.Model("y ~ (1|h)", {"y": [1, 2, 3] * 4, "h": np.repeat(range(4), 3)}).fit("mle")
    np.testing.assert_allclose(fit.summary().estimate, [-0.6931472, 0.6931472, 0], atol=1e-7)
    np.testing.assert_allclose(fit.summary().sd[:2], 0.6123724, rtol=1e-5)
    assert fit.loglik == pytest.approx(-13.183347)
    assert np.isfinite(fit.predict()).all(axis=None)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_correlation_at_the_boundary_has_no_standard_error_or_test(sign):
    cells = pd.MultiIndex.from_product([range(6), [0, 1], range(3)], names=["h", "x", "y"]).to_frame(index=False)
    # Expected counts, for slopes that are a multiple of the intercepts.
    eta, cuts = (cells.h / 2 - 1) * (1 + sign * 0.6 * cells.x), np.array([-np.inf, -0.5, 0.7, np.inf])
    cells["n"] = 50 * (special.expit(cuts[cells.y + 1] - eta) - special.expit(cuts[cells.y] - eta))
    with pytest.warns(jo.FitWarning, match="corr.* is at the boundary"):
        table = jo.Model("y ~ x + (1 + x | h)", cells, weights=jo.Counts("n")).fit("mle", quadrature=1).summary()
    assert table.estimate.iloc[-1] == pytest.approx(sign)
    assert table.iloc[-1].drop("estimate").isna().all()
    assert (table.sd[:-1] > 0.01).all()


def test_an_infinite_variance_is_an_error():
    with pytest.raises(jo.FitError, match="never varies within a 'h'"):
        jo.Model("y ~ (1|h)", {"y": np.repeat([1, 2, 3, 1, 2, 3], 3), "h": np.repeat(range(6), 3)}).fit("mle")


def test_ids_are_only_labels():
    data = pd.DataFrame({"y": [1, 1, 2, 2, 3, 3, 1, 1, 1, 2, 3, 3], "h": np.repeat(range(4), 3)})
    plain = jo.Model("y ~ (1|h)", data).fit("mle")
    for ids in ([7, 1000, 2**32 + 7, -1], ["01", "1", "1.1", "1.10"]):
        fit = jo.Model("y ~ (1|h)", data.assign(h=np.repeat(ids, 3)).sample(frac=1, random_state=0)).fit("mle")
        np.testing.assert_allclose(fit.summary().estimate, plain.summary().estimate, atol=1e-6)
        effects = fit.random_effects().estimate.droplevel(["factor", "term"])
        np.testing.assert_allclose(effects[ids], plain.random_effects().estimate, atol=1e-6)
    as_floats = plain.predict_proba(data.astype(float), "fitted")
    np.testing.assert_allclose(as_floats, plain.predict_proba(effects="fitted"))


def test_newton_converges_from_where_the_likelihood_is_convex_in_an_sd():
    rng = np.random.default_rng(0)
    g, x = np.repeat(range(60), 150), rng.normal(size=9000)
    effects = rng.normal(0, 0.25, 60)
    data = {"y": np.digitize(2 * x + effects[g] + rng.normal(size=9000), [-1, 1]), "x": x, "g": g}
    fit = jo.Model("y ~ x + (1 | g)", data, link="probit").fit("mle", quadrature=1, max_iterations=20)
    sd = fit.summary().loc["sd(Intercept|g)"]
    assert sd.lower < effects.std() < sd.upper
