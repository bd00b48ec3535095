import polars as pl
import pytest

from matching.tables.writer import without_formulas


@pytest.mark.parametrize("text", ["=1+1", "+1", "-20% today", "@home", "\t=1", "\r=1", "  =1", "＝1"])
def test_a_text_that_a_spreadsheet_would_run_gets_an_apostrophe(text):
    assert without_formulas(pl.DataFrame({"title": [text]})).item() == "'" + text


def test_other_texts_and_negative_numbers_stay_as_they_are():
    frame = pl.DataFrame({"title": ["a=b", "", None], "sim_meaning": [-0.5, 0, 1]})
    assert without_formulas(frame).equals(frame)
