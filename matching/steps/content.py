"""What each step of classifying and ranking writes to a run."""

from collections import Counter
from datetime import date

import polars as pl

from matching.bandits.state import State
from matching.content.ads import product_table
from matching.content.model import ContentModel, fit_content
from matching.content.pages import ClassifiedPages, category_table, is_public, sampled
from matching.content.taxonomy import taxonomy_table
from matching.ranking.exclusions import PageRules, ad_exclusion
from matching.ranking.exploration import exploration_of
from matching.ranking.inputs import AdInputs
from matching.ranking.offers import holdout_ads
from matching.ranking.ranker import BY_RELEVANCE, Ranker, Ranking
from matching.ranking.stored import save_exploration, save_ranker
from matching.safety.pages import risk_table
from matching.steps.counts import assignment_counts, catalogue_counts, page_counts
from matching.steps.inputs import PageInputs
from matching.steps.variants import SEEN_ONCE
from matching.storage.counts import Counts
from matching.storage.pending_runs import PendingRun

_NAMED_ADS = 5


def write_taxonomy(pending: PendingRun, model: ContentModel) -> Counts:
    counts = pending.write_table("taxonomy", 0, taxonomy_table(model.taxonomy))
    counts.notes.update(model.notes)
    return counts


def page_tables(model: ContentModel, pages: ClassifiedPages) -> dict[str, pl.DataFrame]:
    categories = category_table(model, pages.frame.select("page", "url"), pages.descriptions)
    return {"pages": pages.frame.drop("likely"), "page_categories": categories, "page_risks": risk_table(pages.frame)}


def write_pages(pending: PendingRun, part: int, model: ContentModel, pages: ClassifiedPages) -> Counts:
    return Counts.merge([_write(pending, part, page_tables(model, pages)), page_counts(pages.frame)])


def is_set_aside(min_users: int) -> pl.Expr:
    """An unlisted address that one user saw gets no ad and shapes no segment. Faceted search makes millions."""
    return (SEEN_ONCE & ~pl.col("restricted") & ~pl.col("has_text") & ~is_public(min_users)).fill_null(False)


def write_set_aside(
    pending: PendingRun, part: int, pages: pl.DataFrame, like: ClassifiedPages, rules: PageRules | None
) -> Counts:
    """Their rows of `pages`, with the columns of `like`, and of `unassigned` if there are `rules` for ads."""
    pages = pl.concat([like.frame.drop("likely").clear(), pages], how="diagonal")
    pages = pages.with_columns(pl.col("risks", "risk_evidence").fill_null([]))
    tables, counts = {"pages": pages}, page_counts(pages)
    if rules is not None:
        reason = rules.standing(pages)["reason"]
        tables["unassigned"] = pages.select("page", "url", reason=reason, detail=pl.lit(None, pl.String))
        counts.totals.update({f"unassigned.{name}": count for name, count in reason.value_counts().rows()})
    return Counts.merge([_write(pending, f"{part:05}-aside", tables), counts])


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


def ranking_tables(ranker: Ranker, pages: ClassifiedPages, ranking: Ranking) -> dict[str, pl.DataFrame]:
    tables = {name: getattr(ranking, name) for name in ("assignments", "unassigned", "candidates")}
    return tables | {"holdout_ads": holdout_ads(ranker, pages)} if ranker.settings.holdout else tables


def rank_pages(pending: PendingRun, part: int, ranker: Ranker, pages: ClassifiedPages) -> tuple[Ranking, Counts]:
    ranking = ranker.rank(pages)
    written = _write(pending, part, ranking_tables(ranker, pages, ranking))
    return ranking, Counts.merge([written, assignment_counts(ranker, pages.frame, ranking)])


def _write(pending: PendingRun, part: int | str, tables: dict[str, pl.DataFrame]) -> Counts:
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


def write_ad_products(pending: PendingRun, ranker: Ranker) -> Counts:
    """Only an ad that runs, and is placed by its relevance, is marked `unsure`."""
    assert ranker.described_ads.products is not None
    table = product_table(ranker.ads, ranker.described_ads.products, ranker.model.taxonomy)
    by_relevance = ranker.ads.select(ad_exclusion(ranker.day).is_null() & BY_RELEVANCE).to_series()
    table = table.with_columns(pl.col("unsure") & by_relevance)
    written = pending.write_table("ad_products", 0, table)
    if (highest := max(ranker.least_relevance.filter(by_relevance), default=0)) > ranker.relevance.floor:
        written.notes.add(
            f"Among so many ads, one is near almost any page by luck, so they need a relevance of up to {highest:g}. "
            "To fill more pages, set one floor for all with --min-relevance."
        )
    unsure = table.filter("unsure").sort("probability", "ad_id")
    if unsure.is_empty():
        return written
    examples = unsure.head(_NAMED_ADS).select("ad_id", "product").to_dicts()
    return Counts.merge([written, Counts(Counter(unsure_ads=len(unsure)), findings={"unsure_ads": examples})])
