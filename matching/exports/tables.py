"""The tables of a run that may be exported. Every format reads them here, so none names a private page."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import polars as pl

from matching.errors import InputError
from matching.exports.any_table import shareable_table
from matching.exports.text_files import spreadsheet_csv
from matching.ranking.exclusions import PAGE_EXCLUSIONS, PageRules
from matching.ranking.offers import IS_PACED
from matching.ranking.stored import load_page_rules, page_standings
from matching.serving.tables import labels_hiding, rows_where, served_shares
from matching.serving.wording import breakdown, counted
from matching.storage.runs import StoredRun

ASSIGNMENTS_CSV = "assignments.csv"
_LEADING = ("page", "page_title", "rank", "ad_id", "ad_title")
_LEAST_BATCH, _MOST_BATCHES = 50_000, 10  # pages; each batch reads the table's files again
_LEAST_PROBABILITY = 0.5  # a category is stated to others only if it is at least as likely as not
_AD_COLUMNS = (
    *("ad_id", "title", "description", "url", "advertiser", "size", "start", "end", "max_impressions"),
    *("^image$", "impression_goal", "priority"),
)
SERVING_TABLES = ("assignments", "segment_assignments", "allocations", "segments", "ads")
"""Those that an ad server needs. The formats that hold several tables hold these."""


def readable_assignments(run: StoredRun) -> Iterator[pl.DataFrame]:
    """The assignments by page and rank, with the titles of pages and ads, in one or more batches."""
    assigned = run.frame("assignments", ["page"])["page"].unique()
    # One batch must come even if no page has an ad.
    is_wanted = pl.col("page").is_in(assigned.implode()) | (pl.int_range(pl.len()) == 0)
    pages = rows_where(run, "pages", is_wanted, ["page", "title"]).rename({"title": "page_title"}).sort("page")
    ads = run.frame("ads", ["ad_id", "title", "description"]).select(
        "ad_id", ad_title=pl.coalesce(pl.col("title").replace("", None), "description")
    )
    for batch in pages.iter_slices(max(_LEAST_BATCH, math.ceil(pages.height / _MOST_BATCHES))):
        in_batch = pl.col("page").is_between(pl.lit(batch["page"][0]), pl.lit(batch["page"][-1]))
        titled = rows_where(run, "assignments", in_batch).join(batch, on="page").join(ads, on="ad_id")
        yield titled.select(*_LEADING, pl.exclude(*_LEADING, "url"), "url").sort("page", "rank")


def assignments_csv(run: StoredRun) -> bytes:
    """The run's answer, for people with a spreadsheet."""
    return spreadsheet_csv(readable_assignments(run))


class Contents(NamedTuple):
    """What one export holds."""

    rows: str
    pages: pl.Series | None
    """None for a table that is not about pages."""
    lacking: str | None = None
    """Why a page that is not excluded is missing, if not for want of an ad."""
    private_rows: int = 0


@dataclass(frozen=True)
class ExportTables:
    run: StoredRun
    table: str
    """The one that was asked for, where a format holds only one."""
    extension: str
    advertiser: str | None = None

    def __post_init__(self) -> None:
        if not self.run.has("assignments") and self.table == "assignments":
            raise InputError(
                f"{self.run.folder} was made by `admatch {self.run.manifest['command']}`, and assigns no ads. "
                "Export a folder of `admatch run` or `admatch match`, or name a --table."
            )

    @property
    def chosen(self) -> pl.DataFrame:
        return self.tables[self.table] if self._is_for_serving else self._shareable[0]

    @property
    def _is_for_serving(self) -> bool:
        return self.table in SERVING_TABLES and self.run.has("assignments") and self.run.has(self.table)

    @cached_property
    def _shareable(self) -> tuple[pl.DataFrame, int]:
        return shareable_table(self.run, self.table)

    @cached_property
    def rules(self) -> PageRules:
        return load_page_rules(self.run)

    @cached_property
    def standings(self) -> pl.DataFrame:
        return page_standings(self.run, self.rules)

    @cached_property
    def shares(self) -> pl.DataFrame:
        """`served_shares`, each page's largest first. Where format 1 planned nothing, an ad with a cap gets none."""
        capped = self.run.frame("ads", ["ad_id", "max_impressions"]).drop_nulls()["ad_id"].implode()
        is_unpaced = pl.col("ad_id").is_in(capped) & pl.col("served_as").is_in(["open", "house"])
        shares = self._allowed(served_shares(self.run)).filter(~(is_unpaced & pl.col("until").is_null()))
        return shares.sort("page", -pl.col("share"), "ad_id")

    @cached_property
    def served_ads(self) -> pl.DataFrame:
        """(page, ad_id) of the ads that each page can show: its ranking, and then the others that have a share."""
        ranked = self._servable(self.tables["assignments"].select("page", "ad_id"))
        both = pl.concat([ranked, self.shares.select("page", "ad_id")])
        return both.unique(keep="first", maintain_order=True).sort("page", maintain_order=True)

    @cached_property
    def served_to_segments(self) -> pl.DataFrame:
        """(segment, page, ad_id), likewise, of each segment's ranking."""
        schema = pl.Schema({"segment": pl.Int32, "page": pl.String, "ad_id": pl.String})
        return self._servable(self.tables.get("segment_assignments", schema.to_frame()).select(schema.names()))

    def _servable(self, ranked: pl.DataFrame) -> pl.DataFrame:
        """An ad with a goal or cap runs only where it has a share. With no logs, pacing is left to an ad server."""
        if not self.run.has("page_stats"):
            return ranked
        paced = self.run.frame("ads", ["ad_id", "impression_goal", "max_impressions"]).filter(IS_PACED)
        unplanned = ranked.join(paced, on="ad_id", how="semi").join(self.shares, on=["page", "ad_id"], how="anti")
        return ranked.join(unplanned, on=["page", "ad_id"], how="anti", nulls_equal=True, maintain_order="left")

    @cached_property
    def tables(self) -> dict[str, pl.DataFrame]:
        """Those that the run has, each in a fixed order."""
        run, tables = self.run, {"assignments": pl.concat(readable_assignments(self.run))}
        if run.has("segment_assignments"):
            ranked = self._allowed(run.frame("segment_assignments"))
            tables["segment_assignments"] = ranked.sort("segment", "page", "rank")
        if run.has("allocations"):
            tables["allocations"] = self._allowed(run.frame("allocations")).sort("page", -pl.col("share"), "ad_id")
        used = pl.concat(table["ad_id"] for table in tables.values()).unique().implode()
        if run.has("segments"):
            segments = labels_hiding(run.frame("segments"), self._unassigned(*PAGE_EXCLUSIONS)["page"])
            tables["segments"] = segments.select("segment", "label", "users").sort("segment")
        ads = run.frame("ads").select(_AD_COLUMNS).filter(pl.col("ad_id").is_in(used)).sort("ad_id")
        return tables | {"ads": ads.with_columns(pl.col("size").list.join(", ").replace("", None))}

    @cached_property
    def categories(self) -> pl.DataFrame:
        """(page, category, iab_id, segtax), the broadest first. A category is as likely as all below it together."""
        found = self._allowed(self.run.frame("page_categories", ["page", "category", "probability"]))
        # A page that no ad could be matched to for lack of text has no more than a guess.
        found = found.join(self._unassigned("too_little_text"), on="page", how="anti")
        # Several given categories share one probability, but each is true.
        given = self.run.frame("pages", ["page", "categories"]).explode("categories")
        given = given.select("page", name=_last_name("categories"), least=_LEAST_PROBABILITY).unique()
        found = found.with_columns(name=_last_name("category")).join(given, on=["page", "name"], how="left")
        found = found.select("page", "category", probability=pl.max_horizontal("probability", "least"))
        return _likely(found, self.run.frame("taxonomy"))

    @cached_property
    def iab_categories(self) -> pl.DataFrame:
        """The `categories` that have an IAB id. A page whose own have none is classified again, without the site's."""
        known, taxonomy = self.categories.drop_nulls("iab_id"), self.run.frame("taxonomy")
        if self.run.manifest["inputs"].get("taxonomy") or taxonomy["iab_id"].null_count() in (0, taxonomy.height):
            return known
        first = self._allowed(self.run.frame("page_categories", ["page", "rank", "category"])).filter(rank=1)
        own = first.join(taxonomy.filter(pl.col("iab_id").is_null()), on="category", how="semi")
        own = own.join(known, on="page", how="anti").join(self._unassigned("too_little_text"), on="page", how="anti")
        if own.is_empty():
            return known
        from matching.exports.iab_categories import builtin_categories

        found = _likely(*builtin_categories(self.run, own["page"])).drop_nulls("iab_id")
        return pl.concat([known, found]).sort("page", "category")

    @property
    def ranked_pages(self) -> pl.Series:
        return pl.concat(table["page"] for table in self.tables.values() if "page" in table)

    def one_table_contents(self) -> Contents:
        if not self._is_for_serving:
            return Contents(f"{counted(self.chosen.height, 'row')} of {self.table}", None, None, self._shareable[1])
        lacking = None if self.table == "assignments" else f"with no row in {self.table}"
        return Contents(
            f"{counted(self.chosen.height, 'row')} of {self.table}",
            self.chosen.get_column("page", default=None),
            lacking,
        )

    def all_contents(self) -> Contents:
        rows = ", ".join(f"{counted(table.height, 'row')} of {name}" for name, table in self.tables.items())
        return Contents(rows, self.ranked_pages)

    def described(self, contents: Contents) -> list[str]:
        if contents.pages is None:
            private = f"Left out {counted(contents.private_rows, 'row')} on pages that are private or that few saw"
            return [f"Wrote {contents.rows}", *([private] if contents.private_rows else [])]
        pages = self.run.frame("pages", ["page"])
        missing = pages.filter(~pl.col("page").is_in(contents.pages.drop_nulls().implode()))
        reason = pl.col("reason")
        if contents.lacking:
            reason = (
                pl.when(reason.is_in([*PAGE_EXCLUSIONS, "too_little_text"]))
                .then(reason)
                .otherwise(pl.lit(contents.lacking))
            )
        reasons = missing.join(self.run.frame("unassigned", ["page", "reason"]), on="page", how="left")
        counts = dict(reasons.group_by(reason=reason).len().sort("reason").iter_rows())
        written = f"Wrote {pages.height - missing.height:,} of {counted(pages.height, 'page')}: {contents.rows}"
        with_ads = self.served_ads["page"].n_unique()
        if not contents.lacking and (others := pages.height - missing.height - with_ads) > 0:
            written += f". Pages with ads for everybody: {with_ads:,}; with none: {others:,}"
        return [written, f"Left out {missing.height:,} of them: {breakdown(counts)}"] if counts else [written]

    def _allowed(self, table: pl.DataFrame) -> pl.DataFrame:
        return table.join(self._unassigned(*PAGE_EXCLUSIONS), on="page", how="anti")

    def _unassigned(self, *reasons: str) -> pl.DataFrame:
        return self.run.frame("unassigned", ["page", "reason"]).filter(pl.col("reason").is_in(reasons))


def _last_name(column: str) -> pl.Expr:
    return pl.col(column).str.split(">").list.last().str.strip_chars().str.to_lowercase()


def _likely(found: pl.DataFrame, taxonomy: pl.DataFrame) -> pl.DataFrame:
    names = pl.col("category").str.split(" > ")
    lineages = found.with_columns(depth=pl.int_ranges(1, names.list.len() + 1)).explode("depth")
    return (
        lineages.group_by("page", category=names.list.head(pl.col("depth")).list.join(" > "))
        .agg(pl.col("probability").sum().round(6))
        .filter(pl.col("probability") >= _LEAST_PROBABILITY)
        .join(taxonomy.select("category", "iab_id", "segtax"), on="category", how="left")
        .drop("probability")
        .sort("page", "category")
    )
