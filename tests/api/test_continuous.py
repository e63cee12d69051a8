"""A continuous response: against R's `orm`, closed forms, and the dense route that models with few levels take."""

import json
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit, ndtri, polygamma, psi

import jaxord as jo
from jaxord.core import many_levels
from jaxord.distributions.gamma import draw_gamma
from jaxord.inference.derivatives import expand_likelihood
from jaxord.inference.knots import KnotPosterior
from jaxord.runtime import programs
from jaxord.uncertainty.propagation import Asymptotic

ORM = json.loads((Path(__file__).parents[1] / "reference" / "orm.json").read_text())
ROW = {"x": 0.5, "g": "b"}
slow = pytest.mark.slow


def even(rows=2400, decimals=4):
    """The data of tests/reference/orm.R."""
    u = np.outer(np.sqrt([2, 3, 5]), np.arange(1, rows + 1)) % 1
    x, g = ndtri(u[0]), np.array(list("abc"))[(3 * u[1]).astype(int)]
    return pd.DataFrame({"x": x, "g": g, "y": np.exp((1.5 * x + (g == "b") + logit(u[2])) / 4).round(decimals)})


@pytest.fixture(scope="module")
def fit():
    return jo.Model("y ~ x + g", even()).fit("mle")


@pytest.fixture(scope="module")
def dense(fit):
    """The same estimate, with the whole inverse of the dense Hessian."""
    with jax.enable_x64(True):
        hessian = jax.jit(expand_likelihood)(fit.frame.problem, fit.uncertainty.flat).hessian
    root = np.linalg.inv(np.linalg.cholesky(-np.asarray(hessian))).T
    return replace(fit, uncertainty=Asymptotic(fit.uncertainty.flat, root))


@pytest.fixture
def by_dense_route(monkeypatch):
    def call(function):
        with monkeypatch.context() as patch:
            patch.setattr(many_levels, "MANY_LEVELS", many_levels.MAX_DENSE_LEVELS)
            programs.forget_all()
            result = function()
        programs.forget_all()
        return result

    return call


@pytest.mark.parametrize("link", ["logit", pytest.param("probit", marks=slow)])
def test_mle_matches_orm(link):
    fit, expected = jo.Model("y ~ x + g", even(), link=link).fit("mle"), ORM[link]
    table = fit.summary(thresholds=True).iloc[expected["positions"]]
    assert len(fit.frame.levels) == expected["levels"] > many_levels.MAX_DENSE_LEVELS
    assert fit.loglik == pytest.approx(expected["loglik"], abs=1e-6)
    np.testing.assert_allclose(table.estimate, expected["estimate"], atol=1e-6)
    np.testing.assert_allclose(table.sd, expected["sd"], rtol=1e-5)


def test_the_summary_leads_with_the_coefficients(fit):
    assert list(fit.summary().index) == list(fit.cov.index) == ["x", "g[T.b]", "g[T.c]"]
    pd.testing.assert_frame_equal(fit.summary(), fit.summary(thresholds=True).tail(3))
    np.testing.assert_allclose(np.diag(fit.cov), fit.summary().sd ** 2)
    assert "summary(thresholds=True)" in repr(fit)
    assert "threshold[" not in repr(fit)


RESULTS = {
    "summary": lambda fit: fit.summary(thresholds=True),
    "probability": lambda fit: fit.predict(ROW),
    "mean": lambda fit: fit.predict(ROW, "mean"),
    "win probability": lambda fit: fit.contrast("g", ["a", "b"], "win_probability", at={"x": 0.5}),
    "derive": lambda fit: fit.derive(lambda p: {"far": p.thresholds[1500] - p.thresholds[200] * p["x"], "x": p["x"]}),
    "odds": lambda fit: fit.predict(ROW, "odds"),
    "quantile": lambda fit: fit.predict(ROW, "quantile", q=[0.1, 0.5]),
    "latent": lambda fit: fit.predict(ROW, "latent"),
    "odds ratios": lambda fit: fit.odds_ratios(),
    "odds ratio": lambda fit: fit.contrast("g", ["a", "b"], at={"x": 0.5}),
    "risk ratio": lambda fit: fit.contrast("g", ["a", "b"], "risk_ratio", at={"x": 0.5}),
    "by level": lambda fit: fit.contrast("g", ["a", "b"], "probability_difference", at={"x": 0.5}),
    "mean difference": lambda fit: fit.contrast("g", ["a", "b"], "mean_difference", at={"x": 0.5}),
    "slopes": lambda fit: fit.slopes("x", at=ROW),
}


@pytest.mark.parametrize("name", [pytest.param(name, marks=[slow] * (j > 4)) for j, name in enumerate(RESULTS)])
def test_errors_are_those_of_the_dense_covariance(name, fit, dense):
    ours, theirs = (RESULTS[name](each).filter(regex="estimate|sd") for each in (fit, dense))
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-6, atol=1e-12)


def test_a_saved_fit_keeps_its_errors(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(jo.load(tmp_path / "fit.nc").predict(ROW, "mean"), fit.predict(ROW, "mean"))


def test_a_residual_lies_within_its_levels_slice(fit):
    problem, params = fit.frame.problem, fit.params
    cuts, eta = np.r_[-np.inf, params.thresholds, np.inf], problem.X @ params.coef
    values = fit.residuals().to_numpy() + eta
    assert ((cuts[problem.y] < values) & (values < cuts[problem.y + 1])).all()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda _: jo.Model("y ~ x", even(), family="sequential"), "the sequential family"),
        (lambda _: jo.Model("y ~ x", even(), nonparallel=True), "nonparallel terms"),
        (lambda _: jo.Model("y ~ x + (1 | g)", even()), "random effects"),
        (lambda _: jo.Model("y ~ x", even(), thresholds="symmetric"), "symmetric thresholds"),
        (lambda _: jo.Model("y ~ x", even().assign(w=1.5), weights=jo.Survey("w")).fit("mle"), "Survey"),
        (lambda fit: jo.Model("y ~ x", even(), levels=[-1, *fit.frame.levels]).fit(), "empty levels"),
        (lambda fit: jo.mle.fit(fit.frame.problem), "Single precision"),
        (lambda fit: jo.Model.of(fit).fit("nuts"), "nuts"),
        (lambda fit: jo.Model.of(fit).fit("albert-chib"), "albert-chib"),
        (lambda fit: jo.Model.of(fit).sample_prior(), "prior"),
        (lambda fit: jo.gibbs.sweep(fit.frame.problem, [jo.gibbs.steps.collapsed]), "sweep"),
        (lambda fit: fit.robust(), "robust"),
        (lambda fit: fit.influence(), "influence"),
        (lambda fit: fit.latent(), "latent"),
        (lambda fit: fit.test_parallel(), "test_parallel"),
        (lambda fit: fit.goodness_of_fit(), "goodness_of_fit"),
        (lambda fit: fit.bootstrap(method="simulate"), "simulation"),
        (lambda fit: jo.plots.curves(fit, "x"), "figure"),
    ],
)
def test_a_refusal_names_its_cause(call, cause, fit):
    with pytest.raises(jo.InputError, match=f"{cause}.* takes up to 2,000 levels"):
        call(fit)


def test_too_many_levels_or_too_much_work_is_refused(fit):
    with pytest.raises(jo.InputError, match="200,001 levels, and the limit is 200,000"):
        jo.Model("y ~ 1", pd.DataFrame({"y": np.arange(200_001)}))
    with pytest.raises(jo.InputError, match="each of 2,400 distinct rows"):
        fit.simulate(5000)


def test_gamma_draws_have_their_distribution(x64):
    shapes = np.array([0.05, 0.6, 1, 7.5])
    draws = np.asarray(jax.jit(draw_gamma)(jax.random.key(0), jnp.tile(shapes, 50_000))).reshape(-1, 4)
    assert (stats.kstest(stats.gamma.cdf(draws, shapes), "uniform").pvalue > 2 * stats.norm.sf(oracle.Z_LIMIT)).all()


@slow
def test_the_most_levels_without_predictors_give_the_empirical_distribution():
    count = 200_000
    table = jo.Model("y ~ 1", pd.DataFrame({"y": np.arange(count) / 7})).fit("mle").summary()
    shares = np.arange(1, count) / count
    np.testing.assert_allclose(table.estimate, logit(shares), atol=1e-7)
    np.testing.assert_allclose(table.sd, (count * shares * (1 - shares)) ** -0.5, rtol=1e-5)


@slow
def test_the_most_levels_recover_the_coefficients():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200_000)
    table = jo.Model("y ~ x", pd.DataFrame({"x": x, "y": 3 * x + rng.logistic(size=len(x))})).fit("mle").summary()
    assert abs(table.estimate["x"] - 3) < oracle.Z_LIMIT * table.sd["x"]


@slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"link": "cloglog"},
        {"link": "cauchit"},
        {"scale": "x", "weights": "w"},
        {"priors": {"thresholds": jo.priors.Dirichlet(2), "coef": jo.priors.Normal(0, 0.3)}},
        {"priors": {"thresholds": jo.priors.Normal(0, 3)}},
    ],
    ids=str,
)
def test_mle_agrees_with_the_dense_route(options, by_dense_route):
    def results():
        model = jo.Model("y ~ x + g", even(400, 3).assign(w=1 + np.arange(400) % 3), **options)
        fit = model.fit("mle", penalized="priors" in options)
        others = [] if options else [fit.robust().cov, fit.profile(["x", fit.frame.names[9]]), fit.drop_terms()]
        return [fit.summary(thresholds=True).estimate, fit.cov, fit.loglik, *others]

    for ours, theirs in zip(results(), by_dense_route(results), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-8)


@slow
def test_refits_agree_with_the_wald_errors(fit):
    wald, replicates = fit.summary(), 200
    np.testing.assert_allclose(fit.profile()[["lower", "upper"]], wald[["lower", "upper"]], atol=0.05 * wald.sd.min())
    assert fit.drop_terms().loglik["g"] == pytest.approx(jo.Model("y ~ x", even()).fit("mle").loglik)
    resampled = fit.bootstrap(replicates)
    assert resampled.failed == 0
    assert (np.abs(np.log(resampled.summary().sd / wald.sd)) < oracle.Z_LIMIT / np.sqrt(2 * replicates)).all()


@slow
def test_separation_is_named():
    data = even()
    with pytest.raises(jo.FitError, match="separation: 'top'"):
        jo.Model("y ~ x + top", data.assign(top=1.0 * (data.y > 3))).fit("mle")


@slow
def test_a_traced_empty_level_is_a_failure(fit, x64):
    problem = fit.frame.problem
    solution = jax.jit(jo.mle.fit)(problem.with_rows(weights=1.0 * (problem.y != 1000)))
    assert not solution.converged


@slow
@pytest.mark.parametrize("link", ["logit", "probit"])
def test_gibbs_agrees_with_the_dense_route(link, by_dense_route, x64):
    model = jo.Model("y ~ x + g", even(400, 3), link=link)
    assert isinstance(jo.gibbs.blocked(model.problem).posterior, KnotPosterior)
    assert jo.agreement(model.fit(), by_dense_route(model.fit)).agrees.all()


@slow
def test_without_predictors_gibbs_gives_the_dirichlet_posterior():
    counts = 1 + np.arange(3000) % 3
    data = pd.DataFrame({"y": np.arange(3000), "n": counts})
    draws = jo.Model("y ~ 1", data, weights="n", priors={"thresholds": jo.priors.Dirichlet(0.5)}).fit().params
    shapes, shares = counts + 0.5, np.diff(expit(draws.thresholds), prepend=0, append=1)
    for k in (0, 1, 50, 1500, 2997, 2998):
        below, above = shapes[: k + 1].sum(), shapes[k + 1 :].sum()
        deviations = draws.thresholds[..., k] - psi(below) + psi(above)
        oracle.assert_mean(deviations, 0)
        oracle.assert_mean(deviations**2, polygamma(1, below) + polygamma(1, above))
        oracle.assert_mean(np.log(shares[..., k]), psi(shapes[k]) - psi(shapes.sum()))


@slow
def test_gibbs_takes_20_000_levels_and_its_default_prior_stays_weak():
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    model = jo.Model("y ~ x", pd.DataFrame({"x": x, "y": 3 * x + rng.logistic(size=len(x))}))
    posterior, best = (model.fit(method).summary().loc["x"] for method in ("gibbs", "mle"))
    # The prior may move the estimate by a tenth of its error.
    assert abs(posterior.estimate - best.estimate) < best.sd * (0.1 + oracle.Z_LIMIT / np.sqrt(posterior.ess_bulk))
    assert abs(np.log(posterior.sd / best.sd)) < oracle.Z_LIMIT / np.sqrt(2 * posterior.ess_bulk)


@slow
def test_a_samplers_results(tmp_path):
    fit = jo.Model("y ~ x + g", even()).fit()
    problem, params = fit.frame.problem, fit.params
    cuts = np.pad(params.thresholds, [(0, 0), (0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
    eta = params.coef @ problem.X.T
    likelihoods = expit(cuts[..., problem.y + 1] - eta) - expit(cuts[..., problem.y] - eta)
    # A level that only one row has is all but impossible without that row.
    with pytest.warns(UserWarning, match="LOO is unreliable"):
        np.testing.assert_allclose(fit.loo().pointwise.cpo, 1 / (1 / likelihoods).mean((0, 1)), rtol=1e-4)
    means = np.diff(expit(cuts - (params.coef @ [0.5, 1, 0])[..., None])) @ np.array(fit.frame.levels)
    assert fit.predict(ROW, "mean").estimate.item() == pytest.approx(means.mean())
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(jo.load(tmp_path / "fit.nc").summary(), fit.summary())


def test_simulated_errors_of_distant_thresholds_have_the_dense_covariance(fit, dense):
    cuts, kept = fit.frame.problem.num_levels - 1, [3, 600, 900, 2000]
    errors = fit.uncertainty.simulated_errors(fit.uncertainty.points.T[:cuts], 4000)[kept]
    root = dense.uncertainty.root[kept]
    for j, k in zip(*np.triu_indices(len(kept)), strict=True):
        oracle.assert_mean((errors[j] * errors[k])[None], root[j] @ root[k])
