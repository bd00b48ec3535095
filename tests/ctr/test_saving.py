import io
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import polars as pl
import pytest

from matching.ctr.models.scorers import KINDS
from matching.ctr.saving import FORMAT, MODEL_FILE, load_model, save_model
from matching.ctr.settings import DataSettings
from matching.ctr.training import train
from matching.errors import InputError
from matching.storage.files import LOCAL
from tests.ctr.click_tables import planted

FRAME, _ = planted(300)
FORMAT_1 = Path(__file__).parent / "data" / "format-1"


def model_of(seed):
    return train(planted(300, seed)[0], DataSettings("clicked"), "lr")


@pytest.fixture
def folder(tmp_path):
    save_model(LOCAL, str(tmp_path), model_of(0))
    return tmp_path


def test_a_model_saved_in_format_1_still_predicts_what_it_did():
    """It blends a tiny model of each kind. If this fails, users' saved models have changed their meaning."""
    model, rows = load_model(LOCAL, str(FORMAT_1)), pl.read_csv(FORMAT_1 / "rows.csv", infer_schema=False)
    assert {member.scorer.kind for member in model.members} == KINDS - {"lstm"}
    np.testing.assert_allclose(model.predict(rows), rows["pctr"].cast(float), rtol=1e-4)


def test_a_newer_format_is_refused_by_its_number(folder):
    (folder / MODEL_FILE).write_bytes(replace(FORMAT, version=7).pack(load_model(LOCAL, str(folder))))
    with pytest.raises(InputError, match=r"ctr-model\.zip has format version 7; this admatch reads 2"):
        load_model(LOCAL, str(folder))


@pytest.mark.parametrize("kept", [0, 100, -1])
def test_a_truncated_file_is_refused(folder, kept):
    (folder / MODEL_FILE).write_bytes((folder / MODEL_FILE).read_bytes()[:kept])
    with pytest.raises(InputError, match=r"ctr-model\.zip is damaged or cut short"):
        load_model(LOCAL, str(folder))


@pytest.mark.slow
def test_no_changed_byte_changes_a_prediction(folder):
    whole, right = (folder / MODEL_FILE).read_bytes(), model_of(0)
    refused = 0
    for place in range(len(whole)):
        (folder / MODEL_FILE).write_bytes(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :])
        try:
            assert np.array_equal(load_model(LOCAL, str(folder)).predict(FRAME), right.predict(FRAME))
        except InputError:
            refused += 1
    with ZipFile(io.BytesIO(whole)) as archive:  # the other bytes are zip's dates and the like
        assert refused > sum(member.compress_size for member in archive.infolist())


def test_a_saved_model_holds_no_value_of_a_column_of_names(folder):
    assert not any(b"ad-3" in path.read_bytes() for path in folder.iterdir())
