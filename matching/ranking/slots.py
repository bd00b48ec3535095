"""Filling one page's places from its offers. A run, the lookup and the segments' tables all do it here.

For one page, plain Python is quickest.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from matching.ranking.bids import VALUE
from matching.ranking.pools import STAGES, Pool, pools_of, text_numbers
from matching.ranking.settings import RankingSettings
from matching.segments.visitors import HISTORY_WEIGHT

SPARE_CANDIDATES = 10  # kept beyond a page's candidates, to step in as those end

Offer = tuple[int, float, float]
"""An ad's row in the catalogue, its relevance, and its pCTR, which is 1 in a run with no click rates."""
Offers = dict[int, list[Offer]]
"""Of one page, by `Pool`, the most relevant first."""
Placement = tuple[float, float, int, float, int]
"""An offer's -score, -relevance, ad, pCTR and pool, so that the best sorts first."""


class Filled(NamedTuple):
    taken: list[Placement]
    """In the order of the places."""
    lacking: int | None = None
    """The pool whose offers ran out before the places could be settled. `taken` is then what is settled so far."""


class SegmentInterests(NamedTuple):
    """What a visitor's segment adds to a page's own candidates."""

    ads: dict[int, tuple[float, float]]
    """The interest and the pCTR of each ad of interest."""
    certainty: float = 1.0
    """The probability that the visitor is in the segment."""
    excluded: frozenset[int] = frozenset()
    """Ads that may not go on the page by interest."""

    def blended(self, offers: list[Offer], running: list[bool]) -> list[Offer]:
        """The offers and the ads of interest, with a relevance that is part the page's and part the interest.

        Where an ad is only one of the two, the other part is 0.
        """
        weight = HISTORY_WEIGHT * self.certainty
        blend = {ad: (ad, (1 - weight) * relevance, pctr) for ad, relevance, pctr in offers}
        for ad, (interest, pctr) in self.ads.items():
            if running[ad] and ad not in self.excluded:
                _, own, pctr = blend.get(ad) or (ad, 0.0, pctr)
                blend[ad] = ad, own + weight * interest, pctr
        return list(blend.values())

    def scaled(self, offers: list[Offer]) -> list[Offer]:
        """Offers that compete with the blended ones, but hold no ad of interest."""
        return self._replace(ads={}).blended(offers, [])


@dataclass(frozen=True, eq=False)
class OfferTable:
    """The `candidates` table as arrays."""

    spans: dict[str, list[tuple[int, int, int]]]
    """For each page, its pools, each with its first row and the end of its rows."""
    ads: np.ndarray
    relevance: np.ndarray
    pctr: np.ndarray

    @classmethod
    def of(cls, table: pl.DataFrame, ads: pl.DataFrame) -> Self:
        """The rows of one page and pool are together."""
        ad_rows = table["ad_id"].cast(pl.Enum(ads["ad_id"])).to_physical()
        table = table.with_columns(pool=pools_of(table["placed_by"], ads["priority"].gather(ad_rows)))
        turns = (pl.col("page") != pl.col("page").shift()) | (pl.col("pool") != pl.col("pool").shift())
        runs = table.select("page", "pool").with_row_index("start").filter(turns.fill_null(True))
        spans: dict[str, list[tuple[int, int, int]]] = {}
        for start, page, pool, end in runs.with_columns(end=pl.col("start").shift(-1).fill_null(len(table))).rows():
            spans.setdefault(page, []).append((pool, start, end))
        return cls(spans, ad_rows.to_numpy(), table["relevance"].to_numpy(), table["pctr"].fill_null(1).to_numpy())

    def on(self, page: str) -> Offers:
        ads, relevance, pctr = self.ads, self.relevance, self.pctr
        return {
            pool: list(
                zip(ads[start:end].tolist(), relevance[start:end].tolist(), pctr[start:end].tolist(), strict=True)
            )
            for pool, start, end in self.spans.get(page, ())
        }


class Limit(NamedTuple):
    """At most `most` ads of one team on a page."""

    name: str
    teams: list[int]
    """A number for each ad; 0 where it is in no team."""
    most: int


def limits_of(ads: pl.DataFrame, texts: pl.Series, settings: RankingSettings) -> list[Limit]:
    """Those that bind any of these ads, whose `text_numbers` are `texts`."""
    limits = [
        Limit("same_text", (texts * texts.is_duplicated()).to_list(), 1),
        Limit("exclusive_group", _teams(ads["exclusive_group"]), 1),
        Limit("max_per_advertiser", _teams(ads["advertiser"]), settings.max_per_advertiser or 0),
    ]
    return [limit for limit in limits if limit.most and any(limit.teams)]


class SlotFiller:
    """For the ads that run on one day."""

    def __init__(self, ads: pl.DataFrame, running: np.ndarray, floors: pl.Series, settings: RankingSettings) -> None:
        self.running: list[bool] = running.tolist()
        self.shortlist = settings.candidate_count + SPARE_CANDIDATES
        self._candidates = settings.candidates
        never, always = (ads.with_columns(pctr=pctr).select(VALUE).to_series() for pctr in (0.0, 1.0))
        self._per_view, self._per_click = never.to_list(), (always - never).to_list()
        self._floors: list[float] = floors.to_list()
        texts = text_numbers(ads)
        self._texts = texts.to_list() if texts.is_duplicated().any() else None
        self.limits = limits_of(ads, texts, settings)

    def fill(
        self, offers: Offers, places: int, partial: Container[int] = (), of_segment: SegmentInterests | None = None
    ) -> Filled:
        """The stages take places in turn, and within each its candidates do so in order of score.

        If rivals crowd each other out until the candidates are used up, the most relevant ads that still fit are the
        next candidates. More ads may lie beyond the offers of the `partial` pools.
        """
        placed: list[int] = []
        taken: list[Placement] = []
        if of_segment:
            offers = {Pool.RELEVANT: [], **offers}
        for stage in STAGES:
            waiting = {pool: offers[pool] for pool in stage if pool in offers}
            if not waiting or (placed and Pool.HOUSE in stage):
                continue
            first = len(taken)
            while len(placed) < places and waiting:
                competing: list[Placement] = []
                for pool in list(waiting):
                    candidates, later = self._split(waiting.pop(pool), placed, max(self._candidates, places))
                    if later:
                        waiting[pool] = later
                    elif pool in partial:
                        return Filled(taken, pool)
                    if of_segment and pool in (Pool.TARGETED, Pool.RELEVANT):
                        is_own = pool == Pool.RELEVANT
                        candidates = (
                            of_segment.blended(candidates, self.running) if is_own else of_segment.scaled(candidates)
                        )
                    competing += self._scored(candidates, pool)
                for placement in sorted(competing):
                    if self.has_room(placement[2], placed):
                        placed.append(placement[2])
                        taken.append(placement)
                        if len(placed) == places:
                            break
            taken[first:] = sorted(taken[first:])
        return Filled(taken)

    def candidates(self, offers: Offers, places: int, partial: Container[int] = ()) -> Filled:
        """The ads that compete for the page, best first, house ads apart. Rivals may be among them."""
        found: list[Placement] = []
        for stage in STAGES[:-1]:
            competing: list[Placement] = []
            for pool in stage:
                candidates, later = self._split(offers.get(pool, []), [], max(self._candidates, places))
                if pool in partial and not later:
                    return Filled([], pool)
                competing += self._scored(candidates, pool)
            found += sorted(competing)
        return Filled(found)

    def shortlisted(self, offers: Offers) -> tuple[Offers, set[int]]:
        """Each pool's shortlist, and the pools that may be `partial`. What follows it was found for one day alone."""
        size = self.shortlist
        return {pool: own[:size] for pool, own in offers.items()}, {
            pool for pool in offers if len(offers[pool]) >= size
        }

    def has_room(self, ad: int, placed: Sequence[int]) -> bool:
        return ad not in placed and not (self.limits and self.crowding(ad, placed))

    def crowding(self, ad: int, placed: Sequence[int]) -> Limit | None:
        """The limit that keeps an ad from joining those already placed on a page."""
        for limit in self.limits:
            if (team := limit.teams[ad]) and [limit.teams[other] for other in placed].count(team) >= limit.most:
                return limit
        return None

    def room_beside(self, placed: Sequence[Sequence[int]], ads: np.ndarray) -> np.ndarray:
        """Pages × ads: which of these ads the limits let join those that each page has."""
        room = np.ones((len(placed), len(ads)), bool)
        for limit in self.limits:
            teams = np.array(limit.teams)[ads]
            for row, others in enumerate(placed):
                there = [limit.teams[other] for other in others]
                for team in {team for team in there if team and there.count(team) >= limit.most}:
                    room[row] &= teams != team
        return room

    def _split(self, offers: list[Offer], placed: list[int], count: int) -> tuple[list[Offer], list[Offer]]:
        """The offers that could take a place: the next `count`, and the rest. The copies of a text count as one."""
        running = self.running
        offers = [offer for offer in offers if running[offer[0]] and (not placed or self.has_room(offer[0], placed))]
        end = count
        if self._texts and len(offers) > count:
            seen: set[int] = set()
            for end, offer in enumerate(offers):  # noqa: B007
                seen.add(self._texts[offer[0]])
                if len(seen) > count:
                    break
            else:
                end = len(offers)
        return offers[:end], offers[end:]

    def _scored(self, offers: list[Offer], pool: int) -> list[Placement]:
        """As `scores` does."""
        per_view, per_click, floors = self._per_view, self._per_click, self._floors
        return [
            (
                -(rel if rel >= floors[ad] else (rel + floors[ad]) / 2) * (per_view[ad] + pctr * per_click[ad]),
                -rel,
                ad,
                pctr,
                pool,
            )
            for ad, rel, pctr in offers
        ]


def _teams(names: pl.Series) -> list[int]:
    return names.str.to_lowercase().str.replace_all(r"\s+", " ").rank("dense").fill_null(0).to_list()
