"""One night's plan. By default there is one page, with 100 views a day."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.nights import Nights, catalogue, logged, offered
from matching.delivery import booking
from matching.delivery.plan import Offered
from matching.steps.delivery import allocate_new_pages

DAY = date(2026, 3, 11)
OPEN, HOUSE = {"ad_id": "open"}, {"ad_id": "house", "priority": "house"}


def flight(first, last):
    return {"start": DAY + timedelta(first), "end": DAY + timedelta(last)}


def plan(*ads, views=None, offers=None, has_logs=True):
    """Every ad is offered on every page, unless `offers` says where."""
    views, ads = views or {"/a": 100}, catalogue(*ads)
    pages = pl.DataFrame({"page": views.keys(), "views": views.values()})
    offers = offers or [{"page": page, "ad_id": ad_id} for page in views for ad_id in ads["ad_id"]]
    logs = [logged(pages, datetime(2026, 3, 10))] if has_logs else []
    return Nights().plan(DAY, ads, offered(ads, pl.DataFrame(offers, infer_schema_length=None), pages), logs)


def shares(run, page="/a"):
    return {
        ad_id: round(share, 3) for ad_id, share in run.frame("allocations").filter(page=page)["ad_id", "share"].rows()
    }


def outcome(run, ad_id="x"):
    return run.frame("campaigns").filter(ad_id=ad_id)["planned", "shortfall", "status"].row(0)


def test_a_goal_takes_its_even_pace_from_a_better_ad_and_no_more_from_a_worse_one():
    for score in (0.1, 9.0):
        offers = [{"page": "/a", "ad_id": "x", "score": 1.0}, {"page": "/a", "ad_id": "open", "score": score}]
        run = plan({"ad_id": "x", "goal": 250, **flight(0, 9)}, OPEN, offers=offers)
        assert (shares(run), outcome(run)) == ({"open": 0.75, "x": 0.25}, (250, 0, "on_course"))


def test_an_ad_with_only_a_cap_must_outscore_the_open_ad():
    for score, expected in ((0.1, {"open": 0.75, "x": 0.25}), (9.0, {"open": 1})):
        offers = [{"page": "/a", "ad_id": "x", "score": 1.0}, {"page": "/a", "ad_id": "open", "score": score}]
        run = plan({"ad_id": "x", "max_impressions": 250, **flight(0, 9)}, OPEN, offers=offers)
        assert shares(run) == expected
    assert outcome(run) == (0, 0, "outranked")


def test_a_flight_that_ends_tomorrow_has_two_days_of_views():
    run = plan({"ad_id": "x", "goal": 500, "end": DAY + timedelta(1)})
    assert (shares(run), outcome(run)) == ({"x": 1}, (200, 300, "short"))


def test_a_goal_with_no_pages_falls_short_by_all_of_it_and_a_paused_one_is_left_alone():
    ads = {"ad_id": "x", "goal": 500, **flight(0, 9)}, {"ad_id": "y", "goal": 500, "status": "paused"}, OPEN
    run = plan(*ads, offers=[{"page": "/a", "ad_id": "open"}])
    assert outcome(run) == (0, 500, "no_pages")
    assert [ad["ad_id"] for ad in run.manifest["findings"]["delivery"]["campaigns"]] == ["x"]


def test_a_goal_with_no_end_yields_to_one_that_has_an_end():
    run = plan({"ad_id": "x", "goal": 3000}, {"ad_id": "y", "goal": 600, **flight(0, 9)})
    assert shares(run) == {"y": 0.6, "x": 0.4}


def test_an_oversold_goal_does_not_drag_down_one_that_can_be_met():
    run = plan({"ad_id": "x", "goal": 5000, **flight(0, 9)}, {"ad_id": "y", "goal": 700, **flight(0, 9)})
    assert shares(run) == pytest.approx({"y": 0.7, "x": 0.3}, abs=0.002)
    assert outcome(run, "y") == (700, 0, "on_course")


def test_a_campaign_runs_ahead_of_a_later_one_that_will_crowd_it():
    run = plan({"ad_id": "x", "goal": 500, **flight(0, 9)}, {"ad_id": "later", "goal": 400, **flight(5, 9)})
    assert 0.8 <= shares(run)["x"] <= 0.9  # at its even pace of a half, there would be room for 350 of its 500
    assert "later" not in shares(run)
    assert (outcome(run), outcome(run, "later")) == ((500, 0, "on_course"), (400, 0, "not_started"))


def test_a_later_sponsorship_leaves_a_goal_only_the_days_before_it():
    run = plan({"ad_id": "x", "goal": 700, **flight(0, 9)}, {"ad_id": "s", "priority": "sponsorship", **flight(5, 20)})
    assert (shares(run), outcome(run)) == ({"x": 1}, (500, 200, "short"))


def test_sponsorships_share_a_page_equally_and_a_pin_comes_before_them():
    ads = *({"ad_id": name, "priority": "sponsorship"} for name in "st"), {"ad_id": "x", "goal": 50}, OPEN, HOUSE
    assert shares(plan(*ads)) == {"s": 0.5, "t": 0.5}
    offers = [{"page": "/a", "ad_id": "s"}, {"page": "/a", "ad_id": "open", "placed_by": "pin"}]
    assert shares(plan(*ads, offers=offers)) == {"open": 1}


def test_a_cap_holds_for_sponsorships_pins_and_house_ads():
    assert shares(plan({"ad_id": "s", "priority": "sponsorship", "max_impressions": 45}, OPEN)) == {
        "open": 0.7,
        "s": 0.3,
    }
    capped = {"max_impressions": 100, **flight(0, 9)}
    assert shares(plan(HOUSE | capped, HOUSE | {"ad_id": "app"})) == {"app": 0.9, "house": 0.1}
    offers = [{"page": "/a", "ad_id": "x", "placed_by": "pin"}, {"page": "/b", "ad_id": "x"}]
    run = plan({"ad_id": "x", **capped}, views={"/a": 100, "/b": 100}, offers=offers)
    assert (shares(run), shares(run, "/b")) == ({"x": 0.1}, {})


def test_house_ads_share_what_a_cap_leaves_and_blank_views_are_not_counted_as_filled():
    capped = {"ad_id": "x", "max_impressions": 200, **flight(0, 9)}
    run = plan(capped, HOUSE, HOUSE | {"ad_id": "app"})
    assert shares(run) == {"app": 0.4, "house": 0.4, "x": 0.2}
    assert run.manifest["counts"]["allocated"] == {"pages": 1, "house_pages": 0, "views": 20, "house_views": 80}
    assert plan(capped).manifest["counts"]["allocated"]["views"] == 20


def test_with_no_logs_a_capped_ad_gets_no_share_and_a_note_says_so():
    run = plan({"ad_id": "x", "max_impressions": 200}, HOUSE, has_logs=False)
    assert shares(run) == {"house": 1}
    assert run.manifest["counts"]["allocated"]["pages"] == 0
    assert "ads with a cap get no share: x." in run.manifest["notes"][0]
    assert shares(plan({"ad_id": "x", "goal": 200}, HOUSE, has_logs=False)) == {"x": 1}


def test_pages_that_nobody_has_seen_get_the_shares_of_their_section():
    ads = {"ad_id": "x", "goal": 1000, **flight(0, 9)}, OPEN
    views = {"/golf/a": 300, "/golf/b": 100, "/food/a": 400, "/golf/unseen": 0}
    offers = [
        {"page": page, "ad_id": ad["ad_id"], "score": 1.0 + ("golf" in page and ad != OPEN)}
        for page in views
        for ad in ads
    ]
    run = plan(*ads, views=views, offers=offers)
    assert shares(run, "/golf/unseen") == {"open": 0.75, "x": 0.25}
    new = pl.DataFrame({"page": ["/golf/new", "/food/new", "/cars/new"]}).join(catalogue(*ads)[["ad_id"]], how="cross")
    added = allocate_new_pages(run, offered(catalogue(*ads), new)).filter(ad_id="x")
    assert dict(added["page", "share"].rows()) == pytest.approx({"/golf/new": 0.25, "/cars/new": 0.125})


def test_a_goal_whose_pages_are_all_unseen_takes_them_and_a_cap_waits_for_their_views():
    offers = [{"page": "/launch/a", "ad_id": ad_id} for ad_id in ("x", "open")]
    for limit, shown in (("goal", "x"), ("max_impressions", "open")):
        run = plan({"ad_id": "x", limit: 500}, OPEN, views={"/a": 100, "/launch/a": 0}, offers=offers)
        assert shares(run, "/launch/a") == {shown: 1}


def test_the_farthest_dates_and_largest_numbers_are_planned():
    endless = {"ad_id": "x", "goal": 10**15, "start": "1900-01-01", "end": "9999-12-31"}
    run = plan(endless, {"ad_id": "y", "goal": 1, "start": "9999-12-31"}, {"ad_id": "z", "max_impressions": 10**15})
    assert shares(run)["x"] == pytest.approx(1, abs=0.002)
    assert run.frame("campaigns")["status"].to_list() == ["short", "not_started", "outranked"]
    assert all(len(run.table(name)) for name in ("allocations", "campaigns", "bookings"))


def clicked(*rows):
    return [dict(zip(("page", "ad_id", "relevance", "pctr"), row, strict=True), score=row[2] * 0.005) for row in rows]


def test_goals_sold_by_cpm_change_places_to_where_they_are_clicked():
    ads = [{"ad_id": name, "goal": 1000, "cpm": 5, **flight(0, 9)} for name in "xy"]
    offers = clicked(("/a", "x", 0.9, 0.01), ("/b", "x", 0.8, 0.03), ("/a", "y", 0.8, 0.02), ("/b", "y", 0.9, 0.01))
    run = plan(*ads, views={"/a": 100, "/b": 100}, offers=offers)
    assert (shares(run), shares(run, "/b")) == ({"y": 1}, {"x": 1})
    assert run.manifest["findings"]["delivery"]["more_clicks"] == pytest.approx(1.5)


def test_clicks_never_take_views_from_an_ad_that_pays_more():
    ads = (
        {"ad_id": "x", "goal": 1000, "cpm": 5, **flight(0, 9)},
        {"ad_id": "dear", "cpm": 9},
        {"ad_id": "cheap", "cpm": 1},
    )
    offers = clicked(
        ("/a", "x", 0.9, 0.01), ("/b", "x", 0.9, 0.05), ("/a", "cheap", 0.2, 0.01), ("/b", "dear", 1, 0.01)
    )
    run = plan(*ads, views={"/a": 100, "/b": 100}, offers=offers)
    assert (shares(run), shares(run, "/b")) == ({"x": 1}, {"dear": 1})


@pytest.mark.parametrize(("cpm", "shown"), [(5, "y"), (4.9, "x")])
def test_of_open_ads_with_one_cpm_the_clicked_one_is_shown(cpm, shown):
    offers = clicked(("/a", "x", 0.9, 0.01), ("/a", "y", 0.8, 0.02))
    assert shares(plan({"ad_id": "x", "cpm": 5}, {"ad_id": "y", "cpm": cpm}, offers=offers)) == {shown: 1}


def test_a_sample_of_pages_books_as_all_of_them_do(monkeypatch):
    from scipy import sparse

    random = np.random.default_rng(0)
    eligible, pages = sparse.csr_array((random.random((5000, 20)) < 0.2) * 1.0), random.dirichlet(np.ones(5000))
    running = np.arange(6) >= random.integers(0, 4, (20, 1))
    book = booking.Book(
        eligible, pages, running, np.full(6, 1e4), running.sum(axis=1) * 400.0, np.full(20, booking.FIRM)
    )
    exact = booking.book_views(book)
    monkeypatch.setattr(booking, "_LARGEST", 20_000)
    sampled = booking.book_views(book)
    assert sampled.in_all == pytest.approx(book.needs)
    assert sampled.today == pytest.approx(exact.today, rel=0.05)


@given(st.permutations(range(6)), st.integers(0, 6))
def test_any_sharding_of_the_pages_gives_the_planner_the_same_offers(order, cut):
    ads = catalogue(OPEN, HOUSE)

    def shard(numbers):
        pages = pl.DataFrame({"page": [f"/{number}" for number in numbers]}, {"page": pl.String})
        return offered(
            ads,
            pages.join(ads[["ad_id"]], how="cross").with_columns(score=pl.col("page").str.tail(1).cast(float)),
            pages,
        )

    whole, parts = Offered.merge([shard(range(6))]), Offered.merge([shard(order[:cut]), shard(order[cut:])])
    assert parts.pages.equals(whole.pages)
    assert parts.offers.equals(whole.offers)


any_ad = st.fixed_dictionaries(
    {"priority": st.sampled_from(["standard", "standard", "sponsorship", "house"]), "cpm": st.integers(0, 2)},
    optional={
        "goal": st.integers(0, 400),
        "max_impressions": st.integers(400, 900),
        "start": st.dates(DAY - timedelta(2), DAY + timedelta(2)),
        "end": st.dates(DAY + timedelta(2), DAY + timedelta(9)),
    },
)
any_offer = st.fixed_dictionaries(
    {
        "score": st.floats(0, 1),
        "pctr": st.sampled_from([0.01, 0.03]),
        "placed_by": st.sampled_from(["target"] * 5 + ["pin"]),
    }
)


@given(
    ads=st.lists(any_ad, min_size=4, max_size=4),
    offers=st.dictionaries(st.tuples(st.sampled_from("abc"), st.sampled_from("wxyz")), any_offer, min_size=1),
    views=st.tuples(st.integers(1, 900), st.integers(0, 900), st.integers(0, 9)),
)
def test_no_page_gives_more_than_it_has_and_no_ad_gets_more_than_it_may(ads, offers, views):
    ads = [ad | {"ad_id": name} for name, ad in zip("wxyz", ads, strict=True)]
    offers = [{"page": f"/{page}", "ad_id": ad_id, **offer} for (page, ad_id), offer in offers.items()]
    run = plan(*ads, views=dict(zip(("/a", "/b", "/c"), views, strict=True)), offers=offers)
    table = run.frame("allocations").join(run.frame("ads"), on="ad_id")
    assert table.filter(pl.col("share").sum().over("page") > 1 + 1e-9).is_empty()
    assert table.filter(pl.col("start") > DAY).is_empty()
    assert set(table["page", "ad_id"].rows()) <= {(offer["page"], offer["ad_id"]) for offer in offers}
    until_then = (pl.col("share") * pl.col("views")).sum().over("ad_id") * ((pl.col("until") - DAY).dt.total_days() + 1)
    assert table.filter(until_then > pl.col("max_impressions") * 1.011).is_empty()
    limit = pl.min_horizontal(pl.col("impression_goal").replace(0, None), "max_impressions")
    assert table.filter(pl.col("impressions").sum().over("ad_id") > limit + 1e-6).is_empty()
    open_pages = {
        offer["page"]
        for offer in offers
        for ad in ads
        if ad["ad_id"] == offer["ad_id"] and ad.keys() == {"ad_id", "priority", "cpm"}
    }
    for page in open_pages:
        assert table.filter(page=page)["share"].sum() == pytest.approx(1, abs=1e-5)


def test_a_goal_above_its_cap_stops_at_the_cap_and_a_note_says_so():
    run = plan({"ad_id": "x", "goal": 500, "max_impressions": 100, **flight(0, 9)})
    assert (shares(run), outcome(run)) == ({"x": 0.1}, (100, 400, "short"))
    assert "a goal above their cap, and stop at the cap: x." in run.manifest["notes"][0]
