"""A run folder, a CTR model and a bandit's state of format version 2 open whole. Never regenerate `data/format-2`.

The run is of the inputs in `data/format-1`, with an override and that state.
"""

from pathlib import Path

import pandas as pd
import pytest

import matching
from matching.bandits.state import read_state
from matching.ctr.saving import load_model
from matching.storage.files import LOCAL

STORED = Path(__file__).parent / "data" / "format-2"


def test_every_table_has_all_its_rows():
    run = matching.load_run(STORED / "out")
    assert (run.manifest["format_version"], len(run.manifest["tables"])) == (2, 38)
    assert {table: len(run.table(table)) for table in run.manifest["tables"]} == run.manifest["tables"]


@pytest.mark.parametrize(
    ("page", "text", "ad", "score"),
    [("/swing", "", "putters", 0.138158), ("/new", "telescope for planets", "scopes", 0.070754)],
)
def test_the_lookup_gives_the_answers_that_it_gave_then(page, text, ad, score):
    best = matching.load_run(STORED / "out").recommend(page, text=text, day="2026-03-08")[0]
    assert (best.ad_id, best.score) == (ad, pytest.approx(score, rel=1e-3))


def test_the_model_gives_the_rates_that_it_gave_then():
    rates = load_model(LOCAL, str(STORED / "model")).predict(pd.DataFrame({"ad_id": ["putters", "scopes"]}))
    assert rates == pytest.approx([0.246646, 0.046682], rel=1e-4)


def test_the_state_has_all_its_answers():
    state = read_state(str(STORED / "state"))
    assert (state.answered, state.choices["clicked"].sum()) == (200, 23)
