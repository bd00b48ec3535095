"""What only the whole log can tell: which site it is of, and whether its referrers can be followed."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Self

import numpy as np
import polars as pl

from matching.errors import InputError
from matching.logs.batches import CodedColumn, Lines
from matching.logs.page_views import PageViewRules, site_of_lines
from matching.sessions.users import addresses
from matching.storage.counts import Counts
from matching.urls import site_of

SECOND_SITE_SHARE, SECOND_SITE_VIEWS = 0.05, 5
PROXY_NOTE = (
    "Nearly all page views come from one address, so users and sessions are unreliable. "
    "If it is your proxy, add X-Forwarded-For to the log, or name the header that it logs with --forwarded-for."
)
_ONE_ADDRESS_SHARE, _ONE_ADDRESS_VIEWS = 0.8, 100
_SKETCH = 4_096
_REFERRED = pl.Schema({"site": pl.String, "key": pl.UInt64})


@dataclass
class Survey:
    """Counts of page views. Surveys of any split of a log merge to the same."""

    views: int = 0
    hosts: Counter[str] = field(default_factory=Counter)
    referrers: Counter[tuple[str, bool]] = field(default_factory=Counter)
    """By site, and whether the referrer is that site's home page."""
    pages: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))
    """The lowest page hashes: a sample that is the same for any split."""
    referred: pl.DataFrame = field(default_factory=_REFERRED.to_frame)
    """The same sample of the referrers' paths, with their sites."""
    busiest_addresses: Counter[int] = field(default_factory=Counter)
    with_field: Counter[str] = field(default_factory=Counter)
    latest: tuple[int, int] = (0, 0)
    """The time of the last view, to the minute, and the log's offset then."""
    hours: set[int] = field(default_factory=set)
    """Those in which there was a view."""
    is_dated: bool = True

    @classmethod
    def of(cls, views: Lines) -> Self:
        if not views.count:
            return cls()
        survey = cls(views.count)
        if (hosts := site_of_lines(views)) is not None:
            survey.hosts.update(dict(hosts.drop_nulls().value_counts().iter_rows()))
        if "referrer" in views.all:
            referrers = _used(views["referrer"], "site", "home", "key").drop_nulls("site")
            by_site = referrers.group_by("site", "home").agg(pl.sum("views"))
            survey.referrers.update({(site, home): count for site, home, count in by_site.iter_rows()})
            survey.referred = _lowest(referrers.filter(~pl.col("home"), pl.col("key") != 0).select("site", "key"))
            survey.pages = _lowest(_used(views["target"], "key").select("key"))["key"].to_numpy()
        address = addresses(views)
        sample = np.sort(address[:: len(address) // 99 + 1])
        common = sample[len(sample) // 2]  # an address with most of the views is also their median
        survey.busiest_addresses[int(common)] = int(np.count_nonzero(address == common))
        for name in {"forwarded", "cookie"} & set(views.all):
            survey.with_field[name] = int(np.count_nonzero(views[name].array("hash")))
        times = _used(views["time"], "time", "offset", "hour", "dated")
        survey.latest = times.select("time", "offset").row(times["time"].arg_max() or 0)
        survey.hours = set(times["hour"].unique())
        survey.is_dated = times["dated"].all()
        return survey

    @classmethod
    def merge(cls, surveys: Iterable[Self]) -> Self:
        total = cls()
        for survey in surveys:
            total.views += survey.views
            total.hosts.update(survey.hosts)
            total.referrers.update(survey.referrers)
            total.busiest_addresses.update(survey.busiest_addresses)
            total.with_field.update(survey.with_field)
            total.hours |= survey.hours
            total.is_dated &= survey.is_dated
            total.latest = max(total.latest, survey.latest)
            if len(survey.pages):
                total.pages = np.union1d(total.pages, survey.pages)[:_SKETCH]
                total.referred = _lowest(pl.concat([total.referred, survey.referred]))
        return total


def _used(column: CodedColumn, *names: str) -> pl.DataFrame:
    views = np.bincount(column.codes, minlength=column.values.height)
    return column.values.select(names).with_columns(views=views).filter(views > 0)


def _lowest(frame: pl.DataFrame) -> pl.DataFrame:
    keys = frame["key"].unique().to_numpy()
    if len(keys) > _SKETCH:
        frame = frame.filter(pl.col("key") <= np.partition(keys, _SKETCH - 1)[_SKETCH - 1])
    return frame.unique()


@dataclass(frozen=True)
class Site:
    hosts: tuple[str, ...]
    """Page views of any other named host are dropped."""
    referrer_hosts: tuple[str, ...]
    """A referrer from one of these is one of the site's pages. Empty if referrers cannot be followed."""
    offset_minutes: int


def find_site(survey: Survey, rules: PageViewRules) -> tuple[Site, Counts]:
    """Also fails the run, or adds a note, where the settings do not suit the log."""
    _check_fields(survey, rules)
    hosts = tuple(map(site_of, rules.sites)) or _busiest_host(survey)
    if len(hosts) > 1 and not survey.hosts:
        raise InputError("Several sites were named, but the log's lines name no host. Run once for each site's log.")
    if survey.hosts and not survey.hosts.keys() & set(hosts):
        raise InputError(f"--site {' '.join(rules.sites)}: the log has no page view of it. It has {_listed(survey)}.")
    referring = {site for site, _ in survey.referrers}
    own = tuple(host for host in hosts if host in referring) or _host_whose_paths_are_held(survey)
    findings = {"sites": list(hosts or own), "utc_offset_minutes": survey.latest[1], "period": _period(survey)}
    counts = Counts(findings=findings)

    home, other = (sum(survey.referrers[host, is_home] for host in own) for is_home in (True, False))
    if home >= 100 and other < 0.01 * home:
        own = ()
        counts.notes.add("The site's referrers name only its home page, so they were not used to rebuild sessions.")
    busiest = max(survey.busiest_addresses.values(), default=0)
    if survey.views >= _ONE_ADDRESS_VIEWS and busiest >= _ONE_ADDRESS_SHARE * survey.views:
        counts.notes.add(PROXY_NOTE)
    return Site(hosts, own, survey.latest[1]), counts


def _period(survey: Survey) -> list[str] | None:
    """The first and the last hour with a page view, on the site's clock. None for a log that names no month."""
    if not survey.hours or not survey.is_dated:
        return None
    first, last = (datetime(1970, 1, 1) + timedelta(hours=hour) for hour in (min(survey.hours), max(survey.hours)))
    return [f"{first:%Y-%m-%d %H}:00", f"{last:%Y-%m-%d %H}:59"]


def _check_fields(survey: Survey, rules: PageViewRules) -> None:
    for name, option, value in (
        ("forwarded", "--forwarded-for", rules.reader.forwarded and rules.reader.settings.forwarded_for),
        ("cookie", "--user-cookie", rules.settings.user_cookie),
    ):
        if value and survey.views and not survey.with_field[name]:
            raise InputError(f"{option} {value}: no page view has it. Check the name, or give the --log-format.")


def _busiest_host(survey: Survey) -> tuple[str, ...]:
    ranked = sorted(survey.hosts, key=lambda host: (-survey.hosts[host], host))
    if ranked[1:] and survey.hosts[ranked[1]] >= max(SECOND_SITE_SHARE * survey.hosts.total(), SECOND_SITE_VIEWS):
        raise InputError(
            f"The log holds several sites: {_listed(survey)}. "
            f"Name the one you want with --site {ranked[0]}, or repeat --site for each."
        )
    return tuple(ranked[:1])


def _listed(survey: Survey) -> str:
    return ", ".join(f"{host} ({views:,} page views)" for host, views in survey.hosts.most_common(5))


def _host_whose_paths_are_held(survey: Survey) -> tuple[str, ...]:
    held = survey.referred.filter(pl.col("key").is_in(survey.pages.tolist()))["site"]
    return tuple(held.value_counts().sort("count", "site", descending=[True, False])["site"][:1])
