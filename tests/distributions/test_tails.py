"""Log-probabilities, their derivatives and truncated draws, far out and in both precisions."""

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import oracle
import pytest
from scipy import stats

from jaxord import InputError, core
from jaxord.distributions.links import LINKS
from jaxord.runtime.compilation import compiled, sized_for

mp.mp.dps = 120
TOLERANCE = {"float32": 2e-5, "float64": 1e-11}
CDF = {
    "logit": lambda t: 1 / (1 + mp.exp(-t)),
    "probit": mp.ncdf,
    "cloglog": lambda t: -mp.expm1(-mp.exp(t)),
    "loglog": lambda t: mp.exp(-mp.exp(-t)),
    "cauchit": lambda t: mp.atan2(1, -t) / mp.pi,
}
MIRROR = {"cloglog": "loglog", "loglog": "cloglog"}


def exact_log_prob(link, y, eta, low, high):
    ends = [None, mp.mpf(low) - eta, mp.mpf(high) - eta, None][y : y + 2]
    if ends[1] is None or (ends[0] is not None and ends[0] > 0):
        link, ends = MIRROR.get(link, link), [None if end is None else -end for end in ends[::-1]]
    return mp.log(CDF[link](ends[1]) - (0 if ends[0] is None else CDF[link](ends[0])))


@pytest.mark.parametrize("link", LINKS)
def test_values_and_gradients_match_mpmath(link, dtype):
    reach = {"cloglog": [-800, -60, 20], "loglog": [-20, 60, 800]}.get(link, [-800, -40, 40, 800])
    places = [*reach, -9, -5.5, -2, -0.25, 0, 0.5, 3, 5.5, 9]
    cases = [(y, -float(t), width) for y in range(3) for t in places for width in (2.0**-20, 2.0**-9, 0.125, 1, 6)]
    y, eta, width = (np.array(part) for part in zip(*cases, strict=True))

    def log_prob(eta, width, y):
        return core.log_prob(y, eta, jnp.stack([0 * width, width]), link=link)

    values, gradients = compiled()(jax.vmap(jax.value_and_grad(log_prob)))(eta.astype(dtype), width.astype(dtype), y)
    assert values.dtype == dtype
    expected = [float(exact_log_prob(link, y, mp.mpf(eta), 0, width)) for y, eta, width in cases]
    np.testing.assert_allclose(values, expected, rtol=TOLERANCE[dtype], atol=1e-30)
    slopes = [
        float(mp.diff(lambda eta, y=y, width=width: exact_log_prob(link, y, eta, 0, width), eta, h=mp.mpf("1e-30")))
        for y, eta, width in cases
    ]
    np.testing.assert_allclose(gradients, slopes, rtol=TOLERANCE[dtype], atol=TOLERANCE[dtype])


@pytest.mark.parametrize(
    ("link", "y", "cuts", "expected", "slope"),
    [
        ("probit", 1, (9, 10), -43.6282166323, 9.10845628801),
        ("probit", 1, (-41, -40), -804.608442014, -40.0249688472),
        ("logit", 1, (800, 801), -800.458675145, 1),
        ("cloglog", 0, (-800, 0), -800, -1),
        ("cloglog", 1, (7, 8), -1096.63315843, 1096.63315843),
        ("cauchit", 2, (0, 1e20), -47.1964317457, 1e-20),
    ],
)
def test_known_tail_values(link, y, cuts, expected, slope, dtype):
    value, gradient = jax.value_and_grad(lambda eta: core.log_prob(y, eta, np.array(cuts, dtype), link=link))(0.0)
    np.testing.assert_allclose([value, gradient], [expected, slope], rtol=TOLERANCE[dtype])


def test_nearly_equal_cuts(x64):
    value, gradient = jax.value_and_grad(lambda eta: core.log_prob(1, eta, [1, 1 + 2.0**-40], link="probit"))(0.0)
    np.testing.assert_allclose([value, gradient], [-29.1448257556, 1], rtol=1e-11)


@pytest.mark.parametrize("family", ["cumulative", "sequential"])
def test_probit_curvature_in_the_tail(family, dtype):
    second = jax.grad(jax.grad(lambda eta: core.log_prob(0, eta, [0.0], family, "probit")))
    exact = mp.diff(lambda t: mp.log(mp.ncdf(t)), -100, 2)
    np.testing.assert_allclose(jax.jit(second)(100.0), float(exact), rtol=TOLERANCE[dtype] / 10)


@pytest.mark.parametrize("family", ["cumulative", "sequential"])
@pytest.mark.parametrize("link", LINKS)
def test_end_levels_have_the_right_gradient_in_the_scale(family, link, x64):
    cuts, y = np.array([-0.5, 1.0]), np.array([0, 2])
    gradient = jax.jit(jax.jacrev(lambda scale: core.log_prob(y, 0.3, cuts, family, link, scale)))(1.5)
    up, down = (np.log(oracle.level_probs((cuts - 0.3) / s, family, link))[y] for s in (1.5 + 1e-6, 1.5 - 1e-6))
    np.testing.assert_allclose(gradient, (up - down) / 2e-6, rtol=1e-7)


@pytest.mark.parametrize("job", [(np.inf, False), (0, False), (0, True)])
def test_compiler_options_leave_elementary_functions_right(job, dtype):
    names = ["exp", "log", "log1p", "expm1", "tan", "tanh", "sin", "cos", "sqrt", "arcsin", "arctanh"]
    x = np.linspace(0.02, 0.98, 1000).astype(dtype)
    with sized_for(*job):
        results = compiled()(lambda x: [getattr(jnp, name)(x) for name in names])(x)
        # XLA has had it wrong on wide vectors.
        angles = compiled()(lambda x: jax.lax.map(jax.jit(jnp.arctan), x.reshape(2, -1)))(x)
    np.testing.assert_allclose(results, [getattr(np, name)(x) for name in names], rtol=TOLERANCE[dtype])
    np.testing.assert_allclose(angles.ravel(), np.arctan(x), rtol=TOLERANCE[dtype])


INTERVALS = [(-np.inf, np.inf), (-1, 2), (3, np.inf), (5, np.inf), (9, 10), (9, np.inf), (12, 12.05), (40, np.inf)]


@pytest.mark.parametrize("sign", [1, -1])
def test_truncated_normal_has_the_right_distribution(sign, dtype):
    lower, upper = np.sort(sign * np.array(INTERVALS, dtype), axis=1).T
    draws = np.asarray(jax.jit(core.truncated_normal, static_argnums=3)(jax.random.key(0), lower, upper, (100_000, 1)))
    assert draws.dtype == dtype
    assert np.isfinite(draws).all()
    assert ((lower <= draws) & (draws <= upper)).all()
    for column, a, b in zip(draws.T, lower, upper, strict=True):
        assert stats.kstest(column.astype(float), stats.truncnorm(float(a), float(b)).cdf).pvalue > 1e-5


@pytest.mark.parametrize("link", LINKS)
def test_truncated_quantiles_invert_the_distribution(link, x64):
    far = {"cloglog": (-800, 5), "loglog": (-5, 800)}.get(link, (-45, 31))
    for lower, upper in [(-1.0, 0.5), (-np.inf, far[0]), (far[1], np.inf), (2.0, 3.0)]:
        u = np.array([0.01, 0.3, 0.99])
        draws = jax.jit(LINKS[link].truncated_quantile)(u, float(lower), float(upper))
        cdf = CDF[MIRROR.get(link, link)] if lower > 0 else CDF[link]

        def mass(t, cdf=cdf, sign=-1 if lower > 0 else 1):
            return 0 if np.isinf(t) else cdf(sign * mp.mpf(float(t)))

        shares = np.array([float((mass(x) - mass(lower)) / (mass(upper) - mass(lower))) for x in draws])
        np.testing.assert_allclose(np.sort(np.minimum(shares, 1 - shares)), [0.01, 0.01, 0.3], rtol=1e-7)


@pytest.mark.parametrize("link", LINKS)
def test_uniforms_at_zero_and_one_give_finite_draws(link, dtype):
    lower, upper = np.array([*INTERVALS[1:], (-np.inf, -14), (-np.inf, 0), (-50, np.inf)], dtype).T
    draws = jax.jit(LINKS[link].truncated_quantile)(np.array([[0], [1]], dtype), lower, upper)
    assert np.isfinite(draws).all()


def test_reversed_bounds_are_refused_or_nan():
    with pytest.raises(InputError, match="lower <= upper"):
        core.truncated_normal(jax.random.key(0), 1.0, 0.0)
    assert np.isnan(jax.jit(core.truncated_normal)(jax.random.key(0), 1.0, 0.0))


@pytest.mark.parametrize("family", ["sequential", "adjacent"])
@pytest.mark.parametrize("link", LINKS)
@pytest.mark.slow
def test_the_other_families_match_mpmath(family, link, dtype):
    cuts = np.array([0.5, -0.25, 1.0])
    reach = {"cloglog": [-3, 60], "loglog": [-60, 3]}.get(link, [-300, -20, 20, 300])
    y, eta = (part.ravel() for part in np.meshgrid(range(4), [*reach, -2, 0.5]))

    def exact(y, eta):
        below, above = (
            [mp.log(CDF[name](sign * (mp.mpf(cut) - eta))) for cut in cuts]
            for name, sign in [(link, 1), (MIRROR.get(link, link), -1)]
        )
        if family == "sequential":
            return sum(above[:y]) + [*below, 0][y]
        heights = [sum(above[:k]) - sum(below[:k]) for k in range(4)]
        return -mp.log(sum(mp.exp(height - heights[y]) for height in heights))

    log_prob = jax.value_and_grad(lambda eta, y: core.log_prob(y, eta, cuts.astype(dtype), family, link))
    values, gradients = compiled()(jax.vmap(log_prob))(eta.astype(dtype), y)
    cases = list(zip(y.tolist(), eta.tolist(), strict=True))
    np.testing.assert_allclose(values, [float(exact(*case)) for case in cases], rtol=TOLERANCE[dtype], atol=1e-30)
    slopes = [float(mp.diff(lambda eta, y=y: exact(y, eta), eta, h=mp.mpf("1e-30"))) for y, eta in cases]
    np.testing.assert_allclose(gradients, slopes, rtol=TOLERANCE[dtype], atol=TOLERANCE[dtype])
