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

from jaxord.core.covariance import apply
from jaxord.core.problem import Problem
from jaxord.distributions.effects import gauss_hermite
from jaxord.inference.mixed.modes import log_det

# Nodes for each term, by the number of terms; the grid is their product. More terms get Laplace's approximation.
_ALONE = {1: 21, 2: 9, 3: 5, 4: 3}
_BESIDE_OTHERS = {1: 11, 2: 5, 3: 3, 4: 3}
_AFFORDABLE = {1: 101, 2: 25, 3: 11, 4: 7, 5: 5, 6: 3}
MOST_POINTS = 20_000
_SAMPLED_POINTS = 2048


def default_nodes(problem: Problem) -> int:
    return (_ALONE if len(problem.factors) == 1 else _BESIDE_OTHERS).get(problem.factors[problem.inner[0]].terms, 1)


def more_nodes(problem: Problem, nodes: int) -> int:
    """The next rule to try, or the same if none is affordable."""
    most = _AFFORDABLE.get(problem.factors[problem.inner[0]].terms, 1)
    return max(nodes, min(max(2 * nodes + 1, default_nodes(problem)), most))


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


def integrate_groups(log_joint: Callable[[Array], Array], mode: Array, cov_root: Array, nodes: int) -> Array:
    """Each group's log of the integral of exp(log_joint(u)) under a standard normal, on a grid about its mode."""
    points, log_weights = grid(cov_root, nodes)

    @jax.checkpoint
    def at(z: Array) -> Array:
        u = mode + apply(cov_root, z)
        return log_joint(u) - jnp.square(u).sum(1) / 2

    return jax.nn.logsumexp(jax.lax.map(at, points) + log_weights[:, None], 0) + log_det(cov_root)
