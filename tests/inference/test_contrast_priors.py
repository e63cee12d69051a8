"""Priors on contrasts: the prior's own marginal is the one stated, and the posterior follows it."""

import numpy as np
import oracle
import pandas as pd
import pytest
from scipy import optimize, stats

import jaxord as jo
from jaxord.priors import Contrast, Flat, Normal, StudentT

_rng = np.random.default_rng(0)
TRIAL = pd.DataFrame({"arm": _rng.choice(["a", "b"], 90), "age": _rng.normal(60, 10, 90), "w": _rng.random(90)})
TRIAL["y"] = np.digitize((TRIAL.arm == "b") + _rng.logistic(size=90), [-1, 0.5, 2])
B, A = {"arm": "b"}, {"arm": "a"}
slow = pytest.mark.slow


def model(*contrasts, formula="y ~ arm * age", priors=(), **options):
    return jo.Model(formula, TRIAL, priors={"contrasts": list(contrasts), **dict(priors)}, **options)


def drawn(fit, **options):
    return fit.contrast("arm", measure="latent", draws=True, **options).mean(axis=1).unstack()


def assert_normal(draws, mean, sd):
    oracle.assert_matches(draws, {"mean": mean, "sd": sd, "q025": mean - 1.96 * sd, "q975": mean + 1.96 * sd})


@pytest.mark.parametrize(
    "options",
    [
        {},
        pytest.param({"priors": {"age": Normal(0, 0.1)}}, marks=slow),
        pytest.param({"scale": "w", "priors": {"scale": Normal(0, 1)}}, marks=slow),
        pytest.param({"nonparallel": "arm", "family": "sequential"}, marks=slow),
        pytest.param({"nonparallel": {"arm:age": "cut"}, "family": "adjacent"}, marks=slow),
        pytest.param({"formula": "y ~ arm * age + offset(2 * (arm == 'b'))"}, marks=slow),
    ],
    ids=str,
)
def test_the_prior_of_a_contrast_is_the_one_stated(options):
    """So wide and so far out that any part of the default would show."""
    assert_normal(drawn(model(Contrast(B, A, Normal(3, 4)), **options).sample_prior(draws=4000, thin=5)), 3, 4)


@slow
def test_several_contrasts_at_chosen_values():
    young, old = (Contrast(B | {"age": age}, A | {"age": age}, Normal(0, sd)) for age, sd in [(40, 0.2), (80, 9)])
    prior = model(young, old).sample_prior(draws=4000)
    assert_normal(drawn(prior, at={"age": 40}), 0, 0.2)
    assert_normal(drawn(prior, at={"age": 80}), 0, 9)


@slow
@pytest.mark.parametrize("method", ["gibbs", "albert-chib", "nuts"])
def test_the_posterior_matches_quadrature(method):
    data, treated = TRIAL.assign(y=TRIAL.y > 1), (TRIAL.arm == "b").to_numpy()
    priors = {"thresholds": Normal(0, 2), "contrasts": [Contrast(A, B, StudentT(5, 0.2, 0.2))]}
    fit = jo.Model("y ~ arm", data, link="probit", priors=priors).fit(method, draws=20_000)

    def log_density(flat):
        t = flat[0] - flat[1] * treated[:, None]
        rows = stats.norm.logcdf(np.where(data.y.to_numpy()[:, None], -t, t))
        return rows.sum(0) - flat[0] ** 2 / 8 + stats.t.logpdf(-flat[1], 5, 0.2, 0.2)

    points, mass = oracle.grid_posterior(log_density, 2, 101)
    oracle.assert_matches(oracle.chains_of(fit, "arm[T.b]"), oracle.describe(points[1], mass))


def test_it_is_a_penalty_and_is_saved(tmp_path):
    fit = model(Contrast(B, A, Normal(0, 0.35))).fit("mle", penalized=True)
    treated, age = (TRIAL.arm == "b").to_numpy(), (TRIAL.age - TRIAL.age.mean()).to_numpy() / 10

    def loss(flat):
        probs = oracle.level_probs(flat[:3, None] - flat[3:] @ [treated, age, treated * age], "cumulative", "logit")
        return (flat[3] / 0.35) ** 2 / 2 - np.log(probs[TRIAL.y, np.arange(90)].clip(1e-300)).sum()

    best = optimize.minimize(loss, [-1, 0, 2, 0, 0, 0], method="SLSQP", tol=1e-13).x
    assert fit.contrast("arm", measure="latent").estimate.item() == pytest.approx(best[3], abs=1e-5)
    fit.save(tmp_path / "fit.nc")
    loaded = jo.Model.of(jo.load(tmp_path / "fit.nc"))
    assert "contrasts: {'arm': 'b'} against {'arm': 'a'}, Normal(mean=0, sd=0.35)" in str(loaded)
    assert loaded.fit("mle", penalized=True).loglik == fit.loglik


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: model(Contrast({"arm": "c"}, A, Normal())), "has not seen"),
        (lambda: model(Contrast({"w": 1}, {"w": 0}, Normal())), "eta's variables are"),
        (lambda: model(Contrast({"arm": ["a", "b"]}, A, Normal())), "one value for a variable"),
        (lambda: model(Contrast(A, A, Normal())), "something new"),
        (lambda: model(Contrast(B, A, Normal()), Contrast(A, B, Normal())), "something new"),
        (lambda: model(Contrast(B, A, Normal()), formula="y ~ arm", priors={"arm[T.b]": Normal()}), "something new"),
        (lambda: model(Normal()), "a list of jo.priors.Contrast"),
        (lambda: Contrast(B, A, Flat()), "Normal or StudentT"),
        (lambda: jo.core.Problem([[0.0], [1]], [0, 1], 2, priors={"contrasts": [Contrast(B, A, Normal())]}), "vectors"),
    ],
)
def test_a_wrong_contrast_is_refused(build, message):
    with pytest.raises(jo.InputError, match=message):
        build()
