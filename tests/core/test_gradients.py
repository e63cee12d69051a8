"""Every public function under `jit`, `vmap` and `grad`, in both precisions, against differences in double."""

import jax
import numpy as np
import oracle
import pytest

import jaxord as jo
from jaxord import core

KEY = jax.random.key(0)
X, Y = np.array([[0.0], [1], [3], [2]]), np.array([0, 1, 2, 1])


def regression(v):
    groups = [core.Groups(Y % 2, 2)]
    problem = core.Problem(X.astype(v.dtype) * v[3], Y, 3, link="loglog", scale=X.astype(v.dtype), groups=groups)
    return core.log_likelihood(problem, core.Params(v[:2], v[2:3], scale=v[2:3], sd=v[3:], effects=(v[:2, None],)))


FUNCTIONS = {
    "probs": lambda v: core.probs(v[2], v[:2], "cumulative", "cauchit", v[3]),
    "log_probs": lambda v: core.log_probs(v[2], v[:2], "adjacent", "probit", v[3]),
    "marginalize": lambda v: core.marginalize(v[2], v[:2], jo.effects.Normal(v[3]), link="probit", scale=v[1]).odds,
    "marginalize, discrete": lambda v: (
        core.marginalize(v[2], v[:2], jo.effects.Discrete(v[2:], v[1::2]), "sequential").probs
    ),
    "log_likelihood": regression,
}
POINTS = np.array([[-0.5, 1.0, 0.3, 1.2], [0.4, 0.6, -0.8, 0.7]])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_gradients_match_differences(name):
    with jax.enable_x64(True):
        values = jax.jit(jax.vmap(FUNCTIONS[name]))
        expected = np.stack([(values(POINTS + step) - values(POINTS - step)) / 2e-6 for step in 1e-6 * np.eye(4)], -1)
        # Single precision must hold even where double is on offer.
        for dtype, tolerance in {"float64": 1e-7, "float32": 1e-4}.items():
            gradients = jax.jit(jax.vmap(jax.jacrev(FUNCTIONS[name])))(POINTS.astype(dtype))
            assert jax.eval_shape(values, POINTS.astype(dtype)).dtype == dtype
            np.testing.assert_allclose(gradients, expected, rtol=tolerance, atol=tolerance)


def test_a_truncated_normal_draw_is_differentiable_in_its_bounds(dtype):
    lower, upper = np.array([[-np.inf, -1, 9, 40, -1], [0.5, 2, np.inf, 41, np.inf]], dtype)
    draw = jax.jit(lambda lower, upper: core.truncated_normal(KEY, lower, upper))
    gradients = jax.jit(jax.grad(lambda *bounds: draw(*bounds).sum(), (0, 1)))(lower, upper)
    step, tolerance = {"float32": (2.0**-7, 1e-3), "float64": (1e-6, 1e-7)}[dtype]
    for gradient, (a, b) in zip(gradients, step * np.eye(2, dtype=dtype), strict=True):
        expected = (draw(lower + a, upper + b) - draw(lower - a, upper - b)) / (2 * step)
        np.testing.assert_allclose(gradient, expected, atol=tolerance)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (core.Params(np.array([0.0]), np.ones(1)), r"thresholds has shape \(1,\), and needs \(2,\)"),
        (core.Params(np.array([0.0, 1]), np.ones((5, 1))), "use vmap"),
        (core.Params(np.array([1.0, 0]), np.ones(1)), "must increase"),
        (core.Params(np.array([0.0, 1]), np.array([np.nan])), "coef has values that are NaN"),
    ],
)
def test_wrong_parameters_are_refused(params, message):
    with pytest.raises(jo.InputError, match=message):
        core.log_likelihood(core.Problem(X, Y, 3), params)


def test_wrong_traced_values_never_give_a_number():
    def results(y, thresholds):
        problem, params = core.Problem(X, y, 3), core.Params(thresholds, np.ones(1))
        return (
            core.log_likelihood(problem, params),
            core.simulate(KEY, problem, params)[2],
            core.draw_latent(KEY, problem, params)[2, 0],
        )

    batch = jax.jit(jax.vmap(results))(np.array([Y, Y, [0, 1, 3, 1]]), np.array([[0.0, 1], [1, 0], [0, 1]]))
    assert [list(np.isnan(batch[0])), list(batch[1] == -1), list(np.isnan(batch[2]))] == [[False, True, True]] * 3


@pytest.mark.parametrize(
    "call",
    [
        lambda: core.sample(0, 0.0, [0.0]),
        lambda: core.sample(KEY, np.zeros(3), [0.0], shape=(2,)),
        lambda: core.probs(np.nan, [0.0]),
        lambda: core.probs(np.zeros(3), np.zeros((2, 1))),
        lambda: core.truncated_normal(KEY, np.zeros(2), np.ones(3)),
        lambda: jo.mle.fit(X),
        lambda: jo.gibbs.run(KEY, core.Problem(X, Y, 3)),
    ],
)
def test_wrong_arguments_are_refused_by_jaxord_itself(call):
    with pytest.raises(jo.InputError):
        call()


@pytest.mark.parametrize("link", oracle.NOISE)
def test_a_cumulative_probability_rises_through_a_cut_of_exactly_zero(link, x64):
    slope = jax.grad(
        lambda cut: core.marginalize(0.0, cut[None], jo.effects.Discrete([0], [1]), link=link).cumulative[0]
    )
    assert slope(0.0) == pytest.approx(oracle.NOISE[link].pdf(0))
