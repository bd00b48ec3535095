"""A page for one advertiser: their campaigns' results and where they ran, with nothing of anybody else's."""

from typing import Any

import polars as pl

from matching.delivery.results import PAGE_RESULT_DAYS
from matching.errors import InputError
from matching.exports.html_pages import AD_TITLE, Listing, html_templates, short_pages, site_name
from matching.exports.tables import Contents, ExportTables
from matching.serving.performance import MEASURES, Performance, pacing
from matching.serving.tables import rows_where
from matching.serving.wording import counted
from matching.tables.columns import suggestion

_MOST_ADS, _MOST_PAGES = 200, 100


def page(source: ExportTables) -> bytes:
    run, ads = source.run, _own_ads(source)
    is_own = pl.col("ad_id").is_in(ads["ad_id"].implode())
    # The blocklist often holds what a site would rather not show.
    open_pages = source.standings.filter(~pl.col("closed")).select("page")
    pages = short_pages(run).filter("public").join(open_pages, on="page").select("page", "title", "link")
    results = Performance.of(run, ads["ad_id"])
    shares = source.shares.filter(is_own).group_by("page").agg(pl.sum("share"), views=pl.first("views"))
    placed = shares.join(pages, on="page").sort(-pl.col("share") * pl.col("views").fill_null(1), "page")
    campaigns = ads.select("ad_id", AD_TITLE, "start", "end", "barred")
    if results:
        campaigns = campaigns.join(results.rows.group_by("ad_id").agg(**MEASURES), on="ad_id", how="left")
    paced = pacing(run).filter(is_own) if run.has("campaigns") else pl.DataFrame()
    document = html_templates().get_template("advertiser.html")
    return document.render(
        advertiser=ads["advertiser"][0],
        sites=site_name(run, pages.sort("page")),
        date=run.manifest["findings"]["date"],
        campaigns=Listing.of(campaigns.sort(-pl.col("^impressions$").fill_null(0), "ad_id"), _MOST_ADS),
        paced={campaign["ad_id"]: campaign for campaign in paced.to_dicts()},
        results=results,
        days=results and results.by_day(days=PAGE_RESULT_DAYS).to_dicts(),
        ran_on=results and _ran_on(rows_where(run, "page_results", is_own), pages),
        placed=Listing(placed.head(_MOST_PAGES).to_dicts(), shares.height),
    ).encode()


def contents(source: ExportTables) -> Contents:
    ads = _own_ads(source)
    return Contents(f"a page on {counted(ads.height, 'ad')} of {ads['advertiser'][0]}", None)


def _own_ads(source: ExportTables) -> pl.DataFrame:
    """The name may differ in letter case and spaces, but in nothing else: a near miss could be a competitor."""
    ads, name = source.run.frame("ads"), source.advertiser or ""
    plain = [
        text.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", " ").str.strip_chars()
        for text in (pl.col("advertiser"), pl.lit(name))
    ]
    if (own := ads.filter(plain[0] == plain[1])).height:
        return own.sort("ad_id")
    if (known := ads["advertiser"].drop_nulls().unique().sort()).is_empty():
        raise InputError("No ad of this run names its advertiser. Add an advertiser column to the ads, and run again.")
    hint = suggestion(name, known.to_frame().with_columns(title=pl.lit("")))
    raise InputError(f"--advertiser {name}: no ad of this run has that advertiser. {hint}")


def _ran_on(rows: pl.DataFrame, pages: pl.DataFrame) -> dict[str, Any] | None:
    totals = rows.group_by("page").agg(pl.sum("impressions", "clicks"), click_rate=MEASURES["click_rate"])
    if (named := totals.join(pages, on="page").sort(-pl.col("impressions"), "page").head(_MOST_PAGES)).is_empty():
        return None
    return {"pages": named.to_dicts(), "days": rows["date"].unique().sort().to_list()}
