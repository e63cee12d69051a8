"""The conditional modes of the random effects: they maximise log p(y | u) - |u|^2 / 2, by Newton's method."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.covariance import Effects, Roots, with_effects
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.distributions.numerics import epsilon
from jaxord.inference.derivatives import eta_derivatives
from jaxord.inference.mixed.by_group import group_scores, group_sums, no_effects, squared_norm
from jaxord.inference.mixed.precision import Precision


def expand_effects(problem: Problem, params: Params, roots: Roots, u: Effects) -> tuple[Array, Effects, Array]:
    """The rows' weighted log-probabilities, the gradient in u of the joint log density, and the rows' curvatures."""
    log_prob, slope, curvature = eta_derivatives(problem, with_effects(params, roots, u))
    return log_prob, tuple(group_scores(problem, f, slope) @ root - u[f] for f, root in enumerate(roots)), curvature


def find_modes(problem: Problem, params: Params, roots: Roots, start: Effects) -> Effects:
    return find_modes_and_spread(problem, params, roots, start)[0]


def find_modes_and_spread(problem: Problem, params: Params, roots: Roots, start: Effects) -> tuple[Effects, Array]:
    """Damped Newton, not to be differentiated. The groups of a lone factor each have their own step length.

    The spread is `Precision.cov_root` from just before the last step, which is near enough to place nodes by.
    """
    problem, params, roots, start = jax.lax.stop_gradient((problem, params, roots, start))
    eps, apart = epsilon(problem.weights), len(start) == 1
    Search = tuple[Effects, Effects, Array, Array, Array]

    def going(search: Search) -> Array:
        _, step, _, count, _ = search
        return jnp.logical_or(count == 0, (squared_norm(step) > eps**0.66) & (count < 200))

    def climb(search: Search) -> Search:
        u, step, best, count, _ = search
        trial = jax.tree.map(jnp.add, u, step)
        log_prob, gradient, curvature = expand_effects(problem, params, roots, trial)
        if apart:
            value = (group_sums(problem, 0, log_prob) - jnp.square(trial[0]).sum(1) / 2)[:, None]
        else:
            value = log_prob.sum() - squared_norm(trial) / 2
        precision = Precision.of(problem, roots, curvature, upright=True)
        onward = precision.solve(problem, gradient, rough=True)
        better = value >= best - 16 * eps * (1 + jnp.abs(value))
        moved, stayed = (trial, onward, value), (u, tuple(part / 2 for part in step), best)
        u, step, best = jax.tree.map(lambda a, b: jnp.where(better, a, b), moved, stayed)
        return u, step, best, count + 1, precision.cov_root

    unknown = jnp.full((len(start[0]), 1) if apart else (), -jnp.inf, problem.weights.dtype)
    inner = problem.factors[problem.inner[0]]
    spread = jnp.zeros((inner.size, inner.terms, inner.terms), unknown.dtype)
    first = (start, no_effects(problem), unknown, jnp.zeros((), jnp.int32), spread)
    u, step, _, _, spread = jax.lax.while_loop(going, climb, first)
    return tuple(map(jnp.add, u, step)), spread
