"""NumPyro's NUTS in compiled chunks, with the data as an argument so that a refit compiles nothing."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jax import Array
from numpyro.infer.hmc import hmc

from jaxord.core.likelihood import pass_cost
from jaxord.core.many_levels import require_few_levels
from jaxord.core.params import Params
from jaxord.core.problem import Problem, for_sampling
from jaxord.errors import InputError, check_count
from jaxord.inference.chains import Chunk, Pace, Plan, Progress, Watch, check_watch, most_lanes, run_chunks
from jaxord.nuts.whitened import Whitened
from jaxord.runtime.compilation import compiled, sized_for
from jaxord.runtime.devices import on_cpu
from jaxord.runtime.sharding import check_chains, devices_along, distribute
from jaxord.runtime.tracing import check_key, to_device


class Info(NamedTuple):
    """What NUTS reports of each draw.

    Attributes:
        acceptance: the mean acceptance probability along the trajectory.
        diverging: whether the trajectory diverged.
        gradients: how many leapfrog steps it took.
        energy: the Hamiltonian at the draw.
    """

    acceptance: Array
    diverging: Array
    gradients: Array
    energy: Array


class _Settings(NamedTuple):
    warmup: int
    target_accept: float


def run(
    key: Array,
    problem: Problem,
    draws: int = 1000,
    chains: int = 4,
    warmup: int = 500,
    target_accept: float = 0.85,
    progress: Progress | None = None,
    thin_effects: int = 1,
    watch: Watch | None = None,
) -> tuple[Params, Info]:
    """Runs NumPyro's NUTS on the whitened posterior.

    Args:
        key: a JAX key.
        problem: the data and the model.
        draws: how many to keep of each chain.
        chains: how many independent chains to run.
        warmup: draws to tune on, and discard.
        target_accept: the acceptance rate that the step size is tuned to.
        progress: called between chunks with the share that is done.
        thin_effects: keep the random effects of one draw in this many, to save memory.
        watch: called between chunks with their draws, as `core.Params` with all their effects; not under `jit`.

    Returns:
        The draws as `core.Params`, and their `Info`, each with leading axes (chains, draws).
    """
    check_key(key)
    problem = for_sampling(problem)
    require_few_levels(problem, "nuts", "Use gibbs or mle.")
    for name, count in {"draws": draws, "chains": chains, "warmup": warmup, "thin_effects": thin_effects}.items():
        check_count(name, count, 1)
    check_chains(problem.mesh, chains)
    if not isinstance(target_accept, float) or not 0 < target_accept < 1:
        raise InputError(f"target_accept must lie between 0 and 1, not {target_accept!r}.")
    plan = Plan(draws, 1, thin_effects, progress, check_watch(watch, key, problem))
    target, settings = Whitened.of(problem.padded()), _Settings(warmup, target_accept)
    # On a CPU the chains of a lane go in turn, so they have no overhead to share.
    pace = Pace.of(target.posterior.problem, chains, 16)._replace(lanes=most_lanes(problem, chains))

    def advance(states: Any, _: Chunk) -> Any:
        return _chunk(target, states, settings, pace.length)

    with sized_for(0):
        states = _start(key, target, settings, chains)
    with sized_for(5 * pass_cost(target.posterior.problem) * chains * (warmup + draws), loop=True):
        trace: tuple[Params, Info] = to_device(run_chunks(advance, states, plan, pace, warmup)[1])
    return trace


def _kernel(key: Array, target: Whitened, settings: _Settings) -> tuple[Any, Any]:
    """A starting state and the transition, which NumPyro only hands out together."""
    init, step = hmc(lambda white: -target.evaluate(white)[0], algo="NUTS")
    start_key, chain_key = jax.random.split(_typed(jax.random.bits(key, (2,), "uint32")))
    state = init(
        jax.random.uniform(start_key, (target.size,), target.gaussian.center.dtype, -2, 2),
        settings.warmup,
        step_size=0.5,
        target_accept_prob=settings.target_accept,
        trajectory_length=None,
        rng_key=chain_key,
    )

    # Unlike typed keys, their raw data can be handed from lane to lane as NumPy arrays.
    def raw_step(state: Any) -> Any:
        return _map_keys(jax.random.key_data, step(_map_keys(_typed, state)))

    return _map_keys(jax.random.key_data, state), raw_step


def _typed(raw: Array) -> Array:
    """Of one kind, whatever JAX's default is."""
    key: Array = jax.random.wrap_key_data(raw, impl="threefry2x32")
    return key


def _map_keys(convert: Callable[[Array], Array], state: Any) -> Any:
    adaptation = state.adapt_state._replace(rng_key=convert(state.adapt_state.rng_key))
    return state._replace(rng_key=convert(state.rng_key), adapt_state=adaptation)


@compiled("settings", "chains")
def _start(key: Array, target: Whitened, settings: _Settings, chains: int) -> Any:
    return jax.vmap(lambda key: _kernel(key, target, settings)[0])(jax.random.split(key, chains))


@compiled("settings", "length")
def _chunk(target: Whitened, states: Any, settings: _Settings, length: int) -> Any:
    step = _kernel(jax.random.key(0), target, settings)[1]

    def draw(state: Any, _: None) -> Any:
        state = step(state)
        return state, (
            target.evaluate(state.z)[1],
            Info(state.accept_prob, state.diverging, state.num_steps, state.energy),
        )

    def chain(state: Any) -> Any:
        return jax.lax.scan(draw, state, None, length)

    # Under `vmap` every chain waits for the longest tree, which only an accelerator can afford.
    mesh = target.posterior.problem.mesh
    if on_cpu() and devices_along(mesh, "chains") == 1:
        return jax.lax.map(chain, states)
    return jax.vmap(chain)(distribute(mesh, "chains", states))
