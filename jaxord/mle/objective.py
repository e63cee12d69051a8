"""What `mle` climbs, as a function of one vector: the standard free parameters, then the entries of the roots."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.core.basis import Basis
from jaxord.core.derivatives import Expansion, expand_likelihood
from jaxord.core.links import LINKS
from jaxord.core.mixed.covariance import Roots, covariances, roots_from_entries
from jaxord.core.mixed.marginal import expand_marginal
from jaxord.core.newton import Ascent, maximize
from jaxord.core.numerics import epsilon
from jaxord.core.ordering import expand_barrier
from jaxord.core.params import Params
from jaxord.core.posterior import starting_point
from jaxord.core.prior_density import stated_parts
from jaxord.core.problem import Problem
from jaxord.core.tracing import pytree, static


@pytree
class Objective:
    problem: Problem
    """In standard predictors."""
    basis: Basis
    nodes: int = static()
    penalized: bool = static(default=False)

    @property
    def is_sd(self) -> np.ndarray:
        """Which of the roots' entries lie on a diagonal."""
        return np.arange(self.problem.num_params - self.problem.num_fixed) < self.problem.num_sds

    def start(self) -> Array:
        sds = LINKS[self.problem.link].spread * self.is_sd
        return jnp.append(starting_point(self.problem), sds.astype(self.problem.weights.dtype))

    def unpack(self, free: Array) -> tuple[Params, Roots]:
        params, entries = self.problem.unpack(free)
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

    def expand(self, free: Array, barrier: Array, order: int = 1) -> Expansion:
        problem = self.problem
        if problem.factors:
            to_roots = functools.partial(roots_from_entries, problem.factors)
            total = expand_marginal(problem, free, to_roots, self.nodes, order)
        else:
            total = expand_likelihood(problem, free)
        if self.penalized:
            total = total.plus(Expansion.of(self.penalty, free))
        return total.plus(expand_barrier(problem, problem.unpack(free)[0]), barrier) if problem.can_cross else total

    def climb(
        self, start: Array, max_iterations: int, exact: bool = True, extra: Callable[[Array], Array] | None = None
    ) -> Ascent:
        """Where Newton ended, with a leading axis over the barrier's weights; one, if no curves can cross."""

        def under(start: Array, barrier: Array) -> tuple[Array, Ascent]:
            def expand(free: Array) -> Expansion:
                total = self.expand(free, barrier)
                return total if extra is None else total.plus(Expansion.of(extra, free))

            end = maximize(expand, start, self.problem.weights.sum(), max_iterations, exact)
            return end.position, end

        barriers = self.barrier_weights()
        if self.problem.can_cross:
            return jax.lax.scan(under, start, barriers)[1]
        path: Ascent = jax.tree.map(lambda a: a[None], under(start, barriers[-1])[1])
        return path
