import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from matching.exports import cdn
from matching.storage.files import LocalFiles
from matching.storage.locks import sole_writer
from tests.browser import browser_with
from tests.exports.conftest import small_tables
from tests.exports.written import contents
from tests.runners.test_remote_files import bucket_of

GOLF = "https://www.example.com/golf/?utm_source=news#top"
ALL = ["007", "=Spring Sale", "spring-sale"]


@pytest.fixture(autouse=True)
def several_files(monkeypatch):
    monkeypatch.setattr(cdn, "PAGES_PER_FILE", 1)


@pytest.fixture
def visit(export, make_run):
    """What the snippet answers for a page, in an export of a run with these settings."""

    def run(url=GOLF, now="2026-03-05T12:00Z", segment=None, **settings):
        folder = export("cdn", "--format", "json", run=make_run(**settings))
        with browser_with(folder / "admatch.js") as evaluate:
            return evaluate(
                "admatch.page({url: %s, now: new Date(%s), segment: %s}).then((found) => ({...found, "
                "ids: found.ads.map((ad) => ad.ad_id), picks: [0.1, 0.6, 0.9].map((n) => found.pick(n)?.ad_id)}))",
                *(url, now, segment),
            )

    return run


def test_the_snippet_finds_a_pages_ads_and_what_ad_servers_take(visit):
    found = visit()

    assert found["ids"] == ALL
    assert [ad.get("url") for ad in found["ads"]] == ["https://shop.example/putter", None, None]
    assert found["gam"]["am_ad"][::2] == ["007", "spring-sale"]
    assert found["ortb2"]["site"]["content"]["data"][0]["segment"] == [{"id": "483"}, {"id": "512"}]
    assert visit("https://example.com/caf%C3%A9?p=1")["ids"] == ["007"]


def test_an_ads_image_reaches_the_snippet_unless_it_is_a_script(visit):
    images = pl.Series("image", ["https://shop.example/1.png", "javascript:go()", None, None])
    found = visit(ads=small_tables("/golf")["ads"].with_columns(images))

    assert [ad.get("image") for ad in found["ads"]] == ["https://shop.example/1.png", None, None]


@pytest.mark.parametrize("path", ["/obituary", "/never-seen"])
def test_an_excluded_or_unknown_page_gets_nothing_even_for_a_segment(visit, path):
    found = visit(f"https://example.com{path}", segment=4242)

    assert (found["ids"], found["picks"], found["gam"], found["ortb2"]) == ([], [None] * 3, {}, {})


@pytest.mark.parametrize(
    ("timezone", "now", "ids"),
    [
        (None, "2026-03-11T04:59Z", ALL),
        (None, "2026-03-11T05:00Z", ALL[1:]),
        ("Asia/Tokyo", "2026-03-10T14:59Z", ALL),
        ("Asia/Tokyo", "2026-03-10T15:00Z", ALL[1:]),
        (None, "2026-02-28T12:00Z", ALL[:2]),
    ],
)
def test_an_ad_runs_from_its_first_to_its_last_day_at_the_site(visit, timezone, now, ids):
    found = visit(now=now, timezone=timezone)

    assert found["ids"] == ids
    assert len(found["gam"]["am_ad"]) == len(ids)


def test_a_segment_gets_its_own_ads_on_the_views_that_are_not_booked(visit):
    found = visit(segment=4242)

    assert found["ids"] == ["spring-sale", "=Spring Sale"]
    assert found["picks"] == ["spring-sale", "spring-sale", "=Spring Sale"]
    assert visit(segment=1)["ids"] == ALL


def test_picks_follow_the_plan_and_an_ended_ads_share_goes_to_one_with_no_cap(visit):
    assert visit()["picks"] == ["007", "007", "=Spring Sale"]
    assert visit(now="2026-04-01T12:00Z")["picks"] == ["spring-sale", "spring-sale", "=Spring Sale"]
    assert visit(now="2026-04-02T12:00Z")["picks"] == ["spring-sale"] * 3  # past the share's `until`


@pytest.mark.parametrize(
    ("host", "site"), [("www.shop.example", "shop.example"), ("xn--bcher-kva.example", "bücher.example")]
)
def test_with_several_sites_the_host_counts(visit, host, site):
    settings = {"site": ["example.com", f"www.{site}"], "golf": f"{site}/golf"}

    assert visit(f"https://{host}/golf", **settings)["ids"] == ALL
    assert visit("https://example.com/golf", **settings)["ids"] == []


def test_without_its_files_the_snippet_answers_with_no_ads(export):
    folder = export("cdn", "--format", "json")
    (folder / "index.json").unlink()

    with browser_with(folder / "admatch.js") as evaluate:
        assert evaluate("(await admatch.page({url: %s})).ads", GOLF) == []


def test_public_files_hold_no_bid_or_score_and_can_stand_in_a_script(export):
    text = export("ads.json").read_text()

    assert json.loads(text)["ads"]["spring-sale"]["title"] == "Café </script>"
    assert not any(word in text for word in ("bid", "score", "1.2345", "<", "unused"))


def test_a_second_export_leaves_no_file_with_a_withdrawn_page_and_deletes_nothing_else(export, make_run):
    folder = export("cdn", "--format", "json")
    own = {"logo.svg": b"mine", "data/prices.json": b"mine"}
    for name, content in own.items():
        (folder / name).write_bytes(content)
    run = make_run(golf="/links")

    export("cdn", "--format", "json", run=run)
    assert not any(b"/golf" in content for content in contents(folder).values())

    export("cdn", "--format", "json", run=run)
    assert contents(folder) == contents(export("fresh", "--format", "json", run=run)) | own


def test_an_export_writes_only_what_changed_and_serves_readers_of_the_index_before(export, make_run, monkeypatch):
    folder = export("cdn", "--format", "json")
    index, written, write = (folder / "index.json").read_bytes(), [], LocalFiles.write
    shares = small_tables("/golf")["allocations"].with_columns(pl.col("share").replace({0.75: 0.5, 0.25: 0.5}))
    run = make_run(allocations=shares)
    monkeypatch.setattr(LocalFiles, "write", lambda *call: (written.append(Path(call[1]).name), write(*call)))

    for _ in range(2):
        export("cdn", "--format", "json", run=run)
        assert [name[:7] for name in written] == ["admatch", "index.j"]
        if not (folder / "cached.json").exists():
            (folder / "cached.json").write_bytes(index)
            assert golf_ads_with_cached_index(folder) == (ALL, 1)
    assert golf_ads_with_cached_index(folder) == (ALL, 2)


def test_the_files_of_release_0_1_go_as_any_others_do(export, tmp_path):
    (old := tmp_path / "cdn" / "data" / f"admatch-{'0' * 16}-0.json").parent.mkdir(parents=True)
    old.write_text('{"pages":{"/golf":{}},"ads":{}}')
    (tmp_path / "cdn" / "index.json").write_text(f'{{"admatch":1,"prefix":"data/admatch-{"0" * 16}-","files":1}}')

    assert [export("cdn", "--format=json") and old.exists() for _ in range(2)] == [True, False]


def golf_ads_with_cached_index(folder):
    """The ads, and how often the index was asked for."""
    with browser_with(folder / "admatch.js") as evaluate:
        cached = "(url, {cache}) => plain(url.href.endsWith('index.json') && ++asked && cache == 'default' ? old : url)"
        evaluate(
            f"(asked = 0, plain = fetch, old = new URL(%s), fetch = {cached}, 0)", (folder / "cached.json").as_uri()
        )
        ads = evaluate("(await admatch.page({url: %s, now: new Date('2026-03-05')})).ads", GOLF)
        return [ad["ad_id"] for ad in ads], evaluate("asked")


@pytest.mark.parametrize("failing", [".json", "admatch.js"])
def test_a_failed_export_leaves_the_earlier_one_as_it_was(export, make_run, monkeypatch, failing):
    folder = export("cdn", "--format", "json")
    (folder / "admatch.js").write_text("// admatch: of an earlier release")
    before, run, write = contents(folder), make_run(golf="/links"), LocalFiles.write

    def full_disk(self, path, data):
        if path.endswith(failing):
            raise OSError("No space left on device")
        write(self, path, data)

    monkeypatch.setattr(LocalFiles, "write", full_disk)

    assert "No space left" in export("cdn", "--format", "json", run=run, expect=1)
    assert contents(folder) == before


DIES_AT_A_CHANGE = """
import os, sys
from beam_jobs.cli import main
from matching.exports import cdn
cdn.PAGES_PER_FILE = 1
event, ending = sys.argv[1:3]
def die(name, paths):
    if name == event and any(str(path).endswith(ending) for path in paths):
        os._exit(9)
sys.addaudithook(die)
main(sys.argv[3:])
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("event", "ending", "served"),
    [("os.rename", ".json", "/golf"), ("os.rename", "index.json", "/golf"), ("os.remove", ".json", "/links")],
)
def test_a_killed_export_leaves_a_whole_one_and_the_next_clears_the_rest(export, make_run, event, ending, served):
    folder = export("cdn", "--format", "json")
    command = ["export", make_run(golf="/links"), "--format", "json", "--out", folder]

    assert subprocess.run([sys.executable, "-c", DIES_AT_A_CHANGE, event, ending, *command]).returncode == 9

    index = json.loads((folder / "index.json").read_text())
    names = (f"data/admatch-{version}-{number}.json" for number, version in enumerate(index["files"]))
    parts = [json.loads((folder / name).read_text()) for name in names]
    assert {page for part in parts for page in part["pages"]} == {served, "/café?p=1", "/no-ads"}
    export("cdn", "--format=json", run=(run := make_run(golf="/greens")))
    assert contents(export("cdn", "--format=json", run=run)) == contents(export("fresh", "--format=json", run=run))


def test_a_second_export_to_a_folder_that_is_being_written_is_refused(export, make_run):
    folder = export("cdn", "--format", "json")
    before = contents(folder)

    with sole_writer(str(folder)):
        assert "another admatch is writing here" in export("cdn", "--format=json", run=make_run("/links"), expect=2)
    assert contents(folder) == before


def test_a_bucket_gets_the_same_files_as_a_folder(admatch, export, make_run):
    with bucket_of({"cdn/logo.svg": b"mine"}) as store:
        store.write = lambda bucket, name, data: store.objects.update({name: bytes(data)})
        for golf in ("/golf", "/links"):
            admatch("export", run := make_run(golf=golf), "--format", "json", "--out", "s3://bucket/cdn/")
            on_disk = contents(export("cdn", "--format", "json", run=run)) | {"logo.svg": b"mine"}

    assert store.objects == {f"cdn/{name}": content for name, content in on_disk.items()}


def test_somebody_elses_index_is_not_replaced(export, tmp_path):
    (tmp_path / "public").mkdir()
    (tmp_path / "public" / "index.json").write_text("[]")

    assert "index.json was not written by admatch" in export("public", "--format", "json", expect=2)
    assert contents(tmp_path / "public") == {"index.json": b"[]"}
