"""The error that an average has because its rows are themselves a sample.

Under the model, the estimate's error has mean zero whatever the predictors are, so the two errors add. The delta
method gains a direction for each independent unit. A draw or a replicate gets its own random weight for each unit,
with the mean and variance of the Bayesian bootstrap's (Rubin, 1981).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jaxord.core.problem import Problem
from jaxord.uncertainty.blocks import Floats, Indices
from jaxord.uncertainty.interpolation import Accuracy, Curve
from jaxord.uncertainty.propagation import Asymptotic, Quantity, Resampled, Uncertainty
from jaxord.uncertainty.rowwise import Job, row_estimates, row_total

_POOL, _UNITS_AT_ONCE = 1 << 20, 32
_ACCURACY = Accuracy(of_sd=0.0, of_size=1e-5, nodes=16, rows=2048)
"""The random weights move a total by far more."""


@dataclass(frozen=True, eq=False)
class SampledRows:
    uncertainty: Uncertainty
    sizes: Floats
    """How many independent units each stands for: alike rows are taken together."""
    deviations: Callable[[Floats], Floats]
    """From the (units, values) parts of an average's error to a root of its covariance."""

    def at(self, uncertainty: Uncertainty) -> "SampledRows":
        return self if uncertainty is self.uncertainty else replace(self, uncertainty=uncertainty)

    def average(self, quantity: Quantity, problem: Problem, rows: Indices, units: Indices, weights: Floats) -> Floats:
        """As `row_total`. The last three have, for each row of the data: its row of `problem`, its unit, its weight."""
        from scipy.sparse import csr_array  # slow to import

        shares = csr_array((weights, (rows, units)), (problem.num_rows, len(self.sizes)))
        if isinstance(self.uncertainty, Asymptotic):
            total, values = (each(self.uncertainty, quantity, problem) for each in (row_total, row_estimates))
            root = self.deviations(shares.T @ (values - total[..., 0]).reshape(len(values), -1))
            return np.concatenate([total, root.T.reshape(*total.shape[:-1], -1)], -1)

        def of_curve(curve: Curve, rows: Indices) -> Any:
            return curve.totals_by_draw(partial(self._reweighted, shares[rows]))

        def of_block(block: Problem, rows: Indices) -> Any:
            values, by_draw = self.uncertainty.propagate(quantity, block), self._reweighted(shares[rows], slice(None))
            return np.einsum("r...d,rd->...d", values[: len(rows)], by_draw), by_draw.sum(0)

        job = Job(self.uncertainty, quantity, problem, problem.num_levels, of_curve, of_block)
        parts = [part for _, part in job.in_parts(_ACCURACY, len(self.uncertainty.points) * problem.num_levels)]
        return np.asarray(sum(part[0] for part in parts) / sum(part[1] for part in parts))

    def _reweighted(self, shares: Any, rows: slice) -> Floats:
        """(rows, draws) weights of some of the rows, from their sparse shares of each unit."""
        first, last, _ = rows.indices(shares.shape[0])
        starts = shares.indptr[first : last + 1]
        owners = np.repeat(np.arange(last - first), np.diff(starts))
        total = np.zeros((last - first, len(self.uncertainty.points)))
        for start in range(0, len(owners), _UNITS_AT_ONCE):
            own = owners[start : start + _UNITS_AT_ONCE]
            entries = slice(starts[0] + start, starts[0] + start + len(own))
            matrix = (np.arange(own[0], own[-1] + 1)[:, None] == own) * shares.data[entries]
            total[own[0] : own[-1] + 1] += matrix @ self._multiples(shares.indices[entries])
        return total

    def _multiples(self, units: Indices) -> Floats:
        """(units, draws): lognormal, with a mean of one and a variance of one over the unit's size."""
        windows, starts = self._normals
        spread = np.sqrt(np.log1p(1 / self.sizes[units, None])).astype(np.float32)
        multiples = np.exp(spread * (windows[starts[units]] - spread / 2)).astype(float)
        if isinstance(self.uncertainty, Resampled):
            multiples[:, 0] = 1
        return np.asarray(multiples)

    @cached_property
    def _normals(self) -> tuple[Any, Indices]:
        """Each unit reads one long run of them from a place of its own, so no units x draws array is held."""
        generator, draws = np.random.default_rng(0), len(self.uncertainty.points)
        pool = generator.standard_normal(_POOL + draws, np.float32)
        return sliding_window_view(pool, draws), generator.integers(_POOL, size=len(self.sizes))
