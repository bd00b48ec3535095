"""A run, its export on a web server, readers in a browser, and the next run on that server's log."""

import re
import runpy
from collections import Counter

import polars as pl
import pytest

from matching.storage.runs import open_run
from tests.browser import chromium
from tests.exports.conftest import SAMPLE
from tests.exports.nginx import CDN, SITE, nginx_serving

AGENT = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/14{}.0.0.0 Safari/537.36"
ROBBERY = next(page for page in pl.read_csv(SAMPLE / "pages.csv")["url"] if "rob" in page and "/news/" in page)
ROBBERY = ROBBERY.removeprefix(f"https://{SITE}")
# Each reader's pages, and whether they click the first ad there.
READERS = [
    [("/sports/fixing-a-golf-slice", True), ("/sports/choosing-a-putter", False), ("/", True)],
    [("/finance/a-budget-that-lasts", False), (ROBBERY, False), ("/finance/building-an-emergency-fund", True)],
    [("/sports/cricket-lbw-law", False), ("/science/kitchen-chemistry-experiments", True)],
]
SHOWN = """Promise.all([...document.querySelectorAll("[data-admatch]")].map((slot) => admatch.show(slot)))"""


@pytest.mark.slow
def test_the_next_run_reports_exactly_what_readers_saw_and_clicked(admatch, tmp_path):
    out, site, log = tmp_path / "out", tmp_path / "site", tmp_path / "access.log"
    night = "run", "--config", SAMPLE / "admatch.toml", "--holdout=0.5", "--out", out
    admatch(*night)
    admatch("export", out, "--format=json", "--out", site / "ads")
    write_site = runpy.run_path(str(SAMPLE / "make_site.py"))["write_site"]
    seen, clicked = Counter(), Counter()

    with nginx_serving(site, tmp_path) as port, chromium(SITE, CDN, port=port) as browser:
        for number, visits in enumerate(READERS):
            write_site(site, f"http://{CDN}/ads" if number else "/ads")
            reader = browser.new_context(user_agent=AGENT.format(number), viewport={"width": 1000, "height": 1000})
            for page, clicks in visits:
                tab = reader.new_page()
                tab.goto(f"http://{SITE}{page.rstrip('/')}/?utm_source=a-secret")
                ads = [(page, ad["ad_id"]) for ad in tab.evaluate(SHOWN) if ad]
                assert bool(ads) == (page != ROBBERY)
                seen.update(ads)
                wait_for(tab, lambda: log.read_text().count("event=view") == seen.total())
                if clicks:
                    tab.locator("[data-admatch] a").first.click()
                    clicked.update(ads[:1])
                    wait_for(tab, lambda: log.read_text().count("event=click") == clicked.total())
            assert reader.cookies() == []
    summary = admatch(*night, "--logs", log, "--clicks=none").out

    run = open_run(str(out))
    counted = {(page, ad): counts for page, ad, *counts in run.frame("click_counts").rows()}
    assert counted == {pair: [times, clicked[pair]] for pair, times in seen.items()}
    assert run.frame("results").select(pl.sum("impressions", "clicks")).row(0) == (seen.total(), 4)
    assert run.frame("delivered").filter(source="counted")["impressions"].sum() == seen.total()
    assert f"{seen.total()} impressions and 4 clicks in the logs" in summary
    assert run.manifest["counts"]["pageviews"] == sum(map(len, READERS))
    assert run.frame("holdout_counts")["impressions"].sum() == len(re.findall("event=view.*arm=", log.read_text()))
    assert not [line for line in log.read_text().splitlines() if ".json" in line and "a-secret" in line]


def wait_for(tab, condition):
    for _ in range(600):
        if condition():
            return
        tab.wait_for_timeout(50)
    raise TimeoutError("the log does not hold what the browser should have sent")
