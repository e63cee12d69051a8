"""The Hessian of a marginal likelihood that has only a gradient: by differences, or roughly until the top is near."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from jaxord.core.covariance import Effects, Roots, with_effects
from jaxord.core.likelihood import newton_cost, row_log_probs
from jaxord.core.problem import Problem
from jaxord.distributions.numerics import epsilon
from jaxord.inference.derivatives import Expansion
from jaxord.inference.mixed.by_group import no_effects, squared_norm
from jaxord.inference.mixed.modes import expand_effects
from jaxord.inference.mixed.precision import Precision
from jaxord.inference.mixed.quadrature import is_fine
from jaxord.inference.newton import factor_information
from jaxord.runtime.tracing import replace_if

Marginal = Callable[[Array, Effects], tuple[Array, Effects]]
"""From the free parameters and a start for the modes, to the log-likelihood and the modes."""

_QUICK_CLIMB = 2e7
"""In row evaluations. Below this, a rough Hessian takes longer to compile than it saves."""
_ROUGH_REACH, _CAREFUL_REACH = 0.3, 0.05
"""In standard errors: how far from where it was taken each kind of Hessian still serves."""


class Memory(NamedTuple):
    modes: Effects
    hessian: Array
    taken_at: Array
    is_rough: Array
    careful: Array
    """Set by Newton's method."""


def first_memory(problem: Problem, nodes: int) -> Memory | None:
    """None where every step of a climb gets the exact Hessian."""
    rows, size = problem.rows, problem.num_free
    if not problem.factors or is_fine(problem, nodes) or rows.scale_design is not None:
        return None
    if problem.solver != "iterative" and newton_cost(problem, nodes) <= _QUICK_CLIMB:
        return None
    nowhere = jnp.full(size, jnp.nan, rows.weights.dtype)
    return Memory(
        no_effects(problem), jnp.zeros((size, size), nowhere.dtype), nowhere, jnp.array(True), jnp.array(False)
    )


def expand_by_differences(problem: Problem, marginal: Marginal, free: Array) -> Expansion:
    def visit(start: Effects, point: Array) -> tuple[Effects, tuple[Array, Array]]:
        (value, modes), gradient = jax.value_and_grad(marginal, has_aux=True)(point, start)
        return modes, (value, gradient)

    # An iterative solver's gradient has only half the digits.
    step = epsilon(free) ** (0.25 if problem.solver == "iterative" else 0.42)
    points = free + step * jnp.eye(free.size + 1, free.size, dtype=free.dtype)
    values, gradients = jax.lax.scan(visit, no_effects(problem), points)[1]
    hessian = (gradients[:-1] - gradients[-1]) / step
    return Expansion(values[-1], gradients[-1], (hessian + hessian.T) / 2)


def expand_sparingly(
    problem: Problem, marginal: Marginal, free: Array, to_roots: Callable[[Array], Roots], memory: Memory
) -> Expansion:
    """With the last Hessian while it serves. A new one is rough, unless Newton's method asks for care."""
    identity = jnp.eye(free.size, dtype=free.dtype)
    root = factor_information(identity - memory.hessian)[0]
    distance = jnp.linalg.norm((free - memory.taken_at) @ root)
    careful = memory.careful & (memory.is_rough | ~(distance < _CAREFUL_REACH))
    rough = ~memory.careful & ~(distance < _ROUGH_REACH)

    # Steps are a small part of a standard error, so the differences have as many digits in every direction.
    step = epsilon(free) ** 0.2
    points = free + step * jnp.pad(solve_triangular(root, identity, lower=True), [(0, 1), (0, 0)])

    def visit(index: Array, last: tuple[Array, Effects, Array]) -> tuple[Array, Effects, Array]:
        (value, modes), gradient = jax.value_and_grad(marginal, has_aux=True)(points[index], last[1])
        return value, modes, last[2].at[index].set(gradient)

    nothing = (free[0], memory.modes, jnp.zeros_like(points))
    value, modes, gradients = jax.lax.fori_loop(jnp.where(careful, 0, free.size), free.size + 1, visit, nothing)
    hessian = jnp.where(careful, root @ (gradients[:-1] - gradients[-1]) / step, memory.hessian)
    hessian = replace_if(rough, lambda _: _rough_hessian(problem, free, to_roots, modes, gradients[-1]), hessian)
    hessian = (hessian + hessian.T) / 2

    taken_at = jnp.where(careful | rough, free, memory.taken_at)
    learnt = Memory(modes, hessian, taken_at, rough | (memory.is_rough & ~careful), memory.careful)
    usable = jnp.isfinite(value) & jnp.isfinite(hessian).all()
    return Expansion(value, gradients[-1], hessian, jax.tree.map(lambda a, b: jnp.where(usable, a, b), learnt, memory))


def _rough_hessian(
    problem: Problem, free: Array, to_roots: Callable[[Array], Roots], modes: Effects, gradient: Array
) -> Array:
    """That of the joint density with the effects kept at their modes, which needs no log determinant.

    Among the effects' covariances, half of it is the average information (Gilmour, Thompson and Cullis, 1995).
    """
    fixed = problem.free_layout.num_fixed

    def log_joint(free: Array, u: Effects) -> Array:
        params, rest = problem.unpack(free)
        log_probs = row_log_probs(problem, with_effects(params, to_roots(rest), u))
        return log_probs @ problem.weights - squared_norm(u) / 2

    params, rest = problem.unpack(free)
    curvature = expand_effects(problem, params, to_roots(rest), modes)[2]
    precision = Precision.of(problem, to_roots(rest), curvature, upright=True)
    (joint_gradient, _), along = jax.linearize(lambda free: jax.grad(log_joint, (0, 1))(free, modes), free)

    def column(direction: Array) -> tuple[Array, Array, Array]:
        held, pull = along(direction)
        return held, _flat(pull), _flat(precision.solve(problem, pull, rough=True))

    held, pulls, moves = jax.lax.map(column, jnp.eye(free.size, dtype=free.dtype))
    hessian: Array = held + pulls @ moves.T

    def covariances(rest: Array) -> Array:
        pairs = zip(problem.factors, to_roots(rest), strict=True)
        return jnp.concatenate([(root @ root.T)[np.nonzero(np.tril(factor.same_block))] for factor, root in pairs])

    # The chain rule from the covariances to their coordinates, without which an SD near zero would have no curvature.
    slopes = jnp.linalg.solve(jax.jacfwd(covariances)(rest).T, (gradient - joint_gradient / 2)[fixed:])
    bend = jax.hessian(lambda rest: jnp.nan_to_num(slopes, posinf=0, neginf=0) @ covariances(rest))(rest)
    return hessian.at[fixed:, fixed:].set(hessian[fixed:, fixed:] / 2 + bend)


def _flat(u: Effects) -> Array:
    return jnp.concatenate([part.ravel() for part in u])
