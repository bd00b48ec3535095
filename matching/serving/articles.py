"""Which of a finished run's pages answers for an address that no pages file lists."""

import re

import polars as pl

from matching.ranking.exclusions import PageRules
from matching.ranking.stored import page_standings
from matching.steps.variants import IS_LISTED, Tie, any_spelling, possible_articles, sections_above
from matching.storage.runs import StoredRun
from matching.urls import ARTICLE, LATER_PAGE, same_article

_KEPT_CLEAR = ("blocklist", "restricted", "brand_safety")


class Articles:
    def __init__(self, run: StoredRun, rules: PageRules) -> None:
        listed = run.frame("pages", ["page", "url", "restricted", "noindex", "has_text"]).filter(IS_LISTED)
        excluded = page_standings(run, rules).filter(pl.col("reason").is_in(_KEPT_CLEAR))
        self._closed_addresses, self._excluded = rules.closed_addresses, set(excluded["page"])
        self._is_restricted: dict[str, bool] = dict(listed.select("page", "restricted").iter_rows())
        self._sections = set(sections_above(listed.drop_nulls("url")["page"]))
        self._with_text = set(listed.filter("has_text")["page"])
        spelt = listed.group_by(spelling=any_spelling(listed["page"])).agg("page")
        self._spelt: dict[str, list[str]] = dict(spelt.iter_rows())

    def answering_for(self, key: str) -> str | None:
        """The article whose exclusion the address shares, or whose text it surely has. A restricted page is its own."""
        if key in self._is_restricted:
            return key if self._is_restricted[key] else None
        addresses, ties = zip(*possible_articles(key), strict=True)
        for address, spelling, tie in zip(addresses, any_spelling(pl.Series(addresses)), ties, strict=True):
            listed = [address] if address in self._is_restricted else self._spelt.get(spelling, [])
            if articles := [page for page in listed if tie.holds(page in self._sections, self._is_restricted[page])]:
                return min(self._excluded.intersection(articles), default=None) or self._with_text_of(
                    key, articles, tie
                )
        return None

    def _with_text_of(self, key: str, articles: list[str], tie: Tie) -> str | None:
        article, *others = articles
        is_same = not others and article in self._with_text and tie.gives_text(article in self._sections)
        return article if is_same and key not in self._excluded and not self._closed_addresses.covers_one(key) else None

    def open_to_variants(self) -> set[str]:
        """Those whose ads suit every `same_article` address, for a reader that may not be told which are excluded."""
        blocked = [key for keys in self._closed_addresses.entries.values() for key in keys]
        if any("*" in key and ("?" in key or "=" in key or LATER_PAGE.search(key)) for key in blocked):
            return set()
        stems = [key.removesuffix("*").removesuffix("/") for key in blocked]
        if any(re.search(r"\bamp\b", stem) and ("*" in stem or not same_article(stem)) for stem in stems):
            return set()  # as with /amp/*, which excludes a copy of every article
        closed = {same_article(key.lower()) for key in (*self._excluded, *stems)}
        return {
            page for page in self._with_text - self._sections if ARTICLE.search(page) and page.lower() not in closed
        }
