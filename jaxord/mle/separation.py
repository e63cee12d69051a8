"""Names the predictors that separate the levels, by linear programming on the host.

The data are separated if some direction in parameter space moves no row's cuts towards it and some
row's cuts away: the likelihood then rises along that direction for ever.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import linprog

from jaxord.core.problem import Problem

_TOLERANCE = 1e-6


def separating_columns(problem: Problem) -> list[int]:
    """The columns of [X, nonparallel] that take part in separation; none if the data overlap."""
    constraints = _Constraints(problem)
    found: list[int] = []
    # The sparsest direction names few columns. Hold those still and look again, to find them all.
    while columns := constraints.sparsest_direction(found):
        found += columns
    return sorted(found)


class _Constraints:
    """Rows a of `a @ direction >= 0`, built on demand: few of them ever bind."""

    def __init__(self, problem: Problem) -> None:
        used = np.asarray(problem.weights) > 0
        design = np.hstack([problem.rows.X, problem.rows.Z])[used].astype(float)
        design = (design - design.mean(0)) / np.maximum(design.std(0), np.finfo(float).tiny)
        # Empty levels go: their thresholds run off whatever the predictors do.
        levels, y = np.unique(np.asarray(problem.y)[used], return_inverse=True)
        self.cuts, self.p = len(levels) - 1, problem.rows.X.shape[1]
        self.X = design[:, : self.p]
        self.V = np.column_stack([np.ones(len(y)), -design[:, self.p :]])

        # A row wants the cut above it higher, and the cuts that it passed lower.
        stopped = np.flatnonzero(y < self.cuts)
        if problem.family == "cumulative" and not problem.can_cross:
            passers = np.flatnonzero(y > 0)
            passed = y[passers] - 1
        else:
            passers, passed = np.nonzero(np.arange(self.cuts) < y[:, None])
        higher = (stopped, y[stopped])
        if problem.can_cross:
            higher = np.nonzero(np.arange(self.cuts) >= y[:, None])  # type: ignore[assignment]
        self.row, self.cut = np.append(higher[0], passers), np.append(higher[1], passed)
        self.sign = np.repeat([1.0, -1.0], [len(higher[0]), len(passers)])

        signs = sparse.coo_array((self.sign, (self.cut, self.row)), (self.cuts, len(y))).tocsr()
        self.total = np.append(-signs.sum(0) @ self.X, (signs @ self.V).T)
        self.active = np.arange(0, len(self.row), max(len(self.row) // (8 * self.total.size), 1))

    def sparsest_direction(self, held: list[int]) -> list[int]:
        """The columns in the separating direction of least L1 norm that leaves `held` at zero."""
        q = self.V.shape[1] - 1
        column = np.concatenate([np.arange(self.p), np.repeat([-1, *range(self.p, self.p + q)], self.cuts)])
        cost = np.tile(column >= 0, 2).astype(float)
        bounds = [(0, 0 if j in held else None) for j in np.tile(column, 2)]
        while self.cuts:
            # The last constraint makes some margin positive, which rules out standing still.
            matrix = sparse.vstack([self._rows(self.active), self.total[None]])
            least = np.append(np.zeros(len(self.active)), len(self.row))
            result = linprog(cost, sparse.hstack([-matrix, matrix]), -least, bounds=bounds)
            if not result.success:
                break
            direction = result.x[: column.size] - result.x[column.size :]
            margins = self._margins(direction)
            worst = np.argsort(margins)[: 2 * column.size]
            violated = np.setdiff1d(worst[margins[worst] < -_TOLERANCE], self.active)
            if not violated.size:
                return sorted({int(j) for j in column[np.abs(direction) > _TOLERANCE] if j >= 0})
            self.active = np.append(self.active, violated)
        return []

    def _rows(self, which: NDArray[np.intp]) -> sparse.csr_array:
        row, cut, sign = self.row[which], self.cut[which], self.sign[which, None]
        at_cut = sparse.coo_array((sign[:, 0], (np.arange(len(row)), cut)), (len(row), self.cuts))
        return sparse.hstack([-sign * self.X[row], *(at_cut * v[:, None] for v in self.V[row].T)], "csr")

    def _margins(self, direction: NDArray[np.float64]) -> NDArray[np.float64]:
        moves = -(self.X @ direction[: self.p])[self.row]
        for v, by_cut in zip(self.V.T, direction[self.p :].reshape(-1, self.cuts), strict=True):
            moves += v[self.row] * by_cut[self.cut]
        return np.asarray(self.sign * moves)
