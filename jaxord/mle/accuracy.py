"""How far a mixed model's estimate lies from the one that exact integration would give.

Each factor in turn gets a finer rule, with the other factors' effects held at their modes. The gradient of what that
adds to the log-likelihood gives the Newton step that the estimate would take, which is measured in standard errors.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.core.covariance import roots_from_entries, with_effects
from jaxord.core.likelihood import random_parts
from jaxord.core.problem import Problem
from jaxord.inference.mixed.by_group import no_effects
from jaxord.inference.mixed.marginal import expand_marginal, log_marginals
from jaxord.inference.mixed.modes import find_modes
from jaxord.inference.mixed.quadrature import finer_nodes, is_fine, outer_nodes
from jaxord.mle.objective import Objective
from jaxord.runtime.compilation import compiled

NEGLIGIBLE, TOLERABLE = 0.05, 0.3
"""In standard errors. Above the first, more nodes are tried. Above the second, there is no estimate."""
_NEGLIGIBLE_BEND = 0.02
"""As a share of the curvature, and so half as much of a standard error."""
SMALL_GAP = 1e-4
"""Of `likelihood_gap`. A rule that is so close to a finer one needs no other check."""


class Errors(NamedTuple):
    of_quadrature: Array
    """What more nodes would mend, in the estimate or in its standard errors."""
    in_all: Array
    """With that of Laplace's approximation, for the factors that have it."""


@compiled("nodes", "sparse")
def integration_errors(problem: Problem, nodes: int, sparse: bool, position: Array, root: Array) -> Errors:
    """`root` is a square root of the covariance of the optimiser's `position`."""
    objective = Objective.of(problem, nodes, False, sparse)
    if is_fine(problem, nodes):
        gradient, hessian = _gain_by_moments(objective, position)
        shift, bend = jnp.linalg.norm(gradient @ root), jnp.abs(root.T @ hessian @ root).max()
        return Errors(jnp.maximum(shift, bend * NEGLIGIBLE / _NEGLIGIBLE_BEND), shift)
    problem, used = objective.problem, dict.fromkeys(range(len(problem.factors)), 1)
    used[problem.inner[0]] = nodes
    if len(problem.inner) > 1:
        used[problem.inner[1]] = outer_nodes(problem, nodes)
    modes = find_modes(problem, *objective.unpack(position), no_effects(problem))

    def gain(free: Array, f: int) -> Array:
        params, roots = objective.unpack(free)
        parts = random_parts(problem.rows, with_effects(params, roots, modes).effects)
        alone = problem.with_factors((f,)).with_rows(offset=problem.rows.offset + sum(parts[:f] + parts[f + 1 :]))
        rules = (finer_nodes(problem.factors[f].terms, used[f]), used[f])
        finer, plain = (log_marginals(alone, params, (roots[f],), (modes[f],), rule)[0].sum() for rule in rules)
        return finer - plain

    steps = jnp.stack([jax.grad(gain)(position, f) @ root for f in used])
    return Errors(jnp.linalg.norm(steps[np.array(problem.inner)].sum(0)), jnp.linalg.norm(steps.sum(0)))


def _gain_by_moments(objective: Objective, position: Array) -> tuple[Array, Array]:
    problem, vacancies = objective.problem, objective.vacancies
    point = objective.at_limit(position)
    to_roots = functools.partial(roots_from_entries, problem.factors)
    rules = (finer_nodes(problem.factors[0].terms, objective.nodes), objective.nodes)
    finer, plain = (expand_marginal(problem, point, to_roots, rule) for rule in rules)
    gain = finer.plus(plain, -1)
    if vacancies is None:
        return gain.gradient, gain.hessian
    matrix = vacancies.matrix(problem, position)
    return gain.gradient @ matrix, matrix.T @ gain.hessian @ matrix
