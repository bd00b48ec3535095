from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", max_examples=40, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_data():
    """Real data for measuring, kept beside the checkout and never in it."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("no shared data beside the checkout")
    return folder


@pytest.fixture
def admatch(capsys):
    """Runs the command in this process. Checks its exit code, and gives what it printed as `out` and `err`."""
    from beam_jobs.cli import main

    def run(*arguments, expect=0):
        code = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert code == expect, printed.err
        return printed

    return run


@pytest.fixture(scope="session")
def sample():
    return Path(__file__).parents[1] / "sample_logs"


@pytest.fixture(scope="session")
def sample_out(sample, tmp_path_factory):
    """The sample site's run folder with its CTR file, for 8 March 2026."""
    from beam_jobs.cli import main

    out = tmp_path_factory.mktemp("sample") / "out"
    files = [f"--{name}={sample / name}.csv" for name in ("pages", "ads", "ctr")]
    assert main(["run", f"--logs={sample / 'access.log.gz'}", *files, "--date=2026-03-08", f"--out={out}"]) == 0
    return out
