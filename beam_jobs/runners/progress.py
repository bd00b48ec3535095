"""What the threads of a local run are doing: shown on a terminal, and brought to a stop when the run fails."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager

from matching.storage.counts import Counts


class Progress:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._show: Callable[[str], None] | None = None
        self._workers = self._lines = 0

    @contextmanager
    def watching(self, show: Callable[[str], None]) -> Iterator[None]:
        """Lets steps work within the block. It ends only once all have stopped, so none writes to a discarded run."""
        self._show, self._lines = show, 0
        try:
            yield
        finally:
            with self._changed:
                self._show = None
                self._changed.wait_for(lambda: self._workers == 0)

    @contextmanager
    def working(self, label: str) -> Iterator[None]:
        with self._changed:
            self._workers += 1
        try:
            self.report(label, None)
            yield
        finally:
            with self._changed:
                self._workers -= 1
                self._changed.notify_all()

    def report(self, label: str, output: object) -> None:
        with self._changed:
            if self._show is None:
                raise CancelledError
            self._lines += output.totals["lines"] if isinstance(output, Counts) else 0
            self._show(f"{label} ({self._lines:,} lines read)" if self._lines else label)


PROGRESS = Progress()
