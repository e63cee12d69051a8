"""Independent pieces of work on all cores. NumPy and compiled JAX code both release the interpreter's lock."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import copy_context
from itertools import chain, islice

import jax

from jaxord.runtime.devices import usable_cores
from jaxord.runtime.rehearsal import is_rehearsal

# JAX keeps these per thread, and they change results.
_SETTINGS = ("enable_x64", "default_device", "threefry_partitionable", "default_prng_impl")


def on_all_cores[Item, T](function: Callable[[Item], T], items: Iterable[Item]) -> Iterator[T]:
    """The results in order, under the caller's JAX settings. Items are made only a little ahead of their use."""
    cores = usable_cores()
    remaining = iter(items)
    first = list(islice(remaining, 2))
    if cores == 1 or len(first) < 2 or is_rehearsal():
        yield from map(function, chain(first, remaining))
        return
    work = _with_present_settings(function)
    pool, pending = ThreadPoolExecutor(cores), deque[Future[T]]()
    try:
        for item in chain(first, remaining):
            pending.append(pool.submit(copy_context().run, work, item))
            if len(pending) > 2 * cores:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    finally:
        pool.shutdown(cancel_futures=True)


def in_background[Item](function: Callable[[Item], object], item: Item) -> None:
    """For work that only saves time later, so its errors are dropped."""
    pool = ThreadPoolExecutor(1)
    pool.submit(_with_present_settings(function), item)
    pool.shutdown(wait=False)


def _with_present_settings[Item, T](function: Callable[[Item], T]) -> Callable[[Item], T]:
    settings = {name: getattr(jax.config, f"jax_{name}") for name in _SETTINGS}

    def work(item: Item) -> T:
        with ExitStack() as stack:
            for name, value in settings.items():
                stack.enter_context(getattr(jax, name)(value))
            return function(item)

    return work
