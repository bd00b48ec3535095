"""An Excel workbook with a sheet for each table.

XlsxWriter makes the workbook with its headers and styles. It takes 3 µs a cell, so the rows are spelt here, a column at
a time, and put into its sheets. Their XML is that of ECMA-376, part 1, 18.3.1.
"""

import io
import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile

import polars as pl
from xlsxwriter import Workbook
from xlsxwriter.utility import xl_col_to_name, xl_range

from matching.errors import InputError
from matching.exports.tables import ExportTables

MAX_ROWS = 1_048_576  # Excel's, with the header
_LONGEST_CELL = 32_767  # Excel's
_DAY_OF_1970 = 25_569
_WIDEST = 50
_ROWS_AT_ONCE = 10_000
_LARGE_TABLE = 1 << 28  # bytes, beyond which a sheet's XML may outgrow a plain zip file
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"} | {
    chr(code): f"_x{code:04X}_" for code in (*range(32), 0xFFFE, 0xFFFF) if chr(code) not in "\t\n"
}


class _Styles(NamedTuple):
    """XlsxWriter's formats. Each has its number once the workbook is closed."""

    header: Any
    text: Any
    date: Any


def workbook(source: ExportTables) -> bytes:
    for name, table in source.tables.items():
        if table.height >= MAX_ROWS:
            raise InputError(
                f"The table {name} has {table.height:,} rows, and a sheet in Excel holds {MAX_ROWS - 1:,}. "
                "Export it as csv or sqlite."
            )
    blank, filled = io.BytesIO(), io.BytesIO()
    with Workbook(blank, {"in_memory": True}) as book:
        # The prefix is Excel's own, unseen apostrophe: the cell stays text even after it has been edited.
        styles = _Styles(*map(book.add_format, [{"bold": True}, {"quote_prefix": True}, {"num_format": "yyyy-mm-dd"}]))
        for name, table in source.tables.items():
            _lay_out(book.add_worksheet(name), table, styles)
    sheets = {f"xl/worksheets/sheet{number}.xml": table for number, table in enumerate(source.tables.values(), 1)}
    with ZipFile(blank) as parts, ZipFile(filled, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name in parts.namelist():
            if name not in sheets:
                archive.writestr(name, parts.read(name))
                continue
            with archive.open(name, "w", force_zip64=sheets[name].estimated_size() > _LARGE_TABLE) as sheet:
                sheet.writelines(text.encode() for text in _with_rows(parts.read(name).decode(), sheets[name], styles))
    return filled.getvalue()


def _lay_out(sheet: Any, table: pl.DataFrame, styles: _Styles) -> None:
    longest = table.head(1000).select(pl.all().cast(pl.String).str.len_chars().max().fill_null(0)).row(0)
    for column, (header, kind) in enumerate(table.schema.items()):
        width = max(len(header) + 2, 10 if kind.is_float() else longest[column])
        style = styles.text if kind == pl.String else styles.date if kind == pl.Date else None
        sheet.set_column(column, column, min(width + 2, _WIDEST), style)
    sheet.write_row(0, 0, table.columns, styles.header)
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, table.height, table.width - 1)


def _with_rows(sheet: str, table: pl.DataFrame, styles: _Styles) -> Iterator[str]:
    """The XML of a sheet that has only its header, in pieces, with the table's rows put in."""
    start, end_tag, rest = sheet.partition("</sheetData>")
    yield re.sub('(?<=<dimension ref=")[^"]+', xl_range(0, 0, table.height, table.width - 1), start)
    cells = (
        pl.concat_str(pl.lit(f'<c r="{xl_col_to_name(column)}'), "_row", pl.lit('"'), _cell(pl.col(name), kind, styles))
        for column, (name, kind) in enumerate(table.schema.items())
    )
    row = pl.concat_str(pl.lit('<row r="'), "_row", pl.lit('">'), *cells, pl.lit("</row>"), ignore_nulls=True)
    for rows in table.with_row_index("_row", 2).iter_slices(_ROWS_AT_ONCE):
        yield rows.cast({"_row": pl.String}).select(row.str.join()).item()
    yield end_tag + rest


def _cell(value: pl.Expr, kind: pl.DataType, styles: _Styles) -> pl.Expr:
    """A cell's XML after its address, or null if it is empty."""
    if kind == pl.Boolean:
        return pl.format(' t="b"><v>{}</v></c>', value.cast(pl.UInt8))
    if kind == pl.Date:
        return pl.format(f' s="{styles.date.xf_index}"><v>{{}}</v></c>', value.cast(pl.Int32) + _DAY_OF_1970)
    if kind.is_numeric():
        return pl.format("><v>{}</v></c>", pl.when(value.is_finite()).then(value))
    # Text that looks like an escape must be escaped itself.
    text = value.cast(pl.String).str.head(_LONGEST_CELL).str.replace_all("_x[0-9A-Fa-f]{4}", "_x005F$0")
    inline = f' s="{styles.text.xf_index}" t="inlineStr"><is><t xml:space="preserve">{{}}</t></is></c>'
    return pl.format(inline, text.str.replace_many(_ESCAPES))
