"""Beam's options for each runner."""

from collections.abc import Sequence

from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions, StandardOptions

from beam_jobs.settings import JobSettings
from matching.errors import InputError

LOCAL_RUNNER = "FnApiRunner"


def pipeline_options(settings: JobSettings, arguments: Sequence[str]) -> PipelineOptions:
    # DirectRunner first tries to download Prism, with no time-out.
    runner = LOCAL_RUNNER if settings.runner.lower() in ("direct", "directrunner") else settings.runner
    options = PipelineOptions(list(arguments), runner=runner, pipeline_type_check=False)
    known = options.get_all_options()
    for argument in arguments:
        name = argument.partition("=")[0]
        if name.startswith("--") and name[2:] not in known:
            raise InputError(f"{name} is an option of neither admatch nor Beam. See --help.")
    return options


def runs_in_process(options: PipelineOptions) -> bool:
    local = options.view_as(StandardOptions).runner == LOCAL_RUNNER
    return local and options.view_as(DirectOptions).direct_running_mode == "in_memory"
