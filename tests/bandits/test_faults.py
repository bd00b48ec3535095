"""Whatever stops `bandit choose` or `bandit update`, no choice and no click is lost or counted twice."""

import pandas as pd
import pytest

from matching.bandits.bandit import Bandit
from matching.bandits.state import locked, read_state
from tests.ctr.faults import FAULTS, fail_writing, killed, names_in, started

OLD, NEW = ([f"{age}{number}" for number in range(20)] for age in ("old", "new"))
each_write = pytest.mark.parametrize(
    ("command", "name"), [("choose", "bandit.zip"), ("choose", "chosen.csv"), ("update", "bandit.zip")]
)


@pytest.fixture
def commands(choose, table, state, tmp_path):
    """On a state that has chosen for OLD: choosing for NEW, and the feedback on OLD, with 5 clicks."""
    choose("--policy", "linucb", request_id=OLD)
    files = "--ads", tmp_path / "ads.csv", "--requests", table("new.csv", request_id=NEW)
    feedback = table("feedback.csv", request_id=OLD, clicked=[1, 0, 0, 0] * 5)
    return {
        "choose": ("bandit", "choose", "--state", state, *files, "--out", tmp_path / "chosen.csv"),
        "update": ("bandit", "update", "--state", state, "--feedback", feedback),
    }


def assert_all_counts_once(state):
    learnt, chosen = read_state(str(state)), pd.read_csv(state.parent / "chosen.csv", dtype={"ad_id": str})
    assert learnt.choices["request_id"].to_list() == OLD + NEW
    assert learnt.choices["ad_id"].tail(20).to_list() == chosen["ad_id"].tolist()
    assert (learnt.made, learnt.answered, learnt.choices["clicked"].sum()) == (40, 20, 5)
    assert not [name for name in names_in(state) | names_in(state.parent) if ".part" in name]


@each_write
@pytest.mark.parametrize("fault", FAULTS)
def test_a_command_that_met_a_fault_can_be_given_again(admatch, commands, state, monkeypatch, command, name, fault):
    error, code, words = FAULTS[fault]
    with monkeypatch.context() as patch:
        fail_writing(patch, name, error)
        assert words in admatch(*commands[command], expect=code).err
    assert pd.read_csv(state.parent / "chosen.csv")["request_id"].tolist() == OLD
    for again in [*commands.values()] * 2:
        admatch(*again)
    assert_all_counts_once(state)


@each_write
@pytest.mark.slow
def test_a_command_that_was_killed_can_be_given_again(admatch, commands, state, command, name):
    killed(commands[command], name)
    assert pd.read_csv(state.parent / "chosen.csv")["request_id"].tolist() == OLD
    for again in commands.values():
        admatch(*again)
    assert_all_counts_once(state)


@pytest.mark.slow
def test_commands_at_the_same_time_lose_none_of_each_others_work(commands, state):
    processes = [started(commands[name], "bandit.zip", "time.sleep(1)") for name in ("choose", "update", "update")]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert_all_counts_once(state)


def test_a_command_gives_up_on_a_state_that_stays_locked(admatch, commands, state, monkeypatch):
    monkeypatch.setattr("matching.bandits.state.LOCK_WAIT_S", 0.05)
    with locked(str(state)):
        assert "another admatch is writing here" in admatch(*commands["update"], expect=2).err


def test_a_state_that_cannot_be_made_is_refused_with_the_cause(admatch, commands, state):
    arguments = [state / "bandit.zip" / "inner" if word == state else word for word in commands["choose"]]
    assert "cannot be written (Not a directory)" in admatch(*arguments, expect=2).err


def test_choices_made_before_a_program_fails_are_kept(state):
    def serve():
        with Bandit.open(state) as bandit:
            bandit.offer(pd.DataFrame({"ad_id": ["a", "b"]}))
            raise KeyboardInterrupt(bandit.choose_one({}).request_id)

    ids = []
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt) as stop:
            serve()
        ids.append(str(stop.value))
    assert len(set(ids)) == 2
    assert read_state(str(state)).choices["request_id"].to_list() == ids
