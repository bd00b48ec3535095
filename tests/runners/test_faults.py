"""Kills, signals, full disks and rivals. The last good run stays whole, and the next one clears what is left."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from beam_jobs.cli import main
from beam_jobs.runners.spill_store import SPILL_STORE
from beam_jobs.runners.threads import STEP_THREADS
from beam_jobs.transforms import publish
from matching.kernels.intrinsics import compiled_with
from matching.storage.pending_runs import FIXED_COPIES, PendingRun
from matching.storage.runs import open_run
from tests.deployed.machines import running, wait_until
from tests.runners.sample_runs import main_job, sample_site, save

pytestmark = pytest.mark.slow
ADMATCH = str(Path(sys.executable).with_name("admatch"))
ONE_LINE = b'192.0.2.1 - - [08/Mar/2026:10:00:00 +0000] "GET / HTTP/1.1" 200 1\n'


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = save(sample_site() | {"one.log": ONE_LINE}, tmp_path_factory.mktemp("site"))
    assert main([*main_job(folder, folder / "good"), "--top-k=1"]) == 0
    return folder


@pytest.fixture
def out(site, tmp_path):
    """A folder that holds a good run."""
    return shutil.copytree(site / "good", tmp_path / "out")


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_whole(out):
    run = open_run(str(out))
    assert {table: run.frame(table).height for table in run.manifest["tables"]} == run.manifest["tables"]
    for name in FIXED_COPIES:
        assert (out / name).read_bytes() in [original.read_bytes() for original in out.glob(f"runs/*/{name}")]


def assert_no_leftovers(out):
    manifest = open_run(str(out)).manifest
    assert {path.name for path in out.iterdir()} == {".lock", "run.json", "runs", *manifest["copies"]}
    assert {path.name for path in (out / "runs").iterdir()} == {manifest["id"], *manifest["earlier_runs"]}


def test_a_kill_before_any_change_on_disk_leaves_a_whole_run(site, out, tmp_path, admatch):
    """A copy of the folder, taken just before a change, is what a kill at that moment would leave."""
    moments, copying, watching = [], threading.RLock(), [True]

    def copy_the_folder(event, arguments):
        if watching and event in ("os.mkdir", "os.rename", "os.remove", "os.rmdir"):
            with copying:
                moments.append(tmp_path / f"moment-{len(moments)}")
                # Another thread's part may vanish meanwhile, so cp's verdict does not count.
                subprocess.run(["cp", "-a", out, moments[-1]], capture_output=True)

    first = open_run(str(out)).manifest["id"]
    sys.addaudithook(copy_the_folder)
    try:
        admatch(*main_job(site, out), "--keep=1")
    finally:
        watching.clear()

    is_new = [open_run(str(moment)).manifest["id"] != first for moment in moments]
    commit = is_new.index(True)
    assert is_new == sorted(is_new)
    assert min(commit, len(moments) - commit) > 40
    for moment in sorted({*moments[::20], *moments[commit - 12 : commit + 12]}):
        assert_whole(moment)
        admatch("parse", "--logs", site / "one.log", "--out", moment, "--force")
        assert_no_leftovers(moment)


def at_work(site, out, log):
    return running([ADMATCH, *main_job(site, out)], log)


def wait_for_a_pending_run(out, process):
    wait_until(lambda: len(list(out.glob("runs/*/sessions"))) == 2, process)


@pytest.mark.parametrize("request_to_stop", [signal.SIGINT, signal.SIGTERM])
def test_a_request_to_stop_ends_in_one_line_and_leaves_nothing(site, out, tmp_path, request_to_stop):
    with at_work(site, out, tmp_path / "log") as process:
        wait_for_a_pending_run(out, process)
        process.send_signal(request_to_stop)
        assert process.wait() == 1
    assert (tmp_path / "log").read_text() == "admatch: interrupted. No output was left half written.\n"
    assert contents(out) == contents(site / "good")


def test_a_second_run_is_refused_until_the_first_is_dead(site, out, tmp_path, admatch):
    with at_work(site, out, tmp_path / "log") as process:
        wait_for_a_pending_run(out, process)
        process.send_signal(signal.SIGSTOP)
        assert "another admatch is writing here" in admatch(*main_job(site, out), expect=2).err
    assert len(list(out.glob("runs/*"))) == 2
    # Even a run that fails clears the dead one's folder, which may be what fills the disk.
    admatch("parse", "--logs", site / "one.log", "--out", out, expect=2)
    assert contents(out) == contents(site / "good")


@pytest.fixture
def ctrl_c_before(monkeypatch):
    def arrange(owner, name):
        function = getattr(owner, name)

        def interrupted(*arguments):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            while STEP_THREADS._show:  # until the launcher has noticed
                time.sleep(0.01)
            return function(*arguments)

        monkeypatch.setattr(owner, name, interrupted)

    # Tests that a shell starts in the background ignore SIGINT.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield arrange
    signal.signal(signal.SIGINT, earlier)


def test_ctrl_c_while_the_report_is_written_publishes_nothing(site, out, admatch, ctrl_c_before):
    ctrl_c_before(publish, "finish_run")
    admatch(*main_job(site, out), expect=1)
    assert contents(out) == contents(site / "good")


def test_ctrl_c_during_the_commit_comes_too_late_and_the_run_succeeds(site, out, admatch, ctrl_c_before):
    ctrl_c_before(PendingRun, "commit")
    assert "assignments.csv" in admatch(*main_job(site, out)).out
    assert len(open_run(str(out)).manifest["earlier_runs"]) == 1
    assert_whole(out)


@pytest.mark.parametrize("full_at", ["/sessions/", "/model/", "/.run.json.", "out/.run.json.", "out/.assignments.csv."])
def test_a_full_disk_is_named_and_changes_nothing(site, out, admatch, monkeypatch, full_at):
    open_file = Path.open

    def open_on_a_full_disk(path, mode="r", *arguments, **options):
        is_full = "w" in mode and full_at in str(path)
        return open_file(Path("/dev/full") if is_full else path, mode, *arguments, **options)

    if not os.path.exists("/dev/full"):
        pytest.skip("no /dev/full")
    monkeypatch.setattr(Path, "open", open_on_a_full_disk)
    message = admatch(*main_job(site, out), expect=1).err
    assert message.startswith(f"admatch: {out}/")
    assert message.endswith("(No space left on device). Make room on that disk, or name a path on another.\n")
    assert contents(out) == contents(site / "good")


def test_a_temporary_folder_that_cannot_be_written_is_named(site, out, tmp_path, admatch, monkeypatch):
    monkeypatch.setattr(SPILL_STORE, "_budget", 0)
    monkeypatch.setattr("tempfile.TemporaryFile", lambda prefix: (tmp_path / "absent" / prefix).open("wb"))
    assert "(TMPDIR): cannot be written" in admatch(*main_job(site, out), expect=1).err
    assert contents(out) == contents(site / "good")


@pytest.mark.parametrize("read_only", [".", "runs"])
def test_a_read_only_folder_is_named_and_stays_as_it_was(site, out, read_only):
    as_a_user = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []
    (out / read_only).chmod(0o555)
    done = subprocess.run([*as_a_user, ADMATCH, *main_job(site, out)], capture_output=True, text=True)
    (out / read_only).chmod(0o755)
    assert done.returncode == 2
    assert done.stderr.endswith("(Permission denied). Check the path and its permissions, or name another.\n")
    assert contents(out) == contents(site / "good")


def test_a_far_smaller_log_does_not_replace_a_run_quietly(site, out, admatch):
    command = [word.replace("access.log", "one.log") for word in main_job(site, out)]
    assert "far fewer page views than the one that it replaces: 1 against" in admatch(*command).out
    assert_whole(out)
    assert json.loads((out / "run.json").read_text())["earlier_runs"]


def test_a_later_day_with_the_same_logs_is_pointed_out(site, out, admatch):
    printed = admatch(*(word.replace("2026-03-08", "2026-03-09") for word in main_job(site, out))).out
    assert "no later than those of the run that this one replaces" in printed


def test_a_reader_that_stops_early_is_no_error():
    done = subprocess.run(
        f"set -o pipefail; '{ADMATCH}' --version | true", shell=True, executable="bash", capture_output=True
    )
    assert done.stderr == b""


def test_code_is_compiled_even_where_numba_has_nowhere_to_cache_it():
    names = {}
    exec("def double(number): return 2 * number", names)  # Numba cannot cache a function with no file either
    assert compiled_with()(names["double"])(21) == 42
