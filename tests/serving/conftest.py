from pathlib import Path

import pytest

from beam_jobs.cli import main

SAMPLE = Path(__file__).parents[2] / "sample_logs"


@pytest.fixture(scope="session")
def sample():
    return SAMPLE


@pytest.fixture(scope="session")
def sample_out(tmp_path_factory):
    """The sample site's run folder, for 8 March 2026."""
    out = tmp_path_factory.mktemp("sample") / "out"
    files = [f"--{name}={SAMPLE / name}.csv" for name in ("pages", "ads", "ctr")]
    assert main(["run", f"--logs={SAMPLE / 'access.log.gz'}", *files, "--date=2026-03-08", f"--out={out}"]) == 0
    return out
