"""A model against the smoothed counts: both learn from the earlier impressions, and are judged on the later ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from matching.ctr.click_counts import Catalogue, Totals, earlier, sample_weights
from matching.ctr.pair_scoring import ModelRates
from matching.ctr.sampling import Sample, Table
from matching.ctr.settings import DataSettings
from matching.ctr.smoothing import CountedRates, calibration

MIN_EARLIER_CLICKS, MIN_LATER_CLICKS = 400, 100
STANDARD_ERRORS = 2
"""By how much the model's log loss must be the lower."""
_OF_PAIR = ("page", "category", "ad_id", "ad_category", "advertiser", "relevance")


@dataclass(frozen=True, eq=False)
class ModelSelection:
    model: str
    catalogue: Catalogue
    ads: pl.DataFrame
    """ad_id, with the columns that a model may take of an ad."""
    totals: Totals
    browsing: pl.DataFrame | None
    """(user, page, segment), for `lookalike`."""
    seed: int

    def select(self, sample: pl.DataFrame, pairs: pl.DataFrame) -> tuple[dict[str, ModelRates], dict[str, Any]]:
        """The winners, by use and refitted on all rows, and the findings.

        `sample` is that of `sample_impressions`, with `relevance` and `segment`; `pairs` is of `all_pairs`.
        """
        sample = self.catalogue.named(sample.drop_nulls("time").sort("time", "draw"))
        sample = sample.with_columns(self.ads["advertiser"].gather(sample["ad_row"]))
        is_later = pl.col("time") >= self.totals.held_out_from
        before, later = sample.filter(~is_later), sample.filter(is_later)
        counted = CountedRates.fit(earlier(pairs), self.catalogue).as_shown(later).to_numpy()
        clicked = later["clicks"].to_numpy()
        weights = np.array(sample_weights(self.totals))[clicked]
        losses = {"counts": _losses(counted, clicked) * weights}
        winners: dict[str, ModelRates] = {}
        findings: dict[str, Any] = {"model": self.model, "held_out_impressions": round(weights.sum())}
        # Each use has its own model, which is judged on no more than it will know when it ranks. The slot is the
        # exception, for the counts too: without it, the loss would favour crediting an ad for its slot.
        of_pages = (*_OF_PAIR, "slot") if sample["slot"].count() else _OF_PAIR
        for use, known in {"pages": of_pages, "segments": (*of_pages, "segment")}.items():
            if use == "segments" and later["segment"].n_unique() < 2:
                continue
            pctr = self._train(before, known).attach(later.select(known))["pctr"].to_numpy()
            losses[use] = _losses(pctr, clicked) * weights
            gains = losses["counts"] - losses[use]
            if gains.mean() > STANDARD_ERRORS * gains.std() / np.sqrt(len(gains)):
                winners[use] = self._train(sample, known)
                if use == "pages":
                    findings["calibration"] = calibration(pctr, weights, weights * clicked)
        log_loss = {name: round(float(each.sum() / weights.sum()), 6) for name, each in losses.items()}
        findings |= {"log_loss": log_loss, "serves": list(winners)}
        if "pages" in winners:
            winners.setdefault("segments", winners["pages"])
        return winners, findings

    def _train(self, sample: pl.DataFrame, known: tuple[str, ...]) -> ModelRates:
        """Ranking knows no hour and no user. They are blank in half of the rows, so a blank comes to mean any."""
        from matching.ctr.training import train

        place, time = pl.int_range(pl.len()), pl.from_epoch("time")
        of_visit = {"hour_of_day": time.dt.hour(), "weekday": time.dt.weekday()}
        if self.browsing is not None:
            of_visit["user"] = pl.col("user")
        table = sample.select(
            *known,
            *(pl.when(place % 2 == 0).then(value).alias(name) for name, value in of_visit.items()),
            order=place,  # a row counter sets the split, and is no feature
        )
        names = tuple(name for name in table.columns if name not in ("relevance", "hour_of_day", "weekday", "order"))
        model = train(
            Sample(Table(table, "the impressions"), sample["clicks"].to_numpy() > 0, sample_weights(self.totals)),
            DataSettings("clicked", categorical=names, time="order", seed=self.seed % 2**32),
            self.model,
            browsing=None if self.browsing is None else Table(self.browsing, "the run's page views"),
        )
        return ModelRates(model, {name: name for name in model.columns}, self.ads, pl.DataFrame({"weight": [1.0]}))


def has_enough(sample: pl.DataFrame, totals: Totals) -> bool:
    """Whether both periods hold enough clicks, and enough impressions without, to select a model."""
    if totals.held_out_from is None:
        return False
    sides = sample.drop_nulls("time").group_by("clicks", later=pl.col("time") >= totals.held_out_from).len()
    needed = pl.when("later").then(MIN_LATER_CLICKS).otherwise(MIN_EARLIER_CLICKS)
    return sides.filter(pl.col("len") >= needed).height == 4


def _losses(pctr: np.ndarray, clicked: np.ndarray) -> np.ndarray:
    return -np.log(np.where(clicked, pctr, 1 - pctr).clip(1e-9))
