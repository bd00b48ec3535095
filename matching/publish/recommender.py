"""Answers for one page from a run's stored candidates. Where those cannot tell, the page is ranked afresh."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from functools import lru_cache, partial
from typing import NamedTuple

import polars as pl

from matching.content.pages import conform_pages
from matching.errors import InputError
from matching.ranking.classified import ClassifiedPages, as_listed, classify_pages, with_traffic
from matching.ranking.places import Bid, Candidates, Day, Offers
from matching.ranking.rules import today
from matching.ranking.settings import MAX_PLACES
from matching.ranking.stored import classify_again, load_ranker, stored_page
from matching.storage.runs import StoredRun
from matching.urls import page_key

_REMEMBERED = 1 << 14

Content = tuple[str, str, tuple[str, ...]]
"""A page's title, text and sizes, as the caller gives them."""


class Recommendation(NamedTuple):
    ad_id: str
    score: float
    relevance: float
    pctr: float | None
    """None if the run has no click rates."""
    title: str
    url: str | None


class _Today(NamedTuple):
    catalogue: Day
    as_in_run: bool
    """The same ads run as on the run's own day."""
    foreseen: bool
    """The stored candidates were picked from among all ads that run."""


class Recommender:
    """Only its caches change once it is built, and those are safe between threads."""

    def __init__(self, run: StoredRun) -> None:
        self._run, self._ranker = run, load_ranker(run)
        settings, ads = run.manifest["settings"], self._ranker.ads
        self._zone = settings["timezone"], run.manifest["findings"].get("utc_offset_minutes")
        self._ads = ads.select("ad_id", "title", "url").rows()
        self._candidates = Candidates.of(run.frame("candidates"), ads["ad_id"])
        self._parts: dict[str, int] = {}
        self._textless: set[str] = set()
        for number, part in enumerate(run.parts("pages", ["page", "has_text"])):
            self._parts.update(dict.fromkeys(part["page"], number))
            self._textless.update(part.filter(~pl.col("has_text"))["page"])
        self._key = lru_cache(_REMEMBERED)(partial(page_key, sites=settings["site"]))
        self._on = lru_cache(32)(self._catalogue_on)
        self._afresh = lru_cache(_REMEMBERED)(self._rank_afresh)

    def recommend(
        self, page: str, history: Sequence[str], places: int | None, content: Content, day: date | None
    ) -> list[Recommendation]:
        usual = self._ranker.settings.top_k
        places = usual if places is None else places
        if not 1 <= places <= MAX_PLACES:
            raise InputError(f"k={places}: give a number from 1 to {MAX_PLACES}.")
        page, given = self._named(page, content)
        day = day or today(*self._zone)
        catalogue, as_in_run, foreseen = self._on(day)
        bids = None
        if foreseen and not given:
            bids = catalogue.fill(self._candidates.on(page), as_in_run and places == usual, places)
        if bids is None:
            bids = catalogue.fill(self._afresh(page, given, day, places), True, places)
        return self._told(bids or [])

    def candidates(self, page: str, content: Content, day: date | None) -> list[Recommendation]:
        page, given = self._named(page, content)
        day = day or today(*self._zone)
        catalogue, as_in_run, foreseen = self._on(day)
        bids = catalogue.candidates(self._candidates.on(page), as_in_run) if foreseen and not given else None
        if bids is None:
            bids = catalogue.candidates(self._afresh(page, given, day, self._ranker.settings.top_k), True)
        return self._told(bids or [])

    def _named(self, page: str, content: Content) -> tuple[str, Content | None]:
        """The page's key, and the content if the run has no text of its own for it."""
        key = page if page in self._parts else self._key(page)
        is_news = (content[0] or content[1]) and (key not in self._parts or key in self._textless)
        return key, content if is_news else None

    def _told(self, bids: list[Bid]) -> list[Recommendation]:
        ads, has_rates = self._ads, self._ranker.rates is not None
        return [
            Recommendation(ads[ad][0], -score, -relevance, pctr if has_rates else None, *ads[ad][1:])
            for score, relevance, ad, pctr in bids
        ]

    def _catalogue_on(self, day: date) -> _Today:
        ranker = self._ranker.on(day)
        running = ranker.running()
        as_in_run, foreseen = (running == self._ranker.running()).all(), self._ranker.in_prospect()[running].all()
        return _Today(Day.of(ranker), bool(as_in_run), bool(foreseen))

    def _rank_afresh(self, page: str, content: Content | None, day: date, places: int) -> Offers:
        if content is None and page not in self._parts:
            return Offers([], None)
        ranker = self._on(day).catalogue.ranker
        ranker = replace(ranker, settings=replace(ranker.settings, top_k=places))
        _, candidates = ranker.assign_with_candidates(self._classified(page, content))
        return Candidates.of(candidates, ranker.ads["ad_id"]).on(page)

    def _classified(self, page: str, content: Content | None) -> ClassifiedPages:
        if content is None:
            return classify_again(self._ranker.model, stored_page(self._run, page, self._parts[page]))
        title, text, sizes = content
        row = pl.DataFrame({"url": [page], "title": [title], "text": [text], "sizes": [", ".join(sizes)]})
        listed = conform_pages(row, page).with_columns(page=pl.lit(page))
        return classify_pages(self._ranker.model, with_traffic(as_listed(listed), has_logs=False))
