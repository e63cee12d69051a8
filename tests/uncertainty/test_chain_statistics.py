"""R-hat and the effective sample sizes, against ArviZ's."""

import tracemalloc

import numpy as np
import pytest
from arviz_stats.base import array_stats

from jaxord.uncertainty import chain_statistics as ours


def series(chains, draws):
    """(kinds, chains, draws): well and badly behaved."""
    rng = np.random.default_rng(chains * draws)
    noise = rng.normal(size=(8, chains, draws))
    autoregressive = noise.copy()
    for t in range(1, draws):
        autoregressive[..., t] += np.linspace(-0.95, 0.99, 8)[:, None] * autoregressive[..., t - 1]
    with_nan, with_infinity = noise[:2].copy()
    with_nan[0, draws // 2], with_infinity[0, 0] = np.nan, np.inf
    odd_ones = [
        noise[0] + np.arange(chains)[:, None],
        noise[1] * (1 + 3 * np.arange(chains)[:, None]),
        noise[2] / noise[3],
        1e6 + 1e-3 * noise[4],
        np.full((chains, draws), 0.1),
        np.broadcast_to(np.arange(draws) % 2, (chains, draws)),
        with_nan,
        with_infinity,
    ]
    return np.concatenate([autoregressive, autoregressive.round(), autoregressive > 1, odd_ones])


def arviz_r_hat(values):
    """ArviZ gives none for one chain, so it gets the halves."""
    half = values.shape[2] // 2
    return array_stats.rhat(values if values.shape[1] > 1 else values[:, 0, : 2 * half].reshape(len(values), 2, half))


PAIRS = {
    "r_hat": arviz_r_hat,
    "ess_bulk": lambda values: array_stats.ess(values, method="bulk"),
    "ess_tail": lambda values: array_stats.ess(values, method="tail", prob=(0.05, 0.95)),
    "ess_mean": lambda values: array_stats.ess(values, method="mean"),
    "mcse_mean": lambda values: array_stats.mcse(values, method="mean"),
}


@pytest.mark.parametrize("name", PAIRS)
@pytest.mark.parametrize("shape", [(4, 1000), (3, 101), (1, 201), (1, 7), (2, 3), (2, 4), (4, 5), (2, 10), (2, 15)])
def test_each_statistic_is_arviz_s(name, shape):
    values = series(*shape)
    with np.errstate(all="ignore"):
        expected = PAIRS[name](values)
    np.testing.assert_allclose(getattr(ours, name)(values), expected, rtol=1e-9)


def test_leading_axes_are_kept():
    values = series(2, 50)
    np.testing.assert_array_equal(ours.ess_mean(values.reshape(4, 8, 2, 50)), ours.ess_mean(values).reshape(4, 8))
    assert ours.r_hat(values[:0]).shape == (0,)


def test_many_parameters_are_never_copied_whole():
    flat = np.random.default_rng(0).normal(size=(4, 250, 2000))
    tracemalloc.start()
    ours.ess_bulk(np.moveaxis(flat, 2, 0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < flat.nbytes / 2
