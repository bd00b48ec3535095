import json

import polars as pl
import pytest

from matching.storage.runs import open_run

OF_PEOPLE = {"pageviews", "sessions", "user_pages", "user_segments"}
PRIVATE = "/receipt/81"


def test_each_table_of_a_run_is_exported_unless_it_holds_ids_of_people(export, sample):
    run = open_run(str(sample / "run"))
    for table in run.manifest["tables"].keys() - OF_PEOPLE:
        rows = pl.read_csv(export(f"{table}.csv", "--table", table, run=sample / "run"), infer_schema=False)
        assert rows.height == run.manifest["tables"][table] or table in ("ads", "segment_assignments")
    for table in OF_PEOPLE:
        assert "what single visitors did" in export("people.csv", "--table", table, run=sample / "run", expect=2)


@pytest.mark.parametrize(
    ("table", "columns"),
    [
        ("click_counts", {"page": ["/golf", PRIVATE, "/seen-by-an-earlier-run", None], "clicks": 1}),
        ("transitions", {"source": ["/golf", PRIVATE, "/golf", "/x1"], "target": ["/x1", "/golf", PRIVATE, "/golf"]}),
        (
            "click_rates",
            {"level": ["page", "page_factor", "page", "category"], "place": ["/golf", *[PRIVATE] * 2, "Golf"]},
        ),
        ("bookings", {"ad_id": ["a", "b"], "pages": [["/golf", PRIVATE], [PRIVATE]]}),
    ],
)
def test_a_private_page_is_left_out_wherever_a_table_names_it(export, make_run, table, columns):
    text = export("rows.jsonl", "--table", table, run=make_run(**{table: pl.DataFrame(columns)})).read_text()

    assert len(text.splitlines()) == 2
    assert "/golf" in text
    assert PRIVATE not in text


def test_unassigned_names_unsafe_and_blocked_pages_and_says_what_it_left_out(admatch, make_run, tmp_path):
    printed = admatch("export", make_run(), "--table=unassigned", "--out", tmp_path / "why.jsonl").out

    pages = [json.loads(line)["page"] for line in (tmp_path / "why.jsonl").read_text().splitlines()]
    assert pages == ["/legal", "/no-ads", "/obituary", "/x1"]
    assert "Left out 1 row on pages that are private" in printed


def test_a_run_of_logs_alone_is_refused_as_it_does_not_know_the_pages_behind_a_password(admatch, make_run, tmp_path):
    stats = pl.DataFrame({"page": ["/golf", PRIVATE], "users": [5, 4]})
    run = make_run(assignments=None, pages=None, page_stats=stats)

    refusal = admatch("export", run, "--table=page_stats", "--out", tmp_path / "stats.csv", expect=2).err
    assert "does not find out which pages are private" in refusal
