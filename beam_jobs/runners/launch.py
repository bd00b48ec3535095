"""Running one pipeline to its end. If it fails, the run folder stays whole and the user is told why."""

import dataclasses
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems
from apache_beam.runners.runner import PipelineResult, PipelineState

from beam_jobs.files import BeamFiles, is_remote
from beam_jobs.job import Job
from beam_jobs.runners.beam_internals import trim_local_overhead
from beam_jobs.runners.dataflow import check_dataflow_options, only_describes, prepare_dataflow
from beam_jobs.runners.memory import reuse_freed_memory
from beam_jobs.runners.options import (
    check_jar_options,
    check_workers_reach,
    jar_to_write,
    pipeline_options,
    runs_in_process,
    runs_on_cluster,
)
from beam_jobs.runners.spark import choose_spark_workers, prepare_job_server, write_jar
from beam_jobs.runners.spill_store import SPILL_STORE
from beam_jobs.runners.staging import holding_values
from beam_jobs.runners.threads import STEP_THREADS
from beam_jobs.settings import DATAFLOW, SPARK, JobSettings
from beam_jobs.transforms.publish import Publish
from matching.errors import InputError
from matching.storage.description import describe_run
from matching.storage.locks import sole_writer
from matching.storage.pending_runs import PendingRun, clear_abandoned_runs
from matching.storage.runs import StoredRun, open_run
from matching.storage.settings import OutputSettings

Wiring = Callable[[beam.Pipeline, Job], Sequence[beam.PCollection]]
"""Adds a command's transforms to the pipeline, and returns their counts."""
# Beam adds the step's name to the message of whatever a step raises.
_RAISED_BY_STEP = re.compile(r"^([\w.]+): ((?:(?!\n[\w.]+: ).)*?) \[while running '", re.MULTILINE | re.DOTALL)
_PROGRAM_NOT_FOUND = re.compile(r"java\.io\.IOException: (error=2,|Exec failed, error: 2 )")


class Launcher:
    """Holds Beam's options, which remote files need as much as the pipeline does."""

    def __init__(self, output: OutputSettings, settings: JobSettings, beam_arguments: Sequence[str]) -> None:
        self._output, self._settings = output, settings
        if settings.verbose:
            logging.getLogger().setLevel(logging.INFO)
        self._options = pipeline_options(settings, beam_arguments)
        check_jar_options(self._options)
        if settings.beam_runner == SPARK:
            choose_spark_workers(self._options)
        elif settings.beam_runner == DATAFLOW:
            check_dataflow_options(self._options)
        else:
            trim_local_overhead()
            reuse_freed_memory()
        check_workers_reach(self._options, [] if is_remote(output.out) else [output.out])
        self._on_cluster = runs_on_cluster(self._options)
        FileSystems.set_options(self._options)
        self.files = BeamFiles()

    @property
    def waits(self) -> bool:
        """False when the job is only to be submitted, or saved in a file: a jar, or what a Flex Template asks for."""
        if self._settings.beam_runner == DATAFLOW:
            return not (self._settings.no_wait or only_describes(self._options))
        return not jar_to_write(self._options)

    def run(
        self, command: str, wiring: Wiring, settings: Sequence[Any], inputs: dict[str, Any], show: Callable[[str], None]
    ) -> StoredRun:
        """Publish one run. `settings` (the steps' dataclasses) and `inputs` are recorded in `run.json`."""
        with _reserved(self._output.out), holding_values() as staged:
            pipeline, job = self._build(command, wiring, settings, inputs, show)
            result = None
            try:
                self._stage(staged)
                with self._explaining(), STEP_THREADS.running(show):
                    result = pipeline.run()
                    if not job.in_process:
                        show(f"Running on {self._settings.beam_runner}")
                    result.wait_until_finish()
            except BaseException as error:
                self._abandon(job.pending, result)
                came_too_late = isinstance(error, KeyboardInterrupt) and job.pending.is_published
                if not came_too_late:
                    raise
            finally:
                SPILL_STORE.clear()
            if not job.pending.is_published:
                job.pending.discard()
                raise OSError(f"the job ended on {self._settings.beam_runner} and published no run. Try --verbose.")
        return open_run(self._output.out, self.files)

    def submit(
        self, command: str, wiring: Wiring, settings: Sequence[Any], inputs: dict[str, Any], show: Callable[[str], None]
    ) -> list[tuple[str, str]]:
        """`run` without the waiting. Gives the summary's lines."""
        with holding_values() as staged:
            pipeline, _ = self._build(command, wiring, settings, inputs, show)
            self._stage(staged)
        with self._explaining():
            if jar := jar_to_write(self._options):
                show("Writing the jar")
                return [
                    ("Written", f"{jar}, which holds this one run and the hashing key. Nothing has run yet."),
                    ("Next", write_jar(pipeline, Path(jar).expanduser())),
                ]
            result = pipeline.run()
        if only_describes(self._options):
            return [("Described", "The job's graph is built. No job was submitted.")]
        return [("Submitted", f"Dataflow job {result.job_id()}. It publishes the run when it is done.")]

    def _build(
        self, command: str, wiring: Wiring, settings: Sequence[Any], inputs: dict[str, Any], show: Callable[[str], None]
    ) -> tuple[beam.Pipeline, Job]:
        description = describe_run(command, self._settings.seed, settings, inputs, self._output.out)
        pending = PendingRun.begin(self.files, self._output)
        files = BeamFiles(shared_folder=pending.folder if self._on_cluster else None)
        pending = dataclasses.replace(pending, files=files)
        job = Job(pending, self._settings.seed, runs_in_process(self._options), self._on_cluster)
        try:
            pipeline = beam.Pipeline(options=self._options)
        except ValueError as error:
            raise InputError(" ".join(str(error).split())) from None
        _ = tuple(wiring(pipeline, job)) | Publish(job, description)
        # The key alone is read here and nowhere else.
        local_inputs = (self.files.local_inputs | files.local_inputs) - {description["settings"].get("key_file")}
        check_workers_reach(self._options, sorted(local_inputs))
        if self._settings.beam_runner == SPARK:
            prepare_job_server(pipeline, show)
        elif self._settings.beam_runner == DATAFLOW:
            prepare_dataflow(pipeline)
        return pipeline, job

    def _stage(self, files: dict[str, bytes]) -> None:
        while files:
            self.files.write(*files.popitem())

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if runs_in_process(self._options):
                raise as_raised(error) from None
            logging.exception("The job failed")
            raise explained(error, self._settings.beam_runner) from None

    def _abandon(self, pending: PendingRun, result: PipelineResult | None) -> None:
        """Stop the job. Its folder goes only once the job is known to have ended, or it might commit with files gone.

        A pending run that stays is cleared by the next run, so a fault here must not hide the one that led here.
        """
        with suppress(Exception):
            if result is None or PipelineState.is_terminal(result.state):
                pending.discard()
            else:
                result.cancel()


@contextmanager
def _reserved(out: str) -> Iterator[None]:
    """Object stores have no locks. There the commit notices that another run came first, and clears abandoned runs."""
    if is_remote(out):
        yield
        return
    with sole_writer(out):
        clear_abandoned_runs(out)
        yield


def as_raised(error: BaseException) -> BaseException:
    """What a step of this process raised."""
    while " [while running '" in str(error) and error.__context__:
        error = error.__context__
    return error


def explained(error: Exception, runner: str) -> Exception:
    """A step's `InputError` as it was raised, or else an `OSError` of one line, which the command prints."""
    text = str(error)
    _, marker, rest = text.rpartition(f"{InputError.__module__}.{InputError.__name__}: ")
    if marker or isinstance(error, InputError):
        return InputError(rest.partition(" [while running '")[0].strip())
    if _PROGRAM_NOT_FOUND.search(text):
        return InputError(
            "an executor cannot start admatch-worker. Install admatch on each worker, and put that program on "
            "Spark's PATH there or name it with --environment_options=process_command=FULL_PATH."
        )
    raised = _RAISED_BY_STEP.search(text)
    cause = ": ".join(raised.groups()) if raised else text or repr(error)
    return OSError(f"the job failed on {runner}: {' '.join(cause.split())[:600]} (--verbose shows the runner's log)")
