"""A quantity as a polynomial in eta, for each draw and each run of similar rows.

Take rows that share their level and their nonparallel, scale and random terms. At one draw, a quantity of theirs is a
smooth function of eta alone. It is computed at a few Chebyshev points, and interpolated for the rows, which costs a few
multiplications each, whatever the family, the link and the integral over effects. The Chebyshev coefficients that are
left out bound the error (Trefethen, Approximation Theory and Approximation Practice).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray

from jaxord.core.problem import Problem
from jaxord.uncertainty.blocks import Floats, Indices, take_rows
from jaxord.uncertainty.propagation import Draws, Quantity

NODES = 16
_LEAST_ROWS = 4 * NODES
"""Fewer rows are as quickly computed one by one."""
_POINTS = chebyshev.chebpts1(NODES)
_TO_CHEBYSHEV = np.linalg.inv(chebyshev.chebvander(_POINTS, NODES - 1))
_TO_POWERS = np.column_stack([np.pad(chebyshev.cheb2poly(np.eye(NODES)[j]), (0, NODES - 1 - j)) for j in range(NODES)])
_CACHE_BYTES = 1 << 19

_SINGLE_ROUNDING = 2.0**-24
_MOST_ROUNDING = 1e-3
"""In posterior SDs. Rounding is random, so it averages out over draws and rows."""
_LEAST_SINGLE = 1e-30


class Tolerance(NamedTuple):
    """The error that is allowed in a value at a draw: the sum of these shares of its posterior SD and of its size."""

    of_sd: float
    of_size: float


FOR_ROWS = Tolerance(of_sd=1e-5, of_size=1e-14)
"""The Monte Carlo error of a mean of 4,000 draws is 0.016 SDs or more."""
FOR_TOTALS = Tolerance(of_sd=0.0, of_size=1e-8)
"""A contrast is a difference of totals, so it may vary far less than they do."""


class Curve(NamedTuple):
    """A quantity for a run of rows."""

    coefficients: Floats
    """(powers, ..., draws), from the constant up."""
    positions: NDArray[Any]
    """(rows, draws): eta, mapped to lie between -1 and 1."""

    def values(self) -> Iterator[NDArray[Any]]:
        """(rows, ..., draws), for a few rows at a time so that they stay in cache. This is Horner's rule."""
        *lower, highest = self.coefficients.astype(self.positions.dtype)
        for rows in self._chunks(highest.nbytes):
            positions = np.expand_dims(self.positions[rows], tuple(range(1, highest.ndim)))
            values = highest * positions
            for coefficient in lower[:0:-1]:
                values += coefficient
                values *= positions
            values += lower[0]
            yield values

    def means(self) -> Floats:
        """(rows, ...): over the draws. The constant is added in double precision."""
        (count, *shape, draws), dtype = self.coefficients.shape, self.positions.dtype
        coefficients = self.coefficients.reshape(count, -1, draws).mT.astype(dtype)
        sums = np.zeros((len(self.positions), coefficients.shape[-1]))
        for rows, exponent, powers in self._powers():
            sums[rows] += powers @ coefficients[exponent]
        return np.asarray(self.coefficients[0].mean(-1) + sums.reshape(-1, *shape) / draws)

    def total(self, weights: Floats) -> Floats:
        """(..., draws): the weighted sum over the rows."""
        moments = np.zeros((len(self.coefficients), self.positions.shape[1]))
        moments[0] = weights.sum()
        for rows, exponent, powers in self._powers():
            moments[exponent] += weights[rows] @ powers
        return np.asarray(np.einsum("j...s,js->...s", self.coefficients, moments))

    def _powers(self) -> Iterator[tuple[slice, int, NDArray[Any]]]:
        for rows in self._chunks(self.positions[0].nbytes):
            powers = self.positions[rows].copy()
            yield rows, 1, powers
            for exponent in range(2, len(self.coefficients)):
                powers *= self.positions[rows]
                yield rows, exponent, powers

    def _chunks(self, bytes_per_row: int) -> Iterator[slice]:
        step = max(_CACHE_BYTES // bytes_per_row, 4)
        return (slice(start, start + step) for start in range(0, len(self.positions), step))


@dataclass(frozen=True, eq=False)
class Interpolation:
    draws: Draws
    quantity: Quantity
    """It must see a row's parallel terms, offset and fitted effects only through their sum, eta."""
    problem: Problem
    tolerance: Tolerance

    def runs(self, most_rows: int) -> list[Indices]:
        """Of rows that differ only in eta, and little in that. A row with few such neighbours is in none."""
        rows, eta = self.problem.rows, self._mean_eta
        shared = (rows.y[:, None], rows.Z, rows.W, *(() if self._has_effects else rows.designs))
        columns = [column for part in shared for column in np.asarray(part).T if np.ptp(column) > 0]
        order, differs = np.lexsort([eta, *columns]), np.zeros(len(eta) - 1, bool)
        for column in columns:
            differs |= np.diff(column[order]) != 0
        strata = pairwise([0, *(np.flatnonzero(differs) + 1).tolist(), len(eta)])
        large = (order[start:end] for start, end in strata if end - start >= _LEAST_ROWS)
        return [run for each in large for run in np.array_split(each, -(-len(each) // max(most_rows, _LEAST_ROWS)))]

    def curves(self, run: Indices) -> Iterator[tuple[Indices, Curve]]:
        """For the parts of a run where a polynomial meets the tolerance. 

        A part where none does is halved, unless it is the draws and not the rows that make its range wide.
        """
        centre = np.asarray(self.problem.X)[run].mean(0)
        parts = [(run, *self._eta(run, centre))]
        while parts:
            rows, level, eta = parts.pop()
            low, high = float(eta.min()), float(eta.max())
            middle, reach = (low + high) / 2, max((high - low) / 2, 1e-6)
            values = self._at_nodes(rows[0], centre, level + middle + reach * _POINTS)
            if (fitted := _polynomial(values, self.tolerance)) is not None:
                coefficients, survives_single = fitted
                eta -= middle
                eta /= reach
                yield rows, Curve(coefficients, eta if survives_single else eta.astype(float, copy=False))
            elif (half := len(rows) // 2) >= _LEAST_ROWS and np.ptp(self._mean_eta[rows]) > reach / 2:
                parts += [(rows[:half], level, eta[:half]), (rows[half:], level, eta[half:])]

    def _at_nodes(self, row: int, centre: Floats, offsets: Floats) -> Floats:
        """The quantity for copies of a row that have these predictors, each with one of the offsets."""
        nodes = take_rows(self.problem, np.full(NODES, row), NODES)
        designs = () if self._has_effects else nodes.rows.designs
        nodes = nodes.with_rows(X=np.tile(centre, (NODES, 1)), offset=offsets, codes=(), designs=designs)
        return self._parameters.propagate(self.quantity, nodes)

    def _eta(self, run: Indices, centre: Floats) -> tuple[float, NDArray[Any]]:
        """Less the part of predictors at `centre`: a constant, and each row's (rows, draws) difference from it.

        All that is summed in single precision is then small, however far from zero the predictors lie.
        """
        rows, (coef, *effects) = self.problem.rows, self._deviations
        means = self._mean_eta[run] - centre @ self._mean.coef
        level = float(means.mean())
        eta = np.column_stack([rows.X[run] - centre, means - level]).astype(coef.dtype) @ coef
        for codes, design, values in zip(rows.codes, rows.designs, effects, strict=False):
            for row, group, loadings in zip(eta, codes[run], design[run].astype(coef.dtype), strict=True):
                row += np.dot(loadings, values[group])
        return level, eta

    @property
    def _has_effects(self) -> bool:
        return self.draws.flat.shape[-1] > self.problem.num_params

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
        params = self.problem.unflatten(self.draws.points)
        is_wide = _MOST_ROUNDING * params.thresholds.std(0).min() > 4 * _SINGLE_ROUNDING
        dtype = np.float32 if self.tolerance.of_sd and is_wide else np.float64
        coef, *effects = (
            np.subtract(last := np.moveaxis(values, 0, -1), mean[..., None], out=np.empty(last.shape, dtype))
            for values, mean in zip((params.coef, *params.effects), (self._mean.coef, *self._mean.effects), strict=True)
        )
        return [np.vstack([coef, np.ones(coef.shape[1], dtype)]), *effects]


@np.errstate(all="ignore")
def _polynomial(values: Floats, tolerance: Tolerance) -> tuple[Floats, bool] | None:
    """From (nodes, ..., draws) values: the shortest that is close enough, and whether single precision will do."""
    series = np.tensordot(_TO_CHEBYSHEV, values, 1)
    sizes = np.maximum(series.max(-1), -series.min(-1))
    # A sample of the draws is enough to judge an SD.
    sd = values[..., :: max(values.shape[-1] // 128, 1)].std(-1).min(0)
    left_out = np.cumsum(sizes[::-1], 0)[::-1]
    allowed = tolerance.of_sd * sd + tolerance.of_size * np.abs(series[0]).mean(-1)
    count = max(int((~(left_out <= allowed)).reshape(NODES, -1).any(1).sum()), 2)
    # The last two coefficients stand for all those beyond, since every other one may be zero by symmetry.
    if count > NODES - 2 or not np.isfinite(sizes).all():
        return None
    in_range = (left_out[0] > _LEAST_SINGLE) & (left_out[0] < 1 / _LEAST_SINGLE)
    survives_single = (in_range & (_SINGLE_ROUNDING * left_out[0] < _MOST_ROUNDING * sd)).all()
    return np.tensordot(_TO_POWERS[:count, :count], series[:count], 1), bool(survives_single)
