"""Structured thresholds. Each structure ties some of the gaps between them together, and leaves their location free."""

import functools

import numpy as np
from numpy.typing import NDArray

STRUCTURES = ("flexible", "equidistant", "symmetric")


def ties(structure: str, cuts: int) -> NDArray[np.intp]:
    """For each gap, the first one that it must equal. The free gaps therefore come first."""
    gap = np.arange(cuts - 1)
    return {"flexible": gap, "equidistant": 0 * gap, "symmetric": np.minimum(gap, gap[::-1])}[structure]


def num_free_cuts(structure: str, cuts: int) -> int:
    return int(ties(structure, cuts).max(initial=-1)) + 2


@functools.cache
def span(structure: str, cuts: int) -> NDArray[np.float64]:
    """(cuts, free cuts): an orthonormal basis of the thresholds that the structure allows."""
    free = num_free_cuts(structure, cuts)
    if free == cuts:
        return np.eye(cuts)
    steps = np.pad(np.eye(free - 1)[ties(structure, cuts)], [(1, 0), (0, 0)])
    return np.linalg.qr(np.column_stack([np.ones(cuts), steps.cumsum(0)]))[0]
