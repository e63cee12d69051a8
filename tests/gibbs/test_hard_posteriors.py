"""The default sampler against grid quadrature and closed forms, where the posterior is far from normal."""

import warnings

import jax
import numpy as np
import oracle
import pandas as pd
import pytest
from samples import DOZEN
from scipy import stats

import jaxord as jo

DRAWS, CHAINS = 10_000, 4


def table(x, *counts):
    cells = [(value, level, n) for value, row in zip(x, counts, strict=True) for level, n in enumerate(row)]
    return pd.DataFrame(cells, columns=["x", "y", "n"])


PLAIN = DOZEN.assign(y=DOZEN.y - 1, n=1)
CASES = {
    "a dozen rows": (PLAIN, 3, "cumulative", "logit"),
    "complete separation": (PLAIN.assign(y=sorted(PLAIN.y)), 3, "cumulative", "probit"),
    "a rare dummy that separates": (table([0, 1], [1200, 800], [0, 4]), 2, "cumulative", "logit"),
    "an empty middle level": (PLAIN.assign(y=2 * (PLAIN.y > 0)), 3, "cumulative", "logit"),
    "an empty top level": (PLAIN.assign(y=1 * (PLAIN.y > 0)), 3, "cumulative", "probit"),
    "rare levels": (table([0, 1, 2], [300, 0, 0], [200, 1, 0], [90, 1, 1]), 3, "cumulative", "cloglog"),
    "cauchit": (PLAIN, 3, "cumulative", "cauchit"),
    "sequential with an empty stage": (PLAIN.assign(y=2 * (PLAIN.y > 0)), 3, "sequential", "loglog"),
}


def fit_quietly(model, **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "There is separation|The data say nothing")
        return model.fit(draws=DRAWS, chains=CHAINS, **options)


def assert_efficient(fit):
    assert fit.summary()[["ess_bulk", "ess_tail"]].min(axis=None) > 0.15 * len(fit.draws)


def log_likelihood(data, t_at, family, link):
    total = 0
    for x, rows in data[data.n > 0].groupby("x"):
        probs = oracle.level_probs(t_at(x), family, link)
        total = total + rows.n.to_numpy() @ np.log(probs[rows.y.to_numpy()])
    return total


@pytest.mark.parametrize("case", CASES)
def test_matches_quadrature_under_the_default_priors(case):
    data, levels, family, link = CASES[case]
    mean = np.average(data.x, weights=data.n)
    slope_sd = 2.5 * oracle.iqr(link) / oracle.iqr("logit") / np.sqrt(np.cov(data.x, fweights=data.n, ddof=0))
    counts = np.bincount(data.y, data.n, levels)

    def natural(u):
        """Thresholds at x = 0 and the slope; the grid is over the cuts at a typical x."""
        cuts = np.array([u[1], u[1] + np.exp(u[2])]) if family == "cumulative" and levels == 3 else u[1:]
        return cuts + data.x.median() * (levels == 3) * u[0], u[0]

    def log_density(u):
        thresholds, slope = natural(u)
        jacobian = u[2] if family == "cumulative" and levels == 3 else 0
        prior = oracle.default_threshold_prior(thresholds - mean * slope, counts, family, link)
        prior += stats.norm.logpdf(slope, 0, slope_sd)
        return jacobian + prior + log_likelihood(data, lambda x: thresholds - x * slope, family, link)

    points, mass = oracle.grid_posterior(log_density, levels, 91 if levels == 3 else 901)
    fit = fit_quietly(jo.Model("y ~ x", data, family=family, link=link, levels=range(levels), weights="n"))
    thresholds, slope = natural(points)
    for name, values in zip(fit.draws, [*thresholds, slope], strict=True):
        oracle.assert_matches(oracle.chains_of(fit, name), oracle.describe(values, mass), name)
    assert_efficient(fit)


@pytest.mark.slow
def test_matches_quadrature_where_nonparallel_curves_would_cross():
    data = table([0, 1, 2], [4, 4, 1], [3, 1, 3], [2, 0, 5])

    def natural(u):
        """The grid is over the first cut and the log gap at each end of x, where the curves are valid."""
        left, right = np.array([u[0], u[0] + np.exp(u[1])]), np.array([u[2], u[2] + np.exp(u[3])])
        return left, (left - right) / 2

    def log_density(u):
        thresholds, slopes = natural(u)
        prior = stats.norm.logpdf(slopes, 0, 2).sum(0)
        return u[1] + u[3] + prior + log_likelihood(data, lambda x: thresholds - x * slopes, "cumulative", "logit")

    points, mass = oracle.grid_posterior(log_density, 4, 39)
    priors = {"coef": jo.priors.Normal(0, 2), "thresholds": jo.priors.Flat()}
    fit = fit_quietly(jo.Model("y ~ x", data, weights="n", nonparallel=True, priors=priors))
    for name, values in zip(fit.draws, np.concatenate(natural(points)), strict=True):
        oracle.assert_matches(oracle.chains_of(fit, name), oracle.describe(values, mass), name)
    assert_efficient(fit)
    assert (fit.predict_proba() > 0).all(axis=None)


@pytest.mark.slow
def test_hundreds_of_levels_match_the_conjugate_dirichlet():
    counts = 1 + np.arange(200) % 2
    data = pd.DataFrame({"y": np.arange(200), "n": counts})
    model = jo.Model("y ~ 1", data, weights="n", priors={"thresholds": jo.priors.Dirichlet(0.1)})
    fit = model.fit(draws=1500)
    assert fit.stats["gradients"].mean() > 0, "this should be beyond independent proposals"
    below = np.cumsum(counts + 0.1)
    for k in (0, 1, 50, 100, 198):
        beta = stats.beta(below[k], below[-1] - below[k])
        exact = {"mean": beta.mean(), "sd": beta.std(), "q025": beta.ppf(0.025), "q975": beta.ppf(0.975)}
        oracle.assert_matches(stats.logistic.cdf(fit.params.thresholds[..., k]), exact, f"cut {k}")
    assert_efficient(fit)


@pytest.mark.parametrize(
    ("method", "family", "link"),
    [("gibbs", "cumulative", "cloglog"), ("gibbs", "sequential", "logit"), ("albert-chib", "cumulative", "probit")],
)
@pytest.mark.slow
def test_an_empty_level_keeps_its_share_of_a_flat_dirichlet(method, family, link):
    data = pd.DataFrame({"y": [1, 2, 4], "n": [4, 3, 5]})
    priors = {"thresholds": jo.priors.Dirichlet(1)}
    model = jo.Model("y ~ 1", data, weights="n", levels=[1, 2, 3, 4], family=family, link=link, priors=priors)
    thresholds = model.fit(method, draws=DRAWS).params.thresholds
    probs = oracle.level_probs(np.moveaxis(thresholds, -1, 0), family, link)
    for draws, expected in zip(probs, [0.3125, 0.25, 0.0625, 0.375], strict=True):
        oracle.assert_mean(draws, expected)


def test_thresholds_that_rounding_merges_are_never_a_peak(x64):
    """A chain that reached an infinite density would stay there."""
    posterior = jo.gibbs.blocked(jo.core.Problem(np.zeros((8, 0)), np.arange(8), 8)).posterior
    positions = np.zeros((2000, 7))
    positions[:, 0], positions[:, 3] = 50 * np.random.default_rng(0).normal(size=2000), np.linspace(-12, -6, 2000)
    log_prior = np.asarray(jax.jit(jax.vmap(lambda position: posterior.log_prior(position)[0]))(positions))
    assert (log_prior < np.inf).all()
    assert np.isinf(log_prior).any() and np.isfinite(log_prior).any()
