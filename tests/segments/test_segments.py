import polars as pl
import pytest
from polars.testing import assert_frame_equal

from beam_jobs.transforms import segments as transform
from matching.segments import matrix

TABLES = "user_pages user_segments page_segments segments segment_pages segment_categories segment_priors".split()
GROUP = pl.col("name").str.split("-").list.first()


def views_of(*rows):
    return pl.DataFrame([(*row, "night") for row in rows], ["name", "page", "daypart"], orient="row")


def segment_of(found, name):
    return found["user_segments"].filter(name=name)["segment"].item()


def test_planted_groups_are_found_named_and_described(find, readers):
    views = readers(golf=200, tennis=150, physics=100)
    found = find(views)
    assert found.ids == {"Golf": 1, "Tennis": 2, "Physics": 3}
    planted = {"golf": 1, "tennis": 2, "physics": 3}
    assert found["user_segments"].select((GROUP.replace_strict(planted) == pl.col("segment")).mean()).item() > 0.98
    pages = found["page_segments"].filter(pl.col("page") != "/")
    assert pages["page"].str.split("/").list.get(1).replace_strict(planted).to_list() == pages["segment"].to_list()
    golf = found["segments"].row(0, named=True)
    assert golf["top_pages"][0] == "/golf/story-1"
    assert all(page.startswith("/golf/") for page in golf["top_pages"])
    assert golf["top_categories"] == ["Sports > Golf"]
    assert golf["morning"] > 0.97
    assert found["segments"]["views"].sum() == views.height
    assert found.manifest["notes"] == []


def test_tables_agree_with_plain_counts_of_the_views(find, readers):
    views = readers(golf=100, physics=100)
    found = find(views, shards=3)
    counted = views.group_by("name", "page").len("views")
    assert_frame_equal(
        found["user_pages"], counted, check_row_order=False, check_column_order=False, check_dtypes=False
    )
    pairs = (
        counted.join(found["user_segments"], on="name")
        .group_by("segment", "page")
        .agg(pl.col("views").sum(), users=pl.len())
    )
    assert pairs["users"].min() < 5
    assert_frame_equal(
        found["segment_pages"], pairs.filter(pl.col("users") >= 5), check_row_order=False, check_dtypes=False
    )
    own = pairs.filter(segment=found.ids["Golf"])
    share = own.filter(pl.col("page").str.starts_with("/golf/"))["users"].sum() / own["users"].sum()
    site = pairs.filter(pl.col("page").str.starts_with("/golf/"))["users"].sum() / pairs["users"].sum()
    interest = found["segment_categories"].filter(segment=found.ids["Golf"], category="Sports > Golf")
    assert interest.select("share", "lift").row(0) == pytest.approx((share, share / site))


def test_sharding_row_order_and_key_change_nothing_even_when_the_fit_samples(find, readers, monkeypatch):
    monkeypatch.setattr(matrix, "SAMPLE_USERS", 400)
    monkeypatch.setattr(matrix, "MAX_PAGES_OF_A_USER", 8)
    views = readers(loyalty=0.6, golf=300, tennis=250, physics=250)
    whole = find(views, out="whole")
    monkeypatch.setattr(transform, "CELLS_PER_PAGE_SHARD", 1_000)
    split = find(views.sample(fraction=1, shuffle=True, seed=1), out="split", shards=5, key="another")
    assert whole.manifest["counts"]["segments"] == 3
    assert len(list(split.run.parts("page_segments"))) > 1
    for table in TABLES:
        keys = [name for name in ("name", "page_segment", "segment", "page", "category") if name in whole[table]]
        assert_frame_equal(whole[table].sort(keys), split[table].sort(keys), check_exact=True)


def test_one_view_visitors_are_placed_but_do_not_shape_the_fit(find, readers):
    views = readers(golf=150, physics=100)
    passing = views_of(*((f"passing-{n}", "/viral") for n in range(2_000)), ("single-0", "/physics/story-2"))
    without, with_them = find(views, out="without"), find(pl.concat([views, passing]), out="with")
    assert with_them["user_segments"].height == 2_251
    assert segment_of(with_them, "single-0") == without.ids["Physics"]
    regulars = with_them["user_segments"].join(views, on="name", how="semi")
    assert_frame_equal(regulars, without["user_segments"], check_row_order=False)


def test_the_heaviest_user_and_the_home_page_decide_nothing(find, readers):
    views = readers(golf=100, physics=100)
    everything = [("proxy-0", page) for page in views["page"].unique()] * 300
    home = [(name, "/") for name in views["name"].unique().sort()[::2]] * 50
    found = find(pl.concat([views, views_of(*everything, *home)]))
    assert sorted(found.ids) == ["Golf", "Physics"]
    assert found["segments"]["users"].min() >= 98


def test_users_with_no_groups_get_one_segment_and_the_reason(find, readers):
    found = find(readers(loyalty=0, golf=300, tennis=300, physics=300))
    assert found.ids == {"All visitors": 1}
    assert found.manifest["notes"] == ["One segment: the users do not fall into groups that read different pages."]


def test_a_given_number_is_kept(find, readers):
    assert find(readers(golf=100, tennis=100, physics=100), segments=2)["segments"].height == 2


def test_a_group_under_the_floor_gets_no_segment_even_if_asked_for(find, readers):
    found = find(readers(loyalty=1, golf=70, tennis=70, physics=30), segments=3)
    assert found["segments"].height == 2
    assert found["user_segments"]["segment"].value_counts()["count"].min() >= 50
    assert found.manifest["notes"][0].startswith("2 segments, not 3: a segment needs 50 users")


@pytest.mark.parametrize(("users", "sizes"), [(0, []), (49, []), (50, [50])])
def test_a_tiny_site_gets_one_segment_or_none_and_is_told_why(find, readers, users, sizes):
    views = readers(golf=users)
    found = find(views)
    assert found["segments"]["users"].to_list() == sizes
    assert found["user_segments"].height == sum(sizes)
    assert found["user_pages"]["views"].sum() == views.height
    assert set(TABLES) <= set(found.manifest["tables"])
    assert "a segment needs 50 users" in found.manifest["notes"][0]


def test_a_site_where_everybody_sees_one_page_gets_one_segment(find):
    found = find(views_of(*((f"user-{n}", f"/{n % 3}") for n in range(200))))
    assert found["segments"].select("label", "users").rows() == [("All visitors", 200)]
    assert found["page_segments"].height == 3


def test_sensitive_pages_leave_no_trace_but_a_count(find, readers):
    views = readers(golf=100, physics=100, cancer=100)
    found = find(views, out="all")
    for table in TABLES:
        assert "cancer" not in found[table].drop("name", strict=False).write_json().lower()
    sensitive = pl.col("page").str.starts_with("/cancer/")
    withheld = found["user_pages"].filter(pl.col("page").is_null())["views"].sum()
    assert withheld == found.manifest["counts"]["sensitive_views"] == views.filter(sensitive).height
    never_read = find(views.filter(~sensitive), out="without")
    for table in TABLES[1:]:
        assert sorted(found[table].rows()) == sorted(never_read[table].rows())


def test_sensitive_pages_count_on_request(find, readers):
    found = find(readers(golf=100, cancer=100), use_sensitive_pages=True)
    assert sorted(found.ids) == ["Cancer", "Golf"]
    assert found["user_pages"]["page"].null_count() == 0


def test_users_whose_pages_say_nothing_swell_no_one_segment(find, readers):
    strays = views_of(*((f"stray-{user}", f"/only-{user}") for user in range(600)))
    found = find(pl.concat([readers(golf=101, physics=100), strays]))
    sizes = found["user_segments"].filter(GROUP == "stray")["segment"].value_counts()["count"]
    assert sizes.to_list() == pytest.approx([300, 300], abs=50)
