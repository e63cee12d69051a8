"""Tunes the default kernel on the posterior itself, then samples with it frozen.

The normal approximation is only the first guess. Independent proposals are measured and refitted
for a few rounds. If they still need too many steps per draw, Hamiltonian steps take over; outside
`jit`, those are compiled only then.
"""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxord.core.likelihood import pass_cost
from jaxord.core.params import Params
from jaxord.gibbs.collapsed.independence import Held
from jaxord.gibbs.collapsed.kernel import Blocked, independence_chunk
from jaxord.gibbs.collapsed.moves import Move, Moving, sweep_chunk
from jaxord.gibbs.collapsed.refit import refit_to_draws, refit_to_proposals
from jaxord.gibbs.collapsed.subsampling import plan_subsample
from jaxord.gibbs.collapsed.tuning import TUNING
from jaxord.gibbs.state import Info, State
from jaxord.inference.chains import Chunk, Pace, Plan, Progress, run_chunks
from jaxord.inference.mixed.posterior import has_few_groups
from jaxord.inference.posterior import Gaussian, Posterior
from jaxord.runtime.compilation import compiled, sized_for
from jaxord.runtime.tracing import branch, namespace, repeat_while, to_device, to_host

_SUBSAMPLED_LENGTH = 500
_PILOT_CHUNKS = 1 << 16
"""Chunk numbers set aside for each phase of warm-up, to keep its random numbers apart."""


class _Round(NamedTuple):
    kernel: Blocked
    held: Held
    number: Any
    steps_needed: Any
    steps_before: Any


def tune_and_sample(key: Array, kernel: Blocked, chains: int, plan: Plan) -> tuple[Params, Info]:
    problem = kernel.problem
    steps = chains * plan.draws * plan.thin
    assert isinstance(kernel.posterior, Posterior)
    subsample = plan_subsample(kernel.posterior, kernel.gaussian.center, steps) if kernel.warp is None else None
    cost, pace = pass_cost(problem), Pace.of(problem, chains, 1, batched=True)
    if subsample is not None:
        pace = pace._replace(length=_SUBSAMPLED_LENGTH)
    pilot_draws = int(np.clip(TUNING.pilot_cost // cost, *TUNING.pilot_draws))
    pilot = Plan(pace.length * -(-pilot_draws // (chains * pace.length)))
    usual, most = TUNING.affordable_steps
    tiny = problem.num_free <= TUNING.tiny_parameters
    affordable = min(max(TUNING.affordable_cost / cost, usual), most) if tiny else usual
    with sized_for(0):
        (pilot_key, hamiltonian_key, sampling_key), held = _start(key, kernel.gaussian, chains)

    def pilot_round(last: _Round) -> _Round:
        def advance(held: Held, chunk: Chunk) -> Any:
            chunk = chunk.after(last.number * _PILOT_CHUNKS)
            held, _, proposals = independence_chunk(
                pilot_key, chunk, last.kernel, subsample, held, _whole(1), pace.length
            )
            return held, tuple(part.swapaxes(0, 1) for part in to_host(proposals))

        held, proposals = run_chunks(advance, last.held, pilot, pace)
        gaussian, share, needed = refit_to_proposals(
            *to_host((last.kernel.gaussian, last.kernel.heavy_share)), *proposals
        )
        tuned = last.kernel._replace(gaussian=gaussian, heavy_share=share)
        return _Round(tuned, held, last.number + 1, needed, last.steps_needed)

    def improving(last: _Round) -> Any:
        progressing = (last.number < TUNING.rounds[0]) | (last.steps_needed < TUNING.progress * last.steps_before)
        return (last.steps_needed > TUNING.enough_steps) & progressing & (last.number < TUNING.rounds[1])

    unknown = np.asarray(np.inf, held.position.dtype)
    last = repeat_while(improving, pilot_round, _Round(kernel, held, 0, unknown, unknown))

    def sample_independently() -> tuple[Params, Info]:
        needed = last.steps_needed.clip(max=affordable)
        margin = 1 + (TUNING.margin - 1) * (needed > TUNING.uneven_steps) * (problem.num_rows <= TUNING.small_rows)
        kernel, sweeps = to_device((last.kernel, plan.thin * _whole(margin * needed)))

        def advance(held: Held, chunk: Chunk) -> Any:
            return independence_chunk(sampling_key, chunk, kernel, subsample, held, sweeps, pace.length)[:2]

        flat, info = run_chunks(advance, last.held, plan, pace)[1]
        return problem.unflatten(flat), info

    # Invalid data gives NaN everywhere; the cheap kernel reports that soonest.
    hopeless = namespace(last.kernel).isnan(to_host(last.kernel.gaussian.root)).any()
    return branch(
        (last.steps_needed <= affordable) | hopeless,
        sample_independently,
        lambda: _sample_by_hamiltonian(hamiltonian_key, last.kernel, _states_at(last.kernel, last.held.position), plan),
    )


@compiled("chains")
def _start(key: Array, gaussian: Gaussian, chains: int) -> tuple[list[Array], Held]:
    first, *keys = jax.random.split(key, 4)
    positions = gaussian.disperse(first, (chains,))
    return keys, Held(positions, jax.numpy.full(chains, np.nan, positions.dtype))


@compiled()
def _states_at(kernel: Blocked, positions: Array) -> State:
    return jax.vmap(lambda position: State.at(kernel.target(), position))(positions)


def tune_and_sample_mixed(key: Array, kernel: Blocked, states: State, plan: Plan) -> tuple[Params, Info]:
    """The effects change between proposals, so here warm-up learns from the chains' draws."""
    # With few groups the thresholds' spread follows the SD, and no fixed proposal covers that funnel.
    if has_few_groups(kernel.problem):
        return _sample_by_hamiltonian(key, kernel, states, plan)
    kernel, states, needed, acceptance = _tune(key, kernel, states, "independence", plan.progress)
    return branch(
        ~(needed > TUNING.mixed_steps) & ~(acceptance < TUNING.mixed_acceptance),
        lambda: _sample(key, kernel, states, "independence", _whole(needed), plan),
        lambda: _sample_by_hamiltonian(key, kernel, states, plan),
    )


def _sample_by_hamiltonian(key: Array, kernel: Blocked, states: State, plan: Plan) -> tuple[Params, Info]:
    cost = 10 * pass_cost(kernel.problem) * len(states.position) * max(plan.draws * plan.thin, 1000)
    with sized_for(cost, loop=True):
        kernel, states, needed, _ = _tune(key, kernel, states, "hamiltonian", plan.progress)
        return _sample(key, kernel, states, "hamiltonian", _whole(needed.clip(max=TUNING.most_hamiltonian_steps)), plan)


def _tune(
    key: Array, kernel: Blocked, states: State, move: Move, progress: Progress | None
) -> tuple[Any, State, Any, Any]:
    """A few windows of draws; also returns the steps needed per draw, and the acceptance rate."""
    problem = kernel.problem
    small = problem.num_rows <= TUNING.small_rows and problem.num_free <= TUNING.small_parameters
    window = TUNING.small_window if small else TUNING.window
    waiting = None if progress is None else lambda _: progress(0.0)
    for number, rate in enumerate(TUNING.learning_rates):
        first = -_PILOT_CHUNKS * (1 + number + len(TUNING.learning_rates) * (move == "hamiltonian"))
        run = _sweeps(
            key,
            first,
            kernel,
            states,
            move,
            _whole(1),
            rate * (move == "hamiltonian"),
            Plan(window, 1, window, waiting),
        )
        (step_size, states), (positions, _, info) = run
        gaussian, needed = refit_to_draws(to_host(kernel.gaussian), positions)
        kernel = kernel._replace(step_size=step_size)
        # The last window measures the kernel as it will be used.
        if rate != TUNING.learning_rates[-1]:
            kernel = kernel._replace(gaussian=to_device(gaussian))
    return kernel, states, needed + small, info.acceptance.mean()


def _sample(key: Array, kernel: Blocked, states: State, move: Move, sweeps: Any, plan: Plan) -> tuple[Params, Info]:
    _, params, info = _sweeps(key, 0, kernel, states, move, plan.thin * sweeps, 0.0, plan)[1]
    return params, info


def _sweeps(
    key: Array, first: int, kernel: Blocked, states: State, move: Move, sweeps: Any, rate: float, plan: Plan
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


def _whole(steps: Any) -> Any:
    xp = namespace(steps)
    return xp.asarray(xp.ceil(steps), np.int32)
