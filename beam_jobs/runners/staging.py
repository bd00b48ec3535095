"""How a step's constants and models reach it without being copied into the job's graph, which Dataflow limits to 10 MB.

A local run passes references. For a cluster, each large value is staged as a file in the run's folder.
"""

import hashlib
import io
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import apache_beam as beam
import numpy as np
import polars as pl

from beam_jobs.files import BeamFiles
from beam_jobs.job import Job
from matching.errors import InputError
from matching.storage.runs import StoredRun

STAGED_FOLDER = "staged"
_LARGEST_IN_THE_GRAPH = 2_000  # bytes of one value, which dozens of steps may hold
_MANY = 50  # members. A shorter collection is looked into, so that the hashing key is never staged
_HELD: dict[bytes, Any] = {}
_STAGED_FILES: dict[str, bytes] = {}
_PATHS: dict[bytes, str | None] = {}


@contextmanager
def holding_values() -> Iterator[dict[str, bytes]]:
    """For one job, from its wiring to its end. Once it is wired, the dictionary has the files to stage, by path."""
    try:
        yield _STAGED_FILES
    finally:
        for kept in (_HELD, _STAGED_FILES, _PATHS):
            kept.clear()


@dataclass(frozen=True)
class Constant:
    """A value that is known when the pipeline is wired, in a form that is small to pickle."""

    _content: bytes
    _is_reference: bool

    @classmethod
    def of(cls, job: Job, value: Any) -> "Constant":
        if job.in_process:
            return cls.held(value)
        _StagingPickler(content := io.BytesIO(), f"{job.pending.folder}/{STAGED_FOLDER}").dump(value)
        return cls(content.getvalue(), False)

    @classmethod
    def held(cls, value: Any) -> "Constant":
        """For this process alone."""
        return cls(_hold(value), True)

    def value(self) -> Any:
        return _HELD[self._content] if self._is_reference else _StagingUnpickler(io.BytesIO(self._content)).load()


class AlwaysStaged(list):
    """The pieces with which a job starts. Publishing removes them, so a saved job cannot run over its own result."""


class _StagingPickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, folder: str) -> None:
        super().__init__(file)
        self._folder = folder

    def persistent_id(self, value: Any) -> str | None:
        is_long = type(value) in (list, tuple, dict, set, frozenset) and len(value) > _MANY
        if not (is_long or isinstance(value, pl.DataFrame | pl.Series | np.ndarray | StoredRun | AlwaysStaged)):
            return None
        if (reference := _hold(value)) not in _PATHS:
            content, path = pickle.dumps(value), None
            if len(content) > _LARGEST_IN_THE_GRAPH or isinstance(value, AlwaysStaged):
                path = f"{self._folder}/{hashlib.sha256(content).hexdigest()}"
                _STAGED_FILES[path] = content
            _PATHS[reference] = path
        return _PATHS[reference]


class _StagingUnpickler(pickle.Unpickler):
    def persistent_load(self, path: str) -> Any:
        return _read_staged(path)


@lru_cache(maxsize=32)
def _read_staged(path: str) -> Any:
    if not BeamFiles().find(path):
        raise InputError(
            f"a worker cannot find {path}. Every worker must see --out. "
            "If this job has already run, or another has since, make it anew."
        )
    with BeamFiles().open(path) as file:
        content = file.read()
    # The graph names the hash, so being able to write to --out does not let anybody run code on the workers.
    if not path.endswith(hashlib.sha256(content).hexdigest()):
        raise OSError(f"{path} has changed since the job was started. Run it again.")
    return pickle.loads(content)


def by_reference(job: Job, models: beam.PCollection, kind: type) -> beam.PCollection:
    """The same collection, whose elements a local run shares among its steps. None of them may change an element.

    Otherwise FnApiRunner keeps its bytes at each stage, and one more copy for each step that has it as a side input.
    """
    if job.in_process:
        beam.coders.registry.register_coder(kind, _ReferenceCoder)
        models.element_type = kind
    return models


class _ReferenceCoder(beam.coders.Coder):
    def encode(self, value: Any) -> bytes:
        return _hold(value)

    def decode(self, encoded: bytes) -> Any:
        return _HELD[encoded]


def _hold(value: Any) -> bytes:
    reference = str(id(value)).encode()
    _HELD[reference] = value
    return reference
