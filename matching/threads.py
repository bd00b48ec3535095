"""One batch on each core, for work that releases the GIL and that a pipeline cannot split, such as all the ads."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_limits

Batch = TypeVar("Batch")
Result = TypeVar("Result")
THREADS = min(os.cpu_count() or 1, 4)  # each holds a batch
_POOL = ThreadPoolExecutor(THREADS)  # one for good: the allocator keeps what each new thread has once used
_ALL_CORES = threading.Lock()


def on_all_cores(work: Callable[[Batch], Result], batches: Iterable[Batch]) -> list[Result]:
    if len(every := list(batches)) < 2:
        return list(map(work, every))
    # The limit on BLAS's own threads holds for the whole process, so only one caller at a time may set it.
    with _ALL_CORES, threadpool_limits(1, "blas"):
        return list(_POOL.map(work, every))
