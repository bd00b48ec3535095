"""The planning step night after night, on given page views and offers, with its run folders in memory."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl

from matching.delivery.plan import Offered
from matching.delivery.results import count_by_day
from matching.delivery.traffic import Clock, LoggedViews
from matching.sources.ads import conform_ads
from matching.steps.delivery import Observed, write_plan
from matching.storage.counts import Counts
from matching.storage.pending_runs import PendingRun
from matching.storage.runs import StoredRun
from matching.storage.settings import OutputSettings
from matching.tables.pandas_frames import MemoryFiles

_USUAL_OFFER = {"rank": None, "score": 1.0, "relevance": 1.0, "pctr": None, "placed_by": "relevance"}


def catalogue(*ads: dict) -> pl.DataFrame:
    rows = [{name: str(value) for name, value in ({"title": "An ad"} | ad).items()} for ad in ads]
    return conform_ads(pl.DataFrame(rows, infer_schema_length=None), "ads")


def offered(ads: pl.DataFrame, offers: pl.DataFrame, pages: pl.DataFrame | None = None) -> Offered:
    """`offers` is (page, ad_id) and `pages` is (page), each with whatever else is not as usual."""
    pages = offers.select("page").unique() if pages is None else pages
    pages = pages.with_columns(
        **{
            name: pl.lit(None, kind)
            for name, kind in (("category", pl.String), ("views", pl.Int64))
            if name not in pages
        }
    )
    offers = offers.with_columns(
        **{name: pl.coalesce(f"^{name}$", pl.lit(value)) for name, value in _USUAL_OFFER.items()}
    )
    return Offered.of(pages, offers.join(ads.select("ad_id", "priority").with_row_index("ad_row"), on="ad_id"))


def logged(views: pl.DataFrame, start: datetime, hours: int = 24) -> LoggedViews:
    """(page, views), spread evenly over some hours."""
    hour = (start - datetime(1970, 1, 1)) // timedelta(hours=1) + np.arange(hours)
    counts = np.diff(np.linspace(0, views["views"].sum(), hours + 1).round()).astype(int)
    pause = 3_600_000_000 // counts.clip(1)
    first = hour * 3_600_000_000 + pause // 2
    by_hour = pl.DataFrame({"hour": hour, "views": counts, "first": first, "last": first + pause * (counts - 1)})
    days = pl.DataFrame({"day": hour // 24}).group_by("day").agg(part=pl.len() / hours)
    by_page = views.join(days, how="cross").with_columns((pl.col("views") * pl.col("part")).round().cast(pl.Int64))
    by_page = by_page.filter(pl.col("views") > 0).group_by("page").agg("day", "views")
    return LoggedViews(by_hour.filter(counts > 0), by_page)


class Nights:
    """One run folder."""

    def __init__(self) -> None:
        self.run: StoredRun | None = None

    def plan(
        self,
        day: date,
        ads: pl.DataFrame,
        offers: Offered,
        logs: list[LoggedViews] = (),
        counted: pl.DataFrame | None = None,
        counted_in_logs: bool = False,
    ) -> StoredRun:
        """`counted` is (ad_id, impressions), with a `date` or a `time`, and any of page and clicks."""
        files = MemoryFiles()
        pending = PendingRun(files, OutputSettings(files.add_folder("memory://run")), str(day), self.run)
        shards = []
        if counted is not None:
            blanks = {
                "date": pl.lit(None, pl.Date),
                "time": pl.lit(None, pl.Int64),
                "page": pl.lit(None, pl.String),
                "clicks": pl.lit(0, pl.Int64),
            }
            shards = [
                count_by_day(counted.with_columns(**{k: v for k, v in blanks.items() if k not in counted}), Clock())
            ]
        observed = Observed(logs, counted_in_logs=shards) if counted_in_logs else Observed(logs, shards)
        counts = write_plan(pending, ads, day, [offers], observed)
        described = pending.write_table("ads", 0, ads), Counts(findings={"date": day.isoformat()})
        self.run = pending.finished(Counts.merge([counts, *described]), {})
        return self.run

    def amend(self, table: str, rows: pl.DataFrame) -> None:
        PendingRun(self.run.files, OutputSettings("memory://run"), self.run.manifest["id"], None).write_table(
            table, 0, rows
        )
