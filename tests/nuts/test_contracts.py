"""What NumPyro and ArviZ promise of a model or a fit holds for ours."""

import arviz_stats
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import oracle
import pytest
from numpyro.contrib.control_flow import scan
from numpyro.infer import Predictive, log_likelihood
from numpyro.infer.util import log_density
from samples import DOZEN
from scipy import stats

import jaxord as jo
from jaxord import core, nuts

KEY = jax.random.key(0)
WINE = jo.datasets.wine()
_rng = np.random.default_rng(0)
ETA, Y = _rng.normal(size=(3, 3)), _rng.integers(4, size=(3, 3))
CUTS = np.array([-1.0, 0, 1]) + np.arange(3)[:, None]


def exact_log_probs(eta):
    probs = oracle.level_probs(CUTS.T[..., None] - eta, "cumulative", "logit")
    return np.log(np.take_along_axis(probs, Y[None], 0)[0])


@pytest.mark.parametrize("eta", [ETA, ETA[:, 0]], ids=["rows", "shared"])
def test_the_distributions_work_in_a_scan(eta, x64):
    def step(carry, row):
        numpyro.sample("cuts", nuts.OrderedThresholds(np.ones(4), anchor=row[0].mean()), obs=row[1])
        with numpyro.plate("rows", 3):
            numpyro.sample("y", nuts.Ordinal(row[0], row[1]), obs=row[2])
        return carry, None

    eta_by_row = eta.reshape(3, -1)
    prior = stats.logistic.logpdf(CUTS - eta_by_row.mean(1, keepdims=True)).sum() + 3 * np.log(6)
    total = log_density(lambda: scan(step, 0.0, (eta, CUTS, Y)), (), {}, {})[0]
    assert total == pytest.approx(exact_log_probs(eta_by_row).sum() + prior)


def test_the_distributions_can_leave_and_enter_a_vmap(x64):
    laws = jax.vmap(nuts.Ordinal)(ETA, CUTS)
    np.testing.assert_allclose(laws.log_prob(Y), exact_log_probs(ETA))
    np.testing.assert_allclose(jax.vmap(lambda law, y: law.log_prob(y))(laws, Y), exact_log_probs(ETA))
    priors = jax.vmap(lambda anchor: nuts.OrderedThresholds(np.ones(4), anchor=anchor))(ETA)
    expected = stats.logistic.logpdf(CUTS[:, None] - ETA[..., None]).sum(-1) + np.log(6)
    np.testing.assert_allclose(priors.log_prob(CUTS[:, None]), expected)

    axes = nuts.distribution.vmap_over(nuts.Ordinal(ETA[0], CUTS[0]), eta=0)
    shared = jax.vmap(lambda eta: nuts.Ordinal(eta, CUTS[0]), out_axes=axes)(ETA)
    np.testing.assert_allclose(shared.log_prob(Y)[0], exact_log_probs(ETA)[0])


@pytest.mark.parametrize("shapes", [[(8,), (8, 1)], [(8, 1), (8,)]])
def test_a_column_beside_a_vector_is_refused(shapes):
    with pytest.raises(jo.InputError, match="every row with every other"):
        core.log_prob(np.zeros(shapes[0], int), np.zeros(shapes[1]), [-1.0, 1.0])


@pytest.mark.slow
def test_predictive_draws_the_prior_and_log_likelihood_gives_the_rows(x64):
    priors = {"coef": jo.priors.Normal(1, 5), "thresholds": jo.priors.Dirichlet(2)}
    model = nuts.model(jo.Model("y ~ x", DOZEN.assign(x=DOZEN.x - 6.5), priors=priors).problem)
    draws = Predictive(model, num_samples=1000, return_sites=["white", "coef", "thresholds", "y"])(KEY, observed=False)
    assert stats.kstest(draws["coef"][:, 0], stats.norm(1, 5).cdf).pvalue > 1e-4
    assert stats.kstest(stats.logistic.cdf(draws["thresholds"][:, 0]), stats.beta(2, 4).cdf).pvalue > 1e-4

    t = np.asarray(draws["thresholds"].T[..., None] - draws["coef"] * (DOZEN.x.to_numpy() - 6.5))
    probs = oracle.level_probs(t, "cumulative", "logit")
    oracle.assert_mean(((draws["y"] == 1) - probs[1]).mean(1)[None], 0)
    got = log_likelihood(model, {"white": draws["white"]})["y"]
    np.testing.assert_allclose(jnp.exp(got), np.choose(DOZEN.y.to_numpy() - 1, probs), atol=1e-9)


@pytest.mark.slow
def test_a_mixed_models_prior_has_its_sds_and_effects(x64):
    model = nuts.model(jo.Model("rating ~ temp + (1 | judge)", WINE, priors={"sd": jo.priors.HalfNormal(2)}).problem)
    draws = Predictive(model, num_samples=1000)(KEY)
    assert stats.kstest(draws["sd"][:, 0], stats.halfnorm(0, 2).cdf).pvalue > 1e-4
    assert stats.kstest(draws["effects_0"][:, 3, 0] / draws["sd"][:, 0], stats.norm.cdf).pvalue > 1e-4


@pytest.mark.parametrize(
    "make",
    [
        lambda: jo.Model("rating ~ temp + contact", WINE),
        lambda: jo.Model("counts(normal, mild, severe) ~ exposure", jo.datasets.pneumo()),
    ],
    ids=["rows", "counts"],
)
@pytest.mark.slow
def test_arviz_gets_our_loo_from_idata(make):
    fit = make().fit()
    theirs, ours = arviz_stats.loo(fit.idata, pointwise=True), fit.loo()
    assert theirs.elpd == pytest.approx(ours.elpd, abs=1e-6)
    np.testing.assert_allclose(
        theirs.pareto_k, np.repeat(ours.pointwise.pareto_k, ours.pointwise.weight.astype(int)), atol=1e-6
    )
    assert len(arviz_stats.compare({"a": fit.idata, "b": make().fit(seed=1).idata})) == 2


def test_a_large_log_likelihood_is_left_out_until_asked_for():
    fit = jo.Model("y ~ x", DOZEN.assign(n=530), weights="n").fit()
    assert "to_idata(log_likelihood=True)" in fit.idata.attrs["log_likelihood"]
    assert fit.to_idata(log_likelihood=True).log_likelihood.y.shape == (4, 1000, 6360)


@pytest.mark.filterwarnings("ignore:gibbs has not converged")
def test_few_draws_lower_the_limit_on_pareto_k():
    fit = jo.Model("y ~ x", DOZEN.assign(y=DOZEN.y.mask(DOZEN.x == 1, 3), x=DOZEN.x.replace(1, -20))).fit(draws=25)
    with pytest.warns(jo.FitWarning, match=r"above 0\.5\."):
        fit.loo()
