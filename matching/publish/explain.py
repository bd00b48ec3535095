"""Why a page has the ads that it has, in plain words."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from matching.errors import InputError
from matching.publish.amounts import counted
from matching.publish.near_misses import near_misses
from matching.publish.report.wording import day, explained, words
from matching.publish.rows import rows_where
from matching.publish.verdicts import verdict_on
from matching.ranking.rules import PAGE_BARS
from matching.ranking.stored import check_ranks_ads, classify_again, load_ranker, stored_page
from matching.storage.runs import StoredRun
from matching.urls import page_key

Line = tuple[str, str]
"""A label and a text. A line with no text is a heading."""


def explain(run: StoredRun, page: str, ad_id: str | None = None) -> list[Line]:
    check_ranks_ads(run)
    story = _Story(run, _find_page(run, page))
    if ad_id is None:
        return [*story.about_page(), *story.about_ads(), *story.about_segments()]
    if ad_id not in story.ads["ad_id"]:
        raise _unknown(f"--ad {ad_id}: this run has no such ad.", ad_id, story.ads.select("ad_id", "title"))
    return [*story.about_page(), *story.about_ad(ad_id), *story.about_segments(ad_id)]


def _find_page(run: StoredRun, typed: str) -> pl.DataFrame:
    spellings = typed, page_key(typed, run.manifest["settings"]["site"])
    parts = list(run.parts("pages", ["page", "title"]))
    for key in spellings:
        for number, part in enumerate(parts):
            if key in part["page"]:
                return stored_page(run, key, number)
    raise _unknown(
        f"--page {typed}: neither the pages nor the logs of this run have it.", spellings[1], pl.concat(parts)
    )


def _unknown(problem: str, typed: str, known: pl.DataFrame) -> InputError:
    alike = near_misses(typed, known)
    return InputError(
        f"{problem} " + (f"Is it {' or '.join(map(repr, alike))}?" if alike else f"Name one like {known[0, 0]!r}.")
    )


@dataclass(frozen=True, eq=False)
class _Story:
    run: StoredRun
    frame: pl.DataFrame
    """The page's row of `pages`."""

    @cached_property
    def page(self) -> dict[str, Any]:
        return self.frame.row(0, named=True)

    @cached_property
    def ads(self) -> pl.DataFrame:
        return self.run.frame("ads", ["ad_id", "title", "description", "bid"])

    @cached_property
    def assignments(self) -> pl.DataFrame:
        return self._here("assignments").sort("rank")

    def about_page(self) -> Iterator[Line]:
        page = self.page
        yield f"{page['page']}, in the run for {day(self.run.manifest['findings']['date'])}", ""
        if page["title"]:
            yield "Title", page["title"]
        if not page["has_text"]:
            yield "Text", "None was given" + (f"; the words of its address are: {page['text']}" if page["text"] else "")
        if page["context"]:
            yield (
                "Context",
                f"It has little text, so it borrows from pages read with it: {', '.join(page['context_pages'])}",
            )
        yield "Categories", _categories(self._here("page_categories"))
        if page["views"] is not None:
            yield "Traffic", f"{counted(page['views'], 'view')} by {counted(page['users'], 'user')}"
        if page["sizes"]:
            yield "Slots", ", ".join(page["sizes"])

    def about_ads(self) -> Iterator[Line]:
        for reason, detail in self._here("unassigned").select("reason", "detail").rows():
            yield "No ad", ""
            yield "Why", self._why_none(reason, detail)
        for pair in self.assignments.iter_rows(named=True):
            yield f"{pair['rank']}. {self._named(pair['ad_id'])}", ""
            yield from self._about_pair(pair)

    def about_ad(self, ad_id: str) -> Iterator[Line]:
        if (shown := self.assignments.filter(ad_id=ad_id)).height:
            yield f"{self._named(ad_id)} is on the page, in place {shown['rank'][0]}", ""
            yield from self._about_pair(shown.row(0, named=True))
            return
        yield f"{self._named(ad_id)} is not on the page", ""
        if (closed := self._here("unassigned").filter(pl.col("reason").is_in(PAGE_BARS))).height:
            yield "Why", self._why_none(closed["reason"][0], closed["detail"][0])
            return
        ranker, ad_ids = load_ranker(self.run), self.ads["ad_id"].to_list()
        placed = [ad_ids.index(other) for other in self.assignments["ad_id"]]
        reasons, pair = verdict_on(ranker, classify_again(ranker.model, self.frame), ad_ids.index(ad_id), placed)
        yield from (("Why", reason) for reason in reasons)
        yield from self._about_pair(pair)
        if winners := [f"{other} (score {score:.4g})" for other, score in self.assignments["ad_id", "score"].rows()]:
            yield "On the page", ", ".join(winners)

    def about_segments(self, ad_id: str | None = None) -> Iterator[Line]:
        if not self.run.manifest["tables"].get("segments"):
            return
        labels = dict(self.run.frame("segments", ["segment", "label"]).rows())
        ranked = self._here("segment_assignments").sort("rank")
        visits = self._here("segment_pages").sort(-pl.col("users"), "segment")
        if ad_id is not None:
            visits = visits.join(ranked.filter(ad_id=ad_id), on="segment", how="semi", maintain_order="left")
            if visits.is_empty():
                return
        yield "Segments that read it", ""
        if visits.is_empty():
            yield "None", "Too few of any segment's users read it, or its subject is sensitive."
        relevant = set(self._here("candidates").filter(~pl.col("fallback"))["ad_id"])
        liked = set(self.run.frame("segment_interests", ["segment", "ad_id"]).rows())
        for segment, users in visits.select("segment", "users").rows():
            ads = [
                ad + " (by interest)" * (ad not in relevant and (segment, ad) in liked)
                for ad in ranked.filter(segment=segment)["ad_id"]
            ]
            yield (
                f"Segment {segment}",
                f"{labels[segment]}, {counted(users, 'user')}: shown {', '.join(ads) or 'no ad'}",
            )

    def _about_pair(self, pair: dict[str, Any]) -> Iterator[Line]:
        if pair["fallback"]:
            yield "Why", "It is the --fallback-ad: no other ad is both relevant and eligible here."
        if pair.get("exploring"):
            yield "Why", "Its click rate is still uncertain, so it has one of the places of --explore."
        yield "Shared words", pair["shared_words"] or "none"
        yield "Categories", _categories(self.run.frame("ad_categories").filter(ad_id=pair["ad_id"]))
        cosines = f"words {pair['sim_bow']:.2f}, categories {pair['sim_class']:.2f}"
        if self.run.manifest["settings"]["scoring"] != "paper":
            cosines += f", meaning {pair['sim_meaning']:.2f}"
        yield "Relevance", f"{pair['relevance']:.3f}, from the likeness of {cosines}"
        yield from self._about_score(pair)

    def _about_score(self, pair: dict[str, Any]) -> Iterator[Line]:
        terms, per_mille = [f"relevance {pair['relevance']:.3f}"], pair["bid_type"] == "cpm"
        if pair["pctr"] is not None:
            source = words(pair["ctr_source"], "ctr_source")
            unused = "; it does not count for a bid per thousand impressions" * per_mille
            yield "pCTR", f"{pair['pctr']:.2%}, the rate from: {source[0].lower()}{source[1:]}{unused}"
            if self.run.has("click_rates"):
                from matching.publish.click_counts import counts_behind

                whose = pair["page"], pair["category"], pair["ad_id"], pair["ctr_source"] == "model"
                yield from (("Clicks", text) for text in counts_behind(self.run, *whose))
            terms += [] if per_mille else [f"pCTR {pair['pctr']:.4g}"]
        if pair["bid"] is not None:
            terms.append(f"bid {pair['bid']:g} " + ("/ 1000 impressions" if per_mille else "a click"))
            if self.ads.filter(ad_id=pair["ad_id"])["bid"][0] is None:
                yield "Bid", "Its bid is blank, and counts as the lowest."
        yield "Score", f"{pair['score']:.4g} = {' × '.join(terms)}"

    def _why_none(self, reason: str, detail: str | None) -> str:
        floor = self.run.manifest["settings"]["min_users"]
        return {
            "blocklist": "The page is on the --blocklist.",
            "brand_safety": f"Brand safety keeps the page clear, for these words. {detail}. --allow lifts a subject.",
            "restricted": "The WordPress export has it as a draft, or as private or password-protected.",
            "too_few_users": f"It may be private: no pages file lists it, and under {floor} users saw it.",
            "too_little_text": "It has too little text to match. Give it some in --pages, or name a --fallback-ad.",
            "no_relevant_ad": f"No ad reaches --min-relevance: {detail}.",
            "no_eligible_ad": f"Rules bar every relevant ad. {explained(detail or '', reason)}.",
        }[reason]

    def _named(self, ad_id: str) -> str:
        _, title, description, _ = self.ads.filter(ad_id=ad_id).row(0)
        return f'{ad_id} "{title or description[:60]}"'

    def _here(self, table: str) -> pl.DataFrame:
        return rows_where(self.run, table, pl.col("page") == self.page["page"])


def _categories(found: pl.DataFrame) -> str:
    rows = found.sort("rank").filter((pl.col("rank") == 1) | (pl.col("probability") >= 0.05))
    return (
        "; ".join(f"{path} ({chance:.0%})" for path, chance in rows.select("category", "probability").rows()) or "none"
    )
