"""Whatever stops `ctr train` or `ctr predict`, the last good model and predictions stay whole."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from matching.ctr.saving import load_model, save_model
from matching.storage.files import LOCAL
from tests.ctr.click_tables import planted
from tests.ctr.faults import FAULTS, fail_writing, killed, names_in

TRAIN = ("ctr", "train", "clicks.csv", "--label", "clicked", "--model", "lr", "--out", "out")
PREDICT = ("ctr", "predict", "out", "clicks.csv", "--out", "out/pctr.csv")
each_command = pytest.mark.parametrize(("command", "name"), [(TRAIN, "ctr-model.zip"), (PREDICT, "pctr.csv")])


@pytest.fixture(autouse=True)
def earlier(admatch, tmp_path, monkeypatch):
    """The bytes of a model and of its predictions. The table has changed since."""
    monkeypatch.chdir(tmp_path)
    planted(300)[0].write_csv("clicks.csv")
    admatch(*TRAIN)
    admatch(*PREDICT)
    planted(300, seed=1)[0].write_csv("clicks.csv")
    return {path.name: path.read_bytes() for path in Path("out").iterdir()}


@each_command
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_and_leaves_the_folder_as_it_was(admatch, earlier, monkeypatch, command, name, fault):
    error, code, words = FAULTS[fault]
    fail_writing(monkeypatch, name, error)
    assert words in admatch(*command, expect=code).err
    assert {path.name: path.read_bytes() for path in Path("out").iterdir()} == earlier


@each_command
@pytest.mark.slow
def test_a_kill_leaves_the_earlier_file_and_the_next_command_clears_up(admatch, earlier, command, name):
    killed(command, name)
    assert Path("out", name).read_bytes() == earlier[name]
    assert names_in(Path("out")) > set(earlier)
    admatch(*command)
    assert Path("out", name).read_bytes() != earlier[name]
    assert names_in(Path("out")) == set(earlier)


def test_writers_and_readers_of_one_folder_only_ever_meet_whole_models(admatch):
    models = [load_model(LOCAL, "out")]
    admatch(*TRAIN)
    models.append(load_model(LOCAL, "out"))

    def save_and_load(model):
        save_model(LOCAL, "out", model)
        return load_model(LOCAL, "out").intercept

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(save_and_load, models * 20)) <= {model.intercept for model in models}
