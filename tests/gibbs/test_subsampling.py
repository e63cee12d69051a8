"""The estimate from a subsample must be positive and unbiased: with that, the chain's posterior is exact."""

import jax
import numpy as np
import oracle
import pandas as pd
import pytest

import jaxord as jo
from jaxord import core, gibbs
from jaxord.distributions.families import FAMILIES
from jaxord.distributions.links import LINKS
from jaxord.gibbs.collapsed import subsampling

BOUNDED = [(family, link) for family in ("cumulative", "sequential") for link in oracle.NOISE] + [("adjacent", "logit")]


def log_prob(t, ends, family, link):
    return np.log(oracle.range_probs(oracle.level_probs(t.T, family, link), *ends))


@pytest.mark.parametrize(("family", "link"), BOUNDED)
@pytest.mark.parametrize("censored", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_no_third_derivative_exceeds_its_bound(family, link, censored, x64):
    rng, rows, radius, h = np.random.default_rng(1), 4000, 0.5, 0.05
    cuts = rng.exponential(rng.choice([0.1, 0.7], (rows, 1)), (rows, 3)).cumsum(1) + 0.3 * np.arange(3)
    y, eta = rng.integers(0, 4, rows), cuts[:, 1] + rng.uniform(-2, 2, rows)
    moves = rng.normal(0, 0.5, (2, rows)), rng.normal(0, rng.choice([0.02, 0.3], (rows, 1)), (2, rows, 3))
    highest = np.minimum(y + np.arange(rows) % 3, 3) if censored else None
    ends = y, highest if censored else y
    bound = jax.jit(FAMILIES[family].roughness, static_argnums=0)(LINKS[link], y, eta, cuts, moves, radius, highest)

    angle, start = rng.uniform(0, 2 * np.pi, rows), rng.uniform(0, radius - 3 * h, rows)
    direction = np.einsum("dr,drk->rk", [np.cos(angle), np.sin(angle)], moves[1] - moves[0][..., None])
    with np.errstate(all="ignore"):
        path = [
            log_prob(cuts - eta[:, None] + (start[:, None] + j * h) * direction, ends, family, link) for j in range(4)
        ]
    # A third difference is an average of the third derivative along the way.
    ratios = (np.abs(np.diff(path, 3, axis=0)[0]) / h**3 / bound)[np.isfinite(bound) & (np.min(path, 0) > -30)]
    assert len(ratios) > rows / 2
    assert 0.3 < ratios.max() <= 1


def awkward(rows, family, link, rare=8, censored=False, **options):
    """With weights, an offset, a rare dummy and a rare level."""
    rng = np.random.default_rng(2)
    X, offset = np.column_stack([rng.normal(size=(rows, 2)), np.arange(rows) < rare]), rng.normal(0, 0.2, rows)
    probs = oracle.level_probs(np.array([[-0.5], [0.6], [0.61]]) - X @ [0.8, -0.3, 0.2] - offset, family, link)
    y, weights = (probs.cumsum(0)[:-1] < rng.random(rows)).sum(0), rng.integers(0, 3, rows)
    Z, X = np.split(X, [options.pop("nonparallel", 0)], 1)
    if censored:
        lost = (y > 0) & (np.arange(rows) % 4 == 0)
        y, options["highest"] = np.where(lost, 1, y), np.where(lost, 3, y)
    return core.Problem(X, y, 4, family, link, weights, Z, offset, **options)


@pytest.mark.parametrize(
    ("family", "link", "options"),
    [
        ("cumulative", "logit", {}),
        pytest.param("sequential", "cloglog", {"nonparallel": 1}, marks=pytest.mark.slow),
        *((family, "logit", {"censored": True}) for family in oracle.FAMILIES),
        ("sequential", "logit", {"patterns": {0: np.arange(3)}}),
        pytest.param("adjacent", "logit", {"thresholds": "symmetric"}, marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_the_estimate_is_unbiased(family, link, options, x64):
    kernel = gibbs.blocked(awkward(20_000, family, link, **options))
    subsample = subsampling.plan_subsample(kernel.posterior, kernel.gaussian.center, 10**6)
    z = np.random.default_rng(3).normal(size=(6, kernel.problem.num_free)) * [[1], [1], [1], [2], [2], [30]]

    @jax.jit
    def errors(kernel, subsample, keys):
        params = jax.vmap(kernel.posterior.standard_params)(kernel.gaussian.color(z))
        exact = jax.vmap(lambda each: core.log_likelihood(kernel.problem, each))(params)
        return jax.lax.map(lambda key: subsample.log_likelihoods(key, kernel.problem, params), keys) - exact

    found = np.asarray(errors(kernel, subsample, jax.random.split(jax.random.key(0), 1000))).T
    for ratios in np.exp(found[:-1]):
        oracle.assert_mean(ratios[None], 1.0)
    assert np.abs(found[-1]).max() < 1e-6, "a point beyond the bounds gets a full pass"


@pytest.mark.parametrize("link", ["probit", pytest.param("logit", marks=pytest.mark.slow)])
def test_a_subsampled_fit_matches_quadrature(link, monkeypatch):
    """Few distinct rows keep the quadrature cheap; a jitter too small to matter keeps them from being merged."""
    x, counts = np.array([-1.0, 0, 1]), np.array([[25_000, 40], [24_000, 110], [23_000, 420]])
    group, y = np.indices(counts.shape).reshape(2, -1).repeat(counts.ravel(), axis=1)
    data = pd.DataFrame({"y": y, "x": x[group] + np.random.default_rng(4).normal(0, 1e-9, len(y))})
    calls, estimate = [], subsampling.Subsample.log_likelihoods
    monkeypatch.setattr(subsampling.Subsample, "log_likelihoods", lambda *a: calls.append(1) or estimate(*a))
    flat = jo.priors.Flat()
    fit = jo.Model("y ~ x", data, link=link, priors={"coef": flat, "thresholds": flat}).fit(draws=25_000)
    assert calls

    center, unit = fit.draws.mean().to_numpy()[:, None], fit.draws.std().to_numpy()[:, None]

    def log_density(u):
        cut, slope = center + unit * u
        return np.einsum(
            "gk,kgp->p", counts, np.log(oracle.level_probs((cut - x[:, None] * slope)[None], "cumulative", link))
        )

    points, mass = oracle.grid_posterior(log_density, 2, 601)
    for name, values in zip(fit.draws, center + unit * points, strict=True):
        oracle.assert_matches(oracle.chains_of(fit, name), oracle.describe(values, mass), name)


@pytest.mark.slow
@pytest.mark.parametrize(("family", "link"), [("cumulative", "probit"), ("sequential", "logit")])
def test_subsampling_agrees_with_full_passes(family, link, monkeypatch, x64):
    kernel, draws = gibbs.blocked(awkward(20_000, family, link, rare=100)), []
    monkeypatch.setattr(subsampling, "_LEAST_WORK", 0)
    assert subsampling.plan_subsample(kernel.posterior, kernel.gaussian.center, 1) is not None
    for gain in (3, np.inf):
        monkeypatch.setattr(subsampling, "_LEAST_GAIN", gain)
        params, info = gibbs.run(jax.random.key(len(draws)), kernel, 5000)
        assert not info.gradients.any(), "Hamiltonian steps would not subsample"
        draws.append(np.asarray(params.flatten()))
    center = draws[1].mean((0, 1))
    for statistic in (lambda a: a, lambda a: np.square(a - center)):
        for series in np.moveaxis(statistic(draws[0]) - statistic(draws[1]), 2, 0):
            oracle.assert_mean(series, 0.0)
