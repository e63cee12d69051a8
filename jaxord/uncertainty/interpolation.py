"""A quantity as a polynomial in eta, for each draw and each run of similar rows.

Take rows that share their level and their nonparallel, scale and random terms. At one draw, a quantity of theirs is a
smooth function of eta alone. It is computed at a few Chebyshev points, and interpolated for the rows, which costs a few
multiplications each, whatever the family, the link and the integral over effects. The Chebyshev coefficients that are
left out bound the error (Trefethen, Approximation Theory and Approximation Practice).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray

from jaxord.core.problem import Problem
from jaxord.uncertainty.blocks import Floats, Indices, take_rows
from jaxord.uncertainty.propagation import Draws, Quantity

_LEAST_ROWS, _MOST_ROWS = 64, 1 << 14
"""In a run. Fewer are as quickly computed one by one."""
_FEW_SMALL = 16
_RUNS = 256
"""Many rows are cut into about this many runs: a narrow one needs a shorter polynomial."""
_CACHE_BYTES = 1 << 20

SINGLE_ROUNDING = 2.0**-24
MOST_ROUNDING = 1e-3
"""In posterior SDs. Rounding is random, so it averages out over draws and rows."""
_LEAST_SINGLE = 1e-30


class Accuracy(NamedTuple):
    """The error allowed in a value at a draw is the sum of a share of its posterior SD and a share of its size."""

    of_sd: float
    of_size: float
    nodes: int
    rows: int
    """How many are worth the cost of the nodes."""


FOR_ROWS = Accuracy(of_sd=1e-4, of_size=1e-14, nodes=16, rows=1024)
"""The Monte Carlo error of a mean of 4,000 draws is 0.016 SDs or more."""
FOR_TOTALS = Accuracy(of_sd=0.0, of_size=1e-8, nodes=28, rows=4096)
"""A contrast is a difference of totals, so it may vary far less than they do."""


class _Eta(NamedTuple):
    """A run's linear predictor, about its middle, as products of terms and deviations that have the draws last."""

    design: NDArray[Any]
    coefficients: NDArray[Any]
    random: list[tuple[Indices, NDArray[Any], NDArray[Any]]]
    """For each factor: the rows' groups, their design, and the (groups, terms, draws) effects."""

    def of(self, rows: slice, unit: float) -> NDArray[Any]:
        """(rows, draws), in this unit."""
        eta: NDArray[Any] = (self.design[rows] / unit) @ self.coefficients
        for codes, design, effects in self.random:
            for term, loadings in enumerate(design[rows].T / unit):
                part = effects[codes[rows], term]
                part *= loadings[:, None]
                eta += part
        return eta


class Curve(NamedTuple):
    """A quantity for a run of rows, which are taken a few at a time so that they stay in cache."""

    coefficients: Floats
    """(powers, ..., draws), from the constant up, of a polynomial in eta over `reach`, which is between -1 and 1."""
    eta: _Eta
    reach: float
    dtype: type

    def values(self) -> Iterator[NDArray[Any]]:
        """(rows, ..., draws), by Horner's rule."""
        *lower, highest = self.coefficients.astype(self.dtype)
        for _, flat in self._positions(highest.nbytes):
            positions = np.expand_dims(flat, tuple(range(1, highest.ndim)))
            values = highest * positions
            for coefficient in lower[:0:-1]:
                values += coefficient
                values *= positions
            values += lower[0]
            yield values

    def means(self) -> Floats:
        """(rows, ...): over the draws. The constant is added in double precision."""
        count, *shape, draws = self.coefficients.shape
        coefficients: Any = self.coefficients.reshape(count, -1, draws).astype(self.dtype)
        sums = np.zeros((len(self.eta.design), coefficients.shape[1]))
        for rows, exponent, powers in self._powers():
            sums[rows] += np.vecdot(powers[:, None], coefficients[exponent])
        return np.asarray(self.coefficients[0].mean(-1) + sums.reshape(-1, *shape) / draws)

    def totals(self, weights: Floats) -> Floats:
        """(sets, ..., draws): the sum over the rows, under each of the (sets, rows) weights."""
        moments = np.zeros((len(self.coefficients), len(weights), self.coefficients.shape[-1]))
        moments[0] = weights.sum(1, keepdims=True)
        for rows, exponent, powers in self._powers():
            moments[exponent] += weights[:, rows] @ powers
        return np.asarray(np.einsum("j...s,jws->w...s", self.coefficients, moments))

    def totals_by_draw(self, weights: Callable[[slice], Floats]) -> tuple[Floats, Floats]:
        """The (..., draws) sum over the rows, where some rows' `weights` are (rows, draws); and the weights' own."""
        moments = np.zeros((len(self.coefficients), self.coefficients.shape[-1]))
        for rows, positions in self._positions(8 * self.coefficients.shape[-1]):
            terms = weights(rows)
            for moment in moments:
                moment += terms.sum(0)
                terms *= positions
        return np.asarray(np.einsum("j...s,js->...s", self.coefficients, moments)), moments[0]

    def _powers(self) -> Iterator[tuple[slice, int, NDArray[Any]]]:
        for rows, positions in self._positions(np.dtype(self.dtype).itemsize * self.coefficients.shape[-1]):
            powers = positions.copy()
            yield rows, 1, powers
            for exponent in range(2, len(self.coefficients)):
                powers *= positions
                yield rows, exponent, powers

    def _positions(self, bytes_per_row: int) -> Iterator[tuple[slice, NDArray[Any]]]:
        step = max(_CACHE_BYTES // bytes_per_row, 8)
        for start in range(0, len(self.eta.design), step):
            rows = slice(start, start + step)
            yield rows, self.eta.of(rows, self.reach).astype(self.dtype, copy=False)


@dataclass(frozen=True, eq=False)
class Interpolation:
    draws: Draws
    quantity: Quantity
    """It must see a row's parallel terms, offset and fitted effects only through their sum, eta."""
    problem: Problem
    accuracy: Accuracy

    def runs(self) -> list[Indices]:
        """Of rows that differ only in eta, and little in that. A row with few such neighbours is in none."""
        rows, eta = self.problem.rows, self._mean_eta
        shared = (rows.y[:, None], rows.upper[:, None], rows.Z, rows.W, *(() if self._has_effects else rows.designs))
        columns = [column for part in shared for column in np.asarray(part).T if np.ptp(column) > 0]
        order, differs = np.lexsort([eta, *columns]), np.zeros(len(eta) - 1, bool)
        for column in columns:
            differs |= np.diff(column[order]) != 0
        starts = np.flatnonzero(np.insert(differs, 0, True))
        counts = np.diff(starts, append=len(eta))
        is_large = counts >= _LEAST_ROWS
        if 2 * counts[is_large].sum() < len(eta):
            return []
        # A few small sets of rows cost less than compiling a second program for them.
        taken = is_large | (np.count_nonzero(~is_large) <= _FEW_SMALL)
        alike = (order[start : start + count] for start, count in zip(starts[taken], counts[taken], strict=True))
        size = min(max(self.accuracy.rows, len(eta) // _RUNS), _MOST_ROWS)
        return [run for each in alike for run in np.array_split(each, -(-len(each) // size))]

    def curves(self, run: Indices) -> Iterator[tuple[Indices, Curve]]:
        """For the parts of a run where a polynomial is accurate enough.

        A part where none is gets halved, unless it is the draws and not the rows that make its range wide.
        """
        # Predictors are taken about their centre, so all that is summed in single precision is small.
        predictors = np.asarray(self.problem.X)[run]
        centre = predictors.mean(0)
        means, margins = self._mean_eta[run] - centre @ self._mean.coef, self._margins(run, predictors - centre)
        low, high = float((means - margins).min()), float((means + margins).max())
        middle, reach = (low + high) / 2, max((high - low) / 2, 1e-6)
        values = self._at_nodes(run[0], centre, middle + reach * _chebyshev(self.accuracy.nodes)[0])
        if (fitted := _polynomial(values, self.accuracy)) is not None:
            (coefficients, survives_single), eta = fitted, self._eta(run, predictors - centre, means - middle)
            yield run, Curve(coefficients, eta, reach, eta.design.dtype.type if survives_single else np.float64)
        elif len(run) >= 2 * _LEAST_ROWS and np.ptp(means) > reach / 2:
            del values
            for half in np.array_split(run, 2):
                yield from self.curves(half)

    def _at_nodes(self, row: int, centre: Floats, offsets: Floats) -> Floats:
        """The quantity for copies of a row that have these predictors, each with one of the offsets."""
        nodes = take_rows(self.problem, np.full(len(offsets), row), len(offsets))
        designs = () if self._has_effects else nodes.rows.designs
        nodes = nodes.with_rows(X=np.tile(centre, (len(offsets), 1)), offset=offsets, codes=(), designs=designs)
        return self._parameters.propagate(self.quantity, nodes)

    def _eta(self, run: Indices, predictors: Floats, means: Floats) -> _Eta:
        rows, (coef, *effects) = self.problem.rows, self._deviations
        factors = zip(rows.codes, rows.designs, effects, strict=False)
        random: Any = [(codes[run], design[run].astype(coef.dtype), values) for codes, design, values in factors]
        return _Eta(np.column_stack([predictors, means]).astype(coef.dtype), coef, random)

    def _margins(self, run: Indices, predictors: Floats) -> Floats:
        """For each row, a bound on how far any draw takes eta from its mean."""
        rows, (root, *largest) = self.problem.rows, self._extents
        factors = zip(rows.codes, rows.designs, largest, strict=False)
        parts = ((np.abs(design[run]) * values[codes[run]]).sum(1) for codes, design, values in factors)
        return np.asarray(sum(parts, np.linalg.norm(predictors @ root.T, axis=1)))

    @cached_property
    def _extents(self) -> list[Floats]:
        """A matrix R such that |x . deviation| <= |R x| at every draw; then each effect's largest deviation."""
        coef, *effects = self._deviations
        whitened, root = np.linalg.qr(coef[:-1].T.astype(float))
        return [root * np.linalg.norm(whitened, axis=1).max(), *(np.maximum(e.max(-1), -e.min(-1)) for e in effects)]

    @property
    def _has_effects(self) -> bool:
        return bool(self.draws.flat.shape[-1] > self.problem.num_params)

    @cached_property
    def _parameters(self) -> Draws:
        return Draws(np.ascontiguousarray(self.draws.flat[..., : self.problem.num_params]))

    @cached_property
    def _mean(self) -> Any:
        return self.problem.unflatten(self.draws.points.mean(0))

    @cached_property
    def _mean_eta(self) -> Floats:
        rows, mean = self.problem.rows, self._mean
        random = zip(rows.codes, rows.designs, mean.effects, strict=False)
        parts = ((design * values[codes]).sum(1) for codes, design, values in random)
        return np.asarray(sum(parts, rows.X @ mean.coef + rows.offset))

    @cached_property
    def _deviations(self) -> list[NDArray[Any]]:
        """From their means, with the draws last: of the coefficients, above a row of ones; then of the effects."""
        params: Any = self.problem.unflatten(self.draws.points)
        is_wide = MOST_ROUNDING * params.thresholds.std(0).min() > 4 * SINGLE_ROUNDING
        dtype = np.float32 if self.accuracy.of_sd and is_wide else np.float64
        coef, *effects = (
            np.subtract(last := np.moveaxis(values, 0, -1), mean[..., None], out=np.empty(last.shape, dtype))
            for values, mean in zip((params.coef, *params.effects), (self._mean.coef, *self._mean.effects), strict=True)
        )
        return [np.vstack([coef, np.ones(coef.shape[1], dtype)]), *effects]


@cache
def _chebyshev(nodes: int) -> tuple[Floats, Floats, Floats]:
    """The points, the matrix from values there to a Chebyshev series, and the one from that series to powers."""
    points = chebyshev.chebpts1(nodes)
    powers = [np.pad(chebyshev.cheb2poly(np.eye(nodes)[j]), (0, nodes - 1 - j)) for j in range(nodes)]
    return points, np.linalg.inv(chebyshev.chebvander(points, nodes - 1)).astype(float), np.column_stack(powers)


@np.errstate(all="ignore")
def _polynomial(values: Floats, accuracy: Accuracy) -> tuple[Floats, bool] | None:
    """From (nodes, ..., draws) values: the shortest that is close enough, and whether single precision will do."""
    _, to_series, to_powers = _chebyshev(len(values))
    series = np.tensordot(to_series, values, 1)
    sizes = np.maximum(series.max(-1), -series.min(-1))
    # A sample of the draws is enough to judge an SD.
    sd = values[..., :: max(values.shape[-1] // 128, 1)].std(-1).min(0)
    left_out = np.cumsum(sizes[::-1], 0)[::-1]
    allowed = accuracy.of_sd * sd + accuracy.of_size * np.abs(series[0]).mean(-1)
    count = max(int((~(left_out <= allowed)).reshape(len(values), -1).any(1).sum()), 2)
    # The last two coefficients stand for all those beyond, since every other one may be zero by symmetry.
    if count > len(values) - 2 or not np.isfinite(sizes).all():
        return None
    in_range = (left_out[0] > _LEAST_SINGLE) & (left_out[0] < 1 / _LEAST_SINGLE)
    survives_single = (in_range & (SINGLE_ROUNDING * left_out[0] < MOST_ROUNDING * sd)).all()
    return np.tensordot(to_powers[:count, :count], series[:count], 1), bool(survives_single)
