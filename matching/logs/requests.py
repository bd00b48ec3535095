"""Requests and rejects: what each line of a log turned out to be."""

import os
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from matching.errors import InputError
from matching.logs import values
from matching.logs.batches import Batch, Decoder, read_batches
from matching.logs.files import Opening, Piece
from matching.logs.guessing import format_advice
from matching.logs.layouts import Grammar
from matching.logs.scanner import Outcome
from matching.logs.settings import LogSettings
from matching.logs.times import decode_times
from matching.logs.window import OverlapSearch
from matching.storage.counts import Counts
from matching.storage.files import FileSystem

FEW_REJECTS = 20
"""So many rejected lines never fail a file."""
_REASONS = pl.Series("reason", [outcome.name.lower().replace("_", " ") for outcome in Outcome])


@dataclass(frozen=True)
class LogReader:
    files: FileSystem
    settings: LogSettings
    grammar: Grammar
    timezone: str | None
    found_forwarded: bool = False
    """Whether the logs themselves show that the forwarded address is the visitor's."""
    shared_logins: tuple[str, ...] = ()
    """Those that come from too many addresses to be one person's."""
    notes: frozenset[str] = frozenset()

    @property
    def forwarded(self) -> bool:
        return self.found_forwarded or self.settings.forwarded_for not in (None, "none")

    def decoders(self) -> dict[str, Decoder]:
        """For the columns of the requests table."""
        own_format, month = self.grammar.time_format, self.settings.month
        return {
            "target": values.decode_target,
            "time": partial(decode_times, own_format=own_format, month=month, timezone=self.timezone),
            "client": values.decode_client,
            "user": values.decode_user,
            **({"forwarded": values.decode_forwarded} if self.forwarded else {}),
            **dict.fromkeys(("host", "referrer", "agent"), values.decode_text),
        }

    def batches(
        self, piece: Piece, decoders: Mapping[str, Decoder], openings: Iterable[Opening] = ()
    ) -> Iterator[Batch]:
        """Fails if the piece holds the start of another file, as its `openings` describe them."""
        overlaps = OverlapSearch(self.files, openings)
        for batch in read_batches(self.files, piece, self.settings, self.grammar, decoders, overlaps):
            _reject_bad_values(batch)
            yield batch


def _reject_bad_values(batch: Batch) -> None:
    for column, valid, outcome in (
        (batch["target"], ~batch["target"].values["idle"], Outcome.IDLE_CONNECTION),
        (batch["time"], batch["time"].values["valid"], Outcome.BAD_TIME),
        (batch["target"], batch["target"].values["valid"], Outcome.BAD_REQUEST),
    ):
        if not valid[1:].all() or not column.codes.all():
            batch.outcome[~valid.to_numpy().take(column.codes) & (batch.outcome == Outcome.REQUEST.value)] = outcome


def request_table(batch: Batch) -> pl.DataFrame:
    lines = np.flatnonzero(batch.outcome == Outcome.REQUEST.value)
    requests = batch.pick(lines)
    target, client = requests["target"], requests["client"].series("text")
    if "forwarded" in batch.columns:
        client = requests["forwarded"].series("text").fill_null(client)
    host = target.series("host").fill_null(requests["host"].series("text"))
    return pl.DataFrame(
        {
            "file": batch.files(lines),
            "offset": batch.offset[lines],
            "client": client,
            "user": requests["user"].series("text"),
            "time": pl.Series(requests.times()).cast(pl.Datetime(time_zone="UTC")),
            "method": target.series("method"),
            "host": host.str.replace(r":\d+$", "") if host.null_count() < len(host) else host,
            "path": target.series("path"),
            "query": target.series("query"),
            "status": pl.Series(batch.status[lines]).replace(-1, None),
            "bytes": pl.Series(batch.size[lines]).replace(-1, None),
            "referrer": requests["referrer"].series("text"),
            "user_agent": requests["agent"].series("text"),
        }
    )


def reject_table(batch: Batch) -> pl.DataFrame:
    """Never the line itself, which holds an address."""
    lines = np.flatnonzero(batch.outcome >= Outcome.IDLE_CONNECTION.value)
    reasons = _REASONS.gather(batch.outcome[lines])
    return pl.DataFrame({"file": batch.files(lines), "offset": batch.offset[lines], "reason": reasons})


@dataclass
class FileAccount:
    """What became of the lines of one file."""

    requests: int
    unreadable: int
    """Lines that may be requests in another format. What a scanner sends, or the server says, is none of them."""
    first_unreadable: tuple[int, Outcome] | None
    first_message: tuple[int, Outcome] | None

    def __add__(self, other: "FileAccount") -> "FileAccount":
        return FileAccount(
            self.requests + other.requests,
            self.unreadable + other.unreadable,
            min(filter(None, (self.first_unreadable, other.first_unreadable)), default=None),
            min(filter(None, (self.first_message, other.first_message)), default=None),
        )


def file_accounts(batch: Batch) -> Iterator[tuple[str, FileAccount]]:
    def first(lines: np.ndarray) -> tuple[int, Outcome] | None:
        return (int(batch.offset[lines[0]]), Outcome(batch.outcome[lines[0]])) if len(lines) else None

    for path, start, stop in zip(batch.paths, batch.path_starts, [*batch.path_starts[1:], None], strict=False):
        others = start + np.flatnonzero(batch.outcome[start:stop])
        outcome = batch.outcome[others]
        was_refused = (outcome == Outcome.BAD_REQUEST.value) & (batch.status[others] >= 400)
        unreadable = others[(outcome >= Outcome.UNKNOWN_FORMAT.value) & ~was_refused]
        messages = others[outcome == Outcome.SERVER_MESSAGE.value]
        requests = len(batch.outcome[start:stop]) - len(others)
        yield path, FileAccount(requests, len(unreadable), first(unreadable), first(messages))


def count_lines(batch: Batch) -> Counts:
    lines = len(batch.outcome)
    requests = int(np.count_nonzero(batch.outcome == Outcome.REQUEST.value))
    skipped = int(np.count_nonzero(batch.outcome == Outcome.SKIPPED.value))
    return Counts(Counter(lines=lines, requests=requests, skipped=skipped, rejected=lines - requests - skipped))


def check_readable(accounts: Mapping[str, FileAccount], reader: LogReader) -> None:
    """Fails the run if a file is no log, or too much of it cannot be read."""
    for path, account in sorted(accounts.items()):
        read, bad, first = account.requests, account.unreadable, account.first_unreadable or account.first_message
        if first is None or (read and bad <= max(FEW_REJECTS, reader.settings.max_rejects * (read + bad))):
            continue
        offset, outcome = first
        cause = f"the first, at byte {offset:,}: {_REASONS[int(outcome)]}"
        advice = format_advice(reader.files, path, offset)
        if not read:
            raise InputError(
                f"{path}: no line can be read as a web server's access log ({cause}). "
                f"If it is none, leave it out{_pattern_without(path, accounts)}. {advice}"
            )
        raise InputError(
            f"{path}: {bad:,} of {read + bad:,} lines cannot be read ({cause}). "
            f"To accept the loss, give a higher --max-rejects. {advice}"
        )
    if not any(account.requests for account in accounts.values()):
        raise InputError(f"{' '.join(reader.settings.logs)}: there is no request in it. Check the path.")


def _pattern_without(stranger: str, accounts: Mapping[str, FileAccount]) -> str:
    """A web server's folder also holds its error log. The access logs there mostly start with one name."""
    logs = [path for path, account in accounts.items() if account.requests]
    start = os.path.commonprefix(logs)  # noqa: RUF071 (the start of a name is what is wanted)
    return "" if stranger.startswith(start) else f", as with --logs {shlex.quote(start + '*')}"
