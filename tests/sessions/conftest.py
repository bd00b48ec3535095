from datetime import datetime, timedelta

import pytest

from matching.storage.runs import open_run


@pytest.fixture(scope="session")
def request_line():
    def line(page, second=0, referrer="-", client="192.0.2.1", agent="Firefox/140.0", login="-", **other):
        time = datetime(2026, 6, 9, 10) + timedelta(seconds=second)
        referrer = f"https://example.com{referrer}" if referrer.startswith("/") else referrer
        return (
            f"{other.get('host', '')} {client} - {login} [{time:%d/%b/%Y:%H:%M:%S} {other.get('offset', '+0000')}] "
            f'"{other.get("method", "GET")} {page} HTTP/1.1" {other.get("status", 200)} 5 "{referrer}" "{agent}"'
            + other.get("trailer", "")
        ).strip()

    return line


@pytest.fixture
def sessions(admatch, tmp_path):
    """Runs `admatch sessions` on lines. Gives the run or, where a refusal is expected, its message."""

    def run(lines, *options, expect=0):
        (tmp_path / "access.log").write_text("\n".join(lines))
        arguments = "--logs", tmp_path / "access.log", "--out", tmp_path / "out", *options
        printed = admatch("sessions", *arguments, expect=expect)
        return printed.err if expect else open_run(str(tmp_path / "out"))

    return run
