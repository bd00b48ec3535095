"""All that leans on what Beam does not promise. setup.py caps Beam's version for the sake of this file."""

import inspect
from contextlib import suppress
from functools import cache, lru_cache, partialmethod
from typing import Any

from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions


def options_of_this_process() -> PipelineOptions | None:
    """Beam sets them in the launcher and in each worker, and has no way to ask for them."""
    return FileSystems._pipeline_options


@cache
def trim_local_overhead() -> None:
    """Beam has no options for these. They only buy speed, so each does nothing where Beam has changed."""
    for trim in (_end_stages_promptly, _weigh_no_side_inputs, _inspect_each_function_once, _keep_views_of_options):
        with suppress(ImportError, AttributeError):
            trim()


def _end_stages_promptly() -> None:
    """Each stage ends only when the sampler of metrics next wakes, up to 200 ms later."""
    from apache_beam.runners.worker.statesampler import StateSampler

    if "sampling_period_ms" in inspect.signature(StateSampler.__init__).parameters:
        StateSampler.__init__ = partialmethod(StateSampler.__init__, sampling_period_ms=10)


def _weigh_no_side_inputs() -> None:
    """The cache of side inputs walks through all of a model to learn its size, and a local stage reads each once."""
    from apache_beam.runners.portability.fn_api_runner import worker_handlers

    worker_handlers.STATE_CACHE_SIZE_MB = 0


def _keep_views_of_options() -> None:
    """Beam makes a parser for each view, three times for each transform. All views share their values anyway."""
    PipelineOptions.view_as = lru_cache(PipelineOptions.view_as)


def _inspect_each_function_once() -> None:
    """Beam searches every method of a DoFn for state and timers, a dozen times for each step."""
    from apache_beam.transforms import userstate

    find_specs, found = userstate.get_dofn_specs, {}

    def remembered(dofn: Any) -> Any:
        wrapped = getattr(dofn, "_fn", None)
        key = type(dofn), getattr(wrapped, "__code__", wrapped)
        if key not in found:
            found[key] = find_specs(dofn)
        return found[key]

    userstate.get_dofn_specs = remembered
