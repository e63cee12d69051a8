"""jaxord inside someone else's long-lived or oddly set up process."""

import gc
import io
import sys
from pathlib import Path

import jax
import numpy as np
import oracle
import pytest
from samples import BASE_ESTIMATES, DOZEN

import jaxord as jo
from jaxord.runtime import programs

MAPS = Path("/proc/self/maps")


@pytest.mark.skipif(not MAPS.exists(), reason="needs Linux")
@pytest.mark.slow
def test_old_programs_are_freed_and_the_callers_are_not(monkeypatch):
    traces = []
    own = jax.jit(lambda x: traces.append(x) or x + 1)
    own(1.0)
    monkeypatch.setattr(programs, "MOST_PROGRAMS", 2)
    rng, maps = np.random.default_rng(0), []
    for columns in range(11, 18):
        assert jo.mle.fit(jo.core.Problem(rng.normal(size=(90, columns)), rng.integers(2, size=90), 2)).converged
        gc.collect()
        maps.append(len(MAPS.read_text().splitlines()))
    # Kept, the last four would take over 800.
    assert maps[-1] - maps[2] < 200
    own(2.0)
    assert len(traces) == 1


def closed():
    stream = io.StringIO()
    stream.close()
    return stream


@pytest.mark.parametrize("progress", [None, True])
@pytest.mark.parametrize("stream", [None, closed()], ids=["none", "closed"])
def test_a_fit_needs_no_standard_error(stream, progress, monkeypatch):
    model = jo.Model("y ~ x", DOZEN)
    expected = model.fit().draws
    monkeypatch.setattr(sys, "stderr", stream)
    assert model.fit(progress=progress).draws.equals(expected)


@pytest.mark.parametrize(
    "setting",
    [
        lambda: jax.default_prng_impl("rbg"),
        pytest.param(lambda: jax.legacy_prng_key("error"), marks=pytest.mark.slow),
        pytest.param(lambda: jax.threefry_partitionable(False), marks=pytest.mark.slow),
    ],
    ids=["rbg", "no raw keys", "old threefry"],
)
@pytest.mark.parametrize("method", ["nuts", pytest.param("gibbs", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_the_samplers_work_under_other_settings_for_keys(method, setting):
    model = jo.Model("y ~ x", DOZEN.assign(n=1e6), weights="n")
    with setting():
        fit = model.fit(method)
    oracle.assert_mean(oracle.chains_of(fit, "x"), BASE_ESTIMATES[2])
