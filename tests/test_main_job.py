"""`admatch run` on the sample site, as a whole."""

import gzip
import random
import re
from pathlib import Path

import polars as pl
import pytest

from beam_jobs.cli import main
from matching.storage.runs import open_run

SITE = Path(__file__).parents[1] / "sample_logs"
LINES = gzip.decompress((SITE / "access.log.gz").read_bytes()).splitlines()
INPUTS = "--pages", SITE / "pages.csv", "--ads", SITE / "ads.csv", "--ctr", SITE / "ctr.csv", "--date", "2026-03-08"


def run_on(logs, folder):
    (key := folder / "key").write_text("a key for these tests")
    assert main(list(map(str, ["run", "--logs", logs, *INPUTS, "--key-file", key, "--out", folder / "out"]))) == 0
    return open_run(str(folder / "out"))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return run_on(SITE / "access.log.gz", tmp_path_factory.mktemp("main"))


def test_every_line_is_accounted_for_and_the_tables_agree(run):
    counts = run.manifest["counts"]
    assert len(LINES) == counts["lines"] == counts["requests"] + counts["rejected"] + counts["skipped"]
    assert counts["requests"] == counts["pageviews"] + sum(counts["dropped"].values())
    views = {run.frame(table)["views"].sum() for table in ("sessions", "page_stats", "user_pages", "pages")}
    assert views == {counts["pageviews"]} == {run.frame("pageviews")["inferred"].not_().sum()}
    assert run.frame("transitions")["count"].sum() == counts["pageviews"] - counts["sessions"]
    assert {table: run.frame(table).height for table in run.manifest["tables"]} == run.manifest["tables"]


def test_the_result_makes_sense(run):
    assignments = run.frame("assignments")
    assert "golf" in assignments.filter(page="/sports/fixing-a-golf-slice", rank=1)["ad_id"].item()
    assert not {"binoculars", "hoops-sale", "festival-2099", "forklifts"} & set(assignments["ad_id"])
    on_news = assignments.filter(assignments["page"].str.starts_with("/news/"))
    assert on_news["page", "ad_id"].rows() == [("/news/earthquake-death-toll-rises", "relief-appeal")]
    assert run.frame("segments").height == 5


def test_no_address_or_login_reaches_any_file(run):
    people = {word.decode() for line in LINES if b" [" in line for word in line.split()[0:3:2]} - {"-"}
    words = set()
    for file in filter(Path.is_file, Path(run.folder).parents[1].rglob("*")):
        text = str(pl.read_parquet(file).rows()) if file.suffix == ".parquet" else file.read_text(errors="replace")
        words.update(re.findall(r"\w[\w.:]*\w", text))
    assert len(people) > 500
    assert not people & words


def test_the_log_in_shuffled_files_gives_the_same_tables(run, tmp_path):
    lines = random.Random(0).sample(LINES, len(LINES))
    (logs := tmp_path / "logs").mkdir()
    for part in range(3):
        (logs / f"{part}.log").write_bytes(b"\n".join(lines[part::3]))
    again = run_on(logs, tmp_path)
    for table in run.manifest["tables"].keys() - {"rejects"}:
        assert sorted(map(str, again.frame(table).rows())) == sorted(map(str, run.frame(table).rows())), table


def test_a_failed_run_leaves_the_earlier_one_untouched(run, admatch, tmp_path):
    def contents():
        return {file: file.read_bytes() for file in out.rglob("*") if file.is_file()}

    out = Path(run.folder).parents[1]
    before = contents()
    (tmp_path / "cut.gz").write_bytes((SITE / "access.log.gz").read_bytes()[:200_000])
    (tmp_path / "bots.log").write_bytes(b"\n".join(line for line in LINES if b"bot" in line.lower()))
    for log, clue in (("cut.gz", "truncated"), ("bots.log", "no page view"), ("absent.log", "no file matches")):
        assert clue in admatch("run", "--logs", tmp_path / log, *INPUTS, "--out", out, expect=2).err
    assert contents() == before
