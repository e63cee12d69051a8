"""Trades a constant between two factors' intercepts.

The likelihood sees only their sum, so updating one factor at a time creeps along that ridge. On it
only the normal prior matters, and the trade is drawn from its exact conditional.
"""

from itertools import combinations

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from jaxord.core.covariance import Effects, Roots
from jaxord.core.problem import Problem
from jaxord.runtime.tracing import is_concrete, to_host

Overlaps = dict[tuple[int, int], tuple[Array, Array]]
"""For pairs of factors, the cluster of each group: clusters share no rows, so each trades by itself."""


def overlaps(problem: Problem) -> Overlaps:
    found: Overlaps = {}
    for a, b in combinations([f for f, factor in enumerate(problem.factors) if factor.intercept], 2):
        first, total = problem.factors[a].size, problem.factors[a].size + problem.factors[b].size
        cluster = np.zeros(total, np.int32)
        if is_concrete(problem.rows.codes):
            ends = (to_host(problem.rows.codes[a]), first + to_host(problem.rows.codes[b]))
            cluster = connected_components(sparse.coo_array((np.ones(problem.num_rows), ends), (total, total)))[1]
        found[a, b] = jax.device_put((cluster[:first], cluster[first:]))
    return found


def recentering_step(key: Array, pairs: Overlaps, roots: Roots, u: Effects) -> Effects:
    moved = list(u)
    for number, (pair, clusters) in enumerate(pairs.items()):
        count = sum(len(cluster) for cluster in clusters)
        # What adding one to the intercept, or taking it off, does to u.
        directions = [sign * jnp.linalg.inv(roots[f])[:, 0] for f, sign in zip(pair, (1, -1), strict=True)]
        sides = list(zip(pair, clusters, directions, strict=True))
        cluster = jnp.concatenate(clusters)
        score = jax.ops.segment_sum(jnp.concatenate([-moved[f] @ v for f, _, v in sides]), cluster, count)
        precision = jax.ops.segment_sum(jnp.concatenate([jnp.full(len(c), v @ v) for _, c, v in sides]), cluster, count)
        noise = jax.random.normal(jax.random.fold_in(key, number), (count,), score.dtype)
        trade = (score + noise * jnp.sqrt(precision)) / jnp.where(precision > 0, precision, 1)
        for f, cluster, direction in sides:
            moved[f] += trade[cluster, None] * direction
    return tuple(moved)
