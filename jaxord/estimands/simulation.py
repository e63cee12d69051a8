"""New responses from a fit."""

from typing import Any

import jax
import numpy as np
import pandas as pd
from jax import Array

from jaxord.core.problem import Problem
from jaxord.core.rows import are_whole
from jaxord.core.simulation import with_new_effects
from jaxord.errors import InputError, check_count, require_choice
from jaxord.estimands.averaging import NO_EFFECT, Averaging, with_rule
from jaxord.estimands.predictions import probabilities
from jaxord.frames.data.table import complete_rows, rows_of
from jaxord.frames.grouping import Grouping
from jaxord.frames.validation.limits import check_output
from jaxord.runtime.compilation import compiled
from jaxord.runtime.seeds import host_generator
from jaxord.runtime.tracing import evolve
from jaxord.uncertainty.blocks import Floats, joined, map_blocks
from jaxord.uncertainty.propagation import Draws
from jaxord.uncertainty.tables import crossed_index


def simulate(averaging: Averaging, new: Any, replicates: int, key: Array) -> pd.DataFrame:
    frame, effects = averaging.frame, averaging.effects
    require_choice("For a simulation, effects", effects, ("average", "zero", "fitted"))
    check_count("replicates", replicates, 1)
    data = frame.rows_to_predict(new)
    counted = new is None and frame.problem.weighted and frame.survey is None
    check_output(len(data) * replicates * (len(frame.levels) if counted else 1), "Ask for fewer replicates.")

    weights = whole_weights(frame.row_weights) if counted else None
    problem = frame.at(data, weights, **averaging.random_parts)
    if effects == "average":
        # The groups are new, so their labels need not be the model's. Without labels, each row is a group.
        columns = list(dict.fromkeys(name for each in frame.groupings for name in each.columns))
        data = data.assign(**{name: np.arange(len(data)) for name in columns if name not in data})
        complete_rows(data, columns, "error")
        groupings = [Grouping.build(each.columns, data) for each in frame.groupings]
        factors = tuple(f._replace(size=len(each.cells)) for f, each in zip(problem.factors, groupings, strict=True))
        problem = evolve(problem.with_rows(codes=tuple(each.codes(data) for each in groupings)), factors=factors)
    sets = parameter_sets(averaging, problem, replicates, key)

    def draw(block: Problem, rows: slice) -> Floats:
        probs, rng = (
            sets.propagate(with_rule(probabilities, NO_EFFECT), block),
            host_generator(key, "simulate", rows.start),
        )
        if counted:
            return draw_counts(rng, probs, np.asarray(block.weights))
        return np.asarray(np.where(np.isnan(probs).any(1), -1, _draw_levels(rng, probs)))

    values = joined(map_blocks(draw, problem, replicates * problem.num_levels), problem.num_rows)
    columns_index = pd.RangeIndex(replicates, name="replicate")
    if counted:
        index = crossed_index(data.index, "level", frame.levels)
        return pd.DataFrame(values.reshape(-1, replicates).astype(int), index, columns_index)
    if (crossing := (values < 0).any(1)).any():
        raise InputError(f"The nonparallel curves cross in {rows_of(data, crossing)}, so there is nothing to draw.")
    return pd.DataFrame(pd.Index(frame.levels).to_numpy()[values], data.index, columns_index)


def whole_weights(weights: Floats) -> Floats:
    if not are_whole(weights):
        raise InputError("A simulation draws one response per unit, so the weights must be whole numbers.")
    return weights


def parameter_sets(averaging: Averaging, problem: Problem, count: int, key: Array) -> Draws:
    """One for each replicate, with new random effects if they are to be averaged over."""
    check_output(count * averaging.uncertainty.flat.shape[-1], "Ask for fewer replicates.")
    points = averaging.uncertainty.for_simulation(count)
    if averaging.effects == "average":
        check_output(count * problem.num_effects, "Ask for fewer replicates.")
        no_rows = evolve(problem, rows=jax.tree.map(lambda a: a[:0], problem.rows))
        points = np.asarray(_add_effects(key, no_rows, points))
    return Draws(points[None])


@compiled()
def _add_effects(key: Array, problem: Problem, points: Any) -> Array:
    keys = jax.random.split(key, len(points))
    return jax.vmap(with_new_effects, (0, None, 0))(keys, problem, problem.unflatten(points)).flatten(effects=True)


def draw_counts(rng: np.random.Generator, probs: Floats, weights: Floats) -> Floats:
    """From (rows, levels, replicates) probabilities to counts of that shape."""
    if weights.max() <= 1:
        return np.where(
            _draw_levels(rng, probs)[:, None] == np.arange(probs.shape[1])[:, None], weights[:, None, None], 0
        )
    probs = np.nan_to_num(probs, nan=1).clip(0)  # curves may cross in a row without weight
    shares = np.moveaxis(probs / probs.sum(1, keepdims=True), 1, 2)
    return np.moveaxis(rng.multinomial(weights.astype(np.int64)[:, None], shares), 2, 1).astype(float)


def _draw_levels(rng: np.random.Generator, probs: Floats) -> Any:
    return (probs[:, :-1].cumsum(1) < rng.random(probs[:, :1].shape)).sum(1)
