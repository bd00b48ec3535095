"""What to act on: views that no paying ad gets, categories to sell, ads in trouble, and pages with risks."""

import re
from typing import Any

import polars as pl

from matching.content.taxonomy import SEPARATOR
from matching.exports.html_pages import LISTED_ROWS, Listing
from matching.ranking.exclusions import MARKED_UNSAFE, is_utility_page
from matching.ranking.settings import RelevanceSettings
from matching.report.site import IS_PAID, ReportedSite
from matching.safety.risks import OWN_WORDS
from matching.serving.performance import pacing
from matching.serving.wording import words

_SUITS_PRODUCT, _PLAINLY_RELEVANT = 0.5, 0.8
_HAS_RISK = pl.col("risks").list.len() > 0
_EXAMPLES = 3
_WEIGHT = pl.col("weight")
# Selling an ad would fill these pages. The others are kept clear on purpose, or have no known category.
_FOR_SALE = pl.col("reason").is_null() | pl.col("reason").is_in(["no_relevant_ad", "no_eligible_ad", "paced", "house"])
_CLOSEST = re.compile(r"the closest ad, (.*), (?:is excluded: (\w+)|has relevance ([\d.]+))$", re.DOTALL)
_RISK = re.compile(r"(?:^|; )(\w+):")
_RISK_NAMES = {OWN_WORDS: "one of your --unsafe-words", MARKED_UNSAFE: "marked unsafe in the overrides"}
_NEXT_STEPS = {
    "no_relevant_ad": "Sell an ad on its subject, or aim one at it with target_pages.",
    "no_eligible_ad": "Lift that exclusion, or sell another ad for it.",
    "paced": "Raise those ads’ goals or caps, or sell another ad for it.",
    "house": "admatch explain --page says why no other ad fits.",
    "brand_safety": "If it is harmless, mark it safe in --overrides.",
    "blocklist": "To have ads there, take it off the blocklist.",
    "too_little_text": "Give its text in --pages; admatch fetch can read it from the site.",
    "unread": "If it is harmless, mark it safe in --overrides.",
}


def coverage(site: ReportedSite) -> dict[str, Any]:
    """The site's views by what they get: a paying ad, a house ad, or nothing for some reason."""
    pages, blank = site.pages, (1 - pl.col("paid") - pl.col("house")).round(3)
    filled = [_share_of(pages, pl.col(kind)).with_columns(outcome=pl.lit(kind)) for kind in ("paid", "house")]
    unfilled = [
        _share_of(some, blank).with_columns(outcome=pl.lit(reason))
        for (reason,), some in pages.drop_nulls("reason").group_by("reason")
    ]
    outcomes = pl.concat(filled + sorted(unfilled, key=lambda row: (-row["weight"][0], row["outcome"][0])))
    settings = site.run.manifest["settings"]
    return {
        "outcomes": outcomes.filter(pl.col("pages") > 0).to_dicts(),
        "whole": {"weight": pages["weight"].sum(), "pages": pages["addresses"].sum()},
        "covered": paid_coverage(site.run.manifest["counts"]),
        "floor": RelevanceSettings(*(settings[name] for name in ("scoring", "alpha", "beta", "min_relevance"))).floor,
    }


def paid_coverage(counts: dict[str, Any]) -> dict[str, int] | None:
    """The summary's own figures. A run of format 1 has none."""
    served = counts.get("allocated")
    return served and {"weight": served.get("views", served["pages"]), "pages": served["pages"]}


def _share_of(pages: pl.DataFrame, share: pl.Expr) -> pl.DataFrame:
    weight = pl.when(pl.col("views").is_null()).then(share > 0).otherwise(_WEIGHT * share)
    return pages.select(
        weight=weight.cast(pl.Float64).sum().round(3), pages=pl.col("addresses").filter(share > 0).sum()
    )


def unpaid_pages(site: ReportedSite) -> dict[str, Any]:
    """The pages with views that no paying ad gets, those that lose most first."""
    pages = site.pages.drop_nulls("reason").with_columns(unpaid=_WEIGHT * (1 - pl.col("paid")))
    listed = Listing.of(pages.filter("public").sort(-pl.col("unpaid"), "page"))
    titles = ad_titles(site)
    for page in listed.rows:
        page["why"], page["cause"], page["next_step"] = why_unpaid(
            page["reason"], page["detail"], page["has_text"], titles
        )
    restricted, total = int(pages["restricted"].sum()), int(pages["addresses"].sum())
    return {
        "listed": listed,
        "total": total,
        "restricted": restricted,
        "little_seen": total - listed.total - restricted,
    }


def ad_titles(site: ReportedSite) -> dict[str, str]:
    return dict(site.ads.select("ad_id", "ad_title").iter_rows())


def why_unpaid(reason: str, detail: str | None, has_text: bool, titles: dict[str, str]) -> tuple[str, str, str]:
    """The reason, its particulars and the next step. Brand safety's evidence is left out: it may offend."""
    detail, next_step = detail or "", _NEXT_STEPS.get(reason, "")
    if reason == "brand_safety":
        risks = ", ".join(_RISK_NAMES.get(risk, risk) for risk in _RISK.findall(detail))
        if detail.startswith(marked := _RISK_NAMES[MARKED_UNSAFE]):
            detail, next_step = marked, "If that is no longer meant, delete its row there."
        else:
            detail = f"about {risks}"
    elif closest := _CLOSEST.match(detail):
        fate = words(closest[2], "rule") if closest[2] else f"has a relevance of {closest[3]}"
        detail = f"the closest ad, “{titles.get(closest[1], closest[1])}”, {fate}"
    elif "legal" in detail:
        next_step = "To have ads there, mark it safe in --overrides."
    if reason == "no_relevant_ad" and not has_text:
        next_step = _NEXT_STEPS["too_little_text"]
    return words(reason, "outcome"), detail and f"{detail[0].upper()}{detail[1:]}.", next_step


def categories_to_sell(site: ReportedSite) -> Listing:
    """By the views that go to no paying ad (`empty`), or to an ad about something else (`unrelated`)."""
    pages = site.public_pages.drop_nulls("category").filter(_FOR_SALE, ~_HAS_RISK)
    pages = pages.filter(~is_utility_page(pages["page"]))
    suited = site.ranked.filter((pl.col("sim_product") >= _SUITS_PRODUCT) | (pl.col("relevance") >= _PLAINLY_RELEVANT))
    competing = site.served.filter(IS_PAID, ~pl.col("served_as").is_in(["pin", "sponsorship"]))
    placed = competing.join(suited, on=["page", "ad_id"], how="anti").join(pages.select("page", "category"), on="page")
    own, its_ads = (pl.col(name).cast(pl.String) + SEPARATOR for name in ("category", "ad_category"))
    is_kin = (own.str.starts_with(its_ads) | its_ads.str.starts_with(own)).fill_null(False)
    unrelated = placed.join(site.ads.select("ad_id", "ad_title", "ad_category"), on="ad_id").filter(~is_kin)
    by_page = unrelated.group_by("page").agg(
        pl.sum("share"), filler=pl.col("ad_title").sort_by("share", "ad_id").last()
    )
    pages = pages.join(by_page, on="page", how="left", maintain_order="left").with_columns(
        empty=_WEIGHT * (1 - pl.col("paid")) * pl.col("reason").is_not_null(),
        unrelated=_WEIGHT * pl.col("share").fill_null(0),
    )
    unsold = pl.col("empty") + pl.col("unrelated")
    categories = pages.group_by("category").agg(
        pl.sum("weight", "empty", "unrelated").round(3),
        pl.col("filler").drop_nulls().first(),
        unsold=unsold.sum().round(3),
        pages=(unsold > 0).sum(),
        has_text=pl.col("has_text").any(),
        example=pl.coalesce("title", "page").filter(unsold > 0).first(),
    )
    return Listing.of(categories.filter(pl.col("unsold") >= 0.5).sort(-pl.col("unsold"), "category"))


def idle_ads(site: ReportedSite) -> Listing:
    explained = site.standings.filter(pl.col("ad_id").is_in(site.idle.implode())).sort("cause", "ad_id")
    return Listing(explained.head(LISTED_ROWS).to_dicts(), len(site.idle))


def stopped_ads(site: ReportedSite) -> Listing:
    return Listing.of(site.ads.drop_nulls("barred").sort("barred", "ad_id"), 10)


def goals(site: ReportedSite) -> dict[str, Any] | None:
    """The largest shortfall first."""
    is_live = ~pl.col("status").is_in(["paused", "ended", "capped", "no_logs"])
    if (campaigns := pacing(site.run).filter(pl.col("goal") > 0, is_live)).is_empty():
        return None
    campaigns = site.with_ads(campaigns).join(site.standings.select("ad_id", "why", "next_step"), "ad_id", "left")
    return {
        "campaigns": Listing.of(campaigns.sort(-pl.col("shortfall").fill_null(0), "ad_id")),
        "at_risk": (campaigns["shortfall"] > 0).sum(),
        "shortfall": campaigns["shortfall"].sum(),
    }


def unsure_ads(site: ReportedSite) -> Listing:
    """The least sure first."""
    return Listing.of(site.with_ads(site.run.frame("ad_products").filter("unsure").sort("probability", "ad_id")))


def risks(site: ReportedSite) -> list[dict[str, Any]]:
    """For each risk that keeps ads off: its pages, their weight, what ads that accept it get, and the busiest."""
    pages = site.pages.filter(_HAS_RISK).rename({"risks": "risk"}).explode("risk")
    return (
        pages.group_by(pl.col("risk").replace(_RISK_NAMES))
        .agg(
            _WEIGHT.sum(),
            pages=pl.len(),
            with_ads=(pl.col("paid") + pl.col("house") > 0).sum(),
            examples=pl.struct("page", "title", "link").filter("public").head(_EXAMPLES),
        )
        .sort(-_WEIGHT, "risk")
        .to_dicts()
    )
