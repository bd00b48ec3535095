"""Generated sites whose true click rates are known, for the bandit benchmarks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

ADS, REPLACED = 20, 10
PAGES = 200


class Round(NamedTuple):
    ads: pd.DataFrame
    requests: pd.DataFrame
    rates: np.ndarray
    """Requests × ads."""
    luck: np.ndarray
    """A request clicks an ad whose rate is above this, so that all policies meet the same visitors."""
    candidates: pd.DataFrame | None = None


@dataclass(frozen=True)
class Tastes:
    """A request has two features that matter, two that do not, and a device. Half the ads are replaced midway.

    Each ad has a place among the tastes, and a quality of its own that no feature shows. Unless the world is `linear`,
    the rate falls off with the distance from that place.
    """

    mean_rate: float
    requests: int
    rounds: int = 20
    linear: bool = False
    ad_features: bool = True

    def play(self, seed: int) -> Iterator[Round]:
        random = np.random.default_rng(seed)
        places, quality = random.uniform(-1, 1, (ADS + REPLACED, 2)), random.lognormal(0, 0.2, ADS + REPLACED)
        ads = pd.DataFrame({"ad_id": [f"ad{number:02}" for number in range(len(places))]})
        ads = ads.assign(style=places[:, 0], price=50 + 40 * places[:, 1]) if self.ad_features else ads
        for turn in range(self.rounds):
            running = slice(0, ADS) if turn < self.rounds // 2 else slice(REPLACED, None)
            features, mobile = random.uniform(-1, 1, (self.requests, 4)), random.random(self.requests) < 0.6
            if self.linear:
                appeal = 1 + 0.45 * features[:, :2] @ places[running].T + 0.2 * (0.6 - mobile[:, None])
            else:
                distances = ((features[:, None, :2] - places[running]) ** 2).sum(2)
                appeal = (0.25 + 3.5 * np.exp(-distances / 0.35)) * np.where(mobile, 0.85, 1.2)[:, None]
            rates = appeal * quality[running]
            requests = pd.DataFrame(features * [1, 25, 1, 1] + [0, 45, 0, 0], columns=["taste", "age", "depth", "pace"])
            requests["device"] = np.where(mobile, "mobile", "desktop")
            yield Round(ads[running], requests, rates * self.mean_rate / rates.mean(), random.random(self.requests))


@dataclass(frozen=True)
class Pages:
    """Each page has 20 candidates among 100 ads. The true log-odds add an ad's, a topic × ad's and a page × ad's term.

    The offline pCTR is the truth with errors of the same three kinds, `error` times as large.
    """

    mean_rate: float
    requests: int
    error: float
    rounds: int = 5

    def play(self, seed: int) -> Iterator[Round]:
        random = np.random.default_rng(seed)
        topics, count = np.arange(PAGES) % 10, 5 * ADS
        allowed = np.argsort(random.random((10, count)), 1)[topics, :ADS]

        def terms() -> np.ndarray:
            spread = [random.normal(0, 0.35, shape) for shape in (count, (10, count), (PAGES, count))]
            return spread[0] + spread[1][topics] + spread[2]

        rates = np.exp(terms())
        rates *= self.mean_rate / rates.mean()
        offline = rates * np.exp(self.error * terms())
        ads = pd.DataFrame({"ad_id": [f"ad{number:02}" for number in range(count)]})
        page, ad = np.repeat(np.arange(PAGES), ADS), allowed.ravel()
        candidates = pd.DataFrame({"page": [f"/{number}" for number in page], "ad_id": ads["ad_id"].to_numpy()[ad]})
        candidates = candidates.assign(category=topics[page].astype(str), pctr=offline[page, ad])
        eligible = np.full_like(rates, np.nan)
        eligible[page, ad] = rates[page, ad]
        popularity = 1 / np.arange(10, PAGES + 10)
        for _ in range(self.rounds):
            viewed = random.choice(PAGES, self.requests, p=popularity / popularity.sum())
            requests = pd.DataFrame({"page": [f"/{number}" for number in viewed]})
            yield Round(ads, requests, eligible[viewed], random.random(self.requests), candidates)


@dataclass(frozen=True)
class Underrated:
    """Five ads on one page. The offline pCTR is right but for the best ad, which it puts 20 times too low."""

    requests: int = 1_000
    rounds: int = 20

    def play(self, seed: int) -> Iterator[Round]:
        random, rates = np.random.default_rng(seed), np.array([0.15, 0.04, 0.03, 0.02, 0.01])
        ads = pd.DataFrame({"ad_id": list("abcde")})
        candidates = ads.assign(page="/", pctr=rates / [20, 1, 1, 1, 1])
        requests = pd.DataFrame({"page": ["/"] * self.requests})
        for _ in range(self.rounds):
            yield Round(ads, requests, np.tile(rates, (self.requests, 1)), random.random(self.requests), candidates)


@dataclass(frozen=True)
class Pairs:
    """Any of 6 ads may run on any of 150 pages, some far busier than others. A request has its page and section.

    The logarithm of a rate adds terms for the page, for the ad and the section × ad (each with the deviation `shared`),
    and for the page × ad (`own`). Nothing in it is smooth, so it owes nothing to the model's kernel.
    """

    shared: float
    own: float
    requests: int = 15_000
    rounds: int = 10
    mean_rate: float = 0.03

    def play(self, seed: int) -> Iterator[Round]:
        random, pages, count = np.random.default_rng(seed), 150, 6
        sections = random.integers(8, size=pages)
        terms = random.normal(0, self.shared, count) + random.normal(0, self.shared, (8, count))[sections]
        rates = np.exp(terms + random.normal(0, 0.3, (pages, 1)) + random.normal(0, self.own, (pages, count)))
        rates *= self.mean_rate / rates.mean()
        ads, popularity = (
            pd.DataFrame({"ad_id": [f"ad{number}" for number in range(count)]}),
            1 / np.arange(30, pages + 30),
        )
        for _ in range(self.rounds):
            viewed = random.choice(pages, self.requests, p=popularity / popularity.sum())
            requests = pd.DataFrame({"page": viewed, "section": sections[viewed]}).astype(str).radd(["/", "s"])
            yield Round(ads, requests, rates[viewed], random.random(self.requests))
