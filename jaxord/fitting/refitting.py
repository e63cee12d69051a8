"""A fit by `mle` made again in the same way: to other weights, or differentiated in them."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord import mle
from jaxord.core.likelihood import newton_cost
from jaxord.core.priors import Priors
from jaxord.core.problem import Problem
from jaxord.fitting.clusters import reweighted
from jaxord.fitting.runs import Maximized
from jaxord.runtime.compilation import compiled, sized_for
from jaxord.runtime.tracing import evolve
from jaxord.uncertainty.blocks import Floats


class Settings(NamedTuple):
    nodes: int
    penalized: bool

    @staticmethod
    def of(run: Maximized) -> "Settings":
        return Settings(run.nodes, run.penalized)

    def estimate(self, problem: Problem) -> Array:
        # Further rows to keep in order are part of the prior, so they count only in a penalised fit.
        problem = problem if self.penalized else evolve(problem, priors=Priors())
        return mle.fit(problem, self.nodes, penalized=self.penalized or problem.ordered_at is not None).params.flatten()


def weight_derivatives(problem: Problem, gradients: Floats, settings: Settings) -> Floats:
    """(rows, quantities): the derivative in each row's weight of quantities with these gradients in the parameters."""
    with sized_for(newton_cost(problem, settings.nodes) / 4):
        return np.asarray(_differentiate_fit(problem, gradients, None, settings, 0)).T


def cluster_derivatives(problem: Problem, codes: Any, settings: Settings) -> Floats:
    """(clusters, parameters): the derivative in the number of times that each cluster counts."""
    problem = problem.padded()
    padded = np.pad(codes, (0, problem.num_rows - len(codes)), mode="edge")
    with sized_for(newton_cost(problem, settings.nodes) / 4):
        every = np.eye(problem.num_params)
        return np.asarray(_differentiate_fit(problem, every, padded, settings, int(codes.max()) + 1)).T


@compiled("settings", "clusters")
def _differentiate_fit(problem: Problem, gradients: Any, codes: Any, settings: Settings, clusters: int) -> Array:
    def estimate(values: Array) -> Array:
        return settings.estimate(reweighted(problem, values[codes]) if clusters else problem.with_rows(weights=values))

    backwards = jax.vjp(estimate, jnp.ones(clusters) if clusters else problem.weights)[1]
    moves: Array = jax.lax.map(backwards, gradients)[0]
    return moves
