"""What every policy promises, and what the ones that learn from context add."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from matching.bandits.bandit import Bandit
from matching.bandits.settings import POLICY_NAMES
from matching.errors import InputError

THOMPSON = pytest.param("gp-ts", marks=pytest.mark.slow)  # it has gp-ucb's model, and integrates each propensity
CONTEXTUAL = ["linucb", "gp-ucb", THOMPSON]
LEARNERS = [*CONTEXTUAL, "epsilon-greedy"]
ADS = pd.DataFrame({"ad_id": ["a", "b", "c", "d"]})


def visitors(count, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame({"age": random.uniform(20, 70, count), "device": random.choice(["phone", "desk"], count)})


def offering(policy, ads=ADS, **settings):
    bandit = Bandit(policy, **settings)
    bandit.offer(ads)
    return bandit


def b_is_best(shown):
    return np.where(shown["ad_id"] == "b", 0.3, 0.1)


@pytest.mark.parametrize("policy", POLICY_NAMES)
class TestEveryPolicy:
    def test_propensities_are_the_true_ones(self, policy, play):
        bandit = offering(policy, floor=0.1)
        play(bandit, visitors(150), b_is_best)
        chosen = bandit.choose(visitors(40_000, seed=1))
        # Only with true propensities does each ad's sum of 1 / propensity come to the number of requests.
        shares = (1 / chosen["propensity"]).groupby(chosen["ad_id"]).sum() / len(chosen)
        assert shares.to_dict() == pytest.approx(dict.fromkeys("abcd", 1), abs=0.1)
        assert chosen["propensity"].min() >= 0.1 / 4 - 1e-12

    def test_a_request_gets_only_an_ad_that_it_names_and_that_is_on_offer(self, policy):
        bandit = offering(policy)
        chosen = bandit.choose(pd.DataFrame({"eligible": ["a, c", "d", None] * 100}))
        assert [set(chosen["ad_id"][start::3]) for start in range(3)] == [{"a", "c"}, {"d"}, set("abcd")]
        assert set(chosen["propensity"][1::3]) == {1}
        bandit.offer(pd.DataFrame({"ad_id": ["d", "e"]}))
        assert set(bandit.choose(visitors(3000))["ad_id"]) == {"d", "e"}

    def test_the_order_and_repeats_of_feedback_make_no_difference(self, policy):
        later = []
        for files in ([slice(None)], [slice(200, None), slice(None, 250), slice(200, None), slice(None, None, -1)]):
            bandit = offering(policy)
            feedback = bandit.choose(visitors(300)).assign(clicked=np.arange(300) % 7 == 0)
            assert sum(bandit.update(feedback[rows]).new for rows in files) == 300
            later.append(bandit.choose(visitors(50, seed=1)))
        assert_frame_equal(*later)

    def test_a_saved_state_believes_the_same(self, policy, play, tmp_path):
        with Bandit.open(tmp_path, policy=policy) as bandit:
            bandit.offer(ADS)
            play(bandit, visitors(200), b_is_best)
            before = bandit.rates(visitors(5))
        with Bandit.open(tmp_path) as reopened:
            reopened.offer(ADS)
            assert_frame_equal(reopened.rates(visitors(5)), before)


@pytest.mark.parametrize("policy", LEARNERS)
class TestEveryLearner:
    def test_it_finds_the_best_ad_at_a_realistic_rate(self, policy, play):
        bandit, requests = offering(policy), pd.DataFrame(index=range(20_000))
        shown = play(bandit, requests, lambda shown: b_is_best(shown) / 30, count=2)
        assert (shown["ad_id"] == "b").mean() > 0.8

    def test_it_starts_from_the_offline_rates(self, policy):
        bandit = Bandit(policy)
        rates = {"page": ["/x", "/x", "/y", "/y"], "ad_id": ["a", "b", "b", "c"], "pctr": [0.008, 0.004, 0.006, 0.002]}
        bandit.offer(ADS, pd.DataFrame(rates))
        requests = pd.DataFrame({"page": ["https://example.com/x?utm_source=mail", "/y/", "/other"] * 300})
        chosen = bandit.choose(requests)["ad_id"]
        assert (chosen[0::3] == "a").mean() > 0.9
        assert (chosen[1::3] == "b").mean() > 0.9
        assert chosen[2::3].isna().all()
        assert bandit.rates(requests[:2])["pctr"].tolist() == pytest.approx(rates["pctr"], rel=1e-4)

    def test_old_evidence_fades_only_when_asked_to(self, policy, play):
        best = {}
        for half_life in (0, 300):
            bandit = offering(policy, ADS[:2], half_life=half_life, floor=0.5, epsilon=0.5)
            play(bandit, pd.DataFrame(index=range(8000)), b_is_best)
            play(bandit, pd.DataFrame(index=range(1500)), lambda shown: 0.4 - b_is_best(shown))
            best[half_life] = bandit.rates(pd.DataFrame(index=[0])).set_index("ad_id")["pctr"].idxmax()
        assert best == {0: "b", 300: "a"}


@pytest.mark.parametrize("policy", CONTEXTUAL)
class TestContextualPolicies:
    def test_categorical_context_and_numbers_of_any_size_are_learnt(self, policy, play):
        def suits(shown):
            return shown["ad_id"] == np.where(shown["device"] == "phone", "a", np.where(shown["age"] > 4.5e7, "b", "c"))

        requests = visitors(1000).assign(age=lambda frame: frame["age"] * 1e6)
        shown = play(offering(policy), requests, lambda shown: 0.03 + 0.4 * suits(shown), count=3)
        assert suits(shown).mean() > 0.85

    def test_a_new_ad_is_scored_at_once_from_its_features(self, policy, play):
        ads = pd.DataFrame({"ad_id": list("abcdefgh"), "theme": ["golf", "rap"] * 4})
        bandit = offering(policy, ads[:6])
        play(
            bandit, visitors(1500), lambda shown: 0.05 + 0.3 * (shown["ad_id"].isin(list("ace")) == (shown["age"] > 45))
        )
        bandit.offer(ads[6:])
        rates = bandit.rates(pd.DataFrame({"age": [65, 25], "device": "desk"}))
        (old_golf, old_rap, young_golf, young_rap) = rates["pctr"]
        assert old_golf > 2 * old_rap
        assert young_rap > 2 * young_golf

    def test_a_batch_does_not_spend_itself_on_one_uncertain_ad(self, policy, play):
        ads = pd.DataFrame({"ad_id": ["known", "new", "also new"]})
        bandit, requests = offering(policy, ads[:1], optimism=2), pd.DataFrame(index=range(3000))
        play(bandit, requests, lambda shown: 0.2)
        bandit.offer(ads)
        chosen = bandit.choose(requests)["ad_id"]
        assert chosen.value_counts(normalize=True).max() < 0.55


@pytest.mark.parametrize("policy", ["gp-ucb", THOMPSON])
def test_a_gaussian_process_learns_a_bump_and_which_feature_has_it(policy, play):
    def middle_aged(shown):
        return (shown["age"] - 45).abs() < 9

    bandit = offering(policy, ADS[:2])
    requests = visitors(1500).assign(noise=np.random.default_rng(1).random(1500))
    shown = play(
        bandit, requests, lambda shown: np.where(shown["ad_id"] == "a", 0.2, 0.02 + 0.5 * middle_aged(shown)), 3
    )
    assert ((shown["ad_id"] == "b") == middle_aged(shown)).mean() > 0.85
    assert bandit.state.kernel["request x:noise"] > bandit.state.kernel["request x:age"] + 1


def test_choices_that_await_feedback_narrow_the_posterior_after_a_restart(tmp_path):
    widths = []
    for _ in range(2):
        with Bandit.open(tmp_path) as bandit:
            bandit.offer(ADS)
            rates = bandit.rates(visitors(1))
            widths.append(np.log(rates["high"] / rates["low"]).max())
            bandit.choose(visitors(10_000))
    assert widths[1] < widths[0] / 2


def test_one_at_a_time_and_in_batches_choose_and_record_alike(play):
    requests, outcomes = visitors(200, seed=1), []
    numbers = requests[["age"]]
    for choose in (
        lambda bandit: bandit.choose(requests),
        lambda bandit: pd.DataFrame([bandit.choose_one(row) for row in requests.to_dict("records")]),
        lambda bandit: bandit.choose(numbers.astype(str)),
        lambda bandit: pd.concat([bandit.choose(numbers[:70]), bandit.choose(numbers[70:])]),
    ):
        bandit = offering("linucb")
        play(bandit, visitors(300), lambda shown: b_is_best(shown) * shown["age"] / 50)
        outcomes.append((choose(bandit), bandit.state.choices.to_pandas()))
    for checked, quick in (outcomes[:2], outcomes[2:]):
        assert_frame_equal(quick[0], checked[0])
        assert_frame_equal(quick[1], checked[1], check_like=True)


def test_the_library_refuses_ads_whose_status_it_would_have_to_judge():
    with pytest.raises(InputError, match="paused or have dates"):
        Bandit().offer(ADS.assign(status=["active", "paused", "active", "active"]))


def test_a_few_clicks_overturn_an_offline_rate_that_is_far_too_low():
    bandit = Bandit("random")
    bandit.offer(pd.DataFrame({"ad_id": list("abc"), "pctr": [0.0075, 0.04, 0.04]}))
    chosen = bandit.choose(pd.DataFrame(index=range(3000)))
    place = chosen.groupby("ad_id").cumcount()
    chosen["clicked"] = np.where(chosen["ad_id"] == "a", place < 4, place % 25 == 0)
    bandit.update(chosen[(chosen["ad_id"] != "a") | (place < 25)])
    low, *right = bandit.rates(pd.DataFrame(index=[0]))["pctr"]
    assert low > 0.08
    assert right == pytest.approx([0.04, 0.04], rel=0.1)
