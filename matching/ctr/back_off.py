"""The back-off that gives every pair a click rate, and the rates of a `--ctr` file, which take it as counts do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import polars as pl

from matching.content.taxonomy import Taxonomy
from matching.errors import InputError
from matching.sources.fields import AD_ID, CATEGORY, PAGE_URL, category_path
from matching.storage.files import FileSystem
from matching.tables.cells import cells_of
from matching.tables.columns import match_header
from matching.tables.reader import Column, conform, read_cells, table_files
from matching.urls import page_keys

_RATE = ("ctr", "predicted ctr", "click rate", "click through rate", "p click", "click probability", "probability")
COLUMNS = (
    Column("ad_id", synonyms=AD_ID, required=True),
    Column("pctr", "number", (*_RATE, "prediction"), required=True),
    Column("page", synonyms=("url", *(name for name in PAGE_URL if name != "page"))),
    Column("category", synonyms=(*CATEGORY, "page category")),
    Column("segment", synonyms=("segment id", "user segment")),
)
_PLAUSIBLE_RATE = 0.15  # display ads are mostly clicked less than once in a hundred times
_KEY = ("ad_id", "page", "category", "segment")
# A sum of whole numbers is the same in any order.
_MEAN = ((pl.col("pctr") * 1e15).round().cast(pl.Int128).sum().cast(pl.Float64) / pl.len() / 1e15).round(15)


def read_ctr(files: FileSystem, path: str, sites: Sequence[str] = ()) -> pl.DataFrame:
    """Sorted (ad_id, page, category, segment, pctr, rows). Rows for the same thing are counted and averaged."""
    parts = {part: read_cells(files, part, COLUMNS) for part in table_files(files, path)}
    table = pl.concat(conform(cells, COLUMNS, part) for part, cells in parts.items())
    if table.is_empty():
        raise InputError(f"{path}: there are no rates below the header.")
    cells_of(table, "ad_id", path).refuse(table["ad_id"].is_null(), "needs an ad's id. Add it, or delete the row.")
    rates = cells_of(table, "pctr", path)
    rates.refuse(table["pctr"].is_null(), "needs a rate. Add it, or delete the row.")
    rates.refuse(~table["pctr"].is_between(0, 1), "is not a rate from 0 to 1. Write 0.025, or 2.5%.")
    if not any(_states_its_unit(cells, part) for part, cells in parts.items()):
        _check_plausible(table["pctr"], path)
    keyed = table.with_columns(
        page=page_keys(table["page"], sites),
        category=pl.when(pl.col("page").is_null()).then(category_path(pl.col("category"))),
    )
    return keyed.group_by(_KEY).agg(_MEAN, rows=pl.len()).sort(_KEY)


def _states_its_unit(cells: pl.DataFrame, source: str) -> bool:
    """By a percent sign, by the word probability, or by the columns that `admatch ctr predict` writes."""
    rates = cells[match_header(cells.columns, COLUMNS, source)["pctr"]]
    has_signs = rates.dtype == pl.String and rates.str.contains("%", literal=True).any()
    is_predicted = rates.name == "pctr" and "row" in cells
    return has_signs or is_predicted or "%" in rates.name or "probability" in rates.name.lower()


def _check_plausible(rates: pl.Series, source: str) -> None:
    """Percentages under 1 look like fractions. Zeros are the same either way, and tell nothing."""
    rates = rates.filter(rates > 0)
    if len(high := rates.filter(rates > _PLAUSIBLE_RATE)) * 2 > len(rates):
        raise InputError(
            f"{source}: most rates are over {_PLAUSIBLE_RATE}, so {high[0]:g} could mean {high[0]:g}% or "
            f"{high[0] * 100:g}%. If they are percentages, divide them by 100 or write them like {high[0]:g}%. "
            "If they are fractions, name the column `probability`."
        )


class RateSource(Protocol):
    def attach(self, pairs: pl.DataFrame) -> pl.DataFrame:
        """Pairs as `Ranker.scored` has them, in their order, with `pctr` and `ctr_source`."""


def back_off(pairs: pl.DataFrame, ladder: Sequence[tuple[str, pl.DataFrame]]) -> tuple[pl.Series, pl.Series]:
    """For each pair, the `pctr` of the first rung that has one for it, and that rung's name.

    A rung's other columns are its key, which the pairs have too. A rung with no key holds one rate for all.
    """
    found = {}
    for name, rung in ladder:
        key = rung.drop("pctr").columns
        if key:
            found[name] = pairs.select(key).join(rung, on=key, how="left", maintain_order="left")["pctr"]
        else:
            found[name] = pl.repeat(rung.item(), pairs.height, dtype=pl.Float64, eager=True)
    names = (pl.when(pl.col(name).is_not_null()).then(pl.lit(name)) for name in found)
    first = pl.DataFrame(found).select(pctr=pl.coalesce(list(found)), ctr_source=pl.coalesce(names))
    return first["pctr"], first["ctr_source"]


@dataclass(frozen=True, eq=False)
class Rates:
    """A rate for any pair: the page's, its category's (nearest first), the ad's own or its mean, or the overall."""

    by_page: pl.DataFrame
    by_category: pl.DataFrame
    by_ad: pl.DataFrame
    overall: float
    lineage: pl.DataFrame
    """(category, above, steps) for each category and each at or above it."""

    @classmethod
    def of(cls, ctr: pl.DataFrame, ad_ids: pl.Series, taxonomy: Taxonomy) -> Self:
        """From the rows of `read_ctr` that name no segment and one of these ads."""
        rows = ctr.filter(pl.col("segment").is_null(), pl.col("ad_id").is_in(ad_ids.implode()))
        paths = {name: taxonomy.resolve(name) for name in rows["category"].drop_nulls().unique()}
        path = pl.col("category").replace_strict(paths, default=None, return_dtype=pl.String)
        by_category = rows.group_by("ad_id", above=path).agg(_MEAN, pl.col("rows").sum()).drop_nulls("above")
        own = rows.filter(pl.col("page").is_null(), pl.col("category").is_null())
        means = rows.join(own, on="ad_id", how="anti").group_by("ad_id").agg(_MEAN, ctr_source=pl.lit("ad_mean"))
        by_ad = pl.concat([own.select("ad_id", "pctr", "rows", ctr_source=pl.lit("ad")), means], how="diagonal")
        lineage = [
            (path, taxonomy.paths[above], steps)
            for place, path in enumerate(taxonomy.paths)
            for steps, above in enumerate(taxonomy.lineage(place))
        ]
        return cls(
            rows.drop_nulls("page").select("page", "ad_id", "pctr", "rows"),
            by_category,
            by_ad,
            (by_ad if by_ad.height else ctr).select(_MEAN).item(),
            pl.DataFrame(lineage, {"category": pl.String, "above": pl.String, "steps": pl.Int32}, orient="row"),
        )

    def attach(self, pairs: pl.DataFrame) -> pl.DataFrame:
        """(page, category, ad_id, ...) with `pctr` and `ctr_source`."""
        nearest = (
            pairs.select("category", "ad_id")
            .unique()
            .join(self.lineage, on="category")
            .join(self.by_category, on=["above", "ad_id"])
            .group_by("category", "ad_id")
            .agg(pl.col("pctr").get(pl.col("steps").arg_min()))
        )
        ladder = [
            ("page", self.by_page.select("page", "ad_id", "pctr")),
            ("category", nearest),
            *((name, self.by_ad.filter(ctr_source=name).select("ad_id", "pctr")) for name in ("ad", "ad_mean")),
            ("overall", pl.DataFrame({"pctr": [self.overall]})),
        ]
        return pairs.with_columns(back_off(pairs, ladder))

    def rows_joined_anywhere(self) -> int:
        """How many of the file's rows name a known ad, alone or with a known category."""
        return int(self.by_ad["rows"].sum()) + int(self.by_category["rows"].sum())

    def rows_joined_on(self, pages: pl.Series) -> int:
        return int(self.by_page.filter(pl.col("page").is_in(pages.implode()))["rows"].sum())
