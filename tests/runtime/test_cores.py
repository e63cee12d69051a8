"""Threads change how long a result takes, and nothing else."""

import collections
import os
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from samples import DOZEN
from threadpoolctl import threadpool_info, threadpool_limits

import jaxord as jo
from jaxord.inference import chains
from jaxord.runtime import compilation, programs
from jaxord.runtime.blas import blas_for
from jaxord.runtime.threads import on_all_cores


@pytest.fixture
def cores(monkeypatch):
    return lambda count: monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(count), raising=False)


def test_work_runs_side_by_side_in_order_and_under_the_callers_settings(cores, dtype):
    cores(3)
    meeting = threading.Barrier(3, timeout=60)
    results = on_all_cores(lambda n: (meeting.wait(), n, jnp.zeros(()).dtype)[1:], range(30))
    assert list(results) == [(n, dtype) for n in range(30)]


def test_a_failure_stops_the_remaining_work(cores):
    cores(2)
    items = iter(range(1000))
    with pytest.raises(ZeroDivisionError):
        list(on_all_cores(lambda n: 1 / n, items))
    assert next(items) < 10


def test_blas_gets_its_threads_back_when_callers_overlap_or_fail():
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    with threadpool_limits(3, "blas"):
        first, second = blas_for(10), blas_for(10)
        first.__enter__(), second.__enter__()
        assert threads() == {1}
        first.__exit__(None, None, None), second.__exit__(None, None, None)
        with pytest.raises(ZeroDivisionError), blas_for(10):
            raise ZeroDivisionError
        with blas_for(5000):
            assert threads() == {3}


def test_a_seed_gives_the_same_bits_on_any_number_of_cores(cores, monkeypatch):
    monkeypatch.setattr("jaxord.uncertainty.blocks._BLOCK_CELLS", 1000)
    found = []
    for count in (1, 5):
        cores(count)
        fit = jo.Model("y ~ x", DOZEN).fit()
        found.append([fit.draws, fit.simulate(100), fit.contrast("x").estimate, fit.goodness_of_fit().tests])
    assert all(one.equals(many) for one, many in zip(*found, strict=True))


@pytest.mark.parametrize("formula", ["y ~ x", pytest.param("y ~ x + (1 | g)", marks=pytest.mark.slow)])
@pytest.mark.filterwarnings("ignore::jaxord.FitWarning")
@pytest.mark.slow
def test_a_rehearsal_compiles_ahead_just_what_the_run_needs(formula, cores, monkeypatch):
    compile_program, threads, found = compilation._compile, [], []

    def recorded(*arguments):
        threads[-1].append(threading.current_thread())
        return compile_program(*arguments)

    monkeypatch.setattr(compilation, "_compile", recorded)
    for count in (1, 2):
        cores(count), threads.append([])
        monkeypatch.setattr(programs, "_kept", collections.OrderedDict())
        found.append(jo.Model(formula, DOZEN).fit(draws=100).draws)
    assert len(threads[0]) == len(threads[1]) > 1
    assert threading.main_thread() not in threads[1]
    assert found[0].equals(found[1])


@pytest.mark.slow
def test_chains_in_lanes_are_the_chains_vmapped_together(monkeypatch, x64):
    kernel, found = jo.gibbs.albert_chib(jo.Model("y ~ x + (1 | g)", DOZEN, link="probit").problem), []
    for least_rows, lanes in [(1, 4), (10**9, 1)]:
        monkeypatch.setattr(chains, "_LEAST_LANE_ROWS", least_rows)
        assert chains.Pace.of(kernel.problem, 4, 1).lanes == (lanes if jax.default_backend() == "cpu" else 1)
        found.append(jo.gibbs.run(jax.random.key(0), kernel, 30, warmup=5, thin_effects=7)[0])
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-8), *found)
    assert len(np.unique(found[0].coef[:, -1])) == 4
