"""From requests for ads' pixels and links, and the snippet's beacons, to people's impressions, each clicked or not."""

from collections import Counter

import numpy as np
import polars as pl

from matching.logs.ad_urls import Event, read_beacons
from matching.logs.batches import Batch
from matching.logs.page_rules import Drop
from matching.logs.page_views import site_codes, site_of_lines
from matching.logs.scanner import Outcome
from matching.sessions.ordering import runs_of
from matching.sessions.robots import find_robots
from matching.sessions.survey import Site
from matching.sessions.users import SecretKey, identify
from matching.storage.counts import Counts
from matching.urls import site_of

_SECOND = 1_000_000
DOUBLE_CLICK_SECONDS = 10
CLICK_WINDOW_HOURS = 24
_PIXEL_DELAY_SECONDS = 2  # a server logs a request when it ends, so a click can come just before its impression
CLICKER_CLICKS = 10
"""A user with so many clicks, and on more than half of their impressions, is a machine that follows every link."""
MOST_A_SECOND = 50
"""No screen shows so many ads, so a user with more in one second is a machine."""
_SCHEMA = pl.Schema(
    {"user": pl.UInt64, "event": pl.UInt8, "time": pl.Int64, "hour": pl.Int32, "ad_id": pl.String, "url": pl.String}
    | {"site": pl.UInt32, "referrer": pl.String, "referrer_site": pl.UInt32, "token": pl.Int64, "arm": pl.String}
)
_NO_TOKEN = -1  # of a request that is no beacon
_IS_CLICK = pl.col("event") == Event.CLICK.value
_IS_BEACON = pl.col("token") != _NO_TOKEN


def has_ad_requests(batch: Batch) -> bool:
    """Quick, since most logs have none."""
    return bool(batch["target"].values["event"].max()) and len(_ad_lines(batch)) > 0


def _ad_lines(batch: Batch) -> np.ndarray:
    return np.flatnonzero((batch["target"].array("event") != Event.NONE) & (batch.outcome == Outcome.REQUEST))


def ad_requests(batch: Batch) -> tuple[pl.DataFrame, Counts]:
    """The batch's ad events, less those that their own line shows to be nobody's."""
    picked = _ad_lines(batch)
    lines = batch.pick(picked)
    target, time = lines["target"], lines["time"]
    columns = {
        "user": identify(lines),
        "event": target.series("event"),
        "time": lines.times(),
        "hour": time.series("hour"),
        "token": np.full(lines.count, _NO_TOKEN),
    }
    if "ad_id" in target.values.columns:
        referrer, site = lines["referrer"], site_of_lines(lines)
        columns |= {name: target.series(name) for name in ("ad_id", "url")}
        columns |= {"referrer": referrer.series("url"), "referrer_site": referrer.series("site_code")}
        columns["site"] = np.zeros(lines.count, np.uint32) if site is None else site_codes(site)
    events = pl.concat([_SCHEMA.to_frame(), pl.DataFrame(columns)], how="diagonal_relaxed").cast(_SCHEMA)
    events = _with_beacons(events, target.series("beacon"))
    reasons = {
        "error": batch.status[picked] >= 400,
        "not_get_or_post": ~target.array("get_or_post").astype(bool),
        "prefetch": lines["purpose"].array("drop") != Drop.KEPT,
        "crawler": lines["agent"].array("drop") != Drop.KEPT,
        "outside_dates": time.array("drop") != Drop.KEPT,
        "malformed": events["event"].to_numpy() == Event.NONE,
    }
    return _without(events, reasons)


def _with_beacons(events: pl.DataFrame, queries: pl.Series) -> pl.DataFrame:
    """A beacon names its own site, as the export may be on another. Its referrer is never taken for its page."""
    said = read_beacons(queries)
    sites = {host: site_of(host) for host in said["site"].drop_nulls().unique()}
    said = said.with_columns(site=site_codes(said["site"].replace(sites)), referrer=pl.lit(None, pl.String))
    is_beacon = events["event"] == Event.BEACON.value
    return events.with_columns(column.zip_with(is_beacon, events[column.name]) for column in said)


def marks_of_machines(users: np.ndarray, people: np.ndarray) -> pl.DataFrame:
    """A row with no event for each of `users` who had none of their page views kept."""
    marks = pl.DataFrame({"user": np.setdiff1d(users, people)})
    return pl.concat([_SCHEMA.to_frame(), marks], how="diagonal")


def impressions_of(rows: pl.DataFrame, site: Site, secret: SecretKey, ad_ids: pl.Series) -> tuple[pl.DataFrame, Counts]:
    """All ad requests and marks of some users → (ad_id, url, impressions, clicks, time, user, arm, user_id)."""
    marked = rows.filter(pl.col("event").is_null())["user"]
    events = rows.drop_nulls("event").with_columns(url=pl.coalesce("url", pl.when(_is_own(site)).then("referrer")))
    events = events.sort("user", "time", "event", "ad_id", "url", "token", "arm")
    reasons = events.select(
        other_site=(pl.col("site") != 0) & ~_among("site", site.hosts) & bool(site.hosts),
        unknown_ad=_IS_BEACON & ~pl.col("ad_id").is_in(ad_ids.implode()),
        repeated=_IS_BEACON & ~_IS_CLICK & ~pl.struct("user", "token", "event").is_first_distinct(),
    )
    events, invalid = _without(events, {reason.name: reason.to_numpy() for reason in reasons})
    is_machine = pl.col("user").is_in(marked.implode()) | _clicks_everything() | _floods() | _too_busy(events)
    events, dropped = _without(events, {"robot_behaviour": events.select(is_machine).to_series().to_numpy()})
    dropped.totals.update(invalid.totals)

    shown, clicks = events.filter(~_IS_CLICK).with_row_index("shown"), events.filter(_IS_CLICK)
    since_last = pl.col("time").diff().over("user", "ad_id", "token")
    answered = _impression_before(clicks.filter((since_last > DOUBLE_CLICK_SECONDS * _SECOND).fill_null(True)), shown)
    clicked = answered.drop_nulls().unique()
    strays = answered.null_count()
    dropped.totals.update(_reasons(double_click=clicks.height - len(clicked) - strays, click_without_impression=strays))
    dropped.totals.update(+Counter({"ad_events.impressions": shown.height, "ad_events.clicks": len(clicked)}))
    impressions = shown.select(
        "ad_id",
        "url",
        impressions=pl.lit(1, pl.Int64),
        clicks=pl.col("shown").is_in(clicked.implode()).cast(pl.Int64),
        time=pl.col("time") // _SECOND,
        user="user",
        arm="arm",
    )
    return impressions.with_columns(user_id=secret.ids(shown["user"].to_numpy())), dropped


def _impression_before(clicks: pl.DataFrame, shown: pl.DataFrame) -> pl.Series:
    """For each click, its user's latest impression of that ad: on the click's page if there is one, else anywhere.

    A beacon's click answers only the impression with its token.
    """
    clicks = clicks.select("user", "ad_id", "token", "url", pl.col("time") + _PIXEL_DELAY_SECONDS * _SECOND)
    window = CLICK_WINDOW_HOURS * 3600 * _SECOND
    on_page, anywhere = (
        clicks.join_asof(shown, on="time", by=keys, tolerance=window, check_sortedness=False)["shown"]
        for keys in (["user", "ad_id", "token", "url"], ["user", "ad_id", "token"])
    )
    return on_page.fill_null(anywhere)


def _is_own(site: Site) -> pl.Expr:
    """Whether the referrer is the page with the ad. Where page views cannot tell, a bare origin proves nothing."""
    if site.referrer_hosts:
        return _among("referrer_site", site.referrer_hosts)
    has_path = pl.col("referrer").str.contains(r"//[^/]+/.")
    return has_path & _among("referrer_site", site.hosts) if site.hosts else has_path


def _clicks_everything() -> pl.Expr:
    clicks, shown = _IS_CLICK.sum().over("user"), (~_IS_CLICK).sum().over("user")
    return (clicks >= CLICKER_CLICKS) & (2 * clicks > shown)


def _floods() -> pl.Expr:
    return (pl.len().over("user", pl.col("time") // _SECOND) > MOST_A_SECOND).any().over("user")


def _too_busy(events: pl.DataFrame) -> pl.Expr:
    """The rules for page views, for a site whose pages come from a cache. The ads of one second count as one view."""
    moments = events.select("user", pl.col("time") // _SECOND * _SECOND, "hour").unique(maintain_order=True)
    user, time, hour = (column.to_numpy() for column in moments)
    starts = runs_of(user)
    verdicts = np.empty(len(starts) - 1, np.uint8)
    # No two moments share a key: an ad slot that refreshes itself is not polling.
    keys = np.arange(len(user), dtype=np.uint64)
    find_robots(starts, time.copy(), hour.copy(), keys, np.zeros(len(user), np.uint8), verdicts)
    return pl.col("user").is_in(pl.Series(user[starts[:-1][verdicts != Drop.KEPT]]).implode())


def _among(column: str, hosts: tuple[str, ...]) -> pl.Expr:
    return pl.col(column).is_in(pl.Series(site_codes(pl.Series(hosts, dtype=pl.String))).implode())


def _without(events: pl.DataFrame, reasons: dict[str, np.ndarray]) -> tuple[pl.DataFrame, Counts]:
    """Of several reasons, the first counts."""
    kept, counts = np.ones(events.height, bool), {}
    for reason, applies in reasons.items():
        counts[reason] = int((kept & applies).sum())
        kept &= ~applies
    return events.filter(kept), Counts(_reasons(**counts))


def _reasons(**counts: int) -> Counter[str]:
    return Counter({f"dropped_ad_events.{reason}": count for reason, count in counts.items() if count})
