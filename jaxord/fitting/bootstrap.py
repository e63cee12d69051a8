"""Maximum-likelihood refits to reweighted or simulated data, vmapped in batches.

Clusters get random fractional weights (Rubin, 1981; Xu and others, 2020), so no replicate ever lacks a level.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxord.core.coarsening import Coarsening
from jaxord.core.likelihood import row_cuts
from jaxord.core.many_levels import require_few_levels
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.core.simulation import simulate
from jaxord.errors import FitError, InputError, check_count, require_choice, warn
from jaxord.fitting.clusters import count_clusters, degrees_of_freedom, holds_all, outermost_factor, reweighted
from jaxord.fitting.refitting import Settings
from jaxord.fitting.runs import Bootstrapped
from jaxord.frames import ModelFrame
from jaxord.frames.validation.limits import check_output
from jaxord.inference.chains import Progress
from jaxord.runtime.compilation import compiled
from jaxord.runtime.seeds import host_generator
from jaxord.runtime.threads import on_all_cores
from jaxord.runtime.tracing import to_device
from jaxord.runtime.workarounds import UNSHARED_WORK
from jaxord.uncertainty.blocks import Floats
from jaxord.uncertainty.propagation import Resampled

Batches = tuple[Iterator[Callable[[], Array]], float]
"""Calls that each make some refits, and the degrees of freedom of the refits' spread."""

_BATCH_ROWS = 1 << 13
_LEAST_WEIGHT = 1e-4
"""Of a cluster, against a mean of about one. Below it, a level that only one cluster has is lost in rounding."""


def bootstrap(
    frame: ModelFrame,
    estimate: Floats,
    settings: Settings,
    replicates: int,
    method: str | None,
    unit: str | None,
    key: Array,
    progress: Progress | None,
) -> tuple[Resampled, Bootstrapped]:
    check_count("replicates", replicates, 2)
    check_output(replicates * len(estimate), "Ask for fewer replicates.")
    outermost = outermost_factor(frame)
    if method is None:
        method = "resample" if unit or outermost or not frame.groupings else "simulate"
    require_choice("method", method, ("resample", "simulate"))
    frame = _for_refits(frame, estimate)
    if method == "resample":
        unit = unit or outermost
        scheme, (batches, df) = f"reweighting {unit or 'units'}", _reweighted(frame, unit, settings, key, replicates)
    elif unit is None:
        require_few_levels(frame.problem, "A bootstrap by simulation", "Use method='resample'.")
        scheme, (batches, df) = "simulating from the fit", _simulated(frame, estimate, settings, key, replicates)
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
            f"{failed} of {replicates} bootstrap refits failed, most often from separation. "
            "The intervals leave them out, so they may be too narrow; a fit by gibbs needs no such refits."
        )
    return Resampled(np.vstack([estimate, flat])[None], df), Bootstrapped(int(replicates), int(failed), scheme)


def _for_refits(frame: ModelFrame, estimate: Floats) -> ModelFrame:
    """Refits keep their curves in order at the switched rows, as draws do, unless the estimate itself does not."""
    problem = frame.problem.with_order_at(frame.ordered_at)
    if problem.ordered_at is None:
        return frame
    cuts = row_cuts(problem.rows._replace(Z=problem.ordered_at), problem.unflatten(estimate))
    return frame if (np.diff(cuts) > 0).all() else replace(frame, orders_switched_rows=False)


def batch_size(problem: Problem) -> int:
    return max(min(_BATCH_ROWS // problem.num_rows, UNSHARED_WORK // problem.num_free**3, 25), 1)


def _reweighted(frame: ModelFrame, unit: str | None, settings: Settings, key: Array, replicates: int) -> Batches:
    """Only the weights change, so every refit has the same shape."""
    codes: Any
    if unit is None and not frame.groupings:
        problem, count = frame.merged[0], frame.units
        codes, sizes, df = np.arange(problem.num_rows), np.asarray(problem.weights), count - 1 - problem.num_slopes
    elif unit is not None and holds_all(frame, clusters := frame.units_by(unit)[0]):
        problem, codes, sizes = frame.problem, clusters, 1.0 * (np.bincount(clusters, frame.response.weight) > 0)
        count, df = count_clusters(frame, codes), degrees_of_freedom(frame, codes)
    else:
        raise InputError("To resample clusters, every grouping factor must lie within them. Use method='simulate'.")
    if df < 2:
        raise InputError(
            f"{count:,} {f'clusters of {unit}' if unit else 'units'} are too few to resample for this model."
        )

    # With this Dirichlet, the replicates of a mean have its unbiased variance: the sum of squares over count * df.
    concentration = sizes * (df - 1) / count
    problem, rng = to_device(problem.with_order_at(frame.ordered_at).padded()), host_generator(key, "bootstrap")

    def batch() -> Callable[[], Array]:
        drawn = np.maximum(rng.gamma(concentration, size=(batch_size(problem), len(sizes))), _LEAST_WEIGHT * sizes)
        multiples = count * drawn / drawn.sum(1, keepdims=True) / np.where(sizes > 0, sizes, 1)
        padded = np.pad(multiples[:, codes], [(0, 0), (0, problem.num_rows - len(codes))])
        return partial(_refit_reweighted, problem, padded, settings)

    return (batch() for _ in range(0, replicates, batch_size(problem))), df


@compiled("settings")
def _refit_reweighted(problem: Problem, multiples: Any, settings: Settings) -> Array:
    return jax.vmap(lambda multiple: settings.estimate(reweighted(problem, multiple)))(multiples)


def _simulated(frame: ModelFrame, estimate: Floats, settings: Settings, key: Array, replicates: int) -> Batches:
    problem = frame.merged[0].by_unit(lambda reason: InputError(f"A simulation {reason}."))
    problem = problem.with_order_at(frame.ordered_at).padded()
    df = min((degrees_of_freedom(frame, np.asarray(codes)) for codes in frame.problem.rows.codes), default=frame.units)
    numbers = range(0, replicates, batch_size(problem))
    params, coarsening = problem.unflatten(estimate), None
    if problem.rows.highest is not None:
        coarsening = Coarsening.of(problem)
        check_output(problem.num_levels * len(coarsening.chances), "Use method='resample'.")
    return (partial(_refit_simulated, key, n, problem, params, coarsening, settings) for n in numbers), df


@compiled("settings")
def _refit_simulated(
    key: Array, number: int, problem: Problem, params: Params, coarsening: Coarsening | None, settings: Settings
) -> Array:
    def replicate(key: Array) -> Problem:
        y = simulate(key, problem, params)
        return (
            problem.with_rows(y=y) if coarsening is None else coarsening.applied(jax.random.fold_in(key, 2), problem, y)
        )

    keys = jax.random.split(jax.random.fold_in(key, number), batch_size(problem))
    return jax.vmap(lambda key: settings.estimate(replicate(key)))(keys)
