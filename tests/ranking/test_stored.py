"""The model that a run keeps."""

import shutil
import zipfile

import numpy as np
import pytest
from polars.testing import assert_frame_equal

from matching.content import text_reader
from matching.errors import InputError
from matching.ranking.stored import classify_again, load_ranker
from matching.storage.runs import open_run


def assert_ranks_again(run):
    ranker = load_ranker(run)
    assigned = ranker.rank(classify_again(ranker.model, run.frame("pages")))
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
    archives = [zipfile.Path(file) for file in sample_out.glob("runs/*/model/*")]
    members = [member for archive in archives for member in archive.iterdir()]
    assert {member.suffix for member in members} == {".json", ".npy", ".parquet"}
    for member in members:
        if member.suffix == ".npy":
            assert np.load(member.open("rb"), allow_pickle=False).dtype.kind in "biuf"


@pytest.mark.parametrize("name", ["content", "ranking"])
def test_a_model_that_is_cut_short_or_missing_is_named(sample_out, tmp_path, name):
    out = shutil.copytree(sample_out, tmp_path / "out")
    file = next(out.glob(f"runs/*/model/{name}.zip"))
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(InputError, match=f"model/{name}.zip is damaged"):
        load_ranker(open_run(str(out)))
    file.unlink()
    with pytest.raises(InputError, match=f"model/{name}.zip is missing"):
        load_ranker(open_run(str(out)))


def test_text_is_not_read_with_another_embedding_than_the_runs(sample_out, monkeypatch):
    run, embed = open_run(str(sample_out)), text_reader.embed
    monkeypatch.setattr(text_reader, "embed", lambda name, texts: embed(name, texts)[:, ::-1])
    with pytest.raises(InputError, match="is not the one that the run was made with"):
        classify_again(load_ranker(run).model, run.frame("pages"))
