"""The maximum-likelihood fit of a `Problem`."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from jaxord.core.basis import standardize
from jaxord.core.chains import check_count
from jaxord.core.compilation import compiled, sized_for
from jaxord.core.derivatives import Expansion
from jaxord.core.likelihood import newton_cost
from jaxord.core.mixed.marginal import default_nodes
from jaxord.core.newton import MAX_ITERATIONS, factor_information, verdict
from jaxord.core.numerics import epsilon
from jaxord.core.ordering import least_gaps
from jaxord.core.params import Params
from jaxord.core.priors import Priors
from jaxord.core.problem import Problem, check_problem
from jaxord.core.status import Status
from jaxord.core.structure import ties
from jaxord.core.tracing import evolve, to_device
from jaxord.errors import InputError
from jaxord.mle.objective import Objective
from jaxord.mle.report import report


class Search(NamedTuple):
    """Where the optimiser stopped, converged or not. It is for diagnosis, and is no estimate."""

    position: Array
    params: Params
    loglik: Array
    """Under separation, the value that the likelihood rises towards."""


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
    search: Search
    effect_roots: tuple[Array, ...] = ()
    """(groups, q, free parameters + q) per factor: how its modes move along `cov_root`, then their own spread."""


class _Optimum(NamedTuple):
    position: Array
    expansion: Expansion
    # JAX 0.10 cannot differentiate a custom rule with integer outputs.
    status: Array
    iterations: Array


def fit(
    problem: Problem, quadrature: int | None = None, max_iterations: int = MAX_ITERATIONS, penalized: bool = False
) -> Solution:
    """Maximises the likelihood; if `penalized`, times the priors that the problem names, but no default ones.

    A cumulative model is kept where every row's cuts are in order. Random effects are integrated out
    by adaptive Gauss-Hermite quadrature with `quadrature` nodes per term; 1 is Laplace's
    approximation, and the only choice for several factors. `params.effects` are then their modes.
    Under `grad`, the solution is differentiated implicitly, not through the iterations.
    """
    check_problem(problem)
    check_count("max_iterations", max_iterations, 1)
    problem = problem if penalized else evolve(problem, priors=Priors())
    problem, nodes = to_device(problem.padded()), quadrature_nodes(problem, quadrature)
    with sized_for(newton_cost(problem, nodes)):
        return _fit(problem, nodes, max_iterations, bool(penalized))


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


@compiled("nodes", "max_iterations", "penalized")
def _fit(problem: Problem, nodes: int, max_iterations: int, penalized: bool) -> Solution:
    objective = Objective(*standardize(problem), nodes, penalized)
    optimum = _solve(objective, max_iterations)
    status = optimum.status.astype(jnp.int32)
    converged = status <= int(Status.BOUNDARY)
    loglik = optimum.expansion.value - (objective.penalty(optimum.position) if penalized else 0)

    information_root = factor_information(-optimum.expansion.hessian)[0]
    identity = jnp.eye(problem.num_free, dtype=information_root.dtype)
    to_user, spreads = report(objective, optimum.position)
    params, along = jax.linearize(to_user, optimum.position)
    search = Search(optimum.position, params._replace(effects=()), loglik)
    moves = jax.vmap(along)(solve_triangular(information_root, identity, lower=True))
    root = moves.flatten().T
    effect_roots = tuple(
        jnp.concatenate([jnp.moveaxis(move, 0, -1), spread], -1)
        for move, spread in zip(moves.effects, spreads, strict=True)
    )
    # A product, unlike a choice, also makes the derivatives of a failed fit NaN.
    mark = jnp.where(converged, 1, jnp.nan).astype(root.dtype)
    params, loglik, root, effect_roots = jax.tree.map(lambda a: a * mark, (params, loglik, root, effect_roots))
    iterations = optimum.iterations.astype(jnp.int32)
    return Solution(params, loglik, root @ root.T, root, converged, status, iterations, search, effect_roots)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _solve(objective: Objective, max_iterations: int) -> _Optimum:
    problem = objective.problem
    size, fixed = problem.weights.sum(), problem.num_fixed - problem.num_tied
    path = objective.climb(objective.start(), max_iterations)
    end = jax.tree.map(lambda a: a[-1], path)
    # A mixed model's Hessian is from differences, whose noise could pass for information.
    noise = max(8 * epsilon(size), min(epsilon(size) ** 0.5, 1e-3 / problem.num_rows) * bool(problem.factors))
    position, status = end.position + end.step * (end.level_steps <= 3), verdict(end, noise * size, fixed)

    vanished = jnp.abs(position[fixed:]) < epsilon(size) ** 0.3
    pressed = (vanished & objective.is_sd).any()
    if problem.can_cross:
        # Only a gap that is pressed against zero keeps shrinking with the barrier.
        before, after = (
            jnp.diff(params.thresholds) - least_gaps(problem, params.nonparallel)
            for params, _ in map(problem.unpack, path.position[-2:])
        )
        pressed |= (after < 0.7 * before).any()
    status = jnp.where(pressed & (status == int(Status.CONVERGED)), int(Status.BOUNDARY), status)
    if problem.priors.thresholds is None:
        status = jnp.where(_lacks_a_level(problem) & jnp.isfinite(size), int(Status.SEPARATION), status)
    codes = (jnp.asarray(code, size.dtype) for code in (status, path.iterations.sum()))
    return _Optimum(position.at[fixed:].multiply(~vanished), end.expansion, *codes)


def _lacks_a_level(problem: Problem) -> Array:
    """An empty level's width goes to zero, or an end threshold to infinity, unless it is tied to another's."""
    counts = problem.level_counts()
    if not problem.num_tied:
        return (counts == 0).any()
    by_gap = jax.ops.segment_sum(counts[1:-1], ties(problem.structure, counts.size - 1), problem.num_free_cuts - 1)
    return (by_gap == 0).any() & problem.ordered


@_solve.defjvp
def _solve_jvp(max_iterations: int, primals: tuple[Objective], tangents: tuple[Any]) -> tuple[_Optimum, _Optimum]:
    optimum: _Optimum = _solve(primals[0], max_iterations)
    barrier = primals[0].barrier_weights()[-1]

    def change(shift: Array) -> Expansion:
        tangent: Expansion = jax.jvp(
            lambda objective, free: objective.expand(free, barrier, order=2),
            (primals[0], optimum.position),
            (tangents[0], shift),
        )[1]
        return tangent

    # The optimum moves so that the gradient stays zero.
    shift = jnp.linalg.solve(-optimum.expansion.hessian, change(jnp.zeros_like(optimum.position)).gradient)
    none = jnp.zeros_like(optimum.status)
    return optimum, _Optimum(shift, change(shift), none, none)
