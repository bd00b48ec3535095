"""Ads by interest: those that are relevant to what a segment reads, offered to it on any page that allows them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from matching.content.examples import ad_items
from matching.content.model import ranked_categories
from matching.content.pages import ClassifiedPages, sensitive_paths
from matching.content.taxonomy import builtin_taxonomy
from matching.ctr.back_off import Rates
from matching.ranking.eligibility import Eligibility, Rules
from matching.ranking.exclusions import PAGE_EXCLUSIONS
from matching.ranking.pools import Pool
from matching.ranking.ranker import Ranker
from matching.ranking.relevance import pair_relevance
from matching.ranking.slots import OfferTable, Placement, SegmentInterests
from matching.ranking.targeting import IS_TARGETED
from matching.safety.risks import UNREAD

ADS_OF_INTEREST = 10
NONE_BY_INTEREST = (
    "No ad is offered by interest, as those in sensitive categories cannot be told apart in this language. "
    "Pass a multilingual --embedding, or --use-sensitive-pages if the site has no such category."
)
_LEAST_INTEREST = 0.25  # of the segment's strongest
_WHOLE = 10_000  # weights travel as whole numbers, so that they add up the same in any order
_SCHEMA = pl.Schema(
    {"segment": pl.Int32, "page": pl.String, "rank": pl.Int64, "ad_id": pl.String}
    | dict.fromkeys(("score", "relevance", "pctr"), pl.Float64)
)


def digest_reading(visits: pl.DataFrame, candidates: pl.DataFrame) -> pl.DataFrame:
    """(segment, ad_id, reading, relevant) for one shard of `segment_pages` and `candidates`.

    A page counts by the segment's readers and by their share of its readers, so the home page says little.
    """
    users = pl.col("users")
    weighted = visits.select("segment", "page", reading=_WHOLE * users * users // users.sum().over("page"))
    pairs = weighted.join(candidates.filter(placed_by="relevance"), on="page")
    relevant = (pl.col("reading") * pl.col("relevance")).cast(pl.Int64)
    return pairs.group_by("segment", "ad_id").agg(pl.col("reading").sum(), relevant=relevant.sum())


def interests_of(ranker: Ranker, digests: Sequence[pl.DataFrame], use_sensitive: bool) -> pl.DataFrame:
    """The `segment_interests` table: (segment, ad_id, interest, pctr), the strongest first.

    An ad's interest is its mean relevance to the segment's reading. It is scaled so that the ad which suits most of
    that reading keeps the relevance that it has there. An ad in a sensitive category follows nobody around.
    """
    ads = ranker.ads.with_row_index("ad_row").filter(~IS_TARGETED, priority="standard").select("ad_id", "ad_row")
    totals = pl.concat(digests).group_by("segment", "ad_id").sum().join(ads, on="ad_id")
    if not use_sensitive:
        totals = totals.filter(~pl.col("ad_row").is_in(_maybe_sensitive(ranker, totals["ad_row"].unique()).implode()))
    interest = pl.col("interest")
    strongest = (
        totals.with_columns(interest=pl.col("relevant") / pl.col("reading").max().over("segment"))
        .filter(interest > _LEAST_INTEREST * interest.max().over("segment"))
        .sort("segment", -interest, "ad_id")
    )
    # An ad that has not started takes no place from one that runs.
    runs = pl.lit(pl.Series(ranker.running())).gather("ad_row")
    kept = strongest.with_columns(runs=runs).filter(pl.int_range(pl.len()).over("segment", "runs") < ADS_OF_INTEREST)
    return kept.select("segment", "ad_id", "interest", ranker.scored_anywhere(kept["ad_row"], kept["interest"])["pctr"])


def _maybe_sensitive(ranker: Ranker, ad_rows: pl.Series) -> pl.Series:
    """Those of them in a sensitive category. In a language that the model does not know, any might be."""
    if not (model := ranker.model).understands_language:
        return ad_rows
    by_text = ranked_categories(model.second_opinion(ad_items(ranker.ads[ad_rows])["text"]), builtin_taxonomy(), 1)
    categories = pl.concat([model.categories(ranker.described_ads[ad_rows.to_numpy()], 1), by_text])
    paths = sensitive_paths(model.taxonomy) + sensitive_paths(builtin_taxonomy())
    return ad_rows.gather(categories.filter(pl.col("category").is_in(paths))["row"])


def interests_by_segment(interests: pl.DataFrame, ad_ids: pl.Series) -> dict[int, SegmentInterests]:
    """Each segment's rows of `segment_interests`."""
    rows = interests.with_columns(pl.col("ad_id").cast(pl.Enum(ad_ids)).to_physical(), pl.col("pctr").fill_null(1))
    by_segment: dict[int, SegmentInterests] = {}
    for segment, ad, interest, pctr in rows.select("segment", "ad_id", "interest", "pctr").iter_rows():
        by_segment.setdefault(segment, SegmentInterests({})).ads[ad] = interest, pctr
    return by_segment


def interest_exclusions(
    ranker: Ranker, pages: ClassifiedPages, interests: pl.DataFrame, mentions: pl.DataFrame
) -> pl.DataFrame:
    """The `interest_bars` table, (ad_ids, pages): the ads of interest that may not go on each of these pages.

    `mentions` is that of the pages' `Ranking`.
    """
    liked = ranker.ads.join(interests, on="ad_id", how="semi", maintain_order="left")
    rules = Rules.of(liked, ranker.model.taxonomy, ranker.rules.of_pages)
    eligibility = Eligibility(rules, ranker.model, pages, mentions)
    excluded = ~eligibility.allowed_by_interest(np.arange(len(pages)), np.arange(len(liked)))
    rows = np.flatnonzero(excluded.any(axis=1))
    _, examples, kinds = np.unique(np.packbits(excluded[rows], axis=1), axis=0, return_index=True, return_inverse=True)
    ad_ids = [liked["ad_id"].filter(excluded[row]) for row in rows[examples]]
    by_kind = pl.DataFrame({"kind": kinds, "pages": pages.frame["page"][rows]}).group_by("kind")
    return by_kind.agg("pages").sort("kind").select(pl.Series("ad_ids", ad_ids, pl.List(pl.String)), "pages")


def excluded_by_page(exclusions: pl.DataFrame, ad_ids: pl.Series) -> dict[str, frozenset[int]]:
    """From `interest_exclusions`."""
    rows = exclusions.with_columns(pl.col("ad_ids").cast(pl.List(pl.Enum(ad_ids))).to_physical())
    by_page: dict[str, frozenset[int]] = {}
    for ads, pages in rows.iter_rows():
        by_page.update(dict.fromkeys(pages, frozenset(ads)))
    return by_page


def rates_for_segments(ctr: pl.DataFrame | None, carried_on: Sequence[int]) -> tuple[pl.DataFrame | None, set[str]]:
    """The CTR file's rows for segments of the previous run that carry on, and a note on the other segments' rows."""
    if ctr is None:
        return None, set()
    rows = ctr.drop_nulls("segment").with_columns(pl.col("segment").str.replace(r"^0*(\d+?)(?:[.,]0*)?$", "$1"))
    known = pl.col("segment").is_in([str(segment) for segment in carried_on])
    lost = rows.filter(~known)
    note = (
        f"Rows of the CTR file name a segment that does not carry on from a previous run, and are not used: "
        f"{lost['rows'].sum():,}, such as {lost['segment'].min()!r}. Use that run's ids, and name it with --previous."
    )
    return rows.filter(known), {note} if lost.height else set()


@dataclass(frozen=True, eq=False)
class SegmentRanker:
    """Makes `segment_assignments`."""

    ranker: Ranker
    interests: pl.DataFrame
    ctr: pl.DataFrame | None
    """The rows of the CTR file that are for these segments."""

    def anywhere(self) -> pl.DataFrame:
        """For a page that the run never saw: ads that accept `unread`, and shun no keyword, category or page."""
        ranker = self.ranker
        banned = ranker.rules.of_pages.overrides.rows.filter(action="ban")["value"]
        free = ranker.ads.with_row_index("ad_row").filter(
            pl.col("accepts").list.contains(UNREAD) | (UNREAD in ranker.settings.allow),
            pl.col("negative_keywords").list.len() + pl.col("blocked_categories").list.len() == 0,
            ~pl.col("ad_id").is_in(banned.implode()),
        )
        rows: list[tuple] = []
        interests = self.interests.drop("pctr").join(free["ad_id", "ad_row"], on="ad_id", maintain_order="left")
        for (segment,), own in interests.group_by("segment", maintain_order=True):
            rated = ranker.scored_anywhere(own["ad_row"], own["interest"])
            rated = self._with_own_rates(segment, rated)
            offers = rated.select("ad_row", "relevance", pl.col("pctr").fill_null(1)).rows()
            rows += self._rows(segment, None, ranker.slots.fill({Pool.RELEVANT: offers}, ranker.settings.top_k).taken)
        return self._table(rows)

    def on_pages(
        self,
        pages: ClassifiedPages,
        exclusions: pl.DataFrame,
        visits: pl.DataFrame,
        candidates: pl.DataFrame,
        unassigned: pl.DataFrame,
    ) -> pl.DataFrame:
        """For one shard of pages, with its `interest_exclusions`, `segment_pages`, `candidates` and `unassigned`."""
        ranker, ad_ids = self.ranker, self.ranker.ads["ad_id"]
        visits = visits.join(unassigned.filter(pl.col("reason").is_in(PAGE_EXCLUSIONS)), on="page", how="anti")
        visits = visits.join(pages.frame.select("page").with_row_index("page_row"), on="page").sort("segment", "page")
        by_segment, excluded = interests_by_segment(self.interests, ad_ids), excluded_by_page(exclusions, ad_ids)
        visits = visits.select("segment", "page", "page_row")
        liked = visits.join(self.interests, on="segment", maintain_order="left_right")
        liked = liked.with_columns(self._rates(pages, liked).fill_null(1))
        rows: list[tuple] = []
        for (segment,), own in visits.group_by("segment", maintain_order=True):
            of_segment = by_segment.get(segment, SegmentInterests({}))
            offered = own.join(candidates, on="page", maintain_order="right")
            if self._rates_differ_by_segment:
                offered = offered.with_columns(self._rates(pages, offered))
            stored = OfferTable.of(offered, ranker.ads)
            rates = liked.filter(segment=segment)["pctr"].to_numpy().reshape(own.height, len(of_segment.ads))
            for page, here in zip(own["page"], rates.tolist(), strict=True):
                ads = {ad: (liking[0], pctr) for (ad, liking), pctr in zip(of_segment.ads.items(), here, strict=True)}
                on_page = SegmentInterests(ads, excluded=excluded.get(page, frozenset()))
                filled = ranker.slots.fill(stored.on(page), ranker.settings.top_k, of_segment=on_page)
                rows += self._rows(segment, page, filled.taken)
        return self._table(rows)

    @property
    def _rates_differ_by_segment(self) -> bool:
        from matching.ctr.pair_scoring import LearntRates  # here, since the lookup does without Numba

        has_model = isinstance(self.ranker.rates, LearntRates) and bool(self.ranker.rates.models)
        return has_model or self.ctr is not None or self.ranker.exploration is not None

    def _rates(self, pages: ClassifiedPages, pairs: pl.DataFrame) -> pl.Series:
        """The pCTR of each (segment, page_row, ad_id). A segment's rows are together."""
        ranker = self.ranker
        if ranker.rates is None or pairs.is_empty():
            return pl.repeat(None, pairs.height, dtype=pl.Float64, eager=True).alias("pctr")
        ad_rows = pairs["ad_id"].cast(pl.Enum(ranker.ads["ad_id"])).to_physical()
        found = pair_relevance(pages.descriptions, ranker.described_ads, pairs["page_row"], ad_rows, ranker.relevance)
        scored = ranker.scored(pages, found.with_columns(pairs["segment"].cast(pl.Int32)))
        by_segment = scored.group_by("segment", maintain_order=True)
        return pl.concat(self._with_own_rates(segment, own)["pctr"] for (segment,), own in by_segment)

    def _with_own_rates(self, segment: int, pairs: pl.DataFrame) -> pl.DataFrame:
        """A segment's row for the page, its category or the ad beats any rate that is for everybody."""
        if self.ctr is None or (own := self.ctr.filter(segment=str(segment))).is_empty():
            return pairs
        rates = Rates.of(own.with_columns(segment=None), self.ranker.ads["ad_id"], self.ranker.model.taxonomy)
        found = rates.attach(pairs.select("page", "category", "ad_id"))
        return pairs.with_columns(
            found["pctr"].zip_with(found["ctr_source"].is_in(["page", "category", "ad"]), pairs["pctr"])
        )

    @staticmethod
    def _rows(segment: int, page: str | None, taken: list[Placement]) -> Iterator[tuple]:
        return (
            (segment, page, rank, ad, -score, -relevance, pctr)
            for rank, (score, relevance, ad, pctr, _) in enumerate(taken, 1)
        )

    def _table(self, rows: list[tuple]) -> pl.DataFrame:
        table = pl.DataFrame(rows, {**_SCHEMA, "ad_id": pl.Int64}, orient="row")
        ad_ids = self.ranker.ads["ad_id"].gather(table["ad_id"])
        return table.with_columns(ad_ids, pctr=pl.when(self.ranker.rates is not None).then("pctr"))
