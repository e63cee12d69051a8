"""The compiled programs that jaxord keeps: the most recently used in memory, and many more on disk.

Each of a program's kernels takes memory maps, and Linux aborts a process at about 65,000 of them. Every program here
has a function of its own, and JAX frees a function's compiled code along with it. The caller's programs are untouched.
"""

import contextlib
import pickle
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jax.experimental.serialize_executable import deserialize_and_load, serialize

from jaxord.runtime import cache
from jaxord.runtime.devices import default_device
from jaxord.runtime.signatures import Signature
from jaxord.runtime.workarounds import link_lapack

MOST_PROGRAMS = 128
MOST_STEPS = 100_000
"""Of all the programs together. A step takes about a seventh of a memory map, and 9 kB."""


class Program(NamedTuple):
    function: Any
    steps: int = 0
    alone: bool = False
    """Whether it must not run beside another such program."""


class _Slot:
    """Threads that want the same program wait for the one that makes it. Different ones are made side by side."""

    def __init__(self) -> None:
        self.lock, self.program = threading.RLock(), Program(None)


_kept: OrderedDict[Signature, _Slot] = OrderedDict()
_lock = threading.Lock()


def kept_program(signature: Signature, make: Callable[[], Program]) -> Program:
    with _lock:
        slot = _kept.get(signature) or _kept.setdefault(signature, _Slot())
        _kept.move_to_end(signature)
    with slot.lock:
        if slot.program.function is None:
            slot.program = make() if signature.effort is None else _through_disk(signature, make)
            _forget_oldest()
        return slot.program


def is_kept(signature: Signature) -> bool:
    if signature in _kept:
        return True
    return cache.folder() is not None and (name := signature.name()) is not None and cache.holds(name)


def forget_all() -> None:
    """Those in memory. `jax.clear_caches` does not reach them."""
    with _lock:
        _kept.clear()


def _forget_oldest() -> None:
    with _lock:
        while len(_kept) > MOST_PROGRAMS or (
            len(_kept) > 1 and sum(slot.program.steps for slot in _kept.values()) > MOST_STEPS
        ):
            _kept.popitem(last=False)


def _through_disk(signature: Signature, make: Callable[[], Program]) -> Program:
    """Whatever JAX raises as it saves or loads a program only means that the program is compiled."""
    if cache.folder() is None or (name := signature.name()) is None:
        return make()

    def make_and_save() -> Program:
        program = make()
        if cache.is_writable():
            with contextlib.suppress(Exception):
                cache.write(name, pickle.dumps(program._replace(function=serialize(program.function))))
        return program

    if (contents := cache.read(name)) is not None:
        with contextlib.suppress(Exception):
            loaded = _load(contents)
            return loaded._replace(function=_OnTrial(loaded.function, make_and_save))
    return make_and_save()


def _load(contents: bytes) -> Program:
    saved: Program = pickle.loads(contents)
    code, inputs, outputs = saved.function
    link_lapack(device := default_device())
    return saved._replace(function=deserialize_and_load(code, inputs, outputs, device.client, [device]))


class _OnTrial:
    """A loaded program, which is compiled afresh if its first run fails. Only then does XLA notice a missing kernel."""

    def __init__(self, loaded: Callable[..., Any], remake: Callable[[], Program]) -> None:
        self.function = loaded
        self.remake: Callable[[], Program] | None = remake

    def __call__(self, arguments: dict[str, Any]) -> Any:
        if (remake := self.remake) is None:
            return self.function(arguments)
        try:
            result = jax.block_until_ready(self.function(arguments))
        except Exception:
            self.function = remake().function
            result = self.function(arguments)
        self.remake = None  # it holds the first call's data
        return result
