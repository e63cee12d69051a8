"""How estimates move with the weight of a row or a cluster, and the sandwich errors that follow from that."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from jaxord import mle
from jaxord.core.compilation import compiled, sized_for
from jaxord.core.likelihood import cells_per_row, newton_cost, row_log_probs
from jaxord.core.problem import Problem
from jaxord.errors import InputError, warn
from jaxord.frames import ModelFrame
from jaxord.results.blocks import Floats, by_row
from jaxord.results.bootstrap import holds_all, outermost_factor, reweighted
from jaxord.results.derived import NamedParams, spread_of
from jaxord.results.uncertainty import Asymptotic, Uncertainty

_FEW_CLUSTERS = 20


def of_rows(
    frame: ModelFrame, uncertainty: Uncertainty, stats: Mapping[str, Any], fn: Callable[[NamedParams], Any] | None
) -> pd.DataFrame:
    (problem, which), count, uncertainty = frame.merged, len(frame.names), uncertainty.joint
    source = Asymptotic(uncertainty.flat[:count], np.eye(count)) if isinstance(uncertainty, Asymptotic) else uncertainty
    spread, labels = (source.points[:, :count].T, frame.names) if fn is None else spread_of(frame, source, fn)
    if isinstance(source, Asymptotic):
        values = _pull_back(problem.padded(), spread[:, 1:], None, stats["nodes"], 0).T
    else:
        # A weight multiplies a log-probability, so a posterior mean's derivative in it is a covariance.
        centered = (spread - spread.mean(1, keepdims=True)).T / len(source.points)
        cells = len(source.points) * cells_per_row(problem)
        values = by_row(lambda block: source.spread(row_log_probs, block) @ centered, problem, cells)
    used = frame.response.weight > 0
    return pd.DataFrame(values[which[used]], frame.observations[used], labels)


def sandwich(frame: ModelFrame, nodes: int, cluster: str | None) -> tuple[Floats, str]:
    """A root of the robust covariance, with the factor G / (G - 1) for G clusters; and its description."""
    cluster, every = cluster or outermost_factor(frame), np.eye(len(frame.names))
    if cluster is None and not frame.groupings:
        problem, count = frame.merged[0].padded(), frame.units
        moves = _pull_back(problem, every, None, nodes, 0) * np.sqrt(problem.weights)
    elif cluster is not None and holds_all(frame, codes := frame.units_by(cluster)[0]):
        problem, count = frame.problem.padded(), int(np.count_nonzero(np.bincount(codes, frame.response.weight)))
        padded = np.pad(codes, (0, problem.num_rows - len(codes)), mode="edge")
        moves = _pull_back(problem, every, padded, nodes, int(codes.max()) + 1)
    else:
        raise InputError("Robust errors need independent clusters, so every grouping factor must lie within them.")
    if count < 2:
        raise InputError(f"Robust errors need at least 2 clusters, and there is {count}.")
    if count < _FEW_CLUSTERS:
        warn(f"Robust errors from {count} clusters tend to be too small. A random intercept for them is safer.")
    root = np.transpose(np.linalg.qr(moves.T, mode="r")) * np.sqrt(count / (count - 1))
    return root, f"robust errors from {count:,} {f'clusters of {cluster}' if cluster else 'units'}"


def _pull_back(problem: Problem, gradients: Floats, codes: Any, nodes: int, clusters: int) -> Floats:
    """For each row of `gradients` in the parameters, the gradient in the rows' weights or the clusters' multiples."""
    with sized_for(newton_cost(problem, nodes) / 4):
        return np.asarray(_differentiate_fit(problem, gradients, codes, nodes, clusters))


@compiled("nodes", "clusters")
def _differentiate_fit(problem: Problem, gradients: Any, codes: Any, nodes: int, clusters: int) -> Array:
    def estimate(values: Array) -> Array:
        changed = reweighted(problem, values[codes]) if clusters else problem.with_rows(weights=values)
        return mle.fit(changed, nodes).params.flatten()

    backwards = jax.vjp(estimate, jnp.ones(clusters) if clusters else problem.weights)[1]
    moves: Array = jax.lax.map(backwards, gradients)[0]
    return moves
