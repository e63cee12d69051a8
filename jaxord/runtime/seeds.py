"""From a user's seed to random numbers, in JAX and in NumPy."""

from typing import Any

import jax
import numpy as np

from jaxord.errors import InputError
from jaxord.runtime.tracing import is_key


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
