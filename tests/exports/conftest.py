import runpy
from datetime import date
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import matching
from beam_jobs.cli import main
from matching.content.taxonomy import builtin_taxonomy, taxonomy_table
from matching.ranking.targeting import TARGET_COLUMNS
from matching.storage.counts import Counts
from matching.storage.files import LOCAL
from matching.storage.pending_runs import PendingRun
from matching.storage.runs import open_run
from matching.storage.settings import OutputSettings

SAMPLE = Path(__file__).parents[2] / "sample_logs"
RULES = "model/ranking.zip"
OTHER_LISTS = ("accepts", "negative_keywords", "blocked_categories")
EXCLUDED = {"/obituary": "brand_safety", "/legal": "blocklist", "/receipt/81": "too_few_users"}


def small_tables(golf):
    """Three pages with ads or categories, and one for each reason to say nothing of a page."""
    ad_ids = ["007", "=Spring Sale", "spring-sale", "unused"]
    ads = {
        "ad_id": ad_ids,
        "title": ["=1+1", "<r><t>Clubs</t></r>", "Café </script>", "Nothing"],
        "description": "",
        "url": ["https://shop.example/putter", " java\tscript:go()", None, None],
        "advertiser": "Acme",
        "size": [["300x250", "728x90"], [], [], []],
        "bid": 1.2345,
        "start": [None, None, date(2026, 3, 1), None],
        "end": [date(2026, 3, 10), None, None, None],
        "max_impressions": [None, 100, None, None],
        "impression_goal": pl.Series([None] * 4, dtype=pl.Int64),
        "exclusive_group": pl.Series([None] * 4, dtype=pl.String),
        "bid_type": "cpc",
        "priority": "standard",
        "barred": pl.Series([None] * 4, dtype=pl.String),
        **{name: pl.Series([[]] * 4, dtype=pl.List(pl.String)) for name in (*TARGET_COLUMNS, *OTHER_LISTS)},
    }
    pages = [golf, "/café?p=1", "/no-ads", "/x1", *EXCLUDED]
    categories = [(page, "Sports > Golf", 0.9) for page in (golf, "/x1", *EXCLUDED)]
    categories += [("/no-ads", "Sports > Golf", 0.3), ("/no-ads", "Sports > Tennis", 0.3), ("/no-ads", "Movies", 0.3)]
    unassigned = EXCLUDED | {"/no-ads": "no_relevant_ad", "/x1": "too_little_text"}

    def rows(columns, values):
        return pl.DataFrame(values, columns.split(), orient="row")

    return {
        "ads": pl.DataFrame(ads),
        "pages": pl.DataFrame(
            {"page": pages, "url": None, "title": "@home", "restricted": False, "has_text": False, "variant_of": None}
            | {"categories": [[]] * len(pages)}
            | {"noindex": False, "users": [1 if page == "/receipt/81" else 9 for page in pages]}
            | {"risks": [["death"] if page == "/obituary" else [] for page in pages]},
            schema_overrides={"url": pl.String, "variant_of": pl.String, "categories": pl.List(pl.String)},
        ),
        "assignments": rows(
            "page url rank ad_id score",
            [("/café?p=1", "", 1, "007", 0.5), *((golf, "", rank, ad_ids[rank - 1], 1 / rank) for rank in (2, 1, 3))],
        ),
        "unassigned": rows("page reason", list(unassigned.items())),
        "page_categories": rows("page category probability", categories),
        "taxonomy": taxonomy_table(builtin_taxonomy()),
        "segments": rows(
            "segment label users top_pages", [(4242, "Sports", 60, [golf]), (4243, "Readers of /legal", 50, ["/legal"])]
        ),
        "page_stats": rows("page users", [(golf, 9)]),
        "page_segments": rows("page segment users", [(golf, 4242, 9), ("/receipt/81", 4243, 1)]),
        "segment_priors": rows("page_segment segment probability", [(4242, 4242, 1.0), (4243, 4243, 1.0)]),
        "segment_pages": rows("segment page users", [(4242, golf, 9)]),
        "campaigns": rows("ad_id status", [("=Spring Sale", "on_course")]),
        "segment_assignments": rows(
            "segment page rank ad_id score",
            [(4242, page, 1, "spring-sale", 0.4) for page in (golf, None, "/obituary")],
        ),
        "allocations": rows(
            "page ad_id share served_as until",
            [
                ("/café?p=1", "007", 1.0, "open", None),
                (golf, "007", 0.75, "open", None),
                (golf, "=Spring Sale", 0.25, "paced", date(2026, 4, 1)),
            ],
        ).with_columns(score=0.5, views=100.0),
    }


@pytest.fixture(scope="session")
def default_rules(tmp_path_factory):
    """The file in which a run keeps its rules, from a real run that was given none."""
    out = tmp_path_factory.mktemp("rules")
    pages, ads = {"url": ["/golf"], "title": ["Golf clubs"]}, {"ad_id": ["clubs"], "title": ["Golf clubs"]}
    matching.match(pd.DataFrame(pages), pd.DataFrame(ads), out=str(out))
    return open_run(str(out)).read(RULES)


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """A folder with the sample site's `run`, which has a holdout, and the `site` that `make demo` builds from it."""
    folder = tmp_path_factory.mktemp("sample")
    options = "--date=2026-03-08", "--holdout=0.25", f"--out={folder}/run"
    assert main(["run", f"--config={SAMPLE}/admatch.toml", *options]) == 0
    runpy.run_path(str(SAMPLE / "make_site.py"))["write_site"](folder / "site")
    assert main(["export", f"{folder}/run", "--format=json", f"--out={folder}/site/ads"]) == 0
    return folder


@pytest.fixture
def make_run(tmp_path, default_rules):
    """Publishes a small run. A table given as None is left out."""

    def make(golf="/golf", site=(), timezone=None, **tables):
        pending = PendingRun.begin(LOCAL, OutputSettings(str(tmp_path / "run")))
        pending.write_file(RULES, default_rules)
        tables = {name: table for name, table in (small_tables(golf) | tables).items() if table is not None}
        step_counts = [pending.write_table(name, 0, table) for name, table in tables.items()]
        findings = Counts(findings={"date": "2026-03-05", "sites": ["example.com"], "utc_offset_minutes": -300})
        settings, inputs = {"site": list(site), "timezone": timezone}, {"ads": str(tmp_path / "inputs.csv")}
        description = {"command": "run", "settings": settings, "inputs": inputs}
        pending.commit(pending.finished(Counts.merge([*step_counts, findings]), description))
        return tmp_path / "run"

    return make


@pytest.fixture
def export(admatch, make_run, tmp_path):
    """Gives the path that was written, or the message where failure is expected."""

    def run(name, *options, run=None, expect=0):
        printed = admatch("export", run or make_run(), "--out", tmp_path / name, *options, expect=expect)
        return printed.err if expect else tmp_path / name

    return run
