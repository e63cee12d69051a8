"""What `mle` climbs, as a function of one vector: the standard free parameters, then the entries of the roots."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.core.covariance import Roots, covariances, roots_from_entries
from jaxord.core.many_levels import is_banded, is_double
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.distributions.dirichlet import shares_of_thresholds
from jaxord.distributions.links import LINKS
from jaxord.distributions.numerics import epsilon
from jaxord.inference.banded import expand_banded, expand_banded_likelihood
from jaxord.inference.basis import Basis, standardize
from jaxord.inference.derivatives import Expansion, expand_likelihood
from jaxord.inference.mixed.hessian import Memory, first_memory
from jaxord.inference.mixed.marginal import expand_marginal
from jaxord.inference.mixed.quadrature import is_rough
from jaxord.inference.newton import Ascent, maximize
from jaxord.inference.ordering import expand_barrier
from jaxord.inference.posterior import starting_point
from jaxord.inference.prior_density import stated_parts
from jaxord.inference.restarts import find_starts, from_each, is_spike
from jaxord.mle.empty_levels import Vacancies, without_idle_rows
from jaxord.mle.spare import held_still, out_of_the_way, with_spare_at
from jaxord.runtime.tracing import pytree, static

_LARGE_GROUPS_SD = 0.2
_HIDDEN_POWER = 0.65
"""A hidden level's barrier falls more slowly: it is all the curvature that a threshold on its way to infinity has."""


@pytree
class Objective:
    problem: Problem
    """In standard predictors."""
    basis: Basis
    vacancies: Vacancies | None
    """None if every level is known to have observations, or to be held by a prior."""
    nodes: int = static()
    penalized: bool = static()

    @staticmethod
    def of(problem: Problem, nodes: int, penalized: bool = False, sparse: bool = False) -> "Objective":
        """`sparse` says that a level may be empty."""
        problem, basis = standardize(problem)
        if not sparse:
            return Objective(problem, basis, None, nodes, penalized)
        return Objective(without_idle_rows(problem), basis, Vacancies.of(problem), nodes, penalized)

    @property
    def band(self) -> int:
        """The number of thresholds if their block of the Hessian is kept as a tridiagonal, and otherwise 0."""
        problem = self.problem
        filled = self.vacancies is None and not problem.censoring.hidden_levels
        return (problem.num_levels - 1) * (is_banded(problem) and is_double(problem) and filled)

    @property
    def has_barrier(self) -> bool:
        """Whether the maximum may lie on an edge, which the climb then nears from within."""
        return self.guards_order or self.problem.censoring.hidden_levels

    @property
    def guards_order(self) -> bool:
        """Whether cuts could pass each other where no observation lies between them."""
        return self.problem.can_cross or (self.problem.ordered and self.problem.has_patterned_thresholds)

    @property
    def is_sd(self) -> np.ndarray:
        """Which of the roots' entries lie on a diagonal."""
        return np.arange(self.problem.num_params - self.problem.num_fixed) < self.problem.num_sds

    def start(self, fixed: Array) -> Array:
        # Well above its estimate, the likelihood of an SD is not concave. Large groups seldom differ much.
        sds = [
            _LARGE_GROUPS_SD if factor.large else 1.0 for factor in self.problem.factors for _ in range(factor.terms)
        ]
        entries = LINKS[self.problem.link].width * np.pad(sds, (0, (~self.is_sd).sum()))
        free = jnp.append(fixed, entries.astype(fixed.dtype))
        return (
            with_spare_at(self.problem, free, 0.0)
            if self.vacancies is None
            else self.vacancies.tied(self.problem, free)
        )

    def at_limit(self, free: Array) -> Array:
        """Where the likelihood is evaluated: with no probability for an empty level."""
        return (
            out_of_the_way(self.problem, free)
            if self.vacancies is None
            else self.vacancies.at_limit(self.problem, free)
        )

    def unpack(self, free: Array) -> tuple[Params, Roots]:
        params, entries = self.problem.unpack(
            self.at_limit(free) if self.vacancies is None else self.vacancies.near_limit(self.problem, free)
        )
        return params, roots_from_entries(self.problem.factors, entries)

    def to_user(self, free: Array) -> Params:
        """Without the random effects themselves."""
        params, roots = self.unpack(free)
        return self.basis.mixed_to_user(self.problem, params, roots) if roots else self.basis.to_user(params)

    def penalty(self, free: Array) -> Array:
        """The log density of the priors that the problem names."""
        priors, user = self.problem.priors, self.to_user(free)
        normal, other = stated_parts(self.problem, self.basis, self.unpack(free)[0])
        if priors.sd is not None and user.sd is not None:
            other += priors.sd.log_density(user.sd)
        if priors.corr is not None and user.sd is not None and user.corr is not None:
            for matrix in covariances(self.problem.factors, jnp.ones_like(user.sd), user.corr):
                other += (priors.corr.eta - 1) * jnp.linalg.slogdet(matrix)[1]
        return (normal + other).astype(free.dtype)

    def barrier_weights(self) -> Array:
        """Falling weights for the barrier that keeps cuts in order; the last is too small to bias a fit."""
        weights = self.problem.weights
        unit = jax.lax.stop_gradient(weights.sum() / (weights > 0).sum())
        return unit * jnp.geomspace(0.1, epsilon(weights) ** 0.6, 6, dtype=weights.dtype)

    def hidden_log_shares(self, point: Array) -> Array:
        """At the mean row, of the levels that are seen only within ranges; zero for the others.

        Nothing in the likelihood keeps such a level's probability from zero, or its thresholds in order.
        """
        problem, params = self.problem, self.problem.unpack(point)[0]
        if problem.ordered and self.vacancies is not None:
            params = self.vacancies.opened(params)
        hidden = (problem.level_counts(exact=True) == 0) & (problem.level_counts() > 0)
        return jnp.where(hidden, shares_of_thresholds(problem.family, "logit", params.thresholds)[0], 0)

    def expand(self, free: Array, barrier: Array, order: int = 1, memory: Memory | None = None) -> Expansion:
        problem, vacancies = self.problem, self.vacancies
        point = self.at_limit(free)
        if problem.factors:
            to_roots = functools.partial(roots_from_entries, problem.factors)
            total = expand_marginal(problem, point, to_roots, self.nodes, order, memory)
        else:
            total = (expand_banded_likelihood if self.band else expand_likelihood)(problem, point)
        memory = total.memory
        if self.guards_order:
            params = problem.unpack(point)[0]
            total = total.plus(
                expand_barrier(problem, params if vacancies is None else vacancies.opened(params)), barrier
            )
        if problem.censoring.hidden_levels:
            first = self.barrier_weights()[0]
            hidden = Expansion.of(lambda point: self.hidden_log_shares(point).sum(), point)
            total = total.plus(hidden, first * (barrier / first) ** _HIDDEN_POWER)
        total = held_still(problem, total) if vacancies is None else vacancies.pulled_back(problem, free, total)
        total = total._replace(memory=memory)
        return total.plus(self._expand_other(self.penalty, free)) if self.penalized else total

    def _expand_other(self, function: Callable[[Array], Array], free: Array) -> Expansion:
        return expand_banded(function, free, self.band) if self.band else Expansion.of(function, free)

    def highest(self, max_iterations: int, search: bool) -> Ascent:
        """As `climb`: from the usual start or, with `search`, the best from all that restarts find."""
        null = starting_point(self.problem)
        if not search:
            return self.climb(self.start(null), max_iterations)

        def log_prior(fixed: Array) -> Array:
            return jnp.add(*stated_parts(self.problem, self.basis, self.problem.unpack(fixed)[0]))

        starts = find_starts(self.problem, null, log_prior, bool(self.band))
        paths = from_each(lambda fixed: self.climb(self.start(fixed), max_iterations), starts)
        heights = paths.expansion.value[:, -1]
        # Where two climbs tie, as on a flat ridge, the first one's verdict stands.
        order = np.arange(len(heights))
        heights += (order == 0) * epsilon(heights) ** 0.6 * jnp.abs(heights[0])
        spikes = (order > 0) & jax.vmap(functools.partial(is_spike, self.problem))(paths.position[:, -1])
        best = jnp.where((order < starts.count) & ~jnp.isnan(heights) & ~spikes, heights, -jnp.inf).argmax()
        path: Ascent = jax.tree.map(lambda a: a[best], paths)
        return path

    def climb(
        self, start: Array, max_iterations: int, exact: bool = True, extra: Callable[[Array], Array] | None = None
    ) -> Ascent:
        """Where Newton ended, with a leading axis over the barrier's weights; one, if it has none."""

        rough, first = is_rough(self.problem, self.nodes), first_memory(self.problem, self.nodes)

        def under(start: Array, barrier: Array) -> tuple[Array, Ascent]:
            def expand(free: Array, memory: Memory | None = None) -> Expansion:
                total = self.expand(free, barrier, memory=memory)
                return total if extra is None else total.plus(self._expand_other(extra, free))

            size = self.problem.weights.sum()
            end = maximize(expand, start, size, max_iterations, exact, rough=rough, memory=first, band=self.band)
            return end.position, end

        barriers = self.barrier_weights()
        if self.has_barrier:
            return jax.lax.scan(under, start, barriers)[1]
        path: Ascent = jax.tree.map(lambda a: a[None], under(start, barriers[-1])[1])
        return path
