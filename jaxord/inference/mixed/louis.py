"""The gradient and Hessian of a lone factor's marginal likelihood, from one pass over the rows at each node.

Over a group's effects, given its rows, the gradient is the mean of its score. The Hessian is the mean of its Hessian
plus the variance of its score (Louis, 1982). In a large group those two nearly cancel, which would magnify the error of
the quadrature. So the nodes follow the parameters as the mode does: a change of variables that adds terms whose exact
means are zero (Stein's identity), and whose errors cancel the others.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.covariance import apply, with_effects
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.inference.derivatives import Expansion, expand_by_group
from jaxord.inference.mixed.by_group import log_det, no_effects
from jaxord.inference.mixed.modes import find_modes_and_spread
from jaxord.inference.mixed.quadrature import grid, group_log_joint, log_terms
from jaxord.runtime.tracing import sum_by_scan


class _Means(NamedTuple):
    """Over the nodes. There are P parameters: the fixed ones, and then the q x q entries of the root."""

    score: Array
    """(groups, P)"""
    second: Array
    """(P, P): the Hessian plus the score's square, summed over the groups."""
    effect_score: Array
    """(groups, q), in u. It and the next two vanish under an exact rule."""
    with_parameters: Array
    """(groups, q, P): as `second`, between u and the parameters."""
    among_effects: Array
    """(groups, q, q): as `second`, in u."""
    pull: Array
    """(groups, q, P): the Hessian alone, between u and the parameters."""


def expand_by_moments(problem: Problem, params: Params, root: Array, copies: Array, nodes: int) -> Expansion:
    """In the flat fixed parameters and the raveled `root`. Group g counts `copies[g]` times."""
    mode, cov_root = find_modes_and_spread(problem, params, (root,), no_effects(problem))
    terms = log_terms(group_log_joint(problem, params, root), mode[0], cov_root, nodes)
    totals = jax.nn.logsumexp(terms, 0)

    @jax.checkpoint
    def at(node: tuple[Array, Array]) -> _Means:
        z, chance = node
        return _at_node(problem, params, root, mode[0] + apply(cov_root, z), chance, copies)

    means = sum_by_scan(at, (grid(cov_root, nodes)[0], jnp.exp(terms - totals)))
    # How each group's mode moves with the parameters.
    drift = jax.lax.stop_gradient(_times(cov_root, _times(cov_root.mT, means.pull)))
    score = means.score + apply(drift.mT, means.effect_score)
    along = _summed(drift, means.with_parameters + _times(means.among_effects, drift) / 2, copies)
    hessian = means.second + along + along.T - _summed(score, score, copies)
    return Expansion(copies @ (totals + log_det(cov_root)), copies @ score, hessian)


def _at_node(problem: Problem, params: Params, root: Array, u: Array, chance: Array, copies: Array) -> _Means:
    """One node's share of the means. The effects b = root @ u are linear in u and in the root's entries."""
    counts, identity = copies * chance, jnp.eye(len(root), dtype=root.dtype)
    group = expand_by_group(problem, with_effects(params, (root,), (u,)), counts)

    def by_entry(values: Array) -> Array:
        """From derivatives in b, on the last axis, to those in the entries."""
        products = values[..., None] * u[:, None, None, :]
        return products.reshape(*values.shape[:-1], -1)

    entry_score = by_entry(group.effect_score[:, None])[:, 0]
    score = jnp.concatenate([group.score, entry_score], 1)
    with_effect = jnp.concatenate([group.mixed, by_entry(-group.information)], 2)
    with_entries = _summed(u[:, None, :], with_effect.reshape(len(u), 1, -1), counts)
    with_entries = with_entries.reshape(len(root), len(root), -1).swapaxes(0, 1).reshape(root.size, -1)
    fixed = len(group.hessian)
    hessian = jnp.concatenate([jnp.concatenate([group.hessian, with_entries[:, :fixed].T], 1), with_entries])

    effect_score = apply(root.T, group.effect_score) - u
    product_rule = (identity[:, None, :] * group.effect_score[:, None, :, None]).reshape(*u.shape, -1)
    pull = _times(root.T, with_effect) + jnp.pad(product_rule, [(0, 0), (0, 0), (fixed, 0)])
    precision = identity + _times(root.T, apply(root.T, group.information))
    weight = chance[:, None, None]
    return _Means(
        score=chance[:, None] * score,
        second=hessian + _summed(score, score, counts),
        effect_score=chance[:, None] * effect_score,
        with_parameters=weight * (pull + effect_score[:, :, None] * score[:, None]),
        among_effects=weight * (effect_score[:, :, None] * effect_score[:, None] - precision),
        pull=weight * pull,
    )


def _times(matrices: Array, blocks: Array) -> Array:
    """Each group's (q, q) matrix times its (q, P) block."""
    return apply(matrices[..., None, :, :], blocks.mT).mT


def _summed(left: Array, right: Array, counts: Array) -> Array:
    """The sum of left' right over the groups."""
    weighted = (right.T * counts).T
    return left.reshape(-1, left.shape[-1]).T @ weighted.reshape(-1, right.shape[-1])
