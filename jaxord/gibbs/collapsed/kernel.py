"""The default kernel: Metropolis-within-Gibbs, with the latent values integrated out.

A step updates each factor's random effects, if there are any, and then all the parameters as one block. That block has
no conditional in closed form, so it takes independence steps (Tierney, 1994) while they do well, and Hamiltonian steps
when they do not. It moves with the standardised effects e held still, so the effects themselves follow the parameters
as their conditional would, and the block behaves almost as if they were integrated out.

With many levels, the block has only a few of the thresholds, and those between them take the effects' place.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.core.many_levels import check_engine
from jaxord.core.params import Params
from jaxord.core.problem import Problem, for_sampling
from jaxord.gibbs.collapsed.effects import update_all_effects
from jaxord.gibbs.collapsed.gaps import update_gaps
from jaxord.gibbs.collapsed.hamiltonian import hamiltonian_step, kicks_for
from jaxord.gibbs.collapsed.independence import Held, independence_step, independence_steps
from jaxord.gibbs.collapsed.recentering import Overlaps, overlaps
from jaxord.gibbs.collapsed.subsampling import Subsample
from jaxord.gibbs.collapsed.tuning import TUNING
from jaxord.gibbs.state import Info, State, starting_params
from jaxord.inference.chains import Chunk, whole_steps
from jaxord.inference.knots import KnotPosterior, approximate_by_knots, suits_knots
from jaxord.inference.mixed.by_group import no_effects
from jaxord.inference.mixed.warp import Warp, Warped, approximate_any, density_given, warp_position
from jaxord.inference.posterior import Gaussian, Posterior
from jaxord.inference.sparse_design import SparseDesign
from jaxord.runtime.compilation import compiled
from jaxord.runtime.tracing import to_device


class Blocked(NamedTuple):
    """The default kernel, as `blocked` makes it. Its fields are internal."""

    posterior: Any
    """A `Posterior`, a `MixedPosterior`, a `KnotPosterior`; or a `Joint`, which takes only batches of proposals."""
    gaussian: Gaussian
    """Where proposals come from, and the part of the dynamics that is solved exactly."""
    heavy_share: Array
    """How often an independent proposal comes from the heavy-tailed component."""
    step_size: Array
    """Of the Hamiltonian step."""
    overlaps: Overlaps
    warp: Warp | None = None
    """If the posterior has several modes. Positions, and `gaussian`, are then in its coordinates."""
    steps: Array | None = None
    """Once it is tuned: the independence steps and the Hamiltonian steps to a draw, of which one is zero."""

    @property
    def problem(self) -> Problem:
        problem: Problem = self.posterior.problem
        return problem

    def target(self, e: Any = ()) -> Any:
        """The density of a position, with the effects or the fractions between knots held still."""
        if isinstance(self.posterior, KnotPosterior):
            return self.posterior.given(e if len(e) else None)
        return density_given(self.posterior, self.warp, e)

    def init(self, position: Params | Array, rng_key: Array | None = None) -> State:
        """Starts a chain. Random effects that are not given start where they are expected.

        Args:
            position: a `core.Params` to start from, or a key for a dispersed start.
            rng_key: unused; it is there for BlackJAX's protocol.

        Returns:
            Its state, with the parameters in `params`.
        """
        params = starting_params(self.problem, position)
        return self._start(position if params is None else params)

    @compiled()
    def _start(self, where: Params | Array) -> State:
        if not isinstance(where, Params):
            return State.at(self.target(no_effects(self.problem)), self.gaussian.disperse(where))
        position, e = self.posterior.locate(where)
        if self.warp is None:
            return State.at(self.target(e), position)
        position, mode = warp_position(self.warp, position)
        e = self.warp.at_mode(self.posterior, mode).locate(where)[1]
        return State.pinned(Warped(self.posterior, self.warp, e), position, mode, 0.5)

    @compiled()
    def step(self, rng_key: Array, state: State) -> tuple[State, Info]:
        """The steps that `gibbs.adapt` chose for a draw. Before that, one of each kind, which mixes without a warm-up.

        Args:
            rng_key: a JAX key.
            state: where the chain stands.

        Returns:
            The new state, and its `Info`.
        """
        counts = (1, 1) if self.steps is None else whole_steps(self.steps)
        carry = state, Info(*[jnp.zeros_like(state.log_density)] * 4)
        for move, count, key in zip(
            (self.independence, self.hamiltonian), counts, jax.random.split(rng_key), strict=True
        ):

            def take(index: Array, carry: tuple[State, Info], move: Any = move, key: Array = key) -> tuple[State, Info]:
                moved, info = move(jax.random.fold_in(key, index), carry[0])
                return moved, carry[1].then(info)

            carry = jax.lax.fori_loop(0, count, take, carry)
        return carry

    def independence(self, key: Array, state: State) -> tuple[State, Info]:
        key, e, state = self.update_effects(key, state)
        return independence_step(key, self.target(e), self.gaussian, self.heavy_share, state)

    def hamiltonian(self, key: Array, state: State) -> tuple[State, Info]:
        key, e, state = self.update_effects(key, state)
        return hamiltonian_step(key, self.target(e), self.gaussian, kicks_for(self.step_size), state)

    def update_effects(self, key: Array, state: State) -> tuple[Array, Any, State]:
        """Also returns a key for the next step, and the new e."""
        if isinstance(self.posterior, Posterior):
            return key, (), state
        if isinstance(self.posterior, KnotPosterior):
            return update_gaps(key, self.posterior, state)
        return update_all_effects(key, self.posterior, self.overlaps, self.warp, state)


def blocked(problem: Problem) -> Blocked:
    """The collapsed sampler, for every family and link.

    Args:
        problem: the data and the model.

    Returns:
        Its kernel.
    """
    problem = to_device(for_sampling(problem).padded())
    check_engine(problem)
    kernel = kernel_of(*approximate_by_knots(problem)) if suits_knots(problem) else blocked_unpadded(problem)
    sparse = SparseDesign.of(problem)
    return kernel if sparse is None else kernel._replace(posterior=kernel.posterior._replace(sparse=sparse))


def blocked_unpadded(problem: Problem, warped: bool = True) -> Blocked:
    """Unless `warped`, its coordinates suit only the largest mode."""
    posterior, gaussian, warp = approximate_any(problem)
    gaussian, warp = (warp.standard_normal(), warp) if warp is not None and warped else (gaussian, None)
    return kernel_of(posterior, gaussian, overlaps(problem), warp)


def kernel_of(posterior: Any, gaussian: Gaussian, pairs: Overlaps | None = None, warp: Warp | None = None) -> Blocked:
    """Not yet tuned."""
    first_guesses = [np.asarray(value, gaussian.center.dtype) for value in (TUNING.heavy_share, TUNING.step_size)]
    heavy_share, step_size = jax.device_put(first_guesses)
    return Blocked(posterior, gaussian, heavy_share, step_size, pairs or {}, warp)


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
        steps = independence_steps(keys, kernel.target(), subsample, kernel.gaussian, kernel.heavy_share, held, length)
        step = index * length + jnp.arange(length)
        kept = jnp.where(
            (step % sweeps == sweeps - 1)[:, None, None],
            steps.pick(steps.points.params.flatten(effects=True), steps.held),
            0,
        )
        info = jnp.stack(Info.of(steps.log_ratio)[:2], -1) / sweeps
        record = record.at[step // sweeps].add(jnp.concatenate([kept, info], -1))
        return steps.last(), record, (steps.points.position[1:], steps.points.log_density[1:])

    vectors = jnp.zeros((length, *start.position.shape), start.position.dtype)
    size = kernel.problem.num_params + kernel.problem.num_effects
    empty = (start, jnp.zeros((*vectors.shape[:2], size + 2), vectors.dtype), (vectors, vectors[..., 0]))
    held, record, proposals = jax.lax.fori_loop(0, sweeps, batch, empty)
    record = record.swapaxes(0, 1)
    steps = jnp.full_like(record[..., 0], sweeps)
    return held, (record[..., :-2], Info(record[..., -2], record[..., -1], steps, 0 * steps)), proposals
