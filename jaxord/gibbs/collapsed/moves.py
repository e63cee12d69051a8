"""Steps taken one after another, for kernels whose proposals cannot be made as a batch."""

from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.params import Params
from jaxord.gibbs.collapsed.kernel import Blocked
from jaxord.gibbs.collapsed.tuning import TUNING
from jaxord.gibbs.state import Info, State
from jaxord.inference.chains import Chunk, whole_steps
from jaxord.runtime.compilation import compiled
from jaxord.runtime.sharding import distribute

Move = Literal["independence", "hamiltonian"]
"""The name of a method of the kernel."""
MOVES: tuple[Move, ...] = ("independence", "hamiltonian")
Moving = tuple[Array, State]
"""Each chain's step size, which those of one lane share, and its state."""


@compiled("move", "length")
def sweep_chunk(
    key: Array,
    chunk: Chunk,
    kernel: Blocked,
    start: Moving,
    sweeps: Array,
    learning_rate: Array,
    move: Move,
    length: int,
) -> tuple[Moving, tuple[Array, Params, Info]]:
    """`length` draws of every chain, `sweeps` steps apart on average. A learning rate of zero freezes the step size."""
    chain_keys, states = distribute(kernel.problem.mesh, "chains", (chunk.keys(key), start[1]))
    least, most = TUNING.step_size_range
    Carry = tuple[Array, State, Info]

    def sweep(index: Array, carry: Carry) -> Carry:
        step_size, states, so_far = carry
        keys = jax.vmap(jax.random.fold_in, (0, None))(chain_keys, index)
        states, info = jax.vmap(getattr(kernel._replace(step_size=step_size), move))(keys, states)
        step_size *= jnp.exp(learning_rate * (info.acceptance.mean() - TUNING.target_acceptance)).astype(
            step_size.dtype
        )
        # Invalid data has no density anywhere, which short steps would only take longer to report.
        step_size = jnp.where(jnp.isfinite(states.log_density).any(), jnp.clip(step_size, least, most), most)
        return step_size, states, so_far.then(info)

    def draw(carry: tuple[Array, State], index: Array) -> tuple[tuple[Array, State], tuple[Array, Params, Info]]:
        nothing = Info(*[jnp.zeros_like(states.log_density)] * 4)
        first, last = whole_steps(index * sweeps), whole_steps((index + 1) * sweeps)
        step_size, moved, info = jax.lax.fori_loop(first, last, sweep, (*carry, nothing))
        return (step_size, moved), (moved.position, moved.params, info)

    (step_size, states), trace = jax.lax.scan(draw, (start[0][0], states), jnp.arange(length))
    return (jnp.full_like(start[0], step_size), states), jax.tree.map(lambda a: a.swapaxes(0, 1), trace)
