"""Placing a new visitor (Sree Vani, Figure 5): from a page's segment to the users' segments, page by page."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from matching.storage.runs import StoredRun

HISTORY_WEIGHT = 0.35
"""The share of a visitor's interests to take from their segments; the rest comes from the current page's content.

benchmarks/next_page.py measures it.
"""
MAX_HISTORY = 20
FADING = 0.7 ** np.arange(MAX_HISTORY)
"""What the latest page counts, the one before, and so on. Interests drift, and one page leads to its like."""
_PRIOR_USERS = 5
"""A page's own readers are counted together with this many typical readers of its segment's pages."""
_UNTELLING = 0.1
"""The chance that a page says nothing about its reader, so that no page rules a segment out."""


@dataclass(frozen=True)
class VisitorModel:
    """Naive Bayes over the pages seen. It never changes once built, so threads may share it."""

    segments: tuple[int, ...]
    prior: np.ndarray
    """Each segment's share of the users."""
    evidence: np.ndarray
    """Rows of the log of the factor by which reading a page changes each segment's probability."""
    rows: dict[str, int]
    """Each page's row: its own, or its page segment's."""

    @classmethod
    def load(cls, run: StoredRun) -> Self | None:
        """None if the run has no segments."""
        if not run.manifest["tables"].get("segments"):
            return None
        return cls.from_tables(*map(run.frame, ("segments", "page_segments", "segment_priors", "segment_pages")))

    @classmethod
    def from_tables(
        cls,
        segments: pl.DataFrame,
        page_segments: pl.DataFrame,
        segment_priors: pl.DataFrame,
        segment_pages: pl.DataFrame,
    ) -> Self:
        ids, sizes = segments["segment"], segments["users"].to_numpy()
        prior = sizes / sizes.sum()

        def places(column: pl.Series) -> np.ndarray:
            return column.replace_strict(ids, range(len(ids)), return_dtype=pl.Int64).to_numpy()

        by_page_segment = np.zeros((len(ids), len(ids)))
        cells = places(segment_priors["page_segment"]), places(segment_priors["segment"])
        by_page_segment[cells] = segment_priors["probability"].to_numpy()
        rows = dict(zip(page_segments["page"], places(page_segments["segment"]).tolist(), strict=True))

        # Pages with published readers get rows of their own. Their unpublished readers are taken to be typical.
        pages = page_segments.join(segment_pages, on="page", how="semi").with_row_index("row")
        pairs = segment_pages.join(pages.select("page", "row"), on="page")
        readers = np.zeros((pages.height, len(ids)))
        readers[pairs["row"].to_numpy(), places(pairs["segment"])] = pairs["users"].to_numpy()
        totals = pages["users"].to_numpy()[:, None] + _PRIOR_USERS
        readers += (totals - readers.sum(axis=1, keepdims=True)) * by_page_segment[places(pages["segment"])]
        rows.update(zip(pages["page"], pages["row"] + len(ids), strict=True))
        evidence = np.log(_UNTELLING + (1 - _UNTELLING) * np.vstack([by_page_segment, readers / totals]) / prior)
        return cls(tuple(ids), prior, evidence, rows)

    def probabilities(self, pages: Sequence[str]) -> np.ndarray:
        """The probability of each of `segments` for a visitor who saw these page keys, oldest first.

        A page counts once, as of its latest view. Unknown and sensitive pages change nothing.
        """
        known = self.rows
        rows = [known[page] for page in dict.fromkeys(reversed(pages)) if page in known][:MAX_HISTORY]
        belief = self.prior * np.exp(FADING[: len(rows)].dot(self.evidence.take(rows, axis=0)))
        return belief / sum(belief.tolist())  # for so few numbers, quicker than NumPy's sum

    def segment(self, pages: Sequence[str]) -> int:
        """The likeliest segment."""
        return self.segments[self.probabilities(pages).argmax()]
