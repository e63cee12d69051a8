"""The maximum of a likelihood when a level has no observations, as happens by chance in simulated data.

The maximum is then a limit: the level's two thresholds meet, or one goes to infinity. That limit is taken beforehand,
by a linear map that ties or pins those thresholds, so the other parameters converge as usual. Shapes never change.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.likelihood import predictors
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.core.structure import ties
from jaxord.distributions.links import LINKS
from jaxord.distributions.numerics import epsilon
from jaxord.inference.derivatives import Expansion
from jaxord.runtime.tracing import evolve


class Vacancies(NamedTuple):
    live: Array
    """Which thresholds are free to move; in a cumulative model, which gaps."""
    first: Array
    """The lowest level with observations."""
    far: Array
    """For each threshold, how many times it is moved to infinity, with the sign of the way."""
    shift: Array
    """A finite move, where an adjacent-category model needs two thresholds' sum to stay finite."""

    @staticmethod
    def of(problem: Problem) -> "Vacancies":
        filled, cuts = problem.level_counts() > 0, problem.num_levels - 1
        k, none = jnp.arange(cuts), jnp.zeros(cuts, problem.weights.dtype)
        first, last = filled.argmax(), cuts - filled[::-1].argmax()
        if problem.ordered and (problem.has_patterned_thresholds or problem.rows.patterns is not None):
            # A pattern lets no gap close by itself, so a barrier keeps them all open.
            return Vacancies(k[1:] > 0, 0 * first, none, none)
        if problem.ordered:
            # Gap j is the width of level j + 1. Under a structure, it goes to a limit only with all that it equals.
            outer = (k[1:] <= first) | (k[1:] >= last)
            classes = ties(problem.structure, cuts)
            endless, closed = (
                jax.ops.segment_min(1 * part, classes, cuts)[classes] == 1 for part in (outer, ~outer & ~filled[1:-1])
            )
            anchor = jnp.minimum(first, cuts - 1)
            steps = jnp.pad(jnp.cumsum(endless), (1, 0))
            return Vacancies(~(endless | closed), anchor, none + steps - steps[anchor], none)
        if problem.num_tied:
            return Vacancies(k >= 0, first, none, none)
        if problem.family == "sequential":
            return Vacancies(filled[:-1] & (k < last), first, none + (k >= last) - (~filled[:-1] & (k < last)), none)
        inner, link, tiny = (k >= first) & (k < last), LINKS[problem.link], none + epsilon(none) ** 0.6
        shift = (filled[:-1] > filled[1:]) * link.upper_quantile(tiny) + (filled[:-1] < filled[1:]) * link.quantile(
            tiny
        )
        return Vacancies(inner & filled[1:], first, none + (k >= last) - (k < first), inner * shift)

    @property
    def any(self) -> Array:
        return ~self.live.all()

    def tied(self, problem: Problem, free: Array) -> Array:
        """The linear part of the map."""

        def of_cuts(values: Array) -> Array:
            if not problem.ordered:
                return jnp.where(self.live, values, 0)
            rising = jnp.pad(jnp.cumsum(jnp.where(self.live, jnp.diff(values), 0)), (1, 0))
            return values[self.first] + rising - rising[self.first]

        params, rest = problem.unpack(free)
        nonparallel = jax.vmap(of_cuts)(params.nonparallel)
        flat = params._replace(thresholds=of_cuts(params.thresholds), nonparallel=nonparallel).flatten()
        return jnp.append(problem.narrow(flat), rest)

    def at_limit(self, problem: Problem, free: Array) -> Array:
        """Under a structure, the thresholds are mixed on the way to the free form, so infinity must be nearer."""
        return self._moved(problem, free, epsilon(free) ** (-0.4 if problem.num_tied else -0.75))

    def near_limit(self, problem: Problem, free: Array) -> Array:
        """For the result: only so far out that no row gives the empty level any probability to speak of."""
        params, entries = problem.unpack(jax.lax.stop_gradient(self.tied(problem, free)))
        eta, cuts, scale = predictors(jax.lax.stop_gradient(problem.rows), params)
        tiny, link = jnp.asarray(epsilon(free) ** 0.75, free.dtype), LINKS[problem.link]
        noise = jnp.maximum(-link.quantile(tiny), link.upper_quantile(tiny)) * jnp.max(scale)
        return self._moved(problem, free, jnp.abs(eta).max() + jnp.abs(cuts).max() + noise + 8 * jnp.abs(entries).sum())

    def _moved(self, problem: Problem, free: Array, infinity: Array | float) -> Array:
        moves = jnp.pad(infinity * self.far + self.shift, (0, problem.num_params - self.far.size))
        return self.tied(problem, free) + problem.narrow(moves)

    def opened(self, params: Params) -> Params:
        """With room in the gaps that are closed, for a barrier that keeps all gaps positive."""
        return params._replace(thresholds=params.thresholds + jnp.pad(jnp.cumsum(~self.live), (1, 0)))

    def matrix(self, problem: Problem, free: Array) -> Array:
        """Of `tied`."""
        matrix: Array = jax.jacfwd(lambda free: self.tied(problem, free))(free)
        return matrix

    def pulled_back(self, problem: Problem, free: Array, at_limit: Expansion) -> Expansion:
        """In the optimiser's vector. The directions that the map ignores get a curvature of their own."""
        matrix = self.matrix(problem, free)
        idle = jnp.sqrt(jax.lax.stop_gradient(problem.weights.sum())) * (jnp.eye(free.size, dtype=free.dtype) - matrix)
        idle = jnp.where(self.any, idle, 0)
        away = idle @ free
        return Expansion(
            at_limit.value - away @ away / 2,
            at_limit.gradient @ matrix - away @ idle,
            matrix.T @ at_limit.hessian @ matrix - idle.T @ idle,
        )


def without_idle_rows(problem: Problem) -> Problem:
    """A row of no weight at an empty level has no probability in the limit, so it moves to a level that has some."""
    counts = problem.level_counts()
    idle, fullest = (counts[problem.y] == 0) | (counts[problem.rows.upper] == 0), counts.argmax()
    return evolve(problem, rows=problem.rows.recoded(lambda codes: jnp.where(idle, fullest.astype(codes.dtype), codes)))
