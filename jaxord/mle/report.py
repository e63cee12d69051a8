"""From the optimiser's vector to parameters in the user's units, with the modes of any random effects."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.covariance import with_effects
from jaxord.core.params import Params
from jaxord.inference.mixed.modes import Precision, expand_effects, find_modes, no_effects
from jaxord.mle.objective import Objective


def report(objective: Objective, optimum: Array) -> tuple[Callable[[Array], Params], tuple[Array, ...]]:
    """A map that is right to first order about `optimum`, and a root of each effect's conditional covariance."""
    problem, basis = objective.problem, objective.basis
    if not problem.factors:
        return objective.to_user, ()

    params, roots = objective.unpack(optimum)
    modes = find_modes(problem, params, roots, no_effects(problem))
    precision = Precision.of(problem, roots, expand_effects(problem, params, roots, modes)[2])

    def to_user(free: Array) -> Params:
        params, roots = objective.unpack(free)
        step = precision.solve(problem, expand_effects(problem, params, roots, modes)[1])
        return basis.mixed_to_user(problem, with_effects(params, roots, jax.tree.map(jnp.add, modes, step)), roots)

    parts = zip(basis.effect_maps(problem, params), roots, precision.covariances(problem), strict=True)
    return to_user, tuple(matrix @ root @ jnp.linalg.cholesky(cov) for matrix, root, cov in parts)
