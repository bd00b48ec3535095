import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def play():
    """Rounds of choosing and feedback. `rate` takes the requests with their `ad_id`. Gives the last round's."""

    def rounds(bandit, requests, rate, count=1):
        random = np.random.default_rng(100 + bandit.state.made)
        for _ in range(count):
            shown = requests.assign(**bandit.choose(requests))
            bandit.update(shown.assign(clicked=random.random(len(shown)) < np.asarray(rate(shown))))
        return shown

    return rounds


@pytest.fixture
def table(tmp_path):
    """Saves columns as a CSV file."""

    def save(name, **columns):
        pd.DataFrame(columns).to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return save


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def choose(admatch, table, state, tmp_path):
    def run(*options, ads=None, expect=0, **requests):
        ads = ads or table("ads.csv", ad_id=["007", "b"], title="An ad")
        files = "--requests", table("requests.csv", **requests), "--ads", ads, "--out", tmp_path / "chosen.csv"
        printed = admatch("bandit", "choose", "--state", state, *files, *options, expect=expect)
        return printed.err if expect else pd.read_csv(tmp_path / "chosen.csv", dtype={"request_id": str, "ad_id": str})

    return run


@pytest.fixture
def update(admatch, table, state):
    def run(expect=0, **feedback):
        printed = admatch("bandit", "update", "--state", state, "--feedback", table("f.csv", **feedback), expect=expect)
        return printed.err if expect else printed.out

    return run
