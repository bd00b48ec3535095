"""The site's own list of pages that get no ads."""

import re
from collections.abc import Iterator, Sequence

import polars as pl

from matching.errors import InputError
from matching.ranking.patterns import PagePatterns
from matching.sources.fields import PAGE_URL
from matching.storage.compression import open_decompressed
from matching.storage.files import FileSystem
from matching.tables.reader import Column, read_table, table_files
from matching.tables.text_files import open_text
from matching.urls import is_page_pattern

COLUMNS = (Column("url", synonyms=(*PAGE_URL, "pattern", "urls", "pages", "patterns", "blocklist"), required=True),)


def blocklist_notes(blocklist: PagePatterns, unassigned: pl.DataFrame) -> list[str]:
    """On entries that cover no page of the run, as a misspelt one does."""
    used = set(blocklist.matches(unassigned.filter(reason="blocklist"))["entry"])
    if not (idle := [entry for entry in blocklist.entries if entry not in used]):
        return []
    return [
        f"Blocklist entries that match no page: {len(idle):,} of {len(blocklist.entries):,}, such as {idle[0][:80]!r}. "
        "An entry covers an address and what lies below it; * stands for any text."
    ]


def read_blocklist(files: FileSystem, path: str, sites: Sequence[str] = ()) -> PagePatterns:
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
    keys = PagePatterns.of([entry for line in lines.values() for entry in line], sites).entries
    entries: dict[str, list[str]] = {}
    # The first reading is the whole line. It is no entry of its own where addresses were found in it.
    for whole, *cells in lines.values():
        for cell in cells or [whole]:
            entries[cell] = sorted({*entries.get(cell, ()), *keys[cell], *keys[whole]})
    return PagePatterns(entries)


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
