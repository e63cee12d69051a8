"""How much of a long call is done. Its loops say so here, without knowing who is listening."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass
class _Meter:
    report: Callable[[float], object]
    thread: int
    start: float = 0.0
    width: float = 1.0
    """With `start`, the share of the whole call that the innermost running step stands for."""

    def advance(self, share: float) -> None:
        self.report(self.start + self.width * share)


_meter: ContextVar[_Meter | None] = ContextVar("meter", default=None)


@contextmanager
def reporting_to(report: Callable[[float], object] | None) -> Iterator[None]:
    """Calls `report` with the share that is done, as the `tracked` loops inside go on."""
    token = _meter.set(None if report is None else _Meter(report, threading.get_ident()))
    try:
        yield
    finally:
        _meter.reset(token)


def listener() -> Callable[[float], object] | None:
    """What takes the share of the running step that is done. Work in a pool of threads is tracked by its caller."""
    meter = _meter.get()
    return meter.advance if meter is not None and meter.thread == threading.get_ident() else None


def tracked(steps: Iterable[T], count: int | None = None) -> Iterator[T]:
    """The same steps, each an equal share of the running one. `count` is their number, if they have no length."""
    meter = _meter.get()
    if meter is None or listener() is None:
        yield from steps
        return
    start, width = meter.start, meter.width
    meter.width = width / max(len(steps) if isinstance(steps, Sized) else count or 1, 1)
    try:
        for step in steps:
            yield step
            meter.advance(1.0)
            meter.start += meter.width
    finally:
        meter.start, meter.width = start, width
