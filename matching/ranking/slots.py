"""Filling one page's places from its stored candidates, on any day. For one page, plain Python is quickest."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from matching.ranking.bids import SCORE
from matching.ranking.ranker import SPARE_CANDIDATES, Ranker
from matching.segments.visitors import HISTORY_WEIGHT

Offer = tuple[int, float, float]
"""An ad's row in the catalogue, its relevance, and its pCTR, which is 1 in a run with no click rates."""
Bid = tuple[float, float, int, float]
"""An offer's -score, -relevance, ad and pCTR, so that the best sorts first."""


class Offers(NamedTuple):
    """Of one page."""

    relevant: list[Offer]
    """The most relevant first."""
    fallback: Offer | None


class Leaning(NamedTuple):
    """What a visitor's segment adds to a page's own candidates."""

    ads: dict[int, tuple[float, float]]
    """The interest and the pCTR of each ad of interest."""
    certainty: float = 1.0
    """The probability that the visitor is in the segment."""
    barred: frozenset[int] = frozenset()
    """Ads that the page's rules keep off it."""

    def blended(self, offers: list[Offer], running: list[bool], taken: list[int]) -> list[Offer]:
        """The offers and the ads of interest, with a relevance that is part the page's and part the interest.

        Where an ad is only one of the two, the other part is 0.
        """
        weight, liked = HISTORY_WEIGHT * self.certainty, self.ads
        blend = {ad: (ad, (1 - weight) * relevance, pctr) for ad, relevance, pctr in offers}
        for ad, (interest, pctr) in liked.items():
            if running[ad] and ad not in self.barred and ad not in taken:
                _, own, pctr = blend.get(ad) or (ad, 0.0, pctr)
                blend[ad] = ad, own + weight * interest, pctr
        return list(blend.values())


@dataclass(frozen=True, eq=False)
class Candidates:
    """The `candidates` table as arrays."""

    spans: dict[str, tuple[int, int, bool]]
    """Each page's first row, the end of its rows, and whether the last is the fallback ad."""
    ads: np.ndarray
    relevance: np.ndarray
    pctr: np.ndarray

    @classmethod
    def of(cls, table: pl.DataFrame, ad_ids: pl.Series) -> Self:
        runs = table["page"].rle().struct.unnest()
        ends = runs["len"].cast(pl.Int64).cum_sum()
        spans = zip(ends - runs["len"], ends, table["fallback"].gather(ends - 1), strict=True)
        return cls(
            dict(zip(runs["value"], spans, strict=True)),
            table["ad_id"].cast(pl.Enum(ad_ids)).to_physical().to_numpy(),
            table["relevance"].to_numpy(),
            table["pctr"].fill_null(1).to_numpy(),
        )

    def on(self, page: str) -> Offers:
        start, end, has_fallback = self.spans.get(page, (0, 0, False))
        rows = slice(start, end)
        offers = list(
            zip(self.ads[rows].tolist(), self.relevance[rows].tolist(), self.pctr[rows].tolist(), strict=True)
        )
        return Offers(offers, offers.pop() if has_fallback else None)


@dataclass(frozen=True, eq=False)
class Day:
    """The catalogue on the day of its ranker."""

    ranker: Ranker
    running: list[bool]
    per_view: list[float]
    per_click: list[float]
    """With `per_view`, what `SCORE` makes of each ad's bid."""

    @classmethod
    def of(cls, ranker: Ranker) -> Self:
        never, always = (
            ranker.ads.with_columns(relevance=1.0, pctr=pctr).select(SCORE).to_series() for pctr in (0.0, 1.0)
        )
        return cls(ranker, ranker.running().tolist(), never.to_list(), (always - never).to_list())

    def ranked(self, offers: list[Offer]) -> list[Bid]:
        per_view, per_click = self.per_view, self.per_click
        return sorted([(-rel * (per_view[ad] + pctr * per_click[ad]), -rel, ad, pctr) for ad, rel, pctr in offers])

    def waiting(self, offers: Offers, exact: bool) -> tuple[list[Offer], bool]:
        """The offers of running ads, and whether they are all that the page can need.

        Offers are `exact` if they were made for these running ads and these places. Of others, only the shortlist
        counts, and more ads may lie beyond it if it is full.
        """
        running, shortlist = self.running, self.ranker.candidate_count + SPARE_CANDIDATES
        known = offers.relevant if exact else offers.relevant[:shortlist]
        return [offer for offer in known if running[offer[0]]], exact or len(known) < shortlist

    def candidates(self, offers: Offers, exact: bool) -> list[Bid] | None:
        """The ads that compete for the page, best first; None if the offers are too few to tell."""
        (waiting, whole), count = self.waiting(offers, exact), self.ranker.candidate_count
        return self.ranked(waiting[:count]) if whole or len(waiting) >= count else None

    def fill(self, offers: Offers, exact: bool, places: int, leaning: Leaning | None = None) -> list[Bid] | None:
        """With no `leaning`, what `Ranker.assign` gives the page on this day. None if the offers cannot tell."""
        rules, count = self.ranker.rules, max(self.ranker.settings.candidates, places)
        waiting, whole = self.waiting(offers, exact)
        placed: list[int] = []
        taken: list[Bid] = []
        while whole or len(waiting) >= count:
            bids = self.ranked(leaning.blended(waiting[:count], self.running, placed) if leaning else waiting[:count])
            rules.fill(placed, [bid[2] for bid in bids], places)
            taken += [bid for bid in bids if bid[2] in placed]
            if len(placed) == places or len(waiting) < count:
                if not taken and offers.fallback and self.running[offers.fallback[0]]:
                    return self.ranked([offers.fallback])
                return sorted(taken)
            waiting = [o for o in waiting[count:] if o[0] not in placed and rules.crowding(o[0], placed) is None]
        return None
