"""What every kernel carries from step to step, and what it reports."""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.core.regression import checked_params
from jaxord.errors import InputError
from jaxord.inference.mixed.warp import Warped
from jaxord.runtime.compilation import compiled
from jaxord.runtime.tracing import is_key


class Target(Protocol):
    def evaluate(self, position: Array, batch: int = 1) -> tuple[Array, Any]:
        """The log density, and what a state keeps beside it."""


class State(NamedTuple):
    """Where a chain of the default kernel stands. Its `params` are in the user's units.

    Attributes:
        point: the parameters in the user's units; in a mixed model, a `Point` that holds them.
        position: the same, in the posterior's unconstrained coordinates.
        log_density: of the posterior there, less a constant.
    """

    point: Any
    position: Array
    log_density: Array

    @property
    def params(self) -> Params:
        params: Params = self.point if isinstance(self.point, Params) else self.point.params
        return params

    @staticmethod
    def at(target: Target, position: Array, batch: int = 1) -> "State":
        log_density, point = target.evaluate(position, batch)
        return State(point, position, log_density)

    @staticmethod
    def pinned(target: Warped, position: Array, mode: Array, u: Array | float) -> "State":
        """At a warped position, in this mode."""
        position, log_density, point = target.pinned(position, mode, u)
        return State(point, position, log_density)


class Info(NamedTuple):
    """What a Gibbs kernel reports of each draw.

    Attributes:
        acceptance: the mean acceptance probability of the Metropolis steps behind a draw.
        failures: the share of those steps that met a NaN, so that one never passes for a rejection.
        steps: how many Metropolis steps the draw took.
        gradients: how many gradients of the likelihood it took.
    """

    acceptance: Array
    failures: Array
    steps: Array
    gradients: Array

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


class Continued(NamedTuple):
    """`Info` from a run that was given its `start`, with where it ended.

    Attributes:
        acceptance: as in `Info`.
        failures: as in `Info`.
        steps: as in `Info`.
        gradients: as in `Info`.
        states: the last of each chain, to be the next run's `start`.
    """

    acceptance: Array
    failures: Array
    steps: Array
    gradients: Array
    states: Any


def starting_params(problem: Problem, position: Params | Array) -> Params | None:
    """What `init` was given: parameters to start from, or else None for a key."""
    if is_key(position):
        return None
    if not isinstance(position, Params):
        raise InputError(f"init takes a JAX key, or a core.Params to start from, not {type(position).__name__}.")
    # The kernel's rows are in other units, so only the thresholds themselves can be checked for order.
    return checked_params(problem.with_rows(Z=0 * problem.rows.Z), position)


@compiled("chains")
def start_chains(key: Array, kernel: Any, chains: int) -> tuple[Array, Any]:
    """A key for the run, and each chain's first state."""
    keys = jax.random.split(key, chains + 1)
    return keys[0], jax.vmap(kernel.init)(keys[1:])


def metropolis[T](u: Array, log_ratio: Array, proposed: T, current: T) -> T:
    """Accepts if the uniform draw `u` falls below the ratio. NaN is a rejection."""
    chosen: T = jax.tree.map(lambda new, old: jnp.where(jnp.log(u) < log_ratio, new, old), proposed, current)
    return chosen
