"""Names the predictors that separate the levels, by linear programming on the host.

The data are separated if some direction in parameter space moves no row's cuts towards it and some
row's cuts away: the likelihood then rises along that direction for ever (Konis, 2007).
Most data overlap, and a few Newton steps on a sample of the rows prove that far sooner than a linear program.
"""

from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from jaxord.core.groups import split
from jaxord.core.problem import Problem
from jaxord.core.ranges import innermost_ends
from jaxord.core.structure import span
from jaxord.runtime.blas import blas_for
from jaxord.runtime.tracing import evolve

_TOLERANCE = 1e-6
_SAMPLE_ROWS = (1_000, 10_000)
_FEW_ROWS, _MOST_LEVELS, _MOST_PROGRAM_LEVELS = 10, 8, 10_000
_NEWTON_STEPS, _MOST_NEWTON_COLUMNS = 15, 2_000
_WIDE, _DUMMY_SHARE = 30, 0.25
"""In a design of more columns than this, one that is filled in less than this share of rows is kept sparse."""


def separating_columns(problem: Problem) -> list[int]:
    """The columns of [X, nonparallel] that take part in separation; none if the data overlap."""
    if sample_overlaps(problem):
        return []
    if problem.num_levels > _MOST_PROGRAM_LEVELS:
        # Such a model comes here only when its fit has failed, and merged levels are enough to name the cause.
        problem = _with_few_levels(problem, np.flatnonzero(problem.weights), _MOST_PROGRAM_LEVELS)
    constraints = _Constraints(problem)
    found = constraints.lone_columns()
    # The sparsest direction names few columns. Hold those still and look again, to find them all.
    while columns := constraints.sparsest_direction(found):
        found += columns
    return sorted(found)


def sample_overlaps(problem: Problem) -> bool:
    """Whether a sample of the rows is proved to leave no direction free. If so, the others cannot free one."""
    used = np.flatnonzero(problem.weights)
    if not len(used):
        return False
    problem = _with_few_levels(problem, used, _MOST_LEVELS)
    for wanted in sorted({min(max(size, 10 * problem.rows.X.shape[1]), len(used)) for size in _SAMPLE_ROWS}):
        constraints = _Constraints(_sample(problem, used, wanted))
        if not constraints.lone_columns() and _proves_overlap(constraints.matrix()):
            return True
    return False


def _with_few_levels(problem: Problem, used: NDArray[np.intp], most: int) -> Problem:
    """Merges neighbouring levels of a parallel cumulative model: slopes that separated them would still do so."""
    if not problem.ordered or problem.num_tied or problem.rows.Z.shape[1] or problem.num_levels <= most:
        return problem
    levels = np.flatnonzero(np.bincount(np.asarray(problem.y)[used]))
    return evolve(
        problem, rows=problem.rows.recoded(lambda codes: np.searchsorted(levels, codes) * most // len(levels))
    )


def _sample(problem: Problem, used: NDArray[np.intp], wanted: int) -> Problem:
    even = used[:: len(used) // wanted]
    # Rare levels and rare dummies would be missed, so rows of each are added.
    chosen = [even, used[np.unique(np.asarray(problem.y)[used], return_index=True)[1]]]
    for column in [*np.asarray(problem.rows.X).T, *np.asarray(problem.rows.Z).T]:
        usual = np.median(column[even])
        if np.count_nonzero(column[even] != usual) < _FEW_ROWS:
            chosen.append(used[column[used] != usual][:100])
    rows = np.unique(np.concatenate(chosen))
    return evolve(problem, rows=jax.tree.map(lambda a: np.asarray(a)[rows], problem.rows))


def _proves_overlap(A: Any) -> bool:
    """Whether it finds a proof that `A @ direction >= 0` holds at zero alone. False proves nothing.

    The proof is full rank, and positive weights under which the rows add up to zero (Stiemke's lemma).
    Newton's method on sum(exp(-A @ direction)) offers weights at each step: the terms, times 1 - A @ step.
    """
    if not 0 < A.shape[1] <= min(A.shape[0], _MOST_NEWTON_COLUMNS):
        return False
    if 4 * A.nnz > A.shape[0] * A.shape[1]:
        A = A.toarray()
    margins = np.zeros(A.shape[0])
    with blas_for(A.shape[1]):
        for _ in range(_NEWTON_STEPS):
            terms = np.exp(margins.min() - margins)
            hessian = A.T @ (A * terms[:, None])
            values, vectors = np.linalg.eigh(hessian.toarray() if sparse.issparse(hessian) else hessian)
            if not values[0] > 1e-9 * values[-1]:
                break
            moves = A @ (vectors @ (terms @ A @ vectors / values))
            if moves.max() < 0.5:  # under 1 by far more than rounding
                return True
            margins += moves
    return False


class _Constraints:
    """Rows a of `a @ direction >= 0`, built on demand: few of them ever bind.

    Constraint c says that for row[c], sum high[c] of the cuts rises at least as much as sum low[c].
    """

    def __init__(self, problem: Problem) -> None:
        used = np.asarray(problem.weights) > 0
        design = np.hstack([problem.rows.X, problem.rows.Z])[used].astype(float)
        # The cuts take up any origin. A dummy keeps its zeros, which keeps the linear program sparse.
        self.is_dummy = (np.count_nonzero(design, axis=0) < _DUMMY_SHARE * len(design)) & (design.shape[1] > _WIDE)
        free = design.shape[1] - problem.rows.num_patterned
        is_centered = ~self.is_dummy & (np.arange(design.shape[1]) < free)
        design = (design - design.mean(0) * is_centered) / np.maximum(design.std(0), np.finfo(float).tiny)
        y, highest = np.asarray(problem.y)[used], np.asarray(problem.rows.upper)[used]
        cuts, self.p = problem.num_levels - 1, problem.rows.X.shape[1]
        if not problem.num_tied and problem.rows.patterns is None:
            # Empty levels go: their thresholds run off whatever the predictors do.
            levels = innermost_ends(y, highest)
            y, highest, cuts = (
                np.searchsorted(levels, y),
                np.searchsorted(levels, highest, "right") - 1,
                len(levels) - 1,
            )
        self.X = design[:, : self.p]
        self.V = np.column_stack([np.ones(len(y)), -design[:, self.p :]])

        sums, self.row, self.high, self.low = _comparisons(problem, y, highest, cuts)
        self.total_cuts = sums.sum(1)
        allowed = sparse.csr_array(sums @ span(problem.structure, cuts) if problem.num_tied else sums)
        # For each column of V: how its parameters move each sum of cuts, and the predictor that they belong to.
        self.moves, owners = [allowed] * (1 + free - self.p), [-1, *range(self.p, free)]
        if (own := problem.rows.patterns) is not None:
            self.moves += [sparse.csr_array(sums @ row[:, None] / np.abs(row).max()) for row in own.matrix()]
            owners += own.sources
        self.widths = [moves.shape[1] for moves in self.moves]
        self.owners = np.append(np.arange(self.p), np.repeat(owners, self.widths))
        signs = np.repeat([1.0, -1.0], len(self.row))
        signs = sparse.csr_array((signs, (np.append(self.high, self.low), np.tile(self.row, 2))), (cuts + 1, len(y)))
        in_cuts = (moves.T @ (signs @ v) for moves, v in zip(self.moves, self.V.T, strict=True))
        self.total = np.concatenate([-(self.total_cuts @ signs) @ self.X, *in_cuts])
        self.active = np.arange(0, len(self.row), max(len(self.row) // (8 * self.total.size), 1))

    def lone_columns(self) -> list[int]:
        """The dummies of X that separate by themselves. A large factor has many, and each would cost a program."""
        dummies = np.flatnonzero(self.is_dummy[: self.p])
        shift = self.total_cuts[self.low] - self.total_cuts[self.high]
        margins = sparse.csc_array(sparse.csr_array(self.X[:, dummies])[self.row] * shift[:, None])
        return [int(j) for j in dummies[((margins > 0).sum(0) > 0) != ((margins < 0).sum(0) > 0)]]

    def sparsest_direction(self, held: list[int]) -> list[int]:
        """The columns in the separating direction of least L1 norm that leaves `held` at zero."""
        from scipy.optimize import linprog  # slow to import

        column = self.owners
        cost = np.tile(column >= 0, 2).astype(float)
        bounds = [(0, 0 if j in held else None) for j in np.tile(column, 2)]
        while self.widths[0]:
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

    def matrix(self) -> sparse.csr_array:
        return self._rows(np.arange(len(self.row)))

    def _rows(self, which: NDArray[np.intp]) -> sparse.csr_array:
        row, high, low = self.row[which], self.high[which], self.low[which]
        shift, columns = self.total_cuts[low] - self.total_cuts[high], zip(self.moves, self.V[row].T, strict=True)
        parts = [shift[:, None] * self.X[row], *((moves[high] - moves[low]) * v[:, None] for moves, v in columns)]
        return sparse.hstack(parts, "csr")

    def _margins(self, direction: NDArray[np.float64]) -> NDArray[np.float64]:
        columns = [-self.X @ direction[: self.p], *self.V.T]
        parts = zip(self.moves, split(direction[self.p :], self.widths), strict=True)
        by_sum = [self.total_cuts, *(moves @ part for moves, part in parts)]
        moves = (v[self.row] * (at[self.high] - at[self.low]) for v, at in zip(columns, by_sum, strict=True))
        return np.asarray(sum(moves))


def _comparisons(problem: Problem, y: Any, highest: Any, cuts: int) -> tuple[Any, Any, Any, Any]:
    """(sums, row, high, low): what each row asks of its cuts. A range asks it of those beyond its two ends."""
    if problem.family == "adjacent":
        # A row wants its level's odds to rise against every other's, and those are sums of cuts.
        level = np.arange(cuts + 1)
        row, other = np.nonzero((level < y[:, None]) | (level > highest[:, None]))
        return np.tri(cuts + 1, cuts, -1), row, other, np.where(other < y[row], y[row], highest[row])
    # A row wants the cut above it higher, and the cuts that it passed lower. The last sum is empty.
    if problem.ordered and not problem.can_cross:
        row, cut = np.tile(np.arange(len(y)), 2), np.append(highest, y - 1)
        row, cut = (part[(cut >= 0) & (cut < cuts)] for part in (row, cut))
    else:
        cut = np.arange(cuts)
        above = cut >= highest[:, None] if problem.ordered else cut == highest[:, None]
        row, cut = np.nonzero((cut < y[:, None]) | above)
    passed = cut < y[row]
    high, low = np.where(passed, cuts, cut), np.where(passed, cut, cuts)
    if problem.ordered and problem.rows.highest is not None:
        # No row keeps the cuts around a level in order, if it is seen only within ranges.
        hidden = np.setdiff1d(np.arange(1, cuts), y[y == highest])
        row, high, low = np.append(row, 0 * hidden), np.append(high, hidden), np.append(low, hidden - 1)
    return sparse.eye_array(cuts + 1, cuts, format="csr"), row, high, low
