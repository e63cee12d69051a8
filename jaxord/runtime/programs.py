"""The compiled programs that jaxord keeps: only the most recently used, up to a total size.

Each of a program's kernels takes memory maps, and Linux aborts a process at about 65,000 of them. Every program here
has a function of its own, and JAX frees a function's compiled code along with it. The caller's programs are untouched.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

MOST_PROGRAMS = 128
MOST_STEPS = 100_000
"""Of all the programs together. A step takes about a seventh of a memory map, and 9 kB."""


class Program(NamedTuple):
    function: Callable[..., Any]
    steps: int


_kept: OrderedDict[Hashable, Program] = OrderedDict()
_lock = threading.RLock()


def kept_program(signature: Hashable, make: Callable[[], Program]) -> Callable[..., Any]:
    with _lock:  # or each thread would trace the same program
        if signature not in _kept:
            _kept[signature] = make()
            while len(_kept) > 1 and (len(_kept) > MOST_PROGRAMS or sum(p.steps for p in _kept.values()) > MOST_STEPS):
                _kept.popitem(last=False)
        _kept.move_to_end(signature)
        return _kept[signature].function
