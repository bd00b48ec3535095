import numpy as np
import polars as pl
import pytest

from matching.ctr.features import encode, find_fields
from matching.ctr.sampling import Table
from matching.errors import InputError

ROWS = np.arange(1000)


def column(name, values):
    return Table(pl.DataFrame({name: values}))


def as_written(values):
    return [str(value) for value in values]


@pytest.mark.parametrize(
    ("name", "values", "kinds"),
    [
        ("price", as_written(ROWS * 0.25), ["number"]),
        ("price", [f"{n},5 €" for n in ROWS * 2], ["number"]),
        ("age", as_written(ROWS % 20), ["number"]),
        ("campaignId", as_written(ROWS % 20), ["category"]),
        ("c14", as_written(ROWS % 150), ["number", "category"]),
        ("area", [f"0{n}" for n in ROWS % 20], ["category"]),
        ("age", [*as_written(ROWS[2:] % 20), "?", "?"], ["number", "category"]),
        ("hash", [f"{n * 2654435761:08x}" for n in ROWS % 30], ["category"]),
        ("browser", [f"1.{n}.3" for n in ROWS % 20], ["category"]),
        ("new", ROWS % 2 == 0, ["category"]),
        ("note", ["seen", None] * 500, ["category"]),
        ("signup", [f"2024-01-{n + 1:02}" for n in ROWS % 28], ["date"]),
        ("request", [f"r{n}" for n in ROWS], []),
        ("Unnamed: 0", ROWS, []),
        ("site", ["one"] * 1000, []),
        ("peer", [f"192.0.2.{n}" for n in ROWS % 20], []),
        ("peer", [f"2001:db8::{n}" for n in ROWS % 20], []),
        ("user", [f"reader{n}@example.com" for n in ROWS % 20], []),
        ("userName", [f"reader{n}" for n in ROWS % 20], []),
        ("creative", [f"1234:56:{n}" for n in ROWS % 20], ["category"]),
        ("has_login", ROWS % 2 == 0, ["category"]),
        ("agent", [f"Mozilla/5.0 Chrome/1{n}.0.0.0" for n in ROWS % 20], ["category"]),
        ("blank", [None] * 1000, []),
        ("nested", [{"a": int(n)} for n in ROWS], []),
    ],
)
def test_a_columns_kind_is_worked_out(name, values, kinds):
    assert [field.kind for field in find_fields(column(name, values), (), None)] == kinds


def test_an_id_is_the_same_as_a_number_as_text_and_as_pandas_writes_it():
    fields = find_fields(column("ad_id", [7, 7, 8, 8]), (), None)
    spellings = ([7, 8, None], ["7", " 8", ""], ["7.0", "8.0", None], [7.0, 8.0, float("nan")])
    assert len({encode(column("Ad ID", values), fields).codes.tobytes() for values in spellings}) == 1


def test_training_settles_what_a_lone_three_decimal_number_means():
    fields = find_fields(column("bid", ["0.5", "1.25", "2.125"]), (), None)
    assert encode(column("bid", ["1.125"]), fields).numbers.item() == 1.125


def test_numbers_that_could_be_read_two_ways_are_refused():
    with pytest.raises(InputError, match=r"row 1, column 'bid': '1\.234' could have a thousands mark"):
        find_fields(column("bid", ["1.234", "2.345", "999"] * 20), (), None)


def test_a_word_among_numbers_is_refused_unless_training_saw_it():
    fields = find_fields(column("age", [*as_written(ROWS % 20), "?"]), (), None)
    assert np.isnan(encode(column("age", ["?"]), fields).numbers.item())
    with pytest.raises(InputError, match="row 2, column 'age': 'old' is not a number"):
        encode(column("age", ["3", "old"]), fields)
