"""Decisions a CPU second of linucb and of MABWiser's LinUCB, on one thread, after the same training.

python benchmarks/bandit_speed.py

Needs `mabwiser`. Each is timed through its public class: MABWiser from an array, admatch from a pandas frame or a
dict. admatch also gives ids and propensities, lets the choices allow for each other, and records them.
"""

import time
from collections.abc import Callable

import numpy as np
import pandas as pd
from mabwiser.mab import MAB, LearningPolicy
from threadpoolctl import threadpool_limits

from matching.bandits.bandit import Bandit

SHAPES = ((20, 10), (20, 30), (100, 10))  # ads, features
TRAINING, SINGLES, BATCHES = 10_000, 1_000, (100, 1_000, 10_000, 100_000)


def best_seconds(*works: Callable[[], object]) -> np.ndarray:
    """The best of three turns each, taken in rotation."""
    seconds = np.empty((3, len(works)))
    for turn, place in np.ndindex(seconds.shape):
        start = time.process_time()
        works[place]()
        seconds[turn, place] = time.process_time() - start
    return seconds.min(0)


def compare(ads: int, features: int) -> None:
    random = np.random.default_rng(0)
    arms, tastes = [f"ad{number:03}" for number in range(ads)], random.normal(0, features**-0.5, (ads, features))
    contexts = random.normal(size=(max(BATCHES), features))
    requests = pd.DataFrame(contexts).add_prefix("feature_")
    ours, theirs = Bandit("linucb"), MAB(arms, LearningPolicy.LinUCB(0.1))
    ours.offer(pd.DataFrame({"ad_id": arms}))
    chosen = ours.choose(requests[:TRAINING])
    appeal = (contexts[:TRAINING] * tastes[pd.Index(arms).get_indexer(chosen["ad_id"])]).sum(1)
    clicked = random.random(TRAINING) < 0.02 * np.exp(appeal)
    ours.update(chosen.assign(clicked=clicked))
    theirs.fit(chosen["ad_id"].to_numpy(str), clicked.astype(float), contexts[:TRAINING])
    for size in (1, *BATCHES):
        starts = range(0, SINGLES if size == 1 else min(200 * size, len(contexts)), size)
        choose = ours.choose_one if size == 1 else ours.choose
        asked = [requests.iloc[start].to_dict() if size == 1 else requests[start : start + size] for start in starts]
        own, peer = (len(starts) * size) / best_seconds(
            # Asking for the state records the last choices, so that is timed too.
            lambda choose=choose, asked=asked: ([choose(part) for part in asked], ours.state),
            lambda size=size, starts=starts: [theirs.predict(contexts[start : start + size]) for start in starts],
        )
        print(
            f"{ads:>4} ads {features:>3} features {size:>8,} at a time {own:>11,.0f} {peer:>11,.0f} {own / peer:6.1f}×"
        )


if __name__ == "__main__":
    print(f"{'admatch':>52} {'MABWiser':>11}")
    with threadpool_limits(1):  # idle threads spin, which would count as CPU time
        for shape in SHAPES:
            compare(*shape)
