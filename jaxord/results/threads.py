"""Independent blocks of work on all cores. NumPy and compiled JAX code both release the interpreter's lock."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from itertools import islice
from typing import TypeVar

import jax

Item = TypeVar("Item")
T = TypeVar("T")


def on_all_cores(function: Callable[[Item], T], items: Iterable[Item]) -> Iterator[T]:
    """The results in order, in double precision. Items are made only a little ahead of their use."""
    # The first goes alone, so that the code is compiled once.
    remaining, context = iter(items), copy_context()
    yield from map(function, islice(remaining, 1))

    def work(item: Item) -> T:
        with jax.enable_x64(True):
            return context.copy().run(function, item)

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with ThreadPoolExecutor(cores) as pool:
        while batch := list(islice(remaining, 8 * cores)):
            yield from pool.map(work, batch)
