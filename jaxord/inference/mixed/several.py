"""The marginal likelihood of a model with several factors, where plain Laplace would fail on small groups.

Given the other effects v, the groups of the "inner" factor are independent, and each is integrated by adaptive
quadrature. Laplace's approximation is then used only for v, whose groups are larger. By Louis's identity the
information in v is the rows' mean curvature less the variance of their score, both over the inner effects.
A factor whose groups each hold only a few inner ones gets quadrature too, so two nested factors need no Laplace.
"""

from itertools import combinations_with_replacement
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.covariance import Effects, Roots, apply, with_effects
from jaxord.core.likelihood import random_parts
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.inference.derivatives import eta_derivatives
from jaxord.inference.mixed.by_group import cov_root_of, gather_up, group_scores, group_sums, log_det
from jaxord.inference.mixed.precision import Precision, elimination_order
from jaxord.inference.mixed.quadrature import grid, group_log_joint, integrate_groups, outer_nodes

_NEWTON_STEPS = 3
"""From the joint mode to that of v alone. With a fixed number, the result is a smooth function of the parameters."""
_MOST_KEPT = 2_000_000
_DEGREES = {1: 4, 2: 3}
"""By the inner terms. At an SD of 3 on three rows, degree 2 missed 6% of the information in v, and 4 missed 0.2%."""


class _Inner(NamedTuple):
    """The inner factor given the others, and where its nodes go."""

    problem: Problem
    params: Params
    roots: Roots
    modes: Effects
    curvature: Array
    cov_root: Array

    def given(self, v: Effects) -> tuple[Problem, Array]:
        """The inner factor's own problem, and its groups' modes, which follow v to first order."""
        problem, (first, others) = self.problem, elimination_order(self.problem)

        def others_part(u: Effects) -> Array:
            parts = random_parts(problem.rows, with_effects(self.params, self.roots, u).effects)
            return jnp.stack([parts[f] for f in others]).sum(0)

        eta = others_part(v)
        change = jnp.maximum(self.curvature, 0) * (eta - others_part(self.modes))
        shift = apply(self.cov_root, apply(self.cov_root.mT, group_scores(problem, first, change) @ self.roots[first]))
        return problem.with_factors((first,)).with_rows(offset=problem.rows.offset + eta), self.modes[first] - shift

    def at(self, u: Array) -> Params:
        return with_effects(self.params, (self.roots[self.problem.inner[0]],), (u,))

    def log_marginals(self, v: Effects, nodes: int) -> Array:
        alone, center = self.given(v)
        log_joint = group_log_joint(alone, self.params, self.roots[self.problem.inner[0]])
        return integrate_groups(log_joint, center, self.cov_root, nodes)

    def expand(self, v: Effects, nodes: int) -> tuple[Array, Array, Precision]:
        """`log_marginals`, their derivative in each row's eta, and the information in v."""
        (alone, center), (points, log_weights) = self.given(v), grid(self.cov_root, nodes)

        @jax.checkpoint
        def at(z: Array) -> tuple[Array, Array, Array]:
            u = center + apply(self.cov_root, z)
            log_prob, slope, curvature = eta_derivatives(alone, self.at(u))
            return group_sums(alone, 0, log_prob) - jnp.square(u).sum(1) / 2, slope, curvature

        values, slopes, curvatures = jax.lax.map(at, points)
        values, codes = values + log_weights[:, None], alone.rows.codes[0]
        chances = jax.nn.softmax(values, 0)
        slope, curvature = ((chances[:, codes] * part).sum(0) for part in (slopes, curvatures))
        links = jnp.stack(
            [((chances * each)[:, codes] * slopes).sum(0) for each in _polynomials(points, chances, nodes)], 1
        )
        precision = Precision.linked(self.problem, self.roots, self.cov_root, curvature, links)
        return jax.nn.logsumexp(values, 0) + log_det(self.cov_root), slope, precision


def log_marginals_of_several(
    problem: Problem, params: Params, roots: Roots, modes: Effects, curvature: Array, nodes: int
) -> list[Array]:
    """Shared out among each factor's groups. `modes` is the joint mode, and `curvature` the rows' there."""
    first, others = elimination_order(problem)
    inner = _Inner(problem, params, roots, modes, curvature, Precision.of(problem, roots, curvature, True).cov_root)

    def newton_step(v: Effects, _: None) -> tuple[Effects, tuple[Effects, Array, Precision, dict[int, Array]]]:
        logs, slope, precision = inner.expand(v, nodes)
        gradient = {f: group_scores(problem, f, slope) @ roots[f] - v[f] for f in others}
        step = precision.solve_others(problem, gradient)
        heights = {f: (gradient[f] * step[f] - v[f] * v[f]).sum(1) / 2 for f in others}
        return tuple(part + step.get(f, 0) for f, part in enumerate(v)), (v, logs, precision, heights)

    # A gradient would keep several values for each step, node and row. Past a point it computes them again.
    is_large = problem.num_rows * nodes ** problem.factors[first].terms > _MOST_KEPT
    steps = jax.lax.scan(jax.checkpoint(newton_step) if is_large else newton_step, modes, None, _NEWTON_STEPS)[1]
    v, logs, precision, heights = jax.tree.map(lambda a: a[-1], steps)
    shares = [logs if f == first else part + heights[f] for f, part in enumerate(precision.log_volumes(problem))]
    if len(problem.inner) > 1:
        cov_root = cov_root_of(precision.blocks_of(problem, parent := problem.inner[1]))
        shares[parent] += _beyond_laplace(inner, v, logs, cov_root, nodes)
    return shares


def _beyond_laplace(inner: _Inner, v: Effects, logs: Array, cov_root: Array, nodes: int) -> Array:
    """What quadrature adds, for each group of the factor that holds the inner one."""
    problem, (first, parent) = inner.problem, inner.problem.inner

    def by_parent(values: Array) -> Array:
        return gather_up(values, problem.rows.codes[first], problem.rows.codes[parent], len(cov_root))

    def log_joint(u: Array) -> Array:
        return by_parent(inner.log_marginals((*v[:parent], u, *v[parent + 1 :]), nodes))

    laplace = by_parent(logs) - jnp.square(v[parent]).sum(1) / 2 + log_det(cov_root)
    return integrate_groups(log_joint, v[parent], cov_root, outer_nodes(problem, nodes)) - laplace


def _polynomials(points: Array, chances: Array, nodes: int) -> list[Array]:
    """(nodes, groups) each: orthonormal under a group's posterior. A score's variance lies almost wholly along them."""
    terms = points.shape[1]
    degrees = range(1, min(_DEGREES.get(terms, 1), nodes // 2) + 1)
    basis = [jnp.ones_like(chances)]
    for axes in (axes for degree in degrees for axes in combinations_with_replacement(range(terms), degree)):
        values = points[:, axes].prod(1)[:, None]
        for earlier in basis:
            values = values - earlier * (chances * earlier * values).sum(0)
        basis.append(values * jax.lax.rsqrt((chances * values * values).sum(0) + 1e-12))
    return basis[1:]
