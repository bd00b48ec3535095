"""CTR models and the bandit take a column for the same thing."""

import numpy as np
import polars as pl
import pytest

from matching.bandits.features import typed_features
from matching.ctr.features import find_fields
from matching.ctr.sampling import Table

NUMBERS = 10 + np.arange(200) % 20


@pytest.mark.parametrize(
    ("name", "spelling", "is_amount"),
    [
        *((name, "{}", False) for name in ("postcode", "ad_key", "zipcode", "campaignID", "site", "Segment")),
        ("area", "0{}", False),
        ("size", "{}x50", False),
        ("age", "{}", True),
        ("paid", "{}", True),
        ("price", "{},5 €", True),
    ],
)
def test_a_column_is_names_or_amounts_to_both(name, spelling, is_amount):
    table = Table(pl.DataFrame({name: [spelling.format(number) for number in NUMBERS]}))
    [field], [feature] = find_fields(table, (), None), typed_features([table.cells(name)], {}, ())
    assert (field.kind == "number", feature.dtype.is_float()) == (is_amount, is_amount)


def test_a_state_keeps_the_type_that_it_has_learnt_a_column_as():
    cells = Table(pl.DataFrame({"ad_key": NUMBERS})).cells("ad_key")
    assert typed_features([cells], {"x:adkey": pl.Float64()}, ())[0].dtype.is_float()


@pytest.mark.parametrize("values", [[*map(str, NUMBERS), *["unknown"] * 50], ["none", "never"]])
def test_a_common_word_is_a_name_to_the_bandit_and_no_mistyped_number(values):
    assert typed_features([Table(pl.DataFrame({"visits": values})).cells("visits")], {}, ())[0].dtype == pl.String
