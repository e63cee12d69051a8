"""What jaxord would ask of a GPU, checked without one: its programs lower for CUDA, are few, and fit in memory.

The CPU stands in for the device, with every choice made as for an accelerator.
"""

import collections
import dataclasses
import math
import re
import types

import jax
import numpy as np
import pandas as pd
import pytest

import jaxord as jo
from benchmarks import workloads
from jaxord import core, gibbs, mle, nuts
from jaxord.gibbs.collapsed import subsampling
from jaxord.runtime import compilation, devices, programs

slow = pytest.mark.slow
KEY = jax.random.key(0)
MOST_BYTES = 2**30
"""Of any one array. A program holds a few such at once, and a small GPU has 8 GB."""


def pretend_to_have_a_gpu(patch):
    patch.setattr(devices, "default_device", lambda: types.SimpleNamespace(platform="gpu"))
    patch.setattr(programs, "_kept", collections.OrderedDict())


def largest_array(lowered):
    """In bytes. XLA never stores some of them, so this overstates the memory. No step may need the host."""
    text = lowered.as_text()
    assert all(name.startswith("cu") for name in re.findall(r"custom_call @(\w+)", text))
    arrays = set(re.findall(r"tensor<((?:\d+x)*)[a-z]+(\d+)>", text))
    return max(math.prod(map(int, shape.split("x")[:-1])) * math.ceil(int(bits) / 8) for shape, bits in arrays)


def largest_planned(function, *arguments):
    return largest_array(jax.jit(function).trace(*arguments).lower(lowering_platforms=("cuda",)))


def random_problem(rows, levels, groups=(), terms=1, **options):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 10))
    factors = [core.Groups(rng.integers(size, size=rows), size, X[:, :terms] if terms > 1 else None) for size in groups]
    return core.Problem(X, np.arange(rows) % levels, levels, groups=factors, **options)


ENGINES = {
    "mle": mle.fit,
    "gibbs": lambda problem: gibbs.run(KEY, gibbs.blocked(problem)),
    "albert-chib": lambda problem: gibbs.run(KEY, gibbs.albert_chib(problem)),
    "nuts": lambda problem: nuts.run(KEY, problem),
}
LARGE = {
    "500 levels": {"levels": 500},
    "probit": {"levels": 7, "link": "probit"},
    "sequential": {"levels": 50, "family": "sequential"},
    "groups": {"levels": 7, "groups": [10_000], "link": "probit"},
    "random slopes": {"levels": 7, "groups": [1000], "terms": 2},
    "crossed": {"levels": 7, "groups": [10_000, 200]},
}


@pytest.mark.parametrize(
    ("engine", "model"),
    [
        ("mle", "500 levels"),
        ("gibbs", "500 levels"),
        ("mle", "groups"),
        *(pytest.param("mle", model, marks=slow) for model in ("sequential", "random slopes", "crossed")),
        *(pytest.param("gibbs", model, marks=slow) for model in ("sequential", "groups", "random slopes", "crossed")),
        *(pytest.param("albert-chib", model, marks=slow) for model in ("probit", "groups")),
        *(pytest.param("nuts", model, marks=slow) for model in ("500 levels", "groups")),
    ],
)
def test_a_million_rows_fit_in_memory(engine, model, monkeypatch, x64):
    """A whole fit is lowered as one program, with every branch, and never run."""
    pretend_to_have_a_gpu(monkeypatch)
    assert largest_planned(ENGINES[engine], random_problem(10**6, **LARGE[model])) <= MOST_BYTES


def test_a_subsample_makes_about_as_many_picks_as_it_needs(monkeypatch, x64):
    data = workloads.simulate(30_000, 2, (0.3, 0.4, 0.3), (), seed=0)
    kernel = gibbs.blocked(core.Problem(data[["x0", "x1"]].to_numpy(), data.y.to_numpy(), 3))
    subsample = subsampling.plan_subsample(kernel.posterior, kernel.gaussian.center, 10**6)
    pretend_to_have_a_gpu(monkeypatch)

    def estimate(subsample, posterior, positions):
        params = jax.vmap(posterior.standard_params)(positions)
        return subsample.log_likelihoods(KEY, posterior.problem, params)

    # A pass of four million picks would take 64 MB for their predictors alone.
    assert largest_planned(estimate, subsample, kernel.posterior, np.zeros((2000, 4))) <= 4e6


@dataclasses.dataclass
class Usage:
    calls: int = 0
    largest: int = 0


@pytest.fixture
def on_a_gpu(monkeypatch):
    """Runs a call on the CPU, and returns its result and what it asked of the device."""

    def run(call):
        usage, lower, kept_program = Usage(), jax.stages.Traced.lower, compilation.kept_program

        def lower_for_both(traced, **options):
            usage.largest = max(usage.largest, largest_array(lower(traced, lowering_platforms=("cuda",))))
            return lower(traced, **options)

        def count(signature, make):
            usage.calls += signature.effort is not None  # the others are traced into an outer program
            return kept_program(signature, make)

        with monkeypatch.context() as patch:
            pretend_to_have_a_gpu(patch)
            patch.setattr(jax.stages.Traced, "lower", lower_for_both)
            patch.setattr(compilation, "kept_program", count)
            return call(), usage

    return run


def model_of(rows, groups=(), scale=None):
    data = workloads.simulate(rows, 3, (0.2, 0.3, 0.3, 0.2), groups, seed=0)
    return jo.Model(workloads.formula(data), data, link="probit", scale=scale)


@pytest.mark.parametrize(
    ("method", "groups", "most_calls"),
    [
        ("mle", (), 5),
        pytest.param("mle", (100,), 5, marks=slow),
        pytest.param("mle", (100, 20), 5, marks=slow),
        pytest.param("gibbs", (), 20, marks=slow),
        pytest.param("gibbs", (100,), 100, marks=slow),
        pytest.param("albert-chib", (), 20, marks=slow),
        pytest.param("nuts", (), 20, marks=slow),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:.*(R-hat|effective):jaxord.FitWarning")
def test_a_fit_takes_few_calls_and_agrees_with_the_cpus(method, groups, most_calls, on_a_gpu, report):
    model = model_of(2000, groups)
    fit, usage = on_a_gpu(lambda: model.fit(method))
    report(str(usage))
    assert 0 < usage.calls <= most_calls
    assert 0 < usage.largest <= MOST_BYTES
    found, expected = fit.summary(), model.fit("mle").summary()
    # On this many rows a posterior mean lies well within a standard error of the maximum.
    assert (abs(found.estimate - expected.estimate) <= (1e-4 if method == "mle" else 0.5) * expected.sd).all()


RESULTS = {
    "predict": lambda fit: fit.predict().estimate,
    "predict_proba": lambda fit: fit.predict_proba(),
    "contrast": lambda fit: fit.contrast("x0").estimate,
    "loo": lambda fit: pd.Series(fit.loo().elpd),
}


@pytest.fixture(scope="module", params=[{}, {"groups": (100,)}, {"scale": "x0"}], ids=["fixed", "mixed", "scale"])
def large_fit(request):
    """Its draws x rows x levels would take 2.6 GB. With a continuous scale term no row is interpolated."""
    return model_of(20_000, **request.param).fit()


@slow
@pytest.mark.parametrize("result", RESULTS)
def test_a_result_takes_few_calls_and_equals_the_cpus(result, large_fit, on_a_gpu, report):
    # A fit remembers its answers, so each side gets a copy.
    found, usage = on_a_gpu(lambda: RESULTS[result](dataclasses.replace(large_fit)))
    report(str(usage))
    assert 0 < usage.calls <= 50
    assert 0 < usage.largest <= MOST_BYTES
    np.testing.assert_allclose(found, RESULTS[result](dataclasses.replace(large_fit)), rtol=1e-8, atol=1e-12)


def test_xla_knows_the_options_for_a_gpu():
    """jaxord would leave an unknown one out in silence."""
    assert jax.jit(lambda x: x + 1).lower(1.0).compile(compilation._GPU_OPTIONS)(1.0) == 2
