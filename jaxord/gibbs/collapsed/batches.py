"""Samples by batches of independent proposals, which are first measured and refitted for a few rounds."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxord.core.likelihood import pass_cost
from jaxord.core.params import Params
from jaxord.gibbs.collapsed.independence import Held
from jaxord.gibbs.collapsed.kernel import Blocked, independence_chunk
from jaxord.gibbs.collapsed.refit import refit_to_proposals
from jaxord.gibbs.collapsed.subsampling import plan_subsample
from jaxord.gibbs.collapsed.tuning import TUNING
from jaxord.gibbs.state import Info
from jaxord.inference.chains import PHASE_CHUNKS, Chunk, Pace, Plan, kept, run_chunks, whole_steps
from jaxord.inference.posterior import Gaussian, Posterior
from jaxord.runtime.compilation import compiled, sized_for
from jaxord.runtime.tracing import branch, namespace, repeat_while, to_device, to_host

Fallback = Callable[[Array, Blocked, Array], tuple[Params, Info]]
"""Another way to sample: from a key, the tuned kernel and the chains' positions."""
_SUBSAMPLED_LENGTH = 500


class _Round(NamedTuple):
    kernel: Blocked
    held: Held
    number: Any
    steps_needed: Any
    steps_before: Any


def sample_in_batches(key: Array, kernel: Blocked, chains: int, plan: Plan, otherwise: Fallback) -> tuple[Params, Info]:
    """`otherwise` takes over if the proposals need too many steps per draw."""
    problem = kernel.problem
    steps = chains * plan.draws * plan.thin
    subsample = None
    if isinstance(kernel.posterior, Posterior) and kernel.warp is None:
        subsample = plan_subsample(kernel.posterior, kernel.gaussian.center, steps)
    cost, pace = pass_cost(problem), Pace.of(problem, chains, 1, batched=True)
    if subsample is not None:
        pace = pace._replace(length=_SUBSAMPLED_LENGTH)
    pilot_draws = int(np.clip(TUNING.pilot_cost // cost, *TUNING.pilot_draws))
    pilot = Plan(pace.length * -(-pilot_draws // (chains * pace.length)))
    usual, most = TUNING.affordable_steps
    tiny = problem.num_free + problem.num_effects <= TUNING.tiny_parameters
    affordable = min(max(TUNING.affordable_cost / cost, usual), most) if tiny else usual
    with sized_for(0):
        (pilot_key, other_key, sampling_key), held = _start(key, kernel.gaussian, chains)

    def chunk_of(key: Array, chunk: Chunk, kernel: Blocked, held: Held, sweeps: Array) -> Any:
        with sized_for(steps * cost, loop=True):
            return independence_chunk(key, chunk, kernel, subsample, held, sweeps, pace.length)

    def pilot_round(last: _Round) -> _Round:
        def advance(held: Held, chunk: Chunk) -> Any:
            chunk = chunk.after(last.number * PHASE_CHUNKS)
            held, _, proposals = chunk_of(pilot_key, chunk, last.kernel, held, whole_steps(1))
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
        kernel, sweeps = to_device((last.kernel, plan.thin * whole_steps(margin * needed)))

        def advance(held: Held, chunk: Chunk) -> Any:
            return chunk_of(sampling_key, chunk, kernel, held, sweeps)[:2]

        flat, info = run_chunks(advance, last.held, plan, pace)[1]
        return kept(problem.unflatten(flat), 0, plan.draws, plan), info

    # Invalid data gives NaN everywhere; the cheap kernel reports that soonest.
    hopeless = namespace(last.kernel).isnan(to_host(last.kernel.gaussian.root)).any()
    return branch(
        (last.steps_needed <= affordable) | hopeless,
        sample_independently,
        lambda: otherwise(other_key, last.kernel, last.held.position),
    )


@compiled("chains")
def _start(key: Array, gaussian: Gaussian, chains: int) -> tuple[list[Array], Held]:
    first, *keys = jax.random.split(key, 4)
    positions = gaussian.disperse(first, (chains,))
    return keys, Held(positions, jax.numpy.full(chains, np.nan, positions.dtype))
