"""Independent clusters of rows, which robust errors and the bootstrap rest on."""

from typing import Any

import numpy as np
from jax import Array

from jaxord.core.groups import lies_within
from jaxord.core.problem import Problem
from jaxord.frames import ModelFrame


def holds_all(frame: ModelFrame, codes: Any) -> bool:
    """Whether these clusters are independent: no random effect is shared between two of them."""
    return all(lies_within(inner, codes) for inner in frame.problem.rows.codes)


def outermost_factor(frame: ModelFrame) -> str | None:
    factors = zip(frame.groupings, frame.problem.rows.codes, strict=True)
    return next((grouping.name for grouping, codes in factors if holds_all(frame, codes)), None)


def count_clusters(frame: ModelFrame, codes: Any) -> int:
    return int(np.count_nonzero(np.bincount(codes, frame.response.weight)))


def degrees_of_freedom(frame: ModelFrame, codes: Any) -> int:
    """The clusters, less one for the thresholds and one for each predictor that varies only between clusters."""
    used, rows = frame.response.weight > 0, frame.problem.rows
    design, (_, first, cluster) = (
        np.hstack([rows.X, rows.Z[:, : rows.num_nonparallel]])[used],
        np.unique(codes[used], True, True),
    )
    within = (design - design[first][cluster]) / np.maximum(design.std(0), np.finfo(float).tiny)
    between = design.shape[1] - (np.linalg.matrix_rank(within.T @ within, hermitian=True) if design.size else 0)
    return max(len(first) - 1 - int(between), 1)


def reweighted(problem: Problem, multiple: Array) -> Problem:
    """With each row's cluster counted that many times."""
    # A group counted twice is two groups with an effect each, not one group of twice the weight.
    return (
        problem.with_rows(copies=multiple) if problem.factors else problem.with_rows(weights=problem.weights * multiple)
    )
