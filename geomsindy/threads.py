"""Use the cores for whole blocks of work, and keep BLAS from splitting small products."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any, TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# Each thread holds a block of the library, and memory traffic limits the gain beyond this.
_MOST_THREADS = 8
_WORKER = "geomsindy-worker"
_BLAS_OWNER = threading.Lock()
_PROCESS_LOCKS: dict[tuple[int, str], Any] = {}
# Held while a graph grows or LLVM works. A fork waits for it, so that the child finds neither half done.
COMPILING = threading.RLock()


def process_lock(name: str) -> Any:
    """The lock called `name`. A forked child gets its own, since the thread that holds its parent's is gone."""
    return _PROCESS_LOCKS.setdefault((os.getpid(), name), threading.RLock())


def _after_fork_in_child() -> None:
    COMPILING.release()
    # In Python 3.11 each cached property has a lock, which another thread may have held.
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("geomsindy.")]
    for kind in (value for module in modules for value in vars(module).values() if isinstance(value, type)):
        for attribute in vars(kind).values():
            if isinstance(attribute, cached_property) and "lock" in vars(attribute):
                vars(attribute)["lock"] = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=COMPILING.acquire, after_in_parent=COMPILING.release, after_in_child=_after_fork_in_child
    )


def thread_count() -> int:
    """How many threads `map_threads` uses. Work that it has already shared out is not shared again."""
    if threading.current_thread().name.startswith(_WORKER):
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MOST_THREADS)


@cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """Threads do not survive a fork, so each process has its own pool."""
    return ThreadPoolExecutor(threads, _WORKER)


def map_threads(function: Callable[[Item], Outcome], items: Sequence[Item]) -> Iterator[Outcome]:
    """Yield ``function(item)`` in order. `function` must release the GIL to gain from it."""
    if len(items) == 1 or (threads := thread_count()) == 1:
        yield from map(function, items)
        return
    pending = deque(_pool(os.getpid(), threads).submit(function, item) for item in items)
    try:
        while pending:
            yield pending[0].result()
            pending.popleft()
    finally:
        wait([future for future in pending if not future.cancel()])


@cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  # Brings its own BLAS, which must be loaded before it can be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. Its own threads cost more than they save on the narrow matrices of a fit."""
    libraries = _blas_libraries()
    # The limit is global, so of several concurrent fits only the first may set and restore it.
    if not _BLAS_OWNER.acquire(blocking=False):
        yield
        return
    before = [(library, library.get_num_threads()) for library in libraries]
    try:
        for library in libraries:
            library.set_num_threads(1)
        yield
    finally:
        for library, threads in before:
            library.set_num_threads(threads)
        _BLAS_OWNER.release()
