import pandas as pd
import polars as pl
import pytest

import matching
from matching.errors import InputError
from matching.ranking.overrides import read_overrides
from matching.storage.files import LOCAL

ADS = pl.DataFrame({"ad_id": ["golf", "soup"], "title": ["Golf putters and golf clubs", "Onion soup recipes"]})
GOLF = "How to choose a golf putter, and golf clubs that suit your swing on the course."
GRIM = "Death toll rises after earthquake. Rescuers searched the rubble of the golf course for golf putters and clubs."
PAGES = {
    **dict.fromkeys(("/golf/a", "/golf/b", "/golf/banned", "/golf/grim", "/contact"), GOLF),
    "/quake": GRIM,
    "/vote": "Ministers and the opposition debated the election bill in parliament.",
}
OVERRIDES = """Page URL;Action;Value
/golf/*;Pin;SOUP
/golf/b;ban;soup
https://www.example.com/golf/banned/;ban;golf
/golf/grim;unsafe;a complaint
/quake;safe;
/contact;safe;
/vote*;category;Sports / Golf
/gone;ban;retired
/quake;pin;golf
"""


def read(tmp_path, text):
    (tmp_path / "overrides.csv").write_text(text)
    return read_overrides(LOCAL, str(tmp_path / "overrides.csv"), ADS)


@pytest.fixture(scope="module")
def matched(tmp_path_factory):
    (path := tmp_path_factory.mktemp("overrides") / "overrides.csv").write_text(OVERRIDES)
    pages = pd.DataFrame({"url": list(PAGES), "text": list(PAGES.values())})
    sponsor = pd.DataFrame(
        [{"ad_id": "sponsor", "title": "Tea", "target_pages": "/vote*", "target_categories": "Golf"}]
    )
    return matching.match(pages, pd.concat([ADS.to_pandas(), sponsor]), overrides=path, allow=["crime"])


@pytest.mark.parametrize(
    ("page", "ads"),
    [
        ("/golf/a", ["soup", "golf"]),
        ("/golf/b", ["golf"]),
        ("/golf/banned", ["soup"]),
        ("/golf/grim", []),
        ("/quake", ["golf"]),
        ("/contact", ["golf"]),
    ],
)
def test_each_correction_holds_and_the_longest_address_counts(matched, page, ads):
    assert matched.assignments.query("page == @page").ad_id.tolist() == ads
    assert [ad.ad_id for ad in matched.recommend(page)] == ads


def test_a_category_is_the_pages_own_for_all_that_follows(matched):
    assert (
        matched.run.table("page_categories").query("page == '/vote' and rank == 1").category.item() == "Sports > Golf"
    )
    assert "sponsor" in matched.assignments.query("page == '/vote'").ad_id.tolist()


def test_they_are_stored_with_the_run_and_hold_for_new_pages(matched):
    assert [ad.ad_id for ad in matched.recommend("/golf/new", text=GOLF)] == ["soup", "golf"]
    assert matched.recommend("/golf/grim/more", text=GOLF) == []
    assert "sponsor" in [ad.ad_id for ad in matched.recommend("/vote-2", text=PAGES["/vote"])]


@pytest.mark.parametrize(
    ("page", "ad", "said"),
    [
        ("/golf/a", None, "row 2 (/golf/* pin soup)"),
        ("/golf/b", "soup", "row 3 (/golf/b ban soup) (rule banned)"),
        ("/golf/grim", None, "row 5 (/golf/grim unsafe a complaint)"),
        ("/quake", None, "row 6 (/quake safe)"),
        ("/vote", None, "row 8 (/vote* category Sports > Golf)"),
    ],
)
def test_explain_names_the_row_that_decided(matched, page, ad, said):
    assert said in matched.explain(page, ad)


def test_a_row_that_comes_to_nothing_is_noted(matched):
    idle = [note.partition(":")[0] for note in matched.notes if "row 9 (/gone ban retired)" in note]
    assert idle == ["Bans of an ad that the ads file does not have", "Overrides that match no page"]


def test_of_two_patterns_as_long_the_one_that_keeps_ads_off_counts(tmp_path):
    overrides = read(tmp_path, "url,action,value\n/ab*,safe,\n*yz,unsafe,\n/ab*,ban,golf\n*yz,pin,golf\n")
    assert sorted(overrides.deciding(pl.DataFrame({"page": ["/abyz"]}))["action"]) == ["ban", "unsafe"]


def test_a_file_with_only_a_header_corrects_nothing(tmp_path):
    assert read(tmp_path, "url,action,value\n").deciding(pl.DataFrame({"page": ["/a"]})).is_empty()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("/a,pin,glof", r"row 2, column 'value': 'glof' is no ad's id, so it cannot be pinned.*'golf'"),
        ("/a,pin,", "needs the id of the ad"),
        ("/a,category,", "needs the page's category"),
        ("/a,block,", "'block' is not an action"),
        ("politics,safe,", "'politics' is not an address"),
        (",safe,", "the empty cell is not an address"),
        ("/a,pin,golf\n/A/*,ban,golf", r"row 2 \(/a pin golf\) contradicts .*row 3"),
        ("/a,safe,\nhttps://example.com/a/,unsafe,", "contradicts"),
        ("/a,category,Golf\n/a,category,Tennis", "contradicts"),
    ],
)
def test_a_mistake_is_refused_with_its_row(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, f"url,action,value\n{rows}\n")


def test_an_unknown_category_is_refused():
    overrides = pd.DataFrame([{"url": "/a", "action": "category", "value": "Sprots"}])
    with pytest.raises(InputError, match=r"row 1: the category 'Sprots' is not in the taxonomy\. Is it 'Sports'"):
        matching.match(pd.DataFrame({"url": ["/a"], "text": [GOLF]}), ADS.to_pandas(), overrides=overrides)


def test_an_update_obeys_them_for_the_pages_that_it_adds(admatch, tmp_path):
    overrides = pd.DataFrame(
        [("/golf/*", "pin", "soup"), ("/golf/grim", "unsafe", "")], columns=["url", "action", "value"]
    )
    pages = pd.DataFrame({"url": ["/putting", "/golf/new", "/golf/grim"], "text": GOLF})
    matching.match(pages[:1], ADS.to_pandas(), overrides=overrides, out=tmp_path / "out")
    pages[1:].to_csv(tmp_path / "new.csv", index=False)
    admatch("update", tmp_path / "out", "--pages", tmp_path / "new.csv")
    first = matching.load_run(tmp_path / "out").table("assignments").query("rank == 1")
    assert dict(first[["page", "ad_id"]].values) == {"/putting": "golf", "/golf/new": "soup"}
