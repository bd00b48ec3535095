"""Knowing a request for an ad's pixel or link, or the snippet's beacon, by its address, and reading what it says."""

import re
from enum import IntEnum
from urllib.parse import unquote

import polars as pl

from matching.logs.settings import ViewSettings
from matching.urls import split_url

BEACON = "admatch-count.json"
"""The file of an export that the snippet requests. It is no picture, since many servers do not log those."""
ARMS = ("matched", "random")
"""Of the holdout: the view got the plan's ad, or one at random."""
_PLACEHOLDER = re.compile(r"(\{ad_id\}|\{page\}|\*)")
_IN_PATH = {"{ad_id}": "(?P<ad_id>[^/]+)", "{page}": "(?P<url>.*)", "*": ".*"}
_IN_QUERY = {"{ad_id}": "(?P<ad_id>[^&]+)", "{page}": "(?P<url>[^&]*)", "*": "[^&]*"}
_NAMED = ("ad_id", "url")


class Event(IntEnum):
    NONE = 0
    IMPRESSION = 1
    CLICK = 2
    BEACON = 3  # either, as its query says


def are_beacons(paths: pl.Series) -> pl.Series:
    return paths.str.ends_with(f"/{BEACON}").fill_null(False)


def read_beacons(queries: pl.Series) -> pl.DataFrame:
    """(event, ad_id, url, site, arm, token). Anybody can send one, so `event` is NONE unless it is whole.

    `url` is the key of a page that the export names, and `token` is the same for an impression and its click.
    """

    def value(name: str, pattern: str = "[^&]{1,2000}") -> pl.Series:
        return queries.str.extract(f"(?:^|&){name}=({pattern})(?:&|$)")

    found = pl.DataFrame(
        {
            "event": value("event", "view|click"),
            "ad_id": _unescaped(value("ad"), in_query=True),
            "url": _unescaped(value("page"), in_query=True),
            "site": value("site", "[0-9a-z.:%A-F-]{1,253}"),
            "arm": value("arm", "|".join(ARMS)),
            "token": value("id", "[0-9a-z]{1,12}").str.to_integer(base=36),
        }
    )
    is_whole = pl.all_horizontal(pl.col("event", "ad_id", "site", "token").is_not_null())
    event = pl.when(pl.col("event") == "click").then(Event.CLICK.value).otherwise(Event.IMPRESSION.value)
    return found.with_columns(event=pl.when(is_whole).then(event).otherwise(Event.NONE.value).cast(pl.UInt8))


def judge_ad_urls(paths: pl.Series, queries: pl.Series, settings: ViewSettings) -> pl.DataFrame:
    """For each address its `event`, and the `ad_id` and page's `url` that it names. The click's pattern goes first."""
    click, impression = (_matched(paths, queries, url) for url in (settings.click_url, settings.impression_url) if url)
    is_click = click["ad_id"].is_not_null()
    event = (
        pl.when(is_click).then(Event.CLICK.value).when(impression["ad_id"].is_not_null()).then(Event.IMPRESSION.value)
    )
    named = (click[name].zip_with(is_click, impression[name]) for name in _NAMED)
    return pl.select(event.otherwise(Event.NONE.value).cast(pl.UInt8).alias("event"), *named)


def _matched(paths: pl.Series, queries: pl.Series, pattern: str) -> pl.DataFrame:
    """(ad_id, url), both null unless the pattern fits. Parameters may come in any order, and among others."""
    path, _, query = split_url(pattern)[1].partition("?")
    tests = [("path", f"^/{_regex(path.strip('/'), _IN_PATH)}/?$")]
    tests += [("query", f"(?:^|&){_regex(part, _IN_QUERY)}(?:&|$)") for part in query.split("&") if part]
    # A parameter that only gives the page may be left out.
    needed = (pl.col(part).str.contains(regex) for part, regex in tests if part == "path" or "<url>" not in regex)
    fitting = pl.DataFrame({"path": paths, "query": queries}).with_row_index().filter(needed)
    found = {name: pl.repeat(None, len(paths), dtype=pl.String, eager=True) for name in _NAMED}
    for part, regex in tests:
        for name, group in re.compile(regex).groupindex.items():
            texts = fitting[part].str.extract(regex, group).replace("", None)
            found[name] = found[name].scatter(fitting["index"], _unescaped(texts, in_query=part == "query"))
    return pl.DataFrame(found)


def _unescaped(texts: pl.Series, in_query: bool) -> pl.Series:
    escaped = texts.filter(texts.str.contains("[%+]")).unique()
    plain = [unquote(text.replace("+", " ") if in_query else text) for text in escaped]
    return texts.replace(escaped, pl.Series(plain, dtype=pl.String))


def _regex(text: str, placeholders: dict[str, str]) -> str:
    return "".join(placeholders.get(piece) or pl.escape_regex(piece) for piece in _PLACEHOLDER.split(text))
