"""Getting ready for Dataflow: the options that it needs, and admatch itself for its workers."""

from pathlib import Path

import apache_beam as beam
from apache_beam.options.pipeline_options import (
    GoogleCloudOptions,
    PipelineOptions,
    SetupOptions,
    TestOptions,
    WorkerOptions,
)

from beam_jobs.runners.stores import require_extra
from matching.errors import InputError


def check_dataflow_options(options: PipelineOptions) -> None:
    require_extra("DataflowRunner", "google.cloud.dataflow", "gcp")
    cloud = options.view_as(GoogleCloudOptions)
    cloud.temp_location = cloud.temp_location or cloud.staging_location
    if missing := [f"--{name}" for name in ("project", "region", "temp_location") if not getattr(cloud, name)]:
        raise InputError(f"DataflowRunner needs {' and '.join(missing)}.")
    for name in ("temp_location", "staging_location"):
        if (location := getattr(cloud, name)) and not location.startswith("gs://"):
            raise InputError(f"--{name} {location}: give a gs:// path.")


def only_describes(options: PipelineOptions) -> bool:
    """Whether Beam builds the job's description but submits no job."""
    return bool(options.view_as(GoogleCloudOptions).template_location or options.view_as(TestOptions).dry_run)


def prepare_dataflow(pipeline: beam.Pipeline) -> None:
    """Stage admatch, unless the workers start from an image of the user's, which is to hold it."""
    if not pipeline.options.view_as(WorkerOptions).sdk_container_image:
        from beam_jobs.runners.wheel import pack_installed

        setup = pipeline.options.view_as(SetupOptions)
        # Beam removes this folder once the job is submitted.
        setup.extra_packages = [*(setup.extra_packages or ()), str(pack_installed(Path(pipeline.local_tempdir)))]
