"""A request to stop ends the process wherever it lands, and only a published run is reported."""

import subprocess
import sys

import apache_beam as beam
import numba
import pytest
from rich.console import Console

from beam_jobs.cli import terminal

LOG = '192.0.2.1 - - [01/Mar/2026:10:00:00 +0000] "GET /a HTTP/1.1" 200 5 "-" "Mozilla/5.0 (X11) Firefox/120.0"\n'
INSIDE_SUBMIT = """
import threading
from beam_jobs.runners.threads import STEP_THREADS

def start_and_be_interrupted(thread, start=threading.Thread.start):
    start(thread)
    raise KeyboardInterrupt

threading.Thread.start = start_and_be_interrupted
try:
    with STEP_THREADS.running(print):
        STEP_THREADS.submit("Working", list)
except KeyboardInterrupt:
    raise SystemExit(1)
"""
SWALLOWED = """
import signal, time
from beam_jobs import cli, console

def main():
    try:
        signal.raise_signal(signal.SIGTERM)
    except KeyboardInterrupt:
        time.sleep(600)

cli.main, console.SECONDS_TO_STOP = main, 0
console.console()
"""
STRAY_THREAD = """
import signal, threading
from beam_jobs import cli, console

def main():
    threading.Thread(target=threading.Event().wait).start()
    signal.raise_signal(signal.SIGTERM)

cli.main, console.SECONDS_TO_STOP = main, 600
console.console()
"""


@pytest.mark.parametrize(
    "script", [INSIDE_SUBMIT, SWALLOWED, STRAY_THREAD], ids=["inside submit", "swallowed", "stray thread"]
)
def test_a_stop_always_ends_the_process(script):
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr


@pytest.fixture
def parse(admatch, tmp_path):
    (tmp_path / "a.log").write_text(LOG)
    command = "parse", "--logs", tmp_path / "a.log", "--out", tmp_path / "out"
    admatch(*command)
    return command


def test_a_job_that_ran_nothing_does_not_print_the_earlier_runs_summary(admatch, parse, monkeypatch):
    monkeypatch.setattr(beam.Pipeline, "run", lambda _, run=beam.Pipeline.run: run(beam.Pipeline("FnApiRunner")))
    printed = admatch(*parse, expect=1)
    assert not printed.out
    assert "published no run" in printed.err


def test_a_jar_is_for_spark_alone_and_needs_paths_that_a_cluster_can_see(admatch, parse):
    assert "Give --runner=SparkRunner" in admatch(*parse, "--output_executable_path=a.jar", expect=2).err
    homeless = "--runner=SparkRunner", "--output_executable_path=nowhere/a.jar"
    assert "no folder nowhere" in admatch(*parse, *homeless, expect=2).err
    relative = *parse[:-1], "out", "--runner=SparkRunner", "--output_executable_path=a.jar"
    assert "Give the full path" in admatch(*relative, expect=2).err


def test_a_terminal_is_shown_what_numba_compiles(admatch, parse, capsys, monkeypatch):
    monkeypatch.setattr(terminal, "_progress_console", lambda: Console(stderr=True, force_terminal=True))
    monkeypatch.setenv("TERM", "xterm")
    admatch(*parse)
    capsys.readouterr()
    assert numba.njit(lambda number: number + 1)(1) == 2
    assert "Compiling for this machine" in capsys.readouterr().err
