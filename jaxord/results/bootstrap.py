"""Maximum-likelihood refits to resampled or simulated data, vmapped in batches."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxord import mle
from jaxord.core.chains import Progress, check_count
from jaxord.core.problem import Params, Problem
from jaxord.core.simulation import simulate
from jaxord.core.tracing import compiled, evolve
from jaxord.errors import FitError, InputError, require_choice, warn
from jaxord.frames import ModelFrame
from jaxord.frames.grouping import lies_within
from jaxord.results.uncertainty import Floats, Resampled

_BATCH_ROWS = 1 << 13


def bootstrap(
    frame: ModelFrame,
    estimate: Floats,
    nodes: int,
    replicates: int,
    method: str | None,
    unit: str | None,
    key: Array,
    progress: Progress | None,
) -> tuple[Resampled, dict[str, Any]]:
    check_count("replicates", replicates, 2)
    outer = [
        each.name
        for each, codes in zip(frame.groupings, frame.problem.rows.codes, strict=True)
        if _holds_all(frame, codes)
    ]
    if method is None:
        method = "resample" if unit or outer or not frame.groupings else "simulate"
    require_choice("method", method, ("resample", "simulate"))
    if method == "simulate":
        if unit is not None:
            raise InputError("unit is for method='resample'; a simulation draws every factor afresh.")
        problem, params = (
            frame.merged[0].by_unit(lambda reason: InputError(f"A simulation {reason}.")).padded(),
            frame.problem.unflatten(estimate),
        )
        described = "simulating from the fit"

        def refit(number: int, size: int) -> Any:
            return _refit_simulated(key, number, problem, params, nodes, size)
    else:
        unit = unit or next(iter(outer), None)
        problem, counts = _resampler(frame, unit, np.random.default_rng(np.asarray(jax.random.key_data(key))))
        described = f"resampling {unit or 'units'}"

        def refit(number: int, size: int) -> Any:
            return _refit_counted(
                problem, np.pad(drawn := counts(size), [(0, 0), (0, problem.num_rows - drawn.shape[1])]), nodes
            )

    size, batches = int(np.clip(_BATCH_ROWS // problem.num_rows, 1, 25)), []
    for number in range(count := -(-replicates // size)):
        batches.append(np.asarray(refit(number, size)))
        if progress is not None:
            progress((number + 1) / count)
    flat = np.concatenate(batches)[:replicates]
    flat = flat[np.isfinite(flat).all(1)]
    if len(flat) < 2:
        raise FitError(f"{replicates - len(flat)} of {replicates} bootstrap refits failed: the data are too sparse.")
    if (failed := replicates - len(flat)) > 0.05 * replicates:
        warn(
            f"{failed} of {replicates} bootstrap refits failed, most often from an empty level or separation. "
            "The intervals leave them out, so they may be too narrow; a fit by gibbs needs no such refits."
        )
    return Resampled(np.vstack([estimate, flat])[None]), {
        "replicates": replicates,
        "failed": failed,
        "scheme": described,
    }


def _holds_all(frame: ModelFrame, codes: Any) -> bool:
    return all(lies_within(inner, codes) for inner in frame.problem.rows.codes)


def _resampler(
    frame: ModelFrame, unit: str | None, rng: np.random.Generator
) -> tuple[Problem, Callable[[int], Floats]]:
    """A problem, and a source of (replicates, rows) counts: of copies of each row's cluster, or of its units."""
    if unit is None and not frame.groupings:
        problem = frame.merged[0]
        if (problem.weights % 1).any():
            raise InputError("Resampling units needs whole-number weights; name a cluster with `unit`.")
        weights = np.asarray(problem.weights)
        return (
            problem.padded(),
            lambda size: rng.multinomial(int(frame.units), weights / frame.units, size) / np.maximum(weights, 1),
        )
    if unit is None or not _holds_all(frame, codes := frame.units_by(unit)[0]):
        raise InputError("To resample clusters, every grouping factor must lie within them. Use method='simulate'.")
    filled = (np.bincount(codes, frame.response.weight) > 0).astype(float)
    count = int(filled.sum())
    return frame.problem.padded(), lambda size: rng.multinomial(count, filled / count, size)[:, codes].astype(float)


@compiled("nodes")
def _refit_counted(problem: Problem, counts: Any, nodes: int) -> Array:
    def refit(count: Array) -> Array:
        rows = (
            problem.rows._replace(copies=count)
            if problem.factors
            else problem.rows._replace(weights=problem.weights * count)
        )
        return mle.fit(evolve(problem, rows=rows), nodes).params.flatten()

    return jax.vmap(refit)(counts)


@compiled("nodes", "size")
def _refit_simulated(key: Array, number: int, problem: Problem, params: Params, nodes: int, size: int) -> Array:
    def refit(key: Array) -> Array:
        return mle.fit(
            evolve(problem, rows=problem.rows._replace(y=simulate(key, problem, params))), nodes
        ).params.flatten()

    return jax.vmap(refit)(jax.random.split(jax.random.fold_in(key, number), size))
