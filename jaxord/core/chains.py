"""Runs chains in compiled chunks, so that Python can show progress and be interrupted between them."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxord.core.likelihood import pass_cost
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.core.tracing import is_eager, namespace, to_host
from jaxord.errors import InputError

State = TypeVar("State")
Trace = TypeVar("Trace")
Progress = Callable[[float], object]
"""Called after each chunk with the share of the work that is done."""


class Plan(NamedTuple):
    """What a run is to keep."""

    draws: int
    thin: int = 1
    thin_effects: int = 1
    progress: Progress | None = None


def check_count(name: str, value: object, least: int, most: float = np.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not least <= value <= most:
        allowed = f"{least} or more" if most == np.inf else f"from {least} to {most}"
        raise InputError(f"{name} must be a whole number, {allowed}, not {value!r}.")


def chunk_length(problem: Problem, passes_per_draw: int) -> int:
    """Draws per chunk: enough to hide the cost of a call, few enough to answer Ctrl-C at once."""
    budget, longest = (1 << 23, 250) if jax.default_backend() == "cpu" else (1 << 30, 1000)
    fits = budget // (passes_per_draw * pass_cost(problem))
    return next((n for n in (1000, 250, 125, 50, 25, 10) if n <= min(fits, longest)), 5)


def run_chunks(
    advance: Callable[[State, Any], tuple[State, Trace]],
    state: State,
    draws: int,
    length: int,
    progress: Progress | None = None,
    discard: int = 0,
    thin_effects: int = 1,
) -> tuple[State, Trace]:
    """Calls `advance(state, chunk number)`, which returns (chains, length, ...) arrays, and joins them.

    At least `discard` draws are thrown away before the `draws` that are kept. Random effects are
    kept for the first of every `thin_effects` of those.
    """
    skipped = -(-discard // length)
    count = skipped + -(-draws // length)
    if not is_eager(state):

        def join(chunks: Any) -> Any:
            kept = jnp.moveaxis(chunks[skipped:], 0, 1)
            return kept.reshape(len(kept), (count - skipped) * length, *kept.shape[3:])[:, :draws]

        state, stacked = jax.lax.scan(advance, state, jnp.arange(count))
        return state, _with_effects_at(jax.tree.map(join, stacked), np.arange(0, draws, thin_effects))

    pieces = []
    for number in range(count):
        state, piece = advance(state, number)
        piece = to_host(piece)  # waits for the chunk, or the progress would run ahead
        if number >= skipped:
            index = (number - skipped) * length + np.arange(length)
            pieces.append(_with_effects_at(piece, np.flatnonzero((index % thin_effects == 0) & (index < draws))))
        if progress is not None:
            progress((number + 1) / count)
    xp = namespace(pieces)
    return state, jax.tree.map(lambda *parts: xp.concatenate(parts, 1)[:, :draws], *pieces)


def _with_effects_at(trace: Trace, draws: np.ndarray) -> Trace:
    def select(node: Any) -> Any:
        return (
            node._replace(effects=tuple(part[:, draws] for part in node.effects)) if isinstance(node, Params) else node
        )

    selected: Trace = jax.tree.map(select, trace, is_leaf=lambda node: isinstance(node, Params))
    return selected
