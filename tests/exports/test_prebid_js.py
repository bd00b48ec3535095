"""The `gam` and `ortb2` data in Prebid.js itself, used as the manual shows. `make test-prebid` installs it from npm.

The bidder is a stand-in that answers inside the browser, and so is Google's tag, which only Google serves.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.browser import chromium

MODULES = Path(os.environ.get("PREBID_FOLDER", Path(__file__).parents[2] / ".tools" / "prebid")) / "node_modules"
BUNDLE = """
import pbjs from "prebid.js";
import "prebid.js/modules/prebidServerBidAdapter";
import "prebid.js/modules/gptPreAuction";
pbjs.processQueue();
"""
PAGE = """<!doctype html><div id="box"></div>
<script>
  const configurable = (config) => ({
    setConfig: (given) => Object.keys(given).forEach((key) => (config[key] = { ...config[key], ...given[key] })),
    getConfig: () => config,
  });
  const slot = { ...configurable({}), getSlotElementId: () => "box", getAdUnitPath: () => "/1/box" };
  const pubads = { getSlots: () => [slot], addEventListener() {} };
  window.googletag = { ...configurable({}), apiReady: true, cmd: { push: (call) => call() }, pubads: () => pubads };
</script>
<script src="/ads/admatch.js"></script><script src="/prebid.js"></script>"""
AUCTION = """async (configured) => {
  const { gam, ortb2 } = await admatch.page({ now: new Date("2026-03-08T17:00Z") });
  googletag.cmd.push(() => googletag.setConfig({ targeting: gam }));

  const endpoint = { p1Consent: "https://bidder.example/auction", noP1Consent: "https://bidder.example/auction" };
  pbjs.setConfig({ s2sConfig: { accountId: "1", bidders: ["anyone"], enabled: true, endpoint, timeout: 30000 } });
  if (configured) pbjs.mergeConfig(configured);
  const adUnits = [{ code: "box", mediaTypes: { banner: { sizes: [[300, 250]] } }, bids: [{ bidder: "anyone" }] }];
  await new Promise((bidsBackHandler) =>
    pbjs.que.push(() => pbjs.requestBids({ ortb2: configured ? {} : ortb2, adUnits, bidsBackHandler, timeout: 40000 })),
  );
  pbjs.setTargetingForGPTAsync();
  return [googletag.getConfig(), slot.getConfig().targeting];
}"""
GOLF = "/sports/fixing-a-golf-slice"


@pytest.mark.slow
@pytest.mark.parametrize("format", ["json", "prebid"])
def test_prebid_sends_the_categories_to_bidders_and_to_ad_manager(admatch, sample, tmp_path, format):
    if not (MODULES / "prebid.js").exists():
        pytest.skip("needs Prebid.js: make test-prebid")
    bundler = [MODULES / ".bin" / "esbuild", "--bundle", "--log-level=error"]
    prebid = subprocess.run(
        bundler, input=BUNDLE, cwd=MODULES.parent, capture_output=True, text=True, check=True
    ).stdout
    exported = {}
    for name in ("prebid", "gam"):
        admatch("export", sample / "run", "--format", name, "--out", tmp_path / "pages.json")
        exported[name] = json.loads((tmp_path / "pages.json").read_text())[GOLF]
    requests = []

    def bid(route):
        requests.append(route.request.post_data_json)
        offer = {"id": "1", "impid": "box", "price": 1.5, "adm": "<p>Ad", "crid": "1", "w": 300, "h": 250, "mtype": 1}
        answer = {"id": requests[-1]["id"], "cur": "USD", "seatbid": [{"seat": "anyone", "bid": [offer]}]}
        route.fulfill(json=answer)

    with chromium() as browser:
        tab, site = browser.new_page(), "https://www.example.com"
        tab.route("https://bidder.example/auction", bid)
        tab.route(site + GOLF, lambda route: route.fulfill(body=PAGE, content_type="text/html"))
        tab.route(f"{site}/prebid.js", lambda route: route.fulfill(body=prebid, content_type="text/javascript"))
        tab.route(f"{site}/ads/**", lambda route: route.fulfill(path=route.request.url.replace(site, f"{sample}/site")))
        tab.goto(site + GOLF)
        page, slot = tab.evaluate(AUCTION, exported["prebid"] if format == "prebid" else None)

    [request] = requests
    stated = {data["ext"]["segtax"]: data["segment"] for data in request["site"]["content"]["data"]}
    assert stated == {9: [{"id": "483"}, {"id": "512"}], 6: [{"id": "483"}, {"id": "512"}]}  # Sports, Golf
    assert "data" not in request.get("user", {})
    assert page["pps"]["taxonomies"]["IAB_CONTENT_2_2"] == {"values": ["483", "512"]}
    assert page["targeting"] == {key: exported["gam"][key] for key in ("am_ad", "am_cat", "am_risk")}
    assert slot["hb_pb"] == "1.50"
