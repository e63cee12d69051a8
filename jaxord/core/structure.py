"""Structured thresholds: a subspace that leaves their location free.

A named structure ties some of the gaps between them together. A `Pattern` gives columns that they are a combination of.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxord.errors import InputError, require_choice
from jaxord.runtime.tracing import is_concrete

STRUCTURES = ("flexible", "equidistant", "symmetric")


@dataclass(frozen=True)
class Pattern:
    """Columns with one value for each cutpoint. They are part of a compiled program, so they are kept hashable."""

    columns: tuple[tuple[float, ...], ...]
    name: str = "patterned"

    @staticmethod
    def checked(what: str, given: Any, cuts: int, name: str = "patterned") -> "Pattern":
        """From a (cuts, columns) matrix or one column. A constant goes with every pattern, and is not among them."""
        if isinstance(given, Pattern):
            return given
        if not is_concrete(given):
            raise InputError(f"{what} must be known before tracing: it decides which parameters there are.")
        matrix = np.asarray(given)
        if matrix.dtype.kind not in "biuf" or matrix.ndim not in (1, 2) or len(matrix) != cuts:
            raise InputError(f"{what} needs a row of numbers for each of {cuts} cutpoints, not shape {matrix.shape}.")
        if not np.isfinite(matrix := np.column_stack([matrix]).astype(float)).all():
            raise InputError(f"{what} has values that are NaN or infinite.")
        whole = _with_constant(matrix)
        if (rank := np.linalg.matrix_rank(whole, rtol=1e-10)) < whole.shape[1]:
            raise InputError(
                f"{what} has the wrong rank: with the constant that goes with it, it has {whole.shape[1]} columns, but "
                f"only {rank} of them can be told apart over the cutpoints 1 to {cuts}. Use fewer columns."
            )
        return Pattern(tuple(map(tuple, matrix.T.tolist())), name)

    def __str__(self) -> str:
        return self.name


Structure = str | Pattern


def checked_structure(given: Any, cuts: int, ordered: bool) -> Structure:
    if isinstance(given, str) or given is None:
        require_choice("thresholds", given, STRUCTURES)
        return str(given)
    pattern = Pattern.checked("The thresholds' pattern", given, cuts)
    if num_free_cuts(pattern, cuts) == cuts:
        return "flexible"
    if ordered:
        rising(pattern, cuts)
    return pattern


def ties(structure: Structure, cuts: int) -> NDArray[np.intp]:
    """For each gap of a named structure, the first one that it must equal. The free gaps therefore come first."""
    gap = np.arange(cuts - 1)
    return {"flexible": gap, "equidistant": 0 * gap, "symmetric": np.minimum(gap, gap[::-1])}[str(structure)]


def num_free_cuts(structure: Structure, cuts: int) -> int:
    if isinstance(structure, Pattern):
        return 1 + len(structure.columns)
    return int(ties(structure, cuts).max(initial=-1)) + 2


@functools.lru_cache(maxsize=256)
def span(structure: Structure, cuts: int) -> NDArray[np.float64]:
    """(cuts, free cuts): an orthonormal basis of the thresholds that the structure allows."""
    free = num_free_cuts(structure, cuts)
    if free == cuts:
        return np.eye(cuts)
    if isinstance(structure, Pattern):
        return np.linalg.qr(_with_constant(np.reshape(structure.columns, (-1, cuts)).T))[0]
    steps = np.pad(np.eye(free - 1)[ties(structure, cuts)], [(1, 0), (0, 0)])
    return np.linalg.qr(np.column_stack([np.ones(cuts), steps.cumsum(0)]))[0]


def allows(structure: Structure, values: NDArray[np.float64]) -> Any:
    """Whether the thresholds can move along these values; for a matrix, along each row."""
    if structure == "flexible":
        return np.ones(values.shape[:-1], bool)
    basis = span(structure, values.shape[-1])
    return np.abs(values - values @ basis @ basis.T).max(-1) <= 1e-9 * np.abs(values).max(-1)


@functools.lru_cache(maxsize=256)
def rising(structure: Structure, cuts: int) -> NDArray[np.float64]:
    """Thresholds about zero that the structure allows, whose gaps are at least 1 and as even as they can be."""
    if allows(structure, line := np.arange(cuts) - (cuts - 1) / 2):
        return line
    from scipy.optimize import linprog  # slow to import

    # The unknowns are the free values and then the largest gap, which is made least.
    gaps, ones = np.diff(basis := span(structure, cuts), axis=0), np.ones((cuts - 1, 1))
    limits = np.block([[-gaps, 0 * ones], [gaps, -ones]]), np.repeat([-1, 0], cuts - 1)
    found = linprog(np.eye(basis.shape[1] + 1)[-1], *limits, bounds=(None, None))
    if not found.success or found.fun > 1e6:
        raise InputError(
            f"A cumulative model's thresholds must increase, and {structure} thresholds cannot. "
            "Add `cut` to the pattern, or use family='sequential'."
        )
    values: NDArray[np.float64] = basis @ found.x[:-1]
    return values - values.mean()


def _with_constant(matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each column at most 1 in size, so that their units do not decide a rank."""
    sizes = np.maximum(np.abs(matrix).max(0), np.finfo(float).tiny)
    return np.column_stack([np.ones(len(matrix)), matrix / sizes])
