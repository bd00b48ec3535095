"""`assignments.csv`: the run's answer, for people with a spreadsheet."""

import codecs
import io
import math
from collections.abc import Iterable, Iterator
from functools import partial

import polars as pl
import polars.selectors as cs

from matching.serving.tables import rows_where
from matching.storage.runs import StoredRun
from matching.tables.writer import without_formulas

NAME = "assignments.csv"
_LEADING = ("page", "page_title", "rank", "ad_id", "ad_title")
_LEAST_BATCH, _MOST_BATCHES = 10_000, 10  # pages; each batch reads the table's files again
_ROWS_AT_ONCE = 5_000


def readable_assignments(run: StoredRun) -> Iterator[pl.DataFrame]:
    """The assignments by page and rank, with the titles of pages and ads, in one or more batches."""
    pages = run.frame("pages", ["page", "title"]).rename({"title": "page_title"}).sort("page")
    ads = run.frame("ads", ["ad_id", "title", "description"]).select(
        "ad_id", ad_title=pl.coalesce(pl.col("title").replace("", None), "description")
    )
    for batch in pages.iter_slices(max(_LEAST_BATCH, math.ceil(pages.height / _MOST_BATCHES))):
        in_batch = pl.col("page").is_between(pl.lit(batch["page"][0]), pl.lit(batch["page"][-1]))
        titled = rows_where(run, "assignments", in_batch).join(batch, on="page").join(ads, on="ad_id")
        yield titled.select(*_LEADING, pl.exclude(*_LEADING, "url"), "url").sort("page", "rank")


def assignments_csv(run: StoredRun) -> bytes:
    return spreadsheet_csv(readable_assignments(run))


def spreadsheet_csv(batches: Iterable[pl.DataFrame]) -> bytes:
    content = io.BytesIO()
    content.write(codecs.BOM_UTF8)  # without it, Excel reads UTF-8 as the local code page
    # Where a spreadsheet splits on semicolons, only quotes keep `a;=b` in one cell.
    write = partial(pl.DataFrame.write_csv, file=content, float_scientific=False, quote_style="non_numeric")
    for place, batch in enumerate(batches):
        write(batch.clear(), include_header=not place)
        for rows in batch.iter_slices(_ROWS_AT_ONCE):
            rounded = rows.with_columns(cs.float().round_sig_figs(6), cs.string().replace("", None))
            write(without_formulas(rounded), include_header=False)
    return content.getvalue()
