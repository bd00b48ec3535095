"""Scoring pairs with a CTR model: which of the run's columns it takes, and what stands in for the visit."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import Self

import numpy as np
import polars as pl

from matching.ctr.features import encode
from matching.ctr.model import CtrModel
from matching.ctr.sampling import Table
from matching.ctr.saving import load_model
from matching.ctr.smoothing import CountedRates
from matching.errors import InputError
from matching.sources.fields import AD_ID, CATEGORY, PAGE_URL
from matching.storage.files import FileSystem
from matching.tables.columns import ROW, plain_name

_OF_PAIRS = ("relevance", "sim_bow", "sim_class", "sim_meaning")
_OF_ADS = ("advertiser", "bid", "bid_type", "ad_category")
SUPPLIED = {
    "ad_id": AD_ID,
    "page": ("url", *PAGE_URL),
    "category": (*CATEGORY, "page category"),
    "segment": ("segment id", "user segment"),
    **dict.fromkeys(_OF_PAIRS + _OF_ADS, ()),
}
"""What a run knows of a pair, with other names that a model may have for it."""
USES = ("pages", "segments")
"""A rate is for a page's visitors at large, or for those of one segment."""
_HOURS = (3, 9, 15, 21)


@dataclass(frozen=True, eq=False)
class SavedModel:
    folder: str
    model: CtrModel
    supply: dict[str, str]
    """For each of the model's columns, the run's."""

    @classmethod
    def load(cls, files: FileSystem, folder: str, has_segments: bool) -> Self:
        """Refuses a model that needs what the run does not know."""
        model = load_model(files, folder)
        offered = [name for name in SUPPLIED if has_segments or name != "segment"]
        meanings = {plain_name(spelt): name for name in offered for spelt in (name, *SUPPLIED[name])}
        meanings |= {plain_name(field.column): "time" for field in model.fields if field.kind in ("hour", "weekday")}
        needed = [column for column in model.columns if column not in model.slot_columns]
        if missing := [column for column in needed if plain_name(column) not in meanings]:
            raise InputError(
                f"--ctr-model {folder}: the model needs {', '.join(map(repr, missing))}, which this run cannot supply. "
                f"It has {', '.join(offered)} and the time. Train with --ignore for the others, "
                "or give the output of `admatch ctr predict` to --ctr."
            )
        return cls(folder, model, {column: meanings[plain_name(column)] for column in needed})

    def best_known(self, column: str, spellings: Sequence[pl.Series]) -> pl.Series:
        """Of several ways to fill a column, that with the most names which the model has seen. None is a mistake."""
        fields = tuple(field for field in self.model.fields if field.column == column and field.kind == "category")
        known = [
            names.count() - encode(Table(names.to_frame(column)), fields).unseen().get(column, 0) for names in spellings
        ]
        if spellings[0].count() and not any(known):
            raise InputError(
                f"--ctr-model {self.folder}: the model knows no {column!r} of this run, such as {spellings[0][-1]!r}. "
                "Train it on a table that spells them as the run's files do."
            )
        return spellings[int(np.argmax(known))]


@dataclass(frozen=True, eq=False)
class ModelRates:
    model: CtrModel
    supply: dict[str, str]
    """For each of the model's columns, the run's. One that the run does not have is left empty."""
    ads: pl.DataFrame
    """ad_id, with the columns that a model may take of an ad."""
    visits: pl.DataFrame
    """(time, segment, weight). A pair's rate is its mean over these."""

    @classmethod
    def of_saved(
        cls, saved: SavedModel, pages: pl.DataFrame, ads: pl.DataFrame, segments: pl.DataFrame, day: date
    ) -> Self:
        """`pages` has page and url, and `segments` has segment and users."""
        supply = dict(saved.supply)
        for column, own in saved.supply.items():
            if own in ("page", "ad_id"):
                # The model may have seen whole addresses, or their keys.
                spellings = (pages["page"], pages["url"]) if own == "page" else (ads["ad_id"],)
                supply[column] = saved.best_known(column, spellings).name
        visits = pl.DataFrame({"weight": [1.0]})
        if "segment" in supply.values() and segments.height:
            visits = segments.select("segment", weight=pl.col("users").cast(pl.Float64)).sort("segment")
        if "time" in supply.values():
            hours = pl.DataFrame({"time": [datetime.combine(day, time(hour)) for hour in _HOURS]})
            visits = visits.join(hours, how="cross", maintain_order="left_right")
        return cls(saved.model, supply, ads, visits)

    def attach(self, pairs: pl.DataFrame) -> pl.DataFrame:
        """Scored pairs with `pctr` and `ctr_source`. Their own `segment`, if they have one, replaces the visits'."""
        known = pairs.drop(_OF_ADS, strict=False).join(self.ads, on="ad_id", how="left", maintain_order="left")
        visits = self.visits
        if "segment" in pairs.columns and "segment" in visits.columns:
            visits = visits.drop("segment").with_columns(weight=1.0).unique(maintain_order=True)
        total = np.zeros(pairs.height)
        for visit in visits.iter_rows(named=True) if pairs.height else ():
            weight = visit.pop("weight")
            rows = known.with_columns(pl.lit(value).alias(name) for name, value in visit.items())
            empty = pl.repeat(None, rows.height, dtype=pl.String, eager=True)
            columns = {column: rows.get_column(own, default=empty) for column, own in self.supply.items()}
            columns = {
                name: own for name, own in columns.items() if own is not empty or name not in self.model.slot_columns
            }
            total += weight * self.model.predict(
                pl.DataFrame({**columns, ROW: pl.int_range(rows.height, eager=True)}), "the run's pairs"
            )
        return pairs.with_columns(pctr=total / visits["weight"].to_numpy().sum(), ctr_source=pl.lit("model"))


@dataclass(frozen=True, eq=False)
class LearntRates:
    counted: CountedRates | None
    models: dict[str, ModelRates]
    """For each of the `USES` that a model serves. The counts serve the others."""

    def attach(self, pairs: pl.DataFrame) -> pl.DataFrame:
        rates = self.models.get("segments" if "segment" in pairs.columns else "pages", self.counted)
        assert rates is not None
        return rates.attach(pairs)
