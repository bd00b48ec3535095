import pytest

import matching
from matching.exports.formats import FORMATS
from tests.report.reports import text_of

LOG = '203.0.113.1 - - [01/Mar/2026:10:00:00 +0100] "GET /golf HTTP/1.1" 200 9\n'
PAGES = "url,title,text\n/golf,Putters,How to choose a golf putter that suits your swing.\n"
ADS = "ad_id,title,advertiser\n007,Golf putters fitted to your swing,Acme\n"
CASES = {
    "one of each": ({"logs": LOG, "pages": PAGES, "ads": ADS}, ["007"], "100% of page views get a paying ad"),
    "no page to name": ({"logs": LOG, "ads": ADS}, [], "Not named here: 1 page"),
    "no running ad": (
        {"pages": PAGES, "ads": "ad_id,title,status,advertiser\n007,Golf,paused,Acme\n"},
        [],
        "No ad runs on this day",
    ),
    "a blank page": ({"pages": "url,title\n/golf,\n", "ads": ADS}, [], "Too little text to match"),
}


@pytest.mark.parametrize(("inputs", "ads", "reported"), CASES.values(), ids=CASES)
def test_a_tiny_run_is_reported_explained_exported_and_looked_up(admatch, tmp_path, inputs, ads, reported):
    out = tmp_path / "out"
    for name, text in inputs.items():
        (tmp_path / name).write_text(text)
    admatch("run" if "logs" in inputs else "match", *(f"--{name}={tmp_path / name}" for name in inputs), "--out", out)

    assert reported in text_of((out / "report.html").read_bytes(), "actions")
    assert ("is on the page" if ads else "is not on the page") in admatch(
        "explain", out, "--page=/golf", "--ad=007"
    ).out
    assert [ad.ad_id for ad in matching.load_run(out).recommend("/golf", history=["/other"])] == ads
    assert "1 ad of Acme" in admatch("export", out, "--advertiser=acme", "--out", tmp_path / "acme.html").out
    for name in FORMATS.keys() - {"advertiser"}:
        assert " of 1 page: " in admatch("export", out, "--format", name, "--out", tmp_path / name).out
