"""A run folder of format version 1, as users stored it, opens whole. Never regenerate `data/format-1`.

It is `admatch run` on the generated files beside it: 60 readers of golf, 60 of astronomy, and an ad for each.
"""

import json
import shutil
from pathlib import Path

import pytest

import matching
from matching.storage.runs import open_run


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "data" / "format-1", tmp_path / "site"))


def test_every_table_has_all_its_rows():
    manifest = json.loads(Path("out/run.json").read_text())
    run = matching.load_run("out")
    assert (manifest["format_version"], len(manifest["tables"])) == (1, 26)
    assert {table: len(run.table(table)) for table in manifest["tables"]} == manifest["tables"]


@pytest.mark.parametrize(
    ("page", "options", "ad", "score"),
    [
        ("/swing", {}, "putters", 0.019414),
        ("/", {"history": ["/planets", "/telescopes"]}, "scopes", 0.002730),
        ("/new", {"text": "telescope for planets"}, "scopes", 0.008117),
    ],
)
def test_the_lookup_gives_the_answers_that_it_gave_then(page, options, ad, score):
    (best,) = matching.load_run("out").recommend(page, **options)
    assert (best.ad_id, best.score) == (ad, pytest.approx(score, abs=1e-6))


def test_it_explains_an_ad_that_is_not_on_a_page(admatch):
    assert "relevance" in admatch("explain", "out", "--page", "/swing", "--ad", "scopes").out.lower()


@pytest.mark.parametrize("format", ["csv", "xlsx", "jsonl", "sqlite", "json", "gam"])
def test_it_is_exported(admatch, format):
    name = "gam.csv" if format == "gam" else f"export.{format}"
    admatch("export", "out", "--format", format, "--out", name)
    assert Path(name).stat().st_size > 100


def test_a_bandit_chooses_among_its_candidates(admatch):
    Path("requests.csv").write_text("request_id,page\nr1,/swing\n")
    admatch("bandit", "choose", "--state", "state", "--run", "out", "--requests", "requests.csv", "--out", "chosen.csv")
    assert "putters" in Path("chosen.csv").read_text()


def test_the_next_run_follows_it_and_keeps_its_segments(admatch):
    before = open_run("out")
    inputs = [f"--{name}={name}.csv" for name in ("pages", "ads", "clicks", "taxonomy")]
    admatch("run", "--logs=access.log", *inputs, "--seed=5", "--out=out")
    after = open_run("out")
    assert after.manifest["earlier_runs"] == [before.manifest["id"]]
    assert after.frame("segments", ["segment", "label"]).equals(before.frame("segments", ["segment", "label"]))
