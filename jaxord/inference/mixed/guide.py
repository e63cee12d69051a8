"""A normal stand-in for each group's likelihood, which says where its effect lies for any parameters.

Each row's log-probability is expanded to second order at the modes. Combined with the effects'
prior, that gives a conditional mean and covariance which stay right as an SD goes to zero or grows
large. Samplers use it for proposals and coordinates only, so its errors cost speed, not accuracy.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.covariance import Effects, Roots, apply, with_effects
from jaxord.core.likelihood import random_parts
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.inference.derivatives import eta_derivatives
from jaxord.inference.mixed.by_group import cov_root_of, group_information, group_scores
from jaxord.inference.mixed.precision import Precision


class Guide(NamedTuple):
    """Group g's log-likelihood is about score_g @ b - b @ information_g @ b / 2.

    The score is that at b = 0. Its tables are (1 + fixed parameters, groups, q): its value at `center`, then its
    derivatives.
    """

    center: Array
    curvature: Array
    information: Effects
    score_alone: Effects
    """With the other factors' effects at zero."""
    score_jointly: Effects
    """With the other factors' effects following the fixed parameters."""

    @staticmethod
    def at(problem: Problem, params: Params, roots: Roots, modes: Effects) -> "Guide":
        center, factors = params.flatten(), range(len(roots))
        effects = with_effects(params, roots, modes).effects

        def scores(flat: Array) -> tuple[Effects, Array]:
            _, slope, curvature = eta_derivatives(problem, problem.unflatten(flat)._replace(effects=effects))
            return tuple(group_scores(problem, f, slope) for f in factors), curvature

        score, along, curvature = jax.linearize(scores, center, has_aux=True)
        precision = Precision.of(problem, roots, curvature, upright=True)
        information = tuple(
            group_information(problem, f, problem.rows.terms(f), curvature, upright=True) for f in factors
        )

        def score_tables(score: Effects, effects: Effects, own: float) -> tuple[Effects, Effects]:
            itself = [score[f] + own * apply(information[f], effects[f]) for f in factors]
            if len(factors) == 1:
                return tuple(itself), tuple(itself)
            from_others = [score_from_others(problem, f, curvature, effects) for f in factors]
            alone = tuple(itself[f] + own * from_others[f] for f in factors)
            return alone, tuple(alone[f] - from_others[f] for f in factors)

        def derivatives(direction: Array) -> tuple[Effects, Effects]:
            change = along(direction)
            moved = precision.solve(problem, tuple(change[f] @ roots[f] for f in factors))
            return score_tables(change, with_effects(params, roots, moved).effects, 0.0)

        slopes = jax.lax.map(derivatives, jnp.eye(center.size, dtype=center.dtype))
        alone, jointly = jax.tree.map(
            lambda a, b: jnp.concatenate([a[None], b]), score_tables(score, effects, 1.0), slopes
        )
        return Guide(center, curvature, information, alone, jointly)

    def score(self, table: Array, params: Params) -> Array:
        return table[0] + jnp.tensordot(params.flatten() - self.center, table[1:], 1)

    def conditional(self, f: int, root: Array, score: Array) -> tuple[Array, Array, Array]:
        """For factor f's u: each group's mean, a root R of its covariance, and the inverse of R."""
        precision = jnp.eye(len(root), dtype=root.dtype) + apply(root.T, apply(root.T, self.information[f]).mT)
        cov_root = cov_root_of(precision)
        return (
            apply(cov_root, apply(cov_root.mT, apply(root.T, score))),
            cov_root,
            apply(cov_root.mT[:, None], precision).mT,
        )


def score_from_others(problem: Problem, f: int, curvature: Array, effects: Effects) -> Array:
    """By how much the other factors' effects lower the score of each of factor f's groups."""
    parts = random_parts(problem.rows, effects)
    return group_scores(problem, f, jnp.maximum(curvature, 0) * sum(parts[:f] + parts[f + 1 :]))
