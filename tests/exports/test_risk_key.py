import json

import pandas as pd
import pytest

import matching

GOLF = "How to choose a golf putter that suits your swing."
TEXTS = {
    "/golf": GOLF,
    "/knitting": "Cast on forty stitches and knit every row.",
    "/robbery": "Police arrested two men after an armed robbery.",
    "/flood": "Thousands were evacuated as floodwaters rose.",
    "/cleared": "Police arrested two men after an armed robbery.",
    "/marked": GOLF,
    "/russian": "Как выбрать клюшку для гольфа",
    "/blocked": GOLF,
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("risks")
    (folder / "overrides.csv").write_text("url,action,value\n/cleared,safe,\n/marked,unsafe,\n")
    pages, ads = (
        pd.DataFrame({"url": TEXTS.keys(), "text": TEXTS.values()}),
        pd.DataFrame({"ad_id": ["a"], "title": [GOLF]}),
    )
    rules = {"allow": ["disaster"], "blocklist": ["/blocked"], "overrides": folder / "overrides.csv"}
    matching.match(pages, ads, out=folder / "run", **rules)
    return folder / "run"


def exported(admatch, run, out, name):
    admatch("export", run, "--format", name, "--out", out)
    return json.loads(out.read_text())


def test_ad_manager_can_tell_a_safe_an_unsafe_and_an_unknown_page_apart(admatch, run, tmp_path):
    pages = exported(admatch, run, tmp_path / "gam.json", "gam")
    assert {page: keys["am_risk"] for page, keys in pages.items()} == {
        **{page: ["none"] for page in ("/golf", "/knitting", "/cleared")},
        "/robbery": ["crime"],
        "/flood": ["disaster"],
        "/marked": ["override"],
        "/russian": ["unread"],
    }


def test_the_public_files_vouch_for_safe_pages_and_name_no_page_that_is_kept_clear(admatch, run, tmp_path):
    pages = exported(admatch, run, tmp_path / "public.json", "json")["pages"]
    assert {page for page, entry in pages.items() if entry["gam"]["am_risk"] == ["none"]} == {
        "/golf",
        "/knitting",
        "/cleared",
    }
    assert not pages.keys() & {"/robbery", "/marked", "/blocked"}
