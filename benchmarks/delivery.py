"""A simulated month of nightly runs on a news site: how near each campaign comes to its goal or cap.

python -m benchmarks.delivery [--months 10] [--views 200000]

Traffic is generated. Weekends are a third quieter, the site's and each section's views vary from day to day, and each
day brings new stories, which have half the views and lose 70% of theirs overnight.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

import numpy as np
import polars as pl

from benchmarks.nights import Nights, catalogue, logged, offered
from matching.steps.delivery import allocate_new_pages

FIRST = date(2026, 3, 2)
SECTIONS = {"politics": 0.4, "sport": 0.3, "money": 0.2, "arts": 0.1}
# id: section, first and last day of the month, kind, and the part of the section's views in those days that is sold
CAMPAIGNS = {
    "month": (None, 0, 29, "goal", 0.1),
    "politics": ("politics", 0, 29, "goal", 0.3),
    "election": ("politics", 20, 29, "goal", 0.5),
    "week": ("sport", 7, 13, "goal", 0.4),
    "fortnight": ("money", 10, 23, "both", 0.4),
    "arts": ("arts", 3, 27, "goal", 0.5),
    "capped": ("sport", 0, 29, "cap", 0.1),
    "short-cap": ("money", 2, 6, "cap", 0.2),
    "undated": ("sport", None, None, "cap", 0.01),
}


@dataclass(frozen=True)
class Publisher:
    shown: float = 1.0
    """The share of served ads that are counted."""
    reports: bool = False
    updates: bool = True
    """Whether new stories get ads on their first day, by `admatch update`."""
    missed_nights: tuple[int, ...] = ()


PUBLISHERS = {
    "logs only": Publisher(),
    "a report, 70% counted": Publisher(0.7, reports=True),
    "a report, 3 nights missed": Publisher(0.7, reports=True, missed_nights=(5, 11, 21)),
    "logs only, new stories without ads": Publisher(updates=False),
}


def traffic(views: int, days: int, stories: int, random: np.random.Generator) -> Iterator[pl.DataFrame]:
    """(page, category, views) of each day, from a week before the first."""
    pages = pl.DataFrame(schema={"page": pl.String, "category": pl.String, "pull": pl.Float64, "kept": pl.Float64})

    def published(name: str, total: float, kept: float) -> pl.DataFrame:
        sections = np.repeat(list(SECTIONS), stories)
        pull = random.lognormal(0, 1, (len(SECTIONS), stories))
        pull *= total * np.array([[*SECTIONS.values()]]).T / pull.sum(axis=1, keepdims=True)
        names = [f"/{section}/{name}-{number}" for number, section in enumerate(sections)]
        return pl.DataFrame({"page": names, "category": sections, "pull": pull.ravel(), "kept": kept})

    pages = published("guide", 0.29, 1.0)
    for day in range(-7, days):
        pages = pages.with_columns(pl.col("pull") * pl.col("kept")).filter(pl.col("pull") > 0.1 / views)
        pages = pl.concat([pages, published(f"story{day}", 0.5, 0.3)])
        moods = dict(zip(SECTIONS, random.lognormal(0, 0.1, len(SECTIONS)), strict=True))
        level = views * (0.73 if day % 7 >= 5 else 1.1) * random.lognormal(0, 0.1)
        rates = (
            level * pages["pull"] * pages["category"].replace_strict(moods) * random.lognormal(-0.045, 0.3, len(pages))
        )
        yield pages.select("page", "category").with_columns(views=random.poisson(rates))


def month(publisher: Publisher, views: int, seed: int, stories: int = 15) -> pl.DataFrame:
    """Each campaign's `goal` and `cap`, what it `got`, and `day_error`: the most that a day brought beyond its plan."""
    random = np.random.default_rng(seed)
    reached = publisher.shown * (1 if publisher.updates else 0.5)
    rows = [{"ad_id": "open", "bid": 2}]
    for ad_id, (section, first, last, kind, part) in CAMPAIGNS.items():
        limit = round(part * reached * views * SECTIONS.get(section, 1) * (30 if first is None else last - first + 1))
        dates = {} if first is None else {"start": FIRST + timedelta(first), "end": FIRST + timedelta(last)}
        limits = {"impression_goal": limit} if kind != "cap" else {}
        rows.append(
            {"ad_id": ad_id, "bid": 5} | dates | limits | ({"max_impressions": limit} if kind != "goal" else {})
        )
    ads = catalogue(*rows)
    targets = pl.DataFrame({"ad_id": ["open", *CAMPAIGNS], "section": [None, *(ad[0] for ad in CAMPAIGNS.values())]})

    def offers(pages: pl.DataFrame) -> pl.DataFrame:
        pairs = pages.join(targets, how="cross").filter(
            pl.col("section").is_null() | (pl.col("section") == pl.col("category"))
        )
        score = random.uniform(0.3, 1, len(pairs)) * np.where(pairs["ad_id"] == "open", 0.002, 0.005)
        return offered(ads, pairs.select("page", "ad_id").with_columns(score=score), pages)

    days = list(traffic(views, 30, stories, random))
    folder, served, planned, unread = Nights(), [], [], 0
    for number, today in enumerate(days[7:]):
        day = FIRST + timedelta(number)
        if number not in publisher.missed_nights:
            logs = [
                logged(days[past], datetime.combine(FIRST + timedelta(past - 7), time()))
                for past in range(unread, number + 7)
            ]
            report = pl.concat(served) if publisher.reports and served else None
            known = pl.concat(days[unread : number + 7]).group_by("page", "category").agg(pl.sum("views")).sort("page")
            folder.plan(day, ads, offers(known), logs, report)
            shares, unread = folder.run.frame("allocations"), number + 7
        planned.append(folder.run.frame("campaigns").select("ad_id", "today", date=day))
        if publisher.updates:
            new = today.join(shares, on="page", how="anti")
            shares = pl.concat([shares, allocate_new_pages(folder.run, offers(new))])
            folder.amend("allocations", shares)
        live = shares.filter(pl.col("until").is_null() | (pl.col("until") >= day)).drop("views").join(today, on="page")
        live = live.sort("ad_id", "page")
        shown = random.binomial(live["views"], live["share"] * publisher.shown)
        served.append(
            live.with_columns(impressions=shown, date=day).group_by("date", "ad_id").agg(pl.sum("impressions"))
        )
    got = (
        pl.concat(served)
        .join(pl.concat(planned), on=["date", "ad_id"])
        .group_by("ad_id")
        .agg(got=pl.sum("impressions"), day_error=(pl.col("impressions") - pl.col("today")).max())
    )
    return (
        ads.join(got, on="ad_id")
        .filter(pl.col("ad_id") != "open")
        .select("ad_id", "got", "day_error", goal="impression_goal", cap="max_impressions")
        .sort("ad_id")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--months", type=int, default=10)
    parser.add_argument("--views", type=int, default=200_000)
    parser.add_argument("--seed", type=int, default=200)
    options = parser.parse_args()
    print("| publisher | goals within 3% | mean miss | worst miss | caps passed | most over | beyond a day's error |")
    print("|---|---|---|---|---|---|---|")
    for name, publisher in PUBLISHERS.items():
        ads = pl.concat(month(publisher, options.views, options.seed + number) for number in range(options.months))
        misses = (ads["got"] / ads["goal"] - 1).drop_nulls()
        over = (ads["got"] - ads["cap"]).clip(0)
        print(
            f"| {name} | {(misses.abs() <= 0.03).sum()} of {len(misses)} | {misses.abs().mean():.1%} "
            f"| {misses[misses.abs().arg_max()]:+.1%} | {(over > 0).sum()} of {over.count()} "
            f"| {(over / ads['cap']).max():.1%} | {(over > ads['day_error'].clip(0)).sum()} |"
        )


if __name__ == "__main__":
    main()
