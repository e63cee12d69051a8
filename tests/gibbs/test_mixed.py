"""Samplers of mixed models against quadrature and each other, and leaving out groups against refits."""

import jax
import numpy as np
import oracle
import pandas as pd
import pytest
from samples import reference_data, reference_json
from scipy import special, stats

import jaxord as jo

NODES = np.linspace(-6, 6, 301)
WEIGHTS = stats.norm.pdf(NODES)
WEIGHTS /= WEIGHTS.sum()
slow = pytest.mark.slow


def assert_efficient(fit):
    assert fit.summary()[["ess_bulk", "ess_tail"]].min(axis=None) > 0.1 * len(fit.draws)


def assert_gibbs_agrees_with_nuts(model):
    fit, check = model.fit(draws=2500), model.fit("nuts", draws=2500, target_accept=0.97)
    assert jo.agreement(fit, check).agrees.all()
    assert_efficient(fit)


# Each row is a kind of group: its units at the two levels, and how many such groups there are.
FEW = [(5, 1, 1), (3, 3, 1), (1, 5, 1), (4, 2, 1)]
PAIRS = [(2, 0, 25), (1, 1, 20), (0, 2, 15)]
LARGE = [(50, 10, 1), (30, 30, 2), (20, 40, 1), (60, 0, 1)]
LARGE_AND_ALIKE = [(31, 29, 3), (28, 32, 3)]


@pytest.mark.parametrize(
    ("kinds", "method", "options"),
    [
        pytest.param(FEW, "gibbs", {}, marks=slow),
        pytest.param(FEW, "albert-chib", {"thin": 10}, marks=slow),
        (PAIRS, "gibbs", {}),
        pytest.param(LARGE, "gibbs", {}, marks=slow),
        (LARGE_AND_ALIKE, "gibbs", {}),
        pytest.param(FEW, "nuts", {"target_accept": 0.99}, marks=slow),
    ],
    ids=[
        "four groups",
        "four groups, textbook",
        "two rows per group",
        "large groups",
        "large and alike",
        "four groups, nuts",
    ],
)
def test_matches_quadrature(kinds, method, options):
    def log_density(point):
        threshold, sd = point[0][:, None], np.exp(point[1])[:, None]
        low, high = special.log_ndtr(threshold - sd * NODES), special.log_ndtr(sd * NODES - threshold)
        likelihood = sum(n * np.log(np.exp(a * low + b * high) @ WEIGHTS) for a, b, n in kinds)
        return likelihood + stats.norm.logpdf(point[0], 0, 2) + stats.norm.logpdf(sd[:, 0], 0, 1) + point[1]

    points, mass = oracle.grid_posterior(log_density, 2, 201)
    data = pd.DataFrame([(a, b) for a, b, n in kinds for _ in range(n)], columns=["low", "high"]).reset_index(names="g")
    priors = {"thresholds": jo.priors.Normal(0, 2), "sd": jo.priors.HalfNormal(1)}
    fit = jo.Model("counts(low, high) ~ (1 | g)", data, link="probit", priors=priors).fit(
        method, draws=10_000, **options
    )
    for name, values in zip(fit.draws, [points[0], np.exp(points[1])], strict=True):
        oracle.assert_matches(oracle.chains_of(fit, name), oracle.describe(values, mass), name)
    assert_efficient(fit)


def simulated(groups, rows, sd, seed=0):
    rng = np.random.default_rng(seed)
    g, h, x = np.repeat(range(groups), rows), rng.integers(5, size=groups * rows), rng.normal(size=groups * rows)
    latent = 0.8 * x + sd * rng.normal(size=groups)[g] + rng.normal(size=len(x))
    return pd.DataFrame({"y": np.digitize(latent, [-1, 0, 1.2]), "x": x, "g": g, "h": h, "top": g // 3})


@slow
def test_large_groups_cost_about_one_pass_a_draw(dtype):
    problem = jo.Model("y ~ x + (1 | g)", simulated(12, 200, 0.5)).problem
    params, info = jo.gibbs.run(jax.random.key(0), jo.gibbs.blocked(problem), thin_effects=7)
    assert (info.steps <= 2).all() and not info.gradients.any() and info.acceptance.mean() > 0.6
    assert params.effects[0].shape == (4, 143, 12, 1)
    assert params.coef.dtype == dtype


@slow
def test_albert_chib_agrees_on_crossed_intercepts_in_a_sequential_model():
    model = jo.Model(
        "y ~ x + (1 | g) + (1 | h)", simulated(12, 8, 1), family="sequential", link="probit", nonparallel="x"
    )
    fit, textbook = model.fit(draws=2500), model.fit("albert-chib", draws=2500, thin=20)
    assert jo.agreement(fit, textbook).agrees.all()
    mine, theirs = fit.random_effects(), textbook.random_effects()
    assert ((mine.estimate - theirs.estimate).abs() < oracle.Z_LIMIT * mine.sd * np.sqrt(2 / 1000)).all()
    assert fit.idata.posterior.effects_h.shape == (4, 2500, 5, 1)


@slow
def test_terms_that_the_data_cannot_see_keep_their_prior():
    data = simulated(6, 6, 1).assign(z=lambda d: d.x**2, n=1e-9)
    priors = {"sd": jo.priors.HalfNormal([1, 2, 3]), "corr": jo.priors.LKJ(1.5), "thresholds": jo.priors.Normal(0, 1)}
    fit = jo.Model("y ~ (x + z | g)", data, weights=jo.Counts("n"), priors=priors).fit(draws=10_000)
    exact = [stats.halfnorm(0, sd) for sd in (1, 2, 3)] + [stats.beta(2, 2, -1, 2)] * 3
    for name, prior in zip(fit.draws.columns[3:], exact, strict=True):
        summary = {"mean": prior.mean(), "sd": prior.std(), "q025": prior.ppf(0.025), "q975": prior.ppf(0.975)}
        oracle.assert_matches(oracle.chains_of(fit, name), summary, name)


@slow
@pytest.mark.parametrize(
    "case", [case for case in reference_json("cases.json") if "quadrature" in case], ids=lambda case: case["id"]
)
def test_gibbs_agrees_with_nuts_on_the_reference_models(case):
    options = {name: case[name] for name in ("family", "link", "levels")}
    assert_gibbs_agrees_with_nuts(jo.Model(case["formula"], reference_data(case["data"]), **options))


@slow
@pytest.mark.parametrize(
    ("shape", "formula", "options"),
    [
        ((4, 20, 1), "y ~ x + (1 | g)", {}),
        ((100, 2, 1.5), "y ~ x + (1 | g)", {}),
        ((60, 8, 0), "y ~ x + (1 | g)", {}),
        ((30, 10, 1), "y ~ x + (1 + x || g)", {"link": "cloglog", "nonparallel": "x"}),
        ((30, 10, 1), "y ~ x + (1 | g)", {"link": "cauchit"}),
        ((30, 10, 1), "y ~ x + (x | g)", {"link": "loglog", "family": "sequential"}),
        ((3, 100, 1), "y ~ x + (1 | g)", {}),
        ((12, 120, 0.3), "y ~ x + (x | g)", {}),
        ((10, 60, 4), "y ~ x + (1 | g)", {"link": "cloglog", "nonparallel": "x"}),
    ],
    ids=[
        "four groups",
        "two rows per group",
        "no variance",
        "nonparallel",
        "cauchit",
        "sequential slopes",
        "three large groups",
        "large groups with slopes",
        "large groups far apart",
    ],
)
def test_gibbs_agrees_with_nuts_on_hard_data(shape, formula, options):
    assert_gibbs_agrees_with_nuts(jo.Model(formula, simulated(*shape), **options))


@slow
def test_default_priors_stay_near_maximum_likelihood_under_large_effects():
    model = jo.Model("y ~ x + (1 | g)", simulated(40, 10, 3), link="probit")
    posterior, best = (model.fit(method).summary().loc["x"] for method in ("gibbs", "mle"))
    assert abs(posterior.estimate - best.estimate) < 0.35 * posterior.sd


@pytest.mark.slow
@pytest.mark.parametrize("formula", ["y ~ x + (1 | top)", "y ~ x + (1 | top/g)"])
def test_leaving_out_a_group_matches_a_refit_without_it(formula):
    data = simulated(45, 3, 0.8)
    priors = {"coef": jo.priors.Normal(0, 2), "thresholds": jo.priors.Normal(0, 3), "sd": jo.priors.HalfNormal(1)}
    fit = jo.Model(formula, data.assign(n=1), weights="n", priors=priors, link="probit").fit()
    pointwise = fit.loo(unit="top").pointwise
    nodes, weights = np.polynomial.hermite_e.hermegauss(30)
    weights /= weights.sum()

    def predictive(params, rows):
        """(chains, draws): the probability of the rows, over a grid of outer by inner effects."""
        sd = np.pad(params.sd, [(0, 0), (0, 0), (0, 1)])[..., None, None]
        inner = nodes if params.sd.shape[-1] > 1 else np.zeros(1)
        shift, total = sd[:, :, 0] * nodes[:, None] + sd[:, :, 1] * inner, 1
        ends = np.pad(params.thresholds, [(0, 0), (0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
        for _, group in rows.groupby("g"):
            t = [
                (ends[..., y : y + 2] - x * params.coef)[..., None, None] for x, y in zip(group.x, group.y, strict=True)
            ]
            given = np.prod([np.diff(special.ndtr(each - shift[:, :, None]), axis=2)[:, :, 0] for each in t], 0)
            total = total * (given @ weights if len(inner) > 1 else given[..., 0])
        return total @ weights

    for top in (0, 1, int(pointwise.pareto_k.idxmax())):
        rows = data[data.top == top]
        refit = jo.Model(formula, data.assign(n=data.top != top), weights="n", priors=priors, link="probit").fit(seed=1)
        without, inverse = predictive(refit.params, rows), 1 / predictive(fit.params, rows)
        assert pointwise.log_cpo[top] == pytest.approx(-np.log(inverse.mean()), abs=1e-3)
        noise = without / without.mean() + inverse / inverse.mean() - 2
        oracle.assert_mean(np.log(without.mean()) + noise, pointwise.elpd[top])


@pytest.mark.slow
def test_thinned_effects_are_those_of_the_same_draws(tmp_path):
    model = jo.Model("y ~ x + (1 | top)", simulated(45, 3, 0.8).assign(n=1), weights="n", link="probit")
    whole, thinned = model.fit(draws=990), model.fit(draws=990, thin_effects=7)
    thinned.save(tmp_path / "fit.nc")
    expected = whole.params.effects[0][:, ::7]
    for fit in (thinned, jo.load(tmp_path / "fit.nc")):
        assert fit.draws.equals(whole.draws)
        assert fit.contrast("x").equals(whole.contrast("x"))
        np.testing.assert_array_equal(fit.params.effects[0], expected)
        np.testing.assert_array_equal(fit.idata.thinned_effects.effects_top.sel(draw=14), expected[:, 2])
        summary, of_all = fit.random_effects(), whole.random_effects()
        np.testing.assert_allclose(summary[["estimate", "sd"]], of_all[["estimate", "sd"]])
        # A normal's 2.5% quantile from n draws has an error of 2.7 SDs over the root of n.
        off = (summary - of_all)[["lower", "upper"]].div(of_all.sd, axis=0)
        assert np.sqrt(np.square(off).mean(axis=None)) < 2.7 / expected[..., 0, 0].size ** 0.5
        np.testing.assert_allclose(fit.derive(lambda p: p.effects[0][3, 0]).estimate, expected[:, :, 3].mean())
