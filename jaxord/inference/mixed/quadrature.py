"""Adaptive Gauss-Hermite quadrature over each group's effects, and how many nodes it gets.

With a group's mode m and a root R of its conditional covariance, the integral of f(u) is |R| times that of
f(m + R z) over z, on which a few nodes suffice (Liu and Pierce, 1994). One node is Laplace's approximation.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.core.covariance import apply, with_effects
from jaxord.core.likelihood import row_log_probs
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.distributions.effects import gauss_hermite
from jaxord.inference.mixed.by_group import group_sums, log_det
from jaxord.runtime.tracing import to_host

# Nodes for each term, by the number of terms; the grid is their product. More terms get Laplace's approximation.
_ALONE = {1: 21, 2: 9, 3: 5, 4: 3}
_LEAST_FINE = {1: 11, 2: 5, 3: 5, 4: 5, 5: 5}
_ALONE_AND_LARGE = {1: 7, 2: 3, 3: 3, 4: 3}
_BESIDE_OTHERS = {1: 11, 2: 5, 3: 3, 4: 3}
_AFFORDABLE = {1: 101, 2: 25, 3: 11, 4: 7, 5: 5, 6: 3}
MOST_POINTS = 20_000
_SAMPLED_POINTS = 2048
_AMPLE_UNITS = 8


def default_nodes(problem: Problem) -> int:
    return (_ALONE if len(problem.factors) == 1 else _BESIDE_OTHERS).get(problem.factors[problem.inner[0]].terms, 1)


def first_nodes(problem: Problem) -> int:
    """Where the error will be measured, large groups and large crossed models start with fewer than the default."""
    if not (problem.factors[problem.inner[0]].large or (problem.solver == "iterative" and _are_ample(problem))):
        return default_nodes(problem)
    return min(default_nodes(problem), 3 if len(problem.factors) > 1 else least_fine_nodes(problem) or MOST_POINTS)


def _are_ample(problem: Problem) -> bool:
    """Whether three nodes are likely to do for the inner factor's groups."""
    inner = problem.inner[0]
    units = np.bincount(*to_host((problem.rows.codes[inner], problem.weights)))
    return bool(np.median(units[units > 0]) >= _AMPLE_UNITS * problem.factors[inner].terms)


def least_fine_nodes(problem: Problem) -> int | None:
    """From here on, a lone factor's rule stands for the integral, and derivatives are means over its nodes.

    A coarser one, such as Laplace's, is an approximation in its own right, and is differentiated as it stands.
    """
    if len(problem.factors) != 1 or problem.rows.scale_design is not None:
        return None
    (factor,) = problem.factors
    return (_ALONE_AND_LARGE if factor.large else _LEAST_FINE).get(factor.terms)


def is_fine(problem: Problem, nodes: int) -> bool:
    return (least := least_fine_nodes(problem)) is not None and nodes >= least


def is_rough(problem: Problem, nodes: int) -> bool:
    """Whether the marginal likelihood and its gradient each have a small error of their own."""
    return is_fine(problem, nodes) or problem.solver == "iterative"


def nodes_for_a_start(problem: Problem) -> int:
    """Of a sampler. With many groups Laplace's bias is several standard errors, and few proposals would be accepted."""
    least = least_fine_nodes(problem)
    return least if least is not None and least <= default_nodes(problem) else 1


def more_nodes(problem: Problem, nodes: int) -> int:
    """The next rule to try, or the same if none is affordable."""
    most = _AFFORDABLE.get(problem.factors[problem.inner[0]].terms, 1)
    return max(nodes, min(max(2 * nodes + 1, default_nodes(problem)), most))


def finer_nodes(terms: int, nodes: int) -> int:
    """A rule against which to measure this one's error."""
    return max({1: 15, 2: 7, 3: 5, 4: 5}.get(terms, 9), min(3 * nodes // 2 | 1, 149))


def outer_nodes(problem: Problem, nodes: int) -> int:
    """For the factor that holds the inner one. Its integrand is smoother, being an average already."""
    return min(nodes // 2 | 1, _ALONE.get(problem.factors[problem.inner[1]].terms, 1)) if nodes > 3 else nodes


def grid(cov_root: Array, nodes: int) -> tuple[Any, Any]:
    """The points, and the logs of their weights over the standard normal's density."""
    points, log_weights = _grid(cov_root.shape[-1], nodes)
    return points.astype(cov_root.dtype), log_weights.astype(cov_root.dtype)


@functools.lru_cache(maxsize=32)
def _grid(terms: int, nodes: int) -> tuple[Any, Any]:
    if nodes**terms <= MOST_POINTS:
        axis, weights = gauss_hermite(nodes)
        index = np.array(list(itertools.product(range(nodes), repeat=terms)))
        points, log_weights = axis[index], np.log(weights)[index].sum(1)
    else:  # only to measure an error: opposite pairs of random points, with exact second moments
        half = np.linalg.qr(np.random.default_rng(0).normal(size=(_SAMPLED_POINTS // 2, terms)))[0]
        points, log_weights = np.vstack([half, -half]) * len(half) ** 0.5, -np.log(_SAMPLED_POINTS)
    return points, log_weights + np.square(points).sum(1) / 2


def group_log_joint(problem: Problem, params: Params, root: Array) -> Callable[[Array], Array]:
    """From a lone factor's u to each group's log-likelihood."""
    return lambda u: group_sums(
        problem, 0, problem.weights * row_log_probs(problem, with_effects(params, (root,), (u,)))
    )


def log_terms(log_joint: Callable[[Array], Array], mode: Array, cov_root: Array, *rules: int) -> Array:
    """(points, groups): the logs of what `integrate_groups` adds up, for each rule's points in turn."""
    points, log_weights = map(np.concatenate, zip(*(grid(cov_root, nodes) for nodes in rules), strict=True))

    @jax.checkpoint
    def at(z: Array) -> Array:
        u = mode + apply(cov_root, z)
        return log_joint(u) - jnp.square(u).sum(1) / 2

    terms: Array = jax.lax.map(at, points) + log_weights[:, None]
    return terms


def integrate_groups(log_joint: Callable[[Array], Array], mode: Array, cov_root: Array, nodes: int) -> Array:
    """Each group's log of the integral of exp(log_joint(u)) under a standard normal, on a grid about its mode."""
    return jax.nn.logsumexp(log_terms(log_joint, mode, cov_root, nodes), 0) + log_det(cov_root)


def likelihood_gap(log_joint: Callable[[Array], Array], mode: Array, cov_root: Array, nodes: int) -> Array:
    """How far each group's log integral lies from that of a finer rule, added up without signs."""
    terms = log_terms(log_joint, mode, cov_root, nodes, finer_nodes(mode.shape[1], nodes))
    own, finer = (jax.nn.logsumexp(part, 0) for part in jnp.split(terms, [len(grid(cov_root, nodes)[0])]))
    return jnp.abs(finer - own).sum()
