"""Compiles a run's programs side by side, although each needs the results of the one before.

In a rehearsal, a call to a new program starts its compilation in the background and returns zeros at once. So the run
goes on to its next program. The real run follows, and finds them under way. A rehearsal never changes a result.
"""

import contextlib
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import jax
import numpy as np

from jaxord.runtime.devices import usable_cores

_rehearsing = ContextVar("rehearsing", default=False)


class _Over(Exception):
    pass


def rehearse(run: Callable[[], object]) -> None:
    if usable_cores() == 1:
        return
    token = _rehearsing.set(True)
    try:
        with contextlib.suppress(_Over):
            run()
    finally:
        _rehearsing.reset(token)


def is_rehearsal() -> bool:
    return _rehearsing.get()


def end_rehearsal() -> None:
    """Call it where the programs to come depend on real results."""
    if is_rehearsal():
        raise _Over


def stand_in(result: jax.ShapeDtypeStruct) -> Any:
    if jax.numpy.issubdtype(result.dtype, jax.dtypes.prng_key):
        words = jax.eval_shape(jax.random.key_data, result)
        return jax.random.wrap_key_data(jax.device_put(np.zeros(words.shape, words.dtype)), dtype=result.dtype)
    return np.zeros(result.shape, result.dtype)
