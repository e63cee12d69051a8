"""The array layer inside a caller's own JAX program."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import numpyro
import oracle
import pytest
from samples import BASE_ESTIMATES, DOZEN

import jaxord as jo
from jaxord import core, gibbs, mle, nuts

X, Y = DOZEN[["x"]].to_numpy(float), DOZEN.y.to_numpy() - 1
KEY = jax.random.key(0)


def simulate(seed, rows=300):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 2))
    return x, np.searchsorted([-0.5, 1], x @ [0.8, -0.4] + rng.logistic(size=rows))


def test_mle_follows_the_dtype(dtype):
    solution = mle.fit(core.Problem(X.astype(dtype), Y, 3))
    assert solution.params.coef.dtype == dtype
    np.testing.assert_allclose(solution.params.flatten(), BASE_ESTIMATES, rtol=2e-5)


def test_each_member_of_a_batch_has_its_own_status(x64):
    codes = np.array([Y, np.sort(Y), np.where(Y == 2, 7, Y)])
    solutions = jax.jit(jax.vmap(lambda y: mle.fit(core.Problem(X, y, 3))))(codes)
    assert list(solutions.status) == [core.Status.CONVERGED, core.Status.SEPARATION, core.Status.NOT_FINITE]
    np.testing.assert_allclose(solutions.params.flatten()[0], BASE_ESTIMATES, rtol=1e-6)
    assert np.isnan(solutions.params.flatten()[1:]).all()


def test_mle_is_differentiable_in_the_weights(x64):
    @jax.jit
    def slope(weights):
        return mle.fit(core.Problem(X, Y, 3, weights=weights)).params.coef[0]

    steps = 1e-5 * np.eye(12)
    by_differences = [(slope(1 + step) - slope(1 - step)) / 2e-5 for step in steps]
    np.testing.assert_allclose(jax.jit(jax.grad(slope))(np.ones(12)), by_differences, rtol=1e-5)


def test_gibbs_runs_under_jit_and_vmap_in_single_precision():
    data = [simulate(seed) for seed in range(2)]
    run = jax.jit(jax.vmap(lambda key, x, y: gibbs.run(key, gibbs.blocked(core.Problem(x, y, 3)), 1000, 2)[0]))
    batch = run(jax.random.split(KEY), *map(np.array, zip(*data, strict=True)))
    assert batch.coef.shape == (2, 2, 1000, 2)
    assert batch.coef.dtype == np.float32
    for draws, (x, y) in zip(np.asarray(batch.coef), data, strict=True):
        alone = gibbs.run(KEY, gibbs.blocked(core.Problem(x, y, 3)), 50_000)[0]
        oracle.assert_mean(draws[..., 0], np.mean(alone.coef[..., 0]))


def test_a_kernel_samples_in_the_callers_own_scan(x64):
    kernel = gibbs.blocked(core.Problem(X, Y, 3))

    def chain(key):
        def step(state, key):
            state, _ = kernel.step(key, state)
            return state, state.params.coef[0]

        return jax.lax.scan(step, kernel.init(key), jax.random.split(key, 3000))[1][100:]

    by_hand = jax.jit(jax.vmap(chain))(jax.random.split(KEY, 4))
    oracle.assert_mean(by_hand, np.mean(gibbs.run(KEY, kernel, 100_000)[0].coef))


def test_the_numpyro_model_runs_in_numpyros_own_mcmc(x64):
    problem = core.Problem(*simulate(0), 3)
    mcmc = numpyro.infer.MCMC(
        numpyro.infer.NUTS(nuts.model(problem)), num_warmup=300, num_samples=2000, progress_bar=False
    )
    mcmc.run(KEY)
    expected = np.mean(gibbs.run(KEY, gibbs.blocked(problem), 50_000)[0].coef[..., 0])
    oracle.assert_mean(mcmc.get_samples(group_by_chain=True)["coef"][..., 0], expected)


def test_the_ordinal_distribution():
    distribution = nuts.Ordinal(np.array([-20.0, 0.5]), np.array([-1.0, 1.0]), "sequential", "probit")
    assert distribution.sample(KEY, (5,)).shape == (5, 2)
    expected = np.log(oracle.level_probs(np.array([[19, -1.5], [21, 0.5]]), "sequential", "probit"))
    np.testing.assert_allclose(distribution.log_prob(distribution.enumerate_support()), expected, rtol=1e-5, atol=1e-9)


def test_a_refit_on_similar_data_compiles_nothing():
    def fit(seed, rows):
        x, y = simulate(seed, rows)
        model = jo.Model("y ~ a + b", {"a": x[:, 0], "b": x[:, 1], "y": y})
        return model.fit(seed=seed).predict_proba(), model.fit("mle").predict()

    compilations = []

    def record(event, seconds, **details):
        if "backend_compile" in event:
            compilations.append(details)

    fit(0, 300)
    jax.monitoring.register_event_duration_secs_listener(record)
    try:
        fit(1, 311)
        assert not compilations
        jax.jit(lambda x: x + 1)(1)
        assert compilations, "the listener should see a compilation"
    finally:
        jax.monitoring.unregister_event_duration_listener(record)


def test_the_frame_layer_leaves_the_callers_precision_alone_in_any_thread():
    def fit():
        return jo.Model("y ~ x", DOZEN.assign(x=DOZEN.x + 1.7e9)).fit("mle"), jax.config.jax_enable_x64

    with ThreadPoolExecutor(1) as pool:
        result, enabled = pool.submit(fit).result()
    assert not enabled
    assert not jax.config.jax_enable_x64
    assert result.summary().estimate["x"] == pytest.approx(BASE_ESTIMATES[2])


def test_the_array_layer_imports_no_frame_libraries():
    code = "import sys; from jaxord import core, gibbs, mle; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "jaxord.gibbs" in loaded
    assert not {"pandas", "arviz_stats", "numpyro", "matplotlib"} & set(loaded)
