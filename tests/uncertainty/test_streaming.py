"""Results are made a block of rows at a time: they must not depend on the blocks, nor hold draws x rows."""

import sys

import numpy as np
import oracle
import pandas as pd
import pytest
from scipy import special

import jaxord as jo
from benchmarks.clock import peak_memory
from jaxord import core
from jaxord.checks.pareto import smooth
from jaxord.fitting.runs import Sampled
from jaxord.mle.separation import separating_columns
from jaxord.uncertainty.propagation import Draws

CUTS = np.array([-0.5, 0.7])


def invented(groups, draws):
    """A fit whose draws are made up, since only what is done with them is at issue."""
    rng = np.random.default_rng(0)
    groups = rng.permutation(groups)
    data = pd.DataFrame({"y": rng.integers(0, 3, len(groups)), "x": rng.normal(size=len(groups)), "g": groups})
    frame = jo.Model("y ~ x + (1 | g)", data).frame
    center = np.concatenate([CUTS, [0.3, 0.5], rng.normal(0, 0.5, groups.max() + 1)])
    return jo.Fit(frame, Draws(center + rng.normal(0, 0.01, (1, draws, len(center)))), Sampled("gibbs", {})), data


def level_probs(fit, data, effects):
    """(levels, draws, rows)"""
    params = fit.params
    return oracle.level_probs(params.thresholds.T - params.coef[0] * data.x.to_numpy() - effects, "cumulative", "logit")


def test_each_block_finds_its_own_groups_effects(monkeypatch):
    monkeypatch.setattr("jaxord.uncertainty.blocks._BLOCK_CELLS", 10_000)
    fit, data = invented(np.arange(900) // 3, 101)
    probs = level_probs(fit, data, fit.params.effects[0][0, :, :, 0][:, data.g])
    table = fit.predict(effects="fitted")
    np.testing.assert_allclose(table.estimate, probs.mean(1).T.ravel())
    np.testing.assert_allclose(table[["upper", "lower"]].T, np.quantile(probs.T, [0.975, 0.025], axis=1).reshape(2, -1))
    np.testing.assert_allclose(fit.predict_proba(effects="fitted"), probs.mean(1).T)


@pytest.mark.slow
def test_groups_of_any_size_are_left_out_whole():
    fit, data = invented(np.repeat(np.arange(303), [600, 1, 530, *[3] * 300]), 100)
    nodes = np.linspace(-8, 8, 161)
    by_node = [level_probs(fit, data, fit.params.sd[0] * node)[data.y, :, np.arange(len(data))] for node in nodes]
    joint = np.array([pd.DataFrame(np.log(each)).groupby(data.g).sum() for each in by_node])
    exact = special.logsumexp(joint - nodes[:, None, None] ** 2 / 2, 0) + np.log(0.1 / np.sqrt(2 * np.pi))
    with pytest.warns(jo.FitWarning, match="unreliable") if smooth(exact)[:, 3].max() > 0.5 else np.errstate():
        np.testing.assert_allclose(fit.loo("g").pointwise.elpd, smooth(exact)[:, 0], rtol=1e-7)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's peak memory, XLA's buffers included")
@pytest.mark.parametrize(
    ("call", "route"),
    [
        (jo.Fit.loo, "blocks"),
        (jo.Fit.predict, "curves"),
        (lambda fit: fit.contrast("x"), "curves"),
        (jo.Fit.loo, "at once"),
    ],
)
def test_memory_stays_far_below_draws_times_rows(call, route, monkeypatch):
    """The last case takes all rows at once, to show that this would be seen."""
    by_blocks = route != "at once"
    monkeypatch.setattr("jaxord.runtime.threads.usable_cores", lambda: 1)
    monkeypatch.setattr("jaxord.uncertainty.rowwise._LEAST_DRAWS", 0 if route == "curves" else np.inf)
    monkeypatch.setattr("jaxord.uncertainty.blocks._BLOCK_CELLS", 1 << (16 if by_blocks else 30))
    monkeypatch.setattr("jaxord.checks.loo.reliable_shape", lambda draws: np.inf)
    rows, draws = 8000, 1000
    call(invented(np.arange(rows) % 10, draws)[0])
    fit = invented(np.arange(rows) % 10, draws)[0]
    _, before, peak = peak_memory(lambda: call(fit))
    assert (1e6 * (peak - before) < 8 * rows * draws / 3) == by_blocks


@pytest.mark.parametrize(("levels", "expected"), [([2, 2, 2], [1]), ([0, 1, 2], [])])
def test_a_rare_dummy_is_judged_though_a_sample_of_the_rows_would_miss_it(levels, expected):
    rng = np.random.default_rng(0)
    X, y = np.column_stack([rng.normal(size=50_000), np.zeros(50_000)]), rng.integers(0, 3, 50_000)
    X[[7, 8, 9], 1], y[[7, 8, 9]] = 1, levels
    assert separating_columns(core.Problem(X, y, 3)) == expected
