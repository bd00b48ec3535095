"""The same sheets, written by a library for each of .xlsx, .xls and .ods."""

from datetime import date

import pytest
import xlsxwriter
import xlwt
from odf import opendocument, style, table, text

from matching.errors import InputError
from matching.sources.ads import read_ads
from matching.storage.files import LOCAL

HEADER = ["Ad ID", "Title", "Bid", "End date", "Active"]
ADS = [["007", "Café crème", 1.125, date(2026, 2, 1), True], [12, "Tea", 1200, date(2026, 3, 15), False]]
READ = [("007", "Café crème", 1.125, date(2026, 2, 1), True), ("12", "Tea", 1200, date(2026, 3, 15), False)]


class Merged(str):
    """A title across the columns of the table."""


def write_xlsx(path, sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            if name == "Hidden":
                sheet.hide()
            for index, row in enumerate(rows):
                if row and isinstance(row[0], Merged):
                    sheet.merge_range(index, 0, index, 4, str(row[0]))
                else:
                    sheet.write_row(index, 0, row)


def write_xls(path, sheets):
    book, day = xlwt.Workbook(), xlwt.easyxf(num_format_str="dd/mm/yyyy")
    for name, rows in sheets.items():
        sheet = book.add_sheet(name)
        sheet.visibility = int(name == "Hidden")
        for index, row in enumerate(rows):
            for place, cell in enumerate(row):
                if isinstance(cell, Merged):
                    sheet.write_merge(index, index, 0, 4, str(cell))
                else:
                    sheet.write(index, place, cell, *([day] if isinstance(cell, date) else []))
    book.save(path)


def ods_cell(value):
    if value is None:
        return table.TableCell()
    kinds = {
        bool: {"valuetype": "boolean", "booleanvalue": str(value).lower()},
        date: {"valuetype": "date", "datevalue": str(value)},
        str: {"valuetype": "string"},
        Merged: {"valuetype": "string", "numbercolumnsspanned": 5},
    }
    cell = table.TableCell(**kinds.get(type(value), {"valuetype": "float", "value": value}))
    cell.addElement(text.P(text=str(value)))
    return cell


def write_ods(path, sheets):
    """With the empty cells out to the sheet's edges that LibreOffice writes."""
    book = opendocument.OpenDocumentSpreadsheet()
    book.automaticstyles.addElement(hidden := style.Style(name="hidden", family="table"))
    hidden.addElement(style.TableProperties(display="false"))
    for name, rows in sheets.items():
        book.spreadsheet.addElement(
            sheet := table.Table(name=name, **({"stylename": hidden} if name == "Hidden" else {}))
        )
        for cells, repeats in [*((row, 1) for row in rows), ([], 1_048_000)]:
            sheet.addElement(row := table.TableRow(numberrowsrepeated=repeats))
            for cell in [*map(ods_cell, cells), table.TableCell(numbercolumnsrepeated=16_000)]:
                row.addElement(cell)
    book.save(path)


@pytest.fixture(params=[write_xlsx, write_xls, write_ods])
def read(request, tmp_path):
    def read(**sheets):
        path = str(tmp_path / request.param.__name__.replace("write_", "ads."))
        request.param(path, sheets)
        return read_ads(LOCAL, path).select("ad_id", "title", "bid", "end", "active").rows()

    return read


LAYOUTS = {
    "plain": {"Ads": [HEADER, *ADS]},
    "merged title and empty rows": {"Ads": [[Merged("Ads for March")], [], HEADER, ADS[0], [], ADS[1]]},
    "away from the corner": {"Ads": [[], [], *([None, None, *row] for row in [HEADER, *ADS])]},
    "totals": {"Ads": [HEADER, *ADS, [], ["Grand total", None, 1201.125]]},
    "notes beside the table": {"Ads": [HEADER, [*ADS[0], None, "Ask"], ADS[1], [*[None] * 6, "Checked"]]},
    "other sheets": {"Notes": [["Read me"]], "Empty": [], "Ads": [HEADER, *ADS], "Hidden": [HEADER, ADS[0]]},
    "a decimal comma beside a stored number": {"Ads": [HEADER, ADS[0], [12, "Tea", "1200,0", *ADS[1][3:]]]},
    "typed as text among stored values": {
        "Ads": [HEADER, [*ADS[0][:4], "yes"], [12, "Tea", "$1,200.00", "15 Mar 2026", False]]
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_ads(read, layout):
    assert read(**LAYOUTS[layout]) == READ


def test_a_bad_cell_is_named_by_the_row_that_the_spreadsheet_shows(read):
    with pytest.raises(InputError, match="row 5, column 'Bid': 'soon' is not a number"):
        read(Ads=[[], [], HEADER, ADS[0], [12, "Tea", "soon"]])


def test_a_doubtful_number_that_was_typed_as_text_is_refused(read):
    with pytest.raises(InputError, match=r"'1\.200' could have a thousands mark"):
        read(Ads=[HEADER, [7, "Coffee", 2], [12, "Tea", "1.200"]])


def test_ads_on_two_sheets_are_refused(read):
    with pytest.raises(InputError, match="'May' and 'June'"):
        read(May=[HEADER, ADS[0]], June=[HEADER[:3], ADS[1][:3]])


@pytest.mark.parametrize(("rows", "message"), [([], "empty"), ([HEADER], "no ads below the header")])
def test_a_workbook_without_ads_says_so(read, rows, message):
    with pytest.raises(InputError, match=message):
        read(Ads=rows)
