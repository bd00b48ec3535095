"""The model that a run keeps."""

import json
import shutil
from dataclasses import dataclass

import numpy as np
import pytest
from polars.testing import assert_frame_equal

from matching.content.saving import load, save
from matching.errors import InputError
from matching.ranking.stored import classify_again, load_ranker
from matching.storage.files import LOCAL
from matching.storage.runs import StoredRun, open_run


def assert_ranks_again(run):
    ranker = load_ranker(run)
    assigned = ranker.assign(classify_again(ranker.model, run.frame("pages")))
    assert_frame_equal(assigned.assignments, run.frame("assignments"), check_exact=True)
    assert_frame_equal(assigned.unassigned, run.frame("unassigned"), check_exact=True)


def test_the_stored_ranker_gives_the_runs_own_assignments_again(sample_out):
    assert_ranks_again(open_run(str(sample_out)))


def test_labels_a_blocklist_and_other_settings_are_stored_too(admatch, sample, tmp_path):
    (tmp_path / "labels.csv").write_text("url,category\n/sports/choosing-a-putter,Links\n/finance,Money > Desk\n")
    (tmp_path / "blocklist.txt").write_text("/movies\n")
    files = [f"--{name}={sample / name}.csv" for name in ("pages", "ads", "ctr")]
    files += [f"--labels={tmp_path / 'labels.csv'}", f"--blocklist={tmp_path / 'blocklist.txt'}"]
    options = ["--scoring=paper", "--allow=crime", "--fallback-ad=forklifts", "--top-k=2", "--language=none"]
    admatch("match", *files, *options, "--out", tmp_path / "out")
    assert_ranks_again(open_run(str(tmp_path / "out")))


def test_the_model_is_json_arrays_and_parquet_with_no_pickle(sample_out):
    files = list(sample_out.glob("runs/*/model/*"))
    assert {file.suffix for file in files} == {".json", ".npz", ".parquet"}
    for file in files:
        if file.suffix == ".npz":
            assert all(array.dtype.kind in "biuf" for array in np.load(file, allow_pickle=False).values())


def test_the_arrays_keep_the_names_that_stored_runs_have(sample_out):
    """Renaming a field makes every earlier run unreadable. Add a field with a default instead."""
    layout = {
        "model/content.ads.neighbourhood": "by_word meaning probabilities style topical",
        "model/content.classifier": "any_word centres log_prior seen_word",
        "model/content.pages.neighbourhood": "by_word meaning probabilities style topical",
        "model/content.reader": "origin",
        "model/content.reader.vocabulary": "is_matched pairs weights",
        "model/ranking.described_ads": "classes enough_text meaning probabilities words",
    }
    stored = {name.removesuffix(".data") for file in sample_out.glob("runs/*/model/*.npz") for name in np.load(file)}
    assert stored >= {f"{owner}.{field}" for owner, fields in layout.items() for field in fields.split()}


def test_a_later_version_may_add_a_field_with_a_default_or_drop_one(tmp_path):
    @dataclass
    class Earlier:
        weights: np.ndarray
        dropped: str

    @dataclass
    class Later:
        weights: np.ndarray
        added: int = 7

    save(lambda name, content: (tmp_path / name).write_bytes(content), "m", Earlier(np.arange(3), "x"))
    later = load(StoredRun(LOCAL, str(tmp_path), {}), "m", Later)
    assert (later.weights.tolist(), later.added) == ([0, 1, 2], 7)


@pytest.mark.parametrize("name", ["content.npz", "content.json", "ranking.json"])
def test_a_damaged_model_is_named(sample_out, tmp_path, name):
    out = shutil.copytree(sample_out, tmp_path / "out")
    file = next(out.glob(f"runs/*/model/{name}"))
    file.write_bytes(json.dumps({"day": "2026-03-08"}).encode() if name == "ranking.json" else file.read_bytes()[:500])
    with pytest.raises(InputError, match=r"model/\w+ is damaged"):
        load_ranker(open_run(str(out)))
