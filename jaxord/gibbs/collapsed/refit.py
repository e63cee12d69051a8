"""Measures how well a proposal is doing, and moves it towards the posterior.

Outside `jit` this runs in NumPy: compiling it would take longer than a small model's whole fit.
"""

import math

import numpy as np
from jax import Array

from jaxord.gibbs.collapsed.independence import log_mixture
from jaxord.gibbs.collapsed.tuning import TUNING
from jaxord.inference.posterior import Gaussian
from jaxord.runtime.tracing import namespace


@np.errstate(all="ignore")
def refit_to_proposals(
    gaussian: Gaussian, heavy_share: Array, positions: Array, log_density: Array
) -> tuple[Gaussian, Array, Array]:
    """By importance sampling: a better normal, its heavy share, and the steps per draw that the old one needed."""
    xp = namespace(gaussian, positions)
    positions = positions.reshape(-1, gaussian.center.size)
    log_density = xp.where(xp.isnan(log_density), -xp.inf, log_density).ravel()
    log_density -= log_density.max()
    z = gaussian.whiten(positions)
    log_proposal = log_mixture(z, heavy_share)
    weights = _normalized(log_density - log_proposal)
    # A control variate: weighted to the normal, whose moments are known, the points show their own noise.
    control = _normalized(-(z * z).sum(1) / 2 - log_proposal)
    refitted = _shift_moments(gaussian, z, weights - control, 1.0)

    # The share that would have given the least variable weights.
    shares = xp.array(TUNING.heavy_shares, z.dtype)
    log_mixtures = log_mixture(refitted.whiten(positions), shares[:, None])
    second_moments = _normalized(2 * log_density - log_proposal - log_mixtures).sum(1)
    return refitted, shares[xp.argmin(second_moments)], _steps_needed(weights)


def _normalized(log_weights: Array) -> Array:
    weights: Array = namespace(log_weights).exp(log_weights - log_weights.max())
    return weights / weights.sum()


def _steps_needed(weights: Array) -> Array:
    """Steps per draw for about 0.4 effective draws, in the tails too."""
    xp, count = namespace(weights), weights.size
    weights = xp.sort(weights) * count + 1e-30
    # A point is left with probability E[min(1, w' / w)], so it is counted 2 / that - 1 times.
    leaving = (xp.cumsum(weights) / weights + xp.arange(count, dtype=weights.dtype)[::-1]) / count
    autocorrelation_time = (weights * (2 / leaving - 1)).mean()
    # One heavy weight marks a region that the proposal nearly misses.
    needed: Array = xp.nan_to_num(xp.maximum(autocorrelation_time / 2.5, weights[-1] / 8), nan=1e6)
    return needed


@np.errstate(all="ignore")
def refit_to_draws(gaussian: Gaussian, positions: Array) -> tuple[Gaussian, Array]:
    """A better normal from (chains, draws, d) positions, and the steps per draw that they needed."""
    xp = namespace(gaussian, positions)
    z = gaussian.whiten(positions[:, positions.shape[1] // 5 :])
    count = z.shape[0] * z.shape[1]

    # A drifting spread shows in the absolute values, and a slow part under a fast one at the longer lag.
    series = xp.concatenate([z, xp.abs(z - z.mean((0, 1)))], -1)
    series = series - series.mean((0, 1))
    variance, chance = (series * series).mean((0, 1)), math.sqrt(2 * math.log(series.shape[-1]) / count)
    per_step = []
    for lag in (1, 4):
        correlation = xp.nan_to_num((series[:, lag:] * series[:, :-lag]).mean((0, 1)) / variance, nan=1)
        per_step.append(xp.clip(correlation.max() - chance * (0.7 if lag == 1 else 1.5), 0, 0.99) ** (1 / lag))
    autocorrelation_time = (1 + xp.maximum(*per_step)) / (1 - xp.maximum(*per_step))

    weights = xp.full(count, 1 / count, z.dtype)
    refitted = _shift_moments(gaussian, z.reshape(count, -1), weights, xp.minimum(autocorrelation_time, 3))
    return refitted, autocorrelation_time / 3


def _shift_moments(gaussian: Gaussian, z: Array, weights: Array, noise_factor: Array | float) -> Gaussian:
    """Adds to the moments of N(0, I) what `weights` say has changed, as far as it stands out from noise."""
    xp = namespace(gaussian, z)
    noise = noise_factor * weights * weights
    raw_mean = weights @ z
    mean = _shrink(raw_mean, noise @ (z * z))
    squares = z * z
    variance = _shrink(weights @ (squares - 1), noise @ (squares - 1) ** 2) - mean * mean
    off_diagonal = 1 - xp.eye(z.shape[1], dtype=z.dtype)
    cross = (z.T @ (weights[:, None] * z) - xp.outer(raw_mean, raw_mean)) * off_diagonal
    cross = _shrink(cross, squares.T @ (noise[:, None] * squares) * off_diagonal)

    values, vectors = xp.linalg.eigh(xp.diag(1 + variance) + cross)
    scales = xp.sqrt(xp.clip(values, 0.25, 100))
    return Gaussian(
        gaussian.color(mean),
        gaussian.root @ (vectors * scales) @ vectors.T,
        (vectors / scales) @ vectors.T @ gaussian.inverse_root,
    )


def _shrink(estimate: Array, variance: Array) -> Array:
    """Keeps many small changes together (James-Stein), and any one that is large by itself."""
    xp, squared = namespace(estimate), estimate * estimate + 1e-30
    together = 1 - variance.sum() / squared.sum()
    alone = 1 - 2 * math.log(estimate.size + 1) * variance / squared
    shrunk = estimate * xp.clip(xp.maximum(together, alone), 0, 1)
    kept: Array = xp.where(xp.isfinite(shrunk), shrunk, 0)
    return kept
