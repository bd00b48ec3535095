"""Crawlers that say what they are, by the list that the crawlerdetect project maintains."""

import re

import polars as pl
from crawlerdetect.providers import crawlers, exclusions

from matching.logs.page_rules import Drop

_BROWSER_WORDS = "(?i)" + "|".join(exclusions.data)
# Polars matches the list some 70 times as fast as Python does, but has no look-ahead.
_LOOKS_AHEAD = [pattern for pattern in crawlers.data if "(?!" in pattern]
_CRAWLER = "(?i)" + "|".join(pattern for pattern in crawlers.data if pattern not in _LOOKS_AHEAD)
_LOOK_AHEAD = re.compile(r"(.*)\(\?!(.*)\)")


def judge_agents(agents: pl.Series) -> pl.DataFrame:
    """A missing agent is no crawler: many logs have none."""
    rest = agents.str.replace_all(_BROWSER_WORDS, "").str.strip_chars()
    crawler = rest.str.contains(_CRAWLER)
    for word, unless in (parts.groups() for parts in map(_LOOK_AHEAD.fullmatch, _LOOKS_AHEAD) if parts):
        crawler |= rest.str.replace_all(f"(?i){word}(?:{unless})", "").str.contains(f"(?i){word}")
    drop = pl.when(agents.str.contains("Prefetch Proxy")).then(int(Drop.PREFETCH)).when(crawler).then(int(Drop.CRAWLER))
    return pl.select(drop=drop.otherwise(0).cast(pl.UInt8))
