"""Text that is not a page's own: menus, footers and consent notices, and how to tell when it was read instead."""

import re
from collections.abc import Iterable
from itertools import takewhile
from typing import Any

import polars as pl

_FURNITURE = ("noscript", "nav", "footer", "aside", "dialog")
_BY_ROLE = "descendant::*/@role[.='navigation' or .='contentinfo' or .='dialog' or .='alertdialog']"
_ON_COOKIES = "descendant::text()[contains(., 'ookie') or contains(., 'OOKIE')][not(parent::script or parent::style)]"
# What a consent notice says and a recipe for cookies does not, in the languages of the EU's largest markets.
_CONSENT = (
    r"consent|privacy|advertis|personali[sz]|brows(?:er|ing)|analytics|\baccept|opt[ -]out|\bpartner|third.part"
    r"|(?:this|our) (?:web ?)?site|experience|preferences|settings"
    r"|einwillig|zustimm|datenschutz|akzeptier|webse?ite|confidentialité|navigation|publici|privacidad|acept|accett"
    r"|aceit|toestemming|prywatno|zgod"
)
_CONSENT_WORDS = re.compile(_CONSENT, re.IGNORECASE)
_ABOUT_CONSENT = r"(?i)cookies? (?:policy|notice|law|banner)|consent|privacy|gdpr|datenschutz"
_LONGEST_NOTICE, _SENTENCE = 3000, 80
_IN_PLACE_OF_A_PAGE = (
    r"(?i)(?:enable|turn on|requires?) javascript|javascript (?:is|must be) (?:required|disabled|enabled)"
    r"|checking your browser|verify(?:ing)? (?:that )?you are (?:a )?human|page (?:was )?not found|access denied"
    r"|(?:subscribe|log ?in|sign in|register) to (?:continue|keep) reading|^loading\W*$"
)
_LONGEST_STAND_IN = 400
_SAME_ON = 3  # pages


def empty_furniture(tree: Any, title: str) -> None:
    """On a short page, trafilatura falls back to all the text that it finds."""
    holds_story: set[Any] = set()  # a tag that was left open may hold the rest of the page
    for story in _stories(tree):
        holds_story.update(takewhile(lambda above: above not in holds_story, [story, *story.iterancestors()]))
    by_role = [role.getparent() for role in tree.xpath(_BY_ROLE)]
    for element in [*tree.iter(*_FURNITURE), *tree.findall("body/header"), *by_role]:
        if element in holds_story:
            element.tag = "div"  # or trafilatura would drop it
            element.attrib.clear()
        else:
            element.clear(keep_tail=True)
    if not re.search(_ABOUT_CONSENT, title):
        for text in tree.xpath(_ON_COOKIES)[:20]:
            start = text.getparent().getparent() if text.is_tail else text.getparent()
            if (notice := _notice_around(start, holds_story)) is not None:
                notice.clear(keep_tail=True)


def _stories(tree: Any) -> list[Any]:
    if marked := tree.xpath("descendant::main") + tree.xpath("descendant::h1[ancestor::article]"):
        return list(marked)
    headed = tree.xpath("descendant::aside[not(ancestor::aside)][descendant::h1 or descendant::article]")
    if not headed:
        return []
    paragraphs = [paragraph for paragraph in tree.iter("p") if not _CONSENT_WORDS.search(paragraph.text_content())]
    return [aside for aside in headed if _length(aside.iter("p")) * 2 > _length(paragraphs)]


def _notice_around(start: Any, holds_story: set[Any]) -> Any:
    """The widest element around a mention of cookies in which every sentence is about consent, if there is one."""
    notice = None
    for element in [] if start is None else [start, *start.iterancestors()]:
        if element in holds_story or element.tag in ("body", "html") or element.find(".//h1") is not None:
            break
        text = element.text_content()
        sentences = (run for run in element.itertext() if len(run.strip()) > _SENTENCE)
        if len(text) > _LONGEST_NOTICE or not all(_CONSENT_WORDS.search(run) or "ookie" in run for run in sentences):
            break
        if len({word.lower() for word in _CONSENT_WORDS.findall(text)}) > 1 and start.xpath("not(ancestor::article)"):
            notice = element
    return notice


def _length(elements: Iterable[Any]) -> int:
    return sum(len(element.text_content()) for element in elements)


def boilerplate_pages(parts: Iterable[pl.DataFrame]) -> tuple[list[str], int]:
    """From frames of listed pages (page, title, text): the keys whose text seems not their own, and the number of all.

    That is a notice, a text that several pages share, or none at all where other pages have one. The home page and
    a section's page may well be links alone.
    """
    text = pl.col("text").str.strip_prefix(pl.col("title")).str.strip_chars()
    length, start = pl.col("own").str.len_bytes(), pl.col("own").str.head(_LONGEST_STAND_IN)
    # The slow patterns see only the texts that could be notices; the others are null.
    on_cookies = pl.when(length < _LONGEST_NOTICE, start.str.contains("(?i)cookies")).then(start)
    is_consent = on_cookies.str.contains(r"(?i)\bcookies\b") & (on_cookies.str.count_matches(f"(?i){_CONSENT}") > 2)
    is_stand_in = pl.when(length < _LONGEST_STAND_IN).then(start).str.contains(_IN_PLACE_OF_A_PAGE)
    is_notice = ((is_consent & ~pl.col("title").str.contains(_ABOUT_CONSENT)) | is_stand_in).fill_null(False)
    judged = [
        part.with_columns(own=text).select("page", notice=is_notice, empty=length == 0, hash=pl.col("own").hash())
        for part in parts
    ]
    if not judged:
        return [], 0
    pages = pl.concat(judged)
    is_shared = pl.len().over("hash") >= _SAME_ON
    has_pages_below = pl.col("page").str.strip_suffix("/").is_in(pl.col("page").str.replace("/[^/]*$", "").implode())
    odd = pl.when("empty").then(~pl.col("empty").all() & ~has_pages_below).otherwise(pl.col("notice") | is_shared)
    return pages.filter(odd)["page"].sort().to_list(), pages.height
