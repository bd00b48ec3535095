from datetime import date

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from matching.errors import InputError
from matching.tables.reader import Column, conform

MARCH_15, FEBRUARY_1 = date(2026, 3, 15), date(2026, 2, 1)


def typed(kind, cells, name="x"):
    frame = pl.DataFrame({name: cells, "other": "filled"})
    return conform(frame, [Column("x", kind)], "t.csv")["x"].to_list()


@pytest.mark.parametrize(
    ("kind", "cells", "expected"),
    [
        ("text", [" 007 ", "", "NA", "null"], ["007", None, "NA", "null"]),
        ("number", ["$1,234.50", "USD 2", "-$3", "--", "N/A", ""], [1234.5, 2, -3, None, None, None]),
        ("number", ["1.234,5 €", "1.234 €", "1\u202f234,5", ",5"], [1234.5, 1234, 1234.5, 0.5]),
        ("number", ["1,234", "2.5", "1'234.5", "1,23,456"], [1234, 2.5, 1234.5, 123456]),
        ("number", ["1,234", "2,5"], [1.234, 2.5]),
        ("number", ["1.125", "0.125"], [1.125, 0.125]),
        ("number", ["1.1%", "0.5 %", "0.02", "1e-3", "NaN"], [0.011, 0.005, 0.02, 0.001, None]),
        ("count", ["25,000", "1,000", "7", "Unlimited"], [25000, 1000, 7, None]),
        ("count", ["12.500", "1.000"], [12500, 1000]),
        ("count", ["1000.0", "1e6"], [1000, 1_000_000]),
        ("date", ["01/02/2026", "15/03/2026"], [FEBRUARY_1, MARCH_15]),
        ("date", ["2/1/26", "3/15/26 11:59 PM"], [FEBRUARY_1, MARCH_15]),
        ("date", ["01.02.2026", "No end date", "[]"], [FEBRUARY_1, None, None]),
        ("date", ["02/02/2026"], [date(2026, 2, 2)]),
        ("flag", ["TRUE", "no", "1", "0", ""], [True, False, True, False, None]),
        ("list", ["a, b c;d|e", "", "['f', 'g']", '["h"]', "[]"], [["a", "b c", "d", "e"], [], ["f", "g"], ["h"], []]),
        ("list", [["a, b", " "], None], [["a, b"], []]),
        ("names", ["Ear, Nose and Throat; Golf"], [["Ear, Nose and Throat", "Golf"]]),
    ],
)
def test_cells_are_read_as_their_column_spells_them(kind, cells, expected):
    assert typed(kind, cells) == expected


def test_a_percent_sign_in_the_header_applies_to_every_cell():
    assert typed("number", ["1.5", "2"], "x (%)") == typed("number", ["1.5%", "2"], "x (%)") == [0.015, 0.02]
    assert typed("number", [1.5, 2.0], "x (%)") == [0.015, 0.02]


def test_stored_numbers_that_may_already_be_fractions_are_not_divided_again():
    with pytest.raises(InputError, match="a fraction or a percentage"):
        typed("number", [0.015, 0.02], "x (%)")


@pytest.mark.parametrize(
    "cell",
    [
        *("2026-03-15", "2026/3/15", "20260315", "2026-03-15T23:30:00-05:00", "2026-03-15 00:00:00", "46096"),
        *("15 March 2026", "Mar 15, 2026", "Sunday, March 15th, 2026", "15-Mar-26", "15MAR2026", "2026年3月15日"),
    ],
)
def test_unambiguous_dates_need_no_other_cell(cell):
    assert typed("date", [cell]) == [MARCH_15]


def test_one_date_column_shows_how_to_read_another():
    frame = pl.DataFrame({"start": ["01/02/2026"], "end": ["15/03/2026"]})
    assert conform(frame, [Column("start", "date"), Column("end", "date")], "t").row(0) == (FEBRUARY_1, MARCH_15, 1)


@pytest.mark.parametrize(
    ("kind", "cells", "message"),
    [
        ("number", ["2", "1,234"], "'1,234' could have a thousands mark"),
        ("number", ["2", "1.234"], "'1.234' could have a thousands mark"),
        ("number", ["1,5", "1,234", "2.5"], "'1,234' could have"),
        ("number", ["$2", "3 €"], "one currency"),
        *(("number", ["2", cell], "not a number") for cell in ("1.2.3", "12,34,5", "50¢", "1.5k", "1 2", "$", "#N/A")),
        ("number", ["2", "inf"], "not a finite number"),
        ("count", ["2", "2.5"], "not a whole number"),
        ("count", ["2", "-1"], "not a whole number"),
        ("count", ["2", "5.000"], "could have"),
        ("date", ["2026-03-15", "01/02/2026"], "'01/02/2026' could have the day or the month first"),
        ("date", ["15/03/2026", "01/02/2026", "03/15/2026"], "day or the month"),
        ("date", ["", "26-03-15"], "start or end with the year"),
        *(("date", ["", cell], "not a date") for cell in ("2026-02-30", "March 2026", "2026", "soon")),
        ("flag", ["yes", "maybe"], "neither yes nor no"),
        ("text", [1.0, 1e17], "lost digits"),
    ],
)
def test_a_doubtful_cell_is_refused_by_row_and_value(kind, cells, message):
    with pytest.raises(InputError, match=rf"t\.csv, row 2, column 'x'.*{message}"):
        typed(kind, cells)


@given(st.lists(st.integers(-(10**11), 10**11), min_size=1), st.sampled_from([",.", ".,", " ,", "'."]))
def test_money_in_any_convention_keeps_its_value(cents, marks):
    cells = [f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents]
    assert typed("number", cells) == [amount / 100 for amount in cents]


@given(st.lists(st.dates(date(2000, 1, 1), date(2060, 1, 1)), min_size=1), st.sampled_from(["%d/%m/%Y", "%m/%d/%y"]))
def test_dates_are_right_or_refused(dates, layout):
    cells = [day.strftime(layout) for day in dates]
    if any(day.day > 12 for day in dates) or all(day.day == day.month for day in dates):
        assert typed("date", cells) == dates
    else:
        with pytest.raises(InputError, match="day or the month"):
            typed("date", cells)
