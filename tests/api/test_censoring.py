"""Responses written as interval(lowest, highest), against R, Kaplan-Meier and SciPy."""

import itertools

import numpy as np
import oracle
import pandas as pd
import pytest
from samples import reference_data, reference_json
from scipy import optimize, special, stats

import jaxord as jo

R = reference_json("ranges.json")
FORMULA = "interval(lowest, highest) ~ x"
slow = pytest.mark.slow


def veterans():
    data = reference_data("veteran.csv")
    return data.assign(lowest=data.time + 0.5 * (1 - data.status), highest=data.time.where(data.status == 1))


def coarse(rows=400, family="cumulative", link="logit", seed=0, bend=0.0, sd=0.0):
    """Levels 0 to 4. Each row can tell only some neighbours apart, and those with a large x the fewest."""
    rng = np.random.default_rng(seed)
    x, site = rng.normal(size=rows), np.arange(rows) % 20
    cuts = np.array([-1.5, -0.5, 0.4, 1.4]) * (1 if family == "cumulative" else 0.4)
    eta = 0.7 * x + bend * x * x + sd * rng.normal(size=20)[site]
    y = (oracle.level_probs(cuts[:, None] - eta, family, link).cumsum(0)[:-1] < rng.random(rows)).sum(0)
    cell = np.pad((rng.random((rows, 4)) < np.where(x > 0, 0.6, 0.85)[:, None]).cumsum(1), [(0, 0), (1, 0)])
    same = cell == cell[np.arange(rows), y][:, None]
    lowest, highest = same.argmax(1), 4 - same[:, ::-1].argmax(1)
    return pd.DataFrame({"x": x, "site": site, "y": y, "lowest": lowest, "highest": highest})


def row_probs(flat, data, family="cumulative", link="logit"):
    probs = oracle.level_probs(flat[:-1, None] - flat[-1] * data.x.to_numpy(), family, link)
    return oracle.range_probs(probs, data.lowest.to_numpy(), data.highest.to_numpy())


@pytest.mark.parametrize("link", ["logit", pytest.param("probit", marks=slow), pytest.param("cloglog", marks=slow)])
def test_survival_times_match_orm(link):
    fit, expected = (
        jo.Model("interval(lowest, highest) ~ trt + karno", veterans(), link=link).fit("mle"),
        R["orm"][link],
    )
    assert fit.loglik == pytest.approx(expected["loglik"], abs=1e-6)
    np.testing.assert_allclose(fit.summary().estimate, expected["estimate"], atol=1e-5)
    np.testing.assert_allclose(fit.summary().sd, expected["sd"], 1e-5)


@pytest.mark.parametrize("family", ["cumulative", *(pytest.param(f, marks=slow) for f in oracle.FAMILIES[1:])])
def test_without_predictors_it_is_kaplan_meier_with_greenwoods_errors(family):
    model, curve = jo.Model("interval(lowest, highest) ~ 1", veterans(), family=family), R["kaplan_meier"]
    assert model.levels == curve["time"]
    assert model.at_risk().at_risk.tolist() == curve["at_risk"][:-1]
    np.testing.assert_allclose(1 - model.counts().iloc[0].cumsum() / 137, curve["survival"], atol=1e-8)
    below = model.fit("mle").predict(veterans().head(1), kind="cumulative")
    np.testing.assert_allclose(1 - below.estimate, curve["survival"][:-1], atol=1e-7)
    np.testing.assert_allclose(below.sd, curve["sd"][:-1], 1e-5)


@pytest.mark.parametrize("family", ["cumulative", *(pytest.param(f, marks=slow) for f in oracle.FAMILIES[1:])])
def test_two_sided_ranges_match_a_general_optimiser(family):
    data = coarse(family=family)
    summary = jo.Model(FORMULA, data, family=family).fit("mle").summary()

    def loss(flat):
        return -np.log(row_probs(flat, data, family).clip(1e-300)).sum()

    best, steps = optimize.minimize(loss, [-1.0, -0.4, 0.4, 1, 0], method="SLSQP", tol=1e-13).x, 1e-4 * np.eye(5)
    corners = [
        [loss(best + a + b) - loss(best + a - b) - loss(best - a + b) + loss(best - a - b) for a in steps]
        for b in steps
    ]
    np.testing.assert_allclose(summary.estimate, best, atol=1e-5)
    np.testing.assert_allclose(summary.sd, np.sqrt(np.diag(np.linalg.inv(corners)) * 4e-8), 1e-4)


@pytest.mark.parametrize("family", [pytest.param(family, marks=slow) for family in oracle.FAMILIES])
@pytest.mark.parametrize(("units", "shares"), [(1, [0.5, 0, 0.5]), (30, [0.25, 0.5, 0.25])])
def test_a_level_seen_only_within_ranges_may_get_no_probability(family, units, shares):
    """The likelihood is p^10 (1 - p)^units on each side, so p is 10 / (10 + units) unless that is over a half."""
    data = pd.DataFrame({"lowest": [1, 3, 1, 2], "highest": [1, 3, 2, 3], "n": [10, 10, units, units]})
    model = jo.Model("interval(lowest, highest) ~ 1", data, family=family, weights="n")
    if shares[1]:
        fit = model.fit("mle")
    else:
        with pytest.warns(jo.FitWarning, match="Level 2 is seen only within ranges"):
            fit = model.fit("mle")
    np.testing.assert_allclose(fit.predict(data.head(1)).estimate, shares, atol=1e-5)


@slow
@pytest.mark.parametrize(
    ("family", "method"),
    [*itertools.product(oracle.FAMILIES[:2], ["gibbs", "albert-chib", "nuts"]), ("adjacent", "gibbs")],
)
def test_samplers_match_quadrature(family, method):
    data = pd.DataFrame(
        {"lowest": [0, 1, 2, 0, 1, 0] * 3, "highest": [0, 1, 2, 1, 2, 2] * 3, "x": np.sin(np.arange(18))}
    )
    priors = {"coef": jo.priors.Normal(0, 1), "thresholds": jo.priors.Normal(0, 2)}
    fit = jo.Model(FORMULA, data, family=family, link="probit", priors=priors).fit(method, draws=4000)

    def log_density(flat):
        probs = oracle.level_probs(flat[:2, :, None] - flat[2, :, None] * data.x.to_numpy(), family, "probit")
        rows = np.log(oracle.range_probs(probs, data.lowest.to_numpy(), data.highest.to_numpy())).sum(1)
        return rows - (flat[0] ** 2 + flat[1] ** 2) / 8 - flat[2] ** 2 / 2

    points, mass = oracle.grid_posterior(log_density, 3, 61)
    for name, values in zip(fit.draws, points, strict=True):
        oracle.assert_matches(oracle.chains_of(fit, name), oracle.describe(values, mass), name)


@slow
def test_loo_scores_each_range():
    """So many rows and draws that they are interpolated."""
    data = coarse(6000)
    fit = jo.Model(FORMULA, data).fit()
    probs = np.array([row_probs(flat, data.head(200)) for flat in fit.draws.to_numpy()])
    np.testing.assert_allclose(fit.loo().pointwise.cpo[:200], 1 / (1 / probs).mean(0), 1e-4)


@slow
@pytest.mark.parametrize("family", oracle.FAMILIES[:2])
def test_declared_levels_without_an_event_leave_kaplan_meier_as_it_is(family):
    data = pd.DataFrame({"lowest": [1, 2, 3, 3, 5, 6], "highest": [1, np.nan, 3, np.nan, 5, np.nan]})
    with pytest.warns(jo.FitWarning, match="Level 2, 4 is seen only within ranges"):
        fit = jo.Model("interval(lowest, highest) ~ 1", data, family=family, levels=range(1, 7)).fit("mle")
    np.testing.assert_allclose(fit.predict(data.head(1)).estimate, np.array([3, 0, 5, 0, 5, 5]) / 18, atol=1e-5)


def test_a_residual_lies_in_its_range_and_is_normal():
    data = coarse()
    fit = jo.Model(FORMULA, data).fit("mle")
    residuals, flat = fit.residuals("quantile"), fit.summary().estimate.to_numpy()
    edges = np.pad(flat[:4], 1, constant_values=(-np.inf, np.inf))
    latent = special.logit(special.ndtr(residuals)) + flat[4] * data.x.to_numpy()
    assert ((edges[data.lowest] <= latent) & (latent <= edges[data.highest + 1])).all()
    assert stats.kstest(residuals, "norm").pvalue > 1e-4


@slow
@pytest.mark.parametrize("sd", [0.0, 1.0])
def test_goodness_of_fit_keeps_its_size_and_finds_a_curve(sd, report):
    def p(seed, bend):
        data = coarse(1000 if bend else 400, seed=seed, bend=bend, sd=sd)
        return (
            jo.Model(FORMULA + " + (1 | site)" * bool(sd), data).fit("mle").goodness_of_fit(replicates=200, seed=seed).p
        )

    right, wrong = np.array([p(seed, 0) for seed in range(200)]), np.array([p(seed, 0.5) for seed in range(20)])
    report(f"size {np.mean(right <= 0.05):.3f}, mean p {right.mean():.2f}, power {np.mean(wrong <= 0.05):.2f}")
    assert stats.binomtest(int((right <= 0.05).sum()), 200, 0.05).pvalue > 1e-3
    assert np.mean(wrong <= 0.05) > 0.5


@slow
@pytest.mark.parametrize("method", ["resample", "simulate"])
def test_a_bootstrap_allows_for_what_the_ranges_hide(method):
    """Nine rows in ten say only which side of the middle they are on, so complete data would be far more precise."""
    data = coarse(2000)
    blurred = np.arange(2000) % 10 > 0
    data["lowest"] = np.where(blurred, np.where(data.y > 1, 2, 0), data.y)
    data["highest"] = np.where(blurred, np.where(data.y > 1, 4, 1), data.y)
    fit = jo.Model(FORMULA, data).fit("mle")
    ratios = fit.bootstrap(1000, method=method).summary().sd / fit.summary().sd
    assert np.abs(np.log(ratios)).max() < oracle.Z_LIMIT / np.sqrt(2 * 1000)


@slow
@pytest.mark.parametrize("rows", [900, 4000])
def test_many_levels_with_open_ranges(rows):
    """The tridiagonal Hessian and the knots, against the plain likelihood's own derivatives."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    time, limit = np.exp(x + rng.logistic(size=rows)), np.exp(2 + rng.logistic(size=rows))
    lowest, highest = np.minimum(time, limit), np.where(time <= limit, time, np.nan)
    early = lowest < 0.05  # under a limit of detection
    data = pd.DataFrame({"x": x, "lowest": np.where(early & (time <= limit), np.nan, lowest)})
    model = jo.Model(FORMULA, data.assign(highest=np.where(early & (time <= limit), 0.05, highest)))
    best, sampled, problem = model.fit("mle"), model.fit(), model.problem
    estimate, error = best.summary().loc["x", ["estimate", "sd"]]
    assert abs(estimate - 1) < oracle.Z_LIMIT * error
    assert best.profile("x").upper.item() == pytest.approx(estimate + 1.96 * error, abs=0.1 * error)
    edges = np.pad(best.summary(thresholds=True).estimate[:-1], 1, constant_values=(-np.inf, np.inf))
    ends = special.expit(edges[[problem.y, problem.rows.highest + 1]] - estimate * x)
    assert best.loglik == pytest.approx(np.log(ends[1] - ends[0]).sum(), abs=1e-6)
    assert jo.agreement(best, sampled).agrees["x"]
    residuals = special.ndtr(best.residuals("quantile"))
    assert ((ends[0] - 1e-9 <= residuals) & (residuals <= ends[1] + 1e-9)).all()


def test_ranges_of_one_level_are_a_plain_response():
    data = coarse()
    assert jo.Model("interval(y, y) ~ x", data).problem.rows.highest is None


@pytest.mark.parametrize("kind", ["float", "infinite", "nullable", "text", "ordered"])
def test_every_way_to_write_the_ends(kind, tmp_path):
    data, labels = coarse(), ["least", "mild", "fair", "bad", "worst"]
    data, expected = data[data.highest - data.lowest < 4], jo.Model(FORMULA, data[data.highest - data.lowest < 4])
    ends = {"lowest": data.lowest.where(data.lowest > 0), "highest": data.highest.where(data.highest < 4)}
    convert = {
        "float": lambda end: end,
        "infinite": lambda end: end.fillna(np.inf if end.name == "highest" else -np.inf),
        "nullable": lambda end: end.astype("Int64"),
        "text": lambda end: end.map(dict(enumerate("abcde"))),
        "ordered": lambda end: pd.Categorical(end.map(dict(enumerate(labels))), labels, True),
    }[kind]
    written = data.assign(**{name: convert(end) for name, end in ends.items()})
    fit = jo.Model(FORMULA, written, levels=list("abcde") if kind == "text" else None).fit("mle")
    fit.save(tmp_path / "fit.nc")
    assert fit.loglik == expected.fit("mle").loglik == jo.Model.of(jo.load(tmp_path / "fit.nc")).fit("mle").loglik


@pytest.mark.parametrize(
    ("lowest", "highest", "options", "message"),
    [
        (3, 2, {}, "upside down in row 3"),
        (np.inf, np.nan, {}, "upside down in row 3"),
        (np.nan, np.nan, {}, "open at both ends in row 3"),
        (1.2, 1.8, {"levels": [1, 2, 3]}, "holds none of the levels"),
        ("b", "c", {}, "no known order"),
    ],
)
def test_a_wrong_range_is_refused(lowest, highest, options, message):
    data = pd.DataFrame({"lowest": [1, 2, 3, lowest], "highest": [1, 2, 3, highest], "x": [1, 3, 2, 4]})
    with pytest.raises(jo.InputError, match=message):
        jo.Model(FORMULA, data, **options)


def test_other_refusals():
    data = pd.DataFrame({"lowest": [1, 2, 3, np.nan], "highest": [1, 2, np.nan, np.nan], "x": [1, 3, 2, 4]})
    assert jo.Model(FORMULA, data, missing="drop").frame.dropped == 1
    with pytest.raises(jo.InputError, match="two columns"):
        jo.Model("interval(lowest) ~ x", data)
    with pytest.raises(jo.InputError, match="known to be at level 3"):
        jo.Model(FORMULA, data, missing="drop", levels=[1, 2, 3, 4]).fit("mle")
    with pytest.raises(jo.InputError, match="may be at the level"):
        jo.Model(FORMULA, data.head(3).assign(highest=np.nan))
    with pytest.raises(jo.InputError, match="not to the same data"):
        jo.compare({"a": jo.Model(FORMULA, coarse()).fit("mle"), "b": jo.Model("lowest ~ x", coarse()).fit("mle")})


@slow
def test_separation_is_judged_by_the_ranges():
    data = pd.DataFrame({"lowest": [1, 1, 2, 1, 2, 3, 3], "highest": [1, 1, 2, 3, 3, 3, 3], "x": [1, 2, 3, 9, 4, 5, 6]})
    with pytest.raises(jo.FitError, match="separation: 'x'"):
        jo.Model(FORMULA, data).fit("mle")
