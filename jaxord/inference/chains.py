"""Runs chains on all cores, in compiled chunks, so that Python can show progress and be interrupted."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.core.likelihood import pass_cost
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.errors import InputError
from jaxord.runtime.devices import on_cpu
from jaxord.runtime.rehearsal import end_rehearsal
from jaxord.runtime.threads import on_all_cores
from jaxord.runtime.tracing import is_eager, namespace, to_host

Progress = Callable[[float], object]
"""Called after each chunk with the share of the work that is done."""
Watch = Callable[[Any], object]
"""Called with the `Params` of each chunk of kept draws, before their effects are thinned."""

PHASE_CHUNKS = 1 << 16
"""Chunk numbers set aside for each phase of warm-up, to keep its random numbers apart."""
_MOST_LANES, _LEAST_LANE_ROWS = 64, 4096
_EFFECT_COST = 4
"""Of drawing one random effect, in rows."""


class Plan(NamedTuple):
    """What a run is to keep."""

    draws: int
    thin: int = 1
    thin_effects: int = 1
    """Random effects are kept for the first of every so many draws."""
    progress: Progress | None = None
    watch: Watch | None = None


def check_watch(watch: Watch | None, *inputs: Any) -> Watch | None:
    if watch is not None and not (callable(watch) and is_eager(*inputs)):
        raise InputError("watch must be a function, and cannot be used under jit or vmap, where draws have no values.")
    return watch


class Pace(NamedTuple):
    """How a run is cut up. It follows from the job and never from the cores, so a seed always gives the same bits."""

    length: int
    """Draws per chunk: enough to hide the cost of a call, few enough to answer Ctrl-C at once."""
    lanes: int = 1
    """Sets of chains that run side by side, each vmapped and in a thread of its own."""

    @staticmethod
    def of(problem: Problem, chains: int, passes_per_draw: float, batched: bool = False, row_cost: int = 1) -> "Pace":
        """`batched` says that a whole chunk is evaluated at once, not step by step.

        `row_cost` is what a step spends on a row, in evaluations of the likelihood.
        """
        cost = pass_cost(problem)
        fits = (1 << 23 if on_cpu() else 1 << 30) / (chains * passes_per_draw * cost)
        # A batch reads the rows once, however long it is.
        lengths = (1000, 250, 125, 50, 25) if batched else (1000, 250, 125, 50, 25, 10, 5)[on_cpu() :]
        length = next((n for n in lengths if n <= fits), lengths[-1])
        # A small step is mostly overhead, which chains share only if they are vmapped together.
        lanes = chains * (row_cost * cost + _EFFECT_COST * problem.num_effects) // _LEAST_LANE_ROWS
        return Pace(length, most_lanes(problem, chains, chains if batched else lanes))


def most_lanes(problem: Problem, chains: int, limit: int = _MOST_LANES) -> int:
    """An accelerator or a mesh shares out the work by itself."""
    if not on_cpu() or problem.mesh is not None:
        return 1
    return max(n for n in range(1, min(max(limit, 1), _MOST_LANES) + 1) if chains % n == 0)


class Chunk(NamedTuple):
    number: Any
    chains: Any
    """The numbers of the chains in it."""

    def keys(self, key: Array) -> Array:
        """One for each chain, the same in whichever lane or on whichever device it runs."""
        return jax.vmap(jax.random.fold_in, (None, 0))(jax.random.fold_in(key, self.number), self.chains)

    def after(self, chunks: Any) -> "Chunk":
        """Renumbered, to keep the random numbers of a run's phases apart."""
        return self._replace(number=self.number + chunks)


def run_chunks[State, Trace](
    advance: Callable[[State, Chunk], tuple[State, Trace]], state: State, plan: Plan, pace: Pace, discard: int = 0
) -> tuple[State, Trace]:
    """Calls `advance`, which returns (chains, length, ...) arrays, and joins them. States lead with chains too.

    At least `discard` draws are thrown away before those that are kept.
    """
    (draws, _, thin_effects, progress, _), length = plan, pace.length
    skipped, chains = -(-discard // length), np.arange(len(jax.tree.leaves(state)[0]), dtype=np.int32)
    count = skipped + -(-draws // length)
    if not is_eager(state):

        def join(chunks: Any) -> Any:
            kept = jnp.moveaxis(chunks[skipped:], 0, 1)
            return kept.reshape(len(kept), (count - skipped) * length, *kept.shape[3:])[:, :draws]

        state, stacked = jax.lax.scan(lambda state, n: advance(state, Chunk(n, chains)), state, jnp.arange(count))
        return state, with_effects_at(jax.tree.map(join, stacked), np.arange(0, draws, thin_effects))

    def advance_lane(lane: tuple[State, Chunk]) -> tuple[State, Trace]:
        state, piece = advance(*lane)
        # Fetching it waits for the chunk, or the progress would run ahead.
        return state, to_host(piece)

    lanes, states, pieces = np.split(chains, pace.lanes), [state], []
    if pace.lanes > 1:
        states = [jax.device_put(jax.tree.map(itemgetter(lane), to_host(state))) for lane in lanes]
    for number in range(count):
        work = [(own, Chunk(number, lane)) for own, lane in zip(states, lanes, strict=True)]
        states, piece = map(list, zip(*on_all_cores(advance_lane, work), strict=True))
        end_rehearsal()
        if number >= skipped:
            pieces.append(kept(_joined(piece, 0), (number - skipped) * length, length, plan))
        if progress is not None:
            progress((number + 1) / count)
    return _joined(states, 0), _joined(pieces, 1)


def kept[Trace](piece: Trace, first: int, length: int, plan: Plan) -> Trace:
    """What the plan keeps of a chunk that starts at draw `first`."""
    index = np.arange(first, min(first + length, plan.draws))
    piece = jax.tree.map(lambda a: a[:, : len(index)], piece)
    for node in jax.tree.leaves(piece, is_leaf=_is_params):
        if _is_params(node) and plan.watch is not None:
            plan.watch(node)
    return with_effects_at(piece, np.flatnonzero(index % plan.thin_effects == 0))


def _is_params(node: Any) -> bool:
    return isinstance(node, Params)


def _joined(trees: list[Any], axis: int) -> Any:
    return trees[0] if len(trees) == 1 else jax.tree.map(lambda *parts: np.concatenate(parts, axis), *trees)


def with_effects_at[Trace](trace: Trace, draws: np.ndarray) -> Trace:
    def select(node: Any) -> Any:
        return node._replace(effects=tuple(part[:, draws] for part in node.effects)) if _is_params(node) else node

    selected: Trace = jax.tree.map(select, trace, is_leaf=_is_params)
    return selected


def whole_steps(steps: Any) -> Any:
    xp = namespace(steps)
    return xp.asarray(xp.ceil(steps), np.int32)
