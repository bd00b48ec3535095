"""Other addresses of a listed page: another spelling, its AMP copy, or it plus a query, page number or attachment.

A *variant* is a page that only the logs know; its *article* is the nearest listed page that it belongs to. It shares
whatever keeps ads off the article, and where it is surely the same text, it takes that too.
"""

import re
from collections.abc import Iterator, Sequence
from enum import IntEnum

import polars as pl

from matching.content.model import ContentModel
from matching.content.pages import classify_pages, is_public, top_categories
from matching.safety.pages import with_risks
from matching.urls import ARTICLE, LATER_PAGE, SELECTS_CONTENT, same_article, url_words, without_amp

_DEPTH = 2  # as in /post/attachment/photo
_SECTION_DEPTH = 4  # as in /news/2026/03/15/story
_PICTURE = re.compile(r"(?i)/(attachment(/.*)?|(img|image|dsc[fn]?|pxl|photo|screenshot)[_-]?[0-9][^/]*)")
_EXTENSION = r"\.(?:s?html?|php|aspx?)(\?|$)"
_TAKEN = ("title", "text", "categories", "sizes", "restricted", "has_text")
_CLAIMS = pl.Schema({"page": pl.String, "article": pl.String, "tie": pl.Int8, "distance": pl.Int8})
IS_LISTED = pl.col("url").is_not_null() | pl.col("restricted") | pl.col("noindex")
# A restricted or noindex page that nobody asked for is no page of the site, and its address stays out of the output.
OF_THE_SITE = pl.col("url").is_not_null() | (pl.col("views") > 0)
SEEN_ONCE = pl.col("users").eq_missing(1)


class Tie(IntEnum):
    """How an address belongs to a page, if that page is listed."""

    RESPELT = 0  # it is that page, in other letter case or with another extension
    SAME = 1  # it shows that page's text, unless that page is a section
    VIEW = 2  # it shows something of that page
    PART = 3  # likewise, unless that page is a section
    BELOW = 4  # it lies below what looks like a section, which counts only if that is restricted

    def holds(self, is_section: bool, is_restricted: bool) -> bool:
        return self <= Tie.VIEW or (not is_section and (self == Tie.PART or is_restricted))

    def gives_text(self, is_section: bool) -> bool:
        return self == Tie.RESPELT or (self == Tie.SAME and not is_section)


def any_spelling(keys: pl.Series) -> pl.Series:
    """The same for all the keys that many servers answer with one page."""
    return keys.str.to_lowercase().str.replace(_EXTENSION, "$1")


def possible_articles(key: str) -> Iterator[tuple[str, Tie]]:
    """The pages that an address may be a variant of, the nearest first. The home page is never one."""
    yield key, Tie.RESPELT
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


def claims(pages: pl.DataFrame, min_users: int) -> pl.DataFrame:
    """(page, article, tie, distance) from one shard of `with_traffic`. A row with no page says: this is a section."""
    rows = [
        (page, article, int(tie), distance)
        for page in pages.filter(~IS_LISTED, ~SEEN_ONCE | is_public(min_users))["page"]
        for distance, (article, tie) in enumerate(possible_articles(page))
    ]
    sections = sections_above(pages.filter(pl.col("url").is_not_null())["page"]).to_frame("article")
    return pl.concat([pl.DataFrame(rows, _CLAIMS, orient="row"), sections], how="diagonal")


def granted(pages: pl.DataFrame, claimed: pl.DataFrame) -> pl.DataFrame:
    """What the variants take from listed pages, given all `claims` on them in any spelling."""
    sections = claimed.filter(pl.col("page").is_null())["article"].implode()
    articles = pages.filter(IS_LISTED).select(*_TAKEN, variant_of="page", section=pl.col("page").is_in(sections))
    claimed = claimed.drop_nulls("page")
    pairs = claimed.with_columns(spelling=any_spelling(claimed["article"])).join(
        articles.with_columns(spelling=any_spelling(articles["variant_of"])), on="spelling"
    )
    ties = list(zip(map(Tie, pairs["tie"]), pairs["section"], pairs["restricted"], strict=True))
    holds = pl.Series([tie.holds(section, restricted) for tie, section, restricted in ties], dtype=pl.Boolean)
    gives_text = pl.Series([tie.gives_text(section) for tie, section, _ in ties], dtype=pl.Boolean)
    distance = 2 * pl.col("distance").cast(pl.Int32) + (pl.col("article") != pl.col("variant_of"))  # exact ones first
    pairs = pairs.with_columns(pl.col("has_text") & gives_text, distance).filter(holds)
    return pairs.select("page", "distance", *_TAKEN, "variant_of")


def with_articles(pages: pl.DataFrame, grants: pl.DataFrame) -> pl.DataFrame:
    """Each variant with its article's content. It `has_text` only if that is its own text too.

    One that could be either of two pages, as `/a` of `/a.html` and `/a.php`, shares what keeps ads off both.
    """
    nearest = grants.filter(pl.col("distance") == pl.col("distance").min().over("page")).sort("variant_of")
    taken = nearest.group_by("page").agg(
        pl.col("title", "text").str.join(". "),
        pl.col("categories", "sizes", "variant_of").first(),
        pl.col("restricted").any(),
        has_text=pl.col("has_text").all() & (pl.len() == 1),
    )
    return pages.update(taken, on="page")


def without_needless_articles(model: ContentModel, pages: pl.DataFrame, unsafe_words: Sequence[str]) -> pl.DataFrame:
    """A variant that is not the same text keeps its article's only if that is restricted, unsafe or sensitive.

    Otherwise that text is its `article_text`, in which only negative keywords are sought.
    """
    loose = pages.filter(pl.col("variant_of").is_not_null(), ~pl.col("has_text"), ~pl.col("restricted"))
    if loose.is_empty():
        return pages
    is_unsafe = with_risks(loose.with_columns(page="variant_of"), unsafe_words)["risks"].list.len() > 0
    free = loose.filter(~top_categories(model, classify_pages(model, loose))["sensitive"] & ~is_unsafe)
    own = free.select(
        "page",
        pl.col("categories", "sizes").list.head(0),
        article_text=pl.concat_str("title", "text", separator=". "),
        title=pl.lit(""),
        text=url_words(free["page"]),
        variant_of=pl.lit(None, pl.String),
    )
    return pages.update(own, on="page", include_nulls=True)
