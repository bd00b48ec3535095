import polars as pl
import pytest

from matching.logs.files import find_logs
from matching.logs.requests import check_readable, file_accounts, request_table
from matching.logs.sample import reader_for
from matching.logs.settings import LogSettings
from matching.storage.files import LOCAL


@pytest.fixture
def requests_in(tmp_path):
    """What `admatch parse` makes of one file, without the cost of a pipeline."""

    def run(content, timezone=None, **options):
        (log := tmp_path / "access.log").write_bytes(content if isinstance(content, bytes) else content.encode())
        settings, logs = LogSettings((str(log),), **options), find_logs(LOCAL, [str(log)])
        reader = reader_for(LOCAL, logs, settings, timezone)
        tables, accounts = [], []
        for batch in reader.batches(logs.pieces(1 << 30)[0], reader.decoders()):
            tables.append(request_table(batch))
            accounts += (account for _, account in file_accounts(batch))
        check_readable({str(log): sum(accounts[1:], accounts[0])}, reader)
        return pl.concat(tables).sort("offset").drop("file", "offset")

    return run
