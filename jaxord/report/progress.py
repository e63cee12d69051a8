"""The progress bar of a long call."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from jaxord.inference.chains import Progress
from jaxord.runtime.progress import listener, reporting_to

_QUIET_SECONDS = 4


@contextmanager
def progress_bar(name: str, shown: bool | None) -> Iterator[Progress | None]:
    """A bar that follows the `tracked` loops inside, and the function that moves it.

    By default it appears in a terminal or a notebook, once a call has taken a few seconds.
    A call that is a step of another, as a refit is, moves the other's bar.
    """
    if shown is None and (outer := listener()) is not None:
        yield outer
    elif not _can_write() or not (_is_watched() if shown is None else shown):
        with reporting_to(None):
            yield None
    else:
        from tqdm import tqdm

        layout, delay = "{desc} {percentage:3.0f}% {bar} {elapsed}<{remaining}", 0 if shown else _QUIET_SECONDS
        with (
            tqdm(total=1.0, desc=name, bar_format=layout, delay=delay, leave=False, miniters=0) as bar,
            reporting_to(lambda done: bar.update(done - bar.n)),
        ):
            yield listener()


def shows_progress[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Runs it under the default bar, which takes its name."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        with progress_bar(function.__name__, None):
            return function(*args, **kwargs)

    return call


def _can_write() -> bool:
    """A windowed program or a service has no standard error, or a closed one."""
    return sys.stderr is not None and not getattr(sys.stderr, "closed", False)


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())
