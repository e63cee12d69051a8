import numpy as np
import pytest

from jaxord.uncertainty.quantiles import median_ratio, quantiles


@pytest.mark.parametrize("count", [1, 2, 3, 41, 1000])
@pytest.mark.parametrize("shares", [(0.025, 0.975), (0.4999, 0.5001), (1e-9, 1 - 1e-9)])
def test_they_are_numpys_with_ties_and_nan(count, shares):
    draws = np.random.default_rng(0).lognormal(size=(4, 2, count))
    draws[1] = draws[1].round() + 1
    draws[2, 0, count // 2] = np.nan
    before = draws.copy()
    np.testing.assert_allclose(quantiles(draws, shares), np.quantile(draws, shares, -1))
    np.testing.assert_allclose(median_ratio(draws), np.exp(np.median(np.log(draws), -1)))
    np.testing.assert_array_equal(draws, before)
