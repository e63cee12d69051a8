"""K-fold cross-validation. A fold is left out by giving it no weight, so every refit has the same shape."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from jax import Array

from jaxord import mle
from jaxord.checks.scores import Forecasts, scores
from jaxord.core.many_levels import MANY_LEVELS
from jaxord.core.problem import Problem
from jaxord.core.rows import are_whole
from jaxord.core.status import Status
from jaxord.errors import FitError, InputError, check_count
from jaxord.estimands.averaging import Averaging
from jaxord.estimands.measures import level_scores
from jaxord.fitting.bootstrap import batch_size
from jaxord.fitting.preparation import Prepared, prepare
from jaxord.fitting.refitting import Settings
from jaxord.fitting.runs import Maximized, Run
from jaxord.fitting.sampling import check_size, draw
from jaxord.frames import ModelFrame
from jaxord.frames.validation.limits import check_output
from jaxord.runtime.compilation import compiled
from jaxord.runtime.progress import step, tracked
from jaxord.runtime.seeds import host_generator
from jaxord.runtime.threads import on_all_cores
from jaxord.runtime.tracing import to_host
from jaxord.uncertainty.blocks import Floats, Indices
from jaxord.uncertainty.diagnostics import check_run
from jaxord.uncertainty.intervals import standard_quantile, tail_shares
from jaxord.uncertainty.propagation import Draws, Uncertainty

_UNSEEN_UNITS = 0.5


class HeldOut(NamedTuple):
    forecasts: Forecasts
    cluster: Indices | None
    """Of each forecast, if whole groups were left out."""
    is_counted: bool
    """Whether a weight is that many independent units."""


def held_out(
    frame: ModelFrame, fitted: Uncertainty, run: Run, folds: int, unit: str | None, effects: Any, key: Array
) -> HeldOut:
    if len(frame.levels) > MANY_LEVELS:
        raise InputError(f"Cross-validation takes up to {MANY_LEVELS} levels. Bin the response, or score new data.")
    if isinstance(effects, str) and effects == "fitted" and unit is not None:
        raise InputError("A group that is left out has no fitted effect, so effects='fitted' goes without `unit`.")
    Averaging.of(frame, fitted, effects)
    codes = frame.units_by(unit)[0] if unit is not None else frame.survey and frame.survey.cluster
    cluster = None if codes is None else np.asarray(codes, np.intp)
    is_counted = cluster is None and are_whole(frame.response.weight)
    left_out = _deal(frame, folds, cluster, is_counted, host_generator(key, "folds"))
    kept = frame.response.weight - left_out

    is_maximized = isinstance(run, Maximized)
    prepared = prepare(frame, for_priors=not isinstance(run, Maximized) or run.penalized, spare_groups=False)
    weights = np.stack([np.bincount(prepared.rows, each, prepared.problem.num_rows) for each in kept])
    if isinstance(run, Maximized):
        refits = _maximized(prepared, weights, Settings.of(run))
    else:
        refits = _sampled(frame, prepared, weights, fitted.flat.shape[:2], key)
    parts = []
    for fold, refit in enumerate(tracked(refits, folds)):
        with step(0):
            made = Forecasts.of(Averaging.of(frame, refit, effects), frame.data, frame.response, left_out[fold], fold)
        parts.append(_allowing_for_unseen(frame, made, kept[fold]) if is_maximized else made)
    together = Forecasts(*map(np.concatenate, zip(*parts, strict=True)))
    return HeldOut(together, None if cluster is None else cluster[together.observation], is_counted)


def table(frame: ModelFrame, held: HeldOut, prob: float) -> pd.DataFrame:
    """The errors are those of a mean over independent units or groups. They leave out that the folds share data."""
    estimates, moves = scores(held.forecasts, level_scores(frame))
    if held.cluster is not None:
        moves = moves.groupby(held.cluster).sum(skipna=False)
    sizes = held.forecasts.weight if held.is_counted else np.ones(len(moves))
    count = sizes.sum()
    sd = np.sqrt((1 / sizes) @ moves**2 * count / (count - 1))
    lower, upper = (estimates + sd * standard_quantile(share, count - 1) for share in tail_shares(prob))
    return pd.DataFrame({"estimate": estimates, "sd": sd, "lower": lower, "upper": upper}).rename_axis("score")


def _deal(frame: ModelFrame, folds: int, cluster: Any, is_counted: bool, generator: np.random.Generator) -> Floats:
    """(folds, observations): the weight that each fold leaves out.

    Units are dealt out like cards, one level after another, so every fold has its share of each. Groups go whole.
    """
    weight, code = frame.response.weight, frame.response.code
    if cluster is not None:
        used = np.flatnonzero(np.bincount(cluster, weight))
        place, count = np.zeros(cluster.max() + 1, int), len(used)
        place[used] = generator.permutation(count)
        first, sizes = place[cluster], np.ones(len(weight), int)
    else:
        sizes = (weight if is_counted else weight > 0).astype(int)
        order, first = np.lexsort([generator.random(len(weight)), code]), np.zeros(len(weight), int)
        first[order], count = np.cumsum(sizes[order]) - sizes[order], int(sizes.sum())
    check_count("folds", folds, 2, max(count, 2))
    check_output(4 * folds * len(weight), "Use fewer folds.")
    dealt = (sizes + folds - 1 - (np.arange(folds)[:, None] - first) % folds) // folds
    return np.asarray(dealt * (1.0 if is_counted else weight))


def _maximized(prepared: Prepared, weights: Floats, settings: Settings) -> Iterator[Draws]:
    folds = len(weights)
    batches = -(-folds // batch_size(prepared.problem))
    padded = np.resize(weights, (batches, -(-folds // batches), weights.shape[1]))
    results = on_all_cores(lambda batch: to_host(_refit(prepared.problem, batch, settings)), list(padded))
    each_fold = (pair for batch in results for pair in zip(*batch, strict=True))
    for fold, (flat, status) in zip(range(1, folds + 1), each_fold, strict=False):
        if status > Status.BOUNDARY:
            raise FitError(f"Without fold {fold} of {folds} there is no estimate. {Status(int(status)).remedy}")
        yield Draws(flat[None, None])


@compiled("settings")
def _refit(problem: Problem, weights: Any, settings: Settings) -> tuple[Array, Array]:
    def of_fold(own: Array) -> tuple[Array, Array]:
        solution = mle.fit(problem.with_rows(weights=own), settings.nodes, penalized=settings.penalized)
        return solution.params.flatten(effects=True), solution.status

    return jax.vmap(of_fold)(weights)


def _sampled(
    frame: ModelFrame, prepared: Prepared, weights: Floats, shape: tuple[int, ...], key: Array
) -> Iterator[Draws]:
    """By the default sampler, one after another: its warm-up under `vmap` would compile for longer than they run."""
    chains, draws = shape
    options = {"thin_effects": check_size(frame.problem, draws, chains)}
    for fold, own in enumerate(weights):
        without = prepared._replace(problem=prepared.problem.with_rows(weights=own))
        sample, run = draw(without, "gibbs", jax.random.fold_in(key, fold), draws, chains, False, options)
        check_run(frame.names, "gibbs", sample.head(len(frame.names)).flat, run.stats)
        yield sample


def _allowing_for_unseen(frame: ModelFrame, made: Forecasts, kept: Floats) -> Forecasts:
    """Maximum likelihood gives no probability to a level that only the fold has, so it gets that of half a unit."""
    counts = frame.response._replace(weight=kept).counts
    unseen = (counts == 0) & (frame.response.counts > 0)
    share = _UNSEEN_UNITS * unseen / (frame.units * kept.sum() / frame.response.weight.sum())
    return made._replace(probabilities=(made.probabilities + share) / (1 + share.sum()))
