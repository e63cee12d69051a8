import numpy as np

from jaxord.uncertainty.moments import RunningMoments, with_moments


def test_uneven_batches_with_a_large_mean_give_the_moments_of_all():
    draws, moments = 1e6 + np.random.default_rng(0).gamma(2, size=(100, 3)), RunningMoments()
    assert moments.result() is None
    for batch in np.split(draws, [1, 8, 60]):
        moments.add(batch)
    np.testing.assert_allclose(moments.result(), [draws.mean(0), draws.std(0, ddof=1)], rtol=1e-9)


def test_an_interval_keeps_its_shape_and_takes_the_new_mean_and_sd():
    summary = np.array([[1.0, 2, -1, 7], [5, 0, 5, 5]])
    np.testing.assert_allclose(with_moments(summary, np.array([[0, 5], [1, 0]])), [[0, 1, -1, 3], [5, 0, 5, 5]])
