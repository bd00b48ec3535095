"""The files that --pages names: the launcher plans the pieces of work, and workers read them."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Literal

import polars as pl

from matching.errors import InputError, Mistakes
from matching.sources import markdown_pages
from matching.sources.feeds import is_feed, read_feed
from matching.sources.generators import MARKDOWN_NAME, Generator, Jekyll
from matching.sources.html_pages import SiteTemplate, location_of, parse_file, read_html
from matching.sources.pages import COLUMNS, pages_of_records, pages_of_table, telling_parameters
from matching.sources.product_feeds import is_merchant_xml
from matching.sources.web_roots import RULE_FILES, Access
from matching.sources.wordpress import is_wordpress_export, read_wordpress
from matching.storage.files import FileSystem, find_inputs
from matching.tables.formats import read_head
from matching.tables.reader import stream_table
from matching.urls import dropped_parameters

BATCH_PAGES = 4000
_FILES_PER_SOURCE = 200
_SURVEYED = 24  # files, to learn what a site's pages have in common
_HTML_TO_TEXT = 10  # about how many times larger an HTML file is than its main text
_MISTAKES_NAMED = 10

_PACKED = r"(?:\.(?:gz|bz2|zst|xz|zip))?$"
_HTML_NAME = re.compile(r"\.[sx]?html?(?:\?.*)?" + _PACKED, re.IGNORECASE)
_TABLE_NAME = re.compile(r"\.(?:[ct]sv|tab|xls[xmb]?|ods|jsonl?|ndjson|parquet|pq)" + _PACKED, re.IGNORECASE)
_TELLING_NAME = re.compile(r"(?:^[^.]*|\.(?:xml|wxr|rss|atom|rdf|php|aspx?|jsp)(?:\?.*)?)" + _PACKED, re.IGNORECASE)
_HIDDEN = re.compile(r"(?:^|/)(?:\.\w|node_modules/)")
_ABOUT_THE_CODE = re.compile(r"(?:readme|licen[cs]e|changelog|contributing|code_of_conduct)\.", re.IGNORECASE)
_HTML_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:<[?!][^>]*>\s*)*<(?:!doctype html|html|head|body)", re.IGNORECASE)
_ADDRESS = re.compile(r"https?://|www\.[\w-]+\.\w", re.IGNORECASE)
_ADDRESSES_ALONE = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s*https?://[^\s,;|]+[ \r]*\n){2}")

Kind = Literal["table", "html", "markdown", "wordpress", "feed"]


@dataclass(frozen=True)
class PageSource:
    """A piece of work for one worker: a table, a feed, a WordPress export, or some files of HTML or Markdown."""

    kind: Kind
    paths: tuple[str, ...]
    size: int = 0
    """Roughly how many bytes of text they hold."""
    folder: str = ""
    """The site's root, for files of HTML or Markdown."""
    template: SiteTemplate = field(default_factory=SiteTemplate)
    generator: Generator | None = None
    access: Literal["public", "noindex", "protected"] = "public"
    has_parameters: bool = False
    """Whether the first addresses have parts that page keys leave out."""


def plan_pages(files: FileSystem, paths: Sequence[str]) -> list[PageSource]:
    """The pieces that files, folders and globs hold. A table's header is checked here, before any work."""
    sources: list[PageSource] = []
    named: dict[Kind, dict[str, int]] = {"html": {}, "markdown": {}}
    with Mistakes() as mistakes:
        for path in dict.fromkeys(paths):
            if _ADDRESS.match(path) and not os.path.exists(path):
                mistakes.add(
                    f"{path}: --pages takes files. Read the site first, with `admatch fetch {path} --out pages`, "
                    "and then give --pages pages."
                )
                continue
            sizes = dict(files.find(path) or find_inputs(files, [path]))
            if [*map(os.path.basename, sizes)] != [os.path.basename(path)]:
                sources += mistakes.attempt(_folder_sources, files, path, sizes) or []
            elif (kind := _kind(files, file := next(iter(sizes)), is_named=True)) in named:
                named[kind] |= sizes
            elif kind and (source := mistakes.attempt(_file_source, files, kind, file, sizes[file], True)):
                sources.append(source)
        for kind, sizes in named.items():
            # Files named one by one, as a shell expands a glob, lie below the folder that they share.
            folder = os.path.dirname(os.path.commonprefix(list(sizes))) or "."  # noqa: RUF071 (cut at a slash)
            if sizes:
                sources += (
                    mistakes.attempt(_html_sources if kind == "html" else _markdown_sources, files, folder, sizes) or []
                )
    return list({(source.kind, source.paths): source for source in sources}.values())


def read_pages(
    files: FileSystem, source: PageSource, sites: Sequence[str], with_restricted: bool = False
) -> Iterator[pl.DataFrame]:
    """Batches in `PAGE_SCHEMA`. A page may come more than once, until `distinct_pages`.

    Restricted and noindex pages are for a run with logs, where they would otherwise pass for pages that only the logs
    know.
    """
    if source.kind == "table":
        read = _read_ahead(stream_table(files, source.paths[0], COLUMNS))
        tables = (rows for table in read for rows in table.iter_slices(BATCH_PAGES))
        batches = (pages_of_table(table, source.paths[0], sites) for table in tables)
    else:
        records = (record for path in source.paths for record in _records(files, source, path, sites))
        batches = (pages_of_records(batch, sites) for batch in _batched(records, BATCH_PAGES))
    for pages in batches:
        pages = pages.with_columns(pl.col("noindex") | (source.access == "noindex"))
        yield pages if with_restricted else pages.filter(restricted=False, noindex=False)


def find_page_parameters(files: FileSystem, sources: Sequence[PageSource], sites: Sequence[str]) -> list[str]:
    """The `telling_parameters` of the pages. Few sites have any, so only files that start with some are read."""
    batches = [
        pages.select("page", "url", "title", "text")
        for source in sources
        if source.has_parameters
        for pages in read_pages(files, source, sites)
    ]
    return sorted(telling_parameters(pl.concat(batches))) if batches else []


def access_notes(sources: Sequence[PageSource]) -> list[str]:
    """For the summary: why some of a folder's pages will be missing."""
    notes = []
    if protected := sum(len(source.paths) for source in sources if source.access == "protected"):
        notes.append(f"Pages that the server's settings put behind a password get no ads: {protected:,}.")
    if any(source.access == "noindex" or source.template.has_noindex for source in sources):
        notes.append(
            "Some pages are marked noindex, or closed to crawlers. Such a page gets ads only when the logs show "
            "--min-users readers of it."
        )
    return notes


def _records(files: FileSystem, source: PageSource, path: str, sites: Sequence[str]) -> Iterable[dict[str, Any]]:
    if source.kind == "wordpress":
        return read_wordpress(files, path)
    if source.kind == "feed":
        return read_feed(files, path)
    below = _below(path, source.folder)
    if source.generator is not None:
        return markdown_pages.read_markdown(files, path, below, source.generator)
    if source.access == "protected":
        return [{"url": source.template.origin + location_of(below), "restricted": True}]
    return read_html(files, path, location_of(below), source.template, sites)


def _folder_sources(files: FileSystem, path: str, sizes: dict[str, int]) -> list[PageSource]:
    """Of a folder or a glob, from the size of each file in it."""
    fixed, *wild = re.split(r"[*?]", os.path.expanduser(path), maxsplit=1)
    folder = (os.path.dirname(fixed) if wild else fixed) or "."
    below = {file: _below(file, folder) for file in sizes}
    listing = None if wild else set(below.values())
    visible = [file for file in sizes if not _HIDDEN.search(below[file])]
    markdown = {file: sizes[file] for file in visible if MARKDOWN_NAME.search(file)}
    if markdown and listing and markdown_pages.is_generators_folder(listing):
        sources = _markdown_sources(files, folder, {file: sizes[file] for file in visible})
        # Jekyll copies an HTML file that has no front matter. Other HTML here is a template, or was built.
        copied = {
            file: sizes[file]
            for source in sources
            for file in source.paths
            if isinstance(source.generator, Jekyll) and source.generator.copies(_below(file, source.folder))
            if _HTML_NAME.search(file) and b"---" not in read_head(files, file, 6)
        }
        return sources + (_html_sources(files, sources[0].folder, copied) if copied else [])
    kinds = {file: kind for file in visible if (kind := _kind(files, file, is_named=False))}
    html = {file: sizes[file] for file, kind in kinds.items() if kind == "html"}
    markdown = {file: size for file, size in markdown.items() if not _ABOUT_THE_CODE.match(os.path.basename(file))}
    sources, mistakes = _html_sources(files, folder, html, listing) if html else [], []
    for file, kind in kinds.items():
        if kind in ("table", "wordpress") or (kind == "feed" and not html):
            try:
                sources.append(_file_source(files, kind, file, sizes[file], is_alone=len(kinds) == 1))
            except InputError as mistake:
                mistakes.append(str(mistake))
    if len(markdown) > sum(len(source.paths) for source in sources):  # or else they are notes beside the pages
        sources += _markdown_sources(files, folder, markdown)
    elif mistakes and not html:  # a site's folder also holds tables that are downloads
        raise InputError("\n".join(mistakes[:_MISTAKES_NAMED]))
    if not sources:
        endings = sorted({os.path.splitext(file)[1] for file in visible} - {""})[:_MISTAKES_NAMED]
        only = f", only files that end in {', '.join(endings)}" if endings else ""
        raise InputError(
            f"{path}: there is no HTML, Markdown, feed, WordPress export or table here{only}. Check the path."
        )
    return sources


def _file_source(files: FileSystem, kind: Kind, path: str, size: int, is_alone: bool) -> PageSource:
    """One part of a table of several may be empty."""
    if kind == "wordpress":
        return PageSource(kind, (path,), size)
    if kind == "feed":
        return PageSource(kind, (path,), size, has_parameters=True)
    if _ADDRESSES_ALONE.match(read_head(files, path)):
        raise InputError(f"{path}: this seems to list addresses alone. `admatch fetch` reads the pages of a site.")
    first = next(stream_table(files, path, COLUMNS))
    if is_alone and first.is_empty():
        raise InputError(f"{path}: there are no pages below the header.")
    with_more = first["url"].filter(first["url"].str.contains("[?#]"))
    return PageSource(kind, (path,), size, has_parameters=any(map(dropped_parameters, with_more)))


def _html_sources(
    files: FileSystem, folder: str, sizes: dict[str, int], listing: set[str] | None = None
) -> list[PageSource]:
    below = {path: _below(path, folder) for path in sizes}
    access = _access(files, folder, below.values(), listing)
    groups: dict[Any, list[str]] = {}
    for path in sorted(sizes):
        groups.setdefault(access.of(below[path]), []).append(path)
    readable = groups.get("public") or groups.get("noindex")
    if not readable:
        raise InputError(
            f"{folder}: its server settings, such as .htaccess, put every page behind a password. "
            "If the live site is open to all, give a copy of the folder without them."
        )
    sample = []
    for path in readable[:: len(readable) // _SURVEYED + 1]:
        with suppress(InputError):  # the worker will say so
            sample.append((location_of(below[path]), parse_file(files, path)))
    template = SiteTemplate.of(sample)
    has_parameters = template.has_parameters or any(dropped_parameters(path) for path in below.values() if "?" in path)
    whole = PageSource("html", (), folder=folder, template=template, has_parameters=has_parameters)
    return [
        replace(whole, paths=tuple(batch), size=sum(map(sizes.__getitem__, batch)) // _HTML_TO_TEXT, access=access)
        for access, paths in groups.items()
        for batch in _batched(paths, _FILES_PER_SOURCE)
    ]


def _access(files: FileSystem, folder: str, pages: Iterable[str], listing: set[str] | None) -> Access:
    """With no `listing` of the whole folder, the rules are looked for beside and above each page."""
    if listing is None:
        above = {page.rsplit("/", depth)[0] for page in pages for depth in range(1, page.count("/") + 1)} | {""}
        names = (posixpath.join(place, name) for place in above for name in RULE_FILES)
        listing = {name for name in names if files.find(posixpath.join(folder, name))}
    rules = (name for name in listing if posixpath.basename(name) in RULE_FILES and "node_modules/" not in name)
    heads = {name: read_head(files, posixpath.join(folder, name), 1 << 22) for name in rules}
    return Access({name: head.decode("utf-8-sig", "replace") for name, head in heads.items()}, folder)


def _markdown_sources(files: FileSystem, folder: str, sizes: dict[str, int]) -> list[PageSource]:
    root, generator, paths = markdown_pages.plan_site(files, folder, list(sizes))
    if not paths:
        raise InputError(f"{folder}: no Markdown file lies in {root}, where its settings expect them. Check the path.")
    return [
        PageSource("markdown", tuple(batch), sum(map(sizes.__getitem__, batch)), root, generator=generator)
        for batch in _batched(paths, _FILES_PER_SOURCE)
    ]


def _kind(files: FileSystem, path: str, is_named: bool) -> Kind | None:
    """What a file is; None for the styles and images that a folder brings along."""
    name = os.path.basename(path)
    if _HTML_NAME.search(name):
        return "html"
    if MARKDOWN_NAME.search(name):
        return "markdown"
    if _TABLE_NAME.search(name) and not name.startswith("~$"):
        return "table"
    if is_named or _TELLING_NAME.search(name):
        head = read_head(files, path)
        if is_wordpress_export(head):
            return "wordpress"
        if is_feed(head) and not is_merchant_xml(head):
            return "feed"
        if _HTML_START.match(head):
            return "html"
        if is_named or head.startswith((b"PAR1", b"{")):
            return "table"
    return None


def _below(path: str, folder: str) -> str:
    start = folder.rstrip("/") + "/"
    return (path.removeprefix(start) if path.startswith(start) else os.path.relpath(path, folder)).replace(os.sep, "/")


def _read_ahead(batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """One task reads a whole table, so a second core reads each batch while the one before is worked on."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = reader.submit(next, batches, None)
            yield batch


def _batched(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
