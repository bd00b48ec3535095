"""Settings for reading logs and choosing page views."""

import re
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from matching.errors import InputError

if TYPE_CHECKING:
    from matching.urls import Sites

_MONTH = r"(19[7-9][0-9]|20[0-9][0-9])-(0[1-9]|1[0-2]) ?([+-][0-9]{2}:?[0-9]{2})?"
LONGEST_FORMAT = 10_000
LONGEST_PATTERNS, MOST_STARS = 20_000, 1_000
"""In all of --include, or all of --exclude."""


@dataclass(frozen=True)
class SiteSettings:
    site: tuple[str, ...] = ()
    """Your site's host, such as example.com; by default the busiest in the logs. You may give several."""
    timezone: str | None = None
    """The site's time zone, such as Europe/Paris, which says when a day starts; by default the log's, else UTC."""
    page_parameters: tuple[str, ...] = ()
    """Parts of an address that are usually ignored, but tell pages apart on your site, like '/show.php?ref' or '/#'."""

    @property
    def sites(self) -> "Sites":
        from matching.urls import Sites

        return Sites(self.site, self.page_parameters)

    def __post_init__(self) -> None:
        for rule in self.page_parameters:
            if not re.fullmatch(r"/[^?#]*(?:#|\?[^=&#]+=?)", rule):
                raise InputError(f"--page-parameters {rule}: give a path and one name, like '/show.php?ref', or '/#'.")
        if self.timezone is not None:
            try:
                ZoneInfo(self.timezone)
            except (ZoneInfoNotFoundError, ValueError, OSError):
                raise InputError(f"--timezone {self.timezone}: give an IANA name such as America/New_York.") from None


@dataclass(frozen=True)
class LogSettings:
    logs: tuple[str, ...]
    """Your web server's access logs: files, folders or patterns, plain or compressed."""
    log_format: str | None = None
    """Only if your logs are not recognised: a format's name, or your Apache LogFormat or nginx log_format string."""
    forwarded_for: str | None = None
    """Behind a proxy, the header with the visitor's address, or `none`; by default the usual ones are recognised."""
    month: str | None = None
    """For a log whose lines give only the day and time: the month, as 1995-08, or with its zone, as 1995-08-0400."""
    max_rejects: float = 0.1
    """A file fails the run if more than this share of its lines, and more than 20, cannot be read."""

    def __post_init__(self) -> None:
        _check_text("--log-format", self.log_format or "", LONGEST_FORMAT)
        if self.month is not None and not re.fullmatch(_MONTH, self.month):
            raise InputError(f"--month {self.month}: write it as 1995-08, or with the log's offset as 1995-08-0400.")
        if not 0 <= self.max_rejects <= 1:
            raise InputError(f"--max-rejects {self.max_rejects}: give a share from 0 to 1, such as 0.25.")


@dataclass(frozen=True)
class ViewSettings:
    include: tuple[str, ...] = ()
    """Keep only pages that match one of these patterns, such as '/blog/*', even if they look private."""
    exclude: tuple[str, ...] = ()
    """Leave out pages that match one of these patterns."""
    since: date | None = None
    """The first day of the logs to use."""
    until: date | None = None
    """The last day of the logs to use."""
    user_cookie: str | None = None
    """The cookie that identifies a visitor who is not logged in."""
    impression_url: str | None = None
    """If you count ads yourself: the address of your pixel, such as '/pixel?ad={ad_id}'. It may hold {page} and *."""
    click_url: str | None = None
    """If you count ads yourself: the address that a click leads through, such as '/go/{ad_id}'."""

    def __post_init__(self) -> None:
        _check_patterns("--include", self.include)
        _check_patterns("--exclude", self.exclude)
        if self.since and self.until and self.since > self.until:
            raise InputError(f"--since {self.since} is after --until {self.until}. Swap them.")
        if (self.impression_url is None) != (self.click_url is None) or (
            self.click_url and self.click_url == self.impression_url
        ):
            raise InputError("A click rate takes both --impression-url and --click-url, each with its own pattern.")
        for option, url in (("--impression-url", self.impression_url), ("--click-url", self.click_url)):
            if url is not None and sorted(re.findall(r"\{.*?\}", url)) not in (["{ad_id}"], ["{ad_id}", "{page}"]):
                raise InputError(
                    f"{option} {url}: mark the ad's id with one {{ad_id}}, and any page with {{page}}. "
                    "For example: '/track?ad={ad_id}&from={page}'."
                )


def _check_patterns(option: str, patterns: tuple[str, ...]) -> None:
    _check_text(option, "".join(patterns), LONGEST_PATTERNS)
    if (stars := "".join(patterns).count("*")) > MOST_STARS:
        raise InputError(
            f"{option} has {stars:,} stars, and the limit is {MOST_STARS:,}. A pattern needs none at its end."
        )
    if not all(map(str.strip, patterns)):  # an unset shell variable, which would match every page
        raise InputError(f"{option} has an empty pattern. Write one such as '/blog/*'.")


def _check_text(option: str, text: str, longest: int) -> None:
    if len(text) > longest:
        raise InputError(f"{option} has {len(text):,} characters, and the limit is {longest:,}. Shorten it.")
    if re.search("[\ud800-\udfff]", text):  # how Python passes on such a byte of the command line
        raise InputError(f"{option} holds a byte that is not UTF-8. Type it again.")
