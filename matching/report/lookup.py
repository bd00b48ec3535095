"""The data of the searchable ads and pages. The browser makes rows of it, since markup for thousands would not fit."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import polars as pl

from matching.exports.html_pages import LONGEST_LINK, clipped, last_name, measure
from matching.report.actions import ad_titles, why_unpaid
from matching.report.site import ReportedSite
from matching.serving.explain_ad import SERVED_AS, progress_of, terms_of
from matching.serving.performance import MEASURES, Performance
from matching.serving.tables import rows_where
from matching.serving.wording import day, words
from matching.urls import Sites, kept_parameters

ADS_PER_PAGE = 10
_MOST_PAGES = 15_000  # a browser stays quick to search
_BUSIEST_FIRST, _PAGES_PER_AD = 2_000, 3
_ROOM_OF_ADS, _ROOM_OF_VIEWS = 0.25, 0.2  # the pages get the rest
_LONGEST_FACT = 600
_SHARED_WORDS = 3
_RELATED, _SIMILAR_MEANING = 0.5, 0.3
_PAIR = ["page", "ad_id"]
_RANKED = [*_PAIR, "rank", "relevance", "pctr", "score", "placed_by", "category", "shared_words"]
_FIT = pl.coalesce(
    pl.when(holds).then(pl.lit(text))
    for text, holds in {
        "House ad": pl.col("placed_by") == "house",
        "Pinned": pl.col("placed_by") == "pin",
        "In its target": pl.col("placed_by") == "target",
        "Same category": pl.col("category") == pl.col("ad_category").cast(pl.String),
        "Suits the product": pl.col("sim_product") >= _RELATED,
        "Related category": pl.col("sim_class") >= _RELATED,
        "Similar meaning": pl.col("sim_meaning") >= _SIMILAR_MEANING,
        "Shared words": pl.col("shared_words") != "",
        "Relevant": pl.col("rank").is_null() & pl.col("placed_by").is_not_null(),
        "Little in common": pl.col("rank").is_not_null(),
    }.items()
)


class LookupData(NamedTuple):
    json: str
    """Safe inside a script element. `report.js` names the fields of its rows."""
    pages: int
    ads: int


def lookup_data(site: ReportedSite, results: Performance | None, room: int) -> LookupData:
    """In about `room` bytes: the ads, the views of those that matter most, and as many pages as fit."""
    packer, sites = _Packer(site), Sites.of_settings(site.run.manifest["settings"])
    explained_first = site.ads.sort(~pl.col("ad_id").is_in(site.standings["ad_id"].implode()), maintain_order=True)
    for ad_id in explained_first["ad_id"]:
        if packer.size > room * _ROOM_OF_ADS:
            break
        packer.ad(ad_id)
    views, limit = [], packer.size + room * _ROOM_OF_VIEWS
    for view in _ad_views(site, results, packer):
        views.append(packer.packed(view))
        if packer.size > limit:
            break
    pages, last_row = {}, 0
    for place, row in _pages(site, packer):
        before, text = packer.size, packer.packed(row)
        pages[place], last_row = text, max(last_row, packer.size - before)
        if packer.size + 2 * last_row > room:
            break
    lists = {"texts": packer.texts, "ads": packer.ads, "views": views, "pages": map(pages.get, sorted(pages))}
    kept = {path: sorted(names) for path, names in kept_parameters(sites).items()}
    rows = ",".join(f'"{name}":[{",".join(map(str, items))}]' for name, items in lists.items())
    return LookupData(f'{{"sites":{_json(list(sites))},"kept":{_json(kept)},{rows}}}', len(pages), len(packer.ads))


class _Packer:
    """Writes each ad and each text that recurs once, for rows to refer to by number, and counts the bytes."""

    def __init__(self, site: ReportedSite) -> None:
        self.size = 0
        self.texts: list[str] = []
        self.ads: list[str] = []
        self._text_numbers: dict[str, int] = {}
        self._ad_numbers: dict[str, int] = {}
        columns = ("ad_title", "advertiser", "barred", "bid", "bid_type", "pages", "views")
        self._catalogue = {ad_id: rest for ad_id, *rest in site.ads.select("ad_id", *columns).iter_rows()}

    def packed(self, value: Any) -> str:
        text = _json(value)
        self.size += len(text.encode()) + 1
        return text

    def text(self, text: str | None) -> int:
        text = text or ""
        if text not in self._text_numbers:
            self._text_numbers[text] = len(self.texts)
            self.texts.append(self.packed(clipped(text, _LONGEST_FACT)))
        return self._text_numbers[text]

    def ad(self, ad_id: str) -> int:
        if ad_id not in self._ad_numbers:
            title, advertiser, barred, bid, bid_type, pages, views = self._catalogue[ad_id]
            texts = (
                clipped(advertiser),
                barred and f"It {words(barred, 'rule')}",
                bid and f"{bid:,.2f} {bid_type.upper()}",
            )
            self._ad_numbers[ad_id] = len(self.ads)
            self.ads.append(self.packed([clipped(ad_id), clipped(title), *map(self.text, texts), pages, round(views)]))
        return self._ad_numbers[ad_id]


_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def _json(value: Any) -> str:
    return _encode(value).replace("<", "\\u003c")


def _ad_views(site: ReportedSite, results: Performance | None, packer: _Packer) -> Iterator[list[Any]]:
    """Those that need attention first."""
    days: dict[str, list[dict[str, Any]]] = {}
    if results:
        explained = results.by_day("ad_id").join(site.standings, on="ad_id", how="semi", maintain_order="left")
        days = explained.rows_by_key("ad_id", named=True)
    products = site.run.frame("ad_products", ["ad_id", "product"])
    ads = site.standings.join(products, on="ad_id", how="left").sort(~pl.col("needs_attention"), "ad_id")
    for ad in ads.iter_rows(named=True):
        goal = progress_of(ad) if ad["impression_goal"] or ad["max_impressions"] else None
        texts = ad["product"], terms_of(ad), ", ".join(ad["accepts"]), goal, ad["why"], ad["next_step"]
        by_day = [
            [packer.text(day(row["date"]) + ("" if row["whole"] else ", in part"))]
            + [measure(row[name], name) for name in MEASURES]
            for row in days.get(ad["ad_id"], ())
        ]
        yield [packer.ad(ad["ad_id"]), ad["needs_attention"], *map(packer.text, texts), by_day]


def _pages(site: ReportedSite, packer: _Packer) -> Iterator[tuple[int, list[Any]]]:
    """Each with its place by views. The busiest come first, then a few of each ad's, so that every view has some."""
    public = site.public_pages.with_row_index("place")
    shown = site.served.join(site.standings, on="ad_id", how="semi").join(public.select("page", "place"), on="page")
    featured = shown.group_by("ad_id").agg(pl.col("place").bottom_k(_PAGES_PER_AD))["place"].explode().implode()
    is_first = (pl.col("place") < _BUSIEST_FIRST) | pl.col("place").is_in(featured)
    pages = public.sort(~is_first, "place").head(_MOST_PAGES)
    places, titles = _places(site, pages["page"]).rows_by_key("page"), ad_titles(site)
    columns = ("place", "page", "title", "link", "category", "views", "reason", "detail", "has_text")
    for place, page, title, link, category, views, reason, detail, has_text in pages.select(columns).iter_rows():
        # Most links are the site's address and the key.
        link = packer.text(link.removesuffix(page)) if link and link.endswith(page) else link
        why = [packer.text(text) for text in why_unpaid(reason, detail, has_text, titles)] if reason else None
        ads = [
            [packer.ad(ad_id), share, *map(packer.text, (served_as, fit, shared)), *factors]
            for ad_id, share, served_as, fit, shared, *factors in places.get(page, ())
        ]
        category = packer.text(category and last_name(category))
        yield place, [clipped(page, LONGEST_LINK), clipped(title), link, category, views, why, ads]


def _places(site: ReportedSite, pages: pl.Series) -> pl.DataFrame:
    """The ads of these pages: all that have a share, the largest first, then those that are only ranked."""
    wanted, similarities = pl.col("page").is_in(pages.implode()), ["sim_product", "sim_class", "sim_meaning"]
    ranked = rows_where(site.run, "assignments", wanted & (pl.col("rank") <= ADS_PER_PAGE), _RANKED + similarities)
    pairs = site.served.filter(wanted).join(ranked, on=_PAIR, how="full", coalesce=True, suffix="_ranked")
    if (unranked := pairs.filter(pl.col("rank").is_null())).height:
        is_unranked = pl.col("page").is_in(unranked["page"].implode())
        offers = rows_where(site.run, "candidates", is_unranked, [*_PAIR, "relevance", "pctr", "placed_by"])
        pairs = pairs.update(offers.join(unranked, on=_PAIR, how="semi").unique(_PAIR), on=_PAIR)
    pairs = pairs.join(site.ads.select("ad_id", "ad_category"), on="ad_id")
    return pairs.sort(-pl.col("share").fill_null(0), "rank", "ad_id").select(
        *_PAIR,
        pl.col("share").round_sig_figs(4).fill_null(0),
        pl.col("served_as").replace(SERVED_AS),
        _FIT.alias("fit"),
        pl.col("shared_words").str.split(", ").list.head(_SHARED_WORDS).list.join(", "),
        pl.col("relevance").round(2),
        pl.col("pctr").round(4),
        pl.coalesce("score_ranked", "score").round_sig_figs(2),
    )
