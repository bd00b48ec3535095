"""Whatever the campaigns, all that a user is shown says what `allocations` says."""

import contextlib
import io
import json
import re
from collections import Counter, defaultdict

import polars as pl
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

import matching
from beam_jobs.cli import main
from matching.storage.runs import open_run
from tests.delivery.test_commands import TEXTS, log, nightly
from tests.report.reports import places_of, rows_of, text_of

DAY = "2026-03-03"
any_ad = st.fixed_dictionaries(
    {"title": st.sampled_from(["Golf lessons", "Flour for baking bread", "Swiss watches"]), "cpm": st.integers(1, 9)},
    optional={
        "priority": st.sampled_from(["house", "standard", "sponsorship"]),
        "target_pages": st.sampled_from(["*", "/golf/*", "/food/*"]),
        "goal": st.integers(50, 900),
        "max_impressions": st.integers(50, 900),
        "start": st.sampled_from([DAY, "2026-03-05"]),
        "end": st.just("2026-03-07"),
    },
)
CAPPED_ALONE = [{"title": "Golf lessons", "cpm": 5, "target_pages": "/golf/*", "max_impressions": 300}]
CROWDED = [
    {"title": "Swiss watches", "cpm": 1, "target_pages": "*", "goal": 1500, "end": "2026-03-07"},
    {"title": "Golf lessons", "cpm": 9, "target_pages": "/golf/*"},
    {"title": "Our newsletter", "cpm": 1, "priority": "house"},
    {"title": "Our app", "cpm": 1, "priority": "house"},
]


def printed(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as text:
        assert main(list(map(str, arguments))) == 0
    return text.getvalue()


def by_page(rows):
    pages = defaultdict(dict)
    for page, ad_id, share in rows:
        pages[page][ad_id] = share
    return pages


def percent(text):
    return float(text.strip("<>%")) / 100


def check_the_summary(summary, table, views):
    paid = table.filter(pl.col("served_as") != "house")
    pages, filled = re.search(r"Assigned +(\d+) of \d+ \S+ pages show ads(?:, on (\S+%))?", summary).groups()
    assert int(pages) == paid["page"].n_unique()
    if filled:
        expected = sum(share * views[page] for page, share in paid["page", "share"].rows()) / sum(views.values())
        assert percent(filled) == pytest.approx(expected, abs=0.011)


def check_the_report(report, plan, table, views):
    listed = places_of(report)
    for page in TEXTS:
        assert {ad_id: share for ad_id, share in listed[page].items() if share} == pytest.approx(plan[page], abs=1e-4)
    has_logs = None not in views.values()
    legend = {row[0]: percent(row[2].split()[0]) for row in rows_of(report, f"Page{' view' * has_logs}s by outcome")}
    for outcome, is_house in (("A paying ad", False), ("A house ad", True)):
        rows = table.filter((pl.col("served_as") == "house") == is_house)
        expected = rows["page"].n_unique() / len(views)
        if has_logs:
            expected = sum(share * views[page] for page, share in rows["page", "share"].rows()) / sum(views.values())
        assert legend.get(outcome, 0) == pytest.approx(expected, abs=0.011)
    assert percent(text_of(report, "actions").split()[0]) == pytest.approx(legend.get("A paying ad", 0), abs=0.011)
    assert sum(legend.values()) == pytest.approx(1, abs=0.03)
    pages = sum(int(row[1].split()[0]) for row in rows_of(report, f"Page{' view' * has_logs}s by outcome"))
    assert ("counts in each of its rows" in text_of(report, "actions")) == (pages > len(views))


def check_explain(out, plan, ad_ids):
    for page in TEXTS:
        said = re.findall(r"^  (\S+%) +(ad\d) ", printed("explain", out, "--page", page), re.MULTILINE)
        assert {ad_id: percent(share) for share, ad_id in said} == pytest.approx(plan[page], abs=0.011)
    for ad_id in ad_ids:
        said = re.findall(r"^  (\S+%) +(/[\w/]+)", printed("explain", out, "--ad", ad_id), re.MULTILINE)
        expected = {page: shares[ad_id] for page, shares in plan.items() if ad_id in shares}
        assert {page: percent(share) for share, page in said} == pytest.approx(expected, abs=0.011)


def check_the_exports(out, plan):
    printed("export", out, "--table=allocations", "--out", out.parent / "plan.csv")
    printed("export", out, "--out", out.parent / "public.json")
    table = by_page(pl.read_csv(out.parent / "plan.csv")["page", "ad_id", "share"].rows())
    public = json.loads((out.parent / "public.json").read_text())["pages"]
    for page in TEXTS:
        assert table[page] == pytest.approx(plan[page], abs=1e-6)
        assert public.get(page, {}).get("shares", {}) == pytest.approx(plan[page], abs=1e-4)


def check_the_lookup(out, plan):
    run = matching.load_run(out)
    for page in TEXTS:
        picks = Counter(ad.ad_id for draw in range(200) if (ad := run.pick(page, day=DAY, draw=(draw + 0.5) / 200)))
        for ad_id in picks.keys() | plan[page].keys():
            assert picks[ad_id] / 200 == pytest.approx(plan[page].get(ad_id, 0), abs=0.006)


@pytest.mark.slow
@settings(max_examples=6, phases=[Phase.explicit, Phase.generate])
@example(ads=CAPPED_ALONE, has_logs=False)
@example(ads=CAPPED_ALONE, has_logs=True)
@example(ads=CROWDED, has_logs=True)
@given(ads=st.lists(any_ad, min_size=3, max_size=6), has_logs=st.booleans())
def test_everything_agrees_with_allocations(tmp_path_factory, ads, has_logs):
    folder = tmp_path_factory.mktemp("site")
    ads = [{"ad_id": f"ad{number}"} | ad for number, ad in enumerate(ads)]
    arguments = nightly(folder, DAY, log(0, 24), *ads)
    if not has_logs:
        arguments = ["match", *(option for option in arguments[1:] if not option.startswith("--logs"))]
    summary, out = printed(*arguments), folder / "out"
    run = open_run(str(out))
    table, views = run.frame("allocations"), dict(run.frame("pages")["page", "views"].rows())
    plan = by_page(table["page", "ad_id", "share"].rows())
    check_the_summary(summary, table, views)
    check_the_report(run.read("report.html"), plan, table, views)
    check_explain(out, plan, [ad["ad_id"] for ad in ads])
    check_the_exports(out, plan)
    check_the_lookup(out, plan)
