"""Keeps BLAS to one thread while matrices are small.

Its idle threads spin for a tenth of a second after each call, on the cores that XLA and the chains need.
"""

import contextlib
import functools
import threading
from collections.abc import Iterator

import scipy.linalg  # noqa: F401  (loads the BLAS that JAX calls too)
from threadpoolctl import ThreadpoolController

_LARGE = 500
_libraries = functools.cache(ThreadpoolController)
_limited = threading.Lock()


@contextlib.contextmanager
def blas_for(size: int) -> Iterator[None]:
    """For work on matrices with up to `size` columns. The limit is the whole process's, so one caller owns it."""
    if size > _LARGE or not _limited.acquire(blocking=False):
        yield
        return
    try:
        with _libraries().limit(limits=1, user_api="blas"):
            yield
    finally:
        _limited.release()
