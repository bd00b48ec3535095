"""The folder that `admatch fetch` keeps: Parquet files of pages, which --pages takes, and what it remembers.

Each page is written, with its file, as soon as it is read. All in the hidden `.fetch` only saves requests.
"""

import gzip
import hashlib
import io
import json
import os
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from matching.errors import InputError
from matching.storage.files import LOCAL
from matching.storage.locks import sole_writer
from matching.urls import dropped_parameters, page_key

_PAGES_PER_FILE = 250
_SAVE_SECONDS = 60
_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("url", "title", "text"), pl.String()),
        "linked_urls": pl.List(pl.String),
        **dict.fromkeys(("noindex", "private"), pl.Boolean()),
        "validators": pl.String(),  # JSON
    }
)


class Visit(NamedTuple):
    time: float
    outcome: str
    changed: str | None
    """When its sitemap or feed said that it had last changed: empty if that gave no time, None if none listed it."""


class Held(NamedTuple):
    url: str
    validators: dict[str, str]
    file: Path


@lru_cache(1 << 20)
def identity(url: str) -> str:
    """What all spellings of a page's address share. A part that its key leaves out may still select the page."""
    return " ".join([page_key(url), *sorted(dropped_parameters(url).values())])


class PageFolder:
    def __init__(self, folder: Path) -> None:
        self._folder, self._memory = folder, folder / ".fetch"
        self.pages: dict[str, Held] = {}
        """By `identity`, as are the `visits`."""
        self._sizes: dict[Path, int] = {}
        for file in sorted(folder.glob("pages-*.parquet")):
            rows = _read(file, ["url", "validators"]).rows()
            self._sizes[file] = len(rows)
            self.pages |= {identity(url): Held(url, json.loads(validators), file) for url, validators in rows}
        self.visits: dict[str, Visit] = {}
        with suppress(OSError, ValueError, TypeError):
            stored = json.loads((self._memory / "visits.json").read_bytes())
            self.visits = {key: Visit(*visit) for key, visit in stored.items()}
        self._saved = time.monotonic()

    def put(self, page: dict[str, Any]) -> bool:
        """Whether the page is new, or says something else than before."""
        key = identity(page["url"])
        file = self.pages[key].file if key in self.pages else self._file_with_room()
        row = pl.DataFrame([page | {"validators": json.dumps(page["validators"])}], _SCHEMA)
        earlier, others = self._split(file, key)
        if not earlier.equals(row):
            self._write(file, pl.concat([others, row]))
        self.pages[key] = Held(page["url"], page["validators"], file)
        return not earlier.drop("validators", "linked_urls").equals(row.drop("validators", "linked_urls"))

    def remove(self, key: str) -> bool:
        if held := self.pages.get(key):
            self._write(held.file, self._split(held.file, key)[1])
            del self.pages[key]
        return held is not None

    def links(self) -> list[str]:
        return [
            url for file in self._sizes for url in _read(file, ["linked_urls"])[:, 0].explode().drop_nulls().unique()
        ]

    def note(self, key: str, visit: Visit) -> None:
        self.visits[key] = visit
        if time.monotonic() - self._saved > _SAVE_SECONDS:
            self.save_visits()

    def save_visits(self) -> None:
        LOCAL.write(str(self._memory / "visits.json"), json.dumps(self.visits).encode())
        self._saved = time.monotonic()

    def copy_of(self, url: str) -> tuple[dict[str, str], bytes]:
        """The headers and body of a sitemap, a feed or the home page as it was last read, if it was."""
        with suppress(OSError, ValueError, EOFError, zlib.error):
            headers, _, body = gzip.decompress(self._copy(url).read_bytes()).partition(b"\n")
            return json.loads(headers), body
        return {}, b""

    def keep_copy(self, url: str, headers: dict[str, str], body: bytes) -> None:
        LOCAL.write(str(self._copy(url)), gzip.compress(json.dumps(headers).encode() + b"\n" + body, 1))

    def keep_only_copies(self, urls: set[str]) -> None:
        for file in set(self._memory.glob("*.gz")) - set(map(self._copy, urls)):
            file.unlink()

    def _copy(self, url: str) -> Path:
        return self._memory / f"{hashlib.sha256(url.encode()).hexdigest()[:32]}.gz"

    def _file_with_room(self) -> Path:
        """The last, so that the stories that are still being edited lie together."""
        last = max(self._sizes, default=None)
        if last and self._sizes[last] < _PAGES_PER_FILE:
            return last
        return self._folder / f"pages-{int(last.stem[6:]) + 1 if last else 0:05}.parquet"

    def _split(self, file: Path, key: str) -> tuple[pl.DataFrame, pl.DataFrame]:
        rows = _read(file) if file in self._sizes else _SCHEMA.to_frame()
        is_it = pl.col("url").eq_missing(self.pages[key].url if key in self.pages else None)
        return rows.filter(is_it), rows.filter(~is_it)

    def _write(self, file: Path, rows: pl.DataFrame) -> None:
        rows.write_parquet(content := io.BytesIO(), compression_level=1)
        LOCAL.write(str(file), content.getbuffer())
        self._sizes[file] = rows.height


@contextmanager
def open_folder(out: str) -> Iterator[PageFolder]:
    folder = Path(os.path.expanduser(out))
    if "://" in out or not out.strip():
        raise InputError(f"--out {out}: name a folder on this machine.")
    if strangers := [
        file for file in folder.glob("[!.]*") if not file.match("pages-[0-9][0-9][0-9][0-9][0-9].parquet")
    ]:
        raise InputError(f"--out {out} holds other files, such as {min(strangers).name}. Name a new or empty folder.")
    with sole_writer(out):
        pages = PageFolder(folder)
        try:
            yield pages
        finally:
            if pages.visits:
                pages.save_visits()


def _read(file: Path, columns: list[str] | None = None) -> pl.DataFrame:
    try:
        return pl.read_parquet(file.read_bytes(), columns=columns)
    except pl.exceptions.PolarsError:
        raise InputError(f"{file} is damaged. Delete it, and its pages will be fetched again.") from None
