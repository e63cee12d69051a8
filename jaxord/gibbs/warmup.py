"""Tunes the default kernel on the posterior itself, then samples with it frozen.

The normal approximation is only the first guess. Independent proposals are measured and refitted
for a few rounds. If they still need too many steps per draw, Hamiltonian steps take over; outside
`jit`, those are compiled only then.
"""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxord.core.chains import Progress, chunk_length, run_chunks
from jaxord.core.likelihood import cells_per_row
from jaxord.core.posterior import Gaussian
from jaxord.core.problem import Params
from jaxord.core.tracing import branch, compiled, namespace, repeat_while, to_host
from jaxord.gibbs.collapsed import Blocked, hamiltonian_chunk, independence_chunk
from jaxord.gibbs.refit import refit_to_draws, refit_to_proposals
from jaxord.gibbs.state import Info

_MAX_ROUNDS = 6
_WINDOW = 100
_LEARNING_RATES = (0.6, 0.3, 0.08)
_MAX_HAMILTONIAN_SWEEPS = 16
_PILOT_CHUNKS = 1 << 10


class _Round(NamedTuple):
    kernel: Blocked
    positions: Array
    number: Any
    steps_needed: Any
    steps_before: Any


def tune_and_sample(
    key: Array, kernel: Blocked, chains: int, draws: int, thin: int, progress: Progress | None
) -> tuple[Params, Info]:
    problem = kernel.posterior.problem
    cost = problem.num_rows * cells_per_row(problem)
    length = chunk_length(problem, chains)
    # Small data can afford long pilots and many steps per draw, and that is where they are needed.
    pilot = length * -(-int(np.clip(2**18 // cost, 500, 4000)) // (chains * length))
    affordable = min(max(2**15 / cost, 4), 32)
    (pilot_key, hamiltonian_key, sampling_key), positions = _start(key, kernel.gaussian, chains)

    def pilot_round(last: _Round) -> _Round:
        def advance(positions: Array, number: Any) -> Any:
            number += last.number * _PILOT_CHUNKS
            positions, _, proposals = independence_chunk(pilot_key, number, last.kernel, positions, _whole(1), length)
            return positions, tuple(part.swapaxes(0, 1) for part in to_host(proposals))

        positions, proposals = run_chunks(advance, last.positions, pilot, length)
        gaussian, share, needed = refit_to_proposals(
            *to_host((last.kernel.gaussian, last.kernel.heavy_share)), *proposals
        )
        tuned = last.kernel._replace(gaussian=gaussian, heavy_share=share)
        return _Round(tuned, positions, last.number + 1, needed, last.steps_needed)

    def improving(last: _Round) -> Any:
        progressing = (last.number < 3) | (last.steps_needed < 0.8 * last.steps_before)
        return (last.steps_needed > 0.8) & progressing & (last.number < _MAX_ROUNDS)

    unknown = np.asarray(np.inf, positions.dtype)
    last = repeat_while(improving, pilot_round, _Round(kernel, positions, 0, unknown, unknown))

    def sample_independently() -> tuple[Params, Info]:
        kernel, sweeps = jax.device_put((last.kernel, thin * _whole(last.steps_needed.clip(max=affordable))))

        def advance(positions: Array, number: Any) -> Any:
            return independence_chunk(sampling_key, number, kernel, positions, sweeps, length)[:2]

        flat, info = run_chunks(advance, last.positions, draws, length, progress)[1]
        return problem.unflatten(flat), info

    # Invalid data gives NaN everywhere; the cheap kernel reports that soonest.
    hopeless = namespace(last.kernel).isnan(to_host(last.kernel.gaussian.root)).any()
    return branch(
        (last.steps_needed <= affordable) | hopeless,
        sample_independently,
        lambda: _sample_hamiltonian(hamiltonian_key, last.kernel, last.positions, draws, thin, progress),
    )


@compiled("chains")
def _start(key: Array, gaussian: Gaussian, chains: int) -> tuple[list[Array], Array]:
    first, *keys = jax.random.split(key, 4)
    return keys, gaussian.disperse(first, (chains,))


def _sample_hamiltonian(
    key: Array, kernel: Blocked, positions: Array, draws: int, thin: int, progress: Progress | None
) -> tuple[Params, Info]:
    length = min(chunk_length(kernel.posterior.problem, 16 * len(positions)), 25)

    def run(window: int, sweeps: Any, rate: float, count: int, keep: str, progress: Progress | None) -> Any:
        def advance(carry: tuple[Array, Array], number: Any) -> Any:
            current, number = kernel._replace(step_size=carry[0]), number + window * _WINDOW
            carry, (trace, info) = hamiltonian_chunk(key, number, current, carry[1], sweeps, rate, length)
            return carry, (getattr(trace, keep), info)

        return run_chunks(advance, (kernel.step_size, positions), count, length, progress)

    for window, rate in enumerate(_LEARNING_RATES):
        waiting = None if progress is None else lambda _: progress(0.0)
        (step_size, positions), (visited, _) = run(window, _whole(1), rate, _WINDOW, "position", waiting)
        gaussian, needed = refit_to_draws(to_host(kernel.gaussian), visited)
        kernel = kernel._replace(step_size=step_size)
        # The last window measures the kernel as it will be used.
        if rate != _LEARNING_RATES[-1]:
            kernel = kernel._replace(gaussian=gaussian)

    sweeps = thin * _whole(needed.clip(max=_MAX_HAMILTONIAN_SWEEPS))
    trace: tuple[Params, Info] = run(len(_LEARNING_RATES), sweeps, 0.0, draws, "params", progress)[1]
    return trace


def _whole(steps: Any) -> Any:
    xp = namespace(steps)
    return xp.asarray(xp.ceil(steps), np.int32)
