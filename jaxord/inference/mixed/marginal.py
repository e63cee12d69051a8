"""The likelihood with the random effects integrated out: adaptive quadrature, or Laplace's approximation.

Laplace's is log p(y | u) - |u|^2 / 2 - log |I + L' Z' W Z L| / 2 at the mode u, where W has the rows' curvatures
(Pinheiro and Chao, 2006).
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.covariance import Effects, Roots
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.inference.derivatives import Expansion
from jaxord.inference.mixed.by_group import group_copies, group_sums, total_of
from jaxord.inference.mixed.hessian import Memory, expand_by_differences, expand_sparingly
from jaxord.inference.mixed.louis import expand_by_moments
from jaxord.inference.mixed.modes import expand_effects, find_modes
from jaxord.inference.mixed.precision import Precision
from jaxord.inference.mixed.quadrature import group_log_joint, integrate_groups, is_fine
from jaxord.inference.mixed.several import log_marginals_of_several


def log_marginals(
    problem: Problem, params: Params, roots: Roots, modes: Effects, nodes: int, order: int = 1
) -> list[Array]:
    """The log marginal likelihood, shared out among each factor's groups. Its first `order` derivatives are exact."""
    log_prob, gradient, curvature = expand_effects(problem, params, roots, modes)
    # A Newton step from the mode goes nowhere, but carries the mode's derivatives.
    fixed = Precision.of(problem, *jax.lax.stop_gradient((roots, curvature)))
    for _ in range(order):
        modes = jax.tree.map(jnp.add, modes, jax.lax.stop_gradient(fixed).solve(problem, gradient))
        log_prob, gradient, curvature = expand_effects(problem, params, roots, modes)

    if nodes == 1:
        volumes = Precision.of(problem, roots, curvature).log_volumes(problem)
        shares = [volume - jnp.square(u).sum(1) / 2 for volume, u in zip(volumes, modes, strict=True)]
        return [shares[0] + group_sums(problem, 0, log_prob), *shares[1:]]

    if len(problem.factors) > 1:
        return log_marginals_of_several(problem, params, roots, modes, curvature, nodes)

    cov_root = Precision.of(problem, roots, curvature, upright=True).cov_root
    return [integrate_groups(group_log_joint(problem, params, roots[0]), modes[0], cov_root, nodes)]


def expand_marginal(
    problem: Problem,
    free: Array,
    to_roots: Callable[[Array], Roots],
    nodes: int,
    order: int = 1,
    memory: Memory | None = None,
) -> Expansion:
    """In the free parameters, of which `to_roots` takes those after the fixed ones."""

    def marginal(free: Array, start: Effects) -> tuple[Array, Effects]:
        params, rest = problem.unpack(free)
        roots = to_roots(rest)
        modes = find_modes(problem, params, roots, start)
        return total_of(problem, log_marginals(problem, params, roots, modes, nodes, order)), modes

    if memory is not None:
        return expand_sparingly(problem, marginal, free, to_roots, memory)
    if not is_fine(problem, nodes):
        return expand_by_differences(problem, marginal, free)
    fixed = problem.free_layout.num_fixed

    def with_entries(free: Array) -> Array:
        return jnp.append(free[:fixed], to_roots(free[fixed:])[0])

    params, rest = problem.unpack(free)
    total = expand_by_moments(problem, params, to_roots(rest)[0], group_copies(problem)[0], nodes)
    return total.narrowed(problem).through(with_entries, free)
