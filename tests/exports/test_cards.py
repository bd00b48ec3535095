"""`admatch.show` in Chromium. The browser's requests are answered from files, and none leaves it."""

import mimetypes
from urllib.parse import parse_qsl, urlsplit

import polars as pl
import pytest

from tests.browser import chromium
from tests.exports.conftest import small_tables

pytestmark = pytest.mark.slow
PICTURE = '<svg xmlns="http://www.w3.org/2000/svg" width="300" height="250"><rect width="300" height="250"/></svg>'
BOX, BANNER = (
    '<div data-admatch="{0}x{1}" style="height: {1}px"></div>'.format(*size) for size in [(300, 250), (728, 90)]
)
SHOWN = """Promise.all([...document.querySelectorAll("[data-admatch]")]
    .map(async (slot) => (await admatch.show(slot))?.ad_id))"""
SCRIPT = '<script async src="https://cdn.example/admatch.js"{}></script>'


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, export, make_run):
    """Opens a page. `draws` are its random numbers in turn, and `tab.beacons` is what it has sent."""
    context = browser.new_context(viewport={"width": 1000, "height": 700})

    def open_page(body, path="/golf", draws=(0.1,), hang=False, script="", ads=None, folder=None, **tables):
        changed = {"end": None, "size": pl.Series([[]] * 4, dtype=pl.List(pl.String))} | (ads or {})
        catalogue = small_tables("/golf")["ads"].with_columns(**changed).cast({"end": pl.Date})
        folder = folder or export("cdn", "--format=json", run=make_run(ads=catalogue, **tables))
        tab = context.new_page()
        tab.beacons, tab.referrers = [], set()

        def answer(route):
            url = urlsplit(route.request.url)
            if url.netloc == "cdn.example":
                tab.referrers.add(route.request.headers.get("referer"))
                if url.query:
                    tab.beacons.append(dict(parse_qsl(url.query)))
                if not (hang and url.path.endswith(".json")):
                    kind = mimetypes.guess_type(url.path)[0]
                    route.fulfill(
                        path=f"{folder}{url.path}", content_type=kind, headers={"Access-Control-Allow-Origin": "*"}
                    )
            elif url.netloc == "example.com":
                route.fulfill(body=f"<!doctype html>{SCRIPT.format(script)}{body}", content_type="text/html")
            elif url.path == "/box.svg":
                route.fulfill(body=PICTURE, content_type="image/svg+xml")
            else:
                route.fulfill(status=204)  # a click then leaves the page where it is

        tab.route("**", answer)
        tab.clock.install(time="2026-03-05T17:00Z")
        tab.add_init_script(f"{{ const draws = {list(draws)}; Math.random = () => draws.shift() ?? 0; }}")
        tab.goto(f"https://example.com{path}")
        return tab

    yield open_page
    context.close()


def events(tab, after_ms):
    tab.wait_for_timeout(200)  # for the browser to see what is in view
    tab.clock.run_for(after_ms)
    tab.wait_for_timeout(100)
    return [(beacon["event"], beacon["ad"]) for beacon in tab.beacons]


def test_slots_get_different_ads_and_only_the_first_may_be_paced(visit):
    assert visit(BOX * 4).evaluate(SHOWN) == ["007", "spring-sale", None, None]
    assert visit(BOX * 4, draws=[0.9]).evaluate(SHOWN) == ["=Spring Sale", "007", "spring-sale", None]


def test_the_plans_ad_waits_for_a_slot_of_its_size_that_is_not_hidden(visit):
    sizes = pl.Series([[], ["300x250"], ["160x600"], []], dtype=pl.List(pl.String))
    tab = visit(f"<p hidden>{BOX.replace('div', 'span')}</p>{BANNER}{BOX}", draws=[0.9], ads={"size": sizes})

    assert tab.evaluate(SHOWN.replace("[data-admatch]", "div[data-admatch]")) == ["007", "=Spring Sale"]


def test_rivals_never_share_a_page(visit):
    rivals = pl.Series([None, "sales", "Sales", None])

    assert visit(BOX * 3, draws=[0.9], ads={"exclusive_group": rivals}).evaluate(SHOWN) == ["=Spring Sale", "007", None]


def test_a_card_is_labelled_and_its_text_stays_text(visit):
    tab = visit(BOX * 2, draws=[0.9])
    tab.evaluate(SHOWN)
    first, second = tab.get_by_role("group", name="Ad").all()

    assert first.get_by_text("<r><t>Clubs</t></r>").is_visible()
    assert first.get_by_role("link").count() == 0  # its address was a script
    assert second.get_by_role("link", name="Ad Acme =1+1").get_attribute("rel") == "sponsored noopener"


def test_an_ad_with_no_title_shows_its_description_and_a_broken_picture_gives_way_to_words(visit):
    ads = {
        "title": pl.Series(["Putters", "", "", ""]),
        "description": pl.lit("Half price"),
        "image": pl.Series(["https://shop.example/box.svg", None, "https://shop.example/gone.png", None]),
        "size": pl.lit(["300x250"]),
    }
    tab = visit(BOX * 2, ads=ads)
    tab.evaluate(SHOWN)

    assert tab.get_by_role("img", name="Putters").bounding_box()["width"] == 300
    assert tab.locator("img").count() == 1
    assert tab.get_by_text("Half price").is_visible()


def test_nothing_moves_when_ads_come_and_an_empty_slot_collapses(visit):
    tab = visit(f"{BANNER}{BOX}<p>Text</p>{BOX}")
    tab.evaluate(SHOWN)
    plain = visit(f"{BANNER}{BOX}<p>Text</p>".replace("data-admatch", "title"))

    assert tab.locator("p").bounding_box() == plain.locator("p").bounding_box()
    assert tab.locator("[data-admatch]").last.is_hidden()


def test_an_impression_is_half_in_view_for_a_second_and_counts_once(visit):
    tab = visit(f'<div style="height: 600px"></div>{BOX}<div style="height: 2000px"></div>', "/golf?utm_id=secret")
    tab.evaluate(SHOWN)
    tab.clock.pause_at("2026-03-05T18:00Z")

    def scrolled(top, milliseconds):
        tab.evaluate(f"scrollTo(0, {top})")
        return events(tab, milliseconds)

    assert scrolled(0, 5000) == scrolled(50, 900) == scrolled(1500, 5000) == scrolled(50, 900) == []
    assert events(tab, 200) == scrolled(1500, 100) == scrolled(500, 5000) == [("view", "007")]
    assert (tab.beacons[0]["page"], tab.referrers) == ("/golf", {"https://example.com/"})


def test_a_quick_click_brings_its_impression_and_a_scripts_click_counts_for_nothing(visit):
    tab = visit(f'<div style="height: 2000px"></div>{BOX}')
    tab.evaluate(SHOWN)
    tab.clock.pause_at("2026-03-05T18:00Z")
    tab.locator("a").evaluate("(link) => link.click()")
    assert events(tab, 0) == []

    tab.locator("a").dblclick()
    assert sorted(events(tab, 5000)) == [("click", "007"), ("view", "007")]
    assert len({beacon["id"] for beacon in tab.beacons}) == 1


@pytest.mark.parametrize(
    ("path", "draws", "arm"),
    [
        ("/finance/a-budget-that-lasts", [0.5, 0.24], "random"),
        ("/finance/a-budget-that-lasts", [0.5, 0.26], "matched"),
        ("/sports/cricket-lbw-law", [0.5, 0.0], None),  # sold to a sponsor
    ],
)
def test_the_holdout_takes_its_share_of_open_views_alone_and_the_beacon_says_so(visit, sample, path, draws, arm):
    tab = visit(BOX + BANNER, path, draws, folder=sample / "site" / "ads")
    shown = tab.evaluate(SHOWN)
    events(tab, 1100)

    assert {beacon["ad"]: beacon.get("arm") for beacon in tab.beacons if "arm" in beacon} == (
        {shown[0]: arm} if arm else {}
    )
    assert (shown[0] in ("budget-app", "lemon-tea")) == (arm != "random")


def test_files_that_hang_leave_the_page_whole_and_the_slot_collapses(visit):
    tab = visit(f"{BOX}<p>Text</p>", hang=True)

    assert tab.get_by_text("Text").is_visible()
    assert tab.evaluate(SHOWN) == [None]
    assert tab.locator("[data-admatch]").is_hidden()


def test_nothing_is_stored_unless_the_site_asks_and_it_can_take_that_back(visit, sample):
    def home_after_golf(script):
        for path in ("/sports/fixing-a-golf-slice", "/receipts/81", "/"):
            tab = visit(BANNER, path, script=script, folder=sample / "site" / "ads")
            shown = tab.evaluate(SHOWN)
        return bool(shown[0]), tab.evaluate("Object.values(localStorage)")

    assert home_after_golf("") == (False, [])
    assert home_after_golf(' data-remember="true"') == (True, ['["/sports/fixing-a-golf-slice","/"]'])
    assert home_after_golf(' data-remember="false"') == (False, [])
