"""From the optimiser's vector to parameters in the user's units, with the modes of any random effects."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.core.covariance import with_effects
from jaxord.core.params import Params
from jaxord.inference.mixed.by_group import no_effects
from jaxord.inference.mixed.modes import expand_effects, find_modes_and_spread
from jaxord.inference.mixed.precision import Precision
from jaxord.inference.mixed.quadrature import group_log_joint, is_fine, likelihood_gap
from jaxord.mle.determinant import Probed, examine
from jaxord.mle.objective import Objective


class Report(NamedTuple):
    to_user: Callable[[Array], Params]
    """Right to first order about the optimum."""
    cov_roots: tuple[Array, ...] = ()
    """Of each effect's conditional covariance."""
    gap: Array | float = np.nan
    """`likelihood_gap`, for a fine rule."""
    probed: Probed | None = None


def report(objective: Objective, optimum: Array) -> Report:
    problem, basis = objective.problem, objective.basis
    if not problem.factors:
        return Report(objective.to_user)

    params, roots = objective.unpack(optimum)
    modes, spread = find_modes_and_spread(problem, params, roots, no_effects(problem))
    curvature = expand_effects(problem, params, roots, modes)[2]
    precision = Precision.of(problem, roots, curvature)

    def to_user(free: Array) -> Params:
        params, roots = objective.unpack(free)
        step = precision.solve(problem, expand_effects(problem, params, roots, modes)[1])
        return basis.mixed_to_user(problem, with_effects(params, roots, jax.tree.map(jnp.add, modes, step)), roots)

    covariances, probed = examine(objective, optimum, curvature)
    parts = zip(basis.effect_maps(problem, params), roots, covariances, strict=True)
    found = Report(
        to_user, tuple(matrix @ root @ jnp.linalg.cholesky(cov) for matrix, root, cov in parts), probed=probed
    )
    if not is_fine(problem, objective.nodes):
        return found
    log_joint = group_log_joint(*jax.lax.stop_gradient((problem, params, roots[0])))
    return found._replace(gap=likelihood_gap(log_joint, modes[0], spread, objective.nodes))
