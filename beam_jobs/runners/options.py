"""Beam's options, checked, and what they say about where the steps run."""

import difflib
from argparse import ArgumentParser
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NoReturn

from apache_beam.options.pipeline_options import (
    DirectOptions,
    PipelineOptions,
    PortableOptions,
    SparkRunnerOptions,
    StandardOptions,
)

from beam_jobs.settings import DATAFLOW, LOCAL, SPARK, JobSettings
from matching.errors import InputError


def pipeline_options(settings: JobSettings, arguments: Sequence[str]) -> PipelineOptions:
    if arguments:
        PipelineOptions([]).get_all_options(add_extra_args_fn=lambda parser: _check_arguments(parser, arguments))
    added = [f"--labels={label}" for label in settings.job_labels]
    if settings.beam_runner != LOCAL:
        # Beam would run `pip freeze` only to log it, and print pip's errors in an environment that has no pip.
        added.append("--experiments=disable_logging_submission_environment")
    return PipelineOptions([*arguments, *added], runner=settings.beam_runner, pipeline_type_check=False)


def jar_to_write(options: PipelineOptions) -> str | None:
    """Where the job is to be saved for `spark-submit`, in place of being run."""
    return options.view_as(PortableOptions).output_executable_path


def check_jar_options(options: PipelineOptions) -> None:
    if not (jar := jar_to_write(options)):
        return
    if options.view_as(StandardOptions).runner != SPARK:
        raise InputError("--output_executable_path writes a jar for spark-submit. Give --runner=SparkRunner too.")
    if options.view_as(PortableOptions).job_endpoint:
        raise InputError("--output_executable_path writes a jar on this machine. Leave out --job_endpoint.")
    if not (folder := Path(jar).expanduser().parent).is_dir():
        raise InputError(f"--output_executable_path {jar}: this machine has no folder {folder}. Make it first.")


def runs_in_process(options: PipelineOptions) -> bool:
    local = options.view_as(StandardOptions).runner == LOCAL
    return local and options.view_as(DirectOptions).direct_running_mode == "in_memory"


def runs_on_cluster(options: PipelineOptions) -> bool:
    """Whether the steps may run where the launcher's disk is not seen."""
    runner = options.view_as(StandardOptions).runner
    if runner == LOCAL or options.view_as(PortableOptions).environment_type == "LOOPBACK":
        return False
    return runner != SPARK or not has_local_master(options)


def has_local_master(options: PipelineOptions) -> bool:
    """Whether Spark runs inside a job server that the launcher starts."""
    own_server = not options.view_as(PortableOptions).job_endpoint and not jar_to_write(options)
    return own_server and options.view_as(SparkRunnerOptions).spark_master_url.partition("[")[0] == "local"


def check_workers_reach(options: PipelineOptions, local_paths: Iterable[str]) -> None:
    """Refuse a path that would mean something else on a worker than it does here."""
    if not runs_on_cluster(options):
        return
    on_dataflow = options.view_as(StandardOptions).runner == DATAFLOW
    for path in local_paths:
        if on_dataflow:
            raise InputError(f"{path}: Dataflow's workers cannot see this machine's disk. Give a gs:// path.")
        if not path.startswith("/"):
            raise InputError(
                f"{path}: the cluster's workers have a working folder of their own. "
                "Give the full path on a disk that they all mount, or an s3:// or gs:// path."
            )


def _check_arguments(parser: ArgumentParser, arguments: Sequence[str]) -> None:
    """Beam itself only logs what it does not know, and exits with a page of usage for a bad value."""

    def refuse(message: str) -> NoReturn:
        raise InputError(f"Beam's {message}.")

    parser.error = refuse  # type: ignore[method-assign]
    known, unknown = parser.parse_known_args(arguments)
    if known.labels:
        raise InputError("--labels is not an option of this command. For Dataflow's labels, give --job-labels.")
    if not unknown:
        return
    if not unknown[0].startswith("-"):
        raise InputError(f"{unknown[0]} belongs to no option. See --help.")
    name = unknown[0].partition("=")[0]
    close = difflib.get_close_matches(name, [f"--{option}" for option in vars(known)], n=1, cutoff=0.85)
    hint = f"Did you mean Beam's {close[0]}?" if close else "See --help."
    raise InputError(f"{name} is an option of neither admatch nor Beam. {hint}")
