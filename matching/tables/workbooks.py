"""The table in a workbook of Excel or LibreOffice."""

import logging
import re
import zipfile
from collections.abc import Sequence
from functools import cache, partial
from typing import IO, TYPE_CHECKING, NamedTuple

import polars as pl

from matching.errors import InputError
from matching.tables.cells import THOUSANDS_OR_DECIMALS
from matching.tables.columns import (
    HEADER_ROWS,
    ROW,
    Column,
    find_header,
    known_names,
    named_places,
    plain_name,
    spellings,
)

if TYPE_CHECKING:
    import fastexcel

MAX_SHEET_CELLS = 25_000_000  # more than an .xls sheet can have
_FILLED_CELL = re.compile(rb' r="([A-Z]+)(\d+)"[^<>]*>\s*<(?:\w+:)?(?:v|is|f)\b')
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


class _Sheet(NamedTuple):
    name: str
    rows_above: int
    header: Sequence[str | None]
    known: set[str]


def read_workbook(content: bytes, path: str, columns: Sequence[Column]) -> pl.DataFrame:
    """The visible sheet whose header has the most known names."""
    import fastexcel

    logging.getLogger("fastexcel.types.dtype").setLevel(logging.ERROR)  # it warns of every empty column
    try:
        book = fastexcel.read_excel(content)
        sheets = [sheet for name in book.sheet_names if (sheet := _top_of(book, name, columns))]
        return _below_header(book, _best_fit(sheets, path), path, columns)
    except fastexcel.FastExcelError as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{path}: cannot be read as a workbook ({cause}). Save one table as .xlsx or CSV, with no password."
        ) from None


def _top_of(book: "fastexcel.ExcelReader", name: str, columns: Sequence[Column]) -> _Sheet | None:
    """None for a hidden or empty sheet."""
    top = book.load_sheet(name, header_row=None, skip_rows=0, n_rows=HEADER_ROWS, dtypes="string")
    if top.visible != "visible" or not top.height:
        return None
    rows = top.to_polars().rows()
    above, _ = find_header(rows, columns)
    return _Sheet(name, above, rows[above], known_names(rows[above], spellings(columns)))


def _best_fit(sheets: list[_Sheet], path: str) -> _Sheet:
    """Two sheets with much the same header may be two halves of the table, and neither can be passed over."""
    if not sheets:
        raise InputError(f"{path}: the workbook is empty. It needs a header and rows.")
    best = max(sheets, key=lambda sheet: len(sheet.known))
    rivals = [
        repr(sheet.name)
        for sheet in sheets
        if len(sheet.known) == len(best.known) or (sheet.known < best.known and len(sheet.known) * 2 > len(best.known))
    ]
    if best.known and len(rivals) > 1:
        raise InputError(f"{path}: the sheets {' and '.join(rivals)} both fit. Keep one, or hide the others.")
    return best


def _below_header(book: "fastexcel.ExcelReader", sheet: _Sheet, path: str, columns: Sequence[Column]) -> pl.DataFrame:
    load = partial(book.load_sheet, sheet.name, header_row=None, skip_rows=sheet.rows_above + 1)
    cells, errors = load(schema_sample_rows=None).to_arrow_with_errors()
    failed: dict[int, list[int]] = {}
    for cell in errors.errors if errors else ():
        if "Error(" in cell.detail:
            row, place = cell.offset_position
            failed.setdefault(place, []).append(row)
    as_days = cache(lambda: load(dtypes="datetime").to_arrow())
    no_numbers = spellings(column for column in columns if column.kind != "number")
    table = {}
    for name, place in named_places(sheet.header, path).items():
        values = pl.Series(cells.column(place))
        if place in failed:  # a formula that failed is not an empty cell
            values = values.cast(pl.String).scatter(sorted(failed[place]), "#N/A")
        if values.dtype == pl.String and plain_name(name) not in no_numbers:
            # Beside text, the stored number 1.125 comes as text too. A further 0 shows that its point is a decimal one.
            doubtful = values.str.contains(THOUSANDS_OR_DECIMALS)
            if doubtful.any():
                is_stored = pl.Series(as_days().column(place)).is_not_null()  # a number passes for a day; no text does
                values = (values + "0").zip_with(doubtful & is_stored, values)
        table[name] = values
    return pl.DataFrame(table).with_row_index(ROW, sheet.rows_above + 2)


def check_sheet_sizes(archive: zipfile.ZipFile, path: str) -> None:
    """The library keeps every cell up to the last one that is filled, so one stray cell can take all memory."""
    for name in archive.namelist():
        if name == "content.xml" or re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
            try:
                with archive.open(name) as xml:
                    rows, columns = _ods_extent(xml) if name == "content.xml" else _xlsx_extent(xml)
            except (SyntaxError, ValueError) as error:
                raise InputError(f"{path}: the workbook is damaged ({error}). Save it again.") from None
            if rows * columns > MAX_SHEET_CELLS:
                raise InputError(
                    f"{path}: a sheet reaches to row {rows:,} and column {columns:,}, which is over the limit of "
                    f"{MAX_SHEET_CELLS:,} cells. Delete stray cells beyond the table, or save it as CSV."
                )


def _xlsx_extent(xml: IO[bytes]) -> tuple[int, int]:
    """From the cells themselves: the size that a sheet states also counts those that only have a format."""
    from xlsxwriter.utility import xl_cell_to_rowcol

    rows, letters, carried = 0, {b"A"}, b""
    while chunk := xml.read(1 << 20):
        if cells := _FILLED_CELL.findall(carried + chunk):
            rows = max(rows, int(cells[-1][1]))
            letters.update(column for column, _ in cells)
        carried = chunk[-1000:]
    last = max(letters, key=lambda column: (len(column), column))
    return rows, xl_cell_to_rowcol(last[:3].decode() + "1")[1] + 1


def _ods_extent(xml: IO[bytes]) -> tuple[int, int]:
    """Of the largest sheet. A row or a cell says how often it is repeated."""
    from lxml import etree

    largest = 0, 0
    rows = columns = 0
    tags = f"{_ODS_TABLE}table", f"{_ODS_TABLE}table-row"
    for _, element in etree.iterparse(xml, tag=tags, resolve_entities=False):
        if element.tag == tags[0]:
            rows = columns = 0
            continue
        rows += int(element.get(f"{_ODS_TABLE}number-rows-repeated", 1))
        place = 0
        for cell in element:
            place += int(cell.get(f"{_ODS_TABLE}number-columns-repeated", 1))
            if len(cell):
                columns = max(columns, place)
                if rows * columns > largest[0] * largest[1]:
                    largest = rows, columns
        element.clear()
    return largest
