"""Tunes the default kernel on the posterior itself, then samples with it frozen.

The normal approximation is only the first guess. Independent proposals are tried first, and in batches where one can
move everything. If they need too many steps per draw, Hamiltonian steps take over; outside `jit`, those are compiled
only then.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxord.core.likelihood import pass_cost
from jaxord.core.params import Params
from jaxord.gibbs.collapsed.batches import Batches, tune_in_batches
from jaxord.gibbs.collapsed.independence import Held
from jaxord.gibbs.collapsed.kernel import Blocked
from jaxord.gibbs.collapsed.moves import MOVES, Move, Moving, sweep_chunk
from jaxord.gibbs.collapsed.refit import refit_to_draws
from jaxord.gibbs.collapsed.tuning import TUNING
from jaxord.gibbs.state import Info, State, start_chains
from jaxord.inference.chains import PHASE_CHUNKS, Chunk, Pace, Plan, run_chunks
from jaxord.inference.mixed.joint import joint_of, suits_joint
from jaxord.inference.mixed.posterior import MixedPosterior, has_few_groups
from jaxord.inference.posterior import Gaussian, Posterior
from jaxord.runtime.compilation import compiled, sized_for
from jaxord.runtime.tracing import branch, is_eager, namespace, repeat_while, to_device, to_host


class _Window(NamedTuple):
    kernel: Blocked
    states: State
    number: Any
    steps_needed: Any
    acceptance: Any


type _Then[T] = Callable[[Array, Blocked, State, Move, Any], T]
"""What follows warm-up: from a key, the tuned kernel, the states, the move that it chose and the steps for a draw.

Under `jit` each route is a branch, so warm-up goes on to the next stage and does not return its choice.
"""


def tune_and_sample(key: Array, kernel: Blocked, chains: int, plan: Plan) -> tuple[Params, Info]:
    def sample(key: Array, tuned: Blocked, states: State, move: Move, steps: Any) -> tuple[Params, Info]:
        return _sample(key, tuned, states, move, steps, plan)[1:]

    def in_batches(start: Blocked, otherwise: Any) -> tuple[Params, Info]:
        batches = Batches.of(start, chains, plan)

        def then(key: Array, tuned: Blocked, held: Held, steps: Any) -> tuple[Params, Info]:
            return batches.sample(key, tuned, held, steps, plan)[1:]

        return tune_in_batches(key, start, chains, batches, then, otherwise)

    def in_turn(key: Array, *_: object) -> tuple[Params, Info]:
        return _tune_in_turn(key, kernel, chains, plan, sample)

    if _moves_all_at_once(kernel):
        return in_batches(kernel, partial(_tune_hamiltonian_from, plan=plan, then=sample))
    # Under `jit` both ways would be compiled, so there only the one that always works is.
    if kernel.problem.factors and suits_joint(kernel.problem) and kernel.warp is None and is_eager(key, kernel):
        joint = jointly(kernel)
        if to_host(joint.posterior.excess) <= TUNING.most_excess:
            return in_batches(joint, in_turn)
    return in_turn(key)


def tune(key: Array, kernel: Blocked, chains: int) -> tuple[Blocked, State]:
    """Warm-up alone. It leaves out `jointly` and subsamples, whose states no single step could go on from."""
    kernel, plan = kernel._replace(steps=None), Plan(TUNING.usual_draws)

    def finish(_: Array, tuned: Blocked, states: State, move: Move, steps: Any) -> tuple[Blocked, State]:
        counts = namespace(steps).array([steps * (move == each) for each in MOVES], kernel.step_size.dtype)
        return to_device((tuned._replace(steps=counts), states))

    def after_batches(key: Array, tuned: Blocked, held: Held, steps: Any) -> tuple[Blocked, State]:
        return finish(key, tuned, _states_at(tuned, held.position), "independence", steps)

    if not _moves_all_at_once(kernel):
        return _tune_in_turn(key, kernel, chains, plan, finish)
    batches, otherwise = (
        Batches.of(kernel, chains, plan, False),
        partial(_tune_hamiltonian_from, plan=plan, then=finish),
    )
    return tune_in_batches(key, kernel, chains, batches, after_batches, otherwise)


def sample_tuned(key: Array, tuned: Blocked, states: State, plan: Plan) -> tuple[State, Params, Info]:
    """By the same programs as after a run's own warm-up."""
    kernel, (independent, hamiltonian) = tuned._replace(steps=None), to_host(tuned.steps)

    def independently() -> tuple[State, Params, Info]:
        if not _moves_all_at_once(kernel):
            return _sample(key, kernel, states, "independence", independent, plan)
        batches = Batches.of(kernel, len(states.position), plan, may_subsample=False)
        end, params, info = batches.sample(key, kernel, Held(states.position, states.log_density), independent, plan)
        return _states_at(kernel, end.position), params, info

    return branch(
        hamiltonian > 0, lambda: _sample(key, kernel, states, "hamiltonian", hamiltonian, plan), independently
    )


def _moves_all_at_once(kernel: Blocked) -> bool:
    """So proposals can be evaluated in batches."""
    return isinstance(kernel.posterior, Posterior)


def jointly(kernel: Blocked) -> Blocked:
    """A mixed model's kernel, for independent proposals of the parameters and the effects together."""
    assert isinstance(kernel.posterior, MixedPosterior)
    with sized_for(0):
        joint = joint_of(kernel.posterior, kernel.gaussian)
    identity: Any = np.eye(kernel.problem.num_free + kernel.problem.num_effects, dtype=kernel.gaussian.center.dtype)
    return kernel._replace(posterior=joint, gaussian=to_device(Gaussian(0 * identity[0], identity, identity)))


@compiled()
def _states_at(kernel: Blocked, positions: Array) -> State:
    return jax.vmap(lambda position: State.at(kernel.target(), position))(positions)


def _tune_in_turn[T](key: Array, kernel: Blocked, chains: int, plan: Plan, then: _Then[T]) -> T:
    """The effects change between proposals, so here warm-up learns from the chains' draws."""
    with sized_for(0):
        key, states = start_chains(key, kernel, chains)
    # With few groups the thresholds' spread follows the SD, and no fixed proposal covers that funnel.
    if kernel.problem.factors and has_few_groups(kernel.problem):
        return _tune_hamiltonian(key, kernel, states, plan, then)
    kernel, states, needed, acceptance = _tune(key, kernel, states, "independence", plan)
    return branch(
        ~(needed > TUNING.mixed_steps) & ~(acceptance < TUNING.mixed_acceptance),
        lambda: then(key, kernel, states, "independence", _with_margin(needed)),
        lambda: _tune_hamiltonian(key, kernel, states, plan, then),
    )


def _tune_hamiltonian_from[T](key: Array, kernel: Blocked, positions: Array, plan: Plan, then: _Then[T]) -> T:
    return _tune_hamiltonian(key, kernel, _states_at(kernel, positions), plan, then)


def _tune_hamiltonian[T](key: Array, kernel: Blocked, states: State, plan: Plan, then: _Then[T]) -> T:
    kernel, states, needed, _ = _tune(key, kernel, states, "hamiltonian", plan)
    return then(key, kernel, states, "hamiltonian", _with_margin(needed.clip(max=TUNING.most_hamiltonian_steps)))


def _with_margin(needed: Any) -> Any:
    """Steps per draw, which need not be whole: rounding 1.02 up would double a long run."""
    xp = namespace(needed)
    return xp.asarray(xp.clip(TUNING.step_margin * needed, 1, xp.maximum(xp.ceil(needed), 1)), needed.dtype)


def _tune(key: Array, kernel: Blocked, states: State, move: Move, plan: Plan) -> tuple[Any, State, Any, Any]:
    """A few windows of draws; also returns the steps needed per draw, and the acceptance rate."""
    problem, progress = kernel.problem, plan.progress
    small = problem.num_rows <= TUNING.small_rows and problem.num_free <= TUNING.small_parameters
    window = TUNING.small_window if small else TUNING.window
    waiting = None if progress is None else lambda _: progress(0.0)
    rates = np.array(TUNING.learning_rates) * (move == "hamiltonian")
    one_step = np.ones((), states.position.dtype)

    def next_window(last: _Window) -> _Window:
        kernel, number = last.kernel, last.number
        first = -PHASE_CHUNKS * (1 + number + len(rates) * (move == "hamiltonian"))
        rate, pilot = namespace(number).take(rates, number), Plan(window, 1, window, waiting)
        with _sized_for_run(last.states, kernel, move, plan):
            run = _sweeps(key, first, kernel, last.states, move, one_step, rate, pilot)
        (step_size, states), (positions, _, info) = run
        refitted, needed = refit_to_draws(to_host(kernel.gaussian), positions)
        # The last window measures the kernel as it will be used.
        gaussian = branch(number + 1 < len(rates), lambda: to_device(refitted), lambda: kernel.gaussian)
        tuned = kernel._replace(step_size=step_size, gaussian=gaussian)
        return _Window(tuned, states, number + 1, needed, info.acceptance.mean())

    unknown = np.asarray(np.inf, states.position.dtype)
    last = repeat_while(
        lambda last: last.number < len(rates), next_window, _Window(kernel, states, 0, unknown, unknown)
    )
    return last.kernel, last.states, last.steps_needed + small, last.acceptance


def _sample(
    key: Array, kernel: Blocked, states: State, move: Move, sweeps: Any, plan: Plan
) -> tuple[State, Params, Info]:
    with _sized_for_run(states, kernel, move, plan):
        (_, states), (_, params, info) = _sweeps(key, 0, kernel, states, move, plan.thin * sweeps, np.float64(0), plan)
    return states, params, info


def _sized_for_run(states: State, kernel: Blocked, move: Move, plan: Plan) -> AbstractContextManager[None]:
    """Warm-up and sampling share one program, which is sized for the whole run."""
    passes = (10 if move == "hamiltonian" else 4) * len(states.position) * max(plan.draws * plan.thin, 1000)
    return sized_for(passes * pass_cost(kernel.problem), loop=True)


def _sweeps(
    key: Array, first: Any, kernel: Blocked, states: State, move: Move, sweeps: Any, rate: Any, plan: Plan
) -> Any:
    """Chunks are numbered from `first`, which keeps each phase's random numbers apart."""
    chains = len(states.position)
    pace = Pace.of(kernel.problem, chains, 16 if move == "hamiltonian" else 3)
    pace = pace._replace(length=min(pace.length, 25))

    def advance(start: Moving, chunk: Chunk) -> Any:
        return sweep_chunk(key, chunk.after(first), kernel, start, sweeps, rate, move, pace.length)

    step_size = to_host(kernel.step_size)
    (step_sizes, states), trace = run_chunks(
        advance, (namespace(step_size).full(chains, step_size), states), plan, pace
    )
    return (to_host(step_sizes).mean(), states), trace
