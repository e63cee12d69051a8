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
from jaxord.gibbs.collapsed.subsampling import Subsample, plan_subsample
from jaxord.gibbs.collapsed.tuning import TUNING
from jaxord.gibbs.state import Info
from jaxord.inference.chains import PHASE_CHUNKS, Chunk, Pace, Plan, kept, run_chunks, whole_steps
from jaxord.inference.posterior import Gaussian, Posterior
from jaxord.runtime.compilation import compiled, sized_for
from jaxord.runtime.tracing import branch, namespace, repeat_while, to_device, to_host

_SUBSAMPLED_LENGTH = 500


class _Round(NamedTuple):
    kernel: Blocked
    held: Held
    number: Any
    steps_needed: Any
    steps_before: Any


class Batches(NamedTuple):
    """How a run is cut into batches. Warm-up and sampling share it, and so one program."""

    subsample: Subsample | None
    pace: Pace
    cost: float
    """Of the whole run."""

    @staticmethod
    def of(kernel: Blocked, chains: int, plan: Plan, may_subsample: bool = True) -> "Batches":
        steps, subsample = chains * plan.draws * plan.thin, None
        if may_subsample and isinstance(kernel.posterior, Posterior) and kernel.warp is None:
            subsample = plan_subsample(kernel.posterior, kernel.gaussian.center, steps)
        pace = Pace.of(kernel.problem, chains, 1, batched=True)
        pace = pace if subsample is None else pace._replace(length=_SUBSAMPLED_LENGTH)
        return Batches(subsample, pace, steps * pass_cost(kernel.problem))

    def chunk(self, key: Array, chunk: Chunk, kernel: Blocked, held: Held, sweeps: Array) -> Any:
        with sized_for(self.cost, loop=True):
            return independence_chunk(key, chunk, kernel, self.subsample, held, sweeps, self.pace.length)

    def sample(self, key: Array, kernel: Blocked, start: Held, steps: Any, plan: Plan) -> tuple[Held, Params, Info]:
        """Also returns where the chains end."""
        kernel, sweeps = to_device((kernel, plan.thin * whole_steps(steps)))

        def advance(held: Held, chunk: Chunk) -> Any:
            return self.chunk(key, chunk, kernel, held, sweeps)[:2]

        end, (flat, info) = run_chunks(advance, start, plan, self.pace)
        return end, kept(kernel.problem.unflatten(flat), 0, plan.draws, plan), info


def tune_in_batches[T](
    key: Array,
    kernel: Blocked,
    chains: int,
    batches: Batches,
    then: Callable[[Array, Blocked, Held, Any], T],
    otherwise: Callable[[Array, Blocked, Array], T],
) -> T:
    """Goes on with a key and the tuned kernel: to `then`, with where the chains stand and the steps for a draw.

    If proposals need too many steps, it goes on to `otherwise` instead, with the chains' positions.
    """
    problem = kernel.problem
    cost, pace = pass_cost(problem), batches.pace
    pilot_draws = int(np.clip(TUNING.pilot_cost // cost, *TUNING.pilot_draws))
    pilot = Plan(pace.length * -(-pilot_draws // (chains * pace.length)))
    usual, most = TUNING.affordable_steps
    tiny = problem.num_free + problem.num_effects <= TUNING.tiny_parameters
    affordable = min(max(TUNING.affordable_cost / cost, usual), most) if tiny else usual
    with sized_for(0):
        (pilot_key, other_key, sampling_key), held = _start(key, kernel.gaussian, chains)

    def pilot_round(last: _Round) -> _Round:
        def advance(held: Held, chunk: Chunk) -> Any:
            chunk = chunk.after(last.number * PHASE_CHUNKS)
            held, _, proposals = batches.chunk(pilot_key, chunk, last.kernel, held, whole_steps(1))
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

    def independently() -> T:
        needed = last.steps_needed.clip(max=affordable)
        margin = 1 + (TUNING.margin - 1) * (needed > TUNING.uneven_steps) * (problem.num_rows <= TUNING.small_rows)
        return then(sampling_key, last.kernel, last.held, margin * needed)

    # Invalid data gives NaN everywhere; the cheap kernel reports that soonest.
    hopeless = namespace(last.kernel).isnan(to_host(last.kernel.gaussian.root)).any()
    return branch(
        (last.steps_needed <= affordable) | hopeless,
        independently,
        lambda: otherwise(other_key, last.kernel, last.held.position),
    )


@compiled("chains")
def _start(key: Array, gaussian: Gaussian, chains: int) -> tuple[list[Array], Held]:
    first, *keys = jax.random.split(key, 4)
    positions = gaussian.disperse(first, (chains,))
    return keys, Held(positions, jax.numpy.full(chains, np.nan, positions.dtype))
