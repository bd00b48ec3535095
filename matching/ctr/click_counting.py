"""From all the joined rows of some pages to what the fits take: counts for each pair, and a sample of impressions."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from matching.ctr.click_joining import HELD_OUT, Catalogue, Totals
from matching.ctr.click_reports import SCHEMA
from matching.kernels.hashing import combine_hashes, reseeded
from matching.storage.counts import Counts

SAMPLE_ROWS = 200_000
_PAIR = ("page_row", "ad_row")
_IS_POSSIBLE = pl.col("clicks") <= pl.col("impressions")


def narrowed(rows: pl.DataFrame) -> pl.DataFrame:
    """In under half the memory, for a shuffle: small whole numbers take few bytes, and an empty column none."""
    kept = (column for column in rows if column.name in _PAIR or column.count() or rows.is_empty())
    return pl.DataFrame([column if column.name in _PAIR else column.shrink_dtype() for column in kept])


def widened(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Joined rows again, from their `narrowed` parts."""
    return pl.concat([SCHEMA.to_frame().drop("ad_id", "url"), *parts], how="diagonal_relaxed")


def all_pairs(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """The `narrowed` results of `count_pairs`, sorted. They stay narrow, so widen a column before adding it up."""
    return pl.concat(parts, how="vertical_relaxed").sort(_PAIR)


def count_pairs(rows: pl.DataFrame, totals: Totals) -> pl.DataFrame:
    """(page_row, ad_row, impressions, clicks), and of those the `later_impressions` and `later_clicks`."""
    later = (pl.col("time") >= pl.lit(totals.held_out_from, pl.Int64)).fill_null(False)
    counts = pl.col("impressions", "clicks")
    pairs = rows.group_by(_PAIR).agg(counts.sum(), (counts * later).sum().name.prefix("later_"))
    return pairs.filter(pl.any_horizontal(counts > 0)).sort(_PAIR)


def possible_pairs(pairs: pl.DataFrame, catalogue: Catalogue) -> tuple[pl.DataFrame, Counts]:
    """`all_pairs` without those that have more clicks than impressions, which tell of no rate.

    They are no cause to refuse a report: an ad server books a click on its own day, maybe without the impression.
    """
    others = pairs.filter(~_IS_POSSIBLE).cast({"impressions": pl.Int64, "clicks": pl.Int64})
    if others.is_empty():
        return pairs, Counts()
    worst = catalogue.named(others.sort("clicks", descending=True, maintain_order=True).head(1)).row(0, named=True)
    note = (
        f"Counts with more clicks than impressions were left out, for {others.height:,} of {pairs.height:,} pairs of "
        f"ad and page. {worst['ad_id']!r} has {worst['clicks']:,} on {worst['impressions']:,}"
        + (f" at {worst['page']}." if worst["page"] else ".")
    )
    fewer = Counter({f"clicks.{name}": -int(others[name].sum()) for name in ("impressions", "clicks")})
    return pairs.filter(_IS_POSSIBLE), Counts(fewer, notes={note})


def counts_table(pairs: pl.DataFrame, catalogue: Catalogue) -> pl.DataFrame:
    return catalogue.named(pairs.filter(_IS_POSSIBLE)).select("page", "ad_id", "impressions", "clicks")


def impressions_table(rows: pl.DataFrame, catalogue: Catalogue) -> pl.DataFrame:
    """As `--clicks` and `admatch ctr train` take it."""
    time = pl.from_epoch("time").dt.replace_time_zone("UTC")
    rows = catalogue.named(rows.sort("time", *_PAIR, "user", "clicks"))
    return rows.select("user_id", time, "page", "ad_id", clicked=pl.col("clicks") > 0)


def earlier(pairs: pl.DataFrame) -> pl.DataFrame:
    return pairs.select(*_PAIR, *(pl.col(name) - pl.col(f"later_{name}") for name in ("impressions", "clicks")))


def split_at_random(pairs: pl.DataFrame, seed: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Sorted pairs, as the counts to learn from and those held out. Each impression draws its own side."""
    random = np.random.default_rng(seed % 2**64)

    def drawn(counts: pl.Series) -> pl.Series:
        return pl.Series(random.binomial(counts.to_numpy(), HELD_OUT)).cast(counts.dtype)

    clicks = drawn(pairs["clicks"])
    impressions = clicks + drawn(pairs["impressions"] - pairs["clicks"])
    held_out = pairs.select(*_PAIR, impressions=impressions, clicks=clicks)
    rest = pairs.select(*_PAIR, pl.col("impressions") - impressions, pl.col("clicks") - clicks)
    return rest, held_out.filter(pl.col("impressions") > 0)


def sample_weights(totals: Totals) -> tuple[float, float]:
    """How many impressions a sampled non-click, and a click, stands for. Clicks may fill half of the sample."""
    others = totals.impressions - totals.clicks
    clicks = min(totals.clicks, max(SAMPLE_ROWS // 2, SAMPLE_ROWS - others))
    return max(others / max(SAMPLE_ROWS - clicks, 1), 1), max(totals.clicks / max(clicks, 1), 1)


def sample_impressions(rows: pl.DataFrame, totals: Totals, seed: int) -> pl.DataFrame:
    """Of the rows with a time or a user, each with its `draw`. Their order and sharding play no part."""
    rows = rows.filter(pl.col("time").is_not_null() | pl.col("user").is_not_null())
    rows = rows.sort(*_PAIR, "time", "user", "clicks")
    page = pl.col("page_row").cast(pl.UInt64).fill_null(2**32)
    keys = rows.select(page, pl.int_range(pl.len(), dtype=pl.UInt64).over(page).alias("place"))
    draws = reseeded(combine_hashes(*(column.to_numpy(writable=True) for column in keys)), seed) / 2.0**64
    weights = np.array(sample_weights(totals))[rows["clicks"].to_numpy()]
    return rows.drop("impressions").with_columns(draw=draws * weights).filter(pl.col("draw") <= 1)
