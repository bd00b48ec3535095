"""Other addresses of a blog's posts, in the run, the lookup, the exports and the report."""

import json

import pytest
from polars.testing import assert_frame_equal

import matching
from beam_jobs.cli import main
from beam_jobs.transforms import pages as page_steps
from matching.errors import InputError
from matching.ranking.exclusions import PageRules
from matching.ranking.patterns import PagePatterns
from matching.ranking.settings import RankingSettings
from matching.serving.articles import Articles
from matching.storage.runs import open_run
from matching.urls import same_article
from tests.browser import browser_with

GOLF = "How to choose a golf putter, and golf clubs that suit your swing on the course."
GRIM = "Our golf coach passed away on Sunday. The funeral is on Friday at the golf club, where he taught the swing."
POSTS = {
    "/": GRIM,
    "/news": GRIM,
    "/local-life": GRIM,
    "/local-life/open-day": GOLF,
    "/2026/03/01/goodbye": GRIM,
    "/coach": GRIM,
    "/golf-club-notice.html": GRIM,
    "/golf-lessons.html": GOLF,
    "/golf-lessons.php": GRIM,
    "/fourth.html": GOLF,
    "/?p=7": GRIM,
    "/killer-round": "Police arrested me for murder, a massacre, after what my new putter and golf clubs did.",
    "/first-clubs": GOLF,
    "/second-clubs": GOLF,
    "/third-clubs": GOLF,
    "/my-results": "My doctor explained the diabetes diagnosis, insulin, blood sugar and the symptoms of the disease.",
    "/privacy-policy": "We use cookies. These cookies last for a year, and you may delete the cookies.",
    "/cookies": "Bake chocolate chip cookies with butter, sugar and flour.",
}
UNSAFE = ["/2026/03/01/goodbye" + tail for tail in ("?x=1", "/2", "/golf-club", "/attachment/golf")]
UNSAFE += ["/coach/img_24", "/coach/2", "/coach?x=1", "/?p=7&x=1"]
UNSAFE += ["/amp/2026/03/01/goodbye", "/amp/2026/03/01/goodbye?page=2", "/coach.amp"]
UNSAFE += ["/golf-club-notice", "/Golf-Club-Notice.html", "/GOLF-CLUB-NOTICE/2", "/golf-lessons"]
RESTRICTED = ["/Family", "/family.html", "/amp/family", "/family/2", "/family?x=1", "/family/golf-photo"]
APART = ["/?p=12", "/golf-tips", "/news/golf-tips", "/news?id=3", "/local-life/golf-tips", "/first-clubs/telescope"]
OTHERS = ["/first-clubs/2", "/first-clubs?x=1", "/my-results/scan", "/author/jo", "/second-clubs?murder=stabbed"]
OTHERS += ["/Fourth", "/amp/first-clubs", "/first-clubs.amp", "/amp/third-clubs/3"]
ADS = """ad_id,title
putters,Golf putters and golf clubs
bakes,Chocolate chip cookies to bake
books,Novels and books by your favourite author
house,Our newsletter
"""


def run_on(folder, name, *options):
    files = [f"--logs={folder}/access.log", f"--pages={folder}/blog.xml", f"--ads={folder}/ads.csv"]
    files += [f"--blocklist={folder}/block.txt"]
    assert main(["run", *files, "--fallback-ad=house", f"--out={folder / name}", *options]) == 0
    return open_run(str(folder / name))


def reasons(run):
    return dict(run.frame("unassigned", ["page", "reason"]).rows())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blog")
    items = "".join(
        f"<item><link>https://example.com{page}</link><content:encoded>{text}</content:encoded>"
        f"<wp:status>publish</wp:status><wp:post_type>post</wp:post_type>"
        f"<wp:post_password>{'secret' * (page == '/family')}</wp:post_password></item>"
        for page, text in (POSTS | {"/family": GOLF}).items()
    )
    (folder / "blog.xml").write_text(
        '<rss xmlns:content="http://purl.org/rss/1.0/modules/content/" xmlns:wp="http://wordpress.org/export/1.2/">'
        f"<channel>{items}</channel></rss>"
    )
    (folder / "access.log").write_text(
        "".join(
            f'192.0.{row}.{user} - - [02/Mar/2026:10:00:00 +0000] "GET {page} HTTP/1.1" 200 5 "-" '
            f'"Mozilla/5.0 ({system}) Gecko/20100101 Firefox/140.0"\n'
            for row, page in enumerate([*POSTS, "/family", *UNSAFE, *RESTRICTED, *APART, *OTHERS])
            for user, system in enumerate(["X11", "Windows", "Macintosh", "Android", "iPhone", "iPad"])
        )
    )
    (folder / "ads.csv").write_text(ADS)
    (folder / "block.txt").write_text("/third-clubs/3\n")
    return folder


@pytest.fixture(scope="module")
def run(folder):
    return run_on(folder, "out")


def test_a_variant_shares_its_articles_bar_but_a_section_bars_nothing_below_it(run):
    assert {page: reasons(run).get(page) for page in [*UNSAFE, *RESTRICTED, *APART]} == (
        dict.fromkeys(UNSAFE, "brand_safety") | dict.fromkeys(RESTRICTED, "restricted") | dict.fromkeys(APART)
    )


def test_a_variant_is_judged_by_its_own_address_too(run):
    assert reasons(run)["/second-clubs?murder=stabbed"] == "brand_safety"


def test_a_later_page_gets_its_articles_ads_and_an_attachment_keeps_its_own_words(run):
    ads = run.frame("assignments", ["page", "ad_id", "relevance"])
    for page in ("/first-clubs/2", "/first-clubs?x=1", "/amp/first-clubs", "/first-clubs.amp"):
        assert_frame_equal(ads.filter(page=page).drop("page"), ads.filter(page="/first-clubs").drop("page"))
    assert run.frame("pages").filter(page="/first-clubs/telescope")["text"].item() == "first clubs telescope"


def test_an_attachment_shares_the_bar_of_the_sites_own_unsafe_words(folder):
    assert reasons(run_on(folder, "own", "--unsafe-words=putter"))["/first-clubs/telescope"] == "brand_safety"


def test_an_attachment_of_a_sensitive_post_is_as_sensitive(run):
    topics = dict(run.frame("pages", ["page", "category"]).rows())
    assert topics["/my-results/scan"] == topics["/my-results"]
    assert run.frame("taxonomy").filter(category=topics["/my-results"])["sensitive"].item()


def test_any_sharding_finds_the_same_articles(folder, run, monkeypatch):
    monkeypatch.setattr(page_steps, "LOG_BYTES_PER_SHARD", 1_000)
    sharded = run_on(folder, "sharded")
    assert len(list(sharded.parts("pages"))) > 8
    for table in ("pages", "assignments", "unassigned"):
        assert_frame_equal(sharded.frame(table), run.frame(table), check_row_order=False)


FOUND = ["/first-clubs?new=1", "/first-clubs/3/", "/first-clubs/page/4?new=1"]
FOUND += ["/amp/first-clubs?page=2", "/amp/first-clubs/2", "/first-clubs.amp?new=1"]
NOT_FOUND = ["/first-clubs?id=3", "/first-clubs/photo", "/cookies?new=1", "/?p=99", "/third-clubs/3", "/family/3"]
NOT_FOUND += [
    "/amp/third-clubs/3",
    "/family.amp",
    "/2026/03/01/goodbye.amp",
    "/2026/03/01/goodbye/3",
    "/second-clubs?murder=stabbed",
]


def test_the_lookup_falls_back_to_the_article_only_where_that_is_safe(folder, run):
    lookup = matching.load_run(folder / "out")
    assert [lookup.recommend(page)[0].ad_id for page in FOUND] == ["putters"] * len(FOUND)
    assert [page for page in NOT_FOUND if lookup.recommend(page)] == []


def test_a_text_given_to_the_lookup_lifts_no_bar(folder, run):
    lookup = matching.load_run(folder / "out")
    barred = ["/family", "/family/new", "/coach/img_1", *UNSAFE, *RESTRICTED]
    assert [page for page in barred if lookup.recommend(page, text=GOLF)] == []
    assert lookup.recommend("/news/new-story", text=GOLF)


def test_the_snippet_falls_back_as_the_lookup_does(admatch, folder, run):
    admatch("export", folder / "out", "--format=json", "--out", folder / "cdn")
    with browser_with(folder / "cdn" / "admatch.js") as evaluate:
        found = [evaluate("(await admatch.page({url: %s})).ads[0]?.ad_id ?? null", page) for page in FOUND + NOT_FOUND]
    assert found == ["putters"] * len(FOUND) + [None] * len(NOT_FOUND)


def test_an_export_names_no_variant_of_a_barred_post_and_says_which_pages_have_ads(admatch, folder, run):
    printed = admatch("export", folder / "out", "--out", folder / "ads.json").out
    pages = json.loads((folder / "ads.json").read_text())["pages"]
    assert not pages.keys() & {*UNSAFE, *RESTRICTED}
    assert f"ads for everybody: {sum('ads' in entry for entry in pages.values())};" in " ".join(printed.split())


@pytest.mark.parametrize(
    "key", ["/?p=12", "/show-item.php?x=3", "/2026/03/15", "/world-news/2", "/a-b?q=c", "/a-b/123"]
)
def test_an_address_that_may_select_other_content_is_not_the_same_article(key):
    assert same_article(key) is None


def test_legal_pages_get_no_ad_and_an_authors_page_only_the_fallback(admatch, folder, run):
    first = dict(run.frame("assignments").filter(rank=1).select("page", "ad_id").rows())
    assert [first.get(page) for page in ("/privacy-policy", "/cookies", "/author/jo")] == [None, "bakes", "house"]
    for options in ([], ["--ad=bakes"]):
        assert "legal or contact" in admatch("explain", folder / "out", "--page=/privacy-policy", *options).out


def test_allow_pages_lets_the_named_pages_through_and_no_other(folder, run):
    opened = run_on(folder, "opened", "--allow-pages", "https://example.com/killer-round/", "/priv*", "/family")
    assert reasons(run).keys() - reasons(opened).keys() == {"/killer-round", "/privacy-policy"}
    assert matching.load_run(folder / "opened").recommend("/killer-round", k=40)


def test_the_sites_own_unsafe_words_keep_a_page_and_its_variants_clear(folder, run):
    strict = run_on(folder, "strict", "--unsafe-words", "YOUR swing", "choc", "--allow-pages", "/second-clubs")
    barred = {page for page, reason in reasons(strict).items() if reason == "brand_safety"} - reasons(run).keys()
    assert barred >= {"/first-clubs", "/first-clubs/2", "/amp/first-clubs"}
    assert not barred & {"/cookies", "/second-clubs"}
    assert not matching.load_run(folder / "strict").recommend("/new", text=GOLF)
    assert "one of your --unsafe-words" in (folder / "strict" / "report.html").read_text()


@pytest.mark.parametrize("words", ["layoffs, recall", "layoff*", "words.txt", " "])
def test_unsafe_words_that_would_match_nothing_are_refused(words):
    with pytest.raises(InputError, match="each word or phrase by itself"):
        RankingSettings(unsafe_words=(words,))


@pytest.mark.parametrize("entry", ["/amp/*", "*.amp", "/amp/first-clubs"])
def test_an_article_lends_the_snippet_no_ads_where_its_amp_copy_is_blocked(run, entry):
    assert "/first-clubs" in Articles(run, PageRules()).open_to_variants()
    assert "/first-clubs" not in Articles(run, PageRules(blocklist=PagePatterns.of([entry]))).open_to_variants()


def test_the_report_tells_restricted_pages_from_little_seen_ones(folder, run):
    report = (folder / "out" / "report.html").read_text()
    assert "7 pages that the pages file or the logs show as not public" in report
    assert "users saw." not in report.partition('id="unpaid-pages"')[2].partition('id="to-sell"')[0]
    assert "To have ads there, mark it safe in --overrides" in report
    assert "privacy-policy" not in report.partition('id="to-sell"')[2].partition("<h")[0]


def test_another_spelling_of_a_page_has_its_text_and_ads(folder):
    assignments = open_run(str(folder / "out")).frame("assignments")
    assert assignments.filter(page="/Fourth", rank=1)["ad_id"].to_list() == ["putters"]
    assert [ad.ad_id for ad in matching.load_run(folder / "out").recommend("/FOURTH.htm", k=1)] == ["putters"]
