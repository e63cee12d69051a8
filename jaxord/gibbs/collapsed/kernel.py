"""The default kernel: all parameters as one block, with the latent values integrated out.

That block has no conditional in closed form, so it takes Metropolis steps: independent proposals
while they do well, and Hamiltonian ones when they do not.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.core.params import Params
from jaxord.core.problem import Problem, for_sampling
from jaxord.gibbs.collapsed.hamiltonian import hamiltonian_step, kicks_for
from jaxord.gibbs.collapsed.independence import Held, independence_step, independence_steps
from jaxord.gibbs.collapsed.mixed import MixedBlocked
from jaxord.gibbs.collapsed.moves import jump_and_glide
from jaxord.gibbs.collapsed.recentering import overlaps
from jaxord.gibbs.collapsed.subsampling import Subsample
from jaxord.gibbs.state import Info, State, starting_params
from jaxord.inference.chains import Chunk
from jaxord.inference.mixed.warp import Warp, Warped, approximate_any, warp_position
from jaxord.inference.posterior import Gaussian, Posterior
from jaxord.runtime.compilation import compiled
from jaxord.runtime.tracing import to_device


class Blocked(NamedTuple):
    posterior: Posterior
    gaussian: Gaussian
    """Where proposals come from, and the part of the dynamics that is solved exactly."""
    heavy_share: Array
    """How often an independent proposal comes from the heavy-tailed component."""
    step_size: Array
    """Of the Hamiltonian step."""
    warp: Warp | None = None
    """If the posterior has several modes. Positions, and `gaussian`, are then in its coordinates."""

    @property
    def problem(self) -> Problem:
        return self.posterior.problem

    @property
    def target(self) -> Posterior | Warped:
        return self.posterior if self.warp is None else Warped(self.posterior, self.warp)

    def init(self, position: Params | Array, rng_key: Array | None = None) -> State:
        """Starts at these parameters or, given a key, more dispersed than the posterior."""
        params = starting_params(self.problem, position)
        return self._start(position if params is None else params)

    @compiled()
    def _start(self, where: Params | Array) -> State:
        if not isinstance(where, Params):
            return State.at(self.target, self.gaussian.disperse(where))
        position = self.posterior.position_of(where)
        if self.warp is None:
            return State.at(self.posterior, position)
        return State.pinned(Warped(self.posterior, self.warp), *warp_position(self.warp, position), 0.5)

    def jump(self, key: Array, state: State) -> tuple[State, Info]:
        return independence_step(key, self.target, self.gaussian, self.heavy_share, state)

    def glide(self, key: Array, state: State) -> tuple[State, Info]:
        return hamiltonian_step(key, self.target, self.gaussian, kicks_for(self.step_size), state)

    def step(self, key: Array, state: State) -> tuple[State, Info]:
        return jump_and_glide(key, self, state)


def blocked(problem: Problem) -> Blocked | MixedBlocked:
    """The collapsed sampler, for every family and link."""
    return blocked_unpadded(to_device(for_sampling(problem).padded()))


def blocked_unpadded(problem: Problem, warped: bool = True) -> Blocked | MixedBlocked:
    """Unless `warped`, its coordinates suit only the largest mode."""
    posterior, gaussian, warp = approximate_any(problem)
    gaussian, warp = (warp.standard_normal(), warp) if warp is not None and warped else (gaussian, None)
    settings = jax.device_put([np.asarray(value, gaussian.center.dtype) for value in (0.15, math.pi / 16)])
    if isinstance(posterior, Posterior):
        return Blocked(posterior, gaussian, settings[0], settings[1], warp)
    return MixedBlocked(posterior, gaussian, settings[0], settings[1], overlaps(problem), warp)


@compiled("length")
def independence_chunk(
    key: Array, chunk: Chunk, kernel: Blocked, subsample: Subsample | None, start: Held, sweeps: Array, length: int
) -> tuple[Held, tuple[Array, Info], tuple[Array, Array]]:
    """`length` draws of every chain, `sweeps` steps apart.

    Returns where the chains end, the flat parameters with their info, and the last batch of
    proposals with their log densities, from which warm-up learns.
    """
    Carry = tuple[Held, Array, tuple[Array, Array]]

    def batch(index: Array, carry: Carry) -> Carry:
        held, record, _ = carry
        keys = chunk._replace(number=chunk.number * sweeps + index).keys(key)
        steps = independence_steps(keys, kernel.target, subsample, kernel.gaussian, kernel.heavy_share, held, length)
        step = index * length + jnp.arange(length)
        kept = jnp.where(
            (step % sweeps == sweeps - 1)[:, None, None], steps.pick(steps.points.params.flatten(), steps.held), 0
        )
        info = jnp.stack(Info.of(steps.log_ratio)[:2], -1) / sweeps
        record = record.at[step // sweeps].add(jnp.concatenate([kept, info], -1))
        return steps.last(), record, (steps.points.position[1:], steps.points.log_density[1:])

    vectors = jnp.zeros((length, *start.position.shape), start.position.dtype)
    empty = (
        start,
        jnp.zeros((*vectors.shape[:2], kernel.problem.num_params + 2), vectors.dtype),
        (vectors, vectors[..., 0]),
    )
    held, record, proposals = jax.lax.fori_loop(0, sweeps, batch, empty)
    record = record.swapaxes(0, 1)
    steps = jnp.full_like(record[..., 0], sweeps)
    return held, (record[..., :-2], Info(record[..., -2], record[..., -1], steps, 0 * steps)), proposals
