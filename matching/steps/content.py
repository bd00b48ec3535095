"""What each step of classifying and ranking writes to a run."""

from datetime import date

import polars as pl

from matching.bandits.state import State
from matching.content.model import ContentModel, fit_content
from matching.content.pages import ClassifiedPages, category_table, sampled
from matching.content.taxonomy import taxonomy_table
from matching.ranking.exclusions import ad_exclusion
from matching.ranking.exploration import exploration_of
from matching.ranking.holdout import holdout_ads
from matching.ranking.inputs import AdInputs
from matching.ranking.ranker import Ranker, Ranking
from matching.ranking.stored import save_exploration, save_ranker
from matching.safety.pages import risk_table
from matching.steps.ad_products import write_ad_products
from matching.steps.counts import assignment_counts, catalogue_counts, page_counts
from matching.steps.inputs import PageInputs
from matching.storage.counts import Counts
from matching.storage.pending_runs import PendingRun


def write_taxonomy(pending: PendingRun, model: ContentModel) -> Counts:
    counts = pending.write_table("taxonomy", 0, taxonomy_table(model.taxonomy))
    counts.notes.update(model.notes)
    return counts


def write_pages(pending: PendingRun, part: int, model: ContentModel, pages: ClassifiedPages) -> Counts:
    categories = category_table(model, pages.frame.select("page", "url"), pages.descriptions)
    tables = {"pages": pages.frame.drop("likely"), "page_categories": categories, "page_risks": risk_table(pages.frame)}
    return Counts.merge([_write(pending, part, tables), page_counts(pages.frame)])


def prepare_ranker(pending: PendingRun, model: ContentModel, inputs: AdInputs, day: date) -> tuple[Ranker, Counts]:
    """Writes ads, ad_categories, ad_products, ctr and the ranker itself."""
    ranker = Ranker.of(model, inputs, day)
    tables = {
        "ads": inputs.ads.with_columns(ad_exclusion(day)),
        "ad_categories": category_table(model, ranker.ads[["ad_id"]], ranker.described_ads),
    }
    if inputs.ctr is not None:
        tables["ctr"] = inputs.ctr
    save_ranker(pending, ranker)
    written = _write(pending, 0, tables), write_ad_products(pending, ranker)
    return ranker, Counts.merge([*written, catalogue_counts(ranker, inputs)])


def with_bandit(pending: PendingRun, ranker: Ranker, state: State, seed: int) -> tuple[Ranker, Counts]:
    exploration = exploration_of(state, ranker.ads, ranker.rates, seed)
    return ranker.with_exploration(exploration), save_exploration(pending, exploration, state.answered)


def rank_pages(pending: PendingRun, part: int, ranker: Ranker, pages: ClassifiedPages) -> tuple[Ranking, Counts]:
    """Writes assignments, unassigned and candidates."""
    ranking = ranker.rank(pages)
    tables = {name: getattr(ranking, name) for name in ("assignments", "unassigned", "candidates")}
    if ranker.settings.holdout:
        tables["holdout_ads"] = holdout_ads(ranker, pages)
    return ranking, Counts.merge([_write(pending, part, tables), assignment_counts(ranker, pages.frame, ranking)])


def _write(pending: PendingRun, part: int, tables: dict[str, pl.DataFrame]) -> Counts:
    return Counts.merge(pending.write_table(name, part, table) for name, table in tables.items())


def fit_on_sample(
    drawn: pl.DataFrame, last_draw: int, inputs: PageInputs, ads: pl.DataFrame | None, seed: int
) -> ContentModel:
    return fit_content(
        sampled(drawn, last_draw, ads).sort("page").drop("draw"),
        ads,
        taxonomy=inputs.taxonomy,
        labels=inputs.labels,
        settings=inputs.settings,
        seed=seed,
        keep_builtin=ads is not None,
    )
