"""The progress bar of a long run."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from jaxord.inference.chains import Progress


@contextmanager
def progress_bar(method: str, shown: bool | None) -> Iterator[Progress | None]:
    """By default it appears in a terminal or a notebook, once a run has taken a few seconds."""
    if not _can_write() or not (_is_watched() if shown is None else shown):
        yield None
        return
    from tqdm import tqdm

    layout = "{desc} {percentage:3.0f}% {bar} {elapsed}<{remaining}"
    with tqdm(total=1.0, desc=method, bar_format=layout, delay=0 if shown else 4, leave=False, miniters=0) as bar:
        yield lambda done: bar.update(done - bar.n)


def _can_write() -> bool:
    """A windowed program or a service has no standard error, or a closed one."""
    return sys.stderr is not None and not getattr(sys.stderr, "closed", False)


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())
