"""The maximum-likelihood fit of a `Problem`."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from jaxord.core.basis import standardize
from jaxord.core.chains import check_count
from jaxord.core.derivatives import Expansion, expand_likelihood
from jaxord.core.links import LINKS
from jaxord.core.mixed.covariance import roots_from_entries
from jaxord.core.mixed.marginal import default_nodes, expand_marginal
from jaxord.core.newton import MAX_ITERATIONS, factor_information, maximize, verdict
from jaxord.core.numerics import epsilon
from jaxord.core.ordering import expand_barrier, least_gaps
from jaxord.core.posterior import starting_point
from jaxord.core.priors import Priors
from jaxord.core.problem import Params, Problem
from jaxord.core.status import Status
from jaxord.core.tracing import compiled, evolve
from jaxord.errors import InputError
from jaxord.mle.report import report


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
    effect_roots: tuple[Array, ...] = ()
    """(groups, q, parameters + q) per factor: how its modes move along `cov_root`, then their own spread."""


class _Optimum(NamedTuple):
    position: Array
    """The standard fixed parameters, then the entries of the random effects' roots."""
    expansion: Expansion
    # JAX 0.10 cannot differentiate a custom rule with integer outputs.
    status: Array
    iterations: Array


class _Settings(NamedTuple):
    max_iterations: int
    nodes: int


def fit(problem: Problem, quadrature: int | None = None, max_iterations: int = MAX_ITERATIONS) -> Solution:
    """Maximises the likelihood; priors play no part.

    A cumulative model is kept where every row's cuts are in order. Random effects are integrated out
    by adaptive Gauss-Hermite quadrature with `quadrature` nodes per term; 1 is Laplace's
    approximation, and the only choice for several factors. `params.effects` are then their modes.
    Under `grad`, the solution is differentiated implicitly, not through the iterations.
    """
    check_count("max_iterations", max_iterations, 1)
    settings = _Settings(max_iterations, quadrature_nodes(problem, quadrature))
    return _fit(evolve(problem, priors=Priors()).padded(), settings)


def quadrature_nodes(problem: Problem, requested: int | None) -> int:
    if requested is not None:
        check_count("quadrature", requested, 1, 150)
    if not problem.factors:
        return 1
    nodes = requested or default_nodes(problem)
    if nodes > 1 and len(problem.factors) > 1:
        raise InputError("Quadrature needs a single grouping factor. For several, leave it out to get Laplace.")
    if nodes ** problem.factors[0].terms > 20_000:
        raise InputError(f"{nodes} nodes for each of {problem.factors[0].terms} terms are over 20,000 in all.")
    return nodes


@compiled("settings")
def _fit(problem: Problem, settings: _Settings) -> Solution:
    problem, basis = standardize(problem)
    optimum = _solve(problem, settings)
    status = optimum.status.astype(jnp.int32)
    converged = status <= int(Status.BOUNDARY)

    information_root = factor_information(-optimum.expansion.hessian)[0]
    identity = jnp.eye(problem.num_params, dtype=information_root.dtype)
    to_user, spreads = report(problem, basis, optimum.position)
    params, along = jax.linearize(to_user, optimum.position)
    moves = jax.vmap(along)(solve_triangular(information_root, identity, lower=True))
    root = moves.flatten().T
    effect_roots = tuple(
        jnp.concatenate([jnp.moveaxis(move, 0, -1), spread], -1)
        for move, spread in zip(moves.effects, spreads, strict=True)
    )
    params, loglik, root, effect_roots = jax.tree.map(
        lambda a: jnp.where(converged, a, jnp.nan), (params, optimum.expansion.value, root, effect_roots)
    )
    iterations = optimum.iterations.astype(jnp.int32)
    return Solution(params, loglik, root @ root.T, root, converged, status, iterations, effect_roots)


def _barrier_weights(problem: Problem) -> Array:
    """Falling weights for the barrier that keeps cuts in order; the last is too small to bias a fit."""
    weights = problem.weights
    unit = jax.lax.stop_gradient(weights.sum() / (weights > 0).sum())
    return unit * jnp.geomspace(0.1, epsilon(weights) ** 0.6, 6, dtype=weights.dtype)


def _objective(problem: Problem, flat: Array, barrier: Array, nodes: int, order: int = 1) -> Expansion:
    params = problem.unflatten(flat[: problem.num_fixed])
    if problem.factors:
        likelihood = expand_marginal(
            problem, flat, functools.partial(roots_from_entries, problem.factors), nodes, order
        )
    else:
        likelihood = expand_likelihood(problem, params)
    return likelihood.plus(expand_barrier(problem, params), barrier) if problem.can_cross else likelihood


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _solve(problem: Problem, settings: _Settings) -> _Optimum:
    size, fixed = problem.weights.sum(), problem.num_fixed
    sds = np.arange(problem.num_params - fixed) < problem.num_sds
    start = jnp.append(starting_point(problem), (LINKS[problem.link].spread * sds).astype(size.dtype))

    def climb(start: Array, barrier: Array) -> tuple[Array, _Optimum]:
        end = maximize(
            lambda flat: _objective(problem, flat, barrier, settings.nodes), start, size, settings.max_iterations
        )
        codes = (jnp.asarray(code, start.dtype) for code in (verdict(end, size, fixed), end.iterations))
        return end.position, _Optimum(end.position + end.step * (end.level_steps <= 3), end.expansion, *codes)

    barriers, pressed = _barrier_weights(problem), jnp.asarray(False)
    if not problem.can_cross:
        optimum = climb(start, barriers[-1])[1]
    else:
        path = jax.lax.scan(climb, start, barriers)[1]
        optimum = jax.tree.map(lambda a: a[-1], path)._replace(iterations=path.iterations.sum())
        # Only a gap that is pressed against zero keeps shrinking with the barrier.
        before, after = (
            jnp.diff(params.thresholds) - least_gaps(problem, params.nonparallel)
            for params in map(problem.unflatten, path.position[-2:])
        )
        pressed = (after < 0.7 * before).any()

    vanished = jnp.abs(optimum.position[fixed:]) < epsilon(size) ** 0.3
    pressed |= (vanished & sds).any()
    optimum = optimum._replace(
        position=optimum.position.at[fixed:].multiply(~vanished),
        status=jnp.where(pressed & (optimum.status == int(Status.CONVERGED)), int(Status.BOUNDARY), optimum.status),
    )
    # An empty level's width goes to zero, or an end threshold to infinity.
    empty = (problem.level_counts() == 0).any() & jnp.isfinite(size)
    return optimum._replace(status=jnp.where(empty, int(Status.SEPARATION), optimum.status))


@_solve.defjvp
def _solve_jvp(settings: _Settings, primals: tuple[Problem], tangents: tuple[Any]) -> tuple[_Optimum, _Optimum]:
    optimum: _Optimum = _solve(primals[0], settings)
    barrier = _barrier_weights(primals[0])[-1]

    def change(shift: Array) -> Expansion:
        tangent: Expansion = jax.jvp(
            lambda problem, flat: _objective(problem, flat, barrier, settings.nodes, order=2),
            (primals[0], optimum.position),
            (tangents[0], shift),
        )[1]
        return tangent

    # The optimum moves so that the gradient stays zero.
    shift = jnp.linalg.solve(-optimum.expansion.hessian, change(jnp.zeros_like(optimum.position)).gradient)
    none = jnp.zeros_like(optimum.status)
    return optimum, _Optimum(shift, change(shift), none, none)
