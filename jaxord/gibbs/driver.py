"""Runs a kernel: warm-up, then draws, scanned in compiled chunks and vmapped over chains."""

import math
from typing import Any, Protocol

import jax
from jax import Array

from jaxord.core.chains import Plan, Progress, check_count, chunk_length, run_chunks
from jaxord.core.compilation import compiled, sized_for
from jaxord.core.likelihood import pass_cost
from jaxord.core.params import Params
from jaxord.core.tracing import check_key
from jaxord.errors import InputError
from jaxord.gibbs.augmentation import AlbertChib
from jaxord.gibbs.collapsed import Blocked
from jaxord.gibbs.composition import Sweep
from jaxord.gibbs.mixed import MixedBlocked
from jaxord.gibbs.warmup import tune_and_sample, tune_and_sample_mixed


class Kernel(Protocol):
    """A pytree with these two methods, whose states have a `params` field."""

    def init(self, key: Array, /) -> Any: ...

    def step(self, key: Array, state: Any) -> tuple[Any, Any]: ...


def run(
    key: Array,
    kernel: Kernel,
    draws: int = 1000,
    chains: int = 4,
    warmup: int | None = None,
    thin: int = 1,
    progress: Progress | None = None,
    thin_effects: int = 1,
) -> tuple[Params, Any]:
    """Returns the draws and the kernel's info, each with leading axes (chains, draws).

    Args:
        warmup: draws to discard; 1,000 by default. The `blocked` kernel warms up for as long as it
            needs, and takes no value.
        thin: keep one draw in this many.
        progress: called between chunks with the share that is done.
        thin_effects: keep the random effects of one draw in this many, to save memory.
    """
    check_key(key)
    if not (hasattr(kernel, "init") and hasattr(kernel, "step")):
        raise InputError(f"kernel must be one such as gibbs.blocked(problem), not {type(kernel).__name__}.")
    for name, count in {"draws": draws, "chains": chains, "thin": thin, "thin_effects": thin_effects}.items():
        check_count(name, count, 1)
    if isinstance(kernel, Blocked | MixedBlocked) and warmup is not None:
        raise InputError("The default sampler sets its own warm-up; leave `warmup` out.")
    warmup = 1000 if warmup is None else warmup
    check_count("warmup", warmup, 0)

    plan = Plan(draws, thin, thin_effects, progress)
    if isinstance(kernel, Blocked):
        return _as_jax(tune_and_sample(key, kernel, chains, plan))

    with sized_for(0):
        key, states = _start(key, kernel, chains)
    if isinstance(kernel, MixedBlocked):
        return _as_jax(tune_and_sample_mixed(key, kernel, states, plan))
    length = chunk_length(kernel.problem, 4 * chains * thin) if isinstance(kernel, AlbertChib) else 50

    def advance(states: Any, number: Any) -> Any:
        return _chunk(key, number, kernel, states, thin, length)

    cost = pass_cost(kernel.problem) if isinstance(kernel, AlbertChib | Sweep) else math.inf
    with sized_for(cost * chains * (warmup + draws * thin), loop=True):
        return _as_jax(run_chunks(advance, states, draws, length, progress, -(-warmup // thin), thin_effects)[1])


def _as_jax(trace: Any) -> tuple[Params, Any]:
    params, info = jax.device_put(trace)
    return params, info


@compiled("chains")
def _start(key: Array, kernel: Kernel, chains: int) -> tuple[Array, Any]:
    keys = jax.random.split(key, chains + 1)
    return keys[0], jax.vmap(kernel.init)(keys[1:])


@compiled("length")
def _chunk(key: Array, number: Array, kernel: Kernel, states: Any, thin: int, length: int) -> Any:
    keys = jax.random.split(jax.random.fold_in(key, number), len(jax.tree.leaves(states)[0]))

    def step(index: Array, carry: Any) -> Any:
        return jax.vmap(lambda key, state: kernel.step(jax.random.fold_in(key, index), state))(keys, carry[0])

    def draw(carry: Any, index: Array) -> Any:
        states, info = jax.lax.fori_loop(index * thin, (index + 1) * thin, step, carry)
        return (states, info), (states.params, info)

    blank = jax.tree.map(jax.numpy.zeros_like, jax.eval_shape(step, 0, (states,))[1])
    (states, _), trace = jax.lax.scan(draw, (states, blank), jax.numpy.arange(length))
    return states, jax.tree.map(lambda a: a.swapaxes(0, 1), trace)
