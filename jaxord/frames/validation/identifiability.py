"""Refuses predictors whose effects no data could tell apart."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_solve, lapack

from jaxord.core.problem import Problem
from jaxord.errors import InputError, listing

# The share of a column's variance that the columns before it must leave unexplained.
_LEAST_RESIDUAL = 1e-12
_BLOCK_ROWS = 4096


def check_columns(
    matrix: NDArray[np.float64], weights: NDArray[np.float64], names: Sequence[str], among: Sequence[int] | None = None
) -> None:
    """Judges centred and scaled columns, so that neither units nor origin matter."""
    if among is not None and len(among) < len(names):
        matrix, names = matrix[:, list(among)], [names[j] for j in among]
    if not names:
        return
    if not weights.all():
        matrix = matrix[weights > 0]
    mean = matrix.mean(0)
    blocks = np.array_split(matrix, max(len(matrix) // max(_BLOCK_ROWS, len(names)), 1))
    cov = sum(centered.T @ centered for centered in (block - mean for block in blocks)) / len(matrix)
    sd = np.sqrt(np.diag(cov))
    if suspects := np.flatnonzero(sd <= 1e-9 * np.abs(mean)).tolist():
        spans = np.ptp(matrix[:, suspects], axis=0)
        if constant := [names[j] for j, span in zip(suspects, spans, strict=True) if span <= 4e-16 * abs(mean[j])]:
            raise InputError(
                f"{listing(constant)} takes one value in every row that counts, so its effect cannot be "
                "estimated. Remove it; if it is a level or an interaction, that cell has no data."
            )

    correlation = cov / np.outer(sd, sd)
    root, failed_at = lapack.dpotrf(correlation, lower=True)
    pivots = np.square(np.diag(root))
    if failed_at:
        pivots[failed_at - 1 :] = 0
    if (pivots < _LEAST_RESIDUAL).any():
        last = int((pivots < _LEAST_RESIDUAL).argmax())
        loadings = np.abs(cho_solve((root[:last, :last], True), correlation[:last, last]))
        partners = [names[j] for j in np.flatnonzero(loadings > 1e-5 * loadings.max()).tolist()]
        raise InputError(
            f"'{names[last]}' is collinear with {listing(partners)}, so their effects cannot be told apart. "
            "Remove one of them. If it is an interaction with an empty cell, paste its factors into one column."
        )


def check_scale(problem: Problem, names: Sequence[str]) -> None:
    """Refuses a scale term that only does what the thresholds and coefficients can do already.

    It multiplies every cut's distance from eta. That is nothing new if the product is again a
    combination of the model's columns, which is tried here at arbitrary coefficients.
    """
    rows, several_cuts = problem.rows, problem.num_levels > 2
    # A random effect or an offset has a size of its own to be scaled.
    if not names or problem.factors or problem.scaled_offset or (several_cuts and not rows.num_nonparallel):
        return
    used, rng = np.asarray(rows.weights) > 0, np.random.default_rng(0)
    Z, X, W = (
        (part[used] - part[used].mean(0)) / part[used].std(0)
        for part in map(np.asarray, (rows.Z[:, : rows.num_nonparallel], rows.X, rows.W))
    )
    per_cut = np.column_stack([np.ones(len(W)), Z])
    residuals = []
    for design in [np.hstack([per_cut, X]), *[per_cut] * min(problem.num_free_cuts - 1, 2)]:
        product, basis = W * (design @ rng.normal(size=design.shape[1]))[:, None], np.linalg.qr(design)[0]
        residuals.append(product - basis @ (basis.T @ product))
    pivots = np.abs(np.diag(np.linalg.qr(np.vstack([*residuals, np.zeros((len(names),) * 2)]), mode="r")))
    if aliased := [name for name, pivot in zip(names, pivots, strict=True) if pivot < 1e-7 * len(W) ** 0.5]:
        cause = "the same term's nonparallel coefficients" if several_cuts else "a coefficient, with only two levels"
        raise InputError(f"{listing(aliased)} cannot be told from {cause}. Keep one of the two.")
