"""One batch on each core, for work that releases the GIL and that a pipeline cannot split, such as all the ads."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Batch = TypeVar("Batch")
Result = TypeVar("Result")
THREADS = min(os.cpu_count() or 1, 4)  # each holds a batch
_POOL = ThreadPoolExecutor(THREADS)  # one for good: the allocator keeps what each new thread has once used
_ALL_CORES = threading.Lock()
_AT_WORK: set[int] = set()


@contextmanager
def on_one_core() -> Iterator[None]:
    """For a caller's own threads. While they fill the cores, more threads would only get in their way."""
    _AT_WORK.add(threading.get_ident())
    try:
        yield
    finally:
        _AT_WORK.discard(threading.get_ident())


@cache
def _libraries() -> ThreadpoolController:
    """Finding them takes longer than many a batch. NumPy's BLAS is loaded before any work comes here."""
    return ThreadpoolController()


def on_all_cores(work: Callable[[Batch], Result], batches: Iterable[Batch]) -> list[Result]:
    if len(every := list(batches)) < 2 or len(_AT_WORK) >= THREADS:
        return list(map(work, every))
    # The limit on BLAS's own threads holds for the whole process, so only one caller at a time may set it.
    with _ALL_CORES, _libraries().limit(limits=1, user_api="blas"):
        return list(_POOL.map(work, every))
