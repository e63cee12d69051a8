"""Maximum-likelihood refits to resampled or simulated data, vmapped in batches."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxord import mle
from jaxord.core.chains import Progress, check_count
from jaxord.core.compilation import compiled
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.core.simulation import simulate
from jaxord.core.threads import on_all_cores
from jaxord.core.tracing import to_device
from jaxord.errors import FitError, InputError, require_choice, warn
from jaxord.frames import ModelFrame
from jaxord.frames.grouping import lies_within
from jaxord.frames.limits import check_output
from jaxord.results.blocks import Floats
from jaxord.results.precision import host_generator
from jaxord.results.uncertainty import Resampled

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
    check_output(replicates * len(estimate), "Ask for fewer replicates.")
    outermost = outermost_factor(frame)
    if method is None:
        method = "resample" if unit or outermost or not frame.groupings else "simulate"
    require_choice("method", method, ("resample", "simulate"))
    if method == "resample":
        unit = unit or outermost
        scheme, batches = f"resampling {unit or 'units'}", _resampled(frame, unit, nodes, key, replicates)
    elif unit is None:
        scheme, batches = "simulating from the fit", _simulated(frame, estimate, nodes, key, replicates)
    else:
        raise InputError("unit is for method='resample'; a simulation draws every factor afresh.")

    done: list[Floats] = []
    for refits in on_all_cores(lambda batch: np.asarray(batch()), batches):
        done.extend(refits)
        if progress is not None:
            progress(min(len(done) / replicates, 1))
    flat = np.array(done[:replicates])
    flat = flat[np.isfinite(flat).all(1)]
    if len(flat) < 2:
        raise FitError(f"{replicates - len(flat)} of {replicates} bootstrap refits failed: the data are too sparse.")
    if (failed := replicates - len(flat)) > 0.05 * replicates:
        warn(
            f"{failed} of {replicates} bootstrap refits failed, most often from an empty level or separation. "
            "The intervals leave them out, so they may be too narrow; a fit by gibbs needs no such refits."
        )
    return Resampled(np.vstack([estimate, flat])[None]), {"replicates": replicates, "failed": failed, "scheme": scheme}


def holds_all(frame: ModelFrame, codes: Any) -> bool:
    """Whether these clusters are independent: no random effect is shared between two of them."""
    return all(lies_within(inner, codes) for inner in frame.problem.rows.codes)


def outermost_factor(frame: ModelFrame) -> str | None:
    factors = zip(frame.groupings, frame.problem.rows.codes, strict=True)
    return next((grouping.name for grouping, codes in factors if holds_all(frame, codes)), None)


def reweighted(problem: Problem, multiple: Array) -> Problem:
    """With each row's cluster counted that many times."""
    # A group drawn twice is two groups with an effect each, not one group of twice the weight.
    return (
        problem.with_rows(copies=multiple) if problem.factors else problem.with_rows(weights=problem.weights * multiple)
    )


def _batch_size(problem: Problem) -> int:
    return min(max(_BATCH_ROWS // problem.num_rows, 1), 25)


def _resampled(
    frame: ModelFrame, unit: str | None, nodes: int, key: Array, replicates: int
) -> Iterator[Callable[[], Array]]:
    """Batches of refits. A resample only reweights the rows, so every refit has the same shape."""
    if unit is None and not frame.groupings:
        problem = frame.merged[0]
        if (problem.weights % 1).any():
            raise InputError("Resampling units needs whole-number weights; name a cluster with `unit`.")
        codes, sizes = np.arange(problem.num_rows).astype(np.int32), np.asarray(problem.weights)
    elif unit is not None and holds_all(frame, clusters := frame.units_by(unit)[0]):
        problem, codes, sizes = frame.problem, clusters, 1.0 * (np.bincount(clusters, frame.response.weight) > 0)
    else:
        raise InputError("To resample clusters, every grouping factor must lie within them. Use method='simulate'.")

    problem, rng = to_device(problem.padded()), host_generator(key, "bootstrap")
    for _ in range(0, replicates, _batch_size(problem)):
        drawn = rng.multinomial(int(sizes.sum()), sizes / sizes.sum(), _batch_size(problem)) / np.maximum(sizes, 1)
        yield partial(
            _refit_reweighted, problem, np.pad(drawn[:, codes], [(0, 0), (0, problem.num_rows - len(codes))]), nodes
        )


@compiled("nodes")
def _refit_reweighted(problem: Problem, multiples: Any, nodes: int) -> Array:
    return jax.vmap(lambda multiple: mle.fit(reweighted(problem, multiple), nodes).params.flatten())(multiples)


def _simulated(
    frame: ModelFrame, estimate: Floats, nodes: int, key: Array, replicates: int
) -> Iterator[Callable[[], Array]]:
    problem = frame.merged[0].by_unit(lambda reason: InputError(f"A simulation {reason}.")).padded()
    for number in range(0, replicates, _batch_size(problem)):
        yield partial(_refit_simulated, key, number, problem, problem.unflatten(estimate), nodes)


@compiled("nodes")
def _refit_simulated(key: Array, number: int, problem: Problem, params: Params, nodes: int) -> Array:
    keys = jax.random.split(jax.random.fold_in(key, number), _batch_size(problem))
    refits = jax.vmap(lambda key: mle.fit(problem.with_rows(y=simulate(key, problem, params)), nodes))(keys)
    return refits.params.flatten()
