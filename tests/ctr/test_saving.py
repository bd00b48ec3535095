import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from matching.ctr.saving import MANIFEST, load_model, save_model
from matching.ctr.scorers import KINDS
from matching.ctr.settings import DataSettings
from matching.ctr.training import train
from matching.errors import InputError
from matching.storage.files import LOCAL, LocalFiles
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
    (folder / MANIFEST).write_text(json.dumps({"format_version": 7}))
    with pytest.raises(InputError, match="format version 7, and this admatch reads up to 1"):
        load_model(LOCAL, str(folder))


@pytest.mark.parametrize("pattern", ["*.json", "*.safetensors"])
def test_a_truncated_file_is_refused(folder, pattern):
    [path] = folder.glob(pattern)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="the model is damaged"):
        load_model(LOCAL, str(folder))


@pytest.mark.parametrize("failing", [".safetensors", ".json"])
def test_a_failed_save_leaves_the_earlier_model(folder, failing):
    class FullDisk(LocalFiles):
        def write(self, path, data):
            if path.endswith(failing):
                raise OSError("no space left")
            super().write(path, data)

    with pytest.raises(OSError, match="no space"):
        save_model(FullDisk(), str(folder), model_of(1))
    assert np.array_equal(load_model(LOCAL, str(folder)).predict(FRAME), model_of(0).predict(FRAME))


def test_saving_again_removes_the_old_arrays_and_nothing_else(tmp_path):
    folder = tmp_path / "model[1]"
    save_model(LOCAL, str(folder), model_of(0))
    (folder / "ctr-arrays-notes.txt").write_text("mine")
    save_model(LOCAL, str(folder), model_of(1))
    assert sorted(path.suffix for path in folder.iterdir()) == [".json", ".safetensors", ".txt"]


def test_a_saved_model_holds_no_value_of_a_column_of_names(folder):
    assert not any(b"ad-3" in path.read_bytes() for path in folder.iterdir())
