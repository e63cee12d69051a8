"""Priors that are drawn directly, with no chain."""

import numpy as np
import oracle
import pandas as pd
import pytest
from scipy import stats

import jaxord as jo
from jaxord.gibbs import prior
from jaxord.priors import Dirichlet, MultivariateNormal, Normal

_rng = np.random.default_rng(0)
_X = _rng.normal(size=(40, 2)) @ [[3, 0.1], [0, 0.1]] + [10, -1]
DATA = pd.DataFrame({"y": np.arange(40) % 3, "a": _X[:, 0], "b": _X[:, 1]})
COV = np.array([[4, -0.9], [-0.9, 0.25]])


def assert_normal(draws, mean, cov):
    white = (draws - mean) @ np.linalg.inv(np.linalg.cholesky(cov)).T
    for i in range(len(cov)):
        oracle.assert_mean(white[..., i], 0.0)
        for j in range(i + 1):
            oracle.assert_mean(white[..., i] * white[..., j], float(i == j))


@pytest.mark.parametrize(
    ("priors", "mean", "cov"),
    [
        ({}, [0, 0], 2.5**2 * np.linalg.inv(np.cov(_X.T, ddof=0))),
        pytest.param({"coef": MultivariateNormal([1, -2], COV)}, [1, -2], COV, marks=pytest.mark.slow),
        ({"coef": Normal(1, 3), "b": Normal(-2, 0.1)}, [1, -2], np.diag([9, 0.01])),
    ],
    ids=["default", "multivariate", "one of its own"],
)
def test_slopes_and_thresholds_have_the_stated_priors(priors, mean, cov, monkeypatch):
    monkeypatch.delattr(prior, "run")
    params = jo.Model("y ~ a + b", DATA, priors=priors | {"thresholds": Dirichlet([2, 1, 3])}).sample_prior().params
    assert_normal(params.coef, mean, cov)
    lowest_share = stats.logistic.cdf(params.thresholds[..., 0] - params.coef @ _X.mean(0))
    assert stats.kstest(lowest_share.ravel(), stats.beta(2, 4).cdf).pvalue > 1e-4


@pytest.mark.slow
def test_direct_draws_agree_with_the_chain(monkeypatch):
    model = jo.Model(
        "y ~ a + b", DATA, family="sequential", nonparallel="b", scale="a", priors={"scale": Normal(0.01, 0.02)}
    )
    direct = model.sample_prior()
    monkeypatch.setattr(prior, "_draw_directly", lambda *_: None)
    both = np.stack([fit.params.flatten() for fit in (direct, model.sample_prior(seed=1))])
    for moment in (both, np.square(both - both.mean((0, 1, 2)))):
        for series in np.moveaxis(moment[0] - moment[1], 2, 0):
            oracle.assert_mean(series, 0.0)


def test_covariances_and_effects_have_the_default_priors(monkeypatch):
    monkeypatch.delattr(prior, "run")
    # Uncorrelated terms of unit size are their own standard form.
    data = pd.DataFrame({"y": np.arange(48) % 3, "a": [-1, 1] * 24, "b": [-1, -1, 1, 1] * 12, "g": np.arange(48) // 8})
    params = jo.Model("y ~ a + (1 + a + b | g)", data).sample_prior().params
    for sd in params.sd.reshape(-1, 3).T:
        assert stats.kstest(sd, stats.halfnorm(0, 2.5).cdf).pvalue > 1e-4
    # Under LKJ(2) in three dimensions, every correlation is a beta(2.5, 2.5) on (-1, 1).
    for corr in params.corr.reshape(-1, 3).T:
        assert stats.kstest(corr, stats.beta(2.5, 2.5, -1, 2).cdf).pvalue > 1e-4
    standard = params.effects[0][:, :, 0] / params.sd
    oracle.assert_mean(standard[..., 1] ** 2, 1.0)
    oracle.assert_mean((standard[..., 0] * standard[..., 2] - params.corr[..., 1]) * params.corr[..., 1], 0.0)
