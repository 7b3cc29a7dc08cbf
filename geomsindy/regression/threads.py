"""Use the cores for whole blocks of work, and keep BLAS from splitting small products."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# Each thread holds a block of the library, and memory traffic limits the gain beyond this.
_MOST_THREADS = 8
_BLAS_OWNER = threading.Lock()


def thread_count() -> int:
    """How many threads `map_threads` uses."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MOST_THREADS)


def map_threads(function: Callable[[Item], Outcome], items: Sequence[Item]) -> Iterator[Outcome]:
    """Yield ``function(item)`` in order. `function` must release the GIL to gain from it."""
    if len(items) == 1:
        yield function(items[0])
        return
    pool = ThreadPoolExecutor(thread_count())
    try:
        yield from pool.map(function, items)
    finally:
        pool.shutdown(cancel_futures=True)


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  # Brings its own BLAS, which must be loaded before it can be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. Its own threads cost more than they save on the narrow matrices of a fit."""
    # The limit is global, so of several concurrent fits only the first may set and restore it.
    if not _BLAS_OWNER.acquire(blocking=False):
        yield
        return
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        _BLAS_OWNER.release()
