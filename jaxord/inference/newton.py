"""Damped Newton ascent, and a verdict on where it stopped.

From x it tries x + t (-H)^-1 g, and halves t until the objective rises. Where -H is not positive definite, its
eigenvalues are replaced by their sizes (Nocedal and Wright, Numerical Optimization, section 3.4).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_solve

from jaxord.core.status import Status
from jaxord.distributions.numerics import epsilon
from jaxord.inference.bordered import Bordered, BorderedRoot
from jaxord.inference.derivatives import Expansion
from jaxord.runtime.tracing import replace_if

MAX_ITERATIONS = 200
_NEAR_GAIN, _PATIENCE = 1e-4, 12
"""A hundredth of a standard error from the top; and the steps after which a climb that is not there counts as slow."""
_ROUGHNESS = 0.5
"""What a gradient that is off by one standard error can cost in the value."""


class Ascent(NamedTuple):
    position: Array
    expansion: Expansion
    step: Array
    """The full Newton step from `position`."""
    root: Any
    """Lower Cholesky factor of minus the Hessian, repaired if that is not positive definite."""
    concave: Array
    length: Array
    """The share of `step` to try next."""
    level_steps: Array
    """Steps in a row that promised no gain."""
    iterations: Array
    last_gain: Array
    """What the step before this one promised."""


def maximize(
    expand: Callable[..., Expansion],
    start: Array,
    size: Array,
    max_iterations: int = MAX_ITERATIONS,
    exact: bool = True,
    unit: Array | float = 1.0,
    rough: bool = False,
    memory: Any = None,
    band: int = 0,
) -> Ascent:
    """Climbs from `start`. `size` is the scale of the objective: the number of units.

    Unless `exact`, it stops about a hundredth of a standard error from the top, where one unit weighs `unit`.
    `rough` says that the value and the gradient each have a small error of their own, as from quadrature.
    With a first `memory`, `expand` also gets its latest one, whose field `careful` says if a rough Hessian won't do.
    With a `band`, the Hessian is `Bordered`, and that many parameters are its tridiagonal's.
    """
    eps = epsilon(start)
    identity = Bordered.identity(band, start) if band else jnp.eye(start.size, dtype=start.dtype)

    def unfinished(state: Ascent) -> Array:
        started_badly = (state.iterations > 0) & ~jnp.isfinite(state.expansion.value)
        # Under separation the gain vanishes while the steps do not: stop soon after.
        done = (state.level_steps > 3) | ((state.level_steps > 0) & _has_settled(state))
        if not exact:
            # While a remote row is being passed, the gain is small too, but it falls only by e at each step.
            gain = state.expansion.gradient @ state.step / unit
            done = (state.iterations > 0) & (gain < _NEAR_GAIN) & ((gain < state.last_gain / unit / 10) | (gain < eps))
        return ~(done | started_badly) & (state.iterations < max_iterations)

    def recalled(state: Ascent) -> Any:
        near = (state.expansion.gradient @ state.step < _NEAR_GAIN * unit) | (state.level_steps > 0)
        careful = (near & (state.iterations > 0)) | (state.iterations >= _PATIENCE)
        return state.expansion.memory._replace(careful=careful)

    def climb(state: Ascent) -> Ascent:
        position = state.position + state.length * state.step
        trial = expand(position) if memory is None else expand(position, recalled(state))
        rounding = 16 * eps * (size + jnp.abs(trial.value))
        better = trial.value >= state.expansion.value - rounding
        if rough:
            # Near the top those errors outweigh the gain, so there a step is judged by the gradient that is left.
            gain, left = state.expansion.gradient @ state.step, solve(state.root, trial.gradient)
            better |= (trial.value >= state.expansion.value - _ROUGHNESS) & (trial.gradient @ left < gain)
        for part in jax.tree.leaves(trial.hessian):
            better &= jnp.isfinite(part).all()
        root, concave = factor_information(jax.tree.map(lambda a, b: jnp.where(better, -a, b), trial.hessian, identity))
        step = solve(root, trial.gradient)
        level = trial.gradient @ step < eps**0.75 * size
        # Far from the mode a Newton step can be huge, and halving it back takes long.
        length = jnp.minimum(1, (4 + jnp.abs(position).max()) / jnp.abs(step).max())
        count, last_gain = state.iterations + 1, state.expansion.gradient @ state.step
        moved = Ascent(position, trial, step, root, concave, length, level * (state.level_steps + 1), count, last_gain)
        kept = state.expansion._replace(memory=trial.memory)
        stayed = state._replace(expansion=kept, length=state.length / 2, iterations=count)
        chosen: Ascent = jax.tree.map(lambda a, b: jnp.where(better, a, b), moved, stayed)
        return chosen

    # The first pass takes a step of zero, so that `expand` is compiled once.
    vector, matrix = jnp.zeros_like(start), jax.tree.map(jnp.zeros_like, identity)
    unknown = Expansion(jnp.full((), -jnp.inf, start.dtype), vector, matrix, memory)
    zero, root = jnp.zeros((), jnp.int32), BorderedRoot(*matrix) if band else matrix
    first = Ascent(
        start, unknown, vector, root, jnp.asarray(False), jnp.ones((), start.dtype), zero, zero, vector.sum()
    )
    end = jax.lax.while_loop(unfinished, climb, first)
    return end._replace(expansion=end.expansion._replace(memory=None))


def solve(root: Array | BorderedRoot, vector: Array) -> Array:
    """With the matrix that has this Cholesky factor."""
    return root.solve(vector) if isinstance(root, BorderedRoot) else cho_solve((root, True), vector)


def factor_information(information: Array | Bordered) -> tuple[Any, Array]:
    """The Cholesky factor, and whether there was one. If not, curvatures of the wrong sign are turned round.

    A ridge would do, but it also shortens the step in every direction that is fine.
    """
    if isinstance(information, Bordered):
        return BorderedRoot.of(information, factor_information)
    if not information.size:
        return information, jnp.asarray(True)
    known, eps = jax.lax.stop_gradient(information), epsilon(information)
    concave = ~jnp.isnan(jnp.linalg.cholesky(known)).any()

    def repair(known: Array) -> Array:
        diagonal = jnp.abs(jnp.diag(known))
        scale = jnp.sqrt(diagonal + eps * diagonal.max() + eps**2)
        values, vectors = jnp.linalg.eigh(known / jnp.outer(scale, scale))
        vectors *= scale[:, None]
        repaired: Array = (vectors * jnp.maximum(jnp.abs(values), eps**0.5)) @ vectors.T
        return repaired

    return jnp.linalg.cholesky(jnp.where(concave, information, replace_if(~concave, repair, known))), concave


def _has_settled(state: Ascent, count: int | None = None) -> Array:
    return jnp.all((jnp.abs(state.step) <= epsilon(state.step) ** 0.45 * (1 + jnp.abs(state.position)))[:count])


def verdict(state: Ascent, least_information: Array, count: int) -> Array:
    """A `Status` from the gradient and the curvature at the end, whatever made the loop stop.

    The parameters must be on a standard scale. A small gradient alone proves nothing: it also
    vanishes on the way to infinity. Only the first `count` parameters have to be pinned down,
    each by more than `least_information`, the noise in the Hessian.
    """
    level = state.level_steps > 0
    concave = state.concave | (count < state.position.size)
    root = state.root
    pivots = jnp.append(root.diagonal, jnp.diag(root.corner)) if isinstance(root, BorderedRoot) else jnp.diag(root)
    informed = concave & (pivots[:count].min() ** 2 > least_information)
    outcomes = {
        Status.NOT_FINITE: ~jnp.isfinite(state.expansion.value),
        Status.ITERATION_LIMIT: ~level,
        Status.SEPARATION: concave & ~_has_settled(state, count),
        Status.SINGULAR: ~informed,
    }
    return jnp.select(list(outcomes.values()), [int(code) for code in outcomes], int(Status.CONVERGED))
