"""Warm-up by itself, as in BlackJAX: it returns the tuned kernel and the chains' states."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.gibbs.collapsed.kernel import Blocked
from jaxord.gibbs.collapsed.refit import refit_to_draws
from jaxord.gibbs.collapsed.tuning import TUNING
from jaxord.gibbs.collapsed.warmup import tune
from jaxord.gibbs.composition import Sweep, SweepState
from jaxord.gibbs.driver import Kernel, check_settings, run, states_in
from jaxord.gibbs.state import Info, start_chains
from jaxord.runtime.compilation import compiled
from jaxord.runtime.tracing import evolve, namespace, repeat_while, to_device, to_host

_TRIAL_DRAWS = 25


def adapt(key: Array, kernel: Kernel, chains: int = 4, warmup: int | None = None) -> tuple[Any, Any, Any]:
    """Warms a kernel up, and tunes it if it has proposals to tune. Sample with `run(key, kernel, draws, start=states)`.

    Args:
        key: a JAX key.
        kernel: from `blocked`, `albert_chib` or `sweep`, or any pytree with their `init` and `step`.
        chains: how many independent chains to run.
        warmup: its draws, as in `run`.

    Returns:
        The tuned kernel; the chains' states, with a leading axis; and the info of a last few draws by that kernel.

    Example:
        >>> import jax
        >>> problem = jo.Model("rating ~ temp + contact", jo.datasets.wine()).problem
        >>> kernel, states, _ = jo.gibbs.adapt(jax.random.key(0), jo.gibbs.blocked(problem))
        >>> params, info = jo.gibbs.run(jax.random.key(1), kernel, 500, start=states)
        >>> more, info = jo.gibbs.run(jax.random.key(2), kernel, 500, start=info.states)
    """
    draws = check_settings(key, kernel, chains, warmup)
    # Folded in, so that `run` may be given the same key.
    tuning_key, trial_key = jax.random.split(jax.random.fold_in(key, np.uint32(2**32 - 1)))
    states: Any
    if isinstance(kernel, Blocked):
        kernel, states = tune(tuning_key, kernel, chains)
    else:
        tuning_key, states = start_chains(tuning_key, kernel, chains)
        if isinstance(kernel, Sweep):
            kernel, states = _tune_sweep(tuning_key, kernel, states, draws)
        elif draws:
            states = states_in(run(tuning_key, kernel, draws, thin_effects=draws, start=states)[1])
    info = run(trial_key, kernel, _TRIAL_DRAWS, start=states)[1]
    return kernel, states_in(info), info


class _Window(NamedTuple):
    sweep: Sweep
    states: SweepState
    number: Any


def _tune_sweep(key: Array, sweep: Sweep, states: SweepState, warmup: int) -> tuple[Sweep, SweepState]:
    """The Hamiltonian steps' normal follows each window's draws, and their length the acceptance rate."""
    rates = np.array(TUNING.learning_rates)
    length = max(-(-warmup // len(rates)), TUNING.window)

    def next_window(last: _Window) -> _Window:
        number, kernel = last.number, last.sweep.kernel
        rate = namespace(number).take(rates, number)
        step_size, states, positions = _window(key, number, last.sweep, last.states, rate, length)
        refitted = to_device(refit_to_draws(*to_host((kernel.gaussian, positions)))[0])
        # The last window measures the step for the normal that will be used.
        gaussian = jax.tree.map(
            lambda new, old: jnp.where(number + 1 < len(rates), new, old), refitted, kernel.gaussian
        )
        tuned = evolve(last.sweep, kernel=kernel._replace(gaussian=gaussian, step_size=step_size))
        return _Window(tuned, states, number + 1)

    last = repeat_while(lambda last: last.number < len(rates), next_window, _Window(sweep, states, 0))
    return last.sweep, last.states


@compiled("length")
def _window(
    key: Array, number: Any, sweep: Sweep, states: SweepState, rate: Any, length: int
) -> tuple[Array, SweepState, Array]:
    """The step size and the states at its end, and the (chains, draws, parameters) positions."""
    chains = len(states.params.thresholds)

    def position(state: SweepState) -> Array:
        found: Array = sweep.kernel_at(state.own).posterior.locate(state.params)[0]
        return found

    def draw(carry: tuple[Array, SweepState], keys: Array) -> tuple[tuple[Array, SweepState], Array]:
        step_size, states = carry
        states, infos = jax.vmap(evolve(sweep, kernel=sweep.kernel._replace(step_size=step_size)).step)(keys, states)
        hamiltonian = [(info.acceptance, info.gradients > 0) for info in infos.values() if isinstance(info, Info)]
        surplus = sum(((acceptance - TUNING.target_acceptance) * used).sum() for acceptance, used in hamiltonian)
        count = jnp.maximum(sum(used.sum() for _, used in hamiltonian), 1)
        tuned = jnp.clip(step_size * jnp.exp(rate * surplus / count), *TUNING.step_size_range)
        return (tuned.astype(step_size.dtype), states), jax.vmap(position)(states)

    keys = jax.random.split(jax.random.fold_in(key, number), (length, chains))
    (step_size, states), positions = jax.lax.scan(draw, (sweep.kernel.step_size, states), keys)
    return step_size, states, positions.swapaxes(0, 1)
