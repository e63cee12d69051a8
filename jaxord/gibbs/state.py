"""What every kernel carries from step to step, and what it reports."""

from typing import Any, NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.params import Params

T = TypeVar("T")


class Target(Protocol):
    def evaluate(self, position: Array, batch: int = 1) -> tuple[Array, Any]:
        """The log density, and what a state keeps beside it."""


class State(NamedTuple):
    point: Any
    """The parameters in the user's units; in a mixed model, a `Point` that holds them."""
    position: Array
    """The same, in the posterior's unconstrained coordinates."""
    log_density: Array

    @property
    def params(self) -> Params:
        params: Params = self.point if isinstance(self.point, Params) else self.point.params
        return params

    @staticmethod
    def at(target: Target, position: Array, batch: int = 1) -> "State":
        log_density, point = target.evaluate(position, batch)
        return State(point, position, log_density)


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
