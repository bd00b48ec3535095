"""Reading logs: every line becomes a request, a reject or a skipped line, and is counted."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import apache_beam as beam

from beam_jobs.job import Job
from beam_jobs.runners.threads import thread_count
from beam_jobs.transforms.steps import Spread, Step
from matching.logs.batches import Batch, Decoder
from matching.logs.files import LogFiles, Opening, Piece
from matching.logs.requests import LogReader, check_readable, count_lines, file_accounts, reject_table, request_table
from matching.storage.counts import Counts

MEGABYTE = 1 << 20


class ReadLogs(beam.PTransform):
    """Calls `work(batch, name)` on each batch of lines, where it is read. Writes `rejects`.

    Gives the `outputs` of `work`, `step_counts`, and `checked`: one more counts, once every file has proved readable.
    """

    def __init__(
        self,
        job: Job,
        logs: LogFiles,
        reader: LogReader,
        decoders: Callable[[], dict[str, Decoder]],
        work: Callable[[Batch, str], Iterable[Any]],
        outputs: Sequence[str] = (),
    ) -> None:
        super().__init__()
        self._job, self._logs, self._reader, self._outputs = job, logs, reader, outputs
        arguments = job, reader, logs.openings, decoders, work
        self._step = Step("Reading logs", job, _read, *arguments, outputs=["accounts", *outputs])

    def expand(self, begin: beam.pvalue.PBegin) -> dict[str, beam.PCollection]:
        read = begin | Spread(self._job, self._logs.pieces(_piece_size(self._job, self._logs))) | self._step
        accounts = beam.pvalue.AsDict(read.accounts | beam.CombinePerKey(_total))
        checked = (
            begin | beam.Impulse() | Step("Checking logs", self._job, _check, self._logs.notes, accounts, self._reader)
        )
        return {
            **{tag: read[tag] for tag in self._outputs},
            "step_counts": read.step_counts,
            "checked": checked.step_counts,
        }


def _piece_size(job: Job, logs: LogFiles) -> int:
    """A piece judges each distinct address once, so on one machine there are no more than keep its cores busy."""
    if job.on_cluster:
        size = max(logs.weight // 64, MEGABYTE)
    else:
        size = max(logs.weight // (thread_count() * (1 if len(logs.files) == 1 else 2)) + 1, 8 * MEGABYTE)
    return size if job.in_process else min(size, 256 * MEGABYTE)


def _read(
    piece: Piece,
    job: Job,
    reader: LogReader,
    openings: tuple[Opening, ...],
    decoders: Callable[[], dict[str, Decoder]],
    work: Callable[[Batch, str], Iterable[Any]],
) -> Iterator[Any]:
    for number, batch in enumerate(reader.batches(piece, decoders(), openings)):
        name = f"{piece.number:05}-{number:05}"
        rejects = reject_table(batch)
        if rejects.height or piece.number == number == 0:
            yield job.pending.write_table("rejects", name, rejects)
        yield count_lines(batch)
        yield from (beam.pvalue.TaggedOutput("accounts", account) for account in file_accounts(batch))
        yield from work(batch, name)


def _total(accounts: Iterable[Any]) -> Any:
    first, *others = accounts
    return sum(others, first)


def _check(_: bytes, notes: frozenset[str], accounts: dict[str, Any], reader: LogReader) -> Iterator[Counts]:
    check_readable(accounts, reader)
    yield Counts(notes={*notes, *reader.notes})


def _write_requests(job: Job, batch: Batch, name: str) -> Iterator[Counts]:
    yield job.pending.write_table("requests", name, request_table(batch))


class ParseLogs(beam.PTransform):
    """Writes `requests` and `rejects`, and gives the step_counts."""

    def __init__(self, job: Job, logs: LogFiles, reader: LogReader) -> None:
        super().__init__()
        self._read = ReadLogs(job, logs, reader, reader.decoders, partial(_write_requests, job))

    def expand(self, begin: beam.pvalue.PBegin) -> list[beam.PCollection]:
        read = begin | self._read
        return [read["step_counts"], read["checked"]]
