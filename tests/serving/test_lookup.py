"""`load_run`, against the pipeline's own ranker."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import pandas as pd
import pytest

import matching
from matching.ranking.stored import classify_again, load_ranker
from matching.storage.runs import open_run

DAY = date(2026, 3, 8)
GOLF = "/sports/choosing-a-putter"


def ids(ads):
    return [ad.ad_id for ad in ads]


def matched(admatch, folder, pages, ads, *options):
    pd.DataFrame(pages).to_csv(folder / "pages.csv", index=False)
    pd.DataFrame(ads).to_csv(folder / "ads.csv", index=False)
    admatch("match", "--pages", folder / "pages.csv", "--ads", folder / "ads.csv", *options, "--out", folder / "out")
    return matching.load_run(folder / "out")


def test_on_the_runs_day_every_page_gets_its_assignments(sample_out):
    run = matching.load_run(sample_out)
    assignments = run.table("assignments")
    for page in run.table("pages").page:
        expected = assignments[assignments.page == page][["ad_id", "score", "relevance", "pctr"]]
        assert [ad[:4] for ad in run.recommend(page, day=DAY)] == list(expected.itertuples(index=False, name=None))


@pytest.mark.parametrize("limit", [[], ["--max-per-advertiser=1"]])
def test_any_day_and_k_give_what_a_run_for_them_gives(admatch, tmp_path, limit):
    """Enough ads end, start and crowd each other out that the stored candidates often cannot tell."""
    things = ["putters", "clubs", "balls", "lessons", "swing", "course", "tees"]
    ads = [
        {
            "ad_id": f"{n:02}",
            "title": f"Golf {things[n % 7]} and {things[n // 7]}",
            "bid": 1 + n * 7 % 5,
            "start": DAY + timedelta(n % 6 * 2 - 8),
            "end": DAY + timedelta(n % 6 * 2 - 8 + n % 11),
            "advertiser": "Ace" if n % 8 else f"Small {n}",
            "negative_keywords": "beginners" if n % 5 == 0 else "",
        }
        for n in range(45)
    ] + [{"ad_id": "house", "title": "Our newsletter", "bid": 1, "end": DAY + timedelta(20)}]
    texts = ["Golf putters, clubs and balls", "Golf lessons for beginners fix a swing", "Onion soup with garlic"]
    pages = [{"url": f"/{n}", "text": text} for n, text in enumerate(texts)]
    run = matched(admatch, tmp_path, pages, ads, f"--date={DAY}", "--candidates=4", "--fallback-ad=house", *limit)
    stored = open_run(str(tmp_path / "out"))
    ranker = load_ranker(stored)
    classified = classify_again(ranker.model, stored.frame("pages"))
    answers = set()
    for days, k in [(0, 3), (0, 6), (-5, 3), (1, 1), (2, 3), (3, 2), (-3, 4), (5, 3), (9, 2), (15, 3), (30, 3)]:
        day = DAY + timedelta(days)
        expected = replace(ranker, day=day, settings=replace(ranker.settings, top_k=k)).rank(classified).assignments
        for page in ("/0", "/1", "/2"):
            found = run.recommend(page, k=k, day=day)
            assert [ad[:2] for ad in found] == expected.filter(page=page).select("ad_id", "score").rows()
            answers.add(tuple(ids(found)))
    assert len(answers) > 10
    assert {(), ("house",)} < answers


def test_today_an_ended_ad_is_gone_and_a_started_one_appears(admatch, tmp_path):
    today = datetime.now(UTC).date()
    ads = [
        {"ad_id": "old", "title": "Golf putters", "bid": 9, "end": today - timedelta(2)},
        {"ad_id": "next", "title": "Golf putters now", "bid": 2},
        {"ad_id": "new", "title": "New golf putters", "bid": 1, "start": today - timedelta(2)},
        {"ad_id": "other kind", "title": "Golf putters", "bid": 5, "bid_type": "cpm", "start": today - timedelta(2)},
    ]
    then = today - timedelta(5)
    run = matched(admatch, tmp_path, [{"url": "/golf", "text": "Choosing golf putters"}], ads, f"--date={then}")
    assert ids(run.recommend("/golf", day=then)) == ["old", "next"]
    assert ids(run.recommend("/golf")) == ["next", "new"]
    assert run.recommend("/golf")[0].pctr is None


def test_any_spelling_of_a_url_names_the_page(sample_out):
    run = matching.load_run(sample_out)
    assert run.recommend(f"HTTPS://www.Example.com{GOLF}/?utm_source=x#top") == run.recommend(GOLF) != []


def test_a_new_page_is_judged_by_its_text_under_all_rules(sample_out):
    run = matching.load_run(sample_out)
    page = run.table("pages").set_index("page").loc[GOLF]
    known = run.recommend(GOLF, day=DAY)
    new = run.recommend("/new", title=page.title, text=page.text, day=DAY)
    assert {ad.ad_id: ad.relevance for ad in new} == {ad.ad_id: ad.relevance for ad in known}
    assert "golf-fitting" in ids(new)
    assert "golf-fitting" not in ids(run.recommend("/new", text=page.text, sizes=["728x90"], day=DAY))
    assert (
        run.recommend("/new", title="Death toll rises as gunman is charged with murder", text=page.text, day=DAY) == []
    )
    assert run.recommend("/golf-putters-and-clubs") == []


def test_candidates_hold_rivals_and_only_running_ads(sample_out):
    run = matching.load_run(sample_out)
    pages = run.table("pages").page
    found = [set(ids(run.candidates(page, DAY))) for page in pages]
    assert any({"savings-online", "savings-union"} <= ads for ads in found)
    assert not set().union(*found) & {"binoculars", "hoops-sale", "festival-2099"}
    assert any("festival-2099" in ids(run.candidates(page, date(2099, 6, 1))) for page in pages)
    assert all(0 < ad.pctr < 1 for ad in run.candidates(GOLF))
    assert [ad.ad_id for ad in run.candidates(GOLF) if ad.relevance < 0.5] == ["family-car"]  # run of site


def test_threads_that_share_a_fresh_run_get_the_same_answers(sample_out):
    def ask(run, n):
        return run.recommend(GOLF, ["/finance"], 1 + n % 3), run.recommend(f"/new/{n}", text=f"Golf putters {n % 4}")

    alone, shared = matching.load_run(sample_out), matching.load_run(sample_out)
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(ask, [shared] * 16, range(16))) == [ask(alone, n) for n in range(16)]


def test_wrong_use_is_explained(admatch, sample, sample_out, tmp_path):
    with pytest.raises(matching.InputError, match=r"holds no run\.json"):
        matching.load_run(tmp_path)
    with pytest.raises(matching.InputError, match="k=0"):
        matching.load_run(sample_out).recommend(GOLF, k=0)
    admatch("classify", "--pages", sample / "pages.csv", "--out", tmp_path)
    assert len(matching.load_run(tmp_path).table("pages")) == 60
    with pytest.raises(matching.InputError, match="ranks no ads"):
        matching.load_run(tmp_path).recommend(GOLF)


def test_importing_is_light_and_a_lookup_never_imports_beam(sample_out):
    program = f"""
import sys, matching
assert not {{"polars", "numpy"}} & set(sys.modules)
assert matching.load_run({str(sample_out)!r}).recommend("/new", [{GOLF!r}], text="golf putters")
assert not {{"apache_beam", "numba", "sklearn"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_day_and_sizes_may_be_given_as_people_write_them(sample_out):
    run = matching.load_run(sample_out)
    for day in ("2026-03-08", datetime(2026, 3, 8, 9), pd.Timestamp(DAY)):
        assert run.recommend(GOLF, None, day=day) == run.recommend(GOLF, day=DAY) != []
        assert run.candidates(GOLF, day) == run.candidates(GOLF, DAY)
    new = {"text": "See the comet and Saturn's rings through a telescope.", "day": DAY}
    assert run.recommend("/new", sizes="728x90", **new) == run.recommend("/new", sizes=["728x90"], **new)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"page": None}, "page=None"),
        ({"page": [GOLF]}, "give the page's key"),
        ({"history": [GOLF, None]}, "history holds None"),
        ({"day": "8 March"}, "YYYY-MM-DD"),
        ({"k": "3"}, "k='3'"),
        ({"page": "/new", "text": float("nan")}, "text holds nan"),
        ({"page": "/new", "text": "Golf", "sizes": [(728, 90)]}, "sizes holds"),
    ],
)
def test_an_argument_of_the_wrong_type_is_bad_input(sample_out, arguments, message):
    with pytest.raises(matching.InputError, match=message):
        matching.load_run(sample_out).recommend(**{"page": GOLF} | arguments)
