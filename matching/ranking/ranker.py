"""From classified pages to assignments: relevance and the rules pick the candidates, and the score orders them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import polars as pl

from matching.content.model import ContentModel
from matching.content.pages import ClassifiedPages
from matching.content.vectors import Descriptions, blocks
from matching.ctr.back_off import Rates, RateSource
from matching.ranking.bids import SCORE, check_comparable, filled_bids
from matching.ranking.eligibility import Eligibility, Rules
from matching.ranking.exclusions import ad_exclusion, is_utility_page, page_exclusions
from matching.ranking.inputs import AdInputs
from matching.ranking.relevance import pair_relevance
from matching.ranking.relevance_settings import RelevanceSettings
from matching.ranking.settings import RankingSettings
from matching.ranking.top_k import best_ads

if TYPE_CHECKING:
    from matching.ranking.exploration import Exploration

ASSIGNMENT_COLUMNS = (
    *("page", "url", "rank", "ad_id", "score", "relevance", "sim_bow", "sim_class", "sim_meaning"),
    *("pctr", "ctr_source", "bid", "bid_type", "category", "shared_words", "fallback"),
    "^(offline_pctr|exploring)$",  # with a bandit's state
)
CANDIDATE_COLUMNS = ("page", "ad_id", "relevance", "pctr", "fallback", "^offline_pctr$")
BEST_FIRST = (pl.col("page_row"), -pl.col("score"), -pl.col("relevance"), pl.col("ad_row"))
MOST_RELEVANT_FIRST = (pl.col("page_row"), -pl.col("relevance"), pl.col("ad_row"))
SPARE_CANDIDATES = 10  # kept beyond a page's candidates, to step in as those end
_PAIRS_AT_ONCE = 100_000
_WORDED_AT_ONCE = 2_000  # each of these pairs takes a copy of its page's words

Allowed = Callable[[slice], np.ndarray]


class Assigned(NamedTuple):
    assignments: pl.DataFrame
    unassigned: pl.DataFrame
    """(page, url, reason, detail)."""


@dataclass(frozen=True, eq=False)
class Ranker:
    """All that it takes to rank ads on any page. A *pair* is a `page_row` with an `ad_row`, which is in `ads`."""

    model: ContentModel
    ads: pl.DataFrame
    """The catalogue, with blank bids filled in."""
    described_ads: Descriptions
    rules: Rules
    rates: RateSource | None
    relevance: RelevanceSettings
    settings: RankingSettings
    day: date
    exploration: "Exploration | None" = None

    @classmethod
    def of(cls, model: ContentModel, inputs: AdInputs, day: date) -> Self:
        ads = filled_bids(inputs.ads)
        if inputs.ctr is None and not inputs.learns_rates:
            check_comparable(ads.filter(ad_exclusion(day).is_null()))
        rules = Rules.of(ads, model.taxonomy, inputs.blocklist, inputs.settings)
        rates = None if inputs.ctr is None else Rates.of(inputs.ctr, ads["ad_id"], model.taxonomy)
        return cls(model, ads, model.describe_ads(ads), rules, rates, inputs.relevance, inputs.settings, day)

    @property
    def candidate_count(self) -> int:
        return max(self.settings.candidates, self.settings.top_k)

    def running(self) -> np.ndarray:
        """Which ads run on the day."""
        return self.rules.ads.select(ad_exclusion(self.day).is_null()).to_series().to_numpy()

    def in_prospect(self) -> np.ndarray:
        """Which ads run on the day, later, or on the day before: a nightly run may be made for tomorrow."""
        bar = ad_exclusion(self.day - timedelta(days=1))
        return self.rules.ads.select(bar.is_null() | (bar == "not_started")).to_series().to_numpy()

    def on(self, day: date) -> Self:
        """For another day. Without click rates, an ad waits while its kind of bid cannot be compared with the rest."""
        moved = replace(self, day=day)
        kinds = self.ads.filter(moved.running()).drop_nulls("bid")["bid_type"].unique()
        if self.rates is not None or len(kinds) < 2:
            return moved
        usual = self.ads.filter(self.running())["bid_type"].min() or "cpc"
        ads = self.ads.with_columns(pl.col("active") & (pl.col("bid_type") == usual))
        return replace(moved, rules=replace(self.rules, ads=ads))

    def assign(self, pages: ClassifiedPages) -> Assigned:
        """Every page ends in one of the two tables, which are in the order of `pages`."""
        return self.assign_with_candidates(pages)[0]

    def assign_with_candidates(self, pages: ClassifiedPages) -> tuple[Assigned, pl.DataFrame]:
        """Also the `candidates` table, from which a lookup fills the places on any later day.

        A page's rows are together, the most relevant first, and the fallback ad last where the rules allow it.
        """
        size = _PAIRS_AT_ONCE // (self.candidate_count + SPARE_CANDIDATES)
        parts = [self._tables(pages[rows]) for rows in blocks(len(pages), size)]
        assignments, unassigned, candidates = map(pl.concat, zip(*parts, strict=True))
        return Assigned(assignments, unassigned), candidates

    def _tables(self, listed: ClassifiedPages) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
        """`assignments`, `unassigned` and `candidates` for one batch."""
        bars = page_exclusions(listed.frame, self.rules.blocklist, self.settings)
        pages = listed.where(bars["reason"].is_null())
        eligibility, everywhere = self.rules.eligibility(pages.frame, self.day), np.arange(len(pages))
        undated = eligibility.among(self.in_prospect())
        shortlist = self.candidates(pages, everywhere, undated.allowed, self.candidate_count + SPARE_CANDIDATES)

        chosen, later_offers = self._choose(pages, shortlist)
        if self.exploration is not None:
            chosen = self.exploration.explore(self, chosen.sort(BEST_FIRST), self._competing(shortlist))
        empty = np.setdiff1d(everywhere, chosen["page_row"])
        fallbacks = self.fallbacks(pages, eligibility, empty)
        assignments = self._assignments(pages, _with_fallbacks(chosen, fallbacks))

        barred = listed.frame.select("page", "url").hstack(bars).drop_nulls("reason")
        unmatched = self._unmatched(pages, eligibility, np.setdiff1d(empty, fallbacks["page_row"]))
        unassigned = listed.frame.select("page").join(pl.concat([barred, unmatched]), on="page", maintain_order="left")

        offers = pl.concat([shortlist, *later_offers]).unique(["page_row", "ad_row"]).sort(MOST_RELEVANT_FIRST)
        candidates = _with_fallbacks(offers, self.fallbacks(pages, undated, everywhere))
        return assignments, unassigned, candidates.sort("page_row", maintain_order=True).select(CANDIDATE_COLUMNS)

    def _competing(self, shortlist: pl.DataFrame) -> pl.DataFrame:
        """Each page's candidates: the most relevant of its shortlist that run on the day."""
        running = shortlist.filter(self.running()[shortlist["ad_row"].to_numpy()]).sort(MOST_RELEVANT_FIRST)
        return running.filter(pl.int_range(pl.len()).over("page_row") < self.candidate_count)

    def _choose(self, pages: ClassifiedPages, shortlist: pl.DataFrame) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
        """The scored pairs that take each page's places, and the offers that it took to go beyond the shortlist.

        If rivals crowd each other out until the candidates are used up, the most relevant ads that still fit are the
        next candidates. Each such round fills at least one place.
        """
        places, count = self.settings.top_k, self.candidate_count
        offers = self._competing(shortlist)
        # Where a full shortlist holds too few running ads, others may lie beyond it, and the page is ranked anew.
        listed, running = (np.bincount(pairs["page_row"], minlength=len(pages)) for pairs in (shortlist, offers))
        short = np.flatnonzero((listed == count + SPARE_CANDIDATES) & (running < count)).tolist()
        offers = offers.filter(~pl.col("page_row").is_in(short)).sort(BEST_FIRST)
        placed: dict[int, list[int]] = {row: [] for row in short}
        rounds: list[pl.DataFrame] = []
        later_offers: list[pl.DataFrame] = []
        while True:
            taken = []
            for row, offered in offers.group_by("page_row", maintain_order=True).agg("ad_row").iter_rows():
                ads = placed.setdefault(row, [])
                self.rules.fill(ads, offered, places)
                taken += [ad in ads for ad in offered]
                if len(ads) < places and len(offered) == count:
                    short.append(row)
            rounds.append(offers.filter(pl.Series(taken, dtype=pl.Boolean)))
            if not short:
                return pl.concat(rounds), later_offers
            allowed = self._still_allowed(pages.frame[short], [placed[row] for row in short])
            offers, short = self.candidates(pages, np.array(short), allowed, count), []
            later_offers.append(offers)

    def candidates(self, pages: ClassifiedPages, rows: np.ndarray, allowed: Allowed, count: int) -> pl.DataFrame:
        """The `count` most relevant allowed ads of these pages, scored, best first. `allowed` counts within `rows`."""
        described = pages.descriptions[rows]
        found = best_ads(
            described,
            self.described_ads,
            count,
            self.relevance,
            lambda block: allowed(block) & described.enough_text[block, None],
        )
        return self.scored(pages, found.with_columns(page_row=rows[found["page_row"].to_numpy()])).sort(BEST_FIRST)

    def scored(self, pages: ClassifiedPages, pairs: pl.DataFrame) -> pl.DataFrame:
        """The rows of `pair_relevance`, with page, url, category, ad_id, bid, bid_type, pctr, ctr_source and score."""
        pairs = pairs.hstack(pages.frame.select("page", "url", "category")[pairs["page_row"]])
        pairs = pairs.hstack(self.ads.select("ad_id", "bid", "bid_type")[pairs["ad_row"]])
        if self.rates is None:
            pairs = pairs.with_columns(pctr=pl.lit(None, pl.Float64), ctr_source=pl.lit("none"))
        else:
            pairs = self.rates.attach(pairs)
        if self.exploration is not None:
            pairs = self.exploration.attach(pairs)
        return pairs.with_columns(score=SCORE, bid_type=pl.when(pl.col("bid").is_not_null()).then("bid_type"))

    def fallbacks(self, pages: ClassifiedPages, eligibility: Eligibility, rows: np.ndarray) -> pl.DataFrame:
        """The fallback ad, scored, on those of these pages where the rules allow it."""
        ad = None if self.settings.fallback_ad is None else self.ads["ad_id"].index_of(self.settings.fallback_ad)
        rows = rows[:0] if ad is None else rows[eligibility.exclusions(rows, [ad] * len(rows)).is_null().to_numpy()]
        pairs = pair_relevance(pages.descriptions, self.described_ads, rows, [ad] * len(rows), self.relevance)
        return self.scored(pages, pairs)

    def _still_allowed(self, pages: pl.DataFrame, placed: list[list[int]]) -> Allowed:
        eligibility = self.rules.eligibility(pages, self.day)
        return lambda rows: eligibility.allowed(rows) & np.array([self.rules.room_beside(ads) for ads in placed[rows]])

    def _assignments(self, pages: ClassifiedPages, pairs: pl.DataFrame) -> pl.DataFrame:
        pairs = pairs.sort(BEST_FIRST)
        shared_words = []
        for part in (pairs[rows] for rows in blocks(len(pairs), _WORDED_AT_ONCE)):
            sides = pages.descriptions[part["page_row"].to_numpy()], self.described_ads[part["ad_row"].to_numpy()]
            shared_words.append(self.model.shared_words(*sides).list.join(", "))
        rank = pl.int_range(1, pl.len() + 1).over("page_row")
        return pairs.with_columns(rank=rank, shared_words=pl.concat(shared_words)).select(ASSIGNMENT_COLUMNS)

    def _unmatched(self, pages: ClassifiedPages, eligibility: Eligibility, rows: np.ndarray) -> pl.DataFrame:
        """Why no ad went on these pages, told by the ad that came closest."""
        worded = rows[pages.descriptions.enough_text[rows]]
        found = best_ads(pages.descriptions[worded], self.described_ads, 1, replace(self.relevance, min_relevance=0))
        page_rows = worded[found["page_row"].to_numpy()]
        closest = found.with_columns(
            page_row=page_rows,
            ad_id=self.ads["ad_id"][found["ad_row"]],
            bar=eligibility.exclusions(page_rows, found["ad_row"]),
        )
        is_relevant = pl.col("relevance") >= self.relevance.floor
        is_utility = pl.col("is_utility")
        reason = pl.when(is_utility | is_relevant).then(pl.lit("no_eligible_ad"))
        reason = reason.when(~is_relevant).then(pl.lit("no_relevant_ad"))  # type: ignore[assignment]
        detail = (
            pl.when(is_utility)
            .then(pl.lit("a legal or contact page gets no ad, unless --allow-pages names it"))
            .when(is_relevant)
            .then(pl.format("the closest ad, {}, is barred: {}", "ad_id", "bar"))
        )
        return (
            pages.frame.select("page", "url")[rows]
            .with_columns(page_row=rows, is_utility=is_utility_page(pages.frame["page"][rows], self.settings))
            .join(closest, on="page_row", how="left")
            .select(
                "page",
                "url",
                reason=reason.otherwise(pl.lit("too_little_text")),
                detail=detail.otherwise(
                    pl.format("the closest ad, {}, has relevance {}", "ad_id", pl.col("relevance").round(3))
                ),
            )
        )


def _with_fallbacks(pairs: pl.DataFrame, fallbacks: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([pairs.with_columns(fallback=False), fallbacks.with_columns(fallback=True)])
