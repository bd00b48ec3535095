"""`matching.match` and `matching.classify`, against the commands."""

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import matching

PAGES = pd.DataFrame({"URL": ["/golf"], "Page title": ["Choosing golf putters"]})


@pytest.fixture(autouse=True)
def several_batches(monkeypatch):
    monkeypatch.setattr("matching.steps.in_process._PAGES_AT_ONCE", 25)


def test_match_gives_what_the_command_gives(admatch, sample, tmp_path):
    paths = {name: sample / f"{name}.csv" for name in ("pages", "ads", "ctr")}
    options = "--top-k=2", "--date=2026-03-08", "--allow=crime", "--seed=3"
    admatch("match", *(f"--{name}={path}" for name, path in paths.items()), *options, "--out", tmp_path)
    run = matching.load_run(tmp_path)
    frames = {name: pd.read_csv(path).sample(frac=1, random_state=0) for name, path in paths.items()}
    for tables in (frames, paths):
        matched = matching.match(**tables, top_k=2, date="2026-03-08", allow="crime", seed=3)
        assert_frame_equal(matched.assignments, run.table("assignments"), check_exact=True)
        assert_frame_equal(matched.unassigned, run.table("unassigned"))
        assert matched.run.manifest["notes"] == run.manifest["notes"]


def test_classify_gives_what_the_command_gives(admatch, sample, tmp_path):
    labels = pd.DataFrame({"text": ["golf putter swing", "bank loan rates"], "category": ["Play", "Money"]})
    labels.to_csv(tmp_path / "labels.csv", index=False)
    admatch("classify", "--pages", sample / "pages.csv", "--labels", tmp_path / "labels.csv", "--out", tmp_path / "out")
    found = matching.classify(pd.read_csv(sample / "pages.csv"), labels=labels)
    assert_frame_equal(found, matching.load_run(tmp_path / "out").table("page_categories"), check_exact=True)


def test_an_index_mixed_ids_lists_and_timestamps_are_read():
    ads = pd.DataFrame(
        {
            "ad_id": [7, "007", "ended"],
            "title": ["Golf putters", "New golf putters", "Used golf putters"],
            "negative_keywords": [["soup", "stew"], [], None],
            "end": pd.to_datetime([None, "2026-03-08", "2026-03-07"]),
        }
    )
    matched = matching.match(PAGES, ads.set_index("ad_id"), date=pd.Timestamp("2026-03-08"))
    assert sorted(matched.assignments.ad_id) == ["007", "7"]


@pytest.mark.parametrize(
    ("ads", "options", "message"),
    [
        ({"title": ["Golf"]}, {}, "The ads frame.*ad_id"),
        ({"ad_id": ["a"], "title": ["Golf"]}, {"topk": 2}, "no option 'topk'. Is it 'top_k'"),
        ({"ad_id": ["a"], "title": ["Golf"]}, {"top_k": 0}, "top_k=0: give"),
        ({"ad_id": ["a"], "title": ["Golf"]}, {"date": "8/3/26"}, "YYYY-MM-DD"),
    ],
)
def test_a_mistake_names_the_frame_or_the_option(ads, options, message):
    with pytest.raises(matching.InputError, match=message):
        matching.match(PAGES, pd.DataFrame(ads), **options)


def test_a_blocklist_may_be_a_list():
    ads = pd.DataFrame({"ad_id": ["a"], "title": ["Golf putters"]})
    assert matching.match(PAGES, ads, blocklist=["/golf"]).unassigned["reason"].tolist() == ["blocklist"]


@pytest.mark.parametrize("options", [{"ads": None}, {"ads": [{"ad_id": "a"}]}, {"ctr": {"a": 0.1}}, {"top_k": "3"}])
def test_an_option_of_the_wrong_type_is_bad_input(options):
    with pytest.raises(matching.InputError, match=f"{next(iter(options))} is .*: give"):
        matching.match(PAGES, **{"ads": "ads.csv"} | options)


ADS = pd.DataFrame({"ad_id": [27, 28], "title": ["Golf putters", "Join my newsletter"]})


def test_the_result_recommends_and_explains_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matched = matching.match(PAGES, ADS)
    assert [ad.ad_id for ad in matched.recommend("/golf")] == ["27"]
    assert [ad.ad_id for ad in matched.recommend("/new", text="Choosing golf putters")] == ["27"]
    assert "not relevant enough" in (said := matched.explain("/golf", ad=28))
    assert "--" not in said
    assert not list(tmp_path.iterdir())


def test_the_commands_take_the_folder_that_match_writes(admatch, tmp_path):
    matched = matching.match(PAGES, ADS, out=tmp_path / "out")
    assert admatch("explain", tmp_path / "out", "--page=/golf").out == matched.explain("/golf") + "\n"
    admatch("export", tmp_path / "out", "--format=sqlite", "--out", tmp_path / "ads.db")
    assert "Golf putters" in (tmp_path / "out" / "report.html").read_text()


def test_a_failed_match_leaves_the_earlier_run(tmp_path):
    matching.match(PAGES, ADS, out=tmp_path)
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(matching.InputError, match="another out=, or add force=True"):
        matching.match(PAGES, ADS[1:], out=tmp_path)
    assert sorted(tmp_path.rglob("*")) == before


def test_clicks_make_the_two_kinds_of_bid_comparable():
    titles = ["Golf putters", "New golf putters"]
    ads = pd.DataFrame({"ad_id": ["a", "b"], "title": titles, "bid": [1, 5], "bid_type": ["cpc", "cpm"]})
    with pytest.raises(matching.InputError, match="add clicks= or ctr="):
        matching.match(PAGES, ads)
    clicks = pd.DataFrame({"ad_id": ["a", "b"], "impressions": 100_000, "clicks": 100})
    found = matching.match(PAGES, ads, clicks=clicks).assignments
    assert found.ad_id.tolist() == ["b", "a"]
    assert (found.score / found.relevance).tolist() == pytest.approx([0.005, 0.001], rel=0.05)


@pytest.mark.parametrize("given", [28, 28.0, "28"])
def test_the_fallback_ad_may_be_a_number(given):
    assert matching.match(PAGES, ADS[1:], fallback_ad=given).assignments.ad_id.tolist() == ["28"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ctr": "a", "clicks": "b"}, r"^ctr= and clicks= each give the click rates\. Keep one\.$"),
        ({"allow": "crim"}, "allow='crim': give one of 'death'"),
        ({"click_model": "lr"}, r"^click_model='lr' learns from clicks\. Add clicks=\.$"),
        ({"ctr_model": ADS}, "give a model from `train`"),
        ({"bandit_state": object()}, "give the folder"),
        ({"fallback_ad": "newsletter"}, r"Is it '28' \(Join my newsletter\)\?"),
        ({"force": True}, "Name one with out="),
        ({"out": "s3://bucket/out"}, "name a local folder"),
    ],
)
def test_advice_is_in_pythons_terms(options, message):
    with pytest.raises(matching.InputError, match=message):
        matching.match(PAGES, ADS, **options)
