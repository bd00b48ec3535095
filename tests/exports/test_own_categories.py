"""A site that files its pages under names of its own."""

import json


def test_am_cat_keeps_the_sites_own_category_while_ortb2_states_iabs(admatch, tmp_path):
    (tmp_path / "pages.csv").write_text(
        "url,category,text\n"
        "/golf,Fairway,How to choose a golf putter and golf clubs that suit your swing on the course\n"
        "/stars,Tech,A telescope shows the rings of Saturn and the moons of Jupiter\n"
    )
    (tmp_path / "ads.csv").write_text("ad_id,title\nputters,Golf putters and golf clubs\n")
    admatch("match", f"--pages={tmp_path}/pages.csv", f"--ads={tmp_path}/ads.csv", f"--out={tmp_path}/out")
    admatch("export", tmp_path / "out", "--out", tmp_path / "ads.json")
    pages = json.loads((tmp_path / "ads.json").read_text())["pages"]

    assert pages["/stars"]["gam"]["am_cat"] == ["tech_d0da7ab8"]
    assert pages["/golf"]["ortb2"]["site"]["content"]["data"][0]["segment"] == [{"id": "483"}, {"id": "512"}]


def test_a_page_with_several_categories_of_its_own_has_them_all(admatch, tmp_path):
    (tmp_path / "pages.csv").write_text(
        "url,category,text\n/lamb,Wellness; Gardening; Cooking,Roast lamb with garlic\n"
    )
    (tmp_path / "ads.csv").write_text("ad_id,title\npans,Roasting pans\n")
    admatch("match", f"--pages={tmp_path}/pages.csv", f"--ads={tmp_path}/ads.csv", f"--out={tmp_path}/out")
    admatch("export", tmp_path / "out", "--format=prebid", "--out", tmp_path / "prebid.json")
    stated = json.loads((tmp_path / "prebid.json").read_text())["/lamb"]["ortb2"]["site"]["content"]["data"][0]

    assert {"232", "275", "216"} <= {segment["id"] for segment in stated["segment"]}
