import csv
import io
import json
import re
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from datetime import date
from types import SimpleNamespace
from xml.etree import ElementTree

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from matching.content.taxonomy import builtin_taxonomy, read_taxonomy, taxonomy_table
from matching.exports import tables, xlsx
from matching.exports.formats import FORMATS
from matching.exports.gam import value_for
from matching.storage.files import LOCAL
from tests.exports.conftest import small_tables
from tests.exports.written import contents

RANKED = [("/café?p=1", 1, "007"), ("/golf", 1, "007"), ("/golf", 2, "=Spring Sale"), ("/golf", 3, "spring-sale")]
TABLES = ["assignments", "segment_assignments", "allocations", "segments", "ads"]

SERVING_FORMATS = [name for name in FORMATS if name != "advertiser"]


def csv_rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_a_real_run_exports_in_every_format_without_beam(sample, tmp_path):
    run = sample / "run"
    calls = [["export", str(run), "--format", name, "--out", str(tmp_path / name)] for name in SERVING_FORMATS]
    code = (
        f"import sys; from beam_jobs.cli import main; sys.exit(any(map(main, {calls})) or 'apache_beam' in sys.modules)"
    )

    subprocess.run([sys.executable, "-c", code], check=True)

    assert (tmp_path / "csv").read_bytes() == (run / "assignments.csv").read_bytes()
    golf = json.loads((tmp_path / "prebid").read_text())["/sports/fixing-a-golf-slice"]
    assert {"id": "512"} in golf["ortb2"]["site"]["content"]["data"][0]["segment"]


def test_csv_has_no_formula(export):
    rows = csv_rows(export("ads.csv"))

    assert [row["ad_id"] for row in rows] == ["007", "007", "'=Spring Sale", "spring-sale"]
    assert (rows[0]["page_title"], rows[0]["ad_title"]) == ("'@home", "'=1+1")


def test_assignments_are_the_same_in_batches_of_any_size(export, monkeypatch):
    whole = export("whole.csv").read_bytes()
    monkeypatch.setattr(tables, "_LEAST_BATCH", 1)

    assert export("batched.csv").read_bytes() == whole


def test_json_lines_keep_text_exactly(export):
    rows = map(json.loads, export("ads.JSONL").read_text().splitlines())

    assert [(row["page"], row["rank"], row["ad_id"]) for row in rows] == RANKED


def test_a_format_of_one_table_gives_the_one_named(export):
    shares = csv_rows(export("plan.csv", "--table", "allocations"))
    by_segment = csv_rows(export("segments.csv", "--table", "segment_assignments"))

    assert [row["share"] for row in shares] == ["1", "0.75", "0.25"]
    assert [(row["segment"], row["page"]) for row in by_segment] == [("4242", ""), ("4242", "/golf")]


def test_a_workbook_has_a_sheet_for_each_table_and_text_stays_text(export):
    path = export("ads.xlsx")

    sheets = pl.read_excel(path, sheet_id=0)
    assert list(sheets) == TABLES
    assert sheets["assignments"].select("page", "rank", "ad_id").rows() == RANKED
    assert sheets["ads"]["title"].to_list() == ["=1+1", "<r><t>Clubs</t></r>", "Café </script>"]
    assert str(sheets["ads"]["end"][0]) == "2026-03-10"
    with zipfile.ZipFile(path) as archive:
        assert not any(b"<f>" in archive.read(name) for name in archive.namelist())


TEXTS = st.text() | st.lists(st.sampled_from(["_x000D_", "_x005F", "_", " ", "\r", "\0", "<", "&", "\uffff"])).map(
    "".join
)
CELLS = st.tuples(st.none() | TEXTS, st.none() | st.floats(-1e9, 1e9), st.booleans(), st.dates(date(1901, 1, 1)))


@given(st.lists(CELLS, min_size=1, max_size=5))
def test_another_reader_finds_in_a_workbook_what_was_put_in(rows):
    schema = {"text": pl.String, "number": pl.Float64, "flag": pl.Boolean, "day": pl.Date}
    table = pl.DataFrame(rows, schema, orient="row")

    content = xlsx.workbook(SimpleNamespace(tables={"ads": table}))

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        sheet = ElementTree.fromstring(archive.read("xl/worksheets/sheet1.xml"))
    assert sheet.find("{*}dimension").get("ref") == f"A1:D{len(rows) + 1}"
    # The format's own escape, which few readers undo in full.
    texts = [
        re.sub("_x([0-9A-F]{4})_", lambda code: chr(int(code[1], 16)), t.text or "") for t in sheet.iterfind(".//{*}t")
    ]
    assert texts == table["text"].drop_nulls().to_list()
    assert pl.read_excel(content, drop_empty_cols=False).drop("text").rows() == table.drop("text").rows()


def test_a_table_past_excels_limit_is_refused_and_the_earlier_workbook_stays(export, monkeypatch):
    monkeypatch.setattr(xlsx, "MAX_ROWS", 5)
    path = export("ads.xlsx")
    before = path.read_bytes()
    monkeypatch.setattr(xlsx, "MAX_ROWS", 4)

    assert "assignments has 4 rows, and a sheet in Excel holds 3" in export("ads.xlsx", expect=2)
    assert path.read_bytes() == before


def test_sqlite_finds_a_page_by_index(export):
    export("ads.db")

    with closing(sqlite3.connect(export("ads.db"))) as database:
        assert database.execute("SELECT page, rank, ad_id FROM assignments").fetchall() == RANKED
        assert database.execute("SELECT end FROM ads WHERE ad_id = '007'").fetchall() == [("2026-03-10",)]
        for table in TABLES[:3]:
            assert "USING INDEX" in str(
                database.execute(f"EXPLAIN QUERY PLAN SELECT * FROM {table} WHERE page = '/'").fetchall()
            )


def test_the_users_own_database_is_not_replaced(export, tmp_path):
    with closing(sqlite3.connect(tmp_path / "site.db")) as database:
        database.execute("CREATE TABLE orders (id)")
    before = (tmp_path / "site.db").read_bytes()

    assert "site.db was not written by admatch" in export("site.db", expect=2)
    assert (tmp_path / "site.db").read_bytes() == before


def test_gam_gives_each_page_its_ads_and_categories(export):
    pages = json.loads(export("gam.json", "--format", "gam").read_text())
    names = {row["value"]: row["name"] for row in csv_rows(export("gam.csv", "--format", "gam"))}

    assert {key: [names[value] for value in values] for key, values in pages["/golf"].items()} == {
        "am_ad": ["007", "'=Spring Sale", "spring-sale"],
        "am_cat": ["Sports", "Sports > Golf"],
        "am_risk": ["Could not be read"],
        "am_seg_ad": ["spring-sale for segment 4242"],
    }
    assert list(pages) == ["/café?p=1", "/golf", "/no-ads", "/obituary", "/x1"]
    assert all(re.fullmatch(r"[a-z_]{1,10}", key) for key in pages["/golf"])


@given(st.text(min_size=1, max_size=80) | st.text("aZ-_ ", min_size=38, max_size=42))
def test_a_gam_value_is_within_the_limits_and_tells_like_names_apart(name):
    alike = {name, name.upper(), name + "!", name + " ", name + "a"}

    assert all(re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", value_for(text)) for text in alike)
    assert len(set(map(value_for, alike))) == len(alike)


def test_prebid_states_the_iab_categories_that_are_likelier_than_not(export):
    def stating(*ids):
        segments = [{"id": id} for id in ids]
        data = [{"name": "example.com", "ext": {"segtax": segtax}, "segment": segments} for segtax in (9, 6)]
        return {"ortb2": {"site": {"content": {"data": data}}}}

    pages = json.loads(export("prebid.json", "--format", "prebid").read_text())

    assert pages == {"/golf": stating("483", "512"), "/no-ads": stating("483")}


@pytest.mark.parametrize(("file", "segtax"), [("content-2.2.tsv", 6), ("content-3.1.tsv", 9)])
def test_iabs_own_files_keep_their_ids_under_their_own_segtax(shared_data, file, segtax):
    table = taxonomy_table(read_taxonomy(LOCAL, str(shared_data / "iab" / file)))

    assert table["segtax"].unique().to_list() == [segtax]
    assert table["iab_id"].equals(table["id"])


def test_the_users_own_categories_have_no_iab_ids(export, make_run, tmp_path):
    (tmp_path / "own.csv").write_text("id,name,parent_id\n1,Sports,\n2,Golf,1\n")
    run = make_run(taxonomy=taxonomy_table(read_taxonomy(LOCAL, str(tmp_path / "own.csv"))))
    extended = taxonomy_table(builtin_taxonomy().with_paths(["Golf", "Sports > Curling Tips"]))

    assert "this run's categories are your own" in export("p.json", "--format=prebid", run=run, expect=2)
    assert extended.filter(pl.col("iab_id").is_null())["category"].sort().to_list() == ["Golf", "Sports > Curling Tips"]


@pytest.mark.parametrize("name", ["sqlite", "json", "gam", "prebid"])
def test_no_excluded_page_is_named(export, name):
    content = export(f"out{FORMATS[name].extensions[0]}", "--format", name).read_bytes()

    assert b"/golf" in content
    assert not re.search(b"legal|receipt", content)
    assert (b"obituary" in content) == (name == "gam")  # the publisher's own ad server is told of its risk


@pytest.mark.parametrize("name", SERVING_FORMATS)
def test_a_run_with_no_assignments_replaces_an_export_only_by_force(export, make_run, name):
    good = export("good", "--format", name)
    before = contents(good)
    nothing = small_tables("/golf")["assignments"].with_columns(fallback=False).clear()
    uncategorised = pl.DataFrame(schema={"page": pl.String, "category": pl.String, "probability": pl.Float64})
    run = make_run(assignments=nothing, page_categories=uncategorised, **dict.fromkeys([*TABLES[1:4], "campaigns"]))

    assert "This run gives no page an ad" in export("good", "--format", name, run=run, expect=2)
    assert contents(good) == before
    assert contents(export("good", "--format", name, "--force", run=run)) != before
    assert export("first", "--format", name, run=run).exists()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("ads", [], "does not show the format. Give --format as one of csv, xlsx"),
        ("ads", ["--format", "excel"], "--format excel is not known"),
        ("ads.xlsx", ["--format", "csv"], "csv is written to a .csv file"),
        ("ads.csv.gz", ["--format", "csv"], "csv is written to a .csv file"),
        ("ads.db", ["--table", "ads"], "--table is for csv and jsonl"),
        ("ads.csv", ["--fromat", "csv"], "Did you mean --format?"),
        ("run", ["--format", "csv"], "is a folder"),
        ("run/run.json", [], "belongs to the run"),
        ("run/runs/x.csv", [], "belongs to the run"),
        ("inputs.csv", [], "one of its inputs"),
    ],
)
def test_a_wrong_request_is_refused(export, name, options, message):
    assert message in export(name, *options, expect=2)


def test_a_table_that_the_run_lacks_is_named(export, make_run):
    assert "has only ads, assignments" in export(
        "a.csv", "--table=allocations", run=make_run(allocations=None), expect=2
    )
    assert "assigns no ads" in export("a.csv", run=make_run(assignments=None), expect=2)
