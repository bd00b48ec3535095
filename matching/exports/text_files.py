"""Tables as CSV and JSON Lines, and JSON as every format writes it."""

import codecs
import io
import json
from collections.abc import Iterable
from functools import partial
from typing import Any

import polars as pl
import polars.selectors as cs

from matching.tables.writer import without_formulas

_ROWS_AT_ONCE = 5_000


def spreadsheet_csv(batches: Iterable[pl.DataFrame]) -> bytes:
    content = io.BytesIO()
    content.write(codecs.BOM_UTF8)  # without it, Excel reads UTF-8 as the local code page
    # Where a spreadsheet splits on semicolons, only quotes keep `a;=b` in one cell.
    write = partial(
        pl.DataFrame.write_csv,
        file=content,
        float_scientific=False,
        quote_style="non_numeric",
        datetime_format="%Y-%m-%d %H:%M:%S",
    )
    for place, batch in enumerate(batches):
        batch = batch.with_columns(cs.list().cast(pl.List(pl.String)).list.join(", "))
        write(batch.clear(), include_header=not place)
        for rows in batch.iter_slices(_ROWS_AT_ONCE):
            rounded = rows.with_columns(cs.float().round_sig_figs(6), cs.string().replace("", None))
            write(without_formulas(rounded), include_header=False)
    return content.getvalue()


def json_lines(table: pl.DataFrame) -> bytes:
    content = io.BytesIO()
    table.write_ndjson(content)
    return content.getvalue()


def as_json(value: Any) -> bytes:
    """With `<` escaped, so that a template may put it inside a script element."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str).replace("<", r"\u003c").encode()
