"""The array layer inside a caller's own JAX program."""

import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from samples import BASE_ESTIMATES, DOZEN
from scipy import optimize

import jaxord as jo
from jaxord import core, gibbs, mle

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


def assert_gradient_matches_differences(function, *point, rtol):
    """Along one seeded direction per argument."""
    rng, function = np.random.default_rng(0), jax.jit(jax.value_and_grad(function, range(len(point))))
    for i, gradient in enumerate(function(*point)[1]):
        step = 1e-4 * rng.random(np.shape(gradient))
        ends = [function(*point[:i], point[i] + sign * step, *point[i + 1 :])[0] for sign in (1, -1)]
        assert np.vdot(gradient, step) == pytest.approx(float(ends[0] - ends[1]) / 2, rel=rtol), f"argument {i}"


@pytest.mark.slow
def test_mle_is_differentiable_in_data_weights_and_priors(x64):
    x, y = simulate(0, 60)

    def estimate(x, w, weights, offset, mean, sd):
        options = {"weights": weights, "offset": offset, "scale": w, "priors": {"coef": jo.priors.Normal(mean, sd)}}
        solution = mle.fit(core.Problem(x, y, 3, **options), penalized=True)
        return solution.params.flatten().sum() + solution.loglik + solution.cov[2, 2]

    assert_gradient_matches_differences(estimate, x, x[:, :1] ** 2 / 4, np.ones(60), x[:, 1] / 3, 0.1, 0.5, rtol=1e-5)


def test_the_derivative_in_a_weight_of_zero_is_that_of_adding_the_row(x64):
    def slope(weight):
        return mle.fit(core.Problem(X, Y, 3, weights=jnp.ones(12).at[4].set(weight))).params.coef[0]

    slope = jax.jit(jax.value_and_grad(slope))
    np.testing.assert_allclose(slope(0.0)[1], (slope(1e-6)[0] - slope(0.0)[0]) / 1e-6, rtol=1e-4)


def test_a_penalized_fit_is_the_mode_in_the_users_units(x64):
    def loss(p):
        probs = oracle.level_probs(p[:2, None] - p[2] * X[:, 0], "cumulative", "logit")
        return -np.log(probs[np.sort(Y), range(12)]).sum() + (p[2] / 0.5) ** 2 / 2

    problem = core.Problem(X, np.sort(Y), 3, priors={"coef": jo.priors.Normal(0, 0.5)})
    mode = optimize.minimize(loss, [3, 6, 0.5], method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-13}).x
    np.testing.assert_allclose(mle.fit(problem, penalized=True).params.flatten(), mode, rtol=1e-6)
    assert mle.fit(problem).status == core.Status.SEPARATION


@pytest.mark.slow
@pytest.mark.parametrize("factors", [1, 2])
def test_a_mixed_fit_is_differentiable(factors, x64):
    rng, codes = np.random.default_rng(0), (np.arange(96) // 8, np.arange(96) % 8)[:factors]
    x = rng.normal(size=(96, 1))
    y = np.digitize(x[:, 0] + sum(1.5 * rng.normal(size=12)[part] for part in codes) + rng.logistic(size=96), [-1, 1])

    def estimate(x, weights, width):
        groups = [core.Groups(part, part.max() + 1) for part in codes]
        problem = core.Problem(x, y, 3, weights=weights, groups=groups, priors={"sd": jo.priors.HalfNormal(width)})
        return mle.fit(problem, penalized=True).params.flatten().sum()

    assert_gradient_matches_differences(estimate, x, np.ones(96), 1.0, rtol=1e-4)


@pytest.mark.parametrize("mixed", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_gibbs_vmaps_over_data_weights_and_priors_in_single_precision(mixed):
    def run(key, x, y, weights, sd, draws=1000):
        groups = [core.Groups(np.arange(64) // 8, 8)] * mixed
        problem = core.Problem(x, y, 3, weights=weights, priors={"coef": jo.priors.Normal(0, sd)}, groups=groups)
        return gibbs.run(key, gibbs.blocked(problem), draws, 2)

    members = [(*simulate(seed, 64), np.full(64, 1.0 + seed), sd) for seed, sd in enumerate([1.0, 0.1, -1.0, 1.0])]
    members[3][1][0] = 3
    batch, info = jax.jit(jax.vmap(run))(jax.random.split(KEY, 4), *map(np.array, zip(*members, strict=True)))
    assert (batch.coef.shape, batch.coef.dtype) == ((4, 2, 1000, 2), np.float32)
    for draws, member in zip(np.asarray(batch.coef[:2]), members, strict=False):
        oracle.assert_mean(draws[..., 0], np.mean(run(KEY, *member, 50_000)[0].coef[..., 0]))
    # A negative prior SD, and a level that does not exist.
    assert np.isnan(batch.flatten()[2:]).all()
    np.testing.assert_allclose(info.failures.mean((1, 2)), [0, 0, 1, 1], atol=0.01)


@pytest.mark.parametrize("mixed", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_refit_on_similar_data_traces_and_compiles_nothing(mixed):
    def fit(seed, rows):
        x, y = simulate(seed, rows)
        model = jo.Model(
            "y ~ a + b" + " + (1 | g)" * mixed, {"a": x[:, 0], "b": x[:, 1], "y": y, "g": (y + np.arange(rows)) // 6}
        )
        problem = core.Problem(x, y, 3)
        arrays = mle.fit(problem), gibbs.run(KEY, gibbs.blocked(problem))
        return arrays, model.fit(seed=seed).predict_proba(), model.fit("mle").predict()

    events = []

    def record(event, seconds, **details):
        if "/compile/" in event:
            events.append((event, details))

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*at the boundary")
        fit(0, 300)
        jax.monitoring.register_event_duration_secs_listener(record)
        try:
            fit(1, 311)
            assert not events
            jax.jit(lambda x: x + 1)(1)
            assert {"jaxpr_trace_duration", "backend_compile_duration"} <= {event.split("/")[-1] for event, _ in events}
        finally:
            jax.monitoring.unregister_event_duration_listener(record)


@pytest.mark.parametrize("double", [False, True])
def test_no_call_changes_the_callers_settings_in_any_thread(double):
    def work(fails):
        with jax.enable_x64(double):
            before = dict(jax.config.values)
            fit = jo.Model("y ~ x", DOZEN.assign(x=DOZEN.x + 1.7e9)).fit("mle")
            if fails:
                with pytest.raises(jo.InputError):
                    fit.predict(kind="mode")
            mle.fit(core.Problem(X, Y, 3))
            assert dict(jax.config.values) == before
            assert jnp.zeros(()).dtype == ("float64" if double else "float32")
        return fit.summary().estimate["x"]

    before = dict(jax.config.values)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, [False, True] * 2)) == pytest.approx([BASE_ESTIMATES[2]] * 4)
    assert dict(jax.config.values) == before


def test_the_array_layer_imports_no_frame_libraries():
    code = "import sys; from jaxord import core, gibbs, mle; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "jaxord.gibbs" in loaded
    assert not {"pandas", "arviz_stats", "numpyro", "matplotlib"} & set(loaded)
