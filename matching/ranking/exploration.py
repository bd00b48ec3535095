"""A bandit's state in the table: its click rates, and a few places for the ads that it knows too little about."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from matching.bandits.features import PAGE, PAGE_CATEGORY
from matching.bandits.inputs import described_ads
from matching.bandits.page_rates import PageRates
from matching.bandits.state import State
from matching.ctr.back_off import RateSource
from matching.ranking.settings import RankingSettings
from matching.ranking.slots import SlotFiller

SURE_FROM_CLICKS = 25  # expected ones; they pin a rate down to about a fifth


@dataclass(frozen=True, eq=False)
class Exploration:
    learnt: PageRates
    seed: int

    def attach(self, pairs: pl.DataFrame) -> pl.DataFrame:
        """Pairs with their offline rates, which move to `offline_pctr` to make way for the bandit's."""
        return pairs.with_columns(
            offline_pctr="pctr",
            pctr=self.learnt.rates(pairs),
            ctr_source=pl.lit("bandit") if self.learnt.showings.any() else "ctr_source",
            exploring=False,
        )

    def explore(
        self, chosen: pl.DataFrame, candidates: pl.DataFrame, slots: SlotFiller, settings: RankingSettings, day: date
    ) -> pl.DataFrame:
        """`chosen`, where some full pages give their last places to uncertain `candidates`. It is best first.

        Pages and ads are drawn by a hash of the seed and the day, so every run gives other pairs a turn.
        """
        places = settings.top_k
        full = chosen.filter(pl.len().over("page_row") == places)
        pages = full.group_by("page_row", "page", maintain_order=True).agg(placed="ad_row")
        due = (settings.explore * places + self._draws(day, pages["page"])).astype(np.int64)
        pages = pages.with_columns(due=due).filter(pl.col("due") > 0)

        waiting = candidates.join(pages, "page_row", "semi").join(chosen, ["page_row", "ad_row"], "anti")
        draws = self._draws(day, waiting["page"] + " " + waiting["ad_id"])
        usual = 1 / (1 + np.exp(-self.learnt.baseline.centre))  # or an ad that nobody clicks would stay uncertain
        clicks = self.learnt.showings[waiting["ad_row"].to_numpy()] * waiting["pctr"].clip(usual).to_numpy()
        # An ad's chance is in proportion to its score and its uncertainty. A bid per view needs no click rate.
        turn = pl.lit(pl.Series(-np.log(draws) * np.sqrt(1 + clicks))) / pl.col("score")
        waiting = waiting.with_columns(turn=turn).filter(
            clicks < SURE_FROM_CLICKS, pl.col("bid_type").ne_missing("cpm")
        )
        queues = waiting.sort("turn", "ad_row").group_by("page_row").agg(queue="ad_row")

        leaving, coming = [], []
        for row, _, placed, count, queue in pages.join(queues, "page_row").iter_rows():
            for kept in range(max(places - count, 0), places):  # fewer places, if too few ads fit
                ads = placed[:kept]
                for ad in queue:
                    if len(ads) < places and slots.has_room(ad, ads):
                        ads.append(ad)
                if len(ads) == places:
                    leaving += [(row, ad) for ad in placed[kept:]]
                    coming += [(row, ad) for ad in ads[kept:]]
                    break
        pair = chosen.select("page_row", "ad_row").schema
        stay = chosen.join(pl.DataFrame(leaving, pair, orient="row"), list(pair), "anti")
        tried = candidates.join(pl.DataFrame(coming, pair, orient="row"), list(pair), "semi")
        return pl.concat([stay, tried.with_columns(exploring=True)])

    def _draws(self, day: date, names: pl.Series) -> np.ndarray:
        """Above 0 and below 1."""
        from matching.kernels.hashing import hash_text, reseeded

        return ((reseeded(hash_text(names + f" {day}"), self.seed) >> np.uint64(12)) + 0.5) / 2**52


class NoRates:
    def attach(self, pairs: pl.DataFrame) -> pl.DataFrame:
        return pairs.with_columns(pctr=pl.lit(None, pl.Float64), ctr_source=pl.lit("overall"))


def exploration_of(state: State, ads: pl.DataFrame, rates: RateSource | None, seed: int) -> Exploration:
    """The evidence is measured against this run's rates, so that what both have learnt counts once."""

    def priced(sample: pl.DataFrame) -> pl.DataFrame:
        if rates is None:
            return sample.with_columns(prior=pl.lit(None, pl.Float64))
        nowhere = pl.repeat(None, sample.height, dtype=pl.String, eager=True)
        page, category = (sample.get_column(name, default=nowhere) for name in (PAGE, PAGE_CATEGORY))
        pairs = sample.select("ad_id", page=page, url=page, category=category)
        rated = rates.attach(pairs)
        # A model may need a pair's relevance, which is not at hand, and no run has a rate for an ad that is gone.
        stands = (rated["ctr_source"] != "model") & sample["ad_id"].is_in(ads["ad_id"].implode())
        return sample.with_columns(prior=pl.coalesce(pl.when(stands).then(rated["pctr"]), "prior", rated["pctr"]))

    return Exploration(PageRates.of(state, priced, described_ads(ads), rates is not None), seed)
