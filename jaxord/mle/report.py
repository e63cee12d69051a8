"""From the optimiser's vector to parameters in the user's units, with the modes of any random effects."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.basis import Basis
from jaxord.core.mixed.covariance import Roots, roots_from_entries
from jaxord.core.mixed.modes import Precision, expand_effects, find_modes, no_effects, with_effects
from jaxord.core.problem import Params, Problem


def report(problem: Problem, basis: Basis, optimum: Array) -> tuple[Callable[[Array], Params], tuple[Array, ...]]:
    """A map that is right to first order about `optimum`, and a root of each effect's conditional covariance."""
    if not problem.factors:
        return lambda flat: basis.to_user(problem.unflatten(flat)), ()

    def unpack(flat: Array) -> tuple[Params, Roots]:
        fixed = problem.num_fixed
        return problem.unflatten(flat[:fixed]), roots_from_entries(problem.factors, flat[fixed:])

    params, roots = unpack(optimum)
    modes = find_modes(problem, params, roots, no_effects(problem))
    precision = Precision.of(problem, roots, expand_effects(problem, params, roots, modes)[2])

    def to_user(flat: Array) -> Params:
        params, roots = unpack(flat)
        step = precision.solve(problem, expand_effects(problem, params, roots, modes)[1])
        return basis.mixed_to_user(problem, with_effects(params, roots, jax.tree.map(jnp.add, modes, step)), roots)

    parts = zip(basis.effect_unmix, roots, precision.covariances(problem), strict=True)
    return to_user, tuple(unmix @ root @ jnp.linalg.cholesky(cov) for unmix, root, cov in parts)
