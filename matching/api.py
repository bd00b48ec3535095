"""`admatch match` and `admatch classify` for pandas frames, with no pipeline."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd

from matching.content.settings import ContentSettings
from matching.errors import InputError, Mistakes
from matching.keywords import Keywords
from matching.logs.settings import SiteSettings
from matching.publishing import finish_run
from matching.ranking.relevance_settings import RelevanceSettings
from matching.ranking.settings import AdFiles, PageFiles, RankingSettings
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


def match(pages: Table, ads: Table, *, seed: int = 0, **options: Any) -> Matched:
    """The best ads for each page. `options` are those of `admatch match`, as in `top_k=5` or `ctr=frame`."""
    kinds = PageFiles, AdFiles, SiteSettings, ContentSettings, RelevanceSettings, RankingSettings
    keywords = Keywords([*kinds, OutputSettings], {"pages": pages, "ads": ads, **options})
    with keywords.rewording_errors():
        page_files, ad_files, site, content, relevance, ranking = _settings(keywords, kinds)
        with Mistakes() as mistakes:
            page_inputs = mistakes.attempt(load_pages, keywords.files, page_files, site, content)
            site = page_inputs.site if page_inputs else site
            ad_inputs = mistakes.attempt(load_ads, keywords.files, ad_files, site, relevance, ranking)
        write = partial(write_matched, pages=page_inputs, ads=ad_inputs)
        run = _run(
            keywords, "match", write, seed, [site, content, relevance, ranking], vars(page_files) | vars(ad_files)
        )
    notes = list(map(keywords.reworded, run.manifest["notes"]))
    return Matched(run.table("assignments"), run.table("unassigned"), notes, run)


def classify(pages: Table, *, seed: int = 0, **options: Any) -> pd.DataFrame:
    """The `page_categories` table, with any notes in `attrs["notes"]`. `options` are those of `admatch classify`."""
    kinds = PageFiles, SiteSettings, ContentSettings
    keywords = Keywords([*kinds, OutputSettings], {"pages": pages, **options})
    if "timezone" in keywords:
        raise InputError("timezone= has no bearing on categories. Leave it out.")
    with keywords.rewording_errors():
        page_files, site, content = _settings(keywords, kinds)
        inputs = load_pages(keywords.files, page_files, site, content)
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
