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
