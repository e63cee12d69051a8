"""A last, close look at the log determinant of the effects' precision.

Its derivative in a group's prior precision is that group's covariance. And where the climb estimated it from one batch
of probes, many more batches correct the result, and their spread measures the error that is left.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.covariance import Effects
from jaxord.inference.mixed.by_group import total_of
from jaxord.inference.mixed.precision import Precision
from jaxord.inference.mixed.precision.interface import unit_blocks
from jaxord.mle.objective import Objective

BATCHES = 16


class Probed(NamedTuple):
    """The determinant's part of the log-likelihood, by each batch of probes. The climb used the first."""

    values: Array
    gradients: Array

    def correction(self, directions: Array) -> tuple[Array, Array, Array]:
        """Newton's step to the maximum by all batches; the change in the log-likelihood; and the errors of both.

        `directions` are rows, each one standard error long.
        """
        steps = self.gradients @ directions.T
        step = steps.mean(0) - steps[0]
        errors = jnp.sqrt(jnp.stack([steps.var(0, ddof=1).sum(), self.values.var(ddof=1)]) / len(steps))
        return step @ directions, self.values.mean() - self.values[0] + step @ step / 2, errors


def examine(objective: Objective, optimum: Array, curvature: Array) -> tuple[Effects, Probed | None]:
    """Each group's covariance given the parameters, from the rows' curvatures at the modes."""
    problem = objective.problem
    if len(problem.factors) == 1:
        cov_root = Precision.of(problem, objective.unpack(optimum)[1], curvature).cov_root
        return (cov_root @ cov_root.mT,), None

    def log_volume(free: Array, prior: Effects, batch: Any) -> Array:
        precision = Precision.of(problem, objective.unpack(free)[1], curvature, prior=prior)
        return total_of(problem, precision.log_volumes(problem, batch))

    def add(total: Effects, batch: Array) -> tuple[Effects, tuple[Array, Array]]:
        value, (gradient, slopes) = jax.value_and_grad(log_volume, (0, 1))(optimum, unit_blocks(problem), batch)
        return tuple(part - (own + own.mT) / count for part, own in zip(total, slopes, strict=True)), (value, gradient)

    count = BATCHES if problem.solver == "iterative" else 1
    covariances, by_batch = jax.lax.scan(add, jax.tree.map(jnp.zeros_like, unit_blocks(problem)), jnp.arange(count))
    return covariances, Probed(*jax.lax.stop_gradient(by_batch)) if count > 1 else None
