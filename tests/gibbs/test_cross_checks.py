"""The samplers against each other, and how a run that has failed is reported."""

import jax
import numpy as np
import pandas as pd
import pytest
from samples import DOZEN, reference_data

import jaxord as jo
from jaxord.priors import Dirichlet, MultivariateNormal, Normal, StudentT
from jaxord.uncertainty.diagnostics import check_run

WINE = reference_data("wine.csv")
slow = pytest.mark.slow


@slow
@pytest.mark.parametrize(
    "options",
    [
        {"link": "cauchit"},
        {"link": "loglog", "nonparallel": "contact"},
        {"family": "sequential", "link": "cloglog", "nonparallel": "contact"},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:There is separation", "ignore:nuts had . divergent")
def test_gibbs_agrees_with_nuts(options):
    model = jo.Model("rating ~ temp + contact", WINE, **options)
    assert jo.agreement(model.fit(draws=5000), model.fit("nuts", draws=2500, target_accept=0.95)).agrees.all()


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({}, marks=slow),
        {"priors": {"x": StudentT(3, 0.1, 0.05), "thresholds": Dirichlet([3, 1, 2])}},
        pytest.param(
            {
                "priors": {
                    "coef": MultivariateNormal([0.2, 0], [[0.01, 0.02], [0.02, 1]]),
                    "thresholds": Normal([0, 2], 1),
                }
            },
            marks=slow,
        ),
        pytest.param({"family": "sequential", "nonparallel": "x", "priors": {"x[2|3]": Normal(0.3, 0.1)}}, marks=slow),
    ],
    ids=["default", "not conjugate", "conjugate", "sequential"],
)
@pytest.mark.slow
def test_albert_chib_shares_the_posterior_under_any_prior(options):
    data = DOZEN.assign(n=[1, 2, 3] * 4)
    model = jo.Model("y ~ x + g", data, link="probit", weights="n", **options)
    assert jo.agreement(model.fit(draws=10_000), model.fit("albert-chib", draws=4000, thin=10)).agrees.all()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"link": "logit"}, "probit link"),
        ({"nonparallel": True}, "crossing"),
        ({"weights": jo.Counts("half")}, "whole numbers"),
        ({"weights": "huge"}, "is over"),
        ({"levels": [1, 2, 3, 4]}, "highest level"),
    ],
)
def test_albert_chib_refuses_what_it_cannot_sample_exactly(options, reason):
    model = jo.Model("y ~ x", DOZEN.assign(half=0.5, huge=1e9), **{"link": "probit"} | options)
    with pytest.raises(jo.InputError, match=f"{reason}.*gibbs"):
        model.fit("albert-chib")


def test_thresholds_mix_under_gibbs_and_albert_chib_says_that_they_do_not():
    model = jo.Model("y ~ x", pd.concat([DOZEN] * 100), link="probit")
    summary = model.fit().summary()
    np.testing.assert_allclose(summary.estimate, [1.524, 2.582, 0.345], atol=0.2 * summary.sd.min() + 0.01)
    assert summary.ess_bulk.min() > 2000
    with pytest.warns(jo.FitWarning, match=r"not converged for 'threshold.*use gibbs"):
        model.fit("albert-chib", draws=250)


def test_a_gross_outlier_is_fitted_by_every_method_and_flagged_by_loo():
    data = pd.concat([DOZEN.assign(n=500), pd.DataFrame({"x": [200], "y": 1, "n": 1})], ignore_index=True)
    model = jo.Model("y ~ x", data, link="probit", weights="n")
    exact, fit = model.fit("mle"), model.fit()
    np.testing.assert_allclose(exact.summary().estimate, [0.493310, 1.303433, 0.158166], atol=1e-6)
    assert exact.loglik == pytest.approx(-5471.3072, abs=1e-4)
    assert jo.agreement(fit, exact).agrees.all()
    assert jo.agreement(fit, model.fit("nuts")).agrees.all()
    with pytest.warns(jo.FitWarning, match="unreliable for row 12"):
        assert np.isfinite(fit.loo().pointwise.elpd).all()


def test_agreement_sees_a_different_posterior():
    fits = [jo.Model("y ~ x", DOZEN, priors={"x": Normal(0.5, sd)}).fit(draws=5000) for sd in (0.1, 0.12)]
    assert not jo.agreement(*fits).agrees["x"]


def test_a_seed_repeats_exactly_and_chains_differ():
    model = jo.Model("y ~ x", DOZEN)
    first = model.fit(seed=3).draws
    assert first.equals(model.fit(seed=jax.random.key(3)).draws)
    assert not first.equals(model.fit(seed=4).draws)
    assert not np.isin(first.x[0], first.x[1]).any()


def test_failed_runs_are_reported():
    fit = jo.Model("y ~ x", DOZEN).fit()

    def damaged(where, value):
        flat = fit.uncertainty.flat.copy()
        flat[where] = value
        return fit.frame.names, "gibbs", flat, {}

    with pytest.warns(jo.FitWarning, match="not converged for 'x'"):
        check_run(*damaged(np.s_[0, :, 2], 0.6))
    with pytest.warns(jo.FitWarning, match="not converged for 'x'"):
        check_run(*damaged(np.s_[:, :, 2], 0.5))
    with pytest.raises(jo.FitError, match="'x' that are not finite"):
        check_run(*damaged(np.s_[0, 5, 2], np.nan))
    with pytest.warns(jo.FitWarning, match="3 divergent"):
        check_run(fit.frame.names, "nuts", fit.uncertainty.flat, {"diverging": np.ones(3, bool)})


def test_progress_is_shown_and_an_interrupt_stops_between_chunks(capsys):
    model = jo.Model("y ~ x", DOZEN)
    model.fit(progress=True)
    assert "gibbs" in capsys.readouterr().err
    seen = []

    def interrupt(done):
        seen.append(done)
        raise KeyboardInterrupt

    with jax.enable_x64(True), pytest.raises(KeyboardInterrupt):
        jo.gibbs.run(jax.random.key(0), jo.gibbs.blocked(model.problem), 10**6, progress=interrupt)
    assert seen[0] < 0.01
