"""The one log-likelihood that every engine and every result uses."""

import functools
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.distribution import look_up
from jaxord.core.problem import Params, Problem, Rows, pad_rows

T = TypeVar("T")


def random_parts(rows: Rows, effects: tuple[Array, ...]) -> list[Array]:
    """What each factor adds to eta; nothing if there are no effects."""
    parts = []
    for codes, design, values in zip(rows.codes, rows.designs, effects, strict=False):
        terms = (jnp.take(values[:, j], codes, mode="clip") * design[:, j] for j in range(design.shape[1]))
        parts.append(functools.reduce(jnp.add, terms))
    return parts


def linear_predictor(rows: Rows, params: Params) -> Array:
    # In this order a `vmap` over parameters gives (draws, rows), and nothing has to be transposed.
    return sum(random_parts(rows, params.effects), params.coef @ rows.X.T + rows.offset)


def row_cuts(rows: Rows, params: Params) -> Array:
    """The thresholds: shared, or one vector per row if there are nonparallel terms."""
    return params.thresholds - rows.Z @ params.nonparallel if rows.Z.shape[-1] else params.thresholds


def row_log_probs(problem: Problem, params: Params, rows: Rows | None = None) -> Array:
    """Each row's log-probability for one unit, so without its weight."""
    family, link = look_up(problem.family, problem.link)
    rows = problem.rows if rows is None else rows
    return family.log_prob(link, rows.y, linear_predictor(rows, params), row_cuts(rows, params))


def log_likelihood(problem: Problem, params: Params, block: int | None = None) -> Array:
    """The weighted sum of the rows' log-probabilities, taken `block` rows at a time."""

    def total(rows: Rows) -> Array:
        # A product, not a sum: XLA's CPU reductions do not vectorise what feeds them.
        return row_log_probs(problem, params, rows) @ rows.weights

    return sum_over_blocks(total, problem.rows, block)


def sum_over_blocks(function: Callable[[Rows], T], rows: Rows, block: int | None) -> T:
    """Adds up `function` over blocks of about `block` rows, so that temporaries stay in cache."""
    size = len(rows.y)
    if block is None or size <= block:
        return function(rows)
    count = -(-size // block)
    count = next((c for c in range(count, 2 * count) if size % c == 0), count)
    block = -(-size // count)
    blocks = jax.tree.map(lambda a: a.reshape(count, block, *a.shape[1:]), pad_rows(rows, count * block))
    function = jax.jit(function)  # traced once, for its shape and for the loop
    zero = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, jax.tree.map(lambda a: a[0], blocks)))

    def add(total: T, rows: Rows) -> tuple[T, None]:
        return jax.tree.map(jnp.add, total, function(rows)), None

    result: T = jax.lax.scan(add, zero, blocks)[0]
    return result


def block_size(cells_per_row: int) -> int:
    """How many rows to take at once when each needs this many temporary values."""
    cells = 1 << 16 if jax.default_backend() == "cpu" else 1 << 26
    return max(cells // cells_per_row, 64)


def cells_per_row(problem: Problem) -> int:
    """The link evaluations or cuts that one row needs: the measure of its cost."""
    sees_every_cut = problem.family != "cumulative" or problem.can_cross
    return problem.num_levels - 1 if sees_every_cut else 1
