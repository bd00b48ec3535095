"""Other addresses of a listed page: its AMP copy, or the page plus a query, a page number or an attachment.

A *variant* is a page that only the logs know; its *article* is the nearest listed page that it belongs to. It shares
whatever keeps ads off the article, and where it is surely the same text, it takes that too.
"""

import re
from collections.abc import Iterator, Sequence
from enum import IntEnum

import polars as pl

from matching.content.model import ContentModel
from matching.content.pages import classify_pages, top_categories
from matching.safety.pages import with_risks
from matching.urls import ARTICLE, LATER_PAGE, SELECTS_CONTENT, same_article, url_words, without_amp

_DEPTH = 2  # as in /post/attachment/photo
_SECTION_DEPTH = 4  # as in /news/2026/03/15/story
_PICTURE = re.compile(r"(?i)/(attachment(/.*)?|(img|image|dsc[fn]?|pxl|photo|screenshot)[_-]?[0-9][^/]*)")
_TAKEN = ("title", "text", "categories", "sizes", "restricted", "has_text")
_CLAIMS = pl.Schema({"page": pl.String, "article": pl.String, "tie": pl.Int8, "distance": pl.Int8})
IS_LISTED = pl.col("url").is_not_null() | pl.col("restricted")


class Tie(IntEnum):
    """How an address belongs to a page, if that page is listed."""

    SAME = 0
    VIEW = 1  # it shows something of that page
    PART = 2  # likewise, unless that page is a section
    BELOW = 3  # it lies below what looks like a section, which counts only if that is restricted

    def holds(self, is_section: bool, is_restricted: bool) -> bool:
        return self <= Tie.VIEW or (not is_section and (self == Tie.PART or is_restricted))


def possible_articles(key: str) -> Iterator[tuple[str, Tie]]:
    """The pages that an address may be a variant of, the nearest first. The home page is never one."""
    yield from _shorter_addresses(key)
    if (plain := without_amp(key)) != key:
        yield plain, Tie.SAME
        yield from _shorter_addresses(plain)


def _shorter_addresses(key: str) -> Iterator[tuple[str, Tie]]:
    path, _, query = key.partition("?")
    same = same_article(key)
    selecting = "&".join(filter(SELECTS_CONTENT.search, query.split("&")))
    if selecting and selecting != query:
        yield f"{path}?{selecting}", Tie.VIEW
    if query and not path.endswith("/") and (not selecting or ARTICLE.search(path)):
        yield path, Tie.SAME if without_amp(path) == same else Tie.VIEW
    above = path
    for _ in range(_DEPTH):
        above = above.rpartition("/")[0]
        if "/" not in above:
            return
        rest = path[len(above) :]
        if without_amp(above) == same:
            yield above, Tie.SAME
        elif _PICTURE.fullmatch(rest):
            yield above, Tie.VIEW
        else:
            yield above, Tie.PART if ARTICLE.search(above) or LATER_PAGE.fullmatch(rest) else Tie.BELOW


def sections_above(listed: pl.Series) -> pl.Series:
    """A page with listed pages below it is a section."""
    levels = [listed.str.replace(r"\?.*", "")]
    for _ in range(_SECTION_DEPTH):
        levels.append(levels[-1].str.replace("/[^/]*$", "").unique())
    return pl.concat(levels[1:]).unique()


def claims(pages: pl.DataFrame) -> pl.DataFrame:
    """(page, article, tie, distance) from one shard of `with_traffic`. A row with no page says: this is a section."""
    rows = [
        (page, article, int(tie), distance)
        for page in pages.filter(~IS_LISTED)["page"]
        for distance, (article, tie) in enumerate(possible_articles(page))
    ]
    sections = sections_above(pages.filter(pl.col("url").is_not_null())["page"]).to_frame("article")
    return pl.concat([pl.DataFrame(rows, _CLAIMS, orient="row"), sections], how="diagonal")


def granted(pages: pl.DataFrame, claimed: pl.DataFrame) -> pl.DataFrame:
    """What the variants take from one shard's listed pages, given all `claims` on that shard."""
    sections = claimed.filter(pl.col("page").is_null())["article"].implode()
    articles = pages.filter(IS_LISTED).select(*_TAKEN, article="page", section=pl.col("page").is_in(sections))
    pairs = claimed.drop_nulls("page").join(articles, on="article")
    holds = [Tie(tie).holds(*facts) for tie, *facts in pairs.select("tie", "section", "restricted").iter_rows()]
    is_same = (pl.col("tie") == int(Tie.SAME)) & ~pl.col("section")
    pairs = pairs.filter(pl.Series(holds, dtype=pl.Boolean)).with_columns(pl.col("has_text") & is_same)
    return pairs.select("page", "distance", *_TAKEN, variant_of="article")


def with_articles(pages: pl.DataFrame, grants: pl.DataFrame) -> pl.DataFrame:
    """Each variant with its article's content. It `has_text` only if that is its own text too."""
    nearest = grants.sort("distance").unique("page", keep="first").drop("distance")
    return pages.update(nearest, on="page")


def without_needless_articles(model: ContentModel, pages: pl.DataFrame, unsafe_words: Sequence[str]) -> pl.DataFrame:
    """A variant that is not the same text keeps its article's only if that is restricted, unsafe or sensitive."""
    loose = pages.filter(pl.col("variant_of").is_not_null(), ~pl.col("has_text"), ~pl.col("restricted"))
    if loose.is_empty():
        return pages
    is_unsafe = with_risks(loose.with_columns(page="variant_of"), unsafe_words)["risks"].list.len() > 0
    free = loose.filter(~top_categories(model, classify_pages(model, loose))["sensitive"] & ~is_unsafe)
    own = free.select(
        "page",
        pl.col("categories", "sizes").list.head(0),
        title=pl.lit(""),
        text=url_words(free["page"]),
        variant_of=pl.lit(None, pl.String),
    )
    return pages.update(own, on="page", include_nulls=True)
