"""Split R-hat and effective sample sizes (Vehtari, Gelman, Simpson, Carpenter and Bürkner, 2021).

Each public function takes (..., chains, draws) and gives one number per series, which is ArviZ's to rounding.
It is NaN for a series that holds a NaN, or has under 4 draws per chain.
ArviZ itself takes a second to import, and works on one series at a time.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from jaxord.uncertainty.blocks import Floats

_LEAST_DRAWS = 4
_TAILS = (0.05, 0.95)
_BLOCK_CELLS = 1 << 16


def _by_blocks(statistic: Callable[[Floats], Floats]) -> Callable[[NDArray[Any]], Floats]:
    """Hands `statistic` a few series at a time, as (series, chains, draws), so that its memory is bounded."""

    @functools.wraps(statistic)
    def of_all(values: NDArray[Any]) -> Floats:
        *shape, chains, draws = values.shape
        if draws < _LEAST_DRAWS:
            return np.full(shape, np.nan)
        series = values.reshape(-1, chains, draws)
        result = np.empty(len(series))
        size = max(_BLOCK_CELLS // (chains * draws), 1)
        for start in range(0, len(series), size):
            block = np.ascontiguousarray(series[start : start + size], float)
            with np.errstate(all="ignore"):
                result[start : start + size] = np.where(np.isnan(block).any((1, 2)), np.nan, statistic(block))
        return result.reshape(shape)

    return of_all


@_by_blocks
def r_hat(values: Floats) -> Floats:
    """The larger of the rank-normalised R-hats of the draws, and of their distances from the median.

    A single chain is taken as two: its halves.
    """
    if values.shape[1] == 1:
        half = values.shape[2] // 2
        return r_hat(values[:, 0, : 2 * half].reshape(-1, 2, half))
    halves = _split(values)
    distances = np.abs(halves - np.median(halves, (1, 2), keepdims=True))
    bulk, tail = (_scale_reduction(_normal_scores(each)) for each in (halves, distances))
    return np.where(tail > bulk, tail, bulk)  # the tail's is NaN if all distances are equal


@_by_blocks
def ess_bulk(values: Floats) -> Floats:
    return _effective_size(_normal_scores(_split(values)))


@_by_blocks
def ess_tail(values: Floats) -> Floats:
    """The smaller of the effective sizes for the 5% and the 95% quantile."""
    halves, quantiles = _split(values), np.quantile(values, _TAILS, (1, 2), keepdims=True)
    return np.asarray(np.minimum(*(_effective_size(1.0 * (halves <= quantile)) for quantile in quantiles)))


@_by_blocks
def ess_mean(values: Floats) -> Floats:
    return _effective_size(_split(values))


@_by_blocks
def mcse_mean(values: Floats) -> Floats:
    """The Monte Carlo standard error of the mean."""
    return np.asarray(values.std((1, 2), ddof=1) / np.sqrt(ess_mean(values)))


def _split(values: Floats) -> Floats:
    """Each chain as two, so that a drift shows as disagreement. An odd chain loses its middle draw."""
    half = values.shape[2] // 2
    return np.concatenate([values[..., :half], values[..., -half:]], axis=1)


def _normal_scores(values: Floats) -> Floats:
    """The normal quantile of each draw's rank among all chains. Ties share their mean rank."""
    pooled = values.reshape(len(values), -1)
    total, order = pooled.shape[1], pooled.argsort(1)
    ascending = np.take_along_axis(pooled, order, 1)

    starts_run = np.ones(pooled.shape, bool)
    starts_run[:, 1:] = ascending[:, 1:] != ascending[:, :-1]
    starts = np.flatnonzero(starts_run)
    lengths = np.diff(starts, append=pooled.size)
    ranks = starts % total + (lengths + 1) / 2

    scores = np.empty_like(pooled)
    of_runs = ndtri((ranks - 3 / 8) / (total + 1 / 4))
    np.put_along_axis(scores, order, of_runs.repeat(lengths).reshape(pooled.shape), 1)
    return scores.reshape(values.shape)


def _variances(values: Floats) -> tuple[Floats, Floats]:
    """The variance within chains, and the estimate of the posterior's that adds the variance between them."""
    draws = values.shape[2]
    within = values.var(2, ddof=1).mean(1)
    return within, within * (draws - 1) / draws + values.mean(2).var(1, ddof=1)


def _scale_reduction(values: Floats) -> Floats:
    within, overall = _variances(values)
    return np.sqrt(overall / within)


def _autocorrelations(values: Floats) -> Floats:
    """(series, lags), over all chains. Chains that disagree raise it at every lag."""
    draws = values.shape[2]
    padded = 1 << (2 * draws - 1).bit_length()  # so that no lag wraps round
    spectrum = np.fft.rfft(values - values.mean(2, keepdims=True), padded)
    power = (spectrum.real**2 + spectrum.imag**2).mean(1)
    autocovariances = np.fft.irfft(power, padded)[:, :draws] / draws
    within, overall = _variances(values)
    correlations = 1 - (within[:, None] - autocovariances) / overall[:, None]
    correlations[:, 0] = 1
    return np.asarray(correlations)


def _effective_size(values: Floats) -> Floats:
    """The number of draws over the autocorrelation time, by Geyer's (1992) initial monotone sequence."""
    count, chains, draws = values.shape
    total, each = chains * draws, np.arange(count)
    # Lags go in pairs, (0, 1), (2, 3) and so on, whose true sums are positive and falling.
    pairs = _autocorrelations(values)[:, : 2 * max((draws - 1) // 2, 1)].reshape(count, -1, 2)
    sums = pairs.sum(2)

    is_noise = sums <= 0
    is_noise[:, -1] = True
    end = is_noise.argmax(1)
    kept = np.minimum.accumulate(sums, 1) * (np.arange(sums.shape[1]) < end[:, None])
    # The next even lag counts once, which steadies the estimate for antithetic chains.
    even = pairs[each, end, 0]
    last = np.where(sums[each, end] >= 0, even, even.clip(0))

    time = np.maximum(2 * kept.sum(1) - 1 + last, 1 / np.log10(total))
    is_constant = np.ptp(values, axis=(1, 2)) < np.finfo(float).resolution
    return np.asarray(np.where(is_constant, total, total / time))
