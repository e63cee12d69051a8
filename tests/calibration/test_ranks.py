"""Simulation-based calibration (Talts and others, 2018) of the default sampler, warm-up included.

A truth drawn from the prior must rank uniformly among the posterior draws from its own data.
"""

import jax
import numpy as np
import pytest
from scipy import stats
from tiny_models import Tiny

from jaxord import gibbs

DRAWS, BINS, FALSE_ALARMS = 49, 5, 0.001
MODELS = {
    "cumulative": Tiny(),
    "sequential": Tiny("sequential", "cloglog", nonparallel=True),
    "adjacent": Tiny("adjacent", "logit", scale=True),
    "cumulative, mixed": Tiny(link="logit", factors=1),
    "sequential, mixed": Tiny("sequential", factors=1),
    "adjacent, mixed": Tiny("adjacent", "logit", factors=1),
}


def least_p(model, studies):
    """Of the chi-square tests of every statistic's ranks, times their number."""
    rng = np.random.default_rng(1)
    truths = model.prior(rng, studies)
    data, ranks = model.data(rng, truths), []
    for study, (truth, y) in enumerate(zip(model.features(truths, data), data, strict=True)):
        params = gibbs.run(jax.random.key(study), gibbs.blocked(model.problem(y)), draws=125)[0]
        # Every tenth draw is as good as independent.
        thinned = jax.tree.map(lambda a: np.concatenate(np.asarray(a))[::10][:DRAWS], params)
        ranks.append((model.features(thinned, np.tile(y, (DRAWS, 1))) < truth).sum(0))
    counts = [np.bincount(column * BINS // (DRAWS + 1), minlength=BINS) for column in np.transpose(ranks)]
    return min(1, len(counts) * stats.chisquare(counts, axis=1).pvalue.min())


@pytest.mark.parametrize(
    ("name", "studies"), [("cumulative", 100), *(pytest.param(name, 400, marks=pytest.mark.slow) for name in MODELS)]
)
def test_the_truth_ranks_uniformly(name, studies, x64, report):
    p = least_p(MODELS[name], studies)
    report(f"p = {p:.2g}")
    assert p > FALSE_ALARMS


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["a dropped Jacobian", "no proposal density in the ratio"])
def test_a_planted_fault_is_caught(fault, plant, x64, report):
    plant(fault)
    p = least_p(MODELS["cumulative"], 400)
    report(f"p = {p:.2g}")
    assert p < FALSE_ALARMS
