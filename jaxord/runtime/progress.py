"""How much of a long call is done. Its loops say so here, without knowing who is listening."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass
class _Meter:
    """In shares of the whole call: what is done, and the width and the end of the innermost running step."""

    report: Callable[[float], object]
    thread: int
    done: float = 0.0
    width: float = 1.0
    end: float = 1.0

    def advance(self, share: float) -> None:
        self.report(min(self.done + self.width * share, self.end))


_meter: ContextVar[_Meter | None] = ContextVar("meter", default=None)


@contextmanager
def reporting_to(report: Callable[[float], object] | None) -> Iterator[None]:
    """Calls `report` with the share that is done, as the steps inside go on."""
    token = _meter.set(None if report is None else _Meter(report, threading.get_ident()))
    try:
        yield
    finally:
        _meter.reset(token)


def listener() -> Callable[[float], object] | None:
    """What takes the share of the running step that is done."""
    return None if (meter := _own_meter()) is None else meter.advance


@contextmanager
def step(share: float) -> Iterator[None]:
    """The work inside is this share of the running step. A quick side pass has none."""
    if (meter := _own_meter()) is None:
        yield
        return
    outer = meter.width, meter.end
    meter.width *= share
    meter.end = min(meter.done + meter.width, meter.end)
    try:
        yield
    finally:
        meter.done = meter.end
        meter.width, meter.end = outer
    meter.advance(0.0)


def tracked[T](items: Iterable[T], count: int = 1) -> Iterator[T]:
    """The same items, each an equal step. `count` is their number, if they have no length."""
    count = len(items) if isinstance(items, Sized) else count
    for item in items:
        with step(1 / count):
            yield item


def _own_meter() -> _Meter | None:
    """Work in a pool of threads is tracked by its caller."""
    meter = _meter.get()
    return meter if meter is not None and meter.thread == threading.get_ident() else None
