"""Changes to the data that must not change the answer."""

import jax
import numpy as np
import oracle
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from jaxord import core, mle

ROWS = 48
MIRROR = {"cloglog": "loglog", "loglog": "cloglog"}
seeded = settings(max_examples=25, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 2**32)
MODELS = [("cumulative", "cloglog"), ("adjacent", "probit"), ("sequential", "logit")]


def data(seed, rows=ROWS):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 2))
    return rng, x, np.digitize(x[:, 0] + rng.logistic(size=rows), [-1, 0, 1])


def fit(model, x, y, weights=None):
    """With a slope for both columns, and the second in the scale too."""
    with jax.enable_x64(True):
        solution = mle.fit(core.Problem(x, y, 4, *model, weights, scale=x[:, 1:]))
        return jax.tree.map(np.asarray, solution)


def reference(*arguments):
    solution = fit(*arguments)
    assume(solution.converged)
    return solution


def assert_same(one, other):
    np.testing.assert_allclose(one.params.flatten(), other.params.flatten(), rtol=1e-6, atol=1e-8)
    np.testing.assert_allclose(one.cov, other.cov, rtol=1e-5, atol=1e-8)
    assert one.loglik == pytest.approx(other.loglik)


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
@seeded
@given(seeds)
def test_shuffling_rows(model, seed):
    rng, x, y = data(seed)
    order = rng.permutation(ROWS)
    assert_same(reference(model, x, y), fit(model, x[order], y[order]))


@pytest.mark.parametrize("model", MODELS)
@seeded
@given(seeds)
def test_weights_are_repeated_rows(model, seed):
    rng, x, y = data(seed)
    drawn = rng.integers(ROWS, size=ROWS)
    assert_same(reference(model, x[drawn], y[drawn]), fit(model, x, y, np.bincount(drawn, minlength=ROWS)))


@pytest.mark.parametrize("model", MODELS)
@seeded
@given(seeds, st.floats(-6, 6), st.floats(-100, 100))
def test_changing_units(model, seed, log_unit, origin):
    _, x, y = data(seed)
    units = 10.0 ** np.array([log_unit, -log_unit])
    plain, changed = reference(model, x, y), fit(model, (x + np.array([origin, 0])) * units, y)
    np.testing.assert_allclose(changed.params.coef * units, plain.params.coef, rtol=1e-6)
    np.testing.assert_allclose(changed.params.scale * units[1], plain.params.scale, rtol=1e-6)
    assert changed.loglik == pytest.approx(plain.loglik)


@pytest.mark.parametrize("model", MODELS[:2])
@seeded
@given(seeds)
def test_reversing_the_levels(model, seed):
    (_, x, y), (family, link) = data(seed), model
    plain, turned = reference(model, x, y), fit((family, MIRROR.get(link, link)), x, 3 - y)
    expected = plain.params._replace(thresholds=-plain.params.thresholds[::-1], coef=-plain.params.coef)
    np.testing.assert_allclose(turned.params.flatten(), expected.flatten(), rtol=1e-6, atol=1e-8)


probs = jax.jit(core.probs, static_argnums=(2, 3))


@settings(seeded, max_examples=200)
@given(
    st.sampled_from(oracle.FAMILIES),
    st.sampled_from(list(oracle.NOISE)),
    st.floats(-60, 60),
    st.lists(st.floats(1e-6, 10), min_size=3, max_size=3),
)
def test_probabilities_sum_to_one(family, link, eta, gaps):
    values = np.asarray(probs(np.float32(eta), np.cumsum(gaps, dtype=np.float32), family, link))
    assert (values >= 0).all()
    assert values.sum() == pytest.approx(1, abs=2e-5)
