"""An Excel workbook with a sheet for each table."""

import io
from typing import Any

import polars as pl

from matching.errors import InputError
from matching.publish.exports.source import Source

MAX_ROWS = 1_048_576  # Excel's, with the header
_WIDEST = 50


def workbook(source: Source) -> bytes:
    from xlsxwriter import Workbook

    for name, table in source.tables.items():
        if table.height >= MAX_ROWS:
            raise InputError(
                f"The table {name} has {table.height:,} rows, and a sheet in Excel holds {MAX_ROWS - 1:,}. "
                "Export it as csv or sqlite."
            )
    content = io.BytesIO()
    with Workbook(content, {"constant_memory": True, "default_date_format": "yyyy-mm-dd", "use_zip64": True}) as book:
        for name, table in source.tables.items():
            _add_sheet(book, name, table)
    return content.getvalue()


def _add_sheet(book: Any, name: str, table: pl.DataFrame) -> None:
    sheet = book.add_worksheet(name)
    # Excel's own, unseen apostrophe: the cell stays text even after it has been edited.
    as_text = book.add_format({"quote_prefix": True})

    def write_text(row: int, column: int, text: str) -> None:
        if text.startswith("<r>"):  # XlsxWriter would take the whole for XML of its own
            sheet.write_rich_string(row, column, text[0], text[1], text[2:], as_text)
        else:
            sheet.write_string(row, column, text, as_text)

    longest = table.head(1000).select(pl.all().cast(pl.String).str.len_chars().max().fill_null(0)).row(0)
    for column, (header, kind) in enumerate(table.schema.items()):
        width = max(len(header) + 2, 10 if kind.is_float() else longest[column])
        sheet.set_column(column, column, min(width + 2, _WIDEST))
    sheet.write_row(0, 0, table.columns, book.add_format({"bold": True}))
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, table.height, table.width - 1)
    writers = [
        write_text if kind == pl.String else sheet.write_number if kind.is_numeric() else sheet.write
        for kind in table.dtypes
    ]
    for row, values in enumerate(table.iter_rows(), 1):
        for column, value in enumerate(values):
            if value is not None:
                writers[column](row, column, value)
