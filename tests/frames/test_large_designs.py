"""A large design is padded, merged and standardised by other routes than a small one."""

import jax
import numpy as np
import pandas as pd
import pytest

import jaxord as jo
from jaxord import core
from jaxord.inference import basis
from jaxord.mle import separation


def test_standard_predictors_by_blocks_are_numpys(monkeypatch, x64):
    monkeypatch.setattr(basis, "_MANY_CELLS", 0)
    rng = np.random.default_rng(0)
    X = 1e4 + rng.normal(size=(40_001, 4)) @ rng.normal(size=(4, 4))
    weights = rng.integers(0, 3, len(X)).astype(float)
    X[0], weights[0] = 1e9, 0
    problem = core.Problem(X[:, 1:], np.arange(len(X)) % 3, 3, "sequential", weights=weights, nonparallel=X[:, :1])
    rows = jax.jit(lambda problem: basis.standardize(problem)[0].rows)(problem.padded())
    found = np.hstack([rows.Z, rows.X])[: len(X)]

    root = np.linalg.cholesky(np.cov(X.T, aweights=weights, ddof=0))
    expected = np.linalg.solve(root, (X - np.average(X, 0, weights)).T).T
    np.testing.assert_allclose(found[1:], expected[1:], atol=1e-7)
    assert not found[0].any()


@pytest.mark.parametrize("copies", [1, 2])
def test_repeated_rows_merge_however_far_apart(copies):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": rng.integers(0, 3, 5000), "x": rng.normal(size=5000)})
    merged = jo.Model("y ~ x", pd.concat([data] * copies)).frame.merged[0]
    assert merged.num_rows == len(data)
    assert (merged.weights == copies).all()


def test_collinear_columns_are_named_across_blocks():
    x = np.random.default_rng(0).normal(1e3, 1, (2, 20_000))
    data = pd.DataFrame({"y": np.arange(20_000) % 3, "a": x[0], "b": x[1], "c": x[0] - x[1]})
    with pytest.raises(jo.InputError, match="'c' is collinear with 'a'"):
        jo.Model("y ~ a + b + c", data)
    data.loc[19_999, "c"] += 1
    assert jo.Model("y ~ a + b + c", data).problem.X.shape == (20_000, 3)


def with_large_factor(rows, groups):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=rows), "g": [f"g{j:04}" for j in np.arange(rows) % groups]})
    data["y"] = np.digitize(data.x + rng.logistic(size=rows), [-1, 1])
    return data.assign(x=data.x + 1e6, o=rng.normal(size=rows), w=rng.integers(0, 9, rows))


@pytest.mark.slow
@pytest.mark.parametrize(("formula", "options"), [("y ~ x + g + offset(o)", {"scale": "o"}), ("o ~ x + g", {})])
def test_a_sparse_design_gives_a_sampler_the_same_density(formula, options, x64):
    data = with_large_factor(1500, 150)
    kernel = jo.gibbs.blocked(jo.Model(formula, data[data.w > 0], weights="w", **options).problem)
    assert kernel.posterior.sparse is not None
    dense = kernel._replace(posterior=kernel.posterior._replace(sparse=None))
    position = kernel.gaussian.disperse(jax.random.key(0))
    density = jax.jit(lambda each: jax.value_and_grad(lambda at: each.target().evaluate(at)[0])(position))
    for ours, theirs in zip(density(kernel), density(dense), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-7)


def test_the_separated_levels_of_a_large_factor_are_named():
    data = with_large_factor(3000, 1000)
    data.loc[data.g == "g0000", "y"] = [0, 1, 2]
    frame = jo.Model("y ~ x + g", data).frame
    at_an_end = data.groupby("g").y.mean().isin([0, 2])
    named = [frame.parallel_names[j] for j in separation.separating_columns(frame.problem)]
    assert named == [f"g[T.{label}]" for label in at_an_end.index[at_an_end]]
