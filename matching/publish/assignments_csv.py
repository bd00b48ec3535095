"""`assignments.csv`: the run's answer, for people with a spreadsheet."""

import io

import polars as pl
import polars.selectors as cs

from matching.storage.runs import StoredRun
from matching.storage.table_writer import without_formulas

NAME = "assignments.csv"
_LEADING = ("page", "page_title", "rank", "ad_id", "ad_title")


def readable_assignments(run: StoredRun) -> pl.DataFrame:
    """The assignments by page and rank, with the titles of pages and ads."""
    pages = run.frame("pages", ["page", "title"]).rename({"title": "page_title"})
    ads = run.frame("ads", ["ad_id", "title", "description"]).select(
        "ad_id", ad_title=pl.coalesce(pl.col("title").replace("", None), "description")
    )
    titled = run.frame("assignments").join(pages, on="page").join(ads, on="ad_id")
    return titled.select(*_LEADING, pl.exclude(*_LEADING, "url"), "url").sort("page", "rank")


def assignments_csv(run: StoredRun) -> bytes:
    return spreadsheet_csv(readable_assignments(run))


def spreadsheet_csv(table: pl.DataFrame) -> bytes:
    table = table.with_columns(cs.float().round_sig_figs(6), cs.string().replace("", None))
    content = io.BytesIO()
    # Without the byte order mark, Excel reads UTF-8 as the local code page. Where it splits on semicolons, only quotes
    # keep `a;=b` in one cell.
    without_formulas(table).write_csv(content, include_bom=True, float_scientific=False, quote_style="non_numeric")
    return content.getvalue()
