"""All that leans on what Beam does not promise. setup.py caps Beam's version for the sake of this file."""

import inspect
from functools import cache, partialmethod

from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions


def options_of_this_process() -> PipelineOptions | None:
    """Beam sets them in the launcher and in each worker, and has no way to ask for them."""
    return FileSystems._pipeline_options


@cache
def end_stages_promptly() -> None:
    """Each stage ends only when Beam's sampler of metrics next wakes, up to 200 ms later. It has no option for that.

    This only buys speed, so it does nothing where Beam has changed.
    """
    try:
        from apache_beam.runners.worker.statesampler import StateSampler
    except ImportError:
        return
    if "sampling_period_ms" in inspect.signature(StateSampler.__init__).parameters:
        StateSampler.__init__ = partialmethod(StateSampler.__init__, sampling_period_ms=10)
