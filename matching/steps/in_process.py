"""The steps of `admatch classify` and `admatch match`, one after another with no pipeline."""

from collections.abc import Iterable, Iterator

import polars as pl

from matching.content.model import FIT_PAGES, ContentModel
from matching.content.pages import ClassifiedPages, as_listed, in_sample_order, with_traffic
from matching.content.vectors import blocks
from matching.delivery.results import Counted, counted_of
from matching.delivery.traffic import Clock
from matching.ranking.exclusions import PageRules, today
from matching.ranking.inputs import AdInputs
from matching.ranking.ranker import Ranker
from matching.ranking.settings import RankingSettings
from matching.sources.page_files import access_notes, read_pages
from matching.sources.pages import PAGE_SCHEMA
from matching.steps.content import fit_on_sample, prepare_ranker, rank_pages, with_bandit, write_pages, write_taxonomy
from matching.steps.delivery import Observed, offered_on, write_plan
from matching.steps.inputs import PageInputs
from matching.storage.counts import Counts
from matching.storage.pending_runs import PendingRun

_PAGES_AT_ONCE = 5_000


def write_classified(pending: PendingRun, pages: PageInputs, seed: int) -> Iterator[Counts]:
    model, batches = _classified(pending, pages, None, PageRules(), seed)
    yield write_taxonomy(pending, model)
    yield Counts(notes=set(access_notes(pages.sources)))
    for part, batch in enumerate(batches):
        yield write_pages(pending, part, model, batch)


def write_matched(pending: PendingRun, pages: PageInputs, ads: AdInputs, seed: int) -> Iterator[Counts]:
    model, batches = _classified(pending, pages, ads.ads, ads.page_rules, seed)
    yield write_taxonomy(pending, model)
    yield Counts(notes=set(access_notes(pages.sources)))
    ranker, counts = prepare_ranker(pending, model, ads, ads.settings.date or today(ads.timezone))
    yield counts
    counted: list[Counted] = []
    offered = []
    if ads.learns_rates:
        batches = list(batches)  # the rates need every page's category before the first is ranked
        ranker, counts, counted = _with_rates(pending, ranker, ads, batches, seed)
        yield counts
    if ads.bandit is not None:
        ranker, counts = with_bandit(pending, ranker, ads.bandit, seed)
        yield counts
    for part, batch in enumerate(batches):
        yield write_pages(pending, part, model, batch)
        ranking, counts = rank_pages(pending, part, ranker, batch)
        offered.append(offered_on(ranker, batch, ranking))
        yield counts
    yield write_plan(pending, ads.ads, ranker.day, offered, Observed(counted=counted))


def _classified(
    pending: PendingRun, inputs: PageInputs, ads: pl.DataFrame | None, rules: PageRules, seed: int
) -> tuple[ContentModel, Iterable[ClassifiedPages]]:
    """The fitted model, and the pages in batches, each classified only when its turn comes."""
    batches = [batch for source in inputs.sources for batch in read_pages(pending.files, source, inputs.sites)]
    pages = with_traffic(as_listed(pl.concat([pl.DataFrame(schema=PAGE_SCHEMA), *batches])), has_logs=False)
    drawn = in_sample_order(pages, inputs.labels, RankingSettings.min_users, seed)
    model = fit_on_sample(drawn, max(drawn["draw"].head(FIT_PAGES), default=0), inputs, ads, seed)
    return model, (rules.judge(model, pages[rows]) for rows in blocks(pages.height, _PAGES_AT_ONCE))


def _with_rates(
    pending: PendingRun, ranker: Ranker, inputs: AdInputs, batches: list[ClassifiedPages], seed: int
) -> tuple[Ranker, Counts, list[Counted]]:
    from matching.ctr.click_counts import ClickSource, narrowed, sum_up, widened
    from matching.ctr.click_reports import read_clicks
    from matching.steps.click_rates import (
        RateLearning,
        catalogue_of,
        count_clicks,
        sampled_relevance,
        with_learnt_rates,
        with_saved_model,
    )

    listed = [batch.frame.select("page", "url", "category") for batch in batches]
    if inputs.clicks is None:
        return *with_saved_model(pending, ranker, inputs, listed, None), []
    catalogue = catalogue_of(ranker, listed, inputs.sites)
    parts, digests = [], []
    for path in inputs.clicks.parts:
        for rows, digest in map(catalogue.join, read_clicks(pending.files, path, catalogue.ads["ad_id"])):
            parts.append(narrowed(rows))
            digests.append(digest)
    totals, joined = sum_up(digests, catalogue, ClickSource.of_file(inputs.clicks.path))
    rows = widened(parts)
    counted = count_clicks(pending, 0, rows, catalogue, totals, seed)
    relevance = [sampled_relevance(ranker, batch, counted.sample, catalogue) for batch in batches]
    learning = RateLearning(ranker, inputs, catalogue, totals, None, seed)
    ranker, learnt = with_learnt_rates(pending, learning, [counted.pairs], counted.sample, relevance)
    return ranker, Counts.merge([joined, counted.counts, learnt]), [counted_of(rows, catalogue, Clock(inputs.timezone))]
