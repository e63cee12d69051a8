"""Spare rows, columns and levels save compilations, and change no result."""

import collections

import jax
import numpy as np
import oracle
import pytest

import jaxord as jo
from jaxord.runtime import programs

WINE = jo.datasets.wine().assign(rating=lambda wine: wine.rating.astype(int), sip=np.arange(72) % 7)


@pytest.fixture
def used(monkeypatch):
    """Counts the different programs of a function that have been asked for."""
    signatures, kept_program = set(), programs.kept_program

    def recorded(signature, make):
        signatures.add(signature)
        return kept_program(signature, make)

    monkeypatch.setattr("jaxord.runtime.compilation.kept_program", recorded)
    return lambda name: collections.Counter(each.function.__name__ for each in signatures)[name]


def test_refits_folds_and_similar_formulas_share_a_program(used):
    fit = jo.Model("rating ~ temp + contact + sip", WINE).fit("mle")
    fit.drop_terms()
    jo.Model("rating ~ temp * contact", WINE).fit("mle")
    jo.Model("rating ~ temp", WINE[WINE.rating < 5]).fit("mle")
    assert used("_fit") == 1
    fit.test_parallel()
    assert used("_fit") == 2


def test_similar_formulas_share_a_sampler(used):
    for formula in ("rating ~ temp", "rating ~ temp * contact + sip"):
        fit = jo.Model(formula, WINE).fit()
    assert (used("approximate"), used("independence_chunk")) == (1, 1)
    assert fit.params.coef.shape == (4, 1000, 4)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("rating ~ temp + sip", {"link": "cloglog", "nonparallel": "sip"}),
        pytest.param("rating ~ temp + (1 | judge)", {}, marks=pytest.mark.slow),
        pytest.param("rating ~ sip + (1 | judge)", {"nonparallel": "sip", "link": "loglog"}, marks=pytest.mark.slow),
        pytest.param("rating ~ temp + (1 | judge) + (1 | bottle)", {"link": "probit"}, marks=pytest.mark.slow),
        pytest.param("rating ~ sip", {"family": "adjacent", "nonparallel": "sip"}, marks=pytest.mark.slow),
        *(
            pytest.param("rating ~ temp", {"family": "sequential", "link": link}, marks=pytest.mark.slow)
            for link in ("logit", "probit", "cloglog", "loglog")
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:The estimate of.*boundary:jaxord.FitWarning")
def test_the_maximum_is_that_of_the_bare_problem(formula, options, x64):
    model = jo.Model(formula, WINE, **options)
    fit, bare = model.fit("mle"), jo.mle.fit(model.problem)
    assert fit.loglik == pytest.approx(float(bare.loglik), abs=1e-6)
    np.testing.assert_allclose(fit.params.flatten(effects=True), bare.params.flatten(effects=True), atol=1e-5)
    if bare.status == jo.core.Status.CONVERGED:
        np.testing.assert_allclose(fit.cov, bare.cov, rtol=1e-4, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("formula", ["rating ~ temp", "rating ~ temp + (1 | judge)"])
def test_the_posterior_is_that_of_the_bare_problem(formula, x64):
    model = jo.Model(formula, WINE)
    bare = jo.gibbs.run(jax.random.key(1), jo.gibbs.blocked(model.problem), 2000)[0]
    both = np.stack([model.fit(draws=2000).params.flatten(), bare.flatten()])
    for moment in (both, np.abs(both - both.mean((0, 1, 2)))):
        for series in np.moveaxis(moment[0] - moment[1], 2, 0):
            oracle.assert_mean(series, 0.0)
