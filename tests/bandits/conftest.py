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
