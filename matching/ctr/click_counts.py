"""Rows of clicks, joined to the run's pages and ads, as what the fits take: counts for each pair, and a sample."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from matching.ctr.click_reports import SCHEMA
from matching.errors import InputError
from matching.kernels.hashing import combine_hashes, reseeded
from matching.logs.settings import ViewSettings
from matching.sources.ads import as_catalogued
from matching.storage.counts import Counts
from matching.urls import page_keys

HARDLY_ANY = 0.05
"""The run fails if less than this share of the rows joins, and less than this share of the impressions."""
TOO_MANY_FOR_NO_CLICK = 1_000
"""At a rate of 0.5%, so many impressions go without a click less than once in a hundred times."""
HELD_OUT = 0.2
_TIMES_KEPT = 2_000
SAMPLE_ROWS = 200_000
_PAIR = ("page_row", "ad_row")
_OF_PAIR = pl.selectors.by_name(*_PAIR, "slot_factor", require_all=False)
_IS_POSSIBLE = pl.col("clicks") <= pl.col("impressions")


class Digest(NamedTuple):
    """Of some rows. Those of any split of the rows come to the same."""

    counts: Counter[str]
    strangers: dict[str, str]
    """An `ad_id`, and a `page`, that did not join."""
    times: pl.DataFrame
    """(draw, time) of the rows with the lowest draws."""


@dataclass(frozen=True, eq=False)
class Catalogue:
    """A `page_row` is a place in `pages`, and an `ad_row` one in `ads`."""

    pages: pl.DataFrame
    """(page, category), sorted."""
    ads: pl.DataFrame
    """(ad_id, ad_category)."""
    sites: tuple[str, ...]

    def join(self, rows: pl.DataFrame) -> tuple[pl.DataFrame, Digest]:
        """The rows of known ads, with `ad_row` and `page_row` for `ad_id` and `url`.

        One whose page is unknown has not joined, but still tells of its ad: it stays, with a null `page_row`.
        """
        urls = rows.select(pl.col("url").drop_nulls().unique())
        urls = urls.with_columns(page=page_keys(urls["url"], self.sites))
        urls = urls.join(self.pages.select("page").with_row_index("page_row"), on="page", how="left")
        rows = rows.with_columns(ad_id=as_catalogued(rows["ad_id"], self.ads["ad_id"])).join(urls, on="url", how="left")
        rows = rows.join(self.ads.select("ad_id").with_row_index("ad_row"), on="ad_id", how="left")
        known = rows.drop_nulls("ad_row")
        lost = known.filter(pl.col("page").is_not_null(), pl.col("page_row").is_null())
        counts = Counter(
            rows=rows.height,
            unknown_ad=rows.height - known.height,
            unknown_page=lost.height,
            impressions=int(known["impressions"].sum()),
            clicks=int(known["clicks"].sum()),
            all_impressions=int(rows["impressions"].sum()),
            lost_impressions=int(lost["impressions"].sum()),
        )
        strangers = {"ad_id": rows.filter(pl.col("ad_row").is_null())["ad_id"].min(), "page": lost["page"].min()}
        known = known.drop("ad_id", "url", "page")
        return known, Digest(counts, {key: str(text) for key, text in strangers.items() if text}, _some_times(known))

    def named(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows with the columns of their pages and ads."""
        return rows.with_columns(
            *(column.gather(rows["page_row"]) for column in self.pages),
            *(column.gather(rows["ad_row"]) for column in self.ads),
        )


class Totals(NamedTuple):
    """Of all rows of known ads."""

    impressions: int
    clicks: int
    held_out_from: int | None
    """The time at which the latest fifth of the impressions starts, if they have times."""


class ClickSource(NamedTuple):
    """How messages speak of where the rows came from."""

    name: str
    if_no_impression: str
    if_no_click: str

    @classmethod
    def of_file(cls, path: str) -> Self:
        advice = "Check that its `clicks` or `clicked` column is filled in, or leave out --clicks."
        return cls(path, "Check it against the days and ads that ran.", advice)

    @classmethod
    def of_logs(cls, views: ViewSettings) -> Self | None:
        """None for the snippet's beacons alone."""
        if views.impression_url is None:
            return None
        advice = "Compare the pattern with a line of the log."
        return cls(
            "--impression-url",
            f"No request by a person fits {views.impression_url!r}. {advice}",
            f"No request by a person fits --click-url {views.click_url!r} after an impression of its ad. {advice}",
        )


def sum_up(digests: Sequence[Digest], catalogue: Catalogue, origin: ClickSource | None) -> tuple[Totals, Counts]:
    """Fails the run if the clicks that the user gave are of no use. Beacons never do, since anybody can send them."""
    counts: Counter[str] = sum((digest.counts for digest in digests), Counter())
    joined = counts["rows"] - counts["unknown_ad"] - counts["unknown_page"]
    if origin:
        _check_useful(counts, joined, digests, catalogue, origin)
    times = _lowest(pl.concat(digest.times for digest in digests))["time"].sort()
    held_out_from = times[int(len(times) * (1 - HELD_OUT))] if len(times) else None
    shown = Counter(ctr_rows=counts["rows"], ctr_joined=joined)
    shown.update({f"clicks.{name}": counts[name] for name in ("impressions", "clicks", "unknown_ad", "unknown_page")})
    findings = {"unknown_ad": _stranger(digests, "ad_id")} if counts["unknown_ad"] else {}
    return Totals(counts["impressions"], counts["clicks"], held_out_from), Counts(shown, findings=findings)


def _check_useful(
    counts: Counter[str], joined: int, digests: Sequence[Digest], catalogue: Catalogue, origin: ClickSource
) -> None:
    source = origin.name
    if not counts["all_impressions"]:
        raise InputError(f"{source}: there is no impression to learn from. {origin.if_no_impression}")
    joined_impressions = counts["impressions"] - counts["lost_impressions"]
    if (
        not joined_impressions
        or max(joined / counts["rows"], joined_impressions / counts["all_impressions"]) < HARDLY_ANY
    ):
        raise InputError(
            f"{source}: only {joined:,} of {counts['rows']:,} rows join with the run's ads and pages. "
            + _mismatch(digests, catalogue, "ad_id" if counts["unknown_ad"] >= counts["unknown_page"] else "page")
        )
    if counts["clicks"] > counts["impressions"]:
        raise InputError(
            f"{source}: there are {counts['clicks']:,} clicks on {counts['impressions']:,} impressions. "
            "Are the two columns swapped?"
        )
    if not counts["clicks"] and counts["impressions"] >= TOO_MANY_FOR_NO_CLICK:
        raise InputError(
            f"{source}: there are {counts['impressions']:,} impressions and not one click. {origin.if_no_click}"
        )


def _stranger(digests: Sequence[Digest], key: str) -> str:
    return min((digest.strangers[key] for digest in digests if key in digest.strangers), default="")[:200]


def _mismatch(digests: Sequence[Digest], catalogue: Catalogue, key: str) -> str:
    theirs = _stranger(digests, key)
    if key == "ad_id":
        ours = catalogue.ads["ad_id"][0]
        return f"Its ads look like {theirs!r}, and those of --ads like {ours!r}. Use the same ids in both."
    ours = catalogue.pages["page"].last()
    return (
        f"Its pages look like {theirs!r}, and the run's like {ours!r}. Use the same addresses, or leave the page out."
    )


def _some_times(rows: pl.DataFrame) -> pl.DataFrame:
    timed = rows.select("time", pl.col("page_row").fill_null(0), "ad_row").drop_nulls()
    time, page, ad = (column.to_numpy().astype(np.uint64) for column in timed)
    return _lowest(timed.select("time").with_columns(draw=combine_hashes(combine_hashes(time, page), ad)))


def _lowest(times: pl.DataFrame) -> pl.DataFrame:
    return times.unique("draw").bottom_k(_TIMES_KEPT, by="draw")


def narrowed(rows: pl.DataFrame) -> pl.DataFrame:
    """In under half the memory, for a shuffle: small whole numbers take few bytes, and an empty column none."""
    kept = (column for column in rows if column.name in _PAIR or column.count() or rows.is_empty())
    return pl.DataFrame([column if column.name in _PAIR else column.shrink_dtype() for column in kept])


def widened(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Joined rows again, from their `narrowed` parts."""
    return pl.concat([SCHEMA.to_frame().drop("ad_id", "url"), *parts], how="diagonal_relaxed")


def all_pairs(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """The `narrowed` results of `count_pairs`, sorted. They stay narrow, so widen a column before adding it up."""
    return pl.concat(parts, how="diagonal_relaxed").sort(_PAIR)


def count_pairs(rows: pl.DataFrame, totals: Totals) -> pl.DataFrame:
    """(page_row, ad_row, impressions, clicks), and of those the `later_impressions` and `later_clicks`.

    Where slots are known, a pair has a row for each `slot`, until `level_slots`.
    """
    keys = (*_PAIR, "slot") if rows["slot"].count() else _PAIR
    later = (pl.col("time") >= pl.lit(totals.held_out_from, pl.Int64)).fill_null(False)
    counts = pl.col("impressions", "clicks")
    pairs = rows.group_by(keys).agg(counts.sum(), (counts * later).sum().name.prefix("later_"))
    return pairs.filter(pl.any_horizontal(counts > 0)).sort(keys)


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
    if "slot" in pairs.columns:
        pairs = pairs.group_by(_PAIR, maintain_order=True).agg(pl.sum("impressions", "clicks"))
    return catalogue.named(pairs.filter(_IS_POSSIBLE)).select("page", "ad_id", "impressions", "clicks")


def impressions_table(rows: pl.DataFrame, catalogue: Catalogue) -> pl.DataFrame:
    """As `--clicks` and `admatch ctr train` take it."""
    time = pl.from_epoch("time").dt.replace_time_zone("UTC")
    rows = catalogue.named(rows.sort("time", *_PAIR, "user", "clicks"))
    return rows.select("user_id", time, "page", "ad_id", clicked=pl.col("clicks") > 0)


def slot_factor(rows: pl.DataFrame) -> pl.Expr:
    """That of `level_slots`, or 1 where no slot is known."""
    return pl.col("slot_factor").fill_null(1) if "slot_factor" in rows.columns else pl.lit(1.0)


def earlier(pairs: pl.DataFrame) -> pl.DataFrame:
    counts = (pl.col(name) - pl.col(f"later_{name}") for name in ("impressions", "clicks"))
    return pairs.select(_OF_PAIR, *counts)


def split_at_random(pairs: pl.DataFrame, seed: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Sorted pairs, as the counts to learn from and those held out. Each impression draws its own side."""
    random = np.random.default_rng(seed % 2**64)

    def drawn(counts: pl.Series) -> pl.Series:
        return pl.Series(random.binomial(counts.to_numpy(), HELD_OUT)).cast(counts.dtype)

    clicks = drawn(pairs["clicks"])
    impressions = clicks + drawn(pairs["impressions"] - pairs["clicks"])
    held_out = pairs.select(_OF_PAIR, impressions=impressions, clicks=clicks)
    rest = pairs.select(_OF_PAIR, pl.col("impressions") - impressions, pl.col("clicks") - clicks)
    return rest, held_out.filter(pl.col("impressions") > 0)


def sample_weights(totals: Totals) -> tuple[float, float]:
    """How many impressions a sampled non-click, and a click, stands for. Clicks may fill half of the sample."""
    others = totals.impressions - totals.clicks
    clicks = min(totals.clicks, max(SAMPLE_ROWS // 2, SAMPLE_ROWS - others))
    return max(others / max(SAMPLE_ROWS - clicks, 1), 1), max(totals.clicks / max(clicks, 1), 1)


def sample_impressions(rows: pl.DataFrame, totals: Totals, seed: int) -> pl.DataFrame:
    """Of the rows with a time or a user, each with its `draw`. Their order and sharding play no part."""
    rows = rows.filter(pl.col("time").is_not_null() | pl.col("user").is_not_null())
    rows = rows.sort(*_PAIR, "time", "user", "clicks", "slot")
    page = pl.col("page_row").cast(pl.UInt64).fill_null(2**32)
    keys = rows.select(page, pl.int_range(pl.len(), dtype=pl.UInt64).over(page).alias("place"))
    draws = reseeded(combine_hashes(*(column.to_numpy(writable=True) for column in keys)), seed) / 2.0**64
    weights = np.array(sample_weights(totals))[rows["clicks"].to_numpy()]
    return rows.drop("impressions").with_columns(draw=draws * weights).filter(pl.col("draw") <= 1)
