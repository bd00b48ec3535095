"""Bias and coverage of the off-policy estimators, on a generated site where the answer is known.

python benchmarks/bandit_estimators.py [--logs 400]

A gp-ts state learns from a few rounds and is then frozen. Its true rate on fresh requests follows from its propensities
and the true rates. Logs of those requests are drawn again and again, from an even policy and from a linucb state.
"""

import argparse
from collections import Counter
from itertools import islice

import numpy as np
from bandit_worlds import Round, Tastes

from matching.bandits.bandit import Bandit
from matching.bandits.evaluation import estimate

CASES = ((0.05, 1_000, 20_000), (0.005, 10_000, 200_000))  # mean rate, requests in a round, requests in a log


def frozen(bandit: Bandit, site: Tastes, fresh: Round) -> tuple[np.ndarray, np.ndarray]:
    """Propensities and predicted rates, as requests × ads, after three rounds with the ads of `fresh`."""
    for turn in islice(site.play(0), 3):
        bandit.offer(turn.ads)
        chosen = bandit.choose(turn.requests)
        rates = turn.rates[np.arange(site.requests), turn.ads["ad_id"].searchsorted(chosen["ad_id"])]
        bandit.update(chosen.assign(clicked=turn.luck < rates))
    beliefs = bandit.rates(fresh.requests)
    return tuple(beliefs[name].to_numpy().reshape(fresh.rates.shape) for name in ("propensity", "pctr"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--logs", type=int, default=400)
    logs, random = parser.parse_args().logs, np.random.default_rng(1)
    for rate, requests, size in CASES:
        site, rows = Tastes(rate, requests), np.arange(size)
        fresh = next(islice(Tastes(rate, size).play(0), 3, None))  # the same ads, and requests that none has seen
        policy, predicted = frozen(Bandit("gp-ts"), site, fresh)
        truth, predicted_policy = (policy * fresh.rates).sum(1).mean(), (policy * predicted).sum(1)
        for name, logger in (("random", Bandit("random")), ("linucb, floor 0.2", Bandit("linucb", floor=0.2))):
            logging = frozen(logger, site, fresh)[0]
            bounds, found, findings = logging.cumsum(1)[:, :-1].T.astype(np.float32, order="C"), [], Counter()
            for seed in range(logs):
                shown = (bounds < random.random(size, np.float32)).sum(0, np.uint8)
                clicked = random.random(size) < fresh.rates[rows, shown]
                weights = policy[rows, shown] / logging[rows, shown]
                result = estimate(clicked, weights, predicted[rows, shown], predicted_policy, seed)
                found.append([each[1:] for each in result.estimates])
                findings[result.finding] += 1
            print(f"mean rate {rate:.1%}, {size:,} impressions from {name}; truth {truth:.3%}; {dict(findings)}")
            for each, (rates, low, high, worth) in zip(
                result.estimates, np.array(found).transpose(1, 2, 0), strict=True
            ):
                print(
                    f"  {each.estimator:<20} bias {rates.mean() / truth - 1:+.1%}   deviation {rates.std() / truth:.1%}"
                    f"   coverage {((low < truth) & (truth < high)).mean():.1%}   effective size {worth.mean():,.0f}"
                )


if __name__ == "__main__":
    main()
