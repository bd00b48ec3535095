import re

import numpy as np
import pandas as pd
import pytest

from matching.bandits.bandit import Bandit
from matching.bandits.evaluation import estimate

RATES = np.array([[0.2, 0.05, 0.05], [0.02, 0.1, 0.3]])  # device × ad
ADS = pd.DataFrame({"ad_id": list("abc")})


def logged(count, propensities=(0.5, 0.3, 0.2), seed=0):
    random = np.random.default_rng(seed)
    device, ad = random.integers(0, 2, count), random.choice(3, count, p=propensities)
    clicked = (random.random(count) < RATES[device, ad]).astype(int)
    columns = {"device": np.array(["desk", "phone"])[device], "ad_id": np.array(list("abc"))[ad], "clicked": clicked}
    return columns | {"propensity": np.array(propensities)[ad]}, device, ad


def true_rate(shown):
    return RATES[(shown["device"] == "phone").astype(int), shown["ad_id"].map("abc".index)]


@pytest.fixture
def evaluate(admatch, tmp_path):
    def run(*arguments):
        printed = admatch("bandit", "evaluate", *arguments, "--out", tmp_path / "estimates.csv")
        return pd.read_csv(tmp_path / "estimates.csv", index_col="estimator"), printed.out

    return run


def test_the_estimators_on_a_case_worked_on_paper():
    clicked, weights = np.array([1, 0, 1, 0]), np.array([2.0, 2, 0, 2])
    result = estimate(clicked, weights, np.array([0.6, 0.2, 0.5, 0.4]), np.full(4, 0.5))
    assert [found.rate for found in result.estimates] == pytest.approx([1 / 3, 2 / 4, 2 / 6, 0.5 + 2 * -0.2 / 4])
    assert [found.effective_sample_size for found in result.estimates] == [3, 3, 3, 3]
    assert result.logged[1:4] == pytest.approx((0.5, 0.15, 0.85), abs=1e-3)  # Wilson's, for 2 of 4


def test_the_estimators_are_centred_on_a_known_answer_and_their_intervals_hold_it():
    policy, wrong_model = np.array([[0.8, 0.1, 0.1], [0, 0.2, 0.8]]), RATES[::-1] / 2 + 0.05
    truth, found = (policy * RATES).sum(1).mean(), []
    for seed in range(300):
        log, device, ad = logged(2000, seed=seed)
        predictions = wrong_model[device, ad], (policy * wrong_model).sum(1)[device]
        result = estimate(log["clicked"], policy[device, ad] / log["propensity"], *predictions, seed=seed)
        found.append([each[1:4] for each in result.estimates])
    rate, low, high = np.array(found).T
    assert rate.mean(1) == pytest.approx([truth] * 4, rel=0.02)
    assert ((low < truth) & (truth < high)).mean(1) == pytest.approx([0.955] * 4, abs=0.035)


def test_a_trained_state_is_judged_at_its_true_rate(evaluate, table, play, tmp_path):
    devices = pd.DataFrame({"device": ["desk", "phone"]})
    with Bandit.open(tmp_path / "state", policy="gp-ts") as bandit:
        bandit.offer(ADS)
        play(bandit, pd.concat([devices] * 100, ignore_index=True), true_rate)
        beliefs = bandit.rates(devices).join(devices)
    truth = (beliefs["propensity"] * true_rate(beliefs)).sum() / 2
    estimates, printed = evaluate(table("log.csv", **logged(20_000)[0]), "--state", tmp_path / "state")
    assert estimates["rate"][1:].tolist() == pytest.approx([truth] * 4, rel=0.08)
    assert "As it stands, this state is estimated to earn more clicks" in printed


def test_a_learning_policy_gains_nothing_from_noise(evaluate, table):
    random = np.random.default_rng(0)
    noise = {f"noise {number}": random.random(3000) for number in range(20)}
    log = logged(3000)[0] | noise | {"clicked": (random.random(3000) < 0.2).astype(int)}
    estimates, _ = evaluate(table("log.csv", **log), "--policy", "linucb")
    assert set(estimates["finding"]) == {"no_clear_difference"}


def test_a_replayed_policy_learns_only_from_the_rows_where_it_chose_as_the_log_did(evaluate, table):
    printed = evaluate(table("log.csv", **logged(9000, (1 / 3,) * 3)[0]), "--policy", "linucb")[1]
    learnt = re.search(r"Learning only from the ([\d,]+) impressions .* estimated to earn more", printed)[1]
    assert int(learnt.replace(",", "")) == pytest.approx(1 * 900 + 8 * 900 / 3, rel=0.06)  # it starts out even, too


def test_a_greedy_policy_is_not_told_of_an_ad_that_it_had_given_up(evaluate, table):
    early = np.arange(10_000) < 1000
    ad_ids = np.tile(["a", "b"], 5000)
    rates = np.where(ad_ids == "a", 0.2, np.where(early, 0.0, 0.9))
    log = table("log.csv", ad_id=ad_ids, propensity=0.5, clicked=np.random.default_rng(0).random(10_000) < rates)
    estimates, _ = evaluate(log, "--policy", "epsilon-greedy", "--epsilon", 0.001)
    assert estimates["rate"]["inverse propensity"] == pytest.approx(0.19, abs=0.02)


def test_a_state_is_its_own_log_but_is_not_judged_on_it(evaluate, admatch, play, tmp_path):
    with Bandit.open(tmp_path / "state", policy="random") as bandit:
        for ads in (ADS[:2], ADS):
            bandit.offer(ads)
            play(bandit, pd.DataFrame({"device": ["desk", "phone"] * 1000}), true_rate)
    same, _ = evaluate(tmp_path / "state", "--policy", "random")
    assert same["effective_sample_size"].tolist() == pytest.approx([4000] * 5)
    assert set(evaluate(tmp_path / "state", "--policy", "linucb")[0]["finding"]) == {"better"}
    refusal = admatch("bandit", "evaluate", tmp_path / "state", "--state", tmp_path / "state", expect=2).err
    assert "has learnt from 4,000 of the log's requests" in refusal


@pytest.mark.parametrize(
    ("log", "words"),
    [
        (logged(300)[0], "too small to tell"),
        (logged(5000, (0.996, 0.002, 0.002))[0], "overlaps this policy too little"),
        (logged(5000, (0.5, 0.5, 0))[0] | {"eligible": "a,b,c"}, "covers only 67% of the policy's choices"),
        (logged(5000)[0] | {"propensity": 0.1}, "weights average 3.33"),
    ],
)
def test_a_log_that_cannot_tell_says_why(evaluate, table, log, words):
    assert words in evaluate(table("log.csv", **log), "--policy", "random")[1]


def test_a_propensity_of_zero_is_refused(admatch, table):
    log = table("log.csv", ad_id=["a", "b"], clicked=0, propensity=[0.5, 0])
    assert "row 3, column 'propensity'" in admatch("bandit", "evaluate", log, expect=2).err


@pytest.mark.parametrize(("name", "clicks"), [("random", 46), ("bts", 69)])
def test_the_open_bandit_samples_are_too_small_to_tell(evaluate, shared_data, name, clicks):
    log = shared_data / "open_bandit" / f"{name}.csv.gz"
    assert f"too small to tell: it has {clicks} clicks in 10,000" in evaluate(log, "--policy", "epsilon-greedy")[1]


def test_a_log_of_one_row_is_too_small_and_one_of_none_is_refused(admatch, table):
    assert (
        "too small to tell" in admatch("bandit", "evaluate", table("log.csv", ad_id=["a"], clicked=1, propensity=1)).out
    )
    empty = table("log.csv", ad_id=[], clicked=[], propensity=[])
    assert "there are no impressions" in admatch("bandit", "evaluate", empty, expect=2).err
