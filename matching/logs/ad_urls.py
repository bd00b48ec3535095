"""Knowing a request for an ad's pixel or link by its address, and reading the ad and the page from it."""

import re
from enum import IntEnum
from urllib.parse import unquote

import polars as pl

from matching.logs.settings import ViewSettings
from matching.urls import split_url

_PLACEHOLDER = re.compile(r"(\{ad_id\}|\{page\}|\*)")
_IN_PATH = {"{ad_id}": "(?P<ad_id>[^/]+)", "{page}": "(?P<url>.*)", "*": ".*"}
_IN_QUERY = {"{ad_id}": "(?P<ad_id>[^&]+)", "{page}": "(?P<url>[^&]*)", "*": "[^&]*"}
_NAMED = ("ad_id", "url")


class Event(IntEnum):
    NONE = 0
    IMPRESSION = 1
    CLICK = 2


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
            escaped = texts.filter(texts.str.contains("[%+]")).unique()
            plain = [unquote(text.replace("+", " ") if part == "query" else text) for text in escaped]
            found[name] = found[name].scatter(
                fitting["index"], texts.replace(escaped, pl.Series(plain, dtype=pl.String))
            )
    return pl.DataFrame(found)


def _regex(text: str, placeholders: dict[str, str]) -> str:
    return "".join(placeholders.get(piece) or pl.escape_regex(piece) for piece in _PLACEHOLDER.split(text))
