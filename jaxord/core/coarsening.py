"""Turns simulated levels into ranges, as often as the data's own levels became those ranges.

It assumes coarsening at random (Heitjan and Rubin, 1991), unrelated to the predictors: a range has one chance of being
reported, whichever of its levels is the true one. That chance is its units over all the units within it. At Turnbull's
estimate of those, the chances of the ranges that hold a level add up to one.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.core.problem import Problem
from jaxord.core.ranges import turnbull_counts, units_within
from jaxord.runtime.tracing import evolve


class Coarsening(NamedTuple):
    ends: Any
    """(2, ranges): the lowest and the highest level of each."""
    chances: Any

    @staticmethod
    def of(problem: Problem) -> "Coarsening":
        used, levels = np.asarray(problem.weights) > 0, problem.num_levels
        lowest, highest, weights = (np.asarray(part)[used] for part in (problem.y, problem.rows.upper, problem.weights))
        ends, which = np.unique([lowest, highest], axis=1, return_inverse=True)
        counts = turnbull_counts(lowest, highest, weights, levels)
        return Coarsening(ends, np.bincount(which, weights) / units_within(counts, *ends))

    def applied(self, key: Array, problem: Problem, y: Array) -> Problem:
        """The problem with a range drawn for each of these levels. One that no range of the data holds stays exact."""
        level, (lowest, highest) = jnp.arange(problem.num_levels)[:, None], self.ends
        chances = jnp.where((lowest <= level) & (level <= highest), self.chances, 0)
        # Every level's chances are laid end to end, so that one search serves all the rows.
        reached, totals = jnp.cumsum(chances.ravel()), chances.sum(1)
        places = jnp.cumsum(totals)[y] - totals[y] * jax.random.uniform(key, y.shape, totals.dtype)
        drawn = jnp.take(self.ends, jnp.searchsorted(reached, places) % len(self.chances), 1)
        lowest, highest = jnp.where((drawn[0] <= y) & (y <= drawn[1]), drawn, y)
        censoring = problem.censoring._replace(hidden_levels=True)
        return evolve(problem.with_rows(y=lowest, highest=highest), censoring=censoring)
