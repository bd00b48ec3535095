"""What the public files say of the site, its pages and its ads. They hold no bid, no score and no click rate."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from matching.exports import gam
from matching.exports.prebid import ortb2_by_page
from matching.exports.tables import ExportTables
from matching.ranking.offers import IS_PACED
from matching.ranking.pools import text_numbers
from matching.ranking.slots import limits_of
from matching.segments.visitors import FADING, VisitorModel
from matching.serving.articles import Articles
from matching.urls import Sites, site_of, split_url

VERSION = 2
_AD_COLUMNS = ("ad_id", "title", "description", "url", "image", "advertiser", "size", "start", "end")
_FILE_NAME = re.compile(r"(?i)[^/]+\.(png|jpe?g|gif|webp|avif|svg|pdf)")
_DIGITS = 4  # of a logarithm

Entries = dict[str, dict[str, Any]]


class PublicData:
    """An entry of `pages` has those of these that apply:

    ads         the ads that the page can show, best first
    shares      each ad's share of the views, from `allocations`
    booked      those whose share is theirs whoever the visitor: pins, sponsorships and paced ads
    house       those that are there as house ads
    segments    each segment's ads
    random      the ads of the holdout
    evidence    the page's row of the `VisitorModel`
    variants    whether it lends its ads to other addresses of the same article
    gam, ortb2  for ad servers
    """

    def __init__(self, source: ExportTables) -> None:
        self._source = source
        self._visitors = VisitorModel.load(source.run)
        self.pages = self._pages()
        self.ads = _ads(source)

    def index(self) -> dict[str, Any]:
        manifest, segments = self._source.run.manifest, self._source.tables.get("segments")
        settings, visitors = manifest["settings"], self._visitors
        return {
            "admatch": VERSION,
            "run": manifest["id"],
            "sites": [site_of(site) for site in settings["site"]] if len(settings["site"]) > 1 else [],
            "kept": self.kept_parameters(),
            "timezone": settings["timezone"],
            "utc_offset_minutes": manifest["findings"].get("utc_offset_minutes") or 0,
            "holdout": self._source.rules.settings.holdout,
            "segments": {} if segments is None else dict(segments.select("segment", "label").iter_rows()),
            "visitors": visitors
            and {
                "segments": visitors.segments,
                "log_prior": np.log(visitors.prior).round(_DIGITS).tolist(),
                "fading": FADING.round(_DIGITS + 2).tolist(),
            },
        }

    def kept_parameters(self) -> dict[str, list[str]]:
        """The parts of addresses that select a page, on those paths that the export names anyway."""
        kept = Sites.of_settings(self._source.run.manifest["settings"]).kept
        named = set(pl.Series(list(self.pages), dtype=pl.String).str.extract("/[^?#]*", 0)) if kept else set()
        return {path: sorted(names) for path, names in kept.items() if path in named}

    def part(self, keys: Iterable[str]) -> dict[str, Entries]:
        """Some pages, and the ads that they name."""
        chosen = {page: self.pages[page] for page in sorted(keys)}
        named: set[str] = set()
        for entry in chosen.values():
            named.update(entry.get("ads", ()), entry.get("random", ()), *entry.get("segments", {}).values())
        return {"pages": chosen, "ads": {ad_id: self.ads[ad_id] for ad_id in sorted(named)}}

    def _pages(self) -> Entries:
        source, pages = self._source, defaultdict[str, dict[str, Any]](dict)

        def by_page(table: pl.DataFrame, *values: str, also: str | None = None) -> Iterable[tuple]:
            keys = ["page", also] if also else ["page"]
            return table.drop_nulls("page").group_by(keys, maintain_order=True).agg(values).iter_rows()

        shares = source.shares.with_columns(pl.col("share").round_sig_figs(7))
        lists = {
            "ads": source.served_ads,
            "booked": shares.filter(~pl.col("served_as").is_in(["open", "house"])),
            "house": shares.filter(served_as="house"),
        }
        if source.run.has("holdout_ads"):
            held = source.run.frame("holdout_ads").sort("page", "ad_id")
            lists["random"] = held.join(shares.filter(served_as="open"), on="page", how="semi", maintain_order="left")
        for name, table in lists.items():
            for page, ad_ids in by_page(table, "ad_id"):
                pages[page][name] = ad_ids
        for page, ad_ids, own in by_page(shares, "ad_id", "share"):
            pages[page]["shares"] = dict(zip(ad_ids, own, strict=True))
        for page, segment, ad_ids in by_page(source.served_to_segments, "ad_id", also="segment"):
            pages[page].setdefault("segments", {})[segment] = ad_ids
        for page, values in by_page(gam.category_values(source), "value"):
            pages[page]["gam"] = {gam.CATEGORY: values}
        for page, ortb2 in ortb2_by_page(source).items():
            pages[page]["ortb2"] = ortb2
        for page, values in by_page(gam.risk_values(source), "value"):
            if values == [gam.NO_RISK] or page in pages:  # an unsafe page is named only if an ad accepts it
                pages[page].setdefault("gam", {})[gam.RISK] = values
        if visitors := self._visitors:
            evidence = visitors.evidence.round(_DIGITS).tolist()
            for page in visitors.rows.keys() & source.standings.filter(pl.col("reason").is_null())["page"].to_list():
                pages[page]["evidence"] = evidence[visitors.rows[page]]
        for page in Articles(source.run, source.rules).open_to_variants() & pages.keys():
            pages[page]["variants"] = True
        return dict(pages)


def _ads(source: ExportTables) -> Entries:
    """Of the whole catalogue. A file holds only those that it names."""
    ads = source.run.frame("ads")
    until = source.shares.group_by("ad_id").agg(pl.max("until"))
    public = ads.select(
        pl.col(f"^({'|'.join(_AD_COLUMNS)})$"),
        capped=pl.when(pl.col("max_impressions").is_not_null()).then(True),
        paced=pl.when(IS_PACED).then(True),
    ).with_columns(pl.col("size").list.join(", ").replace("", None))
    entries = {}
    for ad in public.join(until, on="ad_id", how="left").iter_rows(named=True):
        ad |= {name: _link(ad[name]) for name in ("url", "image") if ad.get(name) is not None}
        entries[ad["ad_id"]] = {name: value for name, value in ad.items() if value is not None}
        entries[ad["ad_id"]]["gam"] = {gam.AD: gam.value_for(ad["ad_id"])}
    for limit in limits_of(ads, text_numbers(ads), source.rules.settings):
        teams = (
            ads.select("ad_id", team=pl.Series(limit.teams)).filter(pl.col("team") > 0).group_by("team").agg("ad_id")
        )
        for members in teams.filter(pl.col("ad_id").list.len() > limit.most)["ad_id"].to_list():
            name = f"{zlib.crc32(f'{limit.name} {min(members)}'.encode()):x}"  # a group's own name is not public
            for ad_id in members:
                entries[ad_id].setdefault("teams", {})[name] = limit.most
    return entries


def _link(address: str) -> str | None:
    """None for one that leads nowhere, or that a browser would run."""
    address = address.strip()
    if address.startswith("/") or address.lower().startswith(("http://", "https://")):
        return address
    if "://" not in address and split_url(address)[0] and not _FILE_NAME.fullmatch(address):
        return f"https://{address}"  # a browser would take `shop.example/sale` for a page of the site
    return address if address and ":" not in address.partition("?")[0].partition("/")[0] else None
