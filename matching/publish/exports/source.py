"""The tables of a run that may be exported. Every format reads them here, so none can speak of a barred page."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from matching.errors import InputError
from matching.publish.assignments_csv import readable_assignments
from matching.storage.runs import StoredRun

_BARS = ("blocklist", "brand_safety", "too_few_users")
_LEAST_PROBABILITY = 0.5  # a category is stated to others only if it is at least as likely as not
_AD_COLUMNS = ("ad_id", "title", "description", "url", "advertiser", "size", "start", "end", "max_impressions")


@dataclass(frozen=True)
class Source:
    run: StoredRun
    table: str
    """The one that was asked for, where a format holds only one."""
    extension: str

    def __post_init__(self) -> None:
        if not self.run.has("assignments"):
            raise InputError(
                f"{self.run.folder} was made by `admatch {self.run.manifest['command']}`, and assigns no ads. "
                "Export a folder of `admatch run` or `admatch match`."
            )

    @property
    def chosen(self) -> pl.DataFrame:
        if self.table not in self.tables:
            raise InputError(f"--table {self.table}: this run has only {', '.join(self.tables)}.")
        return self.tables[self.table]

    @cached_property
    def tables(self) -> dict[str, pl.DataFrame]:
        """Those that the run has, each in a fixed order."""
        run, tables = self.run, {"assignments": readable_assignments(self.run)}
        if run.has("segment_assignments"):
            ranked = self._allowed(run.frame("segment_assignments"))
            tables["segment_assignments"] = ranked.sort("segment", "page", "rank")
        if run.has("allocations"):
            tables["allocations"] = self._allowed(run.frame("allocations")).sort("page", -pl.col("share"), "ad_id")
        used = pl.concat(table["ad_id"] for table in tables.values()).unique().implode()
        if run.has("segments"):
            tables["segments"] = run.frame("segments", ["segment", "label", "users"]).sort("segment")
        ads = run.frame("ads", _AD_COLUMNS).filter(pl.col("ad_id").is_in(used)).sort("ad_id")
        return tables | {"ads": ads.with_columns(pl.col("size").list.join(", ").replace("", None))}

    @cached_property
    def categories(self) -> pl.DataFrame:
        """(page, category, iab_id, segtax), the broadest first. A category is as likely as all below it together."""
        found = self._allowed(self.run.frame("page_categories", ["page", "category", "probability"]))
        # A page that no ad could be matched to for lack of text has no more than a guess.
        found = found.join(self._unassigned("too_little_text"), on="page", how="anti")
        names = pl.col("category").str.split(" > ")
        lineages = found.with_columns(depth=pl.int_ranges(1, names.list.len() + 1)).explode("depth")
        return (
            lineages.group_by("page", category=names.list.head(pl.col("depth")).list.join(" > "))
            .agg(pl.col("probability").sum().round(6))
            .filter(pl.col("probability") >= _LEAST_PROBABILITY)
            .join(self.run.frame("taxonomy", ["category", "iab_id", "segtax"]), on="category", how="left")
            .drop("probability")
            .sort("page", "category")
        )

    def _allowed(self, table: pl.DataFrame) -> pl.DataFrame:
        return table.join(self._unassigned(*_BARS), on="page", how="anti")

    def _unassigned(self, *reasons: str) -> pl.DataFrame:
        return self.run.frame("unassigned", ["page", "reason"]).filter(pl.col("reason").is_in(reasons))
