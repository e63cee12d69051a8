"""Refuses predictors whose effects no data could tell apart."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_solve, lapack

from jaxord.errors import InputError, listing

# The share of a column's variance that the columns before it must leave unexplained.
_LEAST_RESIDUAL = 1e-12


def check_columns(matrix: NDArray[np.float64], weights: NDArray[np.float64], names: Sequence[str]) -> None:
    """Judges centred and scaled columns, so that neither units nor origin matter."""
    if not names:
        return
    if not weights.all():
        matrix = matrix[weights > 0]
    mean = matrix.mean(0)
    centered = matrix - mean
    cov = centered.T @ centered / len(matrix)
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
            "Remove one of them; an interaction with an empty cell has the same cause."
        )
