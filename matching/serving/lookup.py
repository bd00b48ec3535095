"""The serving side: a finished run's tables, and its ads for one page and visitor today."""

import os
import random
import threading
from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING, Any

from matching.storage.files import LOCAL, FileSystem
from matching.storage.runs import StoredRun, open_run

if TYPE_CHECKING:
    import pandas as pd

    from matching.serving.recommender import Recommendation, Recommender, ServedAd


def load_run(path: str | os.PathLike[str], files: FileSystem = LOCAL) -> "Run":
    """The current run of a folder that was given to `--out`, or one of those kept in its `runs`."""
    return Run(open_run(os.fspath(path), files))


class Run:
    """One run, which never changes. Threads may share it. A page is named by its key, or by any spelling of its URL."""

    def __init__(self, stored: StoredRun) -> None:
        self._stored, self._loading = stored, threading.Lock()
        self._recommender: Recommender | None = None

    def __repr__(self) -> str:
        return f"<admatch run {self._stored.folder}>"

    @property
    def manifest(self) -> dict[str, Any]:
        """The content of `run.json`: settings, inputs, counts, notes, and the tables with their numbers of rows."""
        return self._stored.manifest

    def table(self, name: str) -> "pd.DataFrame":
        return self._stored.table(name)

    def recommend(
        self,
        page: str,
        history: Sequence[str] = (),
        k: int | None = None,
        *,
        title: str = "",
        text: str = "",
        sizes: Sequence[str] = (),
        day: date | str | None = None,
    ) -> "list[Recommendation]":
        """Up to `k` ads, best first, that may run on this page on `day`: by default the run's `--top-k`, and today.

        `history` is the pages that the visitor saw before, oldest first. `title`, `text` and `sizes` describe a page
        for which the run has no text; without them a page that the run never saw gets only ads that accept `unread`.
        """
        return (self._recommender or self._load()).recommend(page, history, k, (title, text, sizes), day)

    def pick(
        self,
        page: str,
        history: Sequence[str] = (),
        *,
        title: str = "",
        text: str = "",
        sizes: Sequence[str] = (),
        day: date | str | None = None,
        draw: float | None = None,
    ) -> "ServedAd | None":
        """The one ad for this view, drawn by the page's `allocations`, so that goals and caps are kept.

        A view that the plan leaves open goes to the best ad with no goal or cap. `draw` is a number from 0 to under 1,
        by default a random one. The other arguments are those of `recommend`.
        """
        draw = random.random() if draw is None else draw
        return (self._recommender or self._load()).pick(page, history, (title, text, sizes), day, draw)

    def candidates(
        self, page: str, day: date | str | None = None, *, title: str = "", text: str = "", sizes: Sequence[str] = ()
    ) -> "list[Recommendation]":
        """The ads that compete for this page on `day`, best first. Rivals may be among them, and house ads are not."""
        return (self._recommender or self._load()).candidates(page, (title, text, sizes), day)

    def _load(self) -> "Recommender":
        from matching.serving.recommender import Recommender

        with self._loading:
            self._recommender = self._recommender or Recommender(self._stored)
        return self._recommender
