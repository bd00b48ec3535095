"""The site's own list of pages that get no ads."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import polars as pl

from matching.errors import InputError
from matching.sources.fields import PAGE_URL
from matching.storage.compression import open_decompressed
from matching.storage.files import FileSystem
from matching.tables.reader import Column, read_table, table_files
from matching.tables.text_files import open_text
from matching.urls import AMP_MARK, is_page_pattern, page_key

COLUMNS = (Column("url", synonyms=(*PAGE_URL, "pattern", "urls", "pages", "patterns", "blocklist"), required=True),)
_PATTERNS_AT_ONCE = 200  # a regular expression has a size limit


@dataclass(frozen=True, eq=False)
class Blocklist:
    """As in `--exclude`, `*` is any text, and an entry covers what lies below it. But `/` is the home page alone."""

    entries: dict[str, list[str]] = field(default_factory=dict)
    """Each entry as it was typed, and the page keys that it may stand for."""

    @classmethod
    def of(cls, entries: Sequence[str], sites: Sequence[str] = ()) -> Self:
        """An entry that names no host holds for every site."""
        orders = [(site, *sites) for site in sites] if len(sites) > 1 else [()]
        return cls({entry: sorted({page_key(entry, order).lower() for order in orders}) for entry in entries})

    def blocks(self, pages: pl.Series) -> pl.Series:
        """An entry covers its pages' AMP copies too."""
        pages = pages.str.to_lowercase()
        return _matches(self._patterns, pages) | _matches(self._patterns, pages.str.replace(AMP_MARK.pattern, "$1$2"))

    def blocks_one(self, page: str) -> bool:
        return bool(self.entries) and self.blocks(pl.Series([page]))[0]

    def notes(self, unassigned: pl.DataFrame) -> list[str]:
        """On entries that cover no page of the run, as a misspelt one does."""
        blocked = sorted(unassigned.filter(reason="blocklist")["page"].str.to_lowercase())
        idle = [entry for entry, keys in self.entries.items() if not any(_covers(key, blocked) for key in keys)]
        if not idle:
            return []
        return [
            f"Blocklist entries that match no page: {len(idle):,} of {len(self.entries):,}, such as {idle[0][:80]!r}. "
            "An entry covers an address and what lies below it; * stands for any text."
        ]

    @cached_property
    def _patterns(self) -> list[str]:
        return sorted({_pattern(key) for keys in self.entries.values() for key in keys})


def _matches(patterns: list[str], pages: pl.Series) -> pl.Series:
    matched = pl.repeat(False, len(pages), eager=True)
    for start in range(0, len(patterns), _PATTERNS_AT_ONCE):
        matched |= pages.str.contains(f"^(?:{'|'.join(patterns[start : start + _PATTERNS_AT_ONCE])})")
    return matched


def _covers(key: str, pages: list[str]) -> bool:
    """`pages` are sorted, so only those that start alike are tried."""
    start = key.removesuffix("/*").partition("*")[0]
    alike = pages[bisect_left(pages, start) : bisect_left(pages, start + chr(0x10FFFF))]
    return bool(alike) and (alike[0] == key or _matches([_pattern(key)], pl.Series(alike)).any())


def _pattern(key: str) -> str:
    stem = ".*".join(map(pl.escape_regex, key.removesuffix("/*").split("*")))
    return stem + ("$" if key.endswith("/") else "(?:$|[/?&])")


def read_blocklist(files: FileSystem, path: str, sites: Sequence[str] = ()) -> Blocklist:
    """From plain lists, with `#` before a comment, or tables with a `url` column."""
    lines: dict[tuple[str, int], list[str]] = {}
    for part in table_files(files, path):
        for row, entry in _listed(files, part) if _is_plain_list(files, part) else _tabled(files, part):
            if not is_page_pattern(entry):
                raise InputError(
                    f"{part}, row {row}: {entry[:80]!r} is not an address or a pattern. "
                    "Write it like /obituaries/* or https://example.com/page, or start a comment with #."
                )
            lines.setdefault((part, row), []).append(entry)
    if not lines:  # as a failed export leaves it
        raise InputError(f"{path}: the blocklist names no page. Fill it in, or leave out --blocklist.")
    keys = Blocklist.of([entry for line in lines.values() for entry in line], sites).entries
    entries: dict[str, list[str]] = {}
    # The first reading is the whole line. It is no entry of its own where addresses were found in it.
    for whole, *cells in lines.values():
        for cell in cells or [whole]:
            entries[cell] = sorted({*entries.get(cell, ()), *keys[cell], *keys[whole]})
    return Blocklist(entries)


def _is_plain_list(files: FileSystem, path: str) -> bool:
    """A table starts with a header or a format's signature; a list starts with an address, or holds nothing."""
    with open_decompressed(files, path) as content:
        letters = content.read(1 << 16).decode("ascii", "ignore").replace("\0", "")
    return next((is_page_pattern(entry) for _, entry in _entries(letters)), True)


def _listed(files: FileSystem, path: str) -> Iterator[tuple[int, str]]:
    with open_decompressed(files, path) as content, open_text(content, path) as text:
        for row, entry in _entries(text.read()):
            yield row, entry
            # A comma may be part of an address, or come before a remark or another address. Each reading is blocked.
            cells = (cell.strip("\"' ") for cell in re.split(r"[,;|\s]", entry))
            yield from ((row, cell) for cell in cells if is_page_pattern(cell))


def _entries(text: str) -> Iterator[tuple[int, str]]:
    for row, line in enumerate(text.splitlines(), 1):
        if entry := re.sub(r"(^|\s)#.*", "", line).strip("\"',; \t\xa0\x1a"):
            yield row, entry


def _tabled(files: FileSystem, path: str) -> Iterator[tuple[int, str]]:
    rows = read_table(files, path, COLUMNS).select("row", "url").drop_nulls()
    return rows.filter(~pl.col("url").str.starts_with("#")).iter_rows()
