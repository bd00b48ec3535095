"""Shuffling frames, not rows: a step cuts its frame into one partition for each shard, and `Gather` collects them."""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import apache_beam as beam
import numpy as np
import polars as pl

from beam_jobs.job import Job
from beam_jobs.runners.spill_store import SPILL_STORE, from_bytes, to_bytes

T = TypeVar("T")
Partition = bytes | int
"""A frame as Arrow bytes or, in a local run, as a reference into the spill store."""


@dataclass(frozen=True)
class Exchange:
    """One shuffle. Its partitions leave a `Step` on the output called `name`."""

    job: Job
    name: str
    shards: int

    def send(self, frame: pl.DataFrame, hashes: np.ndarray) -> Iterator[beam.pvalue.TaggedOutput]:
        """Send each row to the shard of its hash. Shard 0 always gets one, so an empty table keeps its columns."""
        # The high bits, since the low ones pick the slot in hash tables within a shard.
        shard = ((hashes >> np.uint64(32)) * np.uint64(self.shards) >> np.uint64(32)).astype(np.uint16)
        if self.shards > 1:
            frame = frame[np.argsort(shard, kind="stable")]
        start = 0
        for number, rows in enumerate(np.bincount(shard, minlength=1).tolist()):
            if rows or number == 0:
                yield self.send_to(number, frame.slice(start, rows))
            start += rows

    def send_to(self, shard: int, frame: pl.DataFrame) -> beam.pvalue.TaggedOutput:
        return beam.pvalue.TaggedOutput(self.name, (shard, _partition(self.job, frame)))


def _partition(job: Job, frame: pl.DataFrame, lasting: bool = False) -> Partition:
    return SPILL_STORE.put(frame, lasting) if job.in_process else to_bytes(frame)


@dataclass(frozen=True)
class Shard:
    """All that was sent to one shard, in no fixed order."""

    number: int
    partitions: list[Partition]

    def read(self) -> pl.DataFrame:
        return pl.concat(SPILL_STORE.get(p) if isinstance(p, int) else from_bytes(p) for p in self.partitions)

    def consume(self) -> pl.DataFrame:
        """`read`, for a shard that no other step reads: it frees the memory."""
        frame = self.read()
        self.release()
        return frame

    def release(self) -> None:
        for partition in self.partitions:
            if isinstance(partition, int):
                SPILL_STORE.release(partition)


def as_shard(job: Job, number: int, frame: pl.DataFrame) -> Shard:
    """A frame that is a whole shard already, and so needs no shuffle."""
    return Shard(number, [_partition(job, frame, lasting=True)])


class Packed(Generic[T]):
    """A large object in a partition. A local runner would keep a copy of the object itself at every stage it passes."""

    def __init__(self, job: Job, content: T) -> None:
        self._partition: Partition
        if job.in_process:
            self._partition = SPILL_STORE.put(content, lasting=True)
        else:
            self._partition = to_bytes(pl.Series([pickle.dumps(content)], dtype=pl.Binary).to_frame())

    def open(self) -> T:
        partition = self._partition
        return SPILL_STORE.get(partition) if isinstance(partition, int) else pickle.loads(from_bytes(partition).item())


class Gather(beam.PTransform):
    """(shard number, partition) → `Shard`."""

    def expand(self, partitions: beam.PCollection) -> beam.PCollection:
        return partitions | beam.GroupByKey() | beam.MapTuple(_shard)


def _shard(number: int, partitions: Iterable[Partition]) -> Shard:
    return Shard(number, list(partitions))


class Meet(beam.PTransform):
    """(`Shard`s or (number, anything), what an `Exchange` sent) → (each of the first, the `Shard` sent or None)."""

    def expand(self, inputs: tuple[beam.PCollection, beam.PCollection]) -> beam.PCollection:
        held, sent = inputs
        numbered = held | beam.Map(lambda each: (each.number if isinstance(each, Shard) else each[0], each))
        return {"held": numbered, "sent": sent} | beam.CoGroupByKey() | beam.FlatMapTuple(_met)


def _met(number: int, parts: dict[str, Iterable[Any]]) -> list[tuple[Any, Shard | None]]:
    partitions = list(parts["sent"])
    return [(held, Shard(number, partitions) if partitions else None) for held in parts["held"]]


def shard_count(size: float, size_of_one: float) -> int:
    """Enough shards that each fits in memory. It follows the input alone, so every runner writes the same files."""
    count = min(max(int(np.ceil(size / size_of_one)), 1), 2**16 - 2)
    return count if count == 1 else count + count % 2
