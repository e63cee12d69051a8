"""Expansions whose Hessian is `Bordered`, for a cumulative model with many levels (`core/many_levels.py`)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.core.likelihood import block_size, sum_over_blocks
from jaxord.core.problem import Problem
from jaxord.core.rows import Rows
from jaxord.inference.bordered import Bordered
from jaxord.inference.derivatives import Expansion, weighted_derivatives


def level_beside_cuts(rows: Rows) -> Array:
    """A level with all of the row's thresholds at its own ends. An open range has one threshold, at its closed end."""
    return rows.y if rows.highest is None else jnp.where(rows.y > 0, rows.y, rows.highest)


def expand_banded_likelihood(problem: Problem, free: Array) -> Expansion:
    """As `expand_likelihood`. The border has the coefficients, and then the scale's."""
    params, levels = problem.unpack(free)[0], problem.num_levels

    def of_block(rows: Rows) -> Expansion:
        log_prob, parts, scale = weighted_derivatives(problem, rows, params)
        assert parts.coupling is not None
        X, W, with_eta = rows.X, rows.W, parts.hessian_times(jnp.ones_like(parts.gradient))
        gradient, corner = -parts.gradient.sum(1) @ X, X.T @ (with_eta.sum(1)[:, None] * X)
        # For each row's two cuts: the gradient, the diagonal, the entry below it, and the border.
        coupling = parts.coupling[:, None] * np.arange(2)
        columns = [jnp.stack([parts.gradient, parts.curvature, coupling], 2), -with_eta[..., None] * X[:, None]]
        if scale is not None:
            columns.append(scale.with_cuts[..., None] * W[:, None])
            mixed = -X.T @ (scale.with_cuts.sum(1)[:, None] * W)
            gradient = jnp.append(gradient, scale.gradient @ W)
            corner = jnp.block([[corner, mixed], [mixed.T, W.T @ (scale.curvature[:, None] * W)]])
        by_level = jax.ops.segment_sum(jnp.concatenate(columns, 2), level_beside_cuts(rows), levels)
        by_cut = by_level[1:, 0] + by_level[:-1, 1]
        hessian = Bordered(by_cut[:, 1], by_cut[:, 2], by_cut[:, 3:], corner)
        return Expansion(log_prob @ rows.weights, jnp.append(by_cut[:, 0], gradient), hessian)

    # Each block builds a whole Hessian, so it needs enough rows to pay for one.
    return sum_over_blocks(of_block, problem, max(block_size(4), levels))


def expand_banded(function: Callable[[Array], Array], point: Array, band: int) -> Expansion:
    """As `Expansion.of`, for a function that ties each of its first `band` arguments only to its neighbours among them.

    Every third of those can then be differentiated at once (Curtis, Powell and Reid, 1974).
    """
    (value, gradient), along = jax.linearize(jax.value_and_grad(function), point)
    places, rest = jnp.arange(point.size), point.size - band
    colors = jnp.where(places < band, places % 3, places - band + 3)
    products = jax.vmap(lambda color: along((colors == color).astype(point.dtype))[1], out_axes=1)(jnp.arange(3 + rest))
    diagonal, below = (products[places[:band], (places[:band] - lag) % 3] for lag in (0, 1))
    return Expansion(value, gradient, Bordered(diagonal, below, products[:band, 3:], products[band:, 3:]))


def log_gaps(thresholds: Array) -> Array:
    """What `expand_barrier` comes to without nonparallel terms. It is NaN if they are out of order."""
    return jnp.log(jnp.diff(thresholds)).sum()


def spread_evenly(lengths: Array, count: int) -> Array:
    """Of points that lie these `lengths` apart: the indices of `count` distinct ones, both ends among them."""
    reached, order = jnp.cumsum(lengths), jnp.arange(count)
    marks = reached[-1] * order / (count - 1)
    nearest = (reached - lengths / 2 < marks[:, None]).sum(1).at[-1].set(lengths.size)
    # Where one length holds several marks, they move on to the points that follow.
    return jnp.minimum(jax.lax.cummax(nearest - order), lengths.size + 1 - count) + order
