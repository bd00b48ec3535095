"""Joining rows of clicks to the run's pages and ads, and judging whether enough of them did."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from matching.errors import InputError
from matching.kernels.hashing import combine_hashes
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


class Source(NamedTuple):
    """How messages speak of where the rows came from."""

    name: str
    if_no_impression: str
    if_no_click: str

    @classmethod
    def of_file(cls, path: str) -> Self:
        advice = "Check that its `clicks` or `clicked` column is filled in, or leave out --clicks."
        return cls(path, "Check it against the days and ads that ran.", advice)

    @classmethod
    def of_logs(cls, views: ViewSettings) -> Self:
        advice = "Compare the pattern with a line of the log."
        return cls(
            "--impression-url",
            f"No request by a person fits {views.impression_url!r}. {advice}",
            f"No request by a person fits --click-url {views.click_url!r} after an impression of its ad. {advice}",
        )


def sum_up(digests: Sequence[Digest], catalogue: Catalogue, origin: Source) -> tuple[Totals, Counts]:
    """Fails the run if the clicks are of no use."""
    source = origin.name
    counts: Counter[str] = sum((digest.counts for digest in digests), Counter())
    joined = counts["rows"] - counts["unknown_ad"] - counts["unknown_page"]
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
    times = _lowest(pl.concat(digest.times for digest in digests))["time"].sort()
    held_out_from = times[int(len(times) * (1 - HELD_OUT))] if len(times) else None
    shown = Counter(ctr_rows=counts["rows"], ctr_joined=joined)
    shown.update({f"clicks.{name}": counts[name] for name in ("impressions", "clicks", "unknown_ad", "unknown_page")})
    findings = {"unknown_ad": _stranger(digests, "ad_id")} if counts["unknown_ad"] else {}
    return Totals(counts["impressions"], counts["clicks"], held_out_from), Counts(shown, findings=findings)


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
