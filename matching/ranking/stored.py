"""A run's ranker, kept in the run's `model` folder and rebuilt from it."""

from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

import polars as pl

from matching.content.model import ContentModel
from matching.content.pages import ClassifiedPages, classify_pages
from matching.content.vectors import Descriptions
from matching.ctr.back_off import Rates
from matching.errors import InputError
from matching.ranking.bids import filled_bids
from matching.ranking.blocklist import Blocklist
from matching.ranking.eligibility import Rules
from matching.ranking.exploration import Exploration, with_exploration
from matching.ranking.ranker import Ranker
from matching.ranking.relevance_settings import RelevanceSettings
from matching.ranking.settings import RankingSettings
from matching.safety.pages import with_risks
from matching.storage.archive import load, save
from matching.storage.counts import Counts
from matching.storage.pending_runs import PendingRun
from matching.storage.runs import StoredRun

if TYPE_CHECKING:
    from matching.ctr.pair_scoring import LearntRates

_CONTENT, _RANKING, _LEARNT = "model/content", "model/ranking", "model/learnt_rates"
_BANDIT = "model/bandit"


@dataclass(frozen=True, eq=False)
class _Ranking:
    """What a ranker needs besides the content model and the `ads` table."""

    described_ads: Descriptions
    blocklist: Blocklist
    rates: Rates | None
    relevance: RelevanceSettings
    settings: RankingSettings
    day: date


def save_ranker(pending: PendingRun, ranker: Ranker) -> None:
    rates = ranker.rates if isinstance(ranker.rates, Rates) else None
    ranking = _Ranking(
        ranker.described_ads, ranker.rules.blocklist, rates, ranker.relevance, ranker.settings, ranker.day
    )
    save(pending.write_file, _CONTENT, ranker.model)
    save(pending.write_file, _RANKING, ranking)


def save_learnt_rates(pending: PendingRun, rates: "LearntRates") -> Counts:
    """Apart from the ranker, which is saved before the clicks are counted."""
    save(pending.write_file, _LEARNT, rates)
    return Counts(findings={"learnt_rates": {"models": {use: each.model.name for use, each in rates.models.items()}}})


def save_exploration(pending: PendingRun, exploration: Exploration, answered: int) -> Counts:
    save(pending.write_file, _BANDIT, exploration)
    return Counts(findings={"bandit": {"answered": answered}})


def load_blocklist(run: StoredRun) -> Blocklist:
    return load(run, _RANKING, _Ranking).blocklist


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
    model, kept = load(run, _CONTENT, ContentModel), load(run, _RANKING, _Ranking)
    ads = filled_bids(run.frame("ads").drop("barred"))
    rules = Rules.of(ads, model.taxonomy, kept.blocklist, kept.settings)
    rates = kept.rates or _load_learnt_rates(run)
    ranker = Ranker(model, ads, kept.described_ads, rules, rates, kept.relevance, kept.settings, kept.day)
    return with_exploration(ranker, load(run, _BANDIT, Exploration)) if "bandit" in run.manifest["findings"] else ranker


def classify_again(model: ContentModel, pages: pl.DataFrame) -> ClassifiedPages:
    """Rows of a run's `pages` table, as the run saw them."""
    return classify_pages(model, (pages if "risks" in pages else with_risks(pages)).drop("category"))


def stored_page(run: StoredRun, page: str, part: int) -> pl.DataFrame:
    """One row of `pages`. `part` is its file's place among `run.parts`, so that no other text is read."""
    if not run.files.find(f"{run.folder}/pages"):
        raise InputError(f"{run.folder} is gone, as later runs have replaced it. Load the current run.")
    return run.part("pages", run.paths("pages")[part]).filter(page=page)
