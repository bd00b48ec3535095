"""Answers for one page from a run's stored candidates. Where those cannot tell, the page is ranked afresh."""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property, lru_cache, partial
from numbers import Integral
from typing import Any, NamedTuple

import polars as pl

from matching.content.pages import ClassifiedPages, as_listed, with_traffic
from matching.errors import InputError
from matching.ranking.exclusions import PAGE_EXCLUSIONS, today
from matching.ranking.interests import excluded_by_page, interest_exclusions, interests_by_segment
from matching.ranking.offers import IS_PACED
from matching.ranking.pools import STAGE_OF_POOL, Pool
from matching.ranking.ranker import Ranker
from matching.ranking.settings import MAX_PLACES
from matching.ranking.slots import Filled, Offers, OfferTable, Placement, SegmentInterests, SlotFiller
from matching.ranking.stored import classify_again, load_ranker, stored_page
from matching.safety.risks import UNREAD
from matching.segments.visitors import VisitorModel
from matching.serving.articles import Articles
from matching.serving.tables import served_shares
from matching.sources.pages import conform_pages
from matching.storage.runs import StoredRun
from matching.urls import Sites, page_key, url_words

_REMEMBERED = 1 << 14
_IS_CLOSED = pl.col("reason").is_in(PAGE_EXCLUSIONS)

Content = tuple[str, str, Sequence[str]]
"""A page's title, text and sizes, as the caller gives them."""


class Recommendation(NamedTuple):
    ad_id: str
    score: float
    relevance: float
    pctr: float | None
    """None if the run has no click rates."""
    title: str
    url: str | None


class ServedAd(NamedTuple):
    ad_id: str
    title: str
    url: str | None


class _Page(NamedTuple):
    offers: Offers
    excluded: frozenset[int] | None
    """The ads of interest that may not go there; None if no ad may."""


class _OnDay(NamedTuple):
    ranker: Ranker
    as_in_run: bool
    """The same ads run as on the run's own day."""
    foreseen: bool
    """The stored candidates were picked from among all ads that run."""
    open_ads_differ: bool
    """Some ad with no goal or cap has started or ended since the run's day."""


class _Plan:
    """`allocations`, for drawing one ad."""

    def __init__(self, shares: pl.DataFrame, ads: pl.DataFrame) -> None:
        shares = shares.sort("page", -pl.col("share"), "ad_id").with_row_index("row")
        spans = shares.group_by("page").agg(pl.col("row").min(), end=pl.col("row").max() + 1)
        self._spans = {page: slice(start, end) for page, start, end in spans.rows()}
        self._up_to = shares.select(pl.col("share").cum_sum().over("page")).to_series().to_numpy()
        self._ads = shares["ad_id"].cast(pl.Enum(ads["ad_id"])).to_physical().to_numpy()
        self._is_open = shares["served_as"].is_in(["open", "house"]).to_numpy()
        self._until = shares["until"].fill_null(date.max).to_numpy()

    def drawn(self, page: str, draw: float, day: date) -> tuple[int, bool] | None:
        """The ad whose share the draw falls in, if that still holds, and whether no goal or booking gave it that."""
        rows = self._spans.get(page, slice(0, 0))
        row = rows.start + int(self._up_to[rows].searchsorted(draw, "right"))
        return (int(self._ads[row]), self._is_open[row]) if row < rows.stop and day <= self._until[row].item() else None


class Recommender:
    """Only its caches change once it is built, and those are safe between threads."""

    def __init__(self, run: StoredRun) -> None:
        self._run, self._ranker = run, load_ranker(run)
        settings, ads = run.manifest["settings"], self._ranker.ads
        self._zone = settings["timezone"], run.manifest["findings"].get("utc_offset_minutes")
        self._ads = ads.select("ad_id", "title", "url").rows()
        self._accepts_unread = pl.col("accepts").list.contains(UNREAD) | (UNREAD in self._ranker.settings.allow)
        self._serves_unseen = self._ranker.rules.marked(self._accepts_unread).any()
        self._offers = OfferTable.of(run.frame("candidates"), ads)
        self._parts: dict[str, int] = {}
        self._textless: set[str] = set()
        for number, part in enumerate(run.parts("pages", ["page", "has_text"])):
            self._parts.update(dict.fromkeys(part["page"], number))
            self._textless.update(part.filter(~pl.col("has_text"))["page"])
        self._closed = set(run.frame("unassigned", ["page", "reason"]).filter(_IS_CLOSED)["page"])
        self._visitors = VisitorModel.load(run) if run.manifest["tables"].get("segment_interests") else None
        self._excluded: dict[str, frozenset[int]] = {}
        if self._visitors:
            self._interests = run.frame("segment_interests")
            self._by_segment = interests_by_segment(self._interests, ads["ad_id"])
            self._excluded = excluded_by_page(run.frame("interest_bars"), ads["ad_id"])
        self._key = lru_cache(_REMEMBERED)(partial(page_key, sites=Sites.of_settings(settings)))
        self._article = lru_cache(_REMEMBERED)(Articles(run, self._ranker.rules.of_pages).answering_for)
        spent = run.frame("campaigns").filter(status="complete")["ad_id"].to_list() if run.has("campaigns") else []
        self._has_impressions_left = ~pl.col("ad_id").is_in(spent)
        self._on = lru_cache(32)(self._ranker_on)
        self._afresh = lru_cache(_REMEMBERED)(self._rank_afresh)

    def recommend(
        self, page: str, history: Sequence[str], places: int | None, content: Content, day: date | str | None
    ) -> list[Recommendation]:
        places = self._ranker.settings.top_k if places is None else places
        if not isinstance(places, (int, Integral)) or not 1 <= places <= MAX_PLACES:
            raise InputError(f"k={places!r}: give a number from 1 to {MAX_PLACES}.")
        history = _as_history(history)
        page, given = self._named(page, content)
        return self._recommendations(self._fill(page, given, history, self._day(day), places))

    def pick(
        self, page: str, history: Sequence[str], content: Content, day: date | str | None, draw: float
    ) -> ServedAd | None:
        if not 0 <= draw < 1:
            raise InputError(f"draw={draw!r}: give a number from 0 to under 1.")
        history, day = _as_history(history), self._day(day)
        page, given = self._named(page, content)
        if not given and (planned := self._plan.drawn(page, draw, day)):
            ad, is_open = planned
            on_day = self._on(day, False)
            # An open share is for the best ad, which another day or the visitor's interests may have changed.
            is_stale = is_open and (
                on_day.open_ads_differ or self._leaning(page, history, self._stored_exclusions(page))
            )
            if on_day.ranker.slots.running[ad] and not is_stale:
                return ServedAd(*self._ads[ad])
        first = _first_stage(self._fill(page, given, history, day, self._ranker.settings.top_k, unpaced=True))
        if not first:
            return None
        # Pins, sponsorships and house ads take turns. The draw's later digits are as good as a fresh one.
        turn = 0 if first[0][4] in (Pool.TARGETED, Pool.RELEVANT) else int(draw * 1009 % 1 * len(first))
        return ServedAd(*self._ads[first[turn][2]])

    def candidates(self, page: str, content: Content, day: date | str | None) -> list[Recommendation]:
        places = self._ranker.settings.top_k

        def competing(slots: SlotFiller, found: _Page, partial: Container[int]) -> Filled:
            return slots.candidates(found.offers, places, partial)

        found = self._answer(competing, *self._named(page, content), self._day(day), places, unpaced=False)
        return self._recommendations(_first_stage(found))

    def _fill(
        self, page: str, content: Content | None, history: Sequence[str], day: date, places: int, unpaced: bool = False
    ) -> list[Placement]:
        def fill(slots: SlotFiller, found: _Page, partial: Container[int]) -> Filled:
            return slots.fill(found.offers, places, partial, self._leaning(page, history, found.excluded))

        return self._answer(fill, page, content, day, places, unpaced)

    def _answer(
        self,
        choose: Callable[[SlotFiller, _Page, Container[int]], Filled],
        page: str,
        content: Content | None,
        day: date,
        places: int,
        unpaced: bool,
    ) -> list[Placement]:
        """From the stored offers if they can tell, and else from fresh ones."""
        ranker, as_in_run, foreseen, _ = self._on(day, unpaced)
        if foreseen and not content and page in self._parts:
            offers, is_exact = self._offers.on(page), as_in_run and places == ranker.settings.top_k
            offers, partial = (offers, ()) if is_exact else ranker.slots.shortlisted(offers)
            taken, lacking = choose(ranker.slots, _Page(offers, self._stored_exclusions(page)), partial)
            if lacking is None:
                return taken
        return choose(ranker.slots, self._afresh(page, content, day, places, unpaced), ()).taken

    def _recommendations(self, taken: list[Placement]) -> list[Recommendation]:
        ads, has_rates = self._ads, self._ranker.rates is not None
        return [
            Recommendation(ads[ad][0], -score, -relevance, pctr if has_rates else None, *ads[ad][1:])
            for score, relevance, ad, pctr, _ in taken
        ]

    def _named(self, page: str, content: Content) -> tuple[str, Content | None]:
        """The key of the page, or of the article that answers for it; and the content if the run has no text there."""
        if not isinstance(page, str):
            raise InputError(f"page={page!r}: give the page's key or URL, as text.")
        key = page if page in self._parts else self._key(page)
        is_open = key in self._parts and key not in self._closed
        if is_open and key not in self._textless:
            return key, None
        title, text = " ".join(as_texts("title", content[0])), " ".join(as_texts("text", content[1]))
        if (title or text or not is_open) and (article := self._article(key)):
            return article, None
        is_described = (title or text) and (key not in self._parts or key in self._textless)
        return key, (title, text, as_texts("sizes", content[2])) if is_described else None

    def _day(self, day: date | str | None) -> date:
        if day is None:
            return today(*self._zone)
        return day if type(day) is date else as_day("day", day)

    def _leaning(self, page: str, history: Sequence[str], excluded: frozenset[int] | None) -> SegmentInterests | None:
        """That of the visitor's likeliest segment, if their earlier pages say anything."""
        if self._visitors is None or excluded is None:
            return None
        known, key = self._parts, self._key
        seen = [earlier if earlier in known else key(earlier) for earlier in history]
        if not any(earlier != page and earlier in self._visitors.rows for earlier in seen):
            return None
        chances = self._visitors.probabilities([*seen, page]).tolist()
        certainty = max(chances)
        of_segment = self._by_segment.get(self._visitors.segments[chances.index(certainty)])
        return SegmentInterests(of_segment.ads, certainty, excluded) if of_segment else None

    def _stored_exclusions(self, page: str) -> frozenset[int] | None:
        return None if page in self._closed else self._excluded.get(page, frozenset())

    @cached_property
    def _plan(self) -> "_Plan":
        return _Plan(served_shares(self._run), self._ranker.ads)

    def _ranker_on(self, day: date, unpaced: bool) -> _OnDay:
        ranker = self._ranker.on(day).only(~IS_PACED if unpaced else self._has_impressions_left)
        running = ranker.running()
        return _OnDay(
            ranker,
            as_in_run=bool((running == self._ranker.running()).all()),
            foreseen=bool(self._ranker.in_prospect()[running].all()),
            open_ads_differ=bool(((running != self._ranker.running()) & ranker.rules.marked(~IS_PACED)).any()),
        )

    def _rank_afresh(self, page: str, content: Content | None, day: date, places: int, unpaced: bool) -> _Page:
        ranker = self._on(day, unpaced).ranker
        if content is None and page not in self._parts:
            if not self._serves_unseen:
                return _Page({}, None)
            ranker, content = ranker.only(self._accepts_unread), ("", "", ())
        if places != ranker.settings.top_k:
            ranker = replace(ranker, settings=replace(ranker.settings, top_k=places))
        classified = self._classified(page, content)
        ranking, excluded = ranker.rank(classified), None
        if self._visitors and ranking.unassigned.filter(_IS_CLOSED).is_empty():
            exclusions = interest_exclusions(ranker, classified, self._interests, ranking.mentions)
            excluded = excluded_by_page(exclusions, ranker.ads["ad_id"]).get(page, frozenset())
        return _Page(OfferTable.of(ranking.candidates, ranker.ads).on(page), excluded)

    def _classified(self, page: str, content: Content | None) -> ClassifiedPages:
        if content is None:
            return classify_again(self._ranker.model, stored_page(self._run, page, self._parts[page]))
        title, text, sizes = content
        row = pl.DataFrame({"url": [page], "title": [title], "text": [text], "sizes": [", ".join(sizes)]})
        listed = conform_pages(row, page).with_columns(page=pl.lit(page))
        pages = with_traffic(as_listed(listed), has_logs=False)
        pages = pages if title or text else pages.with_columns(text=url_words(pages["page"]))
        return self._ranker.rules.of_pages.judge(self._ranker.model, pages)


def _first_stage(placements: list[Placement]) -> list[Placement]:
    """Where there are pins or sponsorships, no other ad has a claim on the view."""
    return [each for each in placements if STAGE_OF_POOL[each[4]] == STAGE_OF_POOL[placements[0][4]]]


def _as_history(history: Sequence[str]) -> tuple[str, ...]:
    if isinstance(history, str):
        raise InputError(f"history={history!r}: give a list of pages, even for one.")
    return as_texts("history", history)


def as_day(name: str, value: Any) -> date:
    """From a date, a moment, or either as ISO text."""
    try:
        return date.fromisoformat(str(value)[:10])
    except ValueError:
        raise InputError(f"{name}={value!r}: give a date, or write it as YYYY-MM-DD.") from None


def as_texts(name: str, values: Any) -> tuple[str, ...]:
    """One text is a list of one, and None an empty one."""
    if values is None:
        return ()
    texts = tuple(values) if isinstance(values, Iterable) and not isinstance(values, str) else (values,)
    for text in texts:
        if not isinstance(text, str):
            raise InputError(f"{name} holds {text!r}: give each as text, or leave it out.")
    return texts
