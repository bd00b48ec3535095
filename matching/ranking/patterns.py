"""Addresses and patterns that name pages, as the blocklist, the overrides and an ad's targeting write them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import polars as pl

from matching.urls import AMP_MARK, page_key, with_hosts

_PATTERNS_AT_ONCE = 200  # a regular expression has a size limit
_EDGE = "\0"  # stands for the start and the end of a key, which never holds it


@dataclass(frozen=True, eq=False)
class PagePatterns:
    """`*` is any text, and an entry covers what lies below it, and AMP copies. But `/` is the home page alone."""

    entries: dict[str, list[str]] = field(default_factory=dict)
    """Each entry as it was typed, and the page keys that it may stand for."""

    @classmethod
    def of(cls, entries: Iterable[str], sites: Sequence[str] = ()) -> Self:
        """An entry that names no host holds for every site."""
        orders = [with_hosts(sites, (site, *sites)) for site in sites] if len(sites) > 1 else [sites]
        return cls({entry: sorted({page_key(entry, order).lower() for order in orders}) for entry in entries})

    def matches(self, pages: pl.DataFrame) -> pl.DataFrame:
        """(row, entry) for each entry that covers a `page`, or the article that it is a `variant_of`."""
        found = [pl.DataFrame(schema={"row": pl.UInt32, "entry": pl.String})]
        if self.entries:
            keys = pages.select(pl.col("^(page|variant_of)$").str.to_lowercase()).with_row_index("row")
            keys = keys.unpivot(index="row", value_name="key").select("row", "key").drop_nulls()
            amp = keys.filter(pl.col("key").str.contains(AMP_MARK.pattern))
            keys = pl.concat([keys, amp.with_columns(pl.col("key").str.replace(AMP_MARK.pattern, "$1$2"))])
            found += [self._by_start(keys), *self._by_wildcard(keys)]
        return pl.concat(found).unique()

    def covers(self, pages: pl.DataFrame) -> pl.Series:
        return pl.repeat(False, len(pages), eager=True).scatter(self.matches(pages)["row"], True)

    def covers_one(self, page: str) -> bool:
        return bool(self.entries) and self.covers(pl.DataFrame({"page": [page]}))[0]

    def _by_start(self, keys: pl.DataFrame) -> pl.DataFrame:
        """One search finds all entries that have no wildcard, however many there are."""
        starts = (_EDGE + pl.col("key") + _EDGE).str.extract_many(self._starts["start"].implode(), overlapping=True)
        return keys.select("row", start=starts).explode("start").join(self._starts, on="start").select("row", "entry")

    def _by_wildcard(self, keys: pl.DataFrame) -> Iterator[pl.DataFrame]:
        for first in range(0, len(self._wildcards), _PATTERNS_AT_ONCE):
            some = self._wildcards[first : first + _PATTERNS_AT_ONCE]
            hit = keys.filter(pl.col("key").str.contains(f"^(?:{'|'.join(pattern for _, pattern in some)})"))
            for entry, pattern in some if hit.height else ():
                yield hit.filter(pl.col("key").str.contains(f"^{pattern}")).select("row", entry=pl.lit(entry))

    @cached_property
    def _stems(self) -> list[tuple[str, str]]:
        return [(entry, key.removesuffix("/*")) for entry, keys in self.entries.items() for key in keys]

    @cached_property
    def _starts(self) -> pl.DataFrame:
        rows = [
            (entry, _EDGE + stem + end)
            for entry, stem in self._stems
            if "*" not in stem
            for end in (_EDGE if stem.endswith("/") else f"{_EDGE}/?&")
        ]
        return pl.DataFrame(rows, {"entry": pl.String, "start": pl.String}, orient="row")

    @cached_property
    def _wildcards(self) -> list[tuple[str, str]]:
        return [
            (entry, ".*".join(map(pl.escape_regex, stem.split("*"))) + "(?:$|[/?&])")
            for entry, stem in self._stems
            if "*" in stem
        ]
