"""The site's own list of pages that get no ads."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl

from matching.content.fields import PAGE_URL
from matching.errors import InputError
from matching.storage.compression import open_decompressed
from matching.storage.files import FileSystem
from matching.storage.tables import Column, read_table, table_files
from matching.storage.text import open_text
from matching.urls import page_key, split_url

COLUMNS = (Column("url", synonyms=(*PAGE_URL, "pattern", "urls", "pages", "patterns", "blocklist"), required=True),)
_PATTERNS_AT_ONCE = 200  # a regular expression has a size limit


@dataclass(frozen=True, eq=False)
class Blocklist:
    """As in `--exclude`, `*` is any text, and an entry covers what lies below it. But `/` is the home page alone."""

    patterns: tuple[str, ...] = ()
    """Regular expressions for page keys in lower case."""

    @classmethod
    def of(cls, entries: Sequence[str], sites: Sequence[str] = ()) -> Self:
        """An entry that names no host holds for every site."""
        orders = [(site, *sites) for site in sites] if len(sites) > 1 else [()]
        return cls(tuple(sorted({_pattern(page_key(entry, order).lower()) for entry in entries for order in orders})))

    def blocks(self, pages: pl.Series) -> pl.Series:
        pages = pages.str.to_lowercase()
        blocked = pl.repeat(False, len(pages), eager=True)
        for start in range(0, len(self.patterns), _PATTERNS_AT_ONCE):
            blocked |= pages.str.contains(f"^(?:{'|'.join(self.patterns[start : start + _PATTERNS_AT_ONCE])})")
        return blocked


def _pattern(key: str) -> str:
    stem = ".*".join(map(pl.escape_regex, key.removesuffix("/*").split("*")))
    return stem + ("$" if key.endswith("/") else "(?:$|[/?&])")


def read_blocklist(files: FileSystem, path: str, sites: Sequence[str] = ()) -> Blocklist:
    """From plain lists, with `#` before a comment, or tables with a `url` column."""
    entries = []
    for part in table_files(files, path):
        for row, entry in _listed(files, part) if _is_plain_list(files, part) else _tabled(files, part):
            if not _is_address(entry):
                raise InputError(
                    f"{part}, row {row}: {entry[:80]!r} is not an address or a pattern. "
                    "Write it like /obituaries/* or https://example.com/page, or start a comment with #."
                )
            entries.append(entry)
    if not entries:  # as a failed export leaves it
        raise InputError(f"{path}: the blocklist names no page. Fill it in, or leave out --blocklist.")
    return Blocklist.of(entries, sites)


def _is_address(entry: str) -> bool:
    return entry.startswith(("/", "*")) or split_url(entry)[0] is not None


def _is_plain_list(files: FileSystem, path: str) -> bool:
    """A table starts with a header or a format's signature; a list starts with an address, or holds nothing."""
    with open_decompressed(files, path) as content:
        letters = content.read(1 << 16).decode("ascii", "ignore").replace("\0", "")
    return next((_is_address(entry) for _, entry in _entries(letters)), True)


def _listed(files: FileSystem, path: str) -> Iterator[tuple[int, str]]:
    with open_decompressed(files, path) as content, open_text(content, path) as text:
        for row, entry in _entries(text.read()):
            yield row, entry
            # A comma may be part of an address, or come before a remark or another address. Each reading is blocked.
            cells = (cell.strip("\"' ") for cell in re.split(r"[,;|\s]", entry))
            yield from ((row, cell) for cell in cells if _is_address(cell))


def _entries(text: str) -> Iterator[tuple[int, str]]:
    for row, line in enumerate(text.splitlines(), 1):
        if entry := re.sub(r"(^|\s)#.*", "", line).strip("\"',; \t\xa0\x1a"):
            yield row, entry


def _tabled(files: FileSystem, path: str) -> Iterator[tuple[int, str]]:
    rows = read_table(files, path, COLUMNS).select("row", "url").drop_nulls()
    return rows.filter(~pl.col("url").str.starts_with("#")).iter_rows()
