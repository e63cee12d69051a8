"""The default kernel: all parameters as one block, with the latent values integrated out.

That block has no conditional in closed form, so it takes Metropolis steps: independent proposals
while they do well, and Hamiltonian ones when they do not.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.posterior import Gaussian, Posterior, approximate
from jaxord.core.problem import Problem
from jaxord.core.tracing import compiled
from jaxord.gibbs.hamiltonian import hamiltonian_step, kicks_for
from jaxord.gibbs.independence import independence_steps
from jaxord.gibbs.state import Info, State


class Blocked(NamedTuple):
    posterior: Posterior
    gaussian: Gaussian
    """Where proposals come from, and the part of the dynamics that is solved exactly."""
    heavy_share: Array
    """How often an independent proposal comes from the heavy-tailed component."""
    step_size: Array
    """Of the Hamiltonian step."""

    @compiled()
    def init(self, key: Array) -> State:
        """A start that is more dispersed than the posterior."""
        return State.at(self.posterior, self.gaussian.disperse(key))

    @compiled()
    def step(self, key: Array, state: State) -> tuple[State, Info]:
        """One step of each kind, so that it mixes without the warm-up that `gibbs.run` adds."""
        jump_key, glide_key = jax.random.split(key)
        jump = independence_steps(jump_key, self.posterior, self.gaussian, self.heavy_share, state.position[None], 1)
        state = jax.tree.map(lambda a: a[0], jump.last_state())
        state, glide = hamiltonian_step(glide_key, self.posterior, self.gaussian, kicks_for(self.step_size), state)
        return state, Info.of(jump.log_ratio[0, 0]).then(glide)


def blocked(problem: Problem) -> Blocked:
    """The collapsed sampler, for every family and link."""
    return _blocked(problem.padded())


@compiled()
def _blocked(problem: Problem) -> Blocked:
    posterior, gaussian = approximate(problem)
    return Blocked(posterior, gaussian, *jnp.array([0.15, math.pi / 16], gaussian.center.dtype))


@compiled("length")
def independence_chunk(
    key: Array, number: Array, kernel: Blocked, start: Array, sweeps: Array, length: int
) -> tuple[Array, tuple[Array, Info], tuple[Array, Array]]:
    """`length` draws of every chain, `sweeps` steps apart.

    Returns the final positions, the flat parameters with their info, and the last batch of
    proposals with their log densities, from which warm-up learns.
    """
    Carry = tuple[Array, Array, tuple[Array, Array]]

    def batch(index: Array, carry: Carry) -> Carry:
        position, record, _ = carry
        batch_key = jax.random.fold_in(key, number * sweeps + index)
        steps = independence_steps(batch_key, kernel.posterior, kernel.gaussian, kernel.heavy_share, position, length)
        step = index * length + jnp.arange(length)
        kept = jnp.where(
            (step % sweeps == sweeps - 1)[:, None, None], steps.pick(steps.points.params.flatten(), steps.held), 0
        )
        info = jnp.stack(Info.of(steps.log_ratio)[:2], -1) / sweeps
        record = record.at[step // sweeps].add(jnp.concatenate([kept, info], -1))
        return steps.last_state().position, record, (steps.points.position[1:], steps.points.log_density[1:])

    vectors = jnp.zeros((length, *start.shape), start.dtype)
    empty = (start, jnp.pad(vectors, [(0, 0), (0, 0), (0, 2)]), (vectors, vectors[..., 0]))
    position, record, proposals = jax.lax.fori_loop(0, sweeps, batch, empty)
    record = record.swapaxes(0, 1)
    steps = jnp.full_like(record[..., 0], sweeps)
    return position, (record[..., :-2], Info(record[..., -2], record[..., -1], steps, 0 * steps)), proposals


@compiled("length")
def hamiltonian_chunk(
    key: Array, number: Array, kernel: Blocked, start: Array, sweeps: Array, learning_rate: float, length: int
) -> tuple[tuple[Array, Array], tuple[State, Info]]:
    """`length` draws of every chain, `sweeps` steps apart. A learning rate of zero freezes the step size."""
    chains = len(start)
    states = jax.vmap(lambda position: State.at(kernel.posterior, position))(start)
    step = jax.vmap(hamiltonian_step, (0, None, None, None, 0))
    Carry = tuple[Array, State, Info]

    def draw(carry: tuple[Array, State], key: Array) -> tuple[tuple[Array, State], tuple[State, Info]]:
        def sweep(index: Array, carry: Carry) -> Carry:
            step_size, states, so_far = carry
            keys = jax.random.split(jax.random.fold_in(key, index), chains)
            states, info = step(keys, kernel.posterior, kernel.gaussian, kicks_for(step_size), states)
            step_size *= jnp.exp(learning_rate * (info.acceptance.mean() - 0.82)).astype(step_size.dtype)
            return jnp.clip(step_size, 0.005, 2), states, so_far.then(info)

        nothing = Info(*[jnp.zeros_like(states.log_density)] * 4)
        step_size, moved, info = jax.lax.fori_loop(0, sweeps, sweep, (*carry, nothing))
        return (step_size, moved), (moved, info)

    keys = jax.random.split(jax.random.fold_in(key, number), length)
    (step_size, states), trace = jax.lax.scan(draw, (kernel.step_size, states), keys)
    return (step_size, states.position), jax.tree.map(lambda a: a.swapaxes(0, 1), trace)
