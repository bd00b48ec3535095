from datetime import datetime

import polars as pl
import pytest

from matching.tables.cells import Cells
from matching.tables.times import as_time, event_time, holds_times


def column(name, values):
    return Cells(pl.Series(name, values), pl.Series(range(len(values))), "the table")


@pytest.mark.parametrize(
    "spelt",
    [
        "2024-03-15 14:00:00",
        "2024-03-15T14:00:00.250+02:00",
        "2024-03-15 02:00:00 PM",
        "3/15/2024 2:00 PM",
        "15.03.2024 14:00",
        "15/Mar/2024:14:00:00 +0100",
        "Fri, 15 Mar 2024 14:00:00 GMT",
        "March 15, 2024 at 2:00 pm",
        1710511200,
        "1710511200000",
        "24031514",
        45366.5833333333,
        20240315140000,
        datetime(2024, 3, 15, 14),
    ],
)
def test_a_time_is_read_in_any_usual_spelling(spelt):
    cells = column("time", [spelt, None])
    assert holds_times(cells)
    assert as_time(cells).to_list() == [datetime(2024, 3, 15, 14), None]


def test_digits_are_a_time_only_under_a_name_that_says_so():
    assert not holds_times(column("account", [1710511200]))
    assert not holds_times(column("time on site", [62.5]))
    assert event_time(["birth_date", "shown_at"]) == "shown_at"
    assert event_time(["birth_date"]) is None
