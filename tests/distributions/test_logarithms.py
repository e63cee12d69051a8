import jax
import mpmath
import numpy as np

from jaxord.distributions.logarithms import log, log1p

SIZES = np.exp(np.random.default_rng(0).uniform([[-700], [-40], [-1]], [[700], [0], [1]], (3, 500))).ravel()


def test_logarithms_are_right_to_the_last_places(x64):
    excesses = np.append(SIZES, -SIZES[SIZES < 1])
    for mine, exact, values in [(log, mpmath.log, SIZES), (log1p, mpmath.log1p, excesses)]:
        np.testing.assert_allclose(
            jax.jit(mine)(values), [float(exact(v)) for v in values], rtol=2 * np.finfo(float).eps
        )


def test_the_ends_of_their_ranges(x64):
    np.testing.assert_array_equal(
        jax.jit(log)(np.array([0, 1, np.inf, -1, np.nan])), [-np.inf, 0, np.inf, np.nan, np.nan]
    )
    np.testing.assert_array_equal(jax.jit(log1p)(np.array([-1, 0, np.inf, -2])), [-np.inf, 0, np.inf, np.nan])
    assert jax.grad(jax.grad(log1p))(1.0) == -0.25


def test_second_derivatives_inside_a_loop(x64):
    def squares(x):
        return jax.lax.map(lambda each: log(each) ** 2, x).sum()

    x = np.array([1e-30, 0.2, 1.1, 40])
    np.testing.assert_allclose(np.diag(jax.hessian(squares)(x)), 2 * (1 - np.log(x)) / x**2, rtol=1e-13)
