"""The groups of an ArviZ `DataTree` that take more than the draws: replicated responses, and the prior."""

from typing import Any

import pandas as pd
from jax import Array

from jaxord.checks.sensitivity import log_priors
from jaxord.core.many_levels import MAX_DENSE_LEVELS
from jaxord.core.priors import Flat
from jaxord.core.rows import are_whole
from jaxord.errors import InputError
from jaxord.estimands.averaging import Averaging
from jaxord.estimands.simulation import simulate
from jaxord.fitting.preparation import prepare
from jaxord.fitting.sampling import sample
from jaxord.frames import ModelFrame
from jaxord.frames.validation.limits import check_output
from jaxord.report.inference_data import add_by_draw, add_by_unit, to_data_tree, units_of
from jaxord.uncertainty.propagation import Draws


def add_predictive(tree: Any, group: str, frame: ModelFrame, draws: Draws, key: Array) -> None:
    """A level's code for each unit at each draw, given that draw's random effects; and the observed ones to match."""
    if frame.response.highest is not None:
        raise InputError("ArviZ sets replicates beside observed levels, and some units have only a range of them.")
    if not are_whole(frame.response.weight):
        raise InputError("predictive=True draws one response for each unit, so the weights must be whole numbers.")
    check_output(len(draws.points) * int(frame.response.weight.sum()), "fit.goodness_of_fit() needs no such array.")
    units = units_of(frame)
    rows = frame.data.iloc[frame.response.row[units]]
    levels = simulate(Averaging.of(frame, draws, "fitted"), rows, len(draws.points), key).to_numpy()
    codes = pd.Index(frame.levels).get_indexer(levels.ravel()).reshape(levels.shape)
    add_by_unit(tree, f"{group}_predictive", frame, draws, codes)
    replicate = tree[f"{group}_predictive"].to_dataset().isel(chain=0, draw=0, drop=True)
    tree["observed_data"] = replicate.copy(data={"y": frame.response.code[units]})


def add_log_prior(tree: Any, frame: ModelFrame, draws: Draws) -> None:
    add_by_draw(tree, "log_prior", log_priors(prepare(frame, for_priors=True, spare_groups=False).problem, draws))


def add_prior(tree: Any, frame: ModelFrame, shape: tuple[int, ...], key: Array) -> Draws | None:
    """Draws of the prior, of this shape, where there can be any. Otherwise the tree's attribute says why not."""
    if any(isinstance(prior, Flat) for prior in frame.spec.priors.values()):
        tree.attrs["prior"] = "left out: a flat prior has no draws"
        return None
    if frame.problem.num_levels > MAX_DENSE_LEVELS:
        tree.attrs["prior"] = f"left out: it is sampled for up to {MAX_DENSE_LEVELS:,} levels"
        return None
    draws, _ = sample(frame, "prior", key, shape[1], shape[0], None, {"thin_effects": 1})
    tree["prior"] = to_data_tree(frame, "prior", draws, {})["prior"].to_dataset()
    return draws
