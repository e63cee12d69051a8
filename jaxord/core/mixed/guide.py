"""A normal stand-in for each group's likelihood, which says where its effect lies for any parameters.

Each row's log-probability is expanded to second order at the modes. Combined with the effects'
prior, that gives a conditional mean and spread which stay right as an SD goes to zero or grows
large. Samplers use it for proposals and coordinates only, so its errors cost speed, not accuracy.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.derivatives import eta_derivatives
from jaxord.core.likelihood import random_parts
from jaxord.core.mixed.covariance import Roots
from jaxord.core.mixed.modes import Effects, Precision, apply, group_information, group_sums, spread_of, with_effects
from jaxord.core.problem import Params, Problem


class Guide(NamedTuple):
    """Group g's log-likelihood is about pull_g @ b - b @ information_g @ b / 2.

    A pull is (1 + fixed parameters, groups, q): its value at `center`, then its derivatives.
    """

    center: Array
    curvature: Array
    information: Effects
    pull_alone: Effects
    """With the other factors' effects at zero."""
    pull_jointly: Effects
    """With the other factors' effects following the fixed parameters."""

    @staticmethod
    def at(problem: Problem, params: Params, roots: Roots, modes: Effects) -> "Guide":
        center, factors, designs = params.flatten(), range(len(roots)), problem.rows.designs
        effects = with_effects(params, roots, modes).effects

        def scores(flat: Array) -> tuple[Effects, Array]:
            _, slope, curvature = eta_derivatives(problem, problem.unflatten(flat)._replace(effects=effects))
            return tuple(group_sums(problem, f, slope[:, None] * designs[f]) for f in factors), curvature

        score, along, curvature = jax.linearize(scores, center, has_aux=True)
        curvature = jnp.maximum(curvature, 0)
        precision = Precision.of(problem, roots, curvature)

        def pulls(score: Effects, effects: Effects, own: float) -> tuple[Effects, Effects]:
            parts = random_parts(problem.rows, effects)
            total = sum(parts[1:], parts[0])
            alone = tuple(score[f] + own * drag(problem, f, curvature, total) for f in factors)
            return alone, tuple(alone[f] - drag(problem, f, curvature, total - parts[f]) for f in factors)

        def derivatives(direction: Array) -> tuple[Effects, Effects]:
            change = along(direction)
            moved = precision.solve(problem, tuple(change[f] @ roots[f] for f in factors))
            return pulls(change, with_effects(params, roots, moved).effects, 0.0)

        slopes = jax.lax.map(derivatives, jnp.eye(center.size, dtype=center.dtype))
        alone, jointly = jax.tree.map(lambda a, b: jnp.concatenate([a[None], b]), pulls(score, effects, 1.0), slopes)
        information = tuple(group_information(problem, f, designs[f], curvature) for f in factors)
        return Guide(center, curvature, information, alone, jointly)

    def pull(self, table: Array, params: Params) -> Array:
        return table[0] + jnp.tensordot(params.flatten() - self.center, table[1:], 1)

    def conditional(self, f: int, root: Array, pull: Array) -> tuple[Array, Array, Array]:
        """For factor f's u: each group's mean, its spread R, and the inverse of R."""
        precision = jnp.eye(len(root), dtype=root.dtype) + apply(root.T, apply(root.T, self.information[f]).mT)
        spread = spread_of(precision)
        return apply(spread, apply(spread.mT, apply(root.T, pull))), spread, apply(spread.mT[:, None], precision).mT


def drag(problem: Problem, f: int, curvature: Array, eta: Array) -> Array:
    """By how much adding `eta` to the rows lowers each group's pull."""
    return group_sums(problem, f, (curvature * eta)[:, None] * problem.rows.designs[f])
