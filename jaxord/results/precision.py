"""Double precision for the frame layer, without touching the caller's JAX settings."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np

from jaxord.core.tracing import is_key
from jaxord.errors import InputError
from jaxord.results.kinds import checks_kinds

P = ParamSpec("P")
T = TypeVar("T")


def in_double_precision(function: Callable[P, T]) -> Callable[P, T]:
    """The scope is per thread and ends with the call, so results must leave as NumPy arrays."""

    checked = checks_kinds(function)

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        with jax.enable_x64(True):
            return checked(*args, **kwargs)

    return call


def as_key(seed: Any) -> jax.Array:
    if isinstance(seed, int | np.integer) and -(2**63) <= seed < 2**63:
        return jax.random.key(int(seed))
    if is_key(seed):
        key: jax.Array = jax.random.wrap_key_data(jax.numpy.asarray(seed)) if seed.shape else seed
        return key
    raise InputError(f"seed must be a whole number or a JAX key, not {seed!r}.")


def host_generator(key: jax.Array, purpose: str, part: int = 0) -> np.random.Generator:
    """For random numbers that are not worth a compilation.

    The purpose keeps them apart from other streams of the same seed, such as the one that simulated the data.
    Work that is shared among threads takes one generator for each `part`.
    """
    return np.random.default_rng([*np.asarray(jax.random.key_data(key)).tolist(), *purpose.encode(), part])
