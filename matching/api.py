"""`admatch match` and `admatch classify` for pandas frames, with no pipeline."""

import datetime
import inspect
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import pandas as pd

from matching.content.settings import ContentSettings
from matching.errors import InputError, Mistakes
from matching.keywords import Keywords
from matching.logs.settings import SiteSettings
from matching.publishing import finish_run
from matching.ranking.settings import AdFiles, PageFiles, RankingSettings, RelevanceSettings
from matching.safety.risks import Risk
from matching.serving.lookup import Run
from matching.steps.in_process import write_classified, write_matched
from matching.steps.inputs import load_ads, load_pages
from matching.storage.counts import Counts
from matching.storage.description import describe_run
from matching.storage.locks import sole_writer
from matching.storage.pending_runs import PendingRun, clear_abandoned_runs
from matching.storage.runs import StoredRun, open_run
from matching.storage.settings import OutputSettings

if TYPE_CHECKING:
    from matching.ctr.model import CtrModel
    from matching.serving.recommender import Recommendation

Table: TypeAlias = pd.DataFrame | str | os.PathLike[str]
"""A frame with the columns that the file would have, or the file's path."""


@dataclass(frozen=True)
class _Question:
    page: str | None = None
    ad: str | None = None


@dataclass(frozen=True, eq=False)
class Matched:
    assignments: pd.DataFrame
    unassigned: pd.DataFrame
    notes: list[str]
    """What the command would tell you in its summary."""
    _stored: StoredRun = field(repr=False)

    @cached_property
    def run(self) -> Run:
        """As `load_run` gives it, with every table."""
        return Run(self._stored)

    @property
    def recommend(self) -> "Callable[..., list[Recommendation]]":
        return self.run.recommend

    def explain(self, page: str | None = None, ad: str | int | None = None) -> str:
        """What `admatch explain` prints."""
        from matching.serving.explain import as_text, explain

        kinds = _Question, PageFiles, AdFiles, RelevanceSettings, RankingSettings
        keywords = Keywords(kinds, {"page": page, "ad": ad})
        with keywords.rewording_errors():
            asked = keywords.settings(_Question)
            return keywords.reworded(as_text(explain(self._stored, asked.page, asked.ad)))


def match(
    pages: Table,
    ads: Table,
    *,
    top_k: int = RankingSettings.top_k,
    candidates: int = RankingSettings.candidates,
    date: datetime.date | str | None = None,
    timezone: str | None = None,
    min_relevance: float | None = None,
    scoring: Literal["default", "paper"] = RelevanceSettings.scoring,
    alpha: float = RelevanceSettings.alpha,
    beta: float = RelevanceSettings.beta,
    fallback_ad: str | int | None = None,
    max_per_advertiser: int | None = None,
    blocklist: Table | Sequence[str] | None = None,
    overrides: Table | None = None,
    allow: Sequence[Risk] = (),
    allow_pages: Sequence[str] = (),
    unsafe_words: Sequence[str] = (),
    ctr: Table | None = None,
    clicks: Table | None = None,
    ctr_model: "CtrModel | str | os.PathLike[str] | None" = None,
    click_model: str = RankingSettings.click_model,
    bandit_state: str | os.PathLike[str] | None = None,
    explore: float = RankingSettings.explore,
    holdout: float = RankingSettings.holdout,
    taxonomy: Table | None = None,
    labels: Table | None = None,
    language: str = ContentSettings.language,
    embedding: str = ContentSettings.embedding,
    classifier: Literal["default", "paper"] = ContentSettings.classifier,
    site: str | Sequence[str] = (),
    page_parameters: Sequence[str] = (),
    out: str | os.PathLike[str] | None = None,
    keep: int = OutputSettings.keep,
    force: bool = OutputSettings.force,
    seed: int = 0,
    **unknown: Any,
) -> Matched:
    """Find the best ads for each page, as `admatch match` does. A table is a pandas frame or a file's path.

    Parameters
    ----------
    pages, ads
        `url`, `title` and `text`; and `ad_id` with `title` or `description`. Their files' other columns count too.
    top_k, candidates
        How many ads a page gets, and how many of its most relevant ones compete for those places.
    date, timezone
        The day on which the ads must be running; by default today in that zone.
    min_relevance, scoring, alpha, beta
        The floor of relevance, and its formula. The paper's is alpha * sim_bow + beta * sim_class.
    fallback_ad, max_per_advertiser
        An ad for the pages that get no other, and the most ads of one advertiser on a page.
    blocklist, overrides
        Pages that get no ads, and a table of corrections: url, action and value.
    allow, allow_pages, unsafe_words
        Risks that ads may appear beside, pages that get ads though they look unsafe, and words that keep ads off.
    ctr, clicks, ctr_model, click_model
        One source of click rates: predicted rates, a report, or a model; and which model may learn from the report.
    bandit_state, explore
        A bandit's folder, whose learning corrects the rates, and the share of places for uncertain ads.
    holdout
        The share of unbooked views that the snippet gives a random eligible ad.
    taxonomy, labels
        Your own categories, and examples of categories.
    language, embedding, classifier
        How text is read and classified.
    site, page_parameters
        The site's hosts, and the parts of addresses that select a page though they usually do not.
    out, keep, force
        A local folder to publish the run in, how many runs it keeps, and whether a far smaller run may replace one.
    seed
        Fixes all randomness.
    unknown
        Any other keyword is an `InputError` that names the nearest option.

    Returns
    -------
    Matched
        Its `assignments` and `unassigned` are frames, and its `run` has every table.
    """
    options = _given(match, locals())
    kinds = PageFiles, AdFiles, SiteSettings, ContentSettings, RelevanceSettings, RankingSettings
    keywords = Keywords([*kinds, OutputSettings], options)
    with keywords.rewording_errors():
        page_files, ad_files, of_site, content, relevance, ranking = _settings(keywords, kinds)
        with Mistakes() as mistakes:
            page_inputs = mistakes.attempt(load_pages, keywords.files, page_files, of_site, content)
            of_site = page_inputs.site if page_inputs else of_site
            ad_inputs = mistakes.attempt(load_ads, keywords.files, ad_files, of_site, relevance, ranking)
        write = partial(write_matched, pages=page_inputs, ads=ad_inputs)
        run = _run(
            keywords, "match", write, seed, [of_site, content, relevance, ranking], vars(page_files) | vars(ad_files)
        )
    notes = list(map(keywords.reworded, run.manifest["notes"]))
    return Matched(run.table("assignments"), run.table("unassigned"), notes, run)


def classify(
    pages: Table,
    *,
    taxonomy: Table | None = None,
    labels: Table | None = None,
    language: str = ContentSettings.language,
    embedding: str = ContentSettings.embedding,
    classifier: Literal["default", "paper"] = ContentSettings.classifier,
    site: str | Sequence[str] = (),
    page_parameters: Sequence[str] = (),
    out: str | os.PathLike[str] | None = None,
    keep: int = OutputSettings.keep,
    force: bool = OutputSettings.force,
    seed: int = 0,
    **unknown: Any,
) -> pd.DataFrame:
    """Put pages into categories, as `admatch classify` does. A table is a pandas frame or a file's path.

    Parameters
    ----------
    pages
        `url`, `title` and `text`.
    taxonomy, labels
        Your own categories, and examples of categories.
    language, embedding, classifier
        How text is read and classified.
    site, page_parameters
        The site's hosts, and the parts of addresses that select a page though they usually do not.
    out, keep, force
        A local folder to publish the run in, how many runs it keeps, and whether a far smaller run may replace one.
    seed
        Fixes all randomness.
    unknown
        Any other keyword is an `InputError` that names the nearest option.

    Returns
    -------
    pandas.DataFrame
        The `page_categories` table, with any notes in `attrs["notes"]`.
    """
    options = _given(classify, locals())
    kinds = PageFiles, SiteSettings, ContentSettings
    keywords = Keywords([*kinds, OutputSettings], options)
    if "timezone" in keywords:
        raise InputError("timezone= has no bearing on categories. Leave it out.")
    with keywords.rewording_errors():
        page_files, of_site, content = _settings(keywords, kinds)
        inputs = load_pages(keywords.files, page_files, of_site, content)
        run = _run(
            keywords,
            "classify",
            partial(write_classified, pages=inputs),
            seed,
            [inputs.site, content],
            vars(page_files),
        )
    categories = run.table("page_categories")
    categories.attrs["notes"] = list(map(keywords.reworded, run.manifest["notes"]))
    return categories


def _given(function: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """The options that the caller set."""
    parameters = inspect.signature(function).parameters
    changed = {name: arguments[name] for name in parameters if arguments[name] is not parameters[name].default}
    return {name: value for name, value in changed.items() if name not in ("seed", "unknown")} | arguments["unknown"]


def _settings(keywords: Keywords, kinds: Sequence[Any]) -> list[Any]:
    with Mistakes() as mistakes:
        for name in ("keep", "force"):
            if name in keywords and "out" not in keywords:
                mistakes.add(f"{name}= is for a run folder. Name one with out=.")
        return [mistakes.attempt(keywords.settings, kind) for kind in kinds]


def _run(
    keywords: Keywords,
    command: str,
    write: Callable[..., Iterable[Counts]],
    seed: int,
    settings: Sequence[Any],
    inputs: dict[str, Any],
) -> StoredRun:
    """The run that `write` makes: published in `out`, or else in memory."""
    output = keywords.settings(OutputSettings, out=keywords.files.add_folder("memory://run"))
    if "out" in keywords and "://" in output.out:
        raise InputError(f"--out {output.out}: name a local folder. The command writes to s3:// and gs://.")
    if not isinstance(seed, Integral):
        raise InputError(f"seed={seed!r}: give a whole number.")
    seed = int(seed)
    description = describe_run(command, seed, settings, inputs, output.out)

    def finished(pending: PendingRun) -> tuple[StoredRun, list[str]]:
        return finish_run(pending, Counts.merge(write(pending, seed=seed)), description)

    if "out" not in keywords:
        return finished(PendingRun.begin(keywords.files, output))[0]
    with sole_writer(output.out):
        clear_abandoned_runs(output.out)
        pending = PendingRun.begin(keywords.files, output)
        try:
            pending.commit(*finished(pending))
        finally:
            pending.discard()
        return open_run(output.out)
