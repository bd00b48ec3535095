"""`matching.match` and `matching.classify`, against the commands."""

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import matching

PAGES = pd.DataFrame({"URL": ["/golf"], "Page title": ["Choosing golf putters"]})


@pytest.fixture(autouse=True)
def several_batches(monkeypatch):
    monkeypatch.setattr("matching.publish.frames._PAGES_AT_ONCE", 25)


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
        assert matched.notes == run.manifest["notes"]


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
            "title": "Golf putters",
            "negative_keywords": [["soup", "stew"], [], None],
            "end": pd.to_datetime([None, "2026-03-08", "2026-03-07"]),
        }
    )
    matched = matching.match(PAGES, ads.set_index("ad_id"), date=pd.Timestamp("2026-03-08"))
    assert matched.assignments.ad_id.tolist() == ["007", "7"]


@pytest.mark.parametrize(
    ("ads", "options", "message"),
    [
        ({"title": ["Golf"]}, {}, "The ads frame.*ad_id"),
        ({"ad_id": ["a"], "title": ["Golf"]}, {"topk": 2}, "no option 'topk'. Is it 'top_k'"),
        ({"ad_id": ["a"], "title": ["Golf"]}, {"top_k": 0}, "top-k 0"),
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
