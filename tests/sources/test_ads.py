import csv
from datetime import date

import polars as pl
import pytest

from matching.errors import InputError
from matching.sources.ads import column_notes, conform_ads, read_ads
from matching.storage.files import LOCAL


def ad(**cells):
    return conform_ads(pl.DataFrame([{"ad_id": "a", "title": "Golf clubs", **cells}]), "ads.csv").row(0, named=True)


@pytest.mark.parametrize("link", ["www.shop.example/mixer", "shop.example", "bücher.example:8080?a=b.html"])
def test_a_link_that_starts_with_a_host_is_https(link):
    assert ad(url=link)["url"] == f"https://{link}"


@pytest.mark.parametrize(
    "link",
    ["/mixer", "shop/a.b", "offer.html", "go.php?id=1", "../a", "http://a.example", "mailto:a@b.example", "v1.2/a"],
)
def test_any_other_link_stays(link):
    assert ad(url=link)["url"] == link


def test_the_mistakes_of_all_rows_are_reported_together(tmp_path):
    (tmp_path / "ads.csv").write_text(
        "id,title,status,end,bid\n1,A,,,\n1,B,,,\n3,C,Actve,,\n4,D,,31/02/2027,\n,E,,,\n6,F,,,-1\n7,G,Pased,,\n"
    )
    with pytest.raises(InputError) as raised:
        read_ads(LOCAL, str(tmp_path / "ads.csv"))
    assert len(str(raised.value).splitlines()) == 5
    for said in ("rows 2 and 3", "'Actve'", "like this: 4, 8", "is not a date", "needs an id", "is negative"):
        assert said in str(raised.value)


def test_a_header_with_a_column_missing_is_told_which_names_are_not_known():
    with pytest.raises(InputError, match=r"no column `ad_id`.*not known: 'No\.', 'Blurb'\. "):
        conform_ads(pl.DataFrame({"No.": [1], "Name": "Golf", "Blurb": "Clubs"}), "ads.csv")


def test_a_full_row_in_an_ad_servers_words(tmp_path):
    (tmp_path / "ads.csv").write_text(
        "ID;Headline;Landing page;Category;Brand;Tags;Negatives;Excluded categories;Creative size;Rate;Cost type;"
        "Status;Start date;End date;Goal;Impression cap;Impressions\n"
        '007;Clubs;https://a.example;Sports>Golf;Acme;iron, putter;-[mini golf], "crazy golf";'
        "Death, Injury, or Military Conflict | News / Crime;300 X 250, 728×90;2,50 €;CPM;"
        "Delivering;01/03/2026;31/03/2026;12.500;20.000;5\n",
        encoding="utf-8",
    )
    assert read_ads(LOCAL, str(tmp_path / "ads.csv")).to_dicts() == [
        {
            "ad_id": "007",
            "title": "Clubs",
            "description": "",
            "url": "https://a.example",
            "image": None,
            "category": "Sports > Golf",
            "advertiser": "Acme",
            "exclusive_group": None,
            "keywords": ["iron", "putter"],
            "negative_keywords": ["mini golf", "crazy golf"],
            "blocked_categories": ["Death, Injury, or Military Conflict", "News > Crime"],
            "size": ["300x250", "728x90"],
            "bid": 2.5,
            "bid_type": "cpm",
            "active": True,
            "start": date(2026, 3, 1),
            "end": date(2026, 3, 31),
            "impression_goal": 12500,
            "max_impressions": 20000,
            **{name: [] for name in ("target_pages", "target_categories", "target_keywords", "accepts")},
            "priority": "standard",
        }
    ]


def test_blank_columns_have_the_types_of_filled_ones():
    ads = conform_ads(pl.DataFrame({"id": [2, 1], "description": ["b", "a"]}), "ads")
    assert ads.select("ad_id", "bid", "bid_type", "active", "size").row(0) == ("1", None, "cpc", True, [])
    assert set(ads.dtypes) == {pl.String(), pl.List(pl.String), pl.Float64(), pl.Boolean(), pl.Date(), pl.Int64()}


@pytest.mark.parametrize(
    ("cells", "active"),
    [
        ({"status": "ENABLED"}, True),
        ({"status": "Eligible (limited)"}, True),
        ({"status": "Paused"}, False),
        ({"status": "CAMPAIGN_PAUSED"}, False),
        ({"active": False}, False),
        ({"paused": "yes"}, False),
        ({"status": "active", "Campaign status": "paused"}, False),
    ],
)
def test_an_ad_runs_unless_some_status_stops_it(cells, active):
    assert ad(**cells)["active"] is active


@pytest.mark.parametrize(
    ("cells", "expected"),
    [({"Max CPC": 2}, (2, "cpc")), ({"CPM": 3}, (3, "cpm")), ({"cpc": 2, "cpm": 3, "bid type": "cpm"}, (3, "cpm"))],
)
def test_a_bid_column_may_name_its_kind(cells, expected):
    assert (ad(**cells)["bid"], ad(**cells)["bid_type"]) == expected


@pytest.mark.parametrize(
    ("size", "expected"),
    [("Leaderboard (728x90)", ["728x90"]), ("300x250 320x50", ["300x250", "320x50"]), ("fluid", [])],
)
def test_sizes_have_one_spelling(size, expected):
    assert ad(size=size)["size"] == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"status": "maybe"}, "'maybe' is not a known status"),
        ({"bid_type": "cpa"}, "cpc or cpm"),
        ({"bid": -1}, "negative"),
        ({"cpc": 1, "cpm": 2}, "Keep one"),
        ({"cpc": 1, "bid_type": "cpm"}, "not the kind of bid"),
        ({"size": "big"}, "'big' is not a size"),
        ({"start": "2026-03-02", "end": "2026-03-01"}, "before the ad's start"),
        ({"ad_id": " "}, "needs an id"),
        ({"ad_id": "6.12346E+11"}, "rounded"),
        ({"ad_id": "Total", "title": ""}, "'Total' has no title"),
    ],
)
def test_a_bad_cell_is_named(cells, message):
    with pytest.raises(InputError, match=rf"ads\.csv, row 1.*{message}"):
        ad(**cells)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("ad_id,title\ndup-7,a\nb,b\ndup-7,c\n", "'dup-7' is on rows 2 and 4"),
        ("title\na\n", "no column `ad_id`"),
        ("ad_id,title\n", "no ads"),
    ],
)
def test_a_bad_catalogue_is_refused(tmp_path, content, message):
    (tmp_path / "ads.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        read_ads(LOCAL, str(tmp_path / "ads.csv"))


GOLF, TENNIS = {"Campaign": "Sport", "Ad Group": "Golf"}, {"Campaign": "Sport", "Ad Group": "Tennis"}
ACCOUNT = [
    {"Account keyword type": "Negative Broad", "Keyword": "scam"},
    {"Shared set name": "Jobs", "Keyword": "salary"},
    {"Campaign": "Sport", "Start Date": "2026-03-01", "End Date": "[]", "Campaign Status": "Enabled"},
    {"Campaign": "Sport", "Shared set name": "Jobs"},
    {"Campaign": "Sport", "ID": "2840", "Location": "United States"},
    {"Campaign": "Sport", "Keyword": "free", "Criterion Type": "Campaign Negative Broad"},
    {"Campaign": "Sport", "Link Text": "Sale", "Description Line 1": "Half price", "End Date": "2026-03-02"},
    {**GOLF, "Max CPC": "1.50", "Max CPM": "0.01", "Ad Group Status": "Enabled"},
    {**GOLF, "Keyword": "+golf +clubs", "Criterion Type": "Broad", "Max CPC": "9.00", "Status": "Enabled"},
    {**GOLF, "Keyword": "tees", "Criterion Type": "Exact", "Status": "Paused"},
    {**GOLF, "Keyword": '"mini golf"', "Criterion Type": "Negative Phrase"},
    {
        **GOLF,
        "Headline 1": "{KeyWord:Golf Clubs}",
        "Headline 1 position": "1",
        "Headline 15": "Irons",
        "Description 4": "Fitted",
    },
    {**GOLF, "Headline 1": "Putters", "Status": "Enabled", "Approval Status": "Disapproved"},
    {**TENNIS, "Max CPC": "0.01", "Max CPM": "4.00", "Ad Group Status": "Paused"},
    {**TENNIS, "Headline 1": "Rackets", "Status": "Enabled"},
    {"Campaign": "Food", "Campaign Status": "Paused"},
    {"Campaign": "Food", "Ad Group": "Golf", "Headline 1": "Pies", "Status": "Enabled"},
]


def exported(folder, rows):
    with (folder / "editor.csv").open("w", encoding="utf-16", newline="") as file:
        writer = csv.DictWriter(file, list({name: None for row in rows for name in row}), delimiter="\t")
        writer.writeheader()
        writer.writerows(rows)
    return {ad["title"]: ad for ad in read_ads(LOCAL, str(folder / "editor.csv")).to_dicts()}


def test_an_editor_ad_inherits_from_its_ad_group_and_campaign(tmp_path):
    ads = exported(tmp_path, ACCOUNT)
    assert {title: (ad["active"], ad["bid"], ad["bid_type"]) for title, ad in ads.items()} == {
        "Golf Clubs | Irons": (True, 1.5, "cpc"),
        "Putters": (False, 1.5, "cpc"),
        "Rackets": (False, 4, "cpm"),
        "Pies": (False, None, "cpc"),
    }
    clubs = ads["Golf Clubs | Irons"]
    assert (clubs["description"], clubs["start"], clubs["end"]) == ("Fitted", date(2026, 3, 1), None)
    assert clubs["keywords"] == ["golf clubs"]
    assert sorted(clubs["negative_keywords"]) == ["free", "mini golf", "salary", "scam"]
    assert (ads["Pies"]["keywords"], ads["Pies"]["negative_keywords"]) == ([], ["scam"])


def test_editor_ads_keep_their_made_ids_in_another_export(tmp_path):
    first = exported(tmp_path, ACCOUNT)
    assert exported(tmp_path, ACCOUNT[::-1] + ACCOUNT[-1:]) == first
    assert exported(tmp_path, ACCOUNT[-1:])["Pies"]["ad_id"] == first["Pies"]["ad_id"]


def test_an_editor_export_without_ads_is_refused(tmp_path):
    with pytest.raises(InputError, match="no row has a headline"):
        exported(tmp_path, [{**GOLF, "Headline 1": ""}])


@pytest.mark.parametrize(
    ("header", "cells", "bid", "note"),
    [
        ("id,title,Price", "1,Shears,3", 3, "'Price' is read as the bid"),
        ("id,title,Price,CPC", "1,Shears,30,0.5", 0.5, "ignored: 'Price'."),
        ("id,title,Flight End,Expires", "1,Shears,2026-01-01,2026-02-01", None, "ignored: 'Expires'."),
        ("id,Headline 1,Owner", "1,Shears,Sales", None, "ignored: 'Owner'."),
        ("Campaign,Ad Group,Headline 1,Labels,Price", "Garden,Tools,Shears,x,3", None, None),
    ],
)
def test_a_column_that_is_guessed_or_ignored_is_noted_unless_the_editor_wrote_it(tmp_path, header, cells, bid, note):
    (path := tmp_path / "ads.csv").write_text(f"{header}\n{cells}\n")
    assert read_ads(LOCAL, str(path))["bid"].item() == bid
    assert [note in given for given in column_notes(LOCAL, str(path))] == ([True] if note else [])


def test_a_mistake_names_its_column_as_the_file_does():
    with pytest.raises(InputError, match=r"column 'End date'.*before the ad's start"):
        ad(**{"Start date": "2026-03-15", "End date": "2026-03-01"})


def test_competitive_separation_is_a_group_but_competitors_may_not_be(tmp_path):
    assert ad(**{"Competitive Separation": "golf"})["exclusive_group"] == "golf"
    assert ad(Competitors="Rival Ltd")["exclusive_group"] is None
    (tmp_path / "ads.csv").write_text("ad_id,title,Competitors\na,Golf clubs,Rival Ltd\n")
    assert "rename it exclusive_group" in " ".join(column_notes(LOCAL, str(tmp_path / "ads.csv")))


@pytest.mark.parametrize(
    ("priority", "spellings"),
    [
        ("sponsorship", ["Sponsorship", "4", "1", 4.0, "4.0", "SPONSORSHIP (4)", "Override"]),
        ("standard", [None, "", "Standard", "5", "Standard (8)", "High", "PRICE_PRIORITY", "12 - Network", 15]),
        ("house", ["HOUSE", "16", "House (16)"]),
    ],
)
def test_a_priority_is_read_by_ad_managers_names_and_numbers(priority, spellings):
    assert {ad(priority=spelt)["priority"] for spelt in spellings} == {priority}


def test_target_pages_are_parted_by_separators_and_spaces():
    found = ad(target_pages="/politics/* /a b, https://example.com/c; Run of site")["target_pages"]
    assert found == ["/politics/*", "/a b", "https://example.com/c", "*"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"priority": "17"}, "row 1, column 'priority': '17' is not a known priority"),
        ({"priority": "urgent"}, "If the column means something else, rename it"),
        ({"target_pages": "/news, politics"}, "'/news, politics' is not an address or a pattern"),
    ],
)
def test_an_unknown_priority_and_a_target_that_is_no_address_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        ad(**cells)


def test_labels_and_assets_with_a_description_are_no_ads(tmp_path):
    others = [
        {"Label": "Bakery", "Color": "#ff8800", "Description": "Accounts that sell bread", "Status": "Enabled"},
        {"Campaign": "Sport", "Headline": "Get a quote", "Description": "A lead form", "Call to action": "Apply"},
        {**GOLF, "Header 1": "Irons", "Description 1": "A price list", "Price 1": "9.00 USD"},
    ]
    assert exported(tmp_path, ACCOUNT + others) == exported(tmp_path, ACCOUNT)


def test_an_asset_group_is_an_ad(tmp_path):
    group = {"Campaign": "Max", "Asset Group": "Clubs", "Headline 1": "Irons", "Asset Group Status": "Paused"}
    assert not exported(tmp_path, [*ACCOUNT, group])["Irons"]["active"]


@pytest.mark.parametrize(
    ("strategy", "per_click", "per_mille", "bid"),
    [
        ("Maximize conversions", "0.01", "0.01", (None, "cpc")),
        ("Target CPA", "2.00", "0.01", (None, "cpc")),
        ("", "0.01", "0.01", (None, "cpc")),
        ("Manual CPC", "0.01", "0.01", (0.01, "cpc")),
        ("Manual CPM", "2.00", "4.00", (4, "cpm")),
    ],
)
def test_only_the_bid_that_the_strategy_uses_is_a_bid(tmp_path, strategy, per_click, per_mille, bid):
    rows = [
        {"Campaign": "Sport", "Bid Strategy Type": strategy},
        {**GOLF, "Max CPC": per_click, "Max CPM": per_mille},
        {**GOLF, "Headline 1": "Irons"},
    ]
    irons = exported(tmp_path, rows)["Irons"]
    assert (irons["bid"], irons["bid_type"]) == bid


@pytest.mark.parametrize(
    ("account", "name"),
    [({}, "Acme"), ({"Account": "123-456-7890"}, "Acme"), ({"Account": "1", "Account name": "Acme UK"}, "Acme UK")],
)
def test_an_account_is_one_advertiser(tmp_path, account, name):
    names = ["Acme", "Acme", "Acme Golf", ""]
    rows = [{**account, **GOLF, "Headline 1": f"Ad {n}", "Business name": name} for n, name in enumerate(names)]
    assert {ad["advertiser"] for ad in exported(tmp_path, rows).values()} == {name}
