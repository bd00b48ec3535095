"""States of format 1, one for each kind of model. If these fail, users' states have changed their meaning.

Each has chosen for r0 to r409, of which r330 on are in its window, and waits for feedback from r400 on.
"""

import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from matching.bandits.bandit import Bandit
from matching.bandits.policies import POLICIES
from matching.bandits.state import FORMAT, State, read_state
from matching.storage.files import LOCAL

FORMAT_1 = Path(__file__).parent / "data" / "format-1"
ADS, REQUESTS, ANSWERS = (
    pd.read_csv(FORMAT_1 / f"{name}.csv", dtype={"ad_id": str}) for name in ("ads", "requests", "answers")
)
SAVED = ["gp-ucb", "linucb", "epsilon-greedy"]


def test_there_is_a_saved_state_for_every_kind_of_model():
    families = {POLICIES[read_state(str(FORMAT_1 / name)).settings.policy].family for name in SAVED}
    assert families == {policy.family for policy in POLICIES.values()}


@pytest.mark.parametrize("policy", SAVED)
def test_a_state_of_format_1_still_learns_and_chooses_as_it_did(choose, update, state, policy):
    shutil.copytree(FORMAT_1 / policy, state)
    printed = update(request_id=[f"r{number}" for number in range(398, 405)], clicked=[0, 1, 1, 0, 0, 0, 0])
    assert "Learnt from 5 choices and 2 clicks; 405 choices in all" in printed
    assert "1 requests had been reported before" in printed

    with Bandit.open(state) as bandit:
        bandit.offer(ADS)
        rates = bandit.rates(REQUESTS.set_index("request_id", drop=False))
    chosen = choose(ads=FORMAT_1 / "ads.csv", **REQUESTS).merge(rates[["ad_id", "pctr"]].reset_index())
    known = ANSWERS[ANSWERS["policy"] == policy].drop(columns="policy").reset_index(drop=True)
    assert_frame_equal(chosen, known, rtol=1e-3)


def test_a_newer_format_is_refused_by_its_number(choose, state):
    LOCAL.write(str(state / "bandit.zip"), replace(FORMAT, version=99).pack(State()))
    assert "bandit.zip has format version 99; this admatch reads 2" in choose(request_id=["r"], expect=2)


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda whole: whole[:-1], lambda whole: whole.replace(b'"made": 410', b'"made": 110')]
)
def test_a_damaged_state_is_refused_and_kept(choose, update, state, damage):
    damaged = damage((FORMAT_1 / "linucb" / "bandit.zip").read_bytes())
    LOCAL.write(str(state / "bandit.zip"), damaged)
    assert "bandit.zip is damaged or cut short" in choose(request_id=["r"], expect=2)
    assert "bandit.zip is damaged or cut short" in update(request_id=["r400"], clicked=[0], expect=2)
    assert (state / "bandit.zip").read_bytes() == damaged
