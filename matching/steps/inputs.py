"""The small inputs of a run, read and checked before any work. All mistakes in them are reported together."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import polars as pl

from matching.content.settings import ContentSettings
from matching.content.taxonomy import Taxonomy, read_taxonomy
from matching.ctr.back_off import read_ctr
from matching.errors import InputError, Mistakes
from matching.logs.settings import SiteSettings, ViewSettings
from matching.ranking.bids import check_comparable
from matching.ranking.blocklist import read_blocklist
from matching.ranking.eligibility import check_accepted_risks
from matching.ranking.exclusions import today
from matching.ranking.inputs import AdInputs
from matching.ranking.overrides import Overrides, read_overrides
from matching.ranking.patterns import PagePatterns
from matching.ranking.settings import AdFiles, PageFiles, RankingSettings, RelevanceSettings
from matching.sources.ads import as_catalogued, column_notes, read_ads
from matching.sources.labels import read_labels
from matching.sources.page_files import PageSource, find_page_parameters, plan_pages
from matching.storage.files import FileSystem
from matching.tables.columns import suggestion

if TYPE_CHECKING:
    pass


@dataclass(frozen=True, eq=False)
class PageInputs:
    """What it takes to read and classify pages."""

    sources: list[PageSource]
    taxonomy: Taxonomy | None
    labels: pl.DataFrame | None
    site: SiteSettings
    """With the `page_parameters` that the pages show, by which all other inputs must be read too."""
    settings: ContentSettings

    @property
    def sites(self) -> tuple[str, ...]:
        return self.site.sites

    @property
    def size(self) -> int:
        """Roughly how many bytes of text the pages' files hold."""
        return sum(source.size for source in self.sources)


def load_pages(files: FileSystem, paths: PageFiles, site: SiteSettings, settings: ContentSettings) -> PageInputs:
    with Mistakes() as mistakes:
        sources = mistakes.attempt(plan_pages, files, paths.pages)
        if found := mistakes.attempt(find_page_parameters, files, sources or (), site.sites):
            site = replace(site, page_parameters=(*site.page_parameters, *found))
        taxonomy = None if paths.taxonomy is None else mistakes.attempt(read_taxonomy, files, paths.taxonomy)
        labels = None if paths.labels is None else mistakes.attempt(read_labels, files, paths.labels, site.sites)
    return PageInputs(sources, taxonomy, labels, site, settings)


def load_ads(
    files: FileSystem,
    paths: AdFiles,
    site: SiteSettings,
    relevance: RelevanceSettings,
    settings: RankingSettings,
    views: ViewSettings | None = None,
) -> AdInputs:
    """`views` is for a run with logs."""
    clicks_in_logs = views is not None and not paths.rate_options
    clicks = ctr_model = bandit = None
    with Mistakes() as mistakes:
        ads = mistakes.attempt(read_ads, files, paths.ads)
        ctr = None if paths.ctr is None else mistakes.attempt(read_ctr, files, paths.ctr, site.sites)
        if paths.ctr_model is not None:
            from matching.ctr.pair_scoring import SavedModel

            ctr_model = mistakes.attempt(SavedModel.load, files, paths.ctr_model, views is not None)
        if paths.bandit_state is not None:
            from matching.bandits.state import read_state

            bandit = mistakes.attempt(lambda folder: read_state(folder, files).condensed(), paths.bandit_state)
        if settings.click_model not in ("auto", "none"):
            mistakes.attempt(_check_click_model, settings.click_model, paths.clicks is not None or clicks_in_logs)
        blocklist, overrides = PagePatterns(), Overrides()
        if paths.blocklist is not None:
            blocklist = mistakes.attempt(read_blocklist, files, paths.blocklist, site.sites)
        if ads is not None:
            mistakes.attempt(check_accepted_risks, ads, paths.ads)
            if paths.overrides is not None:
                overrides = mistakes.attempt(read_overrides, files, paths.overrides, ads, site.sites)
            if settings.fallback_ad is not None:
                mistakes.attempt(_check_fallback, settings.fallback_ad, ads, paths.ads)
            if paths.clicks is not None:
                from matching.ctr.click_reports import ClickFiles

                clicks = mistakes.attempt(ClickFiles.find, files, paths.clicks, ads["ad_id"])
            if not paths.rate_options and not clicks_in_logs:
                day = settings.date or today(site.timezone)
                mistakes.attempt(check_comparable, ads, day)
            if ctr is not None:
                ctr = _with_catalogued_ids(ctr, ads)
                mistakes.attempt(_check_ctr_joins, ctr, ads, paths)
    return AdInputs(
        ads=ads,
        ctr=ctr,
        blocklist=blocklist,
        overrides=overrides,
        relevance=relevance,
        settings=settings,
        timezone=site.timezone,
        sites=site.sites,
        clicks=clicks,
        ctr_model=ctr_model,
        clicks_in_logs=clicks_in_logs,
        bandit=bandit,
        notes=tuple(column_notes(files, paths.ads)),
        views=views or ViewSettings(),
    )


def _check_click_model(name: str, has_clicks: bool) -> None:
    from matching.ctr.training import check_available

    if not has_clicks:
        raise InputError(f"--click-model {name} learns from clicks. Add --clicks.")
    check_available(name, has_browsing=True)


def _check_fallback(ad_id: str, ads: pl.DataFrame, path: str) -> None:
    if ad_id not in ads["ad_id"]:
        raise InputError(
            f"--fallback-ad {ad_id}: {path} has no ad with this id. {suggestion(ad_id, ads['ad_id', 'title'])}"
        )


def _with_catalogued_ids(ctr: pl.DataFrame, ads: pl.DataFrame) -> pl.DataFrame:
    """Two spellings of one id stay apart, since they would give one pair two rates."""
    meant = ctr.select("ad_id", meant=as_catalogued(ctr["ad_id"], ads["ad_id"]))
    ids = meant.select(ad_id=pl.when(pl.col("ad_id").n_unique().over("meant") == 1).then("meant").otherwise("ad_id"))
    return ctr.with_columns(ids["ad_id"])


def _check_ctr_joins(ctr: pl.DataFrame, ads: pl.DataFrame, paths: AdFiles) -> None:
    if not ctr["ad_id"].is_in(ads["ad_id"].implode()).any():
        raise InputError(
            f"{paths.ctr}: none of its ads is in {paths.ads}. Its ids look like {ctr['ad_id'][0]!r}, and the ads' like "
            f"{ads['ad_id'][0]!r}. Use the same ids in both files."
        )
