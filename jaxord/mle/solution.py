"""The maximum-likelihood fit of a `Problem`."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from jaxord.core.basis import standardize
from jaxord.core.chains import check_count
from jaxord.core.derivatives import Expansion, expand_likelihood
from jaxord.core.newton import MAX_ITERATIONS, maximize, verdict
from jaxord.core.numerics import epsilon
from jaxord.core.ordering import expand_barrier, least_gaps
from jaxord.core.posterior import starting_point
from jaxord.core.priors import Priors
from jaxord.core.problem import Params, Problem
from jaxord.core.status import Status
from jaxord.core.tracing import compiled, evolve


class Solution(NamedTuple):
    """Estimates are NaN unless `converged`, so that a failure never passes for a number."""

    params: Params
    loglik: Array
    cov: Array
    """The inverse observed information, in the order of `params.flatten()`."""
    cov_root: Array
    """A square root of `cov`. Use it for derived variances: it keeps twice the digits."""
    converged: Array
    status: Array
    """A `core.Status` code."""
    iterations: Array


class _Optimum(NamedTuple):
    position: Array
    expansion: Expansion
    # JAX 0.10 cannot differentiate a custom rule with integer outputs.
    status: Array
    iterations: Array


def fit(problem: Problem, max_iterations: int = MAX_ITERATIONS) -> Solution:
    """Maximises the likelihood; priors play no part.

    A cumulative model is kept where every row's cuts are in order. Under `grad`, the solution is
    differentiated implicitly, not through the iterations.
    """
    check_count("max_iterations", max_iterations, 1)
    return _fit(evolve(problem, priors=Priors()).padded(), max_iterations)


@compiled("max_iterations")
def _fit(problem: Problem, max_iterations: int) -> Solution:
    problem, basis = standardize(problem)
    optimum = _solve(problem, max_iterations)
    status = optimum.status.astype(jnp.int32)
    converged = status <= int(Status.BOUNDARY)

    information_root = jnp.linalg.cholesky(-optimum.expansion.hessian)
    identity = jnp.eye(problem.num_params, dtype=information_root.dtype)
    flat, along = jax.linearize(lambda flat: basis.to_user(problem.unflatten(flat)).flatten(), optimum.position)
    root = jax.vmap(along, 0, 1)(solve_triangular(information_root, identity, lower=True))
    flat, loglik, root = (jnp.where(converged, part, jnp.nan) for part in (flat, optimum.expansion.value, root))
    return Solution(
        problem.unflatten(flat), loglik, root @ root.T, root, converged, status, optimum.iterations.astype(jnp.int32)
    )


def _barrier_weights(problem: Problem) -> Array:
    """Falling weights for the barrier that keeps cuts in order; the last is too small to bias a fit."""
    weights = problem.weights
    unit = jax.lax.stop_gradient(weights.sum() / (weights > 0).sum())
    return unit * jnp.geomspace(0.1, epsilon(weights) ** 0.6, 6, dtype=weights.dtype)


def _objective(problem: Problem, flat: Array, barrier: Array) -> Expansion:
    params = problem.unflatten(flat)
    likelihood = expand_likelihood(problem, params)
    return likelihood.plus(expand_barrier(problem, params), barrier) if problem.can_cross else likelihood


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _solve(problem: Problem, max_iterations: int) -> _Optimum:
    size = problem.weights.sum()

    def climb(start: Array, barrier: Array) -> tuple[Array, _Optimum]:
        end = maximize(lambda flat: _objective(problem, flat, barrier), start, size, max_iterations)
        codes = (jnp.asarray(code, start.dtype) for code in (verdict(end, size), end.iterations))
        return end.position, _Optimum(end.position + end.step, end.expansion, *codes)

    barriers = _barrier_weights(problem)
    if not problem.can_cross:
        optimum = climb(starting_point(problem), barriers[-1])[1]
    else:
        path = jax.lax.scan(climb, starting_point(problem), barriers)[1]
        optimum = jax.tree.map(lambda a: a[-1], path)._replace(iterations=path.iterations.sum())
        # Only a gap that is pressed against zero keeps shrinking with the barrier.
        before, after = (
            jnp.diff(params.thresholds) - least_gaps(problem, params.nonparallel)
            for params in map(problem.unflatten, path.position[-2:])
        )
        pressed = (after < 0.7 * before).any() & (optimum.status == int(Status.CONVERGED))
        optimum = optimum._replace(status=jnp.where(pressed, int(Status.BOUNDARY), optimum.status))

    # An empty level's width goes to zero, or an end threshold to infinity.
    empty = (problem.level_counts() == 0).any() & jnp.isfinite(size)
    return optimum._replace(status=jnp.where(empty, int(Status.SEPARATION), optimum.status))


@_solve.defjvp
def _solve_jvp(max_iterations: int, primals: tuple[Problem], tangents: tuple[Any]) -> tuple[_Optimum, _Optimum]:
    optimum: _Optimum = _solve(primals[0], max_iterations)
    barrier = _barrier_weights(primals[0])[-1]

    def change(shift: Array) -> Expansion:
        tangent: Expansion = jax.jvp(
            lambda problem, flat: _objective(problem, flat, barrier),
            (primals[0], optimum.position),
            (tangents[0], shift),
        )[1]
        return tangent

    # The optimum moves so that the gradient stays zero.
    shift = jnp.linalg.solve(-optimum.expansion.hessian, change(jnp.zeros_like(optimum.position)).gradient)
    none = jnp.zeros_like(optimum.status)
    return optimum, _Optimum(shift, change(shift), none, none)
