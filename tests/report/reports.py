"""Runs to report on, and reading a report without a browser."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import lxml.html
import polars as pl

SAMPLE = Path(__file__).parents[2] / "sample_logs"
MARKUP = "</script></td><script>alert(1)</script><img src=x id=planted onerror=alert(2)>\"'{{ 7 * 7 }}<!--"


def main_job(out, **changed):
    """The arguments for the sample site. An option that is None is left out."""
    files = {name: SAMPLE / f"{name}.csv" for name in ("pages", "ads", "ctr")}
    options = {"logs": SAMPLE / "access.log.gz", **files, "date": "2026-03-08", "out": out, **changed}
    given = [f"--{name.replace('_', '-')}={value}" for name, value in options.items() if value is not None]
    return ["run" if options["logs"] else "match", *given]


def with_tables(run, folder, **tables):
    """A copy of a run, with some tables replaced or added."""
    shutil.copytree(run.folder, folder)
    for name, frame in tables.items():
        shutil.rmtree(folder / name, ignore_errors=True)
        frame.write_parquet(folder / name / "part-0.parquet", mkdir=True)
    listed = run.manifest["tables"] | {name: frame.height for name, frame in tables.items()}
    parts = run.manifest["parts"] | dict.fromkeys(tables, 1)
    return replace(run, folder=str(folder), manifest=run.manifest | {"tables": listed, "parts": parts})


def with_suffix(run, folder, suffix):
    """A copy of a run in which every text that a user can choose ends in `suffix`."""
    ends = pl.col("^(page|source|target|url|title|ad_id|advertiser|category|label|shared_words|detail)$") + suffix
    lists = pl.col("^top_(pages|categories)$").list.eval(pl.element() + suffix)
    names = ["pages", "page_stats", "transitions", "assignments", "unassigned", "ads", "ad_categories", "segments"]
    names += ["candidates", "campaigns", "delivered", "ad_products", "results", "page_results"]
    names += filter(run.has, ["allocations", "segment_assignments"])
    changed = with_tables(run, folder, **{name: run.frame(name).with_columns(ends, lists) for name in names})
    findings = run.manifest["findings"] | {"sites": [suffix]}
    return replace(changed, manifest=changed.manifest | {"findings": findings, "notes": [suffix] * 30})


def parsed(content):
    return lxml.html.fromstring(content)


def text_of(content, id):
    return _spaced(parsed(content).get_element_by_id(id))


def rows_of(content, label):
    """The cells of the table with this label, or under the heading with this id."""
    (table,) = parsed(content).xpath("//table[@aria-labelledby=$label or @aria-label=$label]", label=label)
    return [[_spaced(cell) for cell in row] for row in table.xpath("tr | tbody/tr")]


def lookup_of(content):
    return json.loads(parsed(content).get_element_by_id("lookup").text)


def places_of(content):
    """{page: {ad_id: share}} of the searchable pages. An ad that is only ranked has the share 0."""
    lookup = lookup_of(content)
    return {page[0]: {lookup["ads"][ad][0]: share for ad, share, *_ in page[-1]} for page in lookup["pages"]}


def _spaced(element):
    return " ".join(element.text_content().split())
