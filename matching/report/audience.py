"""What the logs held: the way from lines to page views, sessions, common paths, and segments."""

from collections import Counter
from datetime import timedelta, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from matching.exports.html_pages import Listing
from matching.report.site import ReportedSite
from matching.serving.tables import labels_hiding, rows_where
from matching.sessions.tables import DAYPARTS, WEEKDAYS
from matching.storage.runs import StoredRun

_DEPTHS = {"1": 1, "2": 2, "3": 3, "4–5": 4, "6–10": 6, "11–20": 11, "21+": 21}
"""Each bar of the chart of views per session, and the fewest views that it stands for."""
_ENTRIES = 12
_PATHS = 8
_COMMON = 5  # a move made less often than this is no common path
_MOST_SEGMENTS, _EXAMPLES = 30, 3


def traffic(site: ReportedSite) -> dict[str, Any] | None:
    if not site.has_logs:
        return None
    rejects = Counter[str]()
    for part in site.run.parts("rejects", ["reason"]):
        rejects.update(dict(part["reason"].value_counts().iter_rows()))
    return {"rejects": rejects, "entries": _entries(site), "moves": _moves(site), **_sessions(site.run)}


def _sessions(run: StoredRun) -> dict[str, Any]:
    digest = pl.concat(
        part.group_by("weekday", "daypart", pl.col("views").clip(upper_bound=max(_DEPTHS.values()))).agg(
            pl.min("start"),
            pl.max("end"),
            sessions=pl.len().cast(pl.Int64),
            seconds=(pl.col("end") - pl.col("start")).dt.total_seconds().sum(),
        )
        for part in run.parts("sessions", ["start", "end", "views", "weekday", "daypart"])
    )
    depths, times = dict.fromkeys(_DEPTHS, 0), Counter[tuple[str | None, str]]()
    for views, weekday, daypart, sessions in digest.select("views", "weekday", "daypart", "sessions").iter_rows():
        depths[max((name for name in _DEPTHS if _DEPTHS[name] <= views), key=_DEPTHS.__getitem__)] += sessions
        times[weekday, daypart] += sessions
    # A log whose lines give no month has no true dates.
    dated = digest.drop_nulls("weekday")
    days = [*(WEEKDAYS if dated.height else ()), *([None] if dated.height < digest.height else [])]
    span, zone = dated.select(pl.min("start"), pl.max("end")).row(0), _site_zone(run)
    return {
        "depths": depths,
        "week": {day: [times[day, daypart] for daypart in DAYPARTS] for day in days},
        "seconds": digest["seconds"].sum(),
        "period": [time.astimezone(zone).date() for time in span] if dated.height else None,
        "zone": str(zone),
    }


def _site_zone(run: StoredRun) -> tzinfo:
    zone, offset = run.manifest["settings"]["timezone"], run.manifest["findings"]["utc_offset_minutes"]
    return ZoneInfo(zone) if zone else timezone(timedelta(minutes=offset or 0))


def _entries(site: ReportedSite) -> list[dict[str, Any]]:
    is_public = pl.col("page").is_in(site.public_pages["page"].implode())
    entries = rows_where(site.run, "page_stats", (pl.col("entries") > 0) & is_public, ["page", "entries"])
    return site.titled(entries.sort(-pl.col("entries"), "page")).head(_ENTRIES).to_dicts()


def _moves(site: ReportedSite) -> list[dict[str, Any]]:
    public = site.public_pages["page"].implode()
    order = [-pl.col("count"), pl.col("source"), pl.col("target")]
    leading, needed = pl.DataFrame(), _COMMON
    for part in site.run.parts("transitions", ["source", "target", "count"]):
        moves = part.filter(pl.col("count") >= needed, pl.col("source") != pl.col("target"))
        if moves.height:  # most parts have none left, which saves hashing every page again
            moves = moves.filter(pl.col("source").is_in(public), pl.col("target").is_in(public))
        leading = pl.concat([leading, moves], how="diagonal").bottom_k(_PATHS, by=order).sort(order)
        if leading.height == _PATHS:
            needed = leading["count"][-1]
    return site.titled(site.titled(leading, "source"), "target").to_dicts()


def segments(site: ReportedSite) -> Listing | None:
    """Rows of the segments table, with typical `pages`, and the `ads` that suit its reading best."""
    if not site.run.has("segments"):
        return None
    table = site.run.frame("segments").sort(-pl.col("users"), "segment")
    top_pages = table.select("segment", page="top_pages").explode("page")
    typical = site.titled(top_pages)
    private = top_pages.join(site.public_pages, on="page", how="anti")["page"]
    listing = Listing.of(labels_hiding(table, private), _MOST_SEGMENTS)
    ads = _ads_of_interest(site)
    for row in listing.rows:
        own = pl.col("segment") == row["segment"]
        row["pages"] = typical.filter(own)["page"].head(_EXAMPLES).to_list()
        row["ads"] = [] if ads is None else ads.filter(own).head(_EXAMPLES).to_dicts()
    return listing


def _ads_of_interest(site: ReportedSite) -> pl.DataFrame | None:
    if not site.run.has("segment_interests"):
        return None
    running = site.ads.filter(pl.col("barred").is_null())["ad_id"].implode()
    interests = site.run.frame("segment_interests", ["segment", "ad_id"]).filter(pl.col("ad_id").is_in(running))
    return site.with_ads(interests)
