"""Points on the profile likelihood of one parameter."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.priors import Priors
from jaxord.core.problem import Problem
from jaxord.inference.newton import MAX_ITERATIONS
from jaxord.inference.restarts import likelihood_is_concave
from jaxord.mle.objective import Objective
from jaxord.mle.solution import fit
from jaxord.runtime.compilation import compiled
from jaxord.runtime.tracing import evolve, to_host


class ProfilePoint(NamedTuple):
    value: Array
    loglik: Array | float
    slope: Array | float
    """Of the profile log-likelihood, in `value`."""
    position: Array
    """A start for the next point."""


def profile_start(problem: Problem, nodes: int) -> tuple[Problem, Any]:
    """The problem in the standard units that `fit` takes for it, and the maximum in those."""
    problem = evolve(problem, priors=Priors())
    problem = problem if likelihood_is_concave(problem) else problem.with_typical_rows()
    return problem, to_host(fit(problem, nodes).search.position)


@compiled("nodes")
def profile_point(problem: Problem, nodes: int, start: Array, index: int, target: float, width: float) -> ProfilePoint:
    """Maximises the likelihood times a narrow normal about `target`, in flat parameter number `index`.

    Wherever that maximum falls, the other parameters are at their best for it, so it lies exactly on
    the profile. One compiled program thus serves every parameter, however it depends on the free ones.
    """
    objective = Objective.of(problem, nodes)

    def value(free: Array) -> Array:
        return objective.to_user(free).flatten()[index]

    def penalty(free: Array) -> Array:
        return -jnp.square((value(free) - target) / width) / 2

    # The gradient in an SD of zero is zero under any penalty, so it starts a little off zero.
    idle = jnp.pad(objective.is_sd, (start.size - objective.is_sd.size, 0)) & (jnp.abs(start) < 0.01)
    end = jax.tree.map(lambda a: a[-1], objective.climb(start + 0.1 * idle, MAX_ITERATIONS, False, penalty))
    # Newton's last step is added without evaluating its end. Under a barrier, that end might be invalid.
    step = end.step * (not objective.has_barrier)
    reached = value(end.position + step)
    total = end.expansion.value + end.expansion.gradient @ step / 2
    loglik = jnp.where(end.iterations < MAX_ITERATIONS, total - penalty(end.position + step), jnp.nan)
    return ProfilePoint(reached, loglik, (reached - target) / width**2, end.position)
