"""A run is published whole or not at all."""

import json
import os
from collections import Counter

import polars as pl
import pytest

from matching.errors import InputError
from matching.storage.counts import Counts
from matching.storage.files import LOCAL
from matching.storage.pending_runs import PendingRun
from matching.storage.runs import open_run
from matching.storage.settings import OutputSettings


def pending_run(out, pages=10, **settings):
    pending = PendingRun.begin(LOCAL, OutputSettings(str(out), **settings))
    written = pending.write_table("numbers", 0, pl.DataFrame({"pages": [pages]}))
    pending.write_file("assignments.csv", b"%d" % pages)
    return pending, pending.finished(Counts.merge([written, Counts(Counter(assigned_pages=pages))]), {})


def publish(out, pages=10, copies=("assignments.csv",), **settings):
    pending, run = pending_run(out, pages, **settings)
    pending.commit(run, copies)
    return pending.id


def current(out):
    return open_run(str(out)).table("numbers").pages[0]


def test_the_last_runs_are_kept_and_each_opens(tmp_path):
    ids = [publish(tmp_path, pages) for pages in (10, 11, 12, 13)]
    assert {folder.name for folder in (tmp_path / "runs").iterdir()} == set(ids[1:])
    assert (current(tmp_path), current(tmp_path / "runs" / ids[1])) == (13, 11)


def test_a_dead_pending_run_is_cleared_and_the_users_files_are_not(tmp_path):
    dead, _ = pending_run(tmp_path)
    (tmp_path / "runs/mine").mkdir()
    (mine := tmp_path / "runs/mine/notes.txt").write_text("mine")
    publish(tmp_path, keep=1)
    assert mine.exists()
    assert not (tmp_path / "runs" / dead.id).exists()


def test_a_pending_run_that_has_lost_a_file_is_not_published(tmp_path):
    publish(tmp_path, 10)
    pending, run = pending_run(tmp_path, 11)
    LOCAL.delete(f"{pending.folder}/numbers")
    with pytest.raises(InputError, match="holds 0 of the table's 1 files"):
        pending.commit(run)
    assert current(tmp_path) == 10


def test_a_damaged_table_is_named(tmp_path):
    publish(tmp_path)
    next(tmp_path.glob("runs/*/numbers/*")).write_bytes(b"PAR1")
    with pytest.raises(InputError, match=r"part-00000.parquet is damaged"):
        current(tmp_path)


def test_a_kept_run_is_no_place_for_another(tmp_path):
    with pytest.raises(InputError, match="one run's own folder"):
        publish(tmp_path / "runs" / publish(tmp_path))


def test_a_file_that_the_user_adds_later_is_not_overwritten(tmp_path):
    publish(tmp_path, copies=())
    (tmp_path / "assignments.csv").write_text("mine")
    with pytest.raises(InputError, match="was not written by admatch"):
        publish(tmp_path)


def test_a_replaced_file_keeps_its_permissions_and_its_links(tmp_path):
    (real := tmp_path / "real").touch(0o600)
    (link := tmp_path / "link").symlink_to(real)
    LOCAL.write(str(link), b"new")
    assert (link.is_symlink(), real.read_bytes(), real.stat().st_mode & 0o777) == (True, b"new", 0o600)


def test_a_device_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="is a folder or a device"):
        LOCAL.write(str(tmp_path / "pipe"), b"new")


def test_a_much_smaller_run_needs_force(tmp_path):
    publish(tmp_path, 10)
    with pytest.raises(InputError, match="--force"):
        publish(tmp_path, 4)
    assert current(tmp_path) == 10
    publish(tmp_path, 4, copies=(), force=True)
    assert current(tmp_path) == 4
    assert not (tmp_path / "assignments.csv").exists()


def test_of_two_runs_at_once_the_later_commit_is_refused(tmp_path):
    slow, run = pending_run(tmp_path, 11)
    publish(tmp_path, 10)
    with pytest.raises(InputError, match="another run was published"):
        slow.commit(run)
    assert current(tmp_path) == 10


@pytest.mark.parametrize("name", ["run.json", "assignments.csv"])
def test_a_file_of_the_users_is_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"{name} was not written by admatch"):
        publish(tmp_path)


def test_a_newer_format_is_refused_by_name(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"format_version": 99, "folder": "runs/x"}))
    with pytest.raises(InputError, match="format version 99"):
        open_run(str(tmp_path))
