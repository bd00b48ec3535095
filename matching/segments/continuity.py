"""Keeping a segment's id from run to run. User ids change with the key, so a segment is known by what it reads."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl

from matching.errors import InputError
from matching.segments.labels import contrasted
from matching.segments.settings import MIN_PAIR_USERS
from matching.storage.pending_runs import PendingRun
from matching.storage.runs import StoredRun, find_run

_PROFILE_PAGES = 2_000
_DISTINCTIVE = 1.5
"""A page marks a segment if its users read it this many times as often as the others do."""
_SAME_SEGMENT = 0.5
_HANDED_ON = "segment_lineage.json"
_PAIRS = {"segment": pl.Int32, "page": pl.String, "users": pl.Int64}


@dataclass(frozen=True)
class Profiles:
    """The segments of one run: their sizes, and how many of their users read their main pages."""

    sizes: dict[int, int] = field(default_factory=dict)
    pairs: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=_PAIRS))

    @classmethod
    def of(cls, sizes: dict[int, int], pairs: pl.DataFrame) -> Self:
        return cls(sizes, _main_pairs(pairs))

    def vectors(self, pages: pl.DataFrame) -> np.ndarray:
        """A row of length 1, or of zeros, for each segment, over those of `pages` (column, page) that mark it."""
        marks = contrasted(self.pairs, "page", "users", self.sizes).with_columns(
            row=pl.col("segment").replace_strict(list(self.sizes), range(len(self.sizes)), return_dtype=pl.Int64),
            value=pl.col("users") / pl.col("users").sum().over("page").sqrt(),
        )
        marks = marks.filter(pl.col("inside") > _DISTINCTIVE * pl.col("outside")).join(pages, on="page")
        vectors = np.zeros((len(self.sizes), pages.height))
        vectors[marks["row"].to_numpy(), marks["column"].to_numpy()] = marks["value"].to_numpy()
        return vectors / np.sqrt((vectors**2).sum(axis=1, keepdims=True)).clip(1e-12)


@dataclass(frozen=True)
class Lineage:
    """What a run hands on to the next."""

    run: str | None = None
    next_id: int = 1
    profiles: Profiles = field(default_factory=Profiles)

    def ids_for(self, current: Profiles) -> list[int]:
        """An id for each of the current segments: the most alike pairs first, then numbers never used before."""
        before = list(self.profiles.sizes)
        likeness = self._likeness(current)
        ids: list[int | None] = [None] * len(current.sizes)
        while likeness.size and likeness.max() >= _SAME_SEGMENT:
            old, new = np.unravel_index(likeness.argmax(), likeness.shape)
            ids[new] = before[old]
            likeness[old, :] = likeness[:, new] = 0
        unused = iter(range(self.next_id, self.next_id + len(ids)))
        return [next(unused) if id is None else id for id in ids]

    def changes(self, ids: list[int]) -> dict[str, object]:
        """For `run.json`."""
        before, now = set(self.profiles.sizes), set(ids)
        return {
            "previous_run": self.run,
            "carried_on": sorted(before & now),
            "appeared": sorted(now - before),
            "ended": sorted(before - now) if ids else [],
            "next_id": max(self.next_id, max(ids, default=0) + 1),
        }

    def hand_on(self, pending: PendingRun) -> None:
        """For a run with too few users for any segment. It ends none, however many such runs follow."""
        sizes, pairs = list(self.profiles.sizes.items()), self.profiles.pairs.rows()
        stored = {"run": self.run, "next_id": self.next_id, "sizes": sizes, "pairs": pairs}
        pending.write_file(_HANDED_ON, json.dumps(stored).encode())

    @classmethod
    def handed_on_by(cls, run: StoredRun) -> Self:
        stored = json.loads(run.read(_HANDED_ON))
        pairs = pl.DataFrame(stored["pairs"], _PAIRS, orient="row")
        return cls(stored["run"], stored["next_id"], Profiles(dict(stored["sizes"]), pairs))

    def _likeness(self, current: Profiles) -> np.ndarray:
        """Cosines over the pages that both runs know: a news site's articles change daily, its readers do not."""
        shape = len(self.profiles.sizes), len(current.sizes)
        if 0 in shape or shape == (1, 1):  # everybody is still everybody
            return np.ones(shape)
        shared = self.profiles.pairs.join(current.pairs, on="page", how="semi").select(pl.col("page").unique().sort())
        pages = shared.with_row_index("column")
        return np.einsum("ip,jp->ij", self.profiles.vectors(pages), current.vectors(pages))


def read_lineage(pending: PendingRun, named: str | None) -> Lineage:
    """From the latest run that looked for segments, in the `named` folder or else the pending run's."""
    previous = pending.replaces if named is None else find_run(named, pending.files)
    run = next((run for run in _latest_first(previous) if run.has("segments")), None)
    if run is None:
        if named is not None:
            raise InputError(f"--previous {named}: no run with segments is there. Name the --out of one.")
        return Lineage()
    if not run.manifest["tables"]["segments"]:
        return Lineage.handed_on_by(run)
    pairs = Profiles().pairs
    for part in run.parts("segment_pages", list(_PAIRS)):
        pairs = _main_pairs(pl.concat([pairs, part]))
    sizes = dict(run.frame("segments", ["segment", "users"]).iter_rows())
    return Lineage(run.manifest["id"], run.manifest["findings"]["segments"]["next_id"], Profiles(sizes, pairs))


def _latest_first(run: StoredRun | None) -> Iterator[StoredRun]:
    if run:
        yield run
        runs = run.folder.removesuffix(run.manifest["id"])
        yield from filter(None, (find_run(runs + id, run.files) for id in run.manifest["earlier_runs"]))


def _main_pairs(pairs: pl.DataFrame) -> pl.DataFrame:
    ranked = pairs.filter(pl.col("users") >= MIN_PAIR_USERS).sort("users", "page", descending=[True, False])
    return ranked.filter(pl.int_range(pl.len()).over("segment") < _PROFILE_PAGES).select(*_PAIRS)
