"""The one log-likelihood that every engine and every result uses."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.covariance import FEW_TERMS
from jaxord.core.many_levels import is_banded
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.core.rows import Rows, pad_rows
from jaxord.distributions.ordinal import look_up
from jaxord.runtime.devices import on_cpu
from jaxord.runtime.sharding import devices_along, on_each_device
from jaxord.runtime.tracing import computed_once, namespace, sum_by_scan


def random_parts(rows: Rows, effects: tuple[Array, ...]) -> list[Array]:
    """What each factor adds to eta; nothing if there are no effects."""
    return list(map(_random_part, rows.codes, rows.designs, effects))


def _random_part(codes: Array, design: Array, values: Array) -> Array:
    if design.shape[1] > FEW_TERMS:
        return computed_once((jnp.take(values[:, : design.shape[1]], codes, 0, mode="clip") * design).sum(1))
    terms = (jnp.take(values[:, j], codes, mode="clip") * design[:, j] for j in range(design.shape[1]))
    # Fused with this look-up, the link would not be vectorised.
    return computed_once(functools.reduce(jnp.add, terms))


def linear_predictor(rows: Rows, params: Params) -> Array:
    # In this order a `vmap` over parameters gives (draws, rows), and nothing has to be transposed.
    return sum(random_parts(rows, params.effects), jnp.inner(params.coef, rows.X) + rows.offset)


def effects_by_cut(rows: Rows, params: Params) -> Array:
    """(columns of Z, cutpoints): the nonparallel coefficients, and then the effects that follow a pattern."""
    if rows.patterns is None or params.pattern is None:
        return params.nonparallel
    patterned = params.pattern[..., None] * rows.patterns.matrix(params.pattern.dtype)
    effects: Array = namespace(params.nonparallel, patterned).concatenate([params.nonparallel, patterned], -2)
    return effects


def row_cuts(rows: Rows, params: Params) -> Array:
    """The thresholds: shared, or one vector per row if there are nonparallel terms."""
    return params.thresholds - rows.Z @ effects_by_cut(rows, params) if rows.Z.shape[-1] else params.thresholds


def row_scales(rows: Rows, params: Params) -> Array | float:
    """The noise's scale: the plain number 1 if nothing moves it, which costs no arithmetic."""
    parts = [params.scale @ rows.W.T] if rows.W.shape[-1] else []
    if rows.scale_design is not None and params.effects:
        parts.append(_random_part(rows.codes[0], rows.scale_design, params.effects[0][:, rows.designs[0].shape[1] :]))
    return jnp.exp(functools.reduce(jnp.add, parts)) if parts else 1.0


def predictors(rows: Rows, params: Params) -> tuple[Array, Array, Array | float]:
    """What a family needs to know of each row: (eta, cuts, scale)."""
    return linear_predictor(rows, params), row_cuts(rows, params), row_scales(rows, params)


def in_noise_units(rows: Rows, params: Params) -> tuple[Array, Array, Array | float]:
    """`predictors`, with eta and the cuts already divided by the scale."""
    eta, cuts, scale = predictors(rows, params)
    return (eta, cuts, scale) if isinstance(scale, float) else (eta / scale, cuts / scale[:, None], scale)


def row_log_probs(problem: Problem, params: Params, rows: Rows | None = None) -> Array:
    """Each row's log-probability for one unit, so without its weight."""
    family, link = look_up(problem.family, problem.link)
    rows = problem.rows if rows is None else rows
    return family.log_prob(link, rows.y, *predictors(rows, params), rows.highest)


def log_likelihood(problem: Problem, params: Params, block: int | None = None) -> Array:
    """The weighted sum of the rows' log-probabilities, taken `block` rows at a time."""

    def total(rows: Rows) -> Array:
        # A product, not a sum: XLA's CPU reductions do not vectorise what feeds them.
        return row_log_probs(problem, params, rows) @ rows.weights

    return sum_over_blocks(total, problem, block)


def sum_over_blocks[T](function: Callable[[Rows], T], problem: Problem, block: int | None) -> T:
    """Adds up `function` over blocks of about `block` rows, so that temporaries stay in cache."""
    if block is None or problem.num_rows <= block:
        return function(problem.rows)
    parts = on_each_device(problem.mesh, lambda rows: sum_by_scan(function, _blocks(rows, block)), _evened(problem))
    total: T = jax.tree.map(lambda a: a.sum(0), parts)
    return total


def map_over_blocks[T](function: Callable[[Rows], T], problem: Problem, block: int | None) -> T:
    """Applies `function` to blocks of about `block` rows, and joins its results, which lead with the rows."""
    if block is None:
        return function(problem.rows)

    def joined(pieces: T, size: int) -> T:
        whole: T = jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:])[:size], pieces)
        return whole

    def of_device(rows: Rows) -> T:
        return joined(jax.lax.map(function, _blocks(rows, block)), len(rows.y))

    return joined(on_each_device(problem.mesh, of_device, _evened(problem)), problem.num_rows)


def _evened(problem: Problem) -> Rows:
    return pad_rows(problem.rows, problem.num_rows + -problem.num_rows % devices_along(problem.mesh, "rows"))


def _blocks(rows: Rows, block: int) -> Rows:
    size = len(rows.y)
    count = -(-size // block)
    count = next((c for c in range(count, 2 * count) if size % c == 0), count)
    block = -(-size // count)
    blocks: Rows = jax.tree.map(lambda a: a.reshape(count, block, *a.shape[1:]), pad_rows(rows, count * block))
    return blocks


def block_size(cells_per_row: int) -> int:
    """How many rows to take at once when each needs this many temporary values."""
    cells = 1 << 16 if on_cpu() else 1 << 26
    return max(cells // cells_per_row, 64)


def cells_per_row(problem: Problem) -> int:
    """The link evaluations or cuts that one row needs: the measure of its cost."""
    sees_every_cut = problem.family != "cumulative" or problem.can_cross
    return problem.num_levels - 1 if sees_every_cut else 1


def pass_cost(problem: Problem) -> int:
    return problem.num_rows * cells_per_row(problem)


def newton_cost(problem: Problem, nodes: int = 1, restarts: bool = False) -> int:
    """In the same units, roughly, for a whole climb or for many."""
    passes: float = problem.num_params - (problem.num_levels - 4) * is_banded(problem)
    if problem.factors:
        points = nodes ** problem.factors[problem.inner[0]].terms
        by_moments = len(problem.factors) == 1 and nodes > 1
        passes = points * (1 + passes / 64) if by_moments else passes * (3 + points // 8)
    return int((300 if restarts else 30) * pass_cost(problem) * passes)
