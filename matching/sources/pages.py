"""A site's pages, from tables, HTML files and WordPress exports. The launcher plans the pieces; workers read them."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

import polars as pl

from matching.errors import InputError
from matching.sources.fields import CATEGORY, PAGE_URL, category_paths, size_column, slot_sizes
from matching.sources.html_pages import read_html
from matching.sources.markup import plain_text
from matching.sources.wordpress import is_wordpress_export, read_wordpress
from matching.storage.compression import open_decompressed
from matching.storage.files import FileSystem, find_inputs
from matching.tables.cells import cells_of
from matching.tables.reader import Column, conform, stream_table
from matching.urls import page_keys, split_url, url_words

_LISTS = ("categories", "sizes", "links")
PAGE_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("page", "url", "title", "text"), pl.String()),
        "restricted": pl.Boolean(),  # a draft, or a private or password-protected post: it has a key and nothing else
        **dict.fromkeys(_LISTS, pl.List(pl.String)),
    }
)
_UNPUBLISHED = (
    r"(auto )?draft|private|pending( review| approval)?|(in|under) review|scheduled|future|embargo(ed)?|trash(ed)?"
    r"|deleted|(un|not )published|(password )?protected|password"
)
_YES, _NO = r"true|t|yes|y|1", r"false|f|no|n|0"
# What a cell of each column says of a page that is not public.
_NOT_PUBLIC = {
    **dict.fromkeys(("status", "post_status", "page_status", "publish_status", "state", "visibility"), _UNPUBLISHED),
    **dict.fromkeys(("published", "is_published", "public", "is_public"), f"{_NO}|{_UNPUBLISHED}"),
    **dict.fromkeys(("draft", "is_draft", "private", "is_private"), f"{_YES}|{_UNPUBLISHED}"),
}
COLUMNS = (
    Column("url", synonyms=PAGE_URL, required=True),
    Column(
        "title", synonyms=("page title", "post title", "headline", "title 1", "name"), required=True, unless=("text",)
    ),
    Column(
        "text",
        synonyms=(
            "content",
            "body",
            "page text",
            "post content",
            "body text",
            "article",
            "html",
            "description",
            "summary",
            "excerpt",
            "meta description",
            "meta description 1",
        ),
    ),
    Column("category", "names", CATEGORY),
    size_column("sizes"),
    # Not flags, since a crawler's `status` is 200 or OK, and `published` is often a date.
    *(Column(name, "hint") for name in _NOT_PUBLIC),
)
BATCH_PAGES = 2000
_HTML_FILES_PER_SOURCE = 200

_PACKED = r"(?:\.(?:gz|bz2|zst|xz|zip))?$"
_HTML_NAME = re.compile(r"\.[sx]?html?(?:\?.*)?" + _PACKED, re.IGNORECASE)
_TABLE_NAME = re.compile(r"\.(?:[ct]sv|tab|xls[xmb]?|ods|jsonl?|ndjson|parquet|pq)" + _PACKED, re.IGNORECASE)
_TELLING_NAME = re.compile(r"(?:^[^.]*|\.(?:xml|wxr|php|aspx?|jsp)(?:\?.*)?)" + _PACKED, re.IGNORECASE)
_HIDDEN = re.compile(r"(?:^|/)(?:\.\w|node_modules/)")
_HTML_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:<[?!][^>]*>\s*)*<(?:!doctype html|html|head|body)", re.IGNORECASE)

Kind = Literal["table", "html", "wordpress"]


@dataclass(frozen=True)
class PageSource:
    """A piece of work for one worker: a table, a WordPress export, or some HTML files."""

    kind: Kind
    paths: tuple[str, ...]
    folder: str = ""
    """The site's root, for HTML files that do not state their address."""


def plan_pages(files: FileSystem, paths: Sequence[str]) -> list[PageSource]:
    """The pieces that files, folders and globs hold. A table's header is checked here, before any work."""
    sources: list[PageSource] = []
    html_files: dict[str, list[str]] = {}  # by the site's root, or under "" if they were named one by one
    mistakes = []
    for path in dict.fromkeys(paths):
        found = [file.path for file in find_inputs(files, [path])]
        named = len(found) == 1 and os.path.basename(found[0]) == os.path.basename(path)
        folder = "" if named else _folder(path)
        visible = [file for file in found if named or not _HIDDEN.search(os.path.relpath(file, folder))]
        kinds = {file: kind for file in visible if (kind := _kind(files, file, named))}
        if not kinds:
            mistakes.append(f"{path}: there is no HTML file, WordPress export or table here. Check the path.")
        is_site = "html" in kinds.values()
        for file, kind in kinds.items():
            if kind == "html":
                html_files.setdefault(folder, []).append(file)
            elif kind == "wordpress" or not (mistake := _table_mistake(files, file, alone=len(kinds) == 1)):
                sources.append(PageSource(kind, (file,)))
            elif not is_site:  # a site's folder also holds tables that are downloads
                mistakes.append(mistake)
    if mistakes:
        raise InputError("\n".join(mistakes[:10]))
    for folder, members in html_files.items():
        # Files named one by one, as a shell expands a glob, lie below the folder that they share.
        folder = folder or os.path.dirname(os.path.commonprefix(members)) or "."  # noqa: RUF071 (cut at a slash)
        sources += [PageSource("html", tuple(batch), folder) for batch in _batched(members, _HTML_FILES_PER_SOURCE)]
    return list(dict.fromkeys(sources))


def _table_mistake(files: FileSystem, path: str, alone: bool) -> str | None:
    """What is wrong with a table's first rows. One part of several may be empty."""
    try:
        first = next(stream_table(files, path, COLUMNS))
    except InputError as mistake:
        return str(mistake)
    return f"{path}: there are no pages below the header." if alone and first.is_empty() else None


def read_pages(
    files: FileSystem, source: PageSource, sites: Sequence[str], with_restricted: bool = False
) -> Iterator[pl.DataFrame]:
    """Batches in `PAGE_SCHEMA`. A page may come more than once, until `distinct_pages`.

    Restricted pages are for a run with logs, where they would otherwise pass for pages that only the logs know.
    """
    if source.kind == "table":
        for table in stream_table(files, source.paths[0], COLUMNS):
            for batch in table.iter_slices(BATCH_PAGES):
                pages = _table_pages(batch, source.paths[0], sites)
                yield pages if with_restricted else pages.filter(restricted=False)
        return
    if source.kind == "wordpress":
        records = read_wordpress(files, source.paths[0])
    else:
        below = {path: os.path.relpath(path, source.folder).replace(os.sep, "/") for path in source.paths}
        records = (page for path in source.paths if (page := read_html(files, path, below[path], sites)))
    for chunk in _batched(records, BATCH_PAGES):
        pages = pl.DataFrame(chunk, PAGE_SCHEMA).with_columns(
            pl.col("title", "text").fill_null("").str.normalize("NFC"),
            pl.col(_LISTS).fill_null([]),
            pl.col("restricted").fill_null(False),
        )
        pages = pages.with_columns(page=page_keys(pages["url"], sites), url=pl.when(~pl.col("restricted")).then("url"))
        yield pages if with_restricted else pages.filter(restricted=False)


def conform_pages(frame: pl.DataFrame, source: str, sites: Sequence[str] = ()) -> pl.DataFrame:
    """A table of pages that is already in memory, in `PAGE_SCHEMA`."""
    return _table_pages(conform(frame, COLUMNS, source), source, sites)


def distinct_pages(pages: pl.DataFrame) -> pl.DataFrame:
    """One row for each key, sorted: the fullest text, with the categories, sizes and links of all its rows.

    A page with a `url` beats a restricted one, and one from `url_pages`.
    """
    repeats = pages["page"].is_duplicated()
    repeated = pages.filter(repeats)
    _refuse_collisions(repeated)
    url = pl.col("url")
    fullest = repeated.sort(
        url.is_null(), -pl.col("text").str.len_bytes().cast(pl.Int64), url.str.len_bytes(), url, "title", "text"
    )
    merged = fullest.group_by("page").agg(
        pl.exclude(*_LISTS).first(), pl.col(_LISTS).explode().drop_nulls().unique().sort()
    )
    return pl.concat([pages.filter(~repeats), merged.select(pages.columns)]).sort("page")


def url_pages(keys: pl.Series) -> pl.DataFrame:
    """Pages that only the logs know, described by the words of their addresses."""
    keys = keys.cast(pl.String)
    return pl.DataFrame({"page": keys, "text": url_words(keys)}).select(
        "page",
        pl.lit(None, pl.String).alias("url"),
        pl.lit("").alias("title"),
        "text",
        pl.lit(False).alias("restricted"),
        *(pl.lit([], pl.List(pl.String)).alias(name) for name in _LISTS),
    )


def _table_pages(table: pl.DataFrame, source: str, sites: Sequence[str]) -> pl.DataFrame:
    cells_of(table, "url", source).refuse(
        table["url"].is_null(), "needs the page's address. Add it, or delete the row."
    )
    says = (
        pl.col(name).str.replace_all(r"[\W_]+", " ").str.strip_chars().str.contains(f"(?i)^({words})$")
        for name, words in _NOT_PUBLIC.items()
    )
    keys = page_keys(table["url"], sites)
    table = table.with_columns(restricted=pl.any_horizontal(says).fill_null(False))
    table = table.with_columns(
        pl.when(~pl.col("restricted")).then(pl.col("url", "title", "text")),
        pl.when(~pl.col("restricted")).then(pl.col("category", "sizes")).otherwise(pl.lit([], pl.List(pl.String))),
    )
    return table.select(
        page=keys,
        url="url",
        title=plain_text(table["title"], source),
        text=plain_text(table["text"], source),
        restricted="restricted",
        categories=category_paths(pl.col("category")).list.filter(~pl.element().str.contains("(?i)^uncategori[sz]ed$")),
        sizes=slot_sizes(cells_of(table, "sizes", source)),
        links=pl.lit([], pl.List(pl.String)),
    )


def _refuse_collisions(pages: pl.DataFrame) -> None:
    first: dict[str, tuple[str, str]] = {}
    for page, url in pages.select("page", "url").drop_nulls().unique().sort("page", "url").rows():
        if site := split_url(url)[0]:
            other_site, other_url = first.setdefault(page, (site, url))
            if other_site != site:
                raise InputError(
                    f"The pages {other_url} and {url} are on different sites, but would both count as {page}. "
                    f"Name each site (--site {other_site} --site {site}), or keep one site's pages."
                )


def _kind(files: FileSystem, path: str, named: bool) -> Kind | None:
    """What a file is; None for the styles, images and feeds that a folder brings along."""
    name = os.path.basename(path)
    if _HTML_NAME.search(name):
        return "html"
    if _TABLE_NAME.search(name) and not name.startswith("~$"):
        return "table"
    if named or _TELLING_NAME.search(name):
        with open_decompressed(files, path) as content:
            head = content.read(1 << 14)
        if is_wordpress_export(head):
            return "wordpress"
        if _HTML_START.match(head):
            return "html"
        if named or head.startswith((b"PAR1", b"{")):
            return "table"
    return None


def _folder(path: str) -> str:
    """A folder itself, or the part of a glob before its first wildcard."""
    fixed, *wild = re.split(r"[*?]", os.path.expanduser(path), maxsplit=1)
    return (os.path.dirname(fixed) if wild else fixed) or "."


def _batched(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
