"""Maximum likelihood against R's ordinal and VGAM."""

import numpy as np
import oracle
import pandas as pd
import pytest
from samples import BASE_ERRORS, BASE_ESTIMATES, BASE_LOGLIK, DOZEN, reference_data, reference_json
from scipy import optimize

import jaxord as jo


@pytest.mark.parametrize("case", reference_json("cases.json"), ids=lambda case: case["id"])
def test_reference_case(case):
    data, expected = reference_data(case["data"]), case["expected"]
    options = {name: case.get(name) for name in ("family", "link", "levels", "weights", "scale")}
    options["thresholds"] = case.get("thresholds", "flexible")
    model = jo.Model(case["formula"], data, nonparallel=case.get("varying"), **options)
    fit = model.fit("mle", quadrature=case.get("quadrature"))
    summary, tolerance, cuts = fit.summary(), expected["tolerance"], fit.frame.cutpoints

    def by_name(suffix):
        per_cut = {"threshold": expected["thresholds" + suffix]} | expected.get("coef_varying" + suffix, {})
        named = {f"{name}[{cut}]": v for name, values in per_cut.items() for cut, v in zip(cuts, values, strict=True)}
        named |= {f"scale:{name}": value for name, value in expected.get("coef_scale" + suffix, {}).items()}
        return pd.Series(named | expected["coef" + suffix])

    estimates, errors = by_name(""), by_name("_se")
    for group, sds in expected.get("sd", {}).items():
        for term, sd in sds.items():
            estimates[f"sd({term}|{group})"] = sd
        if "corr" in expected:
            estimates[f"corr({','.join(sds)}|{group})"] = expected["corr"][group][0][1]
    assert set(summary.index) == set(estimates.index)
    assert fit.n_params == expected["n_params"]
    assert fit.loglik == pytest.approx(expected["loglik"], abs=tolerance["loglik"])
    np.testing.assert_allclose(summary.estimate, estimates[summary.index], rtol=0, atol=tolerance["params"])
    np.testing.assert_allclose(summary.sd[errors.index], errors, rtol=tolerance["se_relative"])
    if "probs" in expected:
        np.testing.assert_allclose(fit.predict_proba(data.head(5)), expected["probs"], rtol=0, atol=tolerance["probs"])
    else:
        assert ("Laplace" in str(fit)) == (case["quadrature"] == 1)


def test_base_fit():
    fit = jo.Model("y ~ x", DOZEN).fit("mle")
    summary = fit.summary()
    assert list(summary.index) == ["threshold[1|2]", "threshold[2|3]", "x"]
    assert list(summary) == ["estimate", "sd", "lower", "upper", "z", "p"]
    np.testing.assert_allclose(summary.estimate, BASE_ESTIMATES, rtol=1e-6)
    np.testing.assert_allclose(np.sqrt(np.diag(fit.cov)), BASE_ERRORS, rtol=1e-6)
    np.testing.assert_allclose(summary.upper, np.add(BASE_ESTIMATES, 1.959964 * np.array(BASE_ERRORS)), rtol=1e-6)
    assert summary.p["x"] == pytest.approx(0.021473, rel=1e-3)
    assert [fit.aic, fit.bic] == pytest.approx([6 - 2 * BASE_LOGLIK, 3 * np.log(12) - 2 * BASE_LOGLIK])


@pytest.mark.parametrize(
    ("options", "slope"),
    [
        ({"link": "probit"}, 0.3452143),
        ({"link": "cloglog"}, 0.3993365),
        ({"link": "loglog"}, 0.3921228),
        ({"link": "cauchit"}, 0.4679811),
        ({"link": "cloglog", "levels": [3, 2, 1]}, -0.3921228),
        ({"family": "sequential"}, 0.50982),
    ],
    ids=str,
)
def test_links_and_families(options, slope):
    assert jo.Model("y ~ x", DOZEN, **options).fit("mle").summary().estimate["x"] == pytest.approx(slope, abs=5e-6)


@pytest.mark.parametrize("link", oracle.NOISE)
def test_separation_is_named(link):
    with pytest.raises(jo.FitError, match="separation: 'x' predicts"):
        jo.Model("y ~ x", DOZEN.assign(y=sorted(DOZEN.y)), link=link).fit("mle")
    with pytest.raises(jo.FitError, match="separation: 'z' predicts"):
        jo.Model("y ~ z", DOZEN.assign(z=DOZEN.x >= 11), link=link).fit("mle")


def test_only_the_separating_terms_are_named_among_many_rows():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=5000), "y": rng.integers(4, size=5000), "a": 0, "b": 0})
    data.loc[:2, ["y", "a"]], data.loc[3:4, ["y", "b"]] = (3, 1), (0, 1)
    with pytest.raises(jo.FitError, match="separation: 'a', 'b' predicts"):
        jo.Model("y ~ a + x + b", data).fit("mle")


def test_a_sampler_warns_of_separation_and_stays_finite():
    with pytest.warns(jo.FitWarning, match="separation: 'x'"):
        fit = jo.Model("y ~ x", DOZEN.assign(y=sorted(DOZEN.y))).fit()
    assert fit.summary().lower["x"] > 0


def test_data_that_only_looks_separated_fits():
    near = DOZEN.assign(y=[1, 2, 1, 2, 1, 2, 2, 1, 3, 3, 3, 3])
    assert jo.Model("y ~ x", near).fit("mle").params.coef == pytest.approx(0.6101488)
    assert jo.Model("y ~ z", DOZEN.assign(z=DOZEN.x.isin([3, 6]))).fit("mle").params.coef == pytest.approx(-0.2435461)


def test_a_stage_that_one_group_never_reaches_is_named():
    data = pd.DataFrame({"g": ["a", "b"], "low": [5, 4], "mid": [3, 0], "high": [2, 0]})
    with pytest.raises(jo.FitError, match=r"g\[T.b\]"):
        jo.Model("counts(low, mid, high) ~ g", data, family="sequential", nonparallel=True).fit("mle")


def test_the_iteration_limit_is_an_error():
    with pytest.raises(jo.FitError, match="max_iterations"):
        jo.Model("y ~ x", DOZEN).fit("mle", max_iterations=2)


def test_curves_that_would_cross_in_the_data_stop_at_the_boundary():
    counts = np.array([[4, 6, 1], [3, 1, 3], [2, 0, 5]])
    data = pd.DataFrame(counts, columns=list("abc")).assign(x=[0, 1, 2])
    with pytest.warns(jo.FitWarning, match="boundary"):
        fit = jo.Model("counts(a, b, c) ~ x", data, nonparallel=True).fit("mle")

    def loss(p):
        """With the two curves tied together at x = 2."""
        probs = oracle.level_probs(p[0] + np.outer(p[1:], [2, 1, 0]), "cumulative", "logit").T
        return -counts[counts > 0] @ np.log(probs[counts > 0])

    tied = optimize.minimize(loss, [0, -0.5, 0.5], method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-12})
    assert fit.loglik == pytest.approx(-tied.fun, abs=1e-6)
    assert (fit.predict_proba() >= 0).all(axis=None)


def test_priors_are_used_only_when_asked_for():
    model = jo.Model("y ~ x", DOZEN, priors={"coef": jo.priors.Normal(0, 0.1)})
    with pytest.warns(jo.FitWarning, match="penalized=True"):
        unasked = model.fit("mle")
    for plain in (unasked, model.fit("mle", penalized=False)):
        np.testing.assert_allclose(plain.params.flatten(), BASE_ESTIMATES, rtol=1e-6)

    def loss(p):
        probs = oracle.level_probs(p[:2, None] - p[2] * DOZEN.x.to_numpy(), "cumulative", "logit")
        return 50 * p[2] ** 2 - np.log(np.choose(DOZEN.y - 1, probs)).sum()

    fit = model.fit("mle", penalized=True)
    np.testing.assert_allclose(fit.params.flatten(), optimize.minimize(loss, [0, 1, 0]).x, atol=1e-4)
    assert "penalized" in str(fit)
    assert fit.bootstrap(50).summary().sd["x"] < 0.1, "the refits are penalized too"
    for call in (lambda: fit.aic, fit.drop_terms, lambda: jo.lr_test(fit, plain)):
        with pytest.raises(jo.InputError, match="penalized=False"):
            call()


@pytest.mark.parametrize("far", [1e4, 1e9, 1e12])
def test_a_far_value_that_agrees_with_the_rest_changes_nothing(far):
    fit = jo.Model("y ~ x", pd.concat([DOZEN, DOZEN.tail(1).assign(x=far)])).fit("mle")
    np.testing.assert_allclose(fit.summary()[["estimate", "sd"]].T, [BASE_ESTIMATES, BASE_ERRORS], rtol=1e-5)
