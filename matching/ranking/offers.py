"""The pairs of a page and an ad that may get some of the page's views: by the delivery plan, or in the holdout."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from matching.content.pages import ClassifiedPages
from matching.content.vectors import blocks
from matching.ranking.bids import scores
from matching.ranking.pools import PLACED_BY, Pool, Search
from matching.ranking.ranker import BEST_FIRST, HOW_PLACED, Ranker, Ranking
from matching.ranking.relevance import pair_relevance
from matching.ranking.targeting import TARGET_COLUMNS

IS_PACED = (pl.col("impression_goal").fill_null(0) > 0) | pl.col("max_impressions").is_not_null()
RELEVANT_PER_PAGE = 50
TARGETED_PER_PAGE = 20  # the most relevant, and as many again at random
VIEWS_PER_FURTHER_AD = 20
_PAIRS_AT_ONCE = 1 << 22
_COLUMNS = ("page", "ad_id", "relevance", "pctr", "placed_by")
LEAST_RANDOM_ADS, MOST_RANDOM_ADS = 3, 100
VIEWS_PER_RANDOM_AD = 100  # or the luck of a busy page's few ads would pass for a lift


def plan_offers(ranker: Ranker, pages: ClassifiedPages, ranking: Ranking) -> pl.DataFrame:
    """(page, ad_row, ad_id, score, relevance, pctr, priority, placed_by, rank), one row for each pair.

    A page has its pins, sponsorships and house ads, its *paced* ads (with a goal or cap), and its `assignments`, with
    at least one standard ad that is not paced if any suits it. Only those last must run on the day; the others may
    start later. `priority` is the pair's, so `house` for the fallback ad, and `rank` is that in `assignments`, or null.
    """
    ads = ranker.ads.with_row_index("ad_row").with_columns(
        paced=IS_PACED, booked=pl.lit(pl.Series(ranker.in_prospect())) & ~(pl.col("end") < ranker.day).fill_null(False)
    )
    kinds = ads.select("ad_id", "priority", "paced", "booked")
    is_standard = (pl.col("priority") == "standard") & pl.col("placed_by").is_in(["relevance", "target"])
    assigned = ranking.assignments.select(_COLUMNS).join(kinds, on="ad_id")
    unranked = ranking.candidates.select(_COLUMNS).join(kinds, on="ad_id").filter("booked", ~is_standard)
    found = [assigned.select(_COLUMNS), unranked.select(_COLUMNS)]

    paced = ads.select(pl.col("paced") & pl.col("booked")).to_series().to_numpy()
    lacks_open_ad = ~(is_standard & ~pl.col("paced")).any() & (pl.col("placed_by") != "house").any()
    crowded = assigned.group_by("page").agg(lacks=lacks_open_ad).filter("lacks")["page"]
    if paced.any() or len(crowded):
        pages = pages if paced.any() else pages.where(pl.col("page").is_in(crowded.implode()))
        search, rows = ranker.search(pages), pages.frame["page"].is_in(crowded.implode()).arg_true().to_numpy()
        pairs = [_best_open(ranker, pages, search, rows, ranker.running() & ~paced)]
        pairs += [ranker.scored(pages, some) for some in _paced_pairs(ranker, pages, search, paced)]
        found += [some.with_columns(**HOW_PLACED).select(_COLUMNS) for some in pairs]

    offers = pl.concat(found).sort(pl.col("placed_by") == "house").unique(["page", "ad_id"], keep="first")
    offers = offers.join(ads.select("ad_id", "ad_row", "bid", "bid_type", "priority"), on="ad_id")
    offers = offers.join(ranking.assignments.select("page", "ad_id", "rank"), on=["page", "ad_id"], how="left")
    priority = pl.when(pl.col("placed_by") == "house").then("placed_by").otherwise("priority").alias("priority")
    score = scores(offers, ranker.floors.gather(offers["ad_row"]))
    columns = "page", "ad_row", "ad_id", score, "relevance", "pctr", priority, "placed_by", "rank"
    return offers.select(columns).sort("page", "ad_row")


def _best_open(
    ranker: Ranker, pages: ClassifiedPages, search: Search, rows: np.ndarray, open_ads: np.ndarray
) -> pl.DataFrame:
    found = (search.best(pool, rows, open_ads, ranker.settings.candidates) for pool in (Pool.TARGETED, Pool.RELEVANT))
    return ranker.scored(pages, pl.concat(found)).sort(BEST_FIRST).unique("page_row", keep="first")


def _paced_pairs(ranker: Ranker, pages: ClassifiedPages, search: Search, paced: np.ndarray) -> Iterator[pl.DataFrame]:
    rows = search.eligibility.open_rows
    for pool in (Pool.RELEVANT, Pool.TARGETED):
        if len(ads := np.flatnonzero(ranker.pools.members.get(pool, False) & paced)):
            count = RELEVANT_PER_PAGE if PLACED_BY[pool] == "relevance" else TARGETED_PER_PAGE
            yield search.most_relevant(pool, rows, paced, count, every_copy=True)
            if pool == Pool.TARGETED and len(ads) > count:
                yield from (_drawn(ranker, pages, search, rows[part], ads) for part in _blocks(rows, ads))


def _blocks(rows: np.ndarray, ads: np.ndarray) -> Iterator[slice]:
    return iter(blocks(len(rows), max(_PAIRS_AT_ONCE // len(ads), 1)))


def _drawn(ranker: Ranker, pages: ClassifiedPages, search: Search, rows: np.ndarray, ads: np.ndarray) -> pl.DataFrame:
    """Some of each page's targeted ads, whatever their relevance, so that one which suits no page gets pages too.

    A busier page takes more. Every distinct target has the same chance, and its ads share that by their goals, so a
    narrow buy is not lost among many that run everywhere. It is a weighted sample, as by Efraimidis and Spirakis
    (2006), of hashes, so it is the same in any sharding.
    """
    from matching.kernels.hashing import hash_text

    goal = pl.coalesce(pl.col("impression_goal").replace(0, None), "max_impressions").cast(pl.Float64)
    target = (pl.col(column).list.sort().list.join("\n") for column in TARGET_COLUMNS)
    weights = ranker.ads[ads].select(goal / goal.sum().over(target)).to_series().to_numpy().astype(np.float32)
    by_page, by_ad = hash_text(pages.frame["page"].gather(rows)), hash_text(ranker.ads["ad_id"].gather(ads))
    mixed = (by_page[:, None] | np.uint64(1)) * by_ad  # multiply-shift: the high bits are as good as random
    turns = -np.log(((mixed >> np.uint64(41)).astype(np.float32) + 0.5) / 2**23) / weights
    turns[~search.allowed(Pool.TARGETED, rows, ads)] = np.inf
    wanted = TARGETED_PER_PAGE + pages.frame["views"].gather(rows).fill_null(0).to_numpy() // VIEWS_PER_FURTHER_AD
    last = np.take_along_axis(np.sort(turns, axis=1), np.minimum(wanted, len(ads))[:, None] - 1, axis=1)
    page, ad = np.nonzero((turns <= last) & np.isfinite(turns))
    found = pair_relevance(pages.descriptions, ranker.described_ads, rows[page], ads[ad], ranker.relevance)
    return found.with_columns(pool=pl.lit(int(Pool.TARGETED), pl.Int8))


def holdout_ads(ranker: Ranker, pages: ClassifiedPages) -> pl.DataFrame:
    """(page, ad_id): a sample of the standard ads with no goal or cap that the rules allow there, relevant or not.

    It is drawn from hashes, so it is the same in any sharding, and new each day.
    """
    from matching.kernels.hashing import hash_text, reseeded

    eligibility = ranker.eligibility(pages)
    ads = np.flatnonzero(ranker.running() & ranker.rules.marked((pl.col("priority") == "standard") & ~IS_PACED))
    rows = eligibility.open_rows if len(ads) else ads
    by_page = hash_text(pages.frame["page"]) | np.uint64(1)
    by_ad = reseeded(hash_text(ranker.ads["ad_id"].gather(ads)), ranker.day.toordinal())
    views = pages.frame["views"].fill_null(0).to_numpy()
    wanted = (LEAST_RANDOM_ADS + views // VIEWS_PER_RANDOM_AD).clip(max=min(MOST_RANDOM_ADS, len(ads))).astype(np.intp)
    found = [pl.DataFrame(schema={"page": pl.String, "ad_id": pl.String})]
    for part in (rows[some] for some in blocks(len(rows), max(_PAIRS_AT_ONCE // max(len(ads), 1), 1))):
        if len(part):
            allowed = eligibility.allowed_by_interest(part, ads)
            draws = np.where(allowed, by_page[part, None] * by_ad, np.iinfo(np.uint64).max)
            most = wanted[part].max()
            lowest = np.sort(np.partition(draws, most - 1, axis=1)[:, :most], axis=1)
            page, ad = np.nonzero(allowed & (draws <= np.take_along_axis(lowest, wanted[part, None] - 1, axis=1)))
            found.append(pl.DataFrame([pages.frame["page"].gather(part[page]), ranker.ads["ad_id"].gather(ads[ad])]))
    return pl.concat(found)
