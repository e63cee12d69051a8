"""The defaults are weak, and do not depend on how a predictor is written."""

import jax
import numpy as np
import oracle
import pandas as pd
import pytest
from samples import DOZEN
from scipy import stats

import jaxord as jo
from jaxord.core.priors import NestedDirichlet
from jaxord.runtime.tracing import evolve


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("link", "levels", "slope", "options"),
    [
        ("probit", 5, 2.5, {}),
        slow("logit", 4, 4, {}),
        slow("probit", 500, 1.5, {}),
        slow("logit", 500, 3, {}),
        slow("logit", 500, 2, {"scale": "g"}),
        slow("logit", 500, 2, {"thresholds": "equidistant"}),
        slow("logit", 100, 2, {"family": "sequential"}),
        slow("probit", 15, 3, {"family": "sequential"}),
        slow("probit", 60, 1, {"family": "sequential"}),
        slow("logit", 100, 2, {"family": "adjacent"}),
        slow("probit", 5, 2.5, {"scale": "g", "thresholds": "symmetric"}),
        slow("logit", 5, 3, {"family": "adjacent"}),
        slow("probit", 7, 2, {"family": "sequential", "thresholds": "equidistant"}),
    ],
    ids=str,
)
@pytest.mark.slow
def test_posterior_mean_slopes_stay_near_maximum_likelihood(link, levels, slope, options, report):
    rng, rows = np.random.default_rng(0), max(levels, 300)
    x, g = rng.normal(size=rows), rng.integers(2, size=rows)
    noise = (rng.normal if link == "probit" else rng.logistic)(size=rows) * (1 + g * ("scale" in options))
    data = {"x": x, "g": g, "y": pd.qcut(slope * x + g + noise, levels, labels=False)}
    model = jo.Model("y ~ x + g", data, link=link, **options)
    posterior, best = (model.fit(method).summary().iloc[levels - 1 :] for method in ("gibbs", "mle"))
    shift = ((posterior.estimate - best.estimate) / posterior.sd).abs().max()
    report(f"{shift:.2f} SD")
    assert shift < 0.35


@pytest.mark.parametrize(
    ("formula", "factor", "shift"),
    [("y ~ x * g", 1, 2010), ("y ~ x * g", 1e4, 0), ("y ~ x * g", 1e-6, 0), ("y ~ x + g", 1, 1.7e9)],
)
@pytest.mark.slow
def test_predictions_do_not_depend_on_units_or_origin(formula, factor, shift):
    data = pd.concat([DOZEN, DOZEN.assign(g=list("ba") * 6)])
    changed = jo.Model(formula, data.assign(x=data.x * factor + shift)).fit().predict_proba()
    np.testing.assert_allclose(changed, jo.Model(formula, data).fit().predict_proba(), atol=1e-5)


def test_flat_priors_are_refused_where_the_posterior_would_be_improper():
    with pytest.raises(jo.InputError, match=r"level 4.*improper"):
        jo.Model("y ~ x", DOZEN, levels=[1, 2, 3, 4], priors={"thresholds": jo.priors.Flat()}).fit()
    with pytest.raises(jo.FitError, match=r"separation.*improper"):
        jo.Model("y ~ x", DOZEN.assign(y=sorted(DOZEN.y)), priors={"coef": jo.priors.Flat()}).fit()


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"z": jo.priors.Normal()}, "no 'z'"),
        ({"coef": jo.priors.Dirichlet()}, "cannot be the prior"),
        ({"coef": jo.priors.Normal([0, 0], 1)}, "shape"),
        ({"x": 3}, "must be Normal"),
    ],
)
def test_a_wrong_prior_is_named(priors, message):
    with pytest.raises(jo.InputError, match=message):
        jo.Model("y ~ x", DOZEN, priors=priors)


def awkward(kind, rng, rows=300):
    return {
        "skewed": lambda: rng.lognormal(0, 2, rows),
        "very skewed, to the left": lambda: -rng.lognormal(0, 4, rows),
        "mostly zero": lambda: rng.lognormal(0, 2, rows) * (rng.random(rows) < 0.3),
        "one far value": lambda: np.append(1e7, rng.normal(size=rows - 1)),
    }[kind]()


KINDS = ["skewed", "very skewed, to the left", "mostly zero", "one far value"]


def graded(rng, eta, scale=1):
    return np.digitize(eta + scale * rng.logistic(size=len(eta)), [-1, 0, 1])


def assert_covers(tables, truth, report):
    """Against the binomial error of a right interval."""
    covered = np.mean([(table.lower < truth) & (truth < table.upper) for table in tables], 0)
    report(f"coverage {covered.round(3).tolist()}")
    assert (covered * len(tables) >= stats.binom.ppf(1e-4, len(tables), 0.95)).all()


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_intervals_cover_with_an_awkward_predictor(kind, report):
    rng, tables, shifts = np.random.default_rng(0), [], []
    for _ in range(400):
        x = awkward(kind, rng)
        model = jo.Model("y ~ x", {"x": x, "y": graded(rng, x)})
        tables.append(model.fit().summary())
        shifts.append((tables[-1].estimate - model.fit("mle").summary().estimate) / tables[-1].sd)
    assert np.abs(np.mean(shifts, 0)).max() < 0.35
    assert_covers(tables, [-1, 0, 1, 1], report)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:gibbs has not converged")
@pytest.mark.parametrize("kind", ["skewed", "mostly zero"])
@pytest.mark.parametrize("part", ["scale", "random slope"])
def test_so_they_do_for_a_scale_term_and_a_random_slope(part, kind, report):
    rng, tables, g = np.random.default_rng(0), [], np.arange(600) % 50
    for _ in range(40):
        x, z = awkward(kind, rng, 600), rng.normal(size=600)
        if part == "scale":
            x = x.clip(max=100)
            model, truth = (
                jo.Model("y ~ z", {"x": x, "z": z, "y": graded(rng, 2 * z, np.exp(x / 4))}, scale="x"),
                [2, 0.25],
            )
        else:
            y = graded(rng, x * rng.normal(1, 0.7, 50)[g])
            model, truth = jo.Model("y ~ x + (0 + x | g)", {"x": x, "g": g, "y": y}), [1, 0.7]
        tables.append(model.fit(draws=500).summary())
    assert_covers(tables, [-1, 0, 1, *truth], report)


def test_the_array_layer_has_the_same_prior(x64):
    rng = np.random.default_rng(0)
    x = awkward("skewed", rng)
    y = graded(rng, x)
    params, _ = jo.gibbs.run(jax.random.key(0), jo.gibbs.blocked(jo.core.Problem(x[:, None], y, 4)))
    np.testing.assert_allclose(params.coef, jo.Model("y ~ x", {"x": x, "y": y}).fit().params.coef, rtol=1e-6)


def test_a_skewed_predictors_origin_and_a_reference_level_do_not_matter():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": awkward("skewed", rng), "g": rng.choice(list("ab"), 300, p=[0.2, 0.8])})
    data["y"] = graded(rng, data.x)
    first, second = (
        jo.Model("y ~ x * g", each).problem for each in (data, data.assign(x=2010 - 3 * data.x, g=data.g == "a"))
    )
    assert first.rows.typical.min() < 1e-3
    np.testing.assert_allclose(first.rows.typical, second.rows.typical, rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "levels"), [(60, 101), (100, 400)])
def test_empty_levels_of_a_long_scale_leave_the_slope_alone(rows, levels, report):
    rng, shifts = np.random.default_rng(0), []
    for _ in range(4):
        x = rng.normal(size=rows)
        y = np.round(levels / 2 + levels / 12 * (1.5 * x + rng.logistic(size=rows))).clip(0, levels - 1)
        posterior = jo.Model("y ~ x", {"x": x, "y": y}, levels=range(levels)).fit().summary().loc["x"]
        best = jo.Model("y ~ x", {"x": x, "y": y}, levels=np.unique(y)).fit("mle").summary().loc["x"]
        shifts.append(abs(posterior.estimate - best.estimate) / posterior.sd)
    report(f"{max(shifts):.2f} SD")
    assert max(shifts) < 0.35


def test_empty_levels_together_have_the_prior_share_of_as_many_filled_ones():
    """Three of 12 levels are filled, each with a concentration of 5 / 12."""
    prior = jo.Model("y ~ 1", DOZEN, levels=range(12)).sample_prior()
    filled = np.diff(stats.logistic.cdf(prior.params.thresholds[..., [0, 3]] / 2.5))[..., 0]
    law = stats.beta(3 * 5 / 12, 9 * 5 / 12)
    oracle.assert_mean(filled, law.mean())
    oracle.assert_mean(filled**2, law.moment(2))


@pytest.mark.slow
def test_a_nested_dirichlet_is_conjugate():
    """The three filled levels have 3 prior units and 12 rows, and the other nine have 2 units together."""
    pooled = NestedDirichlet(
        jo.priors.Dirichlet(np.full(12, 1.0)), np.isin(range(12), [1, 2, 3], invert=True), np.array(2.0)
    )
    with jax.enable_x64(True):
        problem = jo.core.Problem(np.zeros((12, 0)), DOZEN.y.to_numpy(), 12)
        kernel = jo.gibbs.blocked(evolve(problem, priors=evolve(problem.priors, thresholds=pooled)))
        thresholds = np.asarray(jo.gibbs.run(jax.random.key(0), kernel)[0].thresholds)
    oracle.assert_mean(np.diff(stats.logistic.cdf(thresholds[..., [0, 3]]))[..., 0], (3 + 12) / (3 + 12 + 2))
