"""What every kernel carries from step to step, and what it reports."""

from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.posterior import Posterior
from jaxord.core.problem import Params

T = TypeVar("T")


class State(NamedTuple):
    params: Params
    """In the user's units."""
    position: Array
    """The same point in the posterior's unconstrained coordinates."""
    log_density: Array

    @staticmethod
    def at(posterior: Posterior, position: Array, batch: int = 1) -> "State":
        log_density, params = posterior.evaluate(position, batch)
        return State(params, position, log_density)


class Info(NamedTuple):
    acceptance: Array
    """The mean acceptance probability of the Metropolis steps behind a draw."""
    failures: Array
    """The share of those steps that met a NaN, so that one never passes for a rejection."""
    steps: Array
    """How many Metropolis steps the draw took."""
    gradients: Array
    """How many gradients of the likelihood it took."""

    @staticmethod
    def of(log_ratio: Array, gradients: Array | float = 0.0) -> "Info":
        failed = jnp.isnan(log_ratio)
        acceptance = jnp.where(failed, 0, jnp.exp(jnp.minimum(log_ratio, 0)))
        one = jnp.ones_like(acceptance)
        return Info(acceptance, failed * one, one, gradients * one)

    def then(self, later: "Info") -> "Info":
        steps = self.steps + later.steps
        share = later.steps / jnp.maximum(steps, 1)
        return Info(
            self.acceptance + share * (later.acceptance - self.acceptance),
            self.failures + share * (later.failures - self.failures),
            steps,
            self.gradients + later.gradients,
        )


def metropolis(u: Array, log_ratio: Array, proposed: T, current: T) -> T:
    """Accepts if the uniform draw `u` falls below the ratio. NaN is a rejection."""
    chosen: T = jax.tree.map(lambda new, old: jnp.where(jnp.log(u) < log_ratio, new, old), proposed, current)
    return chosen
