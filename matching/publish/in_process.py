"""The steps of `admatch classify` and `admatch match`, one after another with no pipeline."""

from collections.abc import Iterable, Iterator

import polars as pl

from matching.content.model import FIT_PAGES, ContentModel
from matching.content.pages import PAGE_SCHEMA, read_pages
from matching.content.vectors import blocks
from matching.publish.content_steps import prepare_ranker, rank_pages, with_bandit, write_pages, write_taxonomy
from matching.ranking.classified import (
    ClassifiedPages,
    as_listed,
    classify_pages,
    fit_on_sample,
    in_sample_order,
    with_traffic,
)
from matching.ranking.inputs import AdInputs, PageInputs
from matching.ranking.ranker import Ranker
from matching.ranking.rules import today
from matching.ranking.settings import RankingSettings
from matching.storage.drafts import Draft
from matching.storage.tally import Tally

_PAGES_AT_ONCE = 5_000


def write_classified(draft: Draft, pages: PageInputs, seed: int) -> Iterator[Tally]:
    model, batches = _classified(draft, pages, None, seed)
    yield write_taxonomy(draft, model, has_ads=False)
    for part, batch in enumerate(batches):
        yield write_pages(draft, part, model, batch)


def write_matched(draft: Draft, pages: PageInputs, ads: AdInputs, seed: int) -> Iterator[Tally]:
    model, batches = _classified(draft, pages, ads.ads, seed)
    yield write_taxonomy(draft, model, has_ads=True)
    ranker, tally = prepare_ranker(draft, model, ads, ads.settings.date or today(ads.timezone), has_logs=False)
    yield tally
    if ads.learns_rates:
        batches = list(batches)  # the rates need every page's category before the first is ranked
        ranker, tally = _with_rates(draft, ranker, ads, batches, seed)
        yield tally
    if ads.bandit is not None:
        ranker, tally = with_bandit(draft, ranker, ads.bandit, seed)
        yield tally
    for part, batch in enumerate(batches):
        yield write_pages(draft, part, model, batch)
        yield rank_pages(draft, part, ranker, batch)[-1]


def _classified(
    draft: Draft, inputs: PageInputs, ads: pl.DataFrame | None, seed: int
) -> tuple[ContentModel, Iterable[ClassifiedPages]]:
    """The fitted model, and the pages in batches, each classified only when its turn comes."""
    batches = [batch for source in inputs.sources for batch in read_pages(draft.files, source, inputs.sites)]
    pages = with_traffic(as_listed(pl.concat([pl.DataFrame(schema=PAGE_SCHEMA), *batches])), has_logs=False)
    drawn = in_sample_order(pages, inputs.labels, RankingSettings.min_users, seed)
    model = fit_on_sample(drawn, max(drawn["draw"].head(FIT_PAGES), default=0), inputs, ads, seed)
    return model, (classify_pages(model, pages[rows]) for rows in blocks(pages.height, _PAGES_AT_ONCE))


def _with_rates(
    draft: Draft, ranker: Ranker, inputs: AdInputs, batches: list[ClassifiedPages], seed: int
) -> tuple[Ranker, Tally]:
    from matching.clicks.counting import narrowed, widened
    from matching.clicks.joining import Source, sum_up
    from matching.clicks.reports import read_clicks
    from matching.ranking.learning import Learner, catalogue_of, sampled_relevance
    from matching.ranking.rating import count_clicks, with_learnt_rates, with_saved_model

    listed = [batch.frame.select("page", "url", "category") for batch in batches]
    if inputs.clicks is None:
        return with_saved_model(draft, ranker, inputs, listed, None)
    catalogue = catalogue_of(ranker, listed, inputs.sites)
    parts, digests = [], []
    for path in inputs.clicks.parts:
        for rows, digest in map(catalogue.join, read_clicks(draft.files, path, catalogue.ads["ad_id"])):
            parts.append(narrowed(rows))
            digests.append(digest)
    totals, joined = sum_up(digests, catalogue, Source.of_file(inputs.clicks.path))
    counted = count_clicks(draft, 0, widened(parts), catalogue, totals, seed)
    relevance = [sampled_relevance(ranker, batch, counted.sample, catalogue) for batch in batches]
    learner = Learner(ranker, inputs, catalogue, totals, None, seed)
    ranker, learnt = with_learnt_rates(draft, learner, [counted.pairs], counted.sample, relevance)
    return ranker, Tally.merge([joined, counted.tally, learnt])
