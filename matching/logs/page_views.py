"""Choosing the requests that are people's page views. Each rule judges a distinct value once."""

from collections import Counter
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl

from matching.kernels.hashing import hash_text
from matching.kernels.intrinsics import kernel
from matching.logs import values
from matching.logs.ad_urls import Event, are_beacons, judge_ad_urls
from matching.logs.batches import Batch, Decoder, Lines
from matching.logs.page_rules import (
    Drop,
    are_for_machines,
    judge_agents,
    judge_content_types,
    judge_pages,
    judge_purposes,
    personal_parts,
)
from matching.logs.requests import LogReader
from matching.logs.settings import ViewSettings
from matching.logs.times import local_day, local_hour
from matching.storage.counts import Counts
from matching.urls import keys_of, page_keys, site_of, split_urls, with_hosts

_JUDGED = ("target", "time", "agent", "purpose", "content_type")
_NO_NAME = r"^([0-9.]+|\[?[0-9a-f:]*:[0-9a-f:.]*\]?|_|localhost|)$"
_EPOCH = date(1970, 1, 1)
_NO_REQUEST = len(Drop)  # in place of a `Drop`, for a line that was rejected or skipped


class Selection(NamedTuple):
    views: Lines
    robots: Lines
    """The lines where something that claims to be a browser asks for robots.txt, or probes for a secret."""
    counts: Counts


@dataclass(frozen=True)
class PageViewRules:
    reader: LogReader
    settings: ViewSettings
    sites: tuple[str, ...]
    with_referrers: bool

    def decoders(self) -> dict[str, Decoder]:
        """Those of the requests table, with what the rules add to each value."""
        decoders = {
            **self.reader.decoders(),
            "target": self._targets,
            "time": self._times,
            "host": _hosts,
            "agent": _agents,
            "referrer": self._referrers,
            "purpose": judge_purposes,
            "content_type": judge_content_types,
        }
        if not self.with_referrers and not self.settings.click_url:
            del decoders["referrer"]
        return decoders

    def _targets(self, texts: pl.Series) -> pl.DataFrame:
        target = values.decode_target(texts)
        path, query = target["path"], target["query"]
        if texts.str.contains("#", literal=True).any():  # no browser sends a fragment, but some other clients do
            query = query.str.splitn("#", 2).struct[0].set(path.str.contains("#", literal=True).fill_null(False), None)
            path = path.str.splitn("#", 2).struct[0]
        events = self._ad_events(path, query, target["method"])
        if events["event"].max():  # a random number in each one's query would make it a page of its own
            query = query.set(events["event"] > 0, None)
        page = keys_of(path, query, self.sites)
        drop = judge_pages(page, self.settings)
        judged = target.select(
            "valid",
            "idle",
            _sites(target["host"]),
            page.alias("page"),
            personal_parts(page),
            key=hash_text(page),
            drop=pl.when(pl.col("method").fill_null("GET") == "GET")
            .then(drop)
            .otherwise(int(Drop.NOT_GET))
            .cast(pl.UInt8),
            robots=are_for_machines(page),
        ).with_columns(ignored=pl.col("drop").is_between(1, int(Drop.ASSET)) & ~pl.col("robots"))
        return judged.with_columns(*events, ignored=judged["ignored"] & (events["event"] == 0))

    def _ad_events(self, path: pl.Series, query: pl.Series, method: pl.Series) -> pl.DataFrame:
        """(event, beacon, get_or_post), and what the user's patterns find. `beacon` is a beacon's query."""
        is_beacon = pl.lit(are_beacons(path))
        events = judge_ad_urls(path, query, self.settings) if self.settings.click_url else pl.DataFrame()
        fitting = pl.lit(events["event"]) if self.settings.click_url else Event.NONE.value
        return pl.select(
            *events.drop("event", strict=False),
            event=pl.when(is_beacon).then(Event.BEACON.value).otherwise(fitting).cast(pl.UInt8),
            beacon=pl.when(is_beacon).then(query),
            get_or_post=method.is_in(["GET", "POST"]).fill_null(True),
        )

    def _referrers(self, texts: pl.Series) -> pl.DataFrame:
        """`site` is null unless the referrer is an address, and `key` 0 unless it could be a page view."""
        site, target = split_urls(texts)
        page = page_keys(target, with_hosts(self.sites))
        viewable = judge_pages(page, self.settings) == Drop.KEPT
        key = hash_text(site + page if len(self.sites) > 1 else page)
        columns = {"site_code": site_codes(site), "key": key * viewable.to_numpy(), "home": page.eq_missing("/")}
        return pl.DataFrame({"site": site, **columns, **({"url": texts} if self.settings.click_url else {})})

    def _times(self, texts: pl.Series) -> pl.DataFrame:
        day = local_day(pl.col("local"))
        first = ((self.settings.since or date.min) - _EPOCH).days
        last = ((self.settings.until or date.max) - _EPOCH).days
        drop = pl.when(day.is_between(first, last)).then(0).otherwise(int(Drop.OUTSIDE_DATES)).cast(pl.UInt8)
        return self.reader.decoders()["time"](texts).with_columns(drop=drop, hour=local_hour(pl.col("local")))


def _agents(texts: pl.Series) -> pl.DataFrame:
    """An update of a browser changes its `hash`, and leaves `browser` as it was."""
    browsers = texts.str.replace_many(list("0123456789"), [""])
    return judge_agents(texts).with_columns(hash=hash_text(texts), browser=hash_text(browsers))


def _hosts(texts: pl.Series) -> pl.DataFrame:
    return _sites(texts).to_frame()


def _sites(hosts: pl.Series) -> pl.Series:
    """Null where the host is no site's name: a bare address, or nginx's catch-all."""
    distinct = hosts.drop_nulls().unique()
    sites = hosts.replace_strict(distinct, [site_of(host) for host in distinct], default=None, return_dtype=pl.String)
    return pl.select(site=pl.when(~sites.str.contains(_NO_NAME)).then(sites)).to_series()


def site_codes(sites: pl.Series) -> np.ndarray:
    """32 bits of hash for each site, never 1; and 0 for a null."""
    return (hash_text(sites).astype(np.uint32) | np.uint32(2)) * sites.is_not_null().to_numpy()


def select_page_views(batch: Batch) -> Selection:
    drops, counts = np.empty(len(batch.outcome), np.uint8), np.zeros(_NO_REQUEST + 1, np.int64)
    _judge_responses(batch.outcome, batch.status, drops)
    for column in map(batch.__getitem__, _JUDGED):
        if column.values["drop"].max():
            _add_verdicts(column.codes, column.values["drop"].to_numpy(), drops)
    if batch["target"].values["event"].max():
        drops[(batch["target"].array("event") > 0) & (drops != _NO_REQUEST)] = Drop.AD_EVENT
    _count(drops, counts)
    dropped = count_drops({reason: int(counts[reason]) for reason in Drop if reason})

    target = batch["target"]
    robots = np.flatnonzero(np.isin(target.codes, target.values["robots"].arg_true().to_numpy()))
    robots = robots[(batch.pick(robots)["agent"].array("drop") == 0) & (drops[robots] != _NO_REQUEST)]
    return Selection(batch.pick(np.flatnonzero(drops == 0)), batch.pick(robots), dropped)


def site_of_lines(lines: Lines) -> pl.Series | None:
    """The site that each line names, or None if no line of the batch names one."""
    if not any(lines.all[name].values["site"].is_not_null().any() for name in ("target", "host")):
        return None
    return lines["target"].series("site").fill_null(lines["host"].series("site"))


def count_drops(drops: dict[Drop, int]) -> Counts:
    return Counts(Counter({f"dropped.{reason.name.lower()}": count for reason, count in drops.items() if count}))


@kernel
def _judge_responses(outcomes: np.ndarray, statuses: np.ndarray, drops: np.ndarray) -> None:
    for line in range(len(drops)):
        status = statuses[line]
        drop = Drop.REDIRECT_OR_PARTIAL.value if 200 <= status < 400 else Drop.ERROR.value
        drops[line] = _NO_REQUEST if outcomes[line] else 0 if status == 200 or status == 304 else drop


@kernel
def _add_verdicts(codes: np.ndarray, verdicts: np.ndarray, drops: np.ndarray) -> None:
    for line in range(len(drops)):
        # Less one, "kept" wraps round to the highest value, so the least is the first reason.
        first = min(np.uint8(drops[line] - 1), np.uint8(verdicts[codes[line]] - 1)) + 1
        drops[line] = _NO_REQUEST if drops[line] == _NO_REQUEST else first


@kernel
def _count(drops: np.ndarray, counts: np.ndarray) -> None:
    for drop in drops:
        counts[drop] += 1
