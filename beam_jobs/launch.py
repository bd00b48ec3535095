"""Running one pipeline to its end, and leaving the run folder whole if it fails."""

import dataclasses
import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import apache_beam as beam
from filelock import FileLock, Timeout

from beam_jobs.depot import DEPOT
from beam_jobs.files import BeamFiles, is_remote
from beam_jobs.job import Job
from beam_jobs.progress import PROGRESS
from beam_jobs.runners import pipeline_options, runs_in_process
from beam_jobs.settings import JobSettings
from beam_jobs.transforms.publish import Publish
from matching.errors import InputError
from matching.storage.drafts import Draft
from matching.storage.runs import StoredRun, open_run
from matching.storage.settings import OutputSettings

Wiring = Callable[[beam.Pipeline, Job], Sequence[beam.PCollection]]
"""Adds a command's transforms to the pipeline, and returns their tallies."""


class Launcher:
    """Holds Beam's options, which remote files need as much as the pipeline does."""

    def __init__(self, output: OutputSettings, settings: JobSettings, beam_arguments: Sequence[str]) -> None:
        self._output, self._settings = output, settings
        self._options = pipeline_options(settings, beam_arguments)
        self.files = BeamFiles()

    def run(
        self, command: str, wiring: Wiring, settings: Sequence[Any], inputs: dict[str, Any], show: Callable[[str], None]
    ) -> StoredRun:
        """Publish one run. `settings` (the steps' dataclasses) and `inputs` are recorded in `run.json`."""
        values = {name: value for step in settings for name, value in dataclasses.asdict(step).items()}
        description = {
            "command": command,
            "admatch_version": version("admatch"),
            "settings": json.loads(json.dumps({"seed": self._settings.seed, **values}, default=str)),
            "inputs": inputs,
        }
        with _sole_writer(self._output.out):
            job = Job(Draft.begin(self.files, self._output), self._settings.seed, runs_in_process(self._options))
            pipeline = beam.Pipeline(options=self._options)
            _ = tuple(wiring(pipeline, job)) | Publish(job, description)
            try:
                with PROGRESS.watching(show):
                    pipeline.run().wait_until_finish()
            except BaseException as error:
                job.draft.discard()
                if isinstance(error, InputError):
                    raise InputError(str(error).partition(" [while running ")[0]) from None
                raise
            finally:
                DEPOT.clear()
        return open_run(self._output.out, self.files)


@contextmanager
def _sole_writer(out: str) -> Iterator[None]:
    """Object stores have no locks. There the commit notices that another run came first."""
    if is_remote(out):
        yield
        return
    lock = FileLock(os.path.join(os.path.expanduser(out), ".lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"{out}: another admatch run is writing here. Wait for it, or name another --out.") from None
    except OSError as error:
        raise InputError(f"{out}: cannot write here ({error.strerror}). Name another --out.") from None
    try:
        yield
    finally:
        lock.release()
