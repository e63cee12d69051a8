"""The maximum-likelihood fit of a `Problem`."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from jaxord.core.likelihood import newton_cost
from jaxord.core.many_levels import MAX_DENSE_LEVELS, check_engine, known_counts
from jaxord.core.params import Params
from jaxord.core.priors import Flat, Priors
from jaxord.core.problem import Problem, check_problem
from jaxord.core.status import Status
from jaxord.distributions.numerics import epsilon
from jaxord.errors import InputError, check_count
from jaxord.inference.bordered import BorderedRoot
from jaxord.inference.derivatives import Expansion
from jaxord.inference.mixed.quadrature import MOST_POINTS, default_nodes, first_nodes, is_fine, more_nodes
from jaxord.inference.newton import MAX_ITERATIONS, factor_information, verdict
from jaxord.inference.ordering import least_gaps
from jaxord.inference.restarts import may_have_modes
from jaxord.mle.accuracy import NEGLIGIBLE, SMALL_GAP, TOLERABLE, integration_errors
from jaxord.mle.objective import Objective
from jaxord.mle.report import report
from jaxord.mle.spare import out_of_the_way
from jaxord.runtime.compilation import compiled, sized_for
from jaxord.runtime.tracing import evolve, is_eager, to_device, to_host

_VERY_REMOTE = 1e-6


class Search(NamedTuple):
    """Where the optimiser stopped, converged or not. It is for diagnosis, and is no estimate."""

    position: Array
    params: Params
    loglik: Array
    """Under separation, the value that the likelihood rises towards."""
    root: Array
    """A square root of the covariance of `position`."""
    gap: Array
    """How far a finer quadrature rule would move the groups' log-likelihoods, in all. NaN if it was not measured."""


class Solution(NamedTuple):
    """The result of `mle.fit`. Estimates are NaN unless `converged`, so that a failure never passes for a number.

    Attributes:
        params: the estimate. Its `effects` are the conditional modes.
        loglik: the log-likelihood there, without any penalty.
        cov: the inverse observed information, in the order of `params.flatten()`. None past 2,000 levels.
        cov_root: a square root of `cov`. Use it for derived variances: it keeps twice the digits. Past 2,000 levels it
            has a column for each coefficient and two more, and gives all but the covariances of thresholds that are
            not neighbours.
        converged: whether there is an estimate.
        status: a `core.Status` code.
        iterations: of Newton's method.
        search: where the optimiser stopped, converged or not. It is for diagnosis, and is no estimate.
        effect_roots: (groups, q, free parameters + q) per factor: how its modes move along `cov_root`, then their own
            root.
        nodes: for each term of the factor with the most effects.
        integration_error: in standard errors: how far finer rules would move the estimate. NaN if it was not measured.
        probe_errors: if a log determinant was estimated from random probes: the error that this leaves in the estimate,
            in standard errors, and that in `loglik`.
    """

    params: Params
    loglik: Array
    cov: Array | None
    cov_root: Array
    converged: Array
    status: Array
    iterations: Array
    search: Search
    effect_roots: tuple[Array, ...] = ()
    nodes: Any = 1
    integration_error: Any = np.nan
    probe_errors: Array | None = None


class _How(NamedTuple):
    max_iterations: int
    penalized: bool
    search: bool
    """Whether there may be several modes."""
    sparse: bool
    """Whether a level may be empty."""


class _Optimum(NamedTuple):
    position: Array
    expansion: Expansion
    # Floats, so that every output of the custom derivative rule has a tangent.
    status: Array
    iterations: Array


def fit(
    problem: Problem, quadrature: int | None = None, max_iterations: int = MAX_ITERATIONS, penalized: bool = False
) -> Solution:
    """Maximises the likelihood. Under `grad`, the solution is differentiated implicitly, not through the iterations.

    A cumulative model is kept where every row's cuts are in order. If the likelihood may have several modes, restarts
    look for the highest. A level without observations gets no probability, and the status `BOUNDARY`.

    Args:
        problem: the data and the model.
        quadrature: adaptive Gauss-Hermite nodes per random term; 1 is Laplace's approximation. By default, and unless
            it is traced, the rule's error is measured and nodes are added as needed; if that is not enough, the status
            is `INACCURATE`.
        max_iterations: of Newton's method.
        penalized: whether to multiply by the priors that the problem names. Default ones never count.

    Returns:
        The estimate with its covariance, or NaN with a status that says why.

    Example:
        >>> problem = jo.Model("rating ~ temp + contact", jo.datasets.wine()).problem
        >>> solution = jo.mle.fit(problem)
        >>> bool(solution.converged), round(float(solution.loglik), 2)
        (True, -86.49)
    """
    check_problem(problem)
    check_count("max_iterations", max_iterations, 1)
    problem = problem if penalized else evolve(problem, priors=Priors(), ordered_at=None)
    check_engine(problem)
    eager, nodes = is_eager(problem), _first_nodes(problem, quadrature)
    search = may_have_modes(problem)
    how = _How(max_iterations, bool(penalized), search, _may_lack_levels(problem))

    # A remote value can leave the bulk of the rows too little spread to converge on, but finding one takes time.
    problem = problem.with_typical_rows() if search else problem
    solution = _fit_with(ready := to_device(problem.padded()), nodes, how)
    if eager and not solution.converged and problem.rows.typical is None:
        typical = problem.with_typical_rows()
        if to_host(typical.rows.typical).min() < _VERY_REMOTE:
            solution = _fit_with(ready := to_device(typical.padded()), nodes, how := how._replace(search=True))
    if eager and problem.factors and quadrature is None:
        return _refined(ready, solution, nodes, how)
    return solution


def _first_nodes(problem: Problem, requested: int | None) -> int:
    if requested is not None:
        check_count("quadrature", requested, 1, 150)
    if not problem.factors:
        return 1
    inner = problem.factors[problem.inner[0]]
    if requested is not None and requested**inner.terms > MOST_POINTS:
        raise InputError(f"{requested} nodes for each of {inner.terms} terms are over {MOST_POINTS:,} in all.")
    return requested or (first_nodes if is_eager(problem) else default_nodes)(problem)


def _may_lack_levels(problem: Problem) -> bool:
    """A problem gets spare levels only if all of its own are filled. With very many, an empty one is a failure."""
    if problem.num_levels > MAX_DENSE_LEVELS:
        return False
    if problem.spare is not None or not isinstance(problem.priors.thresholds, Flat | None):
        return False
    counts = known_counts(problem)
    return counts is None or not (counts.all() or to_host(problem.level_counts()).all())


def _refined(problem: Problem, solution: Solution, nodes: int, how: _How) -> Solution:
    """With more nodes while they matter and are affordable."""
    if is_fine(problem, nodes) and nodes < default_nodes(problem) and not solution.converged:
        # The groups may say less than their sizes suggest, as when the outcome is rare.
        solution = _fit_with(problem, nodes := default_nodes(problem), how)
    while solution.converged and not to_host(solution.search.gap) <= SMALL_GAP:
        with sized_for(newton_cost(problem, nodes) / 10):
            errors = to_host(
                integration_errors(problem, nodes, how.sparse, solution.search.position, solution.search.root)
            )
        if solution.probe_errors is not None:
            errors = errors._replace(in_all=errors.in_all + to_host(solution.probe_errors)[0])
        solution = solution._replace(integration_error=errors.in_all)
        hopeless = errors.in_all - errors.of_quadrature > 2 * TOLERABLE
        if errors.of_quadrature <= NEGLIGIBLE or hopeless or nodes == more_nodes(problem, nodes):
            return solution if errors.in_all <= TOLERABLE else _as_inaccurate(solution)
        solution = _fit_with(problem, nodes := more_nodes(problem, nodes), how)
    return solution


def _as_inaccurate(solution: Solution) -> Solution:
    names = ("params", "loglik", "cov", "cov_root", "effect_roots")
    blank = jax.tree.map(lambda a: np.full_like(a, np.nan), {name: getattr(solution, name) for name in names})
    failed = {"converged": np.False_, "status": np.int32(Status.INACCURATE)}
    return solution._replace(**to_device(blank | failed))


def _fit_with(problem: Problem, nodes: int, how: _How) -> Solution:
    with sized_for(newton_cost(problem, nodes, how.search)):
        return _fit(problem, nodes, how)


@compiled("nodes", "how")
def _fit(problem: Problem, nodes: int, how: _How) -> Solution:
    objective, penalized = Objective.of(problem, nodes, how.penalized, how.sparse), how.penalized
    optimum = _solve(objective, how)
    status = optimum.status.astype(jnp.int32)
    converged = status <= int(Status.BOUNDARY)
    loglik = optimum.expansion.value - (objective.penalty(optimum.position) if penalized else 0)

    to_user, cov_roots, gap, probed = report(objective, optimum.position)
    params, along = jax.linearize(to_user, optimum.position)
    if how.sparse and problem.ordered and not problem.can_cross:
        # Rounding must not swap the two thresholds that meet at an empty level.
        disorder = jax.lax.stop_gradient(jax.lax.cummax(params.thresholds) - params.thresholds)
        params = params._replace(thresholds=params.thresholds + disorder)
    directions = _directions(problem, factor_information(-optimum.expansion.hessian)[0])
    search = Search(optimum.position, params._replace(effects=()), loglik, directions.T, jnp.asarray(gap, loglik.dtype))
    probe_errors = None
    if probed is not None:
        shift, gain, probe_errors = probed.correction(directions)
        params, loglik = jax.tree.map(jnp.add, params, along(shift)), loglik + gain
    # With several factors each direction takes passes over the rows, and side by side they would fill the memory.
    moves = jax.lax.map(along, directions) if len(problem.factors) > 1 else jax.vmap(along)(directions)
    root = moves.flatten().T
    effect_roots = tuple(
        jnp.concatenate([jnp.moveaxis(move, 0, -1), cov_root], -1)
        for move, cov_root in zip(moves.effects, cov_roots, strict=True)
    )
    # A product, unlike a choice, also makes the derivatives of a failed fit NaN.
    mark = jnp.where(converged, 1, jnp.nan).astype(root.dtype)
    params, loglik, root, effect_roots = jax.tree.map(lambda a: a * mark, (params, loglik, root, effect_roots))
    iterations = optimum.iterations.astype(jnp.int32)
    cov = root @ root.T if problem.num_levels <= MAX_DENSE_LEVELS else None
    found = Solution(params, loglik, cov, root, converged, status, iterations, search, effect_roots, nodes)
    return found._replace(probe_errors=probe_errors)


def _directions(problem: Problem, root: Array | BorderedRoot) -> Array:
    """Rows whose outer products add up to the covariance, from the information's factor; or as `cov_root` says."""
    if not isinstance(root, BorderedRoot):
        return solve_triangular(root, jnp.eye(problem.num_free, dtype=root.dtype), lower=True)
    skipped = len(root.diagonal) * (problem.num_levels > MAX_DENSE_LEVELS)
    directions = jax.vmap(root.color)(jnp.eye(problem.num_free - skipped, problem.num_free, skipped, root.corner.dtype))
    return jnp.vstack([directions, jnp.pad(root.chain(), [(0, 0), (0, len(root.corner))])]) if skipped else directions


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _solve(objective: Objective, how: _How) -> _Optimum:
    problem = objective.problem
    size, fixed = problem.weights.sum(), problem.free_layout.num_fixed
    path = objective.highest(how.max_iterations, how.search)
    end = jax.tree.map(lambda a: a[-1], path)
    # A mixed model's Hessian may be from differences, whose noise could pass for information.
    noise = max(8 * epsilon(size), min(epsilon(size) ** 0.5, 1e-3 / problem.num_rows) * bool(problem.factors))
    position, status = end.position + end.step * (end.level_steps <= 3), verdict(end, noise * size, fixed)

    vanished = jnp.abs(position[fixed:]) < epsilon(size) ** 0.3
    pressed = (vanished & objective.is_sd).any()
    if objective.guards_order:
        # Only a gap that is pressed against zero keeps shrinking with the barrier.
        before, after = (
            jnp.diff(params.thresholds) - least_gaps(problem, params)
            for params, _ in (problem.unpack(out_of_the_way(problem, free)) for free in path.position[-2:])
        )
        pressed |= (after < 0.7 * before).any()
    if problem.censoring.hidden_levels:
        before, after = (objective.hidden_log_shares(objective.at_limit(free)) for free in path.position[-2:])
        pressed |= (after < before + np.log(0.7)).any()
    if objective.vacancies is not None:
        pressed |= objective.vacancies.any
    status = jnp.where(pressed & (status == int(Status.CONVERGED)), int(Status.BOUNDARY), status)
    if objective.vacancies is not None:
        one_level = (problem.level_counts() > 0).sum() == 1
        status = jnp.where(one_level & jnp.isfinite(size), int(Status.SEPARATION), status)
    if problem.num_levels > MAX_DENSE_LEVELS:
        # Traced data may have an empty level, whose two thresholds nothing keeps in order.
        status = jnp.where((problem.level_counts(exact=True) == 0).any(), int(Status.SINGULAR), status)
    codes = (jnp.asarray(code, size.dtype) for code in (status, path.iterations.sum()))
    return _Optimum(position.at[fixed:].multiply(~vanished), end.expansion, *codes)


@_solve.defjvp
def _solve_jvp(how: _How, primals: tuple[Objective], tangents: tuple[Any]) -> tuple[_Optimum, _Optimum]:
    optimum: _Optimum = _solve(primals[0], how)
    barrier = primals[0].barrier_weights()[-1]

    def change(shift: Array) -> Expansion:
        tangent: Expansion = jax.jvp(
            lambda objective, free: objective.expand(free, barrier, order=2),
            (primals[0], optimum.position),
            (tangents[0], shift),
        )[1]
        return tangent

    # The optimum moves so that the gradient stays zero.
    information, gradient = -optimum.expansion.hessian, change(jnp.zeros_like(optimum.position)).gradient
    if primals[0].band:
        shift = factor_information(information)[0].solve(gradient)
    else:
        shift = jnp.linalg.solve(information, gradient)
    none = jnp.zeros_like(optimum.status)
    return optimum, _Optimum(shift, change(shift), none, none)
