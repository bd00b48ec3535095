"""How each ad fares, as `admatch explain --ad` and the report tell it, and the lookup's draw by the same plan."""

import shutil
from collections import Counter

import pandas as pd
import pytest

import matching
from beam_jobs.cli import main
from matching.serving.ad_standings import ad_standings
from matching.serving.holdups import holdup_of
from matching.storage.runs import open_run

DAY, VIEWS = "2026-03-03", 240
FLIGHT = {"start": DAY, "end": "2026-03-04"}
PAGES = {
    "/golf": "How to choose a golf putter, and golf clubs that suit your swing on the course.",
    "/soup": "A recipe for onion soup with garlic, to simmer slowly.",
    "/vote": "Ministers and the opposition debated the election bill in parliament.",
    "/quake": "Death toll rises after earthquake. Rescuers searched the rubble for survivors.",
}
ADS = {
    "best": {"title": "Golf putters and golf clubs", "bid": 4},
    "second": {"title": "Golf clubs and golf putters", "bid": 1},
    "capped": {"title": "Golf clubs for your swing", "bid": 9, "max_impressions": 120, **FLIGHT},
    "wary": {"title": "Golf putters for the course", "negative_keywords": "swing"},
    "yacht": {"title": "Charter a yacht"},
    "greedy": {"target_pages": "/soup", "impression_goal": 5000, **FLIGHT},
    "sponsor": {"target_pages": "/vote", "priority": "sponsorship"},
    "blocked": {"target_pages": "/vote", "impression_goal": 100, **FLIGHT},
    "typo": {"target_pages": "/glof"},
    "timid": {"target_pages": "/quake"},
    "paused": {"status": "paused"},
    "house": {"priority": "house"},
}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("standings")
    line = '10.{}.0.{} - - [02/Mar/2026:{:02}:{:02}:00 +0000] "GET {} HTTP/1.1" 200 900\n'
    views = (line.format(n, at, *divmod(at * 6, 60), page) for at in range(VIEWS) for n, page in enumerate(PAGES))
    (folder / "logs").write_text("".join(views))
    pd.DataFrame({"url": list(PAGES), "text": list(PAGES.values())}).to_csv(folder / "pages", index=False)
    ads = ({"ad_id": name, "title": f"Buy {name}", "bid": 2, "bid_type": "cpm", **ad} for name, ad in ADS.items())
    pd.DataFrame(ads).to_csv(folder / "ads", index=False)
    files = [f"--{name}={folder / name}" for name in ("logs", "pages", "ads")]
    assert main(["run", *files, f"--date={DAY}", f"--out={folder / 'out'}"]) == 0
    return folder / "out"


@pytest.fixture(scope="module")
def standings(out):
    return {ad["ad_id"]: ad for ad in ad_standings(open_run(str(out))).to_dicts()}


@pytest.mark.parametrize(
    ("ad_id", "cause", "rival", "said"),
    [
        ("second", "outranked", "best", "per thousand impressions to win a page"),
        ("wary", "excluded", None, "On 1 page that it suits, it has a negative keyword"),
        ("yacht", "not_relevant", None, "The closest is /"),
        ("greedy", "too_few_views", None, "give it a later end, or lower its goal to 48"),
        ("blocked", "outranked", "sponsor", "Move or end sponsor"),
        ("typo", "empty_target", None, "Check the spelling"),
        ("timid", "excluded", None, "name the risks in its accepts"),
    ],
)
def test_an_ad_in_trouble_has_a_cause_a_rival_and_a_next_step(standings, ad_id, cause, rival, said):
    ad = standings[ad_id]
    assert (ad["cause"], ad["rival"], ad["needs_attention"]) == (cause, rival, True)
    assert said in f"{ad['why']} {ad['next_step']}"


def test_a_short_goal_says_why_its_impressions_are_fewer_than_its_views(standings):
    assert "forecast views" not in standings["greedy"]["why"]
    why = holdup_of(standings["greedy"] | {"delivery_rate": 0.88, "is_targeted": True}).why
    assert "100 forecast views bring it 88 impressions" in why


def test_a_pinned_appeal_is_told_that_it_accepts_too_few_risks(standings):
    appeal = {"is_targeted": False, "target_size": 1, "relevant_pages": 0, "accepts": ["disaster"]}
    _, why, next_step = holdup_of(standings["timid"] | appeal)
    assert why == "On 1 page where it is pinned, it does not accept the page’s risks. It accepts only disaster."
    assert "it needs every one" in next_step


def test_the_others_need_no_attention(standings):
    fine = {name: ad["cause"] for name, ad in standings.items() if not ad["needs_attention"]}
    assert fine == {"best": None, "capped": None, "sponsor": None, "paused": "paused", "house": "outranked"}


def test_the_winning_bid_is_the_one_that_matches_the_rivals_score(standings, out):
    score = matching.load_run(out).table("assignments").set_index("ad_id").score
    assert standings["second"]["winning_bid"] == pytest.approx(score["best"] / score["second"])


def test_one_ad_alone_fares_as_it_does_among_all(standings, out):
    for name in ("second", "yacht", "blocked"):
        assert ad_standings(open_run(str(out)), [name]).to_dicts() == [standings[name]]


def test_explain_gives_an_ads_pages_goal_and_holdup(admatch, out):
    printed = admatch("explain", out, "--ad=greedy").out
    assert "5,000 impressions: 0 delivered, 48" in printed
    assert "100%          /soup, of 24" in printed
    assert "Next step     Widen its target" in printed
    assert "give --page, --ad, or both" in admatch("explain", out, expect=2).err


def test_explain_gives_a_pages_shares(admatch, out):
    printed = admatch("explain", out, "--page=/golf").out
    assert '75%           best "Golf putters and golf clubs": the best ad with no goal or cap' in printed
    assert '25%           capped "Golf clubs for your swing": paced to its goal or cap, until 4 March' in printed
    assert "which go to best (75%), capped (25%)" in admatch("explain", out, "--page=/golf", "--ad=second").out


def test_pick_draws_by_the_allocations_and_after_them_only_ads_with_no_limit(out):
    run = matching.load_run(out)

    def drawn(page, day, **more):
        return Counter(getattr(run.pick(page, day=day, draw=n / 200, **more), "ad_id", None) for n in range(200))

    for row in run.table("allocations").itertuples():
        assert drawn(row.page, DAY)[row.ad_id] / 200 == pytest.approx(row.share, abs=0.006)
    assert drawn("/quake", DAY) == {None: 200}
    assert drawn("/golf", "2026-03-05") == drawn("/new", DAY, text=PAGES["/golf"]) == {"best": 200}
    assert drawn("/soup", "2026-03-05") == {"house": 200}


def test_an_ad_that_has_had_all_its_impressions_is_no_longer_recommended(admatch, out, tmp_path):
    later = shutil.copytree(out, tmp_path / "out")
    (tmp_path / "clicks.csv").write_text(f"date,page,ad_id,impressions,clicks\n{DAY},/golf,capped,120,1\n")
    files = [f"--{name}={out.parent / name}" for name in ("logs", "pages", "ads")]
    admatch("run", *files, "--clicks", tmp_path / "clicks.csv", "--date=2026-03-04", "--out", later)
    before, after = (matching.load_run(folder).recommend("/golf", day="2026-03-04") for folder in (out, later))
    assert ("capped" in [ad.ad_id for ad in before], "capped" in [ad.ad_id for ad in after]) == (True, False)
    assert "It has had all its impressions: 120." in admatch("explain", later, "--ad=capped").out
