"""The latent values behind the observations, drawn after the fit from their exact conditional."""

from typing import Any

import jax
import numpy as np
import pandas as pd
from jax import Array

from jaxord.core.latent import draw_latent
from jaxord.core.likelihood import effects_by_cut
from jaxord.core.problem import Problem
from jaxord.frames import ModelFrame
from jaxord.frames.validation.limits import check_output
from jaxord.runtime.compilation import compiled
from jaxord.uncertainty.blocks import Floats, joined, map_blocks, needed_for
from jaxord.uncertainty.propagation import Asymptotic, Draws, Uncertainty
from jaxord.uncertainty.tables import as_table, crossed_index

_DRAWS_AT_AN_ESTIMATE = 2000


def latent(frame: ModelFrame, uncertainty: Uncertainty, key: Array, raw: bool, prob: float) -> pd.DataFrame:
    draws = uncertainty.joint
    if isinstance(draws, Asymptotic):
        draws = Draws(np.tile(draws.flat, (1, _DRAWS_AT_AN_ESTIMATE, 1)))
    stages = 1 if frame.problem.ordered else len(frame.cutpoints)
    check_output(frame.problem.num_rows * stages * (len(draws.points) if raw else 4), "Leave `raw` out, or draw fewer.")
    # Identical observations have one distribution, but raw draws must be independent.
    problem, which = (frame.problem, slice(None)) if raw else frame.merged

    def of_block(block: Problem, rows: slice) -> Floats:
        values = np.asarray(_draw(key, rows.start, *needed_for(block, draws.resident)))
        return values if raw else draws.summarize(values, "identity", prob)

    values = joined(map_blocks(of_block, problem, len(draws.points) * len(frame.cutpoints)), problem.num_rows)[which]

    index, reached = frame.observations, np.ones(len(values), bool)
    if frame.problem.family == "sequential":
        index = crossed_index(index, "cutpoint", frame.cutpoints)
        reached = (np.arange(len(frame.cutpoints)) <= frame.response.code[:, None]).ravel()
    values, index = values.reshape(len(index), -1)[reached], index[reached]
    if not raw:
        return as_table(values, index)
    return pd.DataFrame(values.T, draw_index(draws), index)


def draw_index(draws: Draws) -> pd.MultiIndex:
    return pd.MultiIndex.from_product(map(range, draws.flat.shape[:2]), names=["chain", "draw"])


@compiled()
def _draw(key: Array, number: int, problem: Problem, points: Any) -> Array:
    keys = jax.random.split(jax.random.fold_in(key, number), len(points))

    def draw(key: Array, flat: Array) -> Array:
        params = problem.unflatten(flat)
        values = draw_latent(key, problem, params)
        # A stage's own effects belong to its latent value, which then faces the plain threshold.
        return (
            values + problem.rows.Z @ effects_by_cut(problem.rows, params) if problem.family == "sequential" else values
        )

    return jax.vmap(draw, out_axes=-1)(keys, points)
