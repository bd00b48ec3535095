"""`admatch explain`: why a page has the ads that it has, in plain words."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from matching.errors import InputError
from matching.ranking.exclusions import PAGE_EXCLUSIONS, PageRules
from matching.ranking.overrides import worded
from matching.ranking.stored import (
    check_ranks_ads,
    classify_again,
    load_page_rules,
    load_ranker,
    relevance_settings,
    stored_page,
)
from matching.safety.pages import THRESHOLD
from matching.safety.risks import RISKS
from matching.serving.explain_ad import Line, about_ad, about_product, how_served, named, targets_of
from matching.serving.tables import rows_where, served_shares
from matching.serving.verdicts import excluded, verdict_on
from matching.serving.wording import counted, day, share, words
from matching.storage.runs import StoredRun
from matching.tables.columns import suggestion
from matching.urls import Sites, page_key

_LEFT_BLANK = "no ad: its ads have a goal or cap that allows no more. A house ad would fill these views"
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")  # a title must not steer the terminal
_CLOSEST = re.compile(r"the closest ad, (.*), (?:is (?:barred|excluded): (\w+)|(has relevance \S+))", re.DOTALL)


def explain(run: StoredRun, page: str | None, ad_id: str | None = None) -> list[Line]:
    """Of a page, of an ad on it, or of an ad on the whole site."""
    check_ranks_ads(run)
    if ad_id is not None and ad_id not in (ads := run.frame("ads", ["ad_id", "title"]))["ad_id"]:
        raise InputError(f"--ad {ad_id}: this run has no such ad. {suggestion(ad_id, ads)}")
    if page is None:
        if ad_id is None:
            raise InputError("Say what to explain: give --page, --ad, or both.")
        return list(about_ad(run, ad_id))
    story = _PageStory(run, _find_page(run, page))
    if ad_id is None:
        return [*story.about_page(), *story.about_shares(), *story.about_ads(), *story.about_segments()]
    return [*story.about_page(), *story.about_ad(ad_id), *story.about_segments(ad_id)]


def as_text(lines: Iterable[Line]) -> str:
    rows = (f"  {label:<13} {text}" if text else label for label, text in lines)
    return "\n".join("\n" * (not row.startswith(" ")) + _CONTROL.sub(" ", row) for row in rows).lstrip("\n")


def _risk(risk: str, probability: float, evidence: str) -> str:
    too_low = f", below the threshold of {THRESHOLD:.0%}" * (probability < THRESHOLD)
    return f"{risk}, {probability:.0%} likely{too_low}, from: {evidence} (IAB: {RISKS[risk].name})"


def _find_page(run: StoredRun, typed: str) -> pl.DataFrame:
    spellings = typed, page_key(typed, Sites.of_settings(run.manifest["settings"]))
    parts = list(run.parts("pages", ["page", "title"]))
    for key in spellings:
        for number, part in enumerate(parts):
            if key in part["page"]:
                return stored_page(run, key, number)
    known = pl.concat(part.with_columns(part=number) for number, part in enumerate(parts))
    titled = known.filter(_plain(pl.col("title")) == _plain(pl.lit(typed)).replace("", None))
    if titled.height == 1:
        return stored_page(run, titled["page"].item(), titled["part"].item())
    if titled.height:
        raise InputError(f"--page {typed}: {titled.height:,} pages have this title. {suggestion(typed, titled)}")
    sought = spellings[1] if "/" in typed else typed
    raise InputError(
        f"--page {typed}: neither the pages nor the logs of this run have it. {suggestion(sought, known)} "
        "If it was published since, `admatch fetch` and `admatch update` take it in."
    )


def _plain(title: pl.Expr) -> pl.Expr:
    """Without letter case and punctuation, which nobody types as the page has them."""
    return title.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\W+", " ").str.strip_chars()


@dataclass(frozen=True, eq=False)
class _PageStory:
    run: StoredRun
    frame: pl.DataFrame
    """The page's row of `pages`."""

    @cached_property
    def page(self) -> dict[str, Any]:
        return self.frame.row(0, named=True)

    @cached_property
    def ads(self) -> pl.DataFrame:
        return self.run.frame("ads")

    @cached_property
    def served(self) -> pl.DataFrame:
        return served_shares(self.run, pl.col("page") == self.page["page"]).sort(-pl.col("share"), "ad_id")

    @cached_property
    def rules(self) -> PageRules:
        return load_page_rules(self.run)

    @cached_property
    def assignments(self) -> pl.DataFrame:
        return self._here("assignments").sort("rank")

    def about_page(self) -> Iterator[Line]:
        page = self.page
        yield f"{page['page']}, in the run for {day(self.run.manifest['findings']['date'])}", ""
        if page["title"]:
            yield "Title", page["title"]
        if article := page.get("variant_of"):
            yield "Text", f"It is another address of {article}, and is judged by that page's text."
        elif not page["has_text"]:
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
        yield from (("Override", worded(row)) for row in self.rules.overrides.deciding(self.frame).to_dicts())
        yield from (("Risk", _risk(**found)) for found in page["risk_evidence"] if found["risk"] in RISKS)
        if self.assignments.height:
            standing = self.rules.standing(self.frame)
            if risks := self.rules.risk_details(self.frame, standing).item():
                yield "Risks", f"{risks}. Only ads that accept them may appear here."
            if unread := standing["unread"].item():
                limit = "targeted ads and ads by interest stay off" if unread == "no_text" else "only house ads appear"
                yield "Unread", f"Brand safety could not read it, so {limit}, unless they accept unread."

    def about_shares(self) -> Iterator[Line]:
        if self.served.height:
            yield "Served in its first slot", ""
            for row in self.served.iter_rows(named=True):
                yield share(row["share"], 1), f"{self._named(row['ad_id'])}: {how_served(row)}"
            if (blank := 1 - sum(self.served["share"])) > 1e-6:
                yield share(blank, 1), _LEFT_BLANK
        elif self.assignments.height:
            yield "Served in its first slot", ""
            yield "100%", _LEFT_BLANK

    def about_ads(self) -> Iterator[Line]:
        for reason, detail in self._here("unassigned").select("reason", "detail").rows():
            yield "No ad", ""
            yield "Why", self._why_none(reason, detail)
        for pair in self.assignments.iter_rows(named=True):
            yield f"{pair['rank']}. {self._named(pair['ad_id'])}", ""
            yield from self._about_pair(pair)

    def about_ad(self, ad_id: str) -> Iterator[Line]:
        served = self.served.filter(ad_id=ad_id).to_dicts()
        shares = [("Share", f"{share(row['share'], 1)} of the first slot's views: {how_served(row)}") for row in served]
        if (shown := self.assignments.filter(ad_id=ad_id)).height:
            yield f"{self._named(ad_id)} is on the page, in place {shown['rank'][0]}", ""
            takers = ", ".join(f"{ad} ({share(part, 1)})" for ad, part in self.served["ad_id", "share"].head(5).rows())
            yield from shares or [("Share", f"None of the first slot's views, which go to {takers or 'no ad'}")]
            yield from self._about_pair(shown.row(0, named=True))
            return
        yield (
            f"{self._named(ad_id)} is {'served on the page, though not ranked there' if served else 'not on the page'}",
            "",
        )
        yield from shares
        closed = self._here("unassigned").filter(pl.col("reason").is_in(PAGE_EXCLUSIONS))
        for reason, detail in closed.select("reason", "detail").rows():
            yield "Why", self._why_none(reason, detail)
            return
        ranker, ad_ids = load_ranker(self.run), self.ads["ad_id"].to_list()
        placed = [ad_ids.index(other) for other in self.assignments["ad_id"]]
        reasons, pair = verdict_on(ranker, classify_again(ranker.model, self.frame), ad_ids.index(ad_id), placed)
        yield from (("Rank" if served else "Why", reason) for reason in reasons)
        yield from self._about_pair(pair)
        if winners := [
            f"{self._named(ad)} (score {score:.4g})" for ad, score in self.assignments["ad_id", "score"].rows()
        ]:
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
            yield "None", "Too few of any segment's users read it, or its category is sensitive."
        relevant = set(self._here("candidates").filter(~pl.col("fallback"))["ad_id"])
        liked = set(self.run.frame("segment_interests", ["segment", "ad_id"]).rows())
        for segment, users in visits.select("segment", "users").rows():
            ads = [
                self._named(ad) + " (by interest)" * (ad not in relevant and (segment, ad) in liked)
                for ad in ranked.filter(segment=segment)["ad_id"]
            ]
            yield (
                f"Segment {segment}",
                f"{labels[segment]}, {counted(users, 'user')}: shown {', '.join(ads) or 'no ad'}",
            )

    def _about_pair(self, pair: dict[str, Any]) -> Iterator[Line]:
        ad, placed_by = self._ad(pair["ad_id"]), pair.get("placed_by")
        if placed_by == "house":
            kind = "a house ad" if ad["priority"] == "house" else "the --fallback-ad"
            yield "Why", f"It is {kind}, and no other ad is eligible here."
        elif placed_by == "pin":
            yield "Why", "An override pins it here, ahead of all other ads."
        elif placed_by == "target":
            yield "Why", f"The page is in its target, so it needs no relevance: {targets_of(ad)}."
        if placed_by in ("target", "relevance") and ad["priority"] == "sponsorship":
            yield "Why", "It is a sponsorship, and comes before standard ads."
        if pair.get("exploring"):
            yield "Why", "Its click rate is still uncertain, so it has one of the places of --explore."
        yield "Shared words", pair["shared_words"] or "none"
        yield from about_product(self.run, pair["ad_id"])
        yield "Categories", _categories(self.run.frame("ad_categories").filter(ad_id=pair["ad_id"]))
        cosines = f"words {pair['sim_bow']:.2f}, categories {pair['sim_class']:.2f}"
        if self.run.manifest["settings"]["scoring"] != "paper":
            cosines += f", meaning {pair['sim_meaning']:.2f}"
            cosines += f", product {pair['sim_product']:.2f}" if pair.get("sim_product") is not None else ""
        yield "Relevance", f"{pair['relevance']:.3f}, from the likeness of {cosines}"
        yield from self._about_score(pair)

    def _about_score(self, pair: dict[str, Any]) -> Iterator[Line]:
        relevance, per_mille = pair["relevance"], pair["bid_type"] == "cpm"
        if targets_of(self._ad(pair["ad_id"])) and relevance < (floor := relevance_settings(self.run).floor):
            relevance = (relevance + floor) / 2
            yield "Counted as", f"{relevance:.3f}: a targeted ad's relevance is taken halfway up to --min-relevance"
        terms = [f"relevance {relevance:.3f}"]
        if pair["pctr"] is not None:
            source = words(pair["ctr_source"], "ctr_source")
            unused = "; it does not count for a bid per thousand impressions" * per_mille
            yield "pCTR", f"{pair['pctr']:.2%}, the rate from: {source[0].lower()}{source[1:]}{unused}"
            if self.run.has("click_rates"):
                from matching.serving.click_counts import counts_behind

                whose = pair["page"], pair["category"], pair["ad_id"], pair["ctr_source"] == "model"
                yield from (("Clicks", text) for text in counts_behind(self.run, *whose))
            terms += [] if per_mille else [f"pCTR {pair['pctr']:.4g}"]
        if pair["bid"] is not None:
            terms.append(f"bid {pair['bid']:g} " + ("/ 1000 impressions" if per_mille else "a click"))
            if self._ad(pair["ad_id"])["bid"] is None:
                yield "Bid", "Its bid is blank, and counts as the lowest."
        if len(terms) == 1:
            yield "Score", f"{pair['score']:.3f}, which is its relevance"
        else:
            yield "Score", f"{pair['score']:.4g} = {' × '.join(terms)}"

    def _why_none(self, reason: str, detail: str | None) -> str:
        if reason == "too_little_text":
            return self._why_unread()
        if closest := _CLOSEST.fullmatch(detail or ""):
            return self._why_not_closest(*closest.groups())
        if reason == "brand_safety" and self.rules.overrides.deciding(self.frame).filter(action="unsafe").height:
            return "An override marks the page unsafe, and no ad can accept that."
        floor = self.run.manifest["settings"]["min_users"]
        return {
            "blocklist": "The page is on the --blocklist.",
            "brand_safety": f"Brand safety keeps the page clear, for these words. {detail}. "
            "Mark it safe in --overrides to let it through. An ad's accepts, or --allow for all ads, lifts a risk.",
            "restricted": "--pages has it as a draft, or as private, or the logs show it behind a password.",
            "too_few_users": f"It may be private: no pages file lists it, and under {floor} users saw it.",
            "no_eligible_ad": f"No ad is eligible: {detail}.",
            "unread": "Brand safety cannot judge its text, so only house ads may go there. "
            "Mark it safe in --overrides, or let an ad accept unread.",
            "no_relevant_ad": "No ad reaches --min-relevance.",
        }[reason]

    def _why_unread(self) -> str:
        why = "It has too little text to match. Give it some in --pages, or add a house ad."
        if self.page["views"] and not self.page["has_text"] and "unread" not in self.run.manifest["settings"]["allow"]:
            why += " With --allow unread it may get the ads of the pages that are read with it."
        return why

    def _why_not_closest(self, ad_id: str, rule: str | None, relevance: str | None) -> str:
        if rule is None:
            return f"No ad reaches --min-relevance: the closest ad, {self._named(ad_id)}, {relevance}."
        ranker = load_ranker(self.run)
        page = classify_again(ranker.model, self.frame)
        how = excluded(ranker, page, ranker.eligibility(page), self.ads["ad_id"].to_list().index(ad_id), rule)
        return f"Every relevant ad is excluded. The closest ad is {self._named(ad_id)}. {how}"

    def _named(self, ad_id: str) -> str:
        return named(self._ad(ad_id))

    def _ad(self, ad_id: str) -> dict[str, Any]:
        return self.ads.filter(ad_id=ad_id).row(0, named=True)

    def _here(self, table: str) -> pl.DataFrame:
        return rows_where(self.run, table, pl.col("page") == self.page["page"])


def _categories(found: pl.DataFrame) -> str:
    rows = found.sort("rank").filter((pl.col("rank") == 1) | (pl.col("probability") >= 0.05))
    return (
        "; ".join(f"{path} ({chance:.0%})" for path, chance in rows.select("category", "probability").rows()) or "none"
    )
