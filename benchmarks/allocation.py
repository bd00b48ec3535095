"""The delivery plan on a generated site: its time, and its gain over filling campaigns greedily.

python benchmarks/allocation.py [--pages 100000] [--campaigns 1000] [--booked 0.6]
"""

import argparse
import resource
import time

import numpy as np

from matching.delivery.allocation import Market, allocate

CAMPAIGNS_PER_PAGE = 50


def generated(pages: int, campaigns: int, booked: float, seed: int) -> tuple[Market, np.ndarray]:
    """A market, and the score of each page's best ad without a goal or cap.

    Topics lie on a ring, and a page's campaigns are near its own. Views follow Zipf's law. Two campaigns in three have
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=100_000)
    parser.add_argument("--campaigns", type=int, default=1000)
    parser.add_argument("--booked", type=float, default=0.6)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    market, otherwise = generated(options.pages, options.campaigns, options.booked, options.seed)
    print(f"{len(market.page):,} pairs, {market.views.sum():,.0f} views, {market.goals.sum():,.0f} booked")
    for name, plan in (("linear program", lambda: allocate(market)), ("greedy", lambda: greedy(market, otherwise))):
        start = time.perf_counter()
        impressions = plan()
        seconds = time.perf_counter() - start
        delivered = np.bincount(market.campaign, impressions, options.campaigns)
        short = (market.goals - delivered).clip(0).round()
        assert (delivered <= market.caps + 1e-3).all()
        print(
            f"{name:<15} {seconds:5.1f} s   total score {impressions @ market.gain + market.views @ otherwise:,.0f}   "
            f"shortfall {short.sum():,.0f} in {np.count_nonzero(short)} goals   "
            f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB"
        )


if __name__ == "__main__":
    main()
