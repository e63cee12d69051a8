"""A level that happens to be empty costs a simulated trial nothing."""

import jax
import numpy as np
import pytest

from jaxord import core, mle

_rng = np.random.default_rng(0)
X = _rng.normal(size=(120, 2))
Y = np.digitize(X[:, 0] + _rng.logistic(size=120), [-1, 0, 1])
AT_THE_ENDS = [[0, 1, 2, 3], [2, 3, 4, 5], [1, 2, 3, 4]]
ANYWHERE = [*AT_THE_ENDS, [0, 1, 4, 5], [0, 2, 3, 5]]


@pytest.mark.parametrize(
    ("options", "places"),
    [
        ({}, ANYWHERE),
        ({"link": "cloglog", "nonparallel": 1.0 * (X[:, 1:] > 0)}, ANYWHERE),
        pytest.param({"family": "sequential", "link": "probit"}, ANYWHERE, marks=pytest.mark.slow),
        pytest.param({"family": "adjacent"}, AT_THE_ENDS, marks=pytest.mark.slow),
        ({"thresholds": "symmetric"}, ANYWHERE[2:]),
    ],
    ids=["logit", "nonparallel", "sequential", "adjacent", "symmetric"],
)
def test_the_fit_is_that_without_the_level(options, places, x64):
    def fit(y, levels):
        problem = core.Problem(X[:, :1], y, levels, **options)
        solution = mle.fit(problem)
        return solution, core.log_likelihood(problem, solution.params)

    (full, _), (sparse, logliks) = fit(Y, 4), jax.jit(jax.vmap(lambda y: fit(y, 6)))(np.array(places)[:, Y])
    assert sparse.converged.all() and (sparse.status == core.Status.BOUNDARY).all()
    np.testing.assert_allclose(sparse.params.coef[:, 0], full.params.coef[0], rtol=1e-7)
    np.testing.assert_allclose(sparse.cov[:, 5, 5], full.cov[3, 3], rtol=1e-6)
    np.testing.assert_allclose([sparse.loglik, logliks], full.loglik, rtol=1e-7)


def test_in_an_adjacent_model_an_empty_middle_level_still_counts_as_a_step(x64):
    y = 1 * (Y > 1)
    spaced, binary = (mle.fit(core.Problem(X[:, :1], y * top, top + 1, "adjacent")) for top in (2, 1))
    np.testing.assert_allclose(2 * spaced.params.coef, binary.params.coef, rtol=1e-6)


def test_no_trial_with_a_rare_level_fails_in_single_precision():
    arm = (np.arange(60) % 2).astype(np.float32)

    def trial(key):
        y = core.sample(key, arm, np.float32([-4, -0.5, -0.45, 1, 5]))
        return mle.fit(core.Problem(arm[:, None], y, 6)).status

    status = jax.jit(jax.vmap(trial))(jax.random.split(jax.random.key(0), 300))
    assert (status <= core.Status.BOUNDARY).all() and (status == core.Status.BOUNDARY).mean() > 0.5
