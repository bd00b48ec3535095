"""Planning a generated site: the time of the whole step, or the solver's gain over filling campaigns greedily.

python -m benchmarks.allocation [--pages 100000] [--campaigns 1000] [--booked 0.6] [--greedy]
"""

import argparse
import resource
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from time import perf_counter, process_time

import numpy as np
import polars as pl

from benchmarks.nights import Nights, catalogue, logged, offered
from matching.delivery.allocation import Market, allocate

CAMPAIGNS_PER_PAGE = 50
DAY = date(2026, 3, 9)


def generated(pages: int, campaigns: int, booked: float, seed: int) -> tuple[Market, np.ndarray]:
    """A market, and the score of each page's best ad without a goal or cap.

    Categories lie on a ring, with a page's campaigns near its own. Views follow Zipf's law. Two in three have
    a goal, which together book the share `booked` of all views, and two in three have a cap.
    """
    random = np.random.default_rng(seed)
    width = min(CAMPAIGNS_PER_PAGE, campaigns)
    reach = min(3 * width, campaigns)
    away = random.random((pages, reach), np.float32).argpartition(width - 1, axis=1)[:, :width] - reach // 2
    campaign = (random.integers(campaigns, size=(pages, 1)) + away) % campaigns
    relevance = 0.25 + 0.75 * np.exp(-((4 * away / reach) ** 2)) * random.random(away.shape)
    score = relevance * random.lognormal(-4.5, 0.5, campaigns)[campaign]
    otherwise = random.uniform(0.25, 1, pages) * random.lognormal(-4.5, 0.5, pages)
    views = np.ceil(10 * pages / np.arange(1, pages + 1) ** 0.9)
    sizes, kind = random.lognormal(0, 1, campaigns), np.arange(campaigns) % 3
    sizes *= booked * views.sum() / sizes[kind < 2].sum()
    goals, caps = np.where(kind < 2, sizes.round(), 0), np.where(kind > 0, (1.2 * sizes).round(), np.inf)
    gain = (score - otherwise[:, None]).ravel()
    return Market(np.repeat(np.arange(pages), width), campaign.ravel(), gain, views, goals, caps), otherwise


def greedy(market: Market, otherwise: np.ndarray) -> np.ndarray:
    """The best-scoring pairs first until the goals are met, then whatever gains, up to the caps."""
    impressions, left = np.zeros(len(market.page)), market.views.tolist()
    delivered = [0.0] * len(market.goals)
    order = np.argsort(-(market.gain + otherwise[market.page]))
    for limits, pairs in ((market.goals.tolist(), order), (market.caps.tolist(), order[market.gain[order] > 0])):
        for pair, page, campaign in zip(
            pairs, market.page[pairs].tolist(), market.campaign[pairs].tolist(), strict=True
        ):
            if left[page] and (taken := min(left[page], limits[campaign] - delivered[campaign])) > 0:
                impressions[pair] += taken
                left[page] -= taken
                delivered[campaign] += taken
    return impressions


def whole_step(market: Market, otherwise: np.ndarray, seed: int) -> tuple:
    """What `Nights.plan` takes for the same site, with an open ad on each page, click rates and a week of logs.

    All campaigns are sold by CPM, for flights of a week to two months. A quarter of them start later.
    """
    random, count, pages = np.random.default_rng(seed), len(market.goals), len(market.views)
    days = random.integers(7, 61, count)
    first = np.where(np.arange(count) % 4 == 0, random.integers(1, 30, count), 0)
    rows = [{"ad_id": "open", "cpm": 2}]
    for number, (goal, cap, start, length) in enumerate(zip(market.goals, market.caps, first, days, strict=True)):
        limits = {"goal": goal * length, "max_impressions": cap * length}
        dates = {"start": DAY + timedelta(int(start)), "end": DAY + timedelta(int(start + length - 1))}
        given = {name: int(value) for name, value in limits.items() if 0 < value < np.inf}
        rows.append({"ad_id": f"{number:05}", "cpm": 5} | given | dates)
    ads = catalogue(*rows)
    number = pl.int_range(pages, eager=True).to_frame("n")
    listed = number.select(
        page=pl.format("/s{}/story-{}", pl.col("n") % 20, "n"),
        category=pl.format("c{}", pl.col("n") % 23),
        views=market.views.astype(int),
    )
    scores = np.r_[market.gain + otherwise[market.page], otherwise]
    offers = pl.DataFrame(
        {
            "page": listed["page"].gather(np.r_[market.page, np.arange(pages)]),
            "ad_id": ads["ad_id"].gather(np.r_[market.campaign, np.full(pages, count)]),
            "score": scores,
            "pctr": random.lognormal(-5, 0.5, len(scores)),
        }
    )
    logs = [
        logged(listed.select("page", "views"), datetime.combine(DAY - timedelta(back), time())) for back in range(1, 8)
    ]
    return DAY, ads, offered(ads, offers, listed), logs


@contextmanager
def timed(name: str) -> Iterator[None]:
    wall, cpu = perf_counter(), process_time()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{name:<15} {perf_counter() - wall:5.1f} s ({process_time() - cpu:.1f} s of CPU), peak {peak:.1f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--pages", type=int, default=100_000)
    parser.add_argument("--campaigns", type=int, default=1000)
    parser.add_argument("--booked", type=float, default=0.6)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--greedy", action="store_true", help="compare the linear program alone with greedy filling")
    options = parser.parse_args()
    market, otherwise = generated(options.pages, options.campaigns, options.booked, options.seed)
    print(f"{len(market.page):,} pairs, {market.views.sum():,.0f} views a day, {market.goals.sum():,.0f} booked")
    if not options.greedy:
        arguments = whole_step(market, otherwise, options.seed)
        with timed("the whole step"):
            run = Nights().plan(*arguments)
        print(dict(run.frame("campaigns")["status"].value_counts(sort=True).rows()))
        return
    for name, plan in (("linear program", lambda: allocate(market)), ("greedy", lambda: greedy(market, otherwise))):
        with timed(name):
            impressions = plan()
        delivered = np.bincount(market.campaign, impressions, options.campaigns)
        short = (market.goals - delivered).clip(0).round()
        assert (delivered <= market.caps + 1e-3).all()
        print(
            f"  total score {impressions @ market.gain + market.views @ otherwise:,.0f}, "
            f"shortfall {short.sum():,.0f} in {np.count_nonzero(short)} goals"
        )


if __name__ == "__main__":
    main()
