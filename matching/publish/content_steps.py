"""What each step of classifying and ranking writes to a run."""

from datetime import date

import polars as pl

from matching.bandits.state import State
from matching.content.iab import taxonomy_table
from matching.content.languages import ENGLISH
from matching.content.model import ContentModel
from matching.ranking.classified import ClassifiedPages, category_table
from matching.ranking.exploration import exploration_of, with_exploration
from matching.ranking.inputs import AdInputs
from matching.ranking.ranker import Assigned, Ranker
from matching.ranking.rules import ad_bar
from matching.ranking.safety import OTHER_LANGUAGES
from matching.ranking.stored import save_exploration, save_ranker
from matching.ranking.tallies import assignment_tally, catalogue_tally, page_tally
from matching.storage.drafts import Draft
from matching.storage.tally import Tally


def write_taxonomy(draft: Draft, model: ContentModel, has_ads: bool) -> Tally:
    tally = draft.write_table("taxonomy", 0, taxonomy_table(model.taxonomy))
    tally.notes.update(model.notes)
    if has_ads and model.language != ENGLISH:
        tally.notes.add(OTHER_LANGUAGES)
    return tally


def write_pages(draft: Draft, part: int, model: ContentModel, pages: ClassifiedPages) -> Tally:
    categories = category_table(model, pages.frame.select("page", "url"), pages.descriptions)
    tables = {"pages": pages.frame.drop("likely"), "page_categories": categories}
    return Tally.merge([_write(draft, part, tables), page_tally(pages.frame)])


def prepare_ranker(
    draft: Draft, model: ContentModel, inputs: AdInputs, day: date, has_logs: bool
) -> tuple[Ranker, Tally]:
    """Writes ads, ad_categories, ctr and the ranker itself."""
    ranker = Ranker.of(model, inputs, day)
    tables = {
        "ads": inputs.ads.with_columns(ad_bar(day)),
        "ad_categories": category_table(model, ranker.ads[["ad_id"]], ranker.described_ads),
    }
    if inputs.ctr is not None:
        tables["ctr"] = inputs.ctr
    save_ranker(draft, ranker)
    return ranker, Tally.merge([_write(draft, 0, tables), catalogue_tally(ranker, inputs, has_logs)])


def with_bandit(draft: Draft, ranker: Ranker, state: State, seed: int) -> tuple[Ranker, Tally]:
    exploration = exploration_of(ranker, state, seed)
    return with_exploration(ranker, exploration), save_exploration(draft, exploration, state.answered)


def rank_pages(draft: Draft, part: int, ranker: Ranker, pages: ClassifiedPages) -> tuple[Assigned, pl.DataFrame, Tally]:
    """Writes and gives the tables of `Ranker.assign_with_candidates`."""
    assigned, candidates = ranker.assign_with_candidates(pages)
    written = _write(draft, part, {"candidates": candidates, **assigned._asdict()})
    return assigned, candidates, Tally.merge([written, assignment_tally(ranker, pages.frame, assigned)])


def _write(draft: Draft, part: int, tables: dict[str, pl.DataFrame]) -> Tally:
    return Tally.merge(draft.write_table(name, part, table) for name, table in tables.items())
