"""Runs a kernel: warm-up, then draws, scanned in compiled chunks and vmapped over chains."""

import math
from typing import Any, Protocol

import jax
from jax import Array
from jax.sharding import Mesh

from jaxord.core.likelihood import pass_cost
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.errors import InputError, check_count
from jaxord.gibbs.collapsed.kernel import Blocked
from jaxord.gibbs.collapsed.warmup import sample_tuned, tune_and_sample
from jaxord.gibbs.composition import Sweep
from jaxord.gibbs.conjugate.kernel import AlbertChib
from jaxord.gibbs.state import Continued, Info, start_chains
from jaxord.inference.chains import Chunk, Pace, Plan, Progress, Watch, check_watch, run_chunks
from jaxord.runtime.compilation import compiled, sized_for
from jaxord.runtime.sharding import check_chains, distribute
from jaxord.runtime.tracing import check_key, to_device

_LATENT_COST = 8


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
    watch: Watch | None = None,
    *,
    start: Any = None,
) -> tuple[Params, Any]:
    """Runs a kernel: warm-up, and then draws from several chains.

    Args:
        key: a JAX key.
        kernel: from `blocked`, `albert_chib` or `sweep`, or any pytree with their `init` and `step`.
        draws: how many to keep of each chain.
        chains: how many independent chains to run.
        warmup: draws to discard; 1,000 by default. The `blocked` kernel warms up for as long as it needs, and takes no
            value.
        thin: keep one draw in this many.
        progress: called between chunks with the share that is done.
        thin_effects: keep the random effects of one draw in this many, to save memory.
        watch: called between chunks with their draws, as `core.Params` with all their effects; not under `jit`.
        start: the chains' states, from `adapt` or from an earlier run, in place of a warm-up and of `chains`.

    Returns:
        The draws as `core.Params`, and the kernel's info, each with leading axes (chains, draws).
        With `start`, the info also has the last states: as `.states`, or for a sweep under "states".

    Example:
        >>> import jax
        >>> problem = jo.Model("rating ~ temp + contact", jo.datasets.wine()).problem
        >>> params, info = jo.gibbs.run(jax.random.key(0), jo.gibbs.blocked(problem), draws=500)
        >>> params.coef.shape
        (4, 500, 2)
    """
    warmup = check_settings(key, kernel, chains, warmup, start)
    for name, count in {"draws": draws, "thin": thin, "thin_effects": thin_effects}.items():
        check_count(name, count, 1)
    plan = Plan(draws, thin, thin_effects, progress, check_watch(watch, key, kernel))
    if start is None and isinstance(kernel, Blocked):
        return _as_jax(tune_and_sample(key, kernel._replace(steps=None), chains, plan))
    if start is None:
        with sized_for(0):
            key, states = start_chains(key, kernel, chains)
        return _as_jax(_step_by_step(key, kernel, states, plan, warmup)[1:])

    if isinstance(kernel, Blocked) and kernel.steps is not None:
        states, params, info = sample_tuned(key, kernel, start, plan)
    else:
        states, params, info = _step_by_step(key, kernel, start, plan, 0)
    if isinstance(info, Info):
        return _as_jax((params, Continued(*info, states)))
    return _as_jax((params, (info if isinstance(info, dict) else {"info": info}) | {"states": states}))


def states_in(info: Any) -> Any:
    """Of a run that was given its `start`."""
    return info.states if isinstance(info, Continued) else info["states"]


def check_settings(key: Array, kernel: Kernel, chains: int, warmup: int | None, start: Any = None) -> int:
    """Returns the draws of warm-up."""
    check_key(key)
    if not (hasattr(kernel, "init") and hasattr(kernel, "step")):
        raise InputError(f"kernel must be one such as gibbs.blocked(problem), not {type(kernel).__name__}.")
    if start is not None:
        if warmup is not None:
            raise InputError("A run from `start` has no warm-up; leave `warmup` out.")
        lengths = {jax.numpy.shape(leaf)[:1] for leaf in jax.tree.leaves(start)}
        if not hasattr(start, "params") or len(lengths) != 1 or () in lengths:
            raise InputError("start must be the states of all the chains, from gibbs.adapt or an earlier run's info.")
        chains = lengths.pop()[0]
    if isinstance(kernel, Blocked) and warmup is not None:
        raise InputError("The default sampler sets its own warm-up; leave `warmup` out.")
    check_count("chains", chains, 1)
    check_count("warmup", warmup := 1000 if warmup is None else warmup, 0)
    if (problem := _problem_of(kernel)) is not None:
        check_chains(problem.mesh, chains)
    return warmup


def _problem_of(kernel: Kernel) -> Problem | None:
    return kernel.problem if isinstance(kernel, Blocked | AlbertChib | Sweep) else None


def _step_by_step(key: Array, kernel: Kernel, states: Any, plan: Plan, warmup: int) -> tuple[Any, Params, Any]:
    """By the kernel's own `step`. Also returns where the chains end."""
    chains, thin, problem = len(jax.tree.leaves(states)[0]), plan.thin, _problem_of(kernel)
    mesh = None if problem is None else problem.mesh
    # A caller's own steps may not expect threads, or hold keys that cannot be split among them.
    pace = (
        Pace.of(kernel.problem, chains, 4 * thin, row_cost=_LATENT_COST) if isinstance(kernel, AlbertChib) else Pace(50)
    )

    def advance(states: Any, chunk: Chunk) -> Any:
        return _chunk(key, chunk, kernel, states, thin, pace.length, mesh)

    cost = math.inf if problem is None else pass_cost(problem)
    with sized_for(cost * chains * (warmup + plan.draws * thin), loop=True):
        states, (params, info) = run_chunks(advance, states, plan, pace, -(-warmup // thin))
    return states, params, info


def _as_jax(trace: Any) -> tuple[Params, Any]:
    params, info = to_device(trace)
    return params, info


@compiled("length", "mesh")
def _chunk(key: Array, chunk: Chunk, kernel: Kernel, states: Any, thin: int, length: int, mesh: Mesh | None) -> Any:
    keys, states = distribute(mesh, "chains", (chunk.keys(key), states))

    def step(index: Array, carry: Any) -> Any:
        return jax.vmap(lambda key, state: kernel.step(jax.random.fold_in(key, index), state))(keys, carry[0])

    def draw(carry: Any, index: Array) -> Any:
        states, info = jax.lax.fori_loop(index * thin, (index + 1) * thin, step, carry)
        return (states, info), (states.params, info)

    blank = jax.tree.map(jax.numpy.zeros_like, jax.eval_shape(step, 0, (states,))[1])
    (states, _), trace = jax.lax.scan(draw, (states, blank), jax.numpy.arange(length))
    return states, jax.tree.map(lambda a: a.swapaxes(0, 1), trace)
