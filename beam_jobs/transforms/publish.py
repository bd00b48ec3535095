"""The last transform: once every table is written, commit the run."""

import threading
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam

from beam_jobs.job import Job
from beam_jobs.runners.memory import return_freed_memory
from beam_jobs.runners.spill_store import SPILL_STORE
from beam_jobs.runners.staging import STAGED_FOLDER
from beam_jobs.transforms.steps import AwaitCounts, Step
from matching.publishing import finish_run
from matching.storage.counts import Counts


class Publish(beam.PTransform):
    """The step_counts of all steps → a committed run."""

    def __init__(self, job: Job, description: dict[str, Any]) -> None:
        super().__init__()
        self._job, self._description = job, description

    def expand(self, step_counts: Iterable[beam.PCollection]) -> beam.PCollection:
        total = step_counts | beam.Flatten() | AwaitCounts() | beam.CombineGlobally(Counts.merge).without_defaults()
        return (total | Step("Publishing", self._job, _publish, self._job, self._description)).main


def _publish(counts: Counts, job: Job, description: dict[str, Any]) -> Iterator[str]:
    if SPILL_STORE.has_spilled:
        threading.Thread(target=SPILL_STORE.clear).start()  # freeing a large file takes a while
    return_freed_memory()  # the report reads a row for every page
    run, copies = finish_run(job.pending, counts, description)
    yield run.folder  # the last point at which Ctrl-C stops a local run
    job.pending.commit(run, copies)
    job.files.delete(f"{run.folder}/{STAGED_FOLDER}")
