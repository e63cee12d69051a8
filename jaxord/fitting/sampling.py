"""Runs a sampler and checks its draws."""

from collections.abc import Callable
from typing import Any

import numpy as np
from jax import Array
from jax.sharding import Mesh

from jaxord import gibbs
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.errors import check_count
from jaxord.fitting.estimability import check_range
from jaxord.fitting.preparation import Prepared, prepare
from jaxord.fitting.rooms import room_to_sample
from jaxord.fitting.runs import Sampled
from jaxord.frames import ModelFrame
from jaxord.frames.validation.limits import check_output
from jaxord.gibbs.prior import run_prior
from jaxord.report.progress import progress_bar
from jaxord.runtime.rehearsal import rehearse
from jaxord.runtime.tracing import to_host
from jaxord.uncertainty.diagnostics import check_run
from jaxord.uncertainty.moments import RunningMoments
from jaxord.uncertainty.propagation import Draws, draws_of, flat_effects

_MOST_EFFECT_VALUES, _LEAST_EFFECT_DRAWS = 50_000_000, 100


def check_size(problem: Problem, draws: int, chains: int, thin_effects: int | None = None) -> int:
    """Returns `thin_effects`, which by default keeps the random effects to about 400 MB."""
    check_count("draws", draws, 1)
    check_count("chains", chains, 1)
    if thin_effects is None:
        wanted = -(-draws * chains * problem.num_effects // _MOST_EFFECT_VALUES)
        thin_effects = max(min(wanted, draws * chains // _LEAST_EFFECT_DRAWS), 1)
    check_count("thin_effects", thin_effects, 1)
    values = chains * (draws * problem.num_params + -(-draws // thin_effects) * problem.num_effects)
    check_output(values, "Draw fewer, or raise `thin_effects`." if problem.factors else "Draw fewer.")
    return thin_effects


def sample(
    frame: ModelFrame,
    method: str,
    key: Array,
    draws: int,
    chains: int,
    progress: bool | None,
    options: dict[str, Any],
    mesh: Mesh | None = None,
) -> tuple[Draws, Sampled]:
    options = options | {"thin_effects": check_size(frame.problem, draws, chains, options.get("thin_effects"))}
    check_count("thin", thin := options.get("thin", 1), 1)
    room = room_to_sample(frame.merged[0], chains * draws * thin) if method == "gibbs" else None
    # The conjugate step for an SD counts the groups, spare ones too.
    prepared = prepare(frame, room, for_priors=True, spare_groups=method != "albert-chib", mesh=mesh)
    result, run = draw(prepared, method, key, draws, chains, progress, options)
    flat = result.head(len(frame.names)).flat
    check_range(frame, flat)
    check_run(frame.names, method, flat, run.stats)
    return result, run


def draw(
    prepared: Prepared, method: str, key: Array, draws: int, chains: int, progress: bool | None, options: dict[str, Any]
) -> tuple[Draws, Sampled]:
    if method == "gibbs" and prepared.problem.mesh is None:
        rehearse(lambda: gibbs.run(key, gibbs.blocked(prepared.problem), draws, chains, **options))
    run, target = _sampler(prepared.problem, method)
    moments = RunningMoments()

    def watch(params: Params) -> None:
        moments.add(np.concatenate(flat_effects(prepared.by_group(params.effects, -2))))

    thins = options["thin_effects"] > 1 and prepared.problem.factors
    with progress_bar(method, progress) as report:
        params, info = to_host(
            run(key, target, draws, chains, progress=report, watch=watch if thins else None, **options)
        )
    sample = draws_of(prepared.own_params(params), options["thin_effects"], moments.result())
    return sample, Sampled(method, info._asdict())


def _sampler(problem: Problem, method: str) -> tuple[Callable[..., Any], Any]:
    if method == "nuts":
        from jaxord import nuts  # NumPyro is slow to import

        return nuts.run, problem
    if method == "albert-chib":
        return gibbs.run, gibbs.albert_chib(problem)
    return (run_prior, problem) if method == "prior" else (gibbs.run, gibbs.blocked(problem))
