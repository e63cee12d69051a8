"""Double precision for the frame layer, without touching the caller's JAX settings."""

import functools
from collections.abc import Callable

import jax


def in_double_precision[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """The scope is per thread and ends with the call, so results must leave as NumPy arrays."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        with jax.enable_x64(True):
            return function(*args, **kwargs)

    return call
