"""The samplers' coordinates for the gaps between thresholds."""

import jax
import numpy as np

from jaxord.inference.coordinates import _bend, _unbend


def test_the_bend_has_its_stated_slope_and_inverse(x64):
    x, step = np.linspace(-12, 12, 481), 1e-6
    bend = jax.jit(_bend)
    bent, slope = bend(x)
    np.testing.assert_allclose(slope, (bend(x + step)[0] - bend(x - step)[0]) / (2 * step), rtol=1e-5)
    np.testing.assert_allclose(jax.jit(_unbend)(bent), x, atol=1e-12)
    assert (slope > 0).all()
