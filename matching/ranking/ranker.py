"""From classified pages to assignments: the rules and relevance pick the candidates, and the score orders them."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from matching.content.ads import is_one_item
from matching.content.examples import ad_items
from matching.content.model import ContentModel
from matching.content.pages import ClassifiedPages
from matching.content.vectors import Descriptions, blocks
from matching.ctr.back_off import Rates, RateSource
from matching.ranking.bids import COMPETES_ON_BID, VALUE, check_comparable, filled_bids, scores
from matching.ranking.eligibility import Eligibility, Rules
from matching.ranking.exploration import Exploration, NoRates
from matching.ranking.floors import default_floors, floors_of, rival_counts
from matching.ranking.inputs import AdInputs
from matching.ranking.pools import PLACED_BY, STAGE_OF_POOL, Pool, PoolMembers, Search, text_numbers, value_band
from matching.ranking.reach import reach_counts
from matching.ranking.relevance import SIMILARITIES
from matching.ranking.settings import RankingSettings, RelevanceSettings
from matching.ranking.slots import SPARE_CANDIDATES, Offers, SlotFiller
from matching.ranking.targeting import IS_TARGETED

ASSIGNMENT_COLUMNS = (
    *("page", "url", "rank", "ad_id", "score", "relevance", *SIMILARITIES),
    *("pctr", "ctr_source", "bid", "bid_type", "category", "shared_words", "fallback", "placed_by"),
    "^(offline_pctr|exploring)$",  # with a bandit's state
)
CANDIDATE_COLUMNS = ("page", "ad_id", "relevance", "pctr", "fallback", "placed_by", "^offline_pctr$")
_STAGE = pl.lit(pl.Series(STAGE_OF_POOL)).gather("pool")
BEST_FIRST = (pl.col("page_row"), _STAGE, -pl.col("score"), -pl.col("relevance"), pl.col("ad_row"))
HOW_PLACED = {"fallback": pl.col("pool") == int(Pool.HOUSE), "placed_by": pl.lit(pl.Series(PLACED_BY)).gather("pool")}
BY_RELEVANCE = ~IS_TARGETED & (pl.col("priority") != "house")
_CLOSEST = "the closest ad, {}, "
_ON_UTILITY_PAGES = "a legal or contact page gets no ad, unless --allow-pages names it"
_ROUNDED = pl.col("relevance").round(3)
_PAIR = ["page_row", "ad_row", "pool"]
_PAIRS_AT_ONCE = 200_000
_WORDED_AT_ONCE = 2_000  # each of these pairs takes a copy of its page's words


class Ranking(NamedTuple):
    """Every page is in one of the first two tables, which are in the order of the pages."""

    assignments: pl.DataFrame
    unassigned: pl.DataFrame
    candidates: pl.DataFrame
    """From which a lookup fills the places on any later day. A page's rows are together, and so are a pool's."""
    mentions: pl.DataFrame
    """Those of the pages' `Eligibility`."""
    reach: Counter[str]
    """The `reach_counts` of targets and overrides."""


@dataclass(frozen=True, eq=False)
class Ranker:
    """All that it takes to rank ads on any page. A *pair* is a `page_row` with an `ad_row`, which is in `ads`."""

    model: ContentModel
    described_ads: Descriptions
    rules: Rules
    rates: RateSource | None
    relevance: RelevanceSettings
    settings: RankingSettings
    day: date
    exploration: Exploration | None = None

    @classmethod
    def of(cls, model: ContentModel, inputs: AdInputs, day: date) -> Self:
        ads = filled_bids(inputs.ads, day)
        if inputs.ctr is None and not inputs.learns_rates:
            check_comparable(ads, day)
        rules = Rules.of(ads, model.taxonomy, inputs.page_rules)
        rates = None if inputs.ctr is None else Rates.of(inputs.ctr, ads["ad_id"], model.taxonomy)
        described, competes = model.describe_ads(ads), rules.running(day) & rules.marked(BY_RELEVANCE)
        rivals = rival_counts(text_numbers(ads).to_numpy(), is_one_item(ad_items(ads)), competes)
        described = replace(described, floors=default_floors(rivals, described, model.site_shares(described)))
        return cls(model, described, rules, rates, inputs.relevance, inputs.settings, day)

    @property
    def ads(self) -> pl.DataFrame:
        """The catalogue, with blank bids filled in."""
        return self.rules.ads

    @cached_property
    def slots(self) -> SlotFiller:
        return SlotFiller(self.ads, self.running(), self.floors, self.settings)

    @cached_property
    def floors(self) -> pl.Series:
        """Each ad's, for `scores`."""
        return self.ads.select(IS_TARGETED * float(self.relevance.floor)).to_series()

    @cached_property
    def least_relevance(self) -> pl.Series:
        """What each ad needs to be placed by relevance."""
        return pl.Series(floors_of(self.described_ads, self.relevance))

    @cached_property
    def pools(self) -> PoolMembers:
        return PoolMembers.of(self.rules)

    def running(self) -> np.ndarray:
        """Which ads run on the day."""
        return self.rules.running(self.day)

    def in_prospect(self) -> np.ndarray:
        return self.rules.in_prospect(self.day)

    def on(self, day: date) -> Self:
        """For another day. Without click rates, an ad waits while its kind of bid cannot be compared with the rest."""
        moved = replace(self, day=day)
        kinds = self.ads.filter(moved.running(), COMPETES_ON_BID)["bid_type"].unique()
        if self.rates is not None or len(kinds) < 2:
            return moved
        usual = self.ads.filter(self.running(), COMPETES_ON_BID)["bid_type"].min() or "cpc"
        return moved.only(~COMPETES_ON_BID | (pl.col("bid_type") == usual))

    def only(self, condition: pl.Expr) -> Self:
        """As if all other ads were paused."""
        return replace(self, rules=replace(self.rules, ads=self.ads.with_columns(pl.col("active") & condition)))

    def with_exploration(self, exploration: Exploration) -> Self:
        """With a bandit every pair has a rate, even in a run that has none of its own."""
        return replace(self, exploration=exploration, rates=self.rates or NoRates())

    def eligibility(self, pages: ClassifiedPages) -> Eligibility:
        return Eligibility(self.rules, self.model, pages)

    def search(self, pages: ClassifiedPages) -> Search:
        return Search(
            pages.descriptions, self.described_ads, self.pools, self.eligibility(pages), self.relevance, self._bands
        )

    def rank(self, pages: ClassifiedPages) -> Ranking:
        size = _PAIRS_AT_ONCE // (self.settings.candidate_count + SPARE_CANDIDATES)
        *tables, reach = zip(*(self._rank_batch(pages[rows]) for rows in blocks(len(pages), size)), strict=True)
        assignments, unassigned, candidates, mentions = map(pl.concat, tables)
        return Ranking(assignments, unassigned, candidates, mentions, sum(reach, Counter()))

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
        score = scores(pairs, self.floors.gather(pairs["ad_row"]))
        return pairs.with_columns(score=score, bid_type=pl.when(pl.col("bid").is_not_null()).then("bid_type"))

    def scored_anywhere(self, ad_rows: pl.Series, relevance: pl.Series) -> pl.DataFrame:
        """As pairs with no page in particular."""
        nowhere = pl.DataFrame({name: [None] for name in ("page", "url", "category")}).cast(pl.String)
        similarities = dict.fromkeys(SIMILARITIES, pl.lit(None, pl.Float64))
        pairs = pl.DataFrame({"ad_row": ad_rows, "relevance": relevance})
        pairs = pairs.with_columns(page_row=pl.lit(0, pl.Int64), **similarities)
        return self.scored(ClassifiedPages(nowhere, self.described_ads[:0]), pairs)

    @cached_property
    def _bands(self) -> np.ndarray | None:
        if np.sum(self.pools.members.get(Pool.TARGETED, 0)) <= self.settings.candidates:
            return None
        rated = self.scored_anywhere(pl.Series(np.arange(self.ads.height)), self.floors)
        return value_band(rated.select(VALUE).to_series().to_numpy())

    def _rank_batch(self, pages: ClassifiedPages) -> Ranking:
        search = self.search(pages)
        rows, in_prospect = search.eligibility.open_rows, self.in_prospect()
        shortlists = (search.best(pool, rows, in_prospect, self.slots.shortlist) for pool in self.pools.members)
        shortlist = self.scored(pages, pl.concat(shortlists))
        chosen, offers = self._fill(pages, search, shortlist)
        if self.exploration is not None:
            chosen = self._explore(self.exploration, chosen.sort(BEST_FIRST), shortlist)
        return Ranking(
            self._assignments(pages, chosen),
            self._unassigned(pages, search, np.setdiff1d(np.arange(len(pages)), chosen["page_row"])),
            offers.sort("page_row", "pool", maintain_order=True).with_columns(**HOW_PLACED).select(CANDIDATE_COLUMNS),
            search.eligibility.mentions,
            reach_counts(self.rules, search.eligibility, pages.frame),
        )

    def _fill(self, pages: ClassifiedPages, search: Search, found: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The pairs that take each page's places, and all that were offered: the shortlist, and any from beyond it."""
        offers: dict[int, Offers] = {}
        partial: dict[int, set[int]] = {}
        taken: dict[int, list] = {}
        offered, slots = [], self.slots
        rows = found["page_row"].unique().to_list()
        while True:
            offered.append(found)
            for row, pool, more in _by_page_and_pool(found):
                offers.setdefault(row, {}).setdefault(pool, []).extend(more)
                if len(more) == slots.shortlist:
                    partial.setdefault(row, set()).add(pool)
            lacking: dict[int, list[int]] = {}
            for row in rows:
                taken[row], short_pool = slots.fill(offers[row], self.settings.top_k, partial.get(row, ()))
                if short_pool is not None:
                    lacking.setdefault(short_pool, []).append(row)
                    partial[row].remove(short_pool)
            if not lacking:
                break
            rows = [row for short in lacking.values() for row in short]
            further = (self._further(search, Pool(pool), short, offers, taken) for pool, short in lacking.items())
            found = self.scored(pages, pl.concat(further))
        pairs = [(row, placement[2], placement[4]) for row, placements in taken.items() for placement in placements]
        everything = pl.concat(offered)
        return everything.join(pl.DataFrame(pairs, found[_PAIR].schema, orient="row"), _PAIR, "semi"), everything

    def _further(
        self, search: Search, pool: Pool, rows: list[int], offers: dict[int, Offers], taken: dict[int, list]
    ) -> pl.DataFrame:
        """The pool's next offers for these pages, among the running ads that still fit."""

        def wanted(some: np.ndarray, ads: np.ndarray) -> np.ndarray:
            room = self.slots.room_beside([[placement[2] for placement in taken[row]] for row in some], ads)
            for marks, row in zip(room, some, strict=True):
                marks[np.isin(ads, [offer[0] for offer in offers[row][pool]])] = False
            return room

        return search.best(pool, np.array(rows), self.running(), self.slots.shortlist, wanted)

    def _explore(self, exploration: Exploration, chosen: pl.DataFrame, shortlist: pl.DataFrame) -> pl.DataFrame:
        """Only standard ads give way, and only on pages that have no other kind."""
        is_standard = pl.col("pool").is_in([Pool.TARGETED, Pool.RELEVANT])
        running = shortlist.filter(self.running()[shortlist["ad_row"].to_numpy()]).filter(is_standard)
        competing = running.filter(pl.int_range(pl.len()).over("page_row", "pool") < self.settings.candidate_count)
        is_open = is_standard.all().over("page_row")
        explored = exploration.explore(chosen.filter(is_open), competing, self.slots, self.settings, self.day)
        return pl.concat([chosen.filter(~is_open), explored])

    def _assignments(self, pages: ClassifiedPages, pairs: pl.DataFrame) -> pl.DataFrame:
        pairs = pairs.sort(BEST_FIRST)
        shared_words = []
        for part in (pairs[rows] for rows in blocks(len(pairs), _WORDED_AT_ONCE)):
            sides = pages.descriptions[part["page_row"].to_numpy()], self.described_ads[part["ad_row"].to_numpy()]
            shared_words.append(self.model.shared_words(*sides).list.join(", "))
        rank = pl.int_range(1, pl.len() + 1).over("page_row")
        return pairs.with_columns(rank=rank, shared_words=pl.concat(shared_words), **HOW_PLACED).select(
            ASSIGNMENT_COLUMNS
        )

    def _unassigned(self, pages: ClassifiedPages, search: Search, rows: np.ndarray) -> pl.DataFrame:
        """Why no ad went on these pages: for what the page is, or else as told by the ad that came closest."""
        frame, standing = pages.frame[rows], search.eligibility.standing[rows]
        is_worded = pages.descriptions.enough_text[rows]
        closest = self._closest(search, rows[is_worded & standing["reason"].is_null().to_numpy()])
        is_relevant = pl.col("relevance") >= pl.col("floor")
        cases: list[tuple[pl.Expr, pl.Expr, pl.Expr | pl.Series]] = [
            (pl.col("reason").is_not_null(), pl.col("reason"), self.rules.of_pages.risk_details(frame, standing)),
            (pl.col("utility"), pl.lit("no_eligible_ad"), pl.lit(_ON_UTILITY_PAGES)),
            (pl.col("unread") == "not_judged", pl.lit("unread"), pl.lit("brand safety cannot judge its text")),
            (pl.lit(pl.Series(~is_worded)), pl.lit("too_little_text"), pl.lit(None, pl.String)),
            (is_relevant, pl.lit("no_eligible_ad"), pl.format(_CLOSEST + "is excluded: {}", "ad_id", "exclusion")),
            (~is_relevant, pl.lit("no_relevant_ad"), pl.format(_CLOSEST + "has relevance {}", "ad_id", _ROUNDED)),
            (pl.lit(True), pl.lit("no_eligible_ad"), pl.lit("every ad is targeted elsewhere, or excluded")),
        ]
        why = pl.coalesce(pl.when(holds).then(pl.struct(reason=reason, detail=text)) for holds, reason, text in cases)
        judged = frame.select("page", "url").hstack(standing).with_columns(page_row=pl.Series(rows, dtype=pl.Int64))
        judged = judged.join(closest, on="page_row", how="left", maintain_order="left")
        return judged.select("page", "url", why.struct.unnest())

    def _closest(self, search: Search, rows: np.ndarray) -> pl.DataFrame:
        """(page_row, ad_id, relevance, floor, exclusion) of each page's most relevant ad that goes by relevance."""
        found = search.closest(rows, self.rules.marked(BY_RELEVANCE))
        return found.select(
            "page_row",
            "relevance",
            search.eligibility.exclusions(found["page_row"], found["ad_row"], self.day),
            ad_id=self.ads["ad_id"].gather(found["ad_row"]),
            floor=self.least_relevance.gather(found["ad_row"]),
        )


def _by_page_and_pool(pairs: pl.DataFrame) -> list[tuple[int, int, list]]:
    """The `Offer`s of each page and pool, whose rows are together."""
    offers = list(
        zip(
            *(column.to_list() for column in pairs.select("ad_row", "relevance", pl.col("pctr").fill_null(1))),
            strict=True,
        )
    )
    runs = (
        pairs.with_row_index("start")
        .group_by("page_row", "pool", maintain_order=True)
        .agg(pl.col("start").first(), pl.len())
    )
    return [(row, pool, offers[start : start + size]) for row, pool, start, size in runs.rows()]
