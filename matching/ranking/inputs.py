"""What a ranker is made from, once it is read and checked."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import polars as pl

from matching.logs.settings import ViewSettings
from matching.ranking.exclusions import PageRules
from matching.ranking.overrides import Overrides
from matching.ranking.patterns import PagePatterns
from matching.ranking.settings import RankingSettings, RelevanceSettings

if TYPE_CHECKING:
    from matching.bandits.state import State
    from matching.ctr.click_reports import ClickFiles
    from matching.ctr.pair_scoring import SavedModel


@dataclass(frozen=True, eq=False)
class AdInputs:
    """What it takes to rank ads on classified pages."""

    ads: pl.DataFrame
    ctr: pl.DataFrame | None
    blocklist: PagePatterns
    relevance: RelevanceSettings
    settings: RankingSettings
    timezone: str | None
    sites: tuple[str, ...] = ()
    clicks: "ClickFiles | None" = None
    ctr_model: "SavedModel | None" = None
    clicks_in_logs: bool = False
    """The rates are to come from the ad events in the logs, should they have any."""
    bandit: "State | None" = None
    notes: tuple[str, ...] = ()
    views: ViewSettings = field(default_factory=ViewSettings)
    overrides: Overrides = field(default_factory=Overrides)

    @property
    def page_rules(self) -> PageRules:
        return PageRules(self.settings, self.blocklist, self.overrides, self.sites)

    @property
    def learns_rates(self) -> bool:
        return self.clicks is not None or self.ctr_model is not None or self.clicks_in_logs
