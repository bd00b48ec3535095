"""The ways in which an ad comes to be offered to a page, and the search for each page's best offers."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property

import numpy as np
import polars as pl

from matching.content.vectors import Descriptions
from matching.content.words import spaced
from matching.ranking.bids import counted_relevance
from matching.ranking.eligibility import Eligibility, Rules
from matching.ranking.relevance import pair_relevance
from matching.ranking.settings import RelevanceSettings
from matching.ranking.targeting import IS_TARGETED
from matching.ranking.terms import Check
from matching.ranking.top_k import scan_ads

COPIES_OFFERED = 5  # of one text on a page, the highest bids; their click rates may differ


class Pool(IntEnum):
    """On a page, an ad is in one pool at most. Only the fallback ad may be in its own and in `HOUSE`."""

    PINNED = 0
    TARGETED_SPONSORSHIP = 1
    RELEVANT_SPONSORSHIP = 2
    TARGETED = 3
    RELEVANT = 4
    HOUSE = 5


PLACED_BY = ("pin", "target", "relevance", "target", "relevance", "house")
"""For each pool."""
STAGES = (
    (Pool.PINNED,),
    (Pool.TARGETED_SPONSORSHIP, Pool.RELEVANT_SPONSORSHIP),
    (Pool.TARGETED, Pool.RELEVANT),
    (Pool.HOUSE,),
)
"""In the order of service. The pools of one stage compete by score."""
STAGE_OF_POOL = tuple(number for number, stage in enumerate(STAGES) for _ in stage)


def pools_of(placed_by: pl.Series, priority: pl.Series) -> pl.Series:
    """The pool of each pair of a stored table."""
    standard = {"pin": Pool.PINNED, "target": Pool.TARGETED, "relevance": Pool.RELEVANT, "house": Pool.HOUSE}
    pools = placed_by.replace_strict({name: int(pool) for name, pool in standard.items()}, return_dtype=pl.Int8)
    is_sponsored = (priority == "sponsorship") & placed_by.is_in(["target", "relevance"])
    return pools - is_sponsored.cast(pl.Int8) * (Pool.TARGETED - Pool.TARGETED_SPONSORSHIP)


def value_band(values: np.ndarray) -> np.ndarray:
    """Values of an impression, rounded to steps of a half more. One search by relevance serves all ads of a step."""
    with np.errstate(divide="ignore"):
        return 1.5 ** np.round(np.log(values) / np.log(1.5))


def text_numbers(ads: pl.DataFrame) -> pl.Series:
    """A number above 0 for each ad, the same for those that a reader would take for one."""
    text = spaced(ads["title"] + " " + ads["description"])
    return text.zip_with(text.str.contains(r"\S"), "\0" + ads["ad_id"]).rank("dense").cast(pl.Int64)


@dataclass(frozen=True, eq=False)
class PoolMembers:
    """Of a catalogue."""

    members: dict[Pool, np.ndarray]
    """Which ads may be in each pool that has any."""
    copies: np.ndarray
    """For each ad, a number that it shares with those that differ only in what they bid."""
    bids: np.ndarray

    @classmethod
    def of(cls, rules: Rules) -> "PoolMembers":
        ads, of_pages = rules.ads, rules.of_pages
        is_sponsorship, is_standard = (pl.col("priority") == name for name in ("sponsorship", "standard"))
        conditions = {
            Pool.PINNED: rules.is_pinned,
            Pool.TARGETED_SPONSORSHIP: is_sponsorship & IS_TARGETED,
            Pool.RELEVANT_SPONSORSHIP: is_sponsorship & ~IS_TARGETED,
            Pool.TARGETED: is_standard & IS_TARGETED,
            Pool.RELEVANT: is_standard & ~IS_TARGETED,
            Pool.HOUSE: (pl.col("priority") == "house") | pl.col("ad_id").eq_missing(of_pages.settings.fallback_ad),
        }
        members = {pool: marks for pool, condition in conditions.items() if (marks := rules.marked(condition)).any()}
        alike = "category", "exclusive_group", "bid_type", "start", "end", pl.col("keywords").list.join(",")
        copies = ads.with_columns(text=text_numbers(ads)).select(pl.struct("text", *alike).rank("dense")).to_series()
        return cls(members, copies.to_numpy(), ads["bid"].fill_null(0).to_numpy())

    def outbid_copies(self, ads: np.ndarray) -> Callable[[np.ndarray], None]:
        """Takes which of these ads are allowed on some pages, and clears all but the highest bids of each text."""
        order = np.lexsort((ads, -self.bids[ads], self.copies[ads]))
        _, starts, sizes = np.unique(self.copies[ads][order], return_index=True, return_counts=True)
        large = [order[starts[text] :][: sizes[text]] for text in np.flatnonzero(sizes > COPIES_OFFERED)]

        def clear(allowed: np.ndarray) -> None:
            for group in large:
                allowed[:, group] &= allowed[:, group].cumsum(axis=1) <= COPIES_OFFERED

        return clear


@dataclass(frozen=True, eq=False)
class Search:
    """Among some pages."""

    pages: Descriptions
    ads: Descriptions
    pools: PoolMembers
    eligibility: Eligibility
    relevance: RelevanceSettings
    bands: np.ndarray | None
    """Each ad's `value_band`. None where targeted ads are so few that all of them compete."""
    _scans: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = field(default_factory=list)
    """Of the relevant ads: the pages, the ads, and the closest of them to each page."""

    def allowed(self, pool: Pool, rows: np.ndarray, ads: np.ndarray) -> np.ndarray:
        """Pages × ads: which of the pool's ads it holds on each page, relevant or not."""
        allowed = self.eligibility.allowed(rows, ads, as_house=pool == Pool.HOUSE)
        if (pinned := self.eligibility.pinned(rows, ads)).any() or pool == Pool.PINNED:
            allowed &= pinned if pool == Pool.PINNED else ~pinned
        return allowed

    def best(
        self,
        pool: Pool,
        rows: np.ndarray,
        among: np.ndarray,
        count: int,
        wanted: Check | None = None,
        every_copy: bool = False,
    ) -> pl.DataFrame:
        """The pool's first `count` offers on each of these pages, in the order in which they become candidates.

        That is by relevance, so that no bid buys an irrelevant page. But targeted ads have bought theirs, and go by
        their score at the value of their band.
        """
        if pool != Pool.TARGETED or self.bands is None:
            return self.most_relevant(pool, rows, among, count, wanted, every_copy)
        found = self.most_relevant(pool, rows[:0], among, count).with_columns(worth=0.0)
        for value in np.unique(self.bands[among & self.pools.members[pool]])[::-1]:
            # A band is sought only on the pages where a perfect match in it would get in.
            ceiling = value * self.relevance.highest
            settled = found.filter(pl.col("worth") > ceiling).group_by("page_row").len().filter(len=count)["page_row"]
            more = self.most_relevant(
                pool, np.setdiff1d(rows, settled), among & (self.bands == value), count, wanted, every_copy
            )
            found = pl.concat([found, more.with_columns(worth=counted_relevance(self.relevance.floor) * value)])
            found = found.sort("page_row", -pl.col("worth"), -pl.col("relevance"), "ad_row")
            found = found.filter(pl.int_range(pl.len()).over("page_row") < count)
        return found.drop("worth")

    def most_relevant(
        self,
        pool: Pool,
        rows: np.ndarray,
        among: np.ndarray,
        count: int,
        wanted: Check | None = None,
        every_copy: bool = False,
    ) -> pl.DataFrame:
        """The rows of `pair_relevance`, with `pool`. `among` marks ads of the catalogue, and `wanted` marks pairs."""
        ads = np.flatnonzero(self.pools.members.get(pool, False) & among)
        needs_relevance = PLACED_BY[pool] == "relevance"
        clear_copies = self.pools.outbid_copies(ads[:0] if every_copy else ads)

        def allowed(part: slice) -> np.ndarray:
            pairs = self.allowed(pool, rows[part], ads)
            clear_copies(pairs)
            if needs_relevance:
                pairs[~self.pages.enough_text[rows[part]]] = False
            return pairs & wanted(rows[part], ads) if wanted else pairs

        relevance = self.relevance if needs_relevance else self._no_floor
        found, closest = scan_ads(self.pages[rows], self.ads[ads], count, relevance, allowed)
        if pool == Pool.RELEVANT and len(ads):
            self._scans.append((rows, ads, ads[closest]))
        return found.with_columns(
            page_row=rows[found["page_row"].to_numpy()].astype(np.int64),
            ad_row=ads[found["ad_row"].to_numpy()].astype(np.int64),
            pool=pl.lit(int(pool), pl.Int8),
        )

    def closest(self, rows: np.ndarray, among: np.ndarray) -> pl.DataFrame:
        """The `pair_relevance` of each page's most relevant ad, allowed or not. No scan is made a second time."""
        ads, found = np.flatnonzero(among), []
        for scanned_rows, scanned_ads, closest in self._scans[:1]:
            if among[scanned_ads].all() and np.isin(rows, scanned_rows).all():
                found.append(closest[np.searchsorted(scanned_rows, rows)])
                ads = np.setdiff1d(ads, scanned_ads)
        if len(ads):
            found.append(ads[scan_ads(self.pages[rows], self.ads[ads], 1, self._no_floor).closest])
        pairs = pair_relevance(self.pages, self.ads, np.tile(rows, len(found)), np.ravel(found), self.relevance)
        return pairs.sort(-pl.col("relevance"), "ad_row").unique("page_row", keep="first")

    @cached_property
    def _no_floor(self) -> RelevanceSettings:
        return replace(self.relevance, min_relevance=0)
