"""The mean and SD of each random effect over draws that come a few at a time, and are not kept."""

from typing import Any

import numpy as np

from jaxord.uncertainty.blocks import Floats


class RunningMoments:
    """Batches are merged by their own means (Chan, Golub and LeVeque, 1983), so a large mean costs no digits."""

    def __init__(self) -> None:
        self._count = 0
        self._mean: Any = 0.0
        self._squares: Any = 0.0

    def add(self, draws: Floats) -> None:
        """(draws, effects)"""
        mean, count = draws.mean(0), self._count + len(draws)
        deviations, shift = draws - mean, mean - self._mean
        self._squares += np.einsum("ij,ij->j", deviations, deviations) + shift**2 * self._count * len(draws) / count
        self._mean += shift * len(draws) / count
        self._count = count

    def result(self) -> Floats | None:
        """(2, effects): the means, and then the SDs. None if there were no draws."""
        return np.stack([self._mean, np.sqrt(self._squares / max(self._count - 1, 1))]) if self._count else None


def with_moments(summary: Floats, moments: Floats) -> Floats:
    """Moves and stretches the rows (mean, sd, lower, upper) of a few draws' summary to the mean and SD of all."""
    (mean, sd), own_mean, own_sd = moments[..., None], summary[:, :1], summary[:, 1:2]
    standardized = (summary[:, 2:] - own_mean) / np.where(own_sd > 0, own_sd, 1)
    return np.hstack([mean, sd, mean + sd * standardized])
