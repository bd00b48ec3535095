import csv
import gzip
import io
import unicodedata
import zipfile
from datetime import date

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from matching.errors import InputError
from matching.storage.files import LOCAL
from matching.tables import text_files
from matching.tables.reader import Column, conform, read_table, stream_table

COLUMNS = (
    Column("ad_id", synonyms=("id",), required=True),
    Column("title", required=True, unless=("description",)),
    Column("description"),
    Column("bid", "number"),
    Column("status"),
    Column("end", "date"),
)
CLEAN = 'ad_id,title,bid\n007,"Café, crème",1.5\n12,Tea,\n'
ROWS = [("007", "Café, crème", 1.5), ("12", "Tea", None)]
FRAME = pl.DataFrame(ROWS, ["ad_id", "title", "bid"], orient="row")


@pytest.fixture
def read(tmp_path):
    def read(content, columns=COLUMNS, **options):
        (tmp_path / "ads.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(LOCAL, str(tmp_path / "ads.csv"), columns, **options)

    return read


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def workbook(**sheets):
    def write(buffer):
        with xlsxwriter.Workbook(buffer, {"default_date_format": "dd/mm/yyyy"}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for index, row in enumerate(rows):
                    sheet.write_row(index, 1, row)
                    if "#DIV/0!" in row:
                        sheet.write_formula(index, 1 + row.index("#DIV/0!"), "=1/0", None, "#DIV/0!")

    return written(write)


def zipped(buffer):
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("ads.csv", CLEAN)
        archive.writestr("__MACOSX/._ads.csv", "")


def two_zipped(buffer):
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("may.csv", CLEAN)
        archive.writestr("june.csv", CLEAN)


FORMS = {
    "clean": CLEAN,
    "byte order mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "carriage returns, no last one": CLEAN.replace("\n", "\r").rstrip(),
    **{encoding: CLEAN.encode(encoding) for encoding in ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")},
    "semicolons and decimal commas": "ad_id;title;bid\n007;Café, crème;1,5\n12;Tea;\n",
    "tabs": "ad_id\ttitle\tbid\n007\tCafé, crème\t1.5\n12\tTea\t\n",
    "declared separator": "sep=!\nad_id!title!bid\n007!Café, crème!1.5\n12!Tea!\n",
    "titles and empty rows": "Ads; March, 2026\nTitle:,Spring\n\n,,\n" + CLEAN + ",,\n\n  \n",
    "typed with spaces": ' ID , TITLE , Bid (USD)\n007 , "Café, crème", $1.50\n12, Tea, \n',
    "no-break spaces and wide digits": CLEAN.replace(" ", "\xa0").replace("1.5", "１．５"),
    "a separator after each row": 'ad_id,title,bid\n007,"Café, crème",1.5,\n12,Tea,,\n',
    "a separator after the header": CLEAN.replace("bid\n", "bid,\n"),
    "two files joined": CLEAN.replace("12,", "\ufeffad_id,title,bid\n12,"),
    "accents apart from their letters": unicodedata.normalize("NFD", CLEAN),
    "a row of totals": CLEAN + "Total,,1.5\n\n",
    "empty columns to the sheet's edge": CLEAN.replace("\n", "," * 16_381 + "\n"),
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
    "zip": written(zipped),
    "JSON Lines": '{"Ad ID": "007", "title": "Café, crème", "bid": 1.5}\n\n{"title": "Tea", "Ad ID": 12}\n',
    "JSON": written(FRAME.write_json),
    "Parquet": written(FRAME.write_parquet),
    "gzipped Parquet": gzip.compress(written(FRAME.write_parquet)),
    "Excel": workbook(Notes=[["Read me"]], Ads=[[], ["March"], FRAME.columns, ROWS[0], [], [12.0, "Tea"]]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_way_to_save_a_table_gives_the_same_rows(read, form):
    assert read(FORMS[form]).select("ad_id", "title", "bid").rows() == ROWS


@pytest.mark.parametrize("others", [0, 500])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
@pytest.mark.parametrize("title", ["It’s “great” – £5", "Save €5", "São João", "Caffè", "Hôtel à Paris", "Naïve ½"])
def test_a_few_accents_or_signs_are_decoded(read, others, encoding, title):
    assert read(("id,title\n" + "1,Golf clubs\n" * others + f"2,{title}\n").encode(encoding))["title"][-1] == title


@pytest.mark.parametrize(
    ("encoding", "title"),
    [
        ("cp1250", "Świeża kawa i książki"),
        ("cp1250", "Běžecké boty a nářadí"),
        ("cp1251", "Купить обувь для бега"),
        ("cp1254", "Koşu ayakkabısı"),
        ("cp932", "ランニングシューズの通販"),
    ],
)
@pytest.mark.parametrize("others", [0, 2000])
def test_another_code_page_is_refused_and_its_text_is_read_as_utf8(read, others, encoding, title):
    with pytest.raises(InputError, match="file as UTF-8"):
        read(("id,title\n" + "1,Golf clubs\n" * others + f"1,{title}\n").encode(encoding))
    assert read(f"id,title\n1,{title}\n")["title"].to_list() == [title]


@pytest.mark.parametrize("title", ["Café", "It’s", "Książki", "Обувь", "日本語"])
def test_a_stray_byte_in_utf8_is_named_and_garbles_nothing(read, title):
    with pytest.raises(InputError, match=r"near.*Golfer.*UTF-8"):
        read(f"id,title\n1,{title}\n".encode() + b"2,Golfer\x92s choice\n")


@pytest.mark.parametrize("title", ["„Viel Spaß“", "«\xa0Le café\xa0»"])
def test_western_text_that_happens_to_be_valid_utf8_in_places_stays_western(read, title):
    assert read(f"id,title\n1,{title}\n".encode("cp1252"))["title"].item() == title.replace("\xa0", " ")


def test_absent_columns_are_typed_and_rows_are_numbered_as_in_a_spreadsheet(read):
    table = read('March\n\nid,title\n1,"two\nlines"\n\n2,b\n')
    assert table["row"].to_list() == [4, 6]
    assert table["end"].dtype == pl.Date
    assert table["end"].to_list() == [None, None]


def test_excel_keeps_its_own_types_and_row_numbers(read):
    table = read(workbook(Ads=[["March"], [], ["id", "title", "bid", "end"], [12, "a", 1.125, date(2026, 2, 1)]]))
    assert table.select("ad_id", "bid", "end", "row").rows() == [("12", 1.125, date(2026, 2, 1), 4)]


@pytest.mark.parametrize(
    "content", ["id,title\n", workbook(Ads=[["id", "title"]]), written(FRAME.clear().write_parquet)], ids=range(3)
)
def test_a_header_alone_is_an_empty_table(read, content):
    assert read(content).shape == (0, len(COLUMNS) + 1)


def test_an_advertiser_named_total_is_no_row_of_totals(read):
    assert read("id,title,bid\n1,Tea,1\nTotal,Fuel cards,2\n")["ad_id"].to_list() == ["1", "Total"]


def test_quotes_that_stay_inside_their_cell_are_text(read):
    table = read('id\ttitle\n1\t"Best" shoes\n2\t12" pizza\n3\t"a ""b"""\n')
    assert table["title"].to_list() == ['"Best" shoes', '12" pizza', 'a "b"']


@pytest.mark.parametrize(
    "rows",
    [
        [('"Easy Rise" kit', 'a 9" basket'), ("b", "c")],
        [('"Big pot', "a"), ("b", "c"), ('Shears, 8"', "d")],
        [('"Big pot', 'is 8"'), ("b", '"c')],
    ],
)
def test_a_quote_between_tabs_may_be_an_inch_mark(read, rows):
    table = read("id\ttitle\tdescription\n" + "".join(f"1\t{title}\t{text}\n" for title, text in rows))
    assert table.select("title", "description").rows() == rows


def test_a_quoted_cell_between_tabs_may_hold_lines_and_tabs(read):
    assert read('id\ttitle\n1\t"a\nb"\n2\t"c\td"\n')["title"].to_list() == ["a\nb", "c\td"]


FAULTS = {
    "PDF": (b"%PDF-1.7\n%\xe2\xe3", "seems to be a PDF"),
    "log": ('10.0.0.1 - - [15/Mar/2026:10:00:00 +0000] "GET / HTTP/1.1" 200 9\n', "log. Logs go to --logs"),
    "sitemap": ('<?xml version="1.0"?>\n<urlset><url>', "sitemap.*admatch fetch"),
    "feed": ('<rss version="2.0"><channel>', "RSS or Atom feed.*--pages"),
    "Markdown": ("---\ntitle: Golf, at last\n---\nText", "Markdown"),
    "long row": ("id,title\n1,a\n2,b, c\n", r"row 3: 3 cells where the header has 2.*quotes"),
    "long row with an empty last cell": ("id,title,status\n1,a,\n2,b, c,\n", "row 3: 4 cells"),
    "every row long": ("id,title\n1,a,b\n", "row 2: 3 cells"),
    "short row": ("id,title,bid\n1,a,2\n2,3\n", "row 3: 2 cells"),
    "open quote": ('id,title\n1,"a\n2,b\n', "row 2: a quote is not closed"),
    "open quote before another": ('id,title\n1,"a\n2,b\n3,"c"\n', "row 2: a quote is not closed"),
    "all header mistakes": ("bid,Bid,statuss\n1,2,x\n", r"2 columns.*`ad_id`.*`title` or `description`.*'statuss'"),
    "stray byte far down": (
        ("id,title\n" + f"1,{'crème ' * 999}\n" * 700).encode() + b"2,caf\xe9\n",
        "near.*caf.*UTF-8",
    ),
    "empty": ("", "empty"),
    "web page": ("<!DOCTYPE html><p>Sign in", "not a table"),
    "picture": (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "not"),
    "cut archive": (gzip.compress(CLEAN.encode() * 50)[:-9], "truncated"),
    "cut Parquet": (FORMS["Parquet"][:-9], "truncated"),
    "cut workbook": (FORMS["Excel"][:-99], "truncated"),
    "cut JSON": ('{"id": 1, "title": "a"}\n\n{"id": 2, "tit', "line 3: this is not JSON.*starting at character 11"),
    "note above JSON": ('# ads\n{"id": 1, "title": "a"}\n', "line 1: this is not JSON"),
    "object in a cell": ('{"id": 1, "title": {"a": 1}}', "row 1, column 'title'.*not plain text"),
    "two sheets, one narrower": (workbook(A=[["id", "title", "bid"]], B=[["id", "title"]]), "'A' and 'B'"),
    "two sheets": (workbook(May=[["id", "title"]], June=[["id", "title"]]), "'May' and 'June'"),
    "failed formula": (workbook(A=[["id", "title", "bid"], [1, "a", 2], [2, "b", "#DIV/0!"]]), "row 3, column 'bid'"),
    "several files": (written(two_zipped), "holds 2 files"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_refused_by_file_and_place(read, fault):
    content, message = FAULTS[fault]
    with pytest.raises(InputError, match=r"ads\.csv.*" + message):
        read(content)


def test_a_name_beats_a_synonym_and_other_columns_can_be_kept(read):
    table = read("id,ad_id,title,row,^a.*$\n1,2,a,x,\n", keep_others=True)
    assert table.row(0, named=True).items() >= {"ad_id": "2", "id": "1", "row_": "x", "row": 2, "^a.*$": None}.items()


def test_a_table_needs_no_known_column(read):
    assert read("Clicks in May\n;a;b\n0;1,5;x\n1;2,5;y\n", (), keep_others=True).rows() == [
        ("1,5", "x", 3),
        ("2,5", "y", 4),
    ]


def test_a_partitioned_parquet_folder_is_one_table(tmp_path):
    FRAME.with_columns(status=pl.Series(["on hold", "paused"])).to_pandas().to_parquet(
        tmp_path, partition_cols=["status"]
    )
    (tmp_path / "_SUCCESS").touch()
    assert read_table(LOCAL, str(tmp_path), COLUMNS).select("ad_id", "status").rows() == [
        ("007", "on hold"),
        ("12", "paused"),
    ]


def test_a_frame_in_memory_is_typed_like_a_file():
    frame = pl.DataFrame({"ID": [12.0, float("nan")], "Title": [" a ", "b"], "end": [20260315, None]})
    assert conform(frame, COLUMNS, "ads").select("ad_id", "title", "end").rows() == [
        ("12", "a", date(2026, 3, 15)),
        (None, "b", None),
    ]


@given(
    titles=st.lists(st.text('ab ,;"\n\té', max_size=8), min_size=1, max_size=12),
    separator=st.sampled_from(",;\t|"),
    block=st.integers(16, 60),
)
def test_what_the_csv_module_writes_is_read_back_wherever_the_blocks_end(tmp_path_factory, titles, separator, block):
    path = tmp_path_factory.mktemp("blocks") / "ads.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("id", "title"), *enumerate(titles)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_files, "_BLOCK", block)
        table = pl.concat(stream_table(LOCAL, str(path), COLUMNS))
    assert table.select("title", "row").rows() == [(title.strip() or None, row) for row, title in enumerate(titles, 2)]
