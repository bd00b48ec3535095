"""Regret on generated sites: beside Thompson sampling for each pair, beside MABWiser's LinUCB, and from offline priors.

python benchmarks/bandit_regret.py RESULTS [--sites pairs tastes priors] [--seeds 5] [--plots docs/images]

`tastes` needs `mabwiser`, and plots `matplotlib`. Each play is kept in the folder RESULTS, so a stopped run carries on.
Regret is the clicks that the best ad for each request would have been expected to add. MABWiser gets scaled features,
a constant, and the best settings of a grid for each site, judged on the first two of the reported seeds. Thompson
sampling gets the true mean rate, and the best strength of prior on all of them.
"""

import argparse
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from bandit_worlds import Pages, Pairs, Round, Tastes, Underrated

from matching.bandits.bandit import Bandit
from matching.bandits.settings import POLICY_NAMES

PAIR_SITES = {"each pair has its own rate": Pairs(0, 0.6), "mostly the ad's and the section's": Pairs(0.5, 0.2)}
SITES = {
    "not linear, 5%": Tastes(0.05, 1_000),
    "not linear, 0.5%": Tastes(0.005, 10_000),
    "not linear, no ad features, 5%": Tastes(0.05, 1_000, ad_features=False),
    "linear, 0.5%": Tastes(0.005, 10_000, linear=True),
}
PRIOR_SITES = {"good pCTR, 0.5%": Pages(0.005, 10_000, 0.5), "poor pCTR, 0.5%": Pages(0.005, 10_000, 1.5)}
UNDERRATED = {"the best ad underrated 20 times": Underrated()}
GROUPS = {"pairs": PAIR_SITES, "tastes": SITES, "priors": PRIOR_SITES | UNDERRATED}
PRIOR_CLICKS = (0.3, 0.5, 1.0, 3.0, 10.0)
GRID = list(product((0.03, 0.1, 0.3, 1.0), (1.0, 10.0, 100.0)))
TUNING_SEEDS = 2
# Updates in each round. MABWiser's choices do not allow for each other, so large batches hurt it more than admatch.
PEERS = {"MABWiser, same batches": 1, "MABWiser, 10× the updates": 10}

Player = Callable[[Iterable[Round], int], Iterator[float]]


def outcome(turn: Round, ad_ids: Iterable[str]) -> tuple[np.ndarray, float]:
    """The clicks, and the regret."""
    rates = turn.rates[np.arange(len(turn.rates)), pd.Index(turn.ads["ad_id"]).get_indexer(ad_ids)]
    return turn.luck < rates, float((np.nanmax(turn.rates, 1) - rates).sum())


def admatch(policy: str, rounds: Iterable[Round], seed: int, prior: bool = True) -> Iterator[float]:
    bandit = Bandit(policy, seed=seed)
    for turn in rounds:
        bandit.offer(turn.ads, turn.candidates if prior else turn.candidates.drop(columns="pctr"))
        chosen = bandit.choose(turn.requests)
        clicked, regret = outcome(turn, chosen["ad_id"])
        bandit.update(chosen.assign(clicked=clicked))
        yield regret


def mabwiser(
    updates: int, alpha: float, ridge: float, warm: bool, rounds: Iterable[Round], seed: int
) -> Iterator[float]:
    from mabwiser.mab import MAB, LearningPolicy

    model = None
    for turn in rounds:
        arms, features = turn.ads["ad_id"].tolist(), pd.get_dummies(turn.requests, drop_first=True).astype(float)
        contexts = standardised(features).assign(constant=1).to_numpy()
        if model is not None and (new := [arm for arm in arms if arm not in model.arms]):
            for arm in new:
                model.add_arm(arm)
            for arm in sorted(set(model.arms) - set(arms)):
                model.remove_arm(arm)
            if warm and turn.ads.shape[1] > 1:
                model.warm_start(standardised(turn.ads.set_index("ad_id")).T.to_dict("list"), 1.0)
        regret = 0.0
        for rows in np.array_split(np.arange(len(contexts)), updates):
            if model is None:  # it cannot choose before it is fitted
                model = MAB(arms, LearningPolicy.LinUCB(alpha, ridge), seed=seed)
                chosen = np.random.default_rng(seed).choice(arms, len(rows))
            else:
                chosen = np.array(model.predict(contexts[rows]))
            clicked, lost = outcome(turn._replace(rates=turn.rates[rows], luck=turn.luck[rows]), chosen)
            model.partial_fit(chosen, clicked.astype(float), contexts[rows])
            regret += lost
        yield regret


def standardised(frame: pd.DataFrame) -> pd.DataFrame:
    return (frame - frame.mean()) / frame.std()


def thompson(rounds: Iterable[Round], seed: int, prior_clicks: float) -> Iterator[float]:
    """Thompson sampling for each page and ad alone, from a gamma prior that is centred on the true mean rate."""
    random, totals = np.random.default_rng([seed, 1]), {}
    for turn in rounds:
        start = np.tile([[prior_clicks], [prior_clicks / turn.rates.mean()]], len(turn.ads))
        page, names = pd.factorize(turn.requests["page"])
        clicks, shown = np.stack([totals.get(name, start) for name in names], axis=1)
        chosen = random.gamma(clicks[page], 1 / shown[page]).argmax(1)
        clicked, regret = outcome(turn, turn.ads["ad_id"].to_numpy()[chosen])
        np.add.at(clicks, (page, chosen), clicked)
        np.add.at(shown, (page, chosen), 1)
        totals.update(zip(names, np.stack([clicks, shown], axis=1), strict=True))
        yield regret


def table(rounds: Iterable[Round], seed: int) -> Iterator[float]:
    """Each page's ad with the highest offline pCTR, for ever."""
    for turn in rounds:
        best = turn.candidates.sort_values("pctr").groupby("page")["ad_id"].last()
        yield outcome(turn, best[turn.requests["page"]])[1]


def regrets(
    results: Path, site: Tastes | Pairs | Pages | Underrated, name: str, player: Player, seeds: int
) -> np.ndarray:
    """Seeds × rounds, summed along the rounds."""
    results.mkdir(parents=True, exist_ok=True)
    paths = [results / f"{name} {seed}.npy" for seed in range(seeds)]
    for seed, path in enumerate(paths):
        if not path.exists():
            np.save(path, np.cumsum(list(player(site.play(seed), seed))))
    return np.array([np.load(path) for path in paths])


def tuned(play: Callable[..., np.ndarray], updates: int) -> np.ndarray:
    def peer(setting: tuple, **seeds: int) -> np.ndarray:
        return play(f"mabwiser {updates} {setting}", partial(mabwiser, updates, *setting), **seeds)

    def regret(setting: tuple) -> float:
        return peer(setting, seeds=TUNING_SEEDS)[:, -1].sum()

    best = min(((*setting, False) for setting in GRID), key=regret)
    best = min(best, (*best[:2], True), key=regret)
    print(f"  with {updates} updates a round, the best alpha, l2_lambda and warm start are {best}")
    return peer(best)


def plot(path: Path, curves: dict[str, dict[str, np.ndarray]], sites: dict[str, Tastes]) -> None:
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(len(curves) // 2, 2, figsize=(8.5, 1.5 * len(curves)), layout="constrained")
    for panel, (title, players) in zip(panels.flat, curves.items(), strict=True):
        for name, curve in players.items():
            curve = np.pad(curve, ((0, 0), (1, 0)))
            requests = np.arange(curve.shape[1]) * sites[title].requests / 1000
            panel.plot(requests, curve.mean(0), label=name)
            panel.fill_between(requests, curve.min(0), curve.max(0), alpha=0.12)
        panel.set(title=title, xlabel="thousand requests", ylabel="clicks lost")
    figure.legend(*panels.flat[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=72)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("--sites", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--plots", type=Path)
    options = parser.parse_args()
    curves: dict[str, dict[str, np.ndarray]] = {}
    for title, site in (each for group in options.sites for each in GROUPS[group].items()):
        play = partial(regrets, options.results / title, site, seeds=options.seeds)
        if title in PAIR_SITES:
            print(title)
            peers = {f"Thompson, {k:g} prior clicks": partial(thompson, prior_clicks=k) for k in PRIOR_CLICKS}
            curves[title] = {name: play(name, peer) for name, peer in peers.items()}
            yardstick = min(curves[title].values(), key=lambda curve: curve[:, -1].sum())
            curves[title]["gp-ucb"] = play("gp-ucb", partial(admatch, "gp-ucb"))
        elif title in SITES:
            print(title)
            curves[title] = {name: play(name, partial(admatch, name)) for name in POLICY_NAMES}
            for name, updates in PEERS.items():
                curves[title][name] = yardstick = tuned(play, updates)
        else:
            yardstick = play("cold", partial(admatch, "gp-ucb", prior=False))
            curves[title] = {"gp-ucb with the prior": play("prior", partial(admatch, "gp-ucb"))}
            curves[title] |= {"gp-ucb from cold": yardstick, "the table": play("table", table)}
            print(title)
        for name, curve in curves[title].items():
            shares = curve[:, -1] / yardstick[:, -1]
            print(
                f"  {name:<26} first round {curve[:, 0].mean():6.1f}   last {np.diff(curve)[:, -1].mean():6.1f}   "
                f"in all {curve[:, -1].mean():6.0f}   share "
                f"{curve[:, -1].mean() / yardstick[:, -1].mean():.2f} ({shares.min():.2f} to {shares.max():.2f})"
            )
    if options.plots and "tastes" in options.sites:
        plot(options.plots / "bandit_regret.png", {title: curves[title] for title in SITES}, SITES)


if __name__ == "__main__":
    main()
