"""A design that is mostly zeros, as a factor with many levels makes.

Standard predictors are dense, so a sampler would read every cell at every step. Here the coefficients go back to the
user's columns, and only the cells that are not zero are read.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.core.many_levels import is_double
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.inference.basis import Basis
from jaxord.runtime.tracing import computed_once, is_concrete, to_host

_LEAST_COLUMNS = 128
_CELL_COST = 16
"""Of a cell that is looked up, in cells of a dense product."""


class SparseDesign(NamedTuple):
    columns: Array
    values: Array
    """(the most cells in a row, rows) each, padded with zeros."""
    origin: Array
    """Taken off each column. One that is seldom zero may lie far from it, and would lose its digits."""

    @staticmethod
    def of(problem: Problem) -> "SparseDesign | None":
        """For a problem in the user's units, if it gains by one."""
        count, width = problem.X.shape
        plain = not (problem.factors or problem.rows.Z.shape[1] or problem.prior_only) and problem.mesh is None
        if width < _LEAST_COLUMNS or not (plain and is_double(problem) and is_concrete(problem.X, problem.weights)):
            return None
        X, weights = to_host((problem.X, problem.weights))
        filled = (X != 0) & (weights > 0)[:, None]
        is_full = filled.sum(0) > np.count_nonzero(weights) / 2
        filled[:, is_full] = (weights > 0)[:, None]
        if (most := filled.sum(1).max()) * _CELL_COST > width:
            return None
        origin, (row, column) = is_full * (weights @ X / weights.sum()), np.nonzero(filled)
        place = np.arange(len(row)) - np.searchsorted(row, row)
        columns, values = np.zeros((most, count), np.int32), np.zeros((most, count))
        columns[place, row], values[place, row] = column, X[row, column] - origin[column]
        return SparseDesign(*jax.device_put((columns, values, origin)))

    def as_offset(self, problem: Problem, basis: Basis, standard: Params) -> tuple[Problem, Params]:
        """From the problem in standard predictors: one with the same likelihood here, and no predictors."""
        coef = computed_once(basis.unmix @ standard.coef)
        eta = (coef.at[self.columns].get(mode="promise_in_bounds") * self.values).sum(0)
        eta = jnp.where(problem.weights > 0, eta - (basis.center - self.origin) @ coef, 0)
        rest = problem.with_rows(X=problem.X[:, :0], offset=computed_once(problem.rows.offset + eta))
        return rest, standard._replace(coef=standard.coef[:0])
