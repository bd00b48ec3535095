"""A run's ranker, kept in the run's `model` folder and rebuilt from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from matching.content.model import ContentModel, from_format_1
from matching.content.pages import ClassifiedPages, classify_pages, visible_text
from matching.content.vectors import Descriptions
from matching.ctr.back_off import Rates
from matching.errors import InputError
from matching.ranking.bids import filled_bids
from matching.ranking.blocklist import blocklist_notes
from matching.ranking.eligibility import Rules
from matching.ranking.exclusions import PageRules
from matching.ranking.exploration import Exploration
from matching.ranking.overrides import Overrides
from matching.ranking.patterns import PagePatterns
from matching.ranking.ranker import Ranker
from matching.ranking.reach import reach_notes
from matching.ranking.settings import RankingSettings, RelevanceSettings
from matching.ranking.targeting import TARGET_COLUMNS, Targeting
from matching.ranking.terms import not_a_category
from matching.storage.archive import load, save
from matching.storage.counts import Counts
from matching.storage.pending_runs import PendingRun
from matching.storage.runs import StoredRun
from matching.storage.stored_fields import added
from matching.urls import Sites, is_page_pattern

if TYPE_CHECKING:
    from matching.ctr.pair_scoring import LearntRates

_CONTENT, _RANKING, _LEARNT = "model/content", "model/ranking", "model/learnt_rates"
_BANDIT = "model/bandit"


@dataclass(frozen=True, eq=False)
class _Ranking:
    """What a ranker needs besides the content model and the `ads` table."""

    described_ads: Descriptions
    blocklist: PagePatterns
    rates: Rates | None
    relevance: RelevanceSettings
    settings: RankingSettings
    day: date
    overrides: Overrides = added(Overrides())


def save_ranker(pending: PendingRun, ranker: Ranker) -> None:
    rates = ranker.rates if isinstance(ranker.rates, Rates) else None
    blocklist, overrides = ranker.rules.of_pages.blocklist, ranker.rules.of_pages.overrides
    ranking = _Ranking(ranker.described_ads, blocklist, rates, ranker.relevance, ranker.settings, ranker.day, overrides)
    save(pending.write_file, _CONTENT, ranker.model)
    save(pending.write_file, _RANKING, ranking)


def save_learnt_rates(pending: PendingRun, rates: "LearntRates") -> Counts:
    """Apart from the ranker, which is saved before the clicks are counted."""
    save(pending.write_file, _LEARNT, rates)
    return Counts(findings={"learnt_rates": {"models": {use: each.model.name for use, each in rates.models.items()}}})


def save_exploration(pending: PendingRun, exploration: Exploration, answered: int) -> Counts:
    save(pending.write_file, _BANDIT, exploration)
    return Counts(findings={"bandit": {"answered": answered}})


def load_page_rules(run: StoredRun) -> PageRules:
    return _page_rules(run, load(run, _RANKING, _Ranking))


def relevance_settings(run: StoredRun) -> RelevanceSettings:
    return load(run, _RANKING, _Ranking).relevance


def _page_rules(run: StoredRun, kept: _Ranking) -> PageRules:
    return PageRules(kept.settings, kept.blocklist, kept.overrides, Sites.of_settings(run.manifest["settings"]))


def unmatched_notes(run: StoredRun) -> list[str]:
    """On the entries of the blocklist, the targets and the overrides that come to nothing on the whole site."""
    rules = load_page_rules(run)
    blocked = run.frame("unassigned", ["page", "reason"])
    return [
        *blocklist_notes(rules.blocklist, blocked),
        *reach_notes(run.frame("ads"), rules.overrides, run.manifest["counts"]),
    ]


def page_standings(run: StoredRun, rules: PageRules) -> pl.DataFrame:
    """`PageRules.standing` of each row of `pages`, with its `page`."""
    parts = run.batches("pages", ["page", "url", "variant_of", "restricted", "has_text", "users", "risks"])
    return pl.concat(rules.standing(pages).with_columns(pages["page"]) for pages in parts)


def pages_in_target(
    run: StoredRun, pages: Sequence[str] = (), categories: Sequence[str] = (), keywords: Sequence[str] = ()
) -> pl.DataFrame:
    """(page) of those on which an ad with this targeting could run, accepting no risk. No target is run of site."""
    check_ranks_ads(run)
    rules, taxonomy = load_page_rules(run), load(run, _CONTENT, ContentModel, from_format_1).taxonomy
    ad = pl.DataFrame(
        [[list(pages), list(categories), list(keywords)]],
        dict.fromkeys(TARGET_COLUMNS, pl.List(pl.String)),
        orient="row",
    )
    targeting = Targeting.of(ad, taxonomy, rules.sites)
    mistakes = [
        f"--target-pages {page}: give an address or a pattern, such as /politics/*."
        for page in pages
        if not is_page_pattern(page)
    ]
    unknown = set(targeting.items["target_categories"].distinct) - set(targeting.categories["term"])
    mistakes += [
        f"--target-categories: {not_a_category(name, taxonomy, 'Name a category.')}" for name in sorted(unknown)
    ]
    if mistakes:
        raise InputError("\n".join(mistakes))
    frame = run.frame("pages", ["page", "variant_of", "categories"])
    matches = targeting.matches(
        frame,
        lambda: run.frame("page_categories").join(frame.select("page").with_row_index("row"), on="page"),
        lambda: pl.concat(map(visible_text, run.parts("pages", ["page", "url", "variant_of", "title", "text"]))),
    )
    outside = targeting.outside(matches, len(frame))(np.arange(len(frame)), np.zeros(1, np.intp))
    inside = page_standings(run, rules).filter(~np.broadcast_to(outside[:, 0], len(frame)))
    is_open = pl.col("reason").is_null() & pl.col("unread").is_null() & ~pl.col("utility")
    return inside.filter(is_open).select("page")


def _load_learnt_rates(run: StoredRun) -> "LearntRates | None":
    if "learnt_rates" not in run.manifest["findings"]:
        return None
    from matching.ctr.pair_scoring import LearntRates

    return load(run, _LEARNT, LearntRates)


def check_ranks_ads(run: StoredRun) -> None:
    if not run.has("candidates"):
        raise InputError(
            f"{run.folder} was made by `admatch {run.manifest['command']}`, and ranks no ads. "
            "Name a folder of `admatch run` or `admatch match`."
        )


def load_ranker(run: StoredRun) -> Ranker:
    """It gives the run's own assignments again."""
    check_ranks_ads(run)
    model, kept = load(run, _CONTENT, ContentModel, from_format_1), load(run, _RANKING, _Ranking)
    ads = filled_bids(run.frame("ads").drop("barred"), kept.day)
    rules = Rules.of(ads, model.taxonomy, _page_rules(run, kept))
    rates = kept.rates or _load_learnt_rates(run)
    ranker = Ranker(model, kept.described_ads, rules, rates, kept.relevance, kept.settings, kept.day)
    return ranker.with_exploration(load(run, _BANDIT, Exploration)) if "bandit" in run.manifest["findings"] else ranker


def classify_again(model: ContentModel, pages: pl.DataFrame) -> ClassifiedPages:
    """Rows of a run's `pages` table, as the run saw them."""
    return classify_pages(model, pages.drop("category"))


def stored_page(run: StoredRun, page: str, part: int) -> pl.DataFrame:
    """One row of `pages`. `part` is its file's place among `run.parts`, so that no other text is read."""
    if not run.files.find(f"{run.folder}/pages"):
        raise InputError(f"{run.folder} is gone, as later runs have replaced it. Load the current run.")
    return run.part("pages", run.paths("pages")[part]).filter(page=page)
