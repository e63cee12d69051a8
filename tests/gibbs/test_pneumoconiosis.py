"""All three samplers against the exact posterior of the pneumoconiosis data, by grid quadrature."""

import numpy as np
import oracle
import pytest
from samples import reference_data, reference_json

import jaxord as jo

EXACT = reference_json("pneumo_posterior.json")
SETTINGS = {"gibbs": {"draws": 25_000}, "albert-chib": {"draws": 4000, "thin": 20}, "nuts": {"draws": 5000}}


def fit_probit(method, thresholds, **options):
    priors = {"coef": jo.priors.Normal(0, 10), "thresholds": thresholds}
    model = jo.Model(
        "severity ~ x_std",
        reference_data("pneumo.csv"),
        levels=["normal", "mild", "severe"],
        weights="count",
        link="probit",
        priors=priors,
        **options,
    )
    return model.fit(method, **SETTINGS[method])


def assert_lpml(fit, expected):
    """The Monte Carlo error of LPML is that of the mean of its linearisation."""
    problem, params = fit.frame.problem, fit.params
    slopes = params.coef if params.coef.size else params.nonparallel[..., 0, :]
    x = np.hstack([problem.rows.X, problem.rows.Z])
    t = np.moveaxis(params.thresholds[..., None, :] - x * slopes[..., None, :], -1, 0)
    inverse = 1 / np.choose(problem.y, oracle.level_probs(t, problem.family, "probit"))
    linearised = -(inverse / inverse.mean((0, 1)) - 1) @ problem.weights
    oracle.assert_mean(fit.loo().lpml + linearised, expected, "LPML")


@pytest.mark.parametrize("method", SETTINGS)
def test_cumulative(method):
    fit, exact = fit_probit(method, jo.priors.Flat()), EXACT["cumulative"]
    for name, key in zip(fit.draws, ["theta_1", "theta_2", "beta"], strict=True):
        oracle.assert_matches(oracle.chains_of(fit, name), exact["parameters"][key], name)
    assert_lpml(fit, exact["lpml"])


@pytest.mark.slow
@pytest.mark.parametrize("method", SETTINGS)
def test_sequential(method):
    fit = fit_probit(method, jo.priors.Normal(0, 10), family="sequential", nonparallel=True)
    exact = EXACT["sequential"]
    # The reference is written for passing a stage, so its intercepts are minus the thresholds.
    draws = [sign * oracle.chains_of(fit, name) for name, sign in zip(fit.draws, [-1, -1, 1, 1], strict=True)]
    for values, key in zip(draws, ["a_10", "a_20", "a_11", "a_21"], strict=True):
        oracle.assert_matches(values, exact["parameters"][key], key)
    oracle.assert_mean(draws[2] > draws[3], exact["prob_a11_gt_a21"])
    assert_lpml(fit, exact["lpml"])
