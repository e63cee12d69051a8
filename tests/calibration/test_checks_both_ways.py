"""Each check rejects about 5% of true models, and nearly all that have the fault it looks for."""

import warnings

import numpy as np
import oracle
import pandas as pd
import pytest
from scipy import stats

import jaxord as jo

ROWS = 1000


def simulate(seed, fault=None, random=False, shared=False):
    """A cumulative logit, but for the fault. With `shared`, pairs of rows have one latent value."""
    rng = np.random.default_rng(seed)
    x, g, h = rng.normal(size=ROWS), rng.integers(2, size=ROWS), np.arange(ROWS) // (2 if shared else 10)
    eta = 1.5 * x + 0.5 * g + random * rng.normal(size=ROWS)[h]
    t = np.array([-2, -0.5, 1, 2.5])[:, None] - eta - (fault == "nonparallel") * np.outer([-0.6, -0.2, 0.2, 0.6], g)
    probs = oracle.level_probs(
        t / np.exp(0.6 * g * (fault == "scale")), "cumulative", "cloglog" if fault == "link" else "logit"
    )
    data = pd.DataFrame(
        {"x": x, "g": g, "y": (probs.cumsum(0)[:-1] < rng.random(ROWS)).sum(0), "noise": rng.normal(size=ROWS)}
    )
    return (data.iloc[2 * h] if shared else data).reset_index(drop=True).assign(h=h)


def fit(seed, fault=None, method="mle", random=False, **options):
    return jo.Model("y ~ x + g" + " + (1 | h)" * random, simulate(seed, fault, random), **options).fit(
        method, seed=seed
    )


def residual_spread(fit, seed):
    return stats.levene(*(part for _, part in fit.residuals(seed=seed).groupby(fit.frame.data.g))).pvalue


def excludes(table, name, truth):
    """As a p-value would be read: small if the interval misses."""
    return float(table.lower[name] < truth < table.upper[name])


def parallel_by_gibbs(seed, fault):
    fit = jo.Model("y ~ g + offset(1.5 * x)", simulate(seed, fault)).fit(draws=500, seed=seed)
    return fit.test_parallel(seed=seed).p["g"]


def robust_interval(seed, fault):
    fit = jo.Model("y ~ x + g", simulate(seed, shared=True)).fit("mle")
    return excludes(fit.robust("h").summary(), "x", 1.5)


FAULTS = ["link", "nonparallel", "scale"]
CHECKS = {
    "goodness_of_fit, mle": (lambda *a: fit(*a).goodness_of_fit(seed=a[0]).p, FAULTS),
    "goodness_of_fit, gibbs": (lambda *a: fit(*a, "gibbs").goodness_of_fit(seed=a[0]).p, FAULTS),
    "goodness_of_fit, mixed": (lambda *a: fit(*a, random=True).goodness_of_fit(seed=a[0]).p, FAULTS[1:]),
    "test_parallel, mle": (lambda *a: fit(*a).test_parallel().p["g"], FAULTS[1:]),
    "test_parallel overall, mle": (lambda *a: fit(*a).test_parallel().p["overall"], FAULTS[1:]),
    "test_parallel, gibbs": (parallel_by_gibbs, ["nonparallel"]),
    "spread of surrogate residuals": (lambda *a: residual_spread(fit(*a), a[0]), ["scale"]),
    "drop_terms": (lambda *a: fit(*a, scale="g").drop_terms().p["scale:g"], ["scale"]),
    "profile": (lambda *a: excludes(fit(*a, scale="g").profile("scale:g"), "scale:g", 0), ["scale"]),
    "robust": (robust_interval, []),
}
QUICK = ("test_parallel, mle",)


@pytest.mark.parametrize(
    ("name", "studies"),
    [*((name, 60) for name in QUICK), *(pytest.param(name, 300, marks=pytest.mark.slow) for name in CHECKS)],
)
def test_rejection_rates(name, studies, report):
    check, faults = CHECKS[name]

    def rate(fault, count):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "LOO is unreliable")
            return np.mean([check(seed, fault) < 0.05 for seed in range(count)])

    size, powers = rate(None, studies), {fault: rate(fault, studies // 6) for fault in faults}
    report(f"true model {size:.3f}" + "".join(f", {fault} {power:.2f}" for fault, power in powers.items()))
    assert stats.binomtest(round(size * studies), studies, 0.05).pvalue > 0.001
    assert min(powers.values(), default=1) >= 0.7
