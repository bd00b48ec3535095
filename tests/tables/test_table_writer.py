import polars as pl
import pytest

from matching.storage.files import LOCAL
from matching.tables.reader import Column, read_table
from matching.tables.writer import write_table

FRAME = pl.DataFrame({"ad_id": ["007", 'a;"b",\tc', "é"], "pctr": [0.5, -1e-9, None]})


@pytest.mark.parametrize("name", ["t.csv", "T.TSV", "t.csv.gz", "t.jsonl", "t.parquet"])
def test_batches_read_back_as_one_table(tmp_path, name):
    write_table(LOCAL, str(tmp_path / name), FRAME.iter_slices(2))
    assert (
        read_table(LOCAL, str(tmp_path / name), [Column("ad_id"), Column("pctr", "number")]).drop("row").equals(FRAME)
    )


def test_no_csv_cell_or_name_is_a_formula(tmp_path):
    write_table(LOCAL, str(tmp_path / "t.csv"), pl.DataFrame({"=name": ["=1+1"], "n": [-1]}))
    assert pl.read_csv(tmp_path / "t.csv").to_dicts() == [{"'=name": "'=1+1", "n": -1}]


def test_a_batch_that_fails_leaves_the_earlier_file(tmp_path):
    def batches():
        yield FRAME
        raise OSError("the input went away")

    (tmp_path / "t.csv").write_text("earlier")
    with pytest.raises(OSError, match="went away"):
        write_table(LOCAL, str(tmp_path / "t.csv"), batches())
    assert (tmp_path / "t.csv").read_text() == "earlier"
