"""A site's pages as one table, whatever they were read from, and what becomes of a page that comes twice."""

import re
from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import polars as pl

from matching.errors import InputError
from matching.sources.fields import CATEGORY, PAGE_URL, category_paths, size_column, slot_sizes
from matching.sources.markup import plain_text
from matching.sources.web_roots import NOINDEX
from matching.tables.cells import cells_of
from matching.tables.reader import Column, conform
from matching.urls import dropped_parameters, page_key, page_keys, split_url, url_words

_LISTS = ("categories", "sizes", "links")
PAGE_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("page", "url", "title", "text"), pl.String()),
        "restricted": pl.Boolean(),  # a draft, or a private or password-protected post: it has a key and nothing else
        "noindex": pl.Boolean(),  # open to all who have its address, but not to be listed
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
    Column("linked_urls", "list"),
    Column("noindex", "hint", ("robots", "meta robots", "meta robots 1", "x robots tag", "x robots tag 1")),
    # Not flags, since a crawler's `status` is 200 or OK, and `published` is often a date.
    *(Column(name, "hint") for name in _NOT_PUBLIC),
)
_ALIKE = 0.8  # of the shorter text's words
_MOST_COMPARED = 50  # copies of one page


def pages_of_records(records: Sequence[dict[str, Any]], sites: Sequence[str]) -> pl.DataFrame:
    """From a `url`, and any other columns of `PAGE_SCHEMA`. Links are addresses."""
    pages = pl.DataFrame(records, PAGE_SCHEMA).with_columns(
        pl.col("title", "text").fill_null("").str.normalize("NFC"),
        pl.col(_LISTS).fill_null([]),
        pl.col("restricted", "noindex").fill_null(False),
    )
    return _with_keys(pages, sites)


def conform_pages(frame: pl.DataFrame, source: str, sites: Sequence[str] = ()) -> pl.DataFrame:
    """A table of pages that is already in memory, in `PAGE_SCHEMA`."""
    return pages_of_table(conform(frame, COLUMNS, source), source, sites)


def distinct_pages(pages: pl.DataFrame) -> pl.DataFrame:
    """One row for each key, sorted: the fullest text and any other unlike it, with the lists of all its rows.

    A public page beats a noindex one, which beats a restricted one and one from `url_pages`.
    """
    repeats = pages["page"].is_duplicated()
    url = pl.col("url")
    repeated = pages.filter(repeats).sort(
        url.is_null(),
        "noindex",
        -pl.col("text").str.len_bytes().cast(pl.Int64),
        url.str.len_bytes(),
        url,
        "title",
        "text",
    )
    _refuse_collisions(repeated.filter(noindex=False))
    merged = repeated.group_by("page", maintain_order=True).agg(
        pl.exclude(*_LISTS).first(), pl.col(_LISTS).explode().drop_nulls().unique().sort()
    )
    if whole := {page: _whole_text(copies) for page, copies in _unlike_copies(repeated).items()}:
        merged = merged.with_columns(text=pl.col("page").replace_strict(whole, default=pl.col("text")))
    return pl.concat([pages.filter(~repeats), merged.select(pages.columns)]).sort("page")


def noindex_unlisted(pages: pl.DataFrame) -> pl.DataFrame:
    """A noindex page keeps its text but loses its `url`, so that only enough readers make it public."""
    return pages.with_columns(url=pl.when(~pl.col("noindex")).then("url"))


def telling_parameters(pages: pl.DataFrame) -> set[str]:
    """The parts of addresses that a key leaves out, but that tell different pages apart here, like `/show.php?ref`."""
    repeated = pages.filter(pl.col("page").is_duplicated()).sort("url", "title", "text")
    return {
        _rule(one.url, name)
        for copies in _unlike_copies(repeated).values()
        for one, other in combinations(copies, 2)
        for name, _ in dropped_parameters(one.url).items() ^ dropped_parameters(other.url).items()
    }


class _Copy(NamedTuple):
    url: str
    title: str
    text: str
    words: set[str]

    def is_like(self, other: "_Copy") -> bool:
        """As a summary is like its story, or one day's crawl of a page like the next day's."""
        title, other_title = sorted((self.title.casefold(), other.title.casefold()), key=len)
        shared = len(self.words & other.words)
        return title in other_title and shared >= _ALIKE * min(len(self.words), len(other.words))


def _unlike_copies(repeated: pl.DataFrame) -> dict[str, list[_Copy]]:
    """For each key with several different texts, the first row of each."""
    rows = repeated.drop_nulls("url").filter(pl.struct("title", "text").n_unique().over("page") > 1)
    found: dict[str, list[_Copy]] = {}
    for page, url, title, text in rows.select("page", "url", "title", "text").iter_rows():
        copy, copies = _Copy(url, title, text, set(re.findall(r"\w+", text.casefold()))), found.setdefault(page, [])
        if len(copies) < _MOST_COMPARED and not any(map(copy.is_like, copies)):
            copies.append(copy)
    return {page: copies for page, copies in found.items() if len(copies) > 1}


def _whole_text(copies: list[_Copy]) -> str:
    """Such as the sections of one page, each under its anchor. Any of them may make the page unsafe."""
    for one, other in combinations(copies, 2):
        ones, others = dropped_parameters(one.url), dropped_parameters(other.url)
        for name in sorted(name for name in ones.keys() & others.keys() if ones[name] != others[name]):
            raise InputError(
                f"The pages {one.url} and {other.url} have different texts, but would count as one. "
                f"Keep them apart with --page-parameters '{_rule(one.url, name)}'."
            )
    return " ".join(filter(None, [copies[0].text, *(part for copy in copies[1:] for part in (copy.title, copy.text))]))


def _rule(url: str, name: str) -> str:
    return page_key(url).partition("?")[0] + (name if name == "#" else f"?{name}")


def url_pages(keys: pl.Series) -> pl.DataFrame:
    """Pages that only the logs know, described by the words of their addresses."""
    keys = keys.cast(pl.String)
    return pl.DataFrame({"page": keys, "text": url_words(keys)}).select(
        "page",
        pl.lit(None, pl.String).alias("url"),
        pl.lit("").alias("title"),
        "text",
        *(pl.lit(False).alias(name) for name in ("restricted", "noindex")),
        *(pl.lit([], pl.List(pl.String)).alias(name) for name in _LISTS),
    )


def pages_of_table(table: pl.DataFrame, source: str, sites: Sequence[str]) -> pl.DataFrame:
    """From rows that are typed by `COLUMNS`."""
    cells_of(table, "url", source).refuse(
        table["url"].is_null(), "needs the page's address. Add it, or delete the row."
    )
    says = (
        pl.col(name).str.replace_all(r"[\W_]+", " ").str.strip_chars().str.contains(f"(?i)^({words})$")
        for name, words in _NOT_PUBLIC.items()
    )
    table = table.with_columns(restricted=pl.any_horizontal(says).fill_null(False))
    table = table.with_columns(
        pl.when(~pl.col("restricted")).then(pl.col("title", "text")),
        pl.when(~pl.col("restricted")).then(pl.col("category", "sizes")).otherwise(pl.lit([], pl.List(pl.String))),
    )
    pages = table.select(
        page="url",
        url="url",
        title=plain_text(table["title"], source),
        text=plain_text(table["text"], source),
        restricted="restricted",
        noindex=pl.col("noindex").str.contains(f"(?i){NOINDEX.pattern}|^(?:{_YES})$").fill_null(False),
        categories=category_paths(pl.col("category")).list.filter(~pl.element().str.contains("(?i)^uncategori[sz]ed$")),
        sizes=slot_sizes(cells_of(table, "sizes", source)),
        links="linked_urls",
    )
    return _with_keys(pages, sites)


def _with_keys(pages: pl.DataFrame, sites: Sequence[str]) -> pl.DataFrame:
    pages = pages.with_columns(page=page_keys(pages["url"], sites), url=pl.when(~pl.col("restricted")).then("url"))
    if (targets := pages["links"].explode().drop_nulls().unique()).is_empty():
        return pages
    keys = pl.col("links").list.eval(pl.element().replace(targets, page_keys(targets, sites)))
    return pages.with_columns(keys.list.set_difference(pl.concat_list("page")).list.sort())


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
