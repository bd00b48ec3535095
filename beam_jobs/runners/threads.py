"""The threads of a local run: their progress is shown, and they are brought to a stop when the run fails."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from threadpoolctl import threadpool_limits

from matching.storage.counts import Counts
from matching.threads import on_one_core

MAX_THREADS = 8  # each holds a shard in memory


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MAX_THREADS)


class StepThreads:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._show: Callable[[str], None] | None = None
        self._at_work = self._lines = 0

    @contextmanager
    def running(self, show: Callable[[str], None]) -> Iterator[None]:
        """Lets steps work within the block. It ends only once all have stopped, so none writes to a discarded run."""
        self._show, self._lines, self._pool = show, 0, ThreadPoolExecutor(thread_count())
        try:
            # These threads fill the cores already, and BLAS's own would spin while they wait for one.
            with threadpool_limits(1, "blas"):
                yield
        finally:
            with self._changed:
                self._show = None
                self._changed.wait_for(lambda: self._at_work == 0)
            # This also wakes a thread that Ctrl-C kept the pool from listing, for which Python would wait for ever.
            self._pool.shutdown(cancel_futures=True)

    def submit(self, label: str, work: Callable[[], Iterable[Any]]) -> Future[list[Any]]:
        return self._pool.submit(self._run, label, work)

    def _run(self, label: str, work: Callable[[], Iterable[Any]]) -> list[Any]:
        with self._changed:
            self._report(label, None)
            self._at_work += 1
        try:
            with on_one_core():
                return [self._report(label, output) for output in work()]
        finally:
            with self._changed:
                self._at_work -= 1
                self._changed.notify_all()

    def _report(self, label: str, output: Any) -> Any:
        with self._changed:
            if self._show is None:
                raise CancelledError
            self._lines += output.totals["lines"] if isinstance(output, Counts) else 0
            self._show(f"{label} ({self._lines:,} lines read)" if self._lines else label)
        return output


STEP_THREADS = StepThreads()
