"""Passing a model from step to step without copies."""

from typing import Any

import apache_beam as beam

from beam_jobs.job import Job

_HELD: dict[bytes, Any] = {}


def by_reference(job: Job, models: beam.PCollection, kind: type) -> beam.PCollection:
    """The same collection, whose elements a local run shares among its steps. None of them may change an element.

    Otherwise FnApiRunner keeps its bytes at each stage, and one more copy for each step that has it as a side input.
    """
    if job.in_process:
        _HELD.clear()  # a pipeline is wired before it runs, so these are an earlier run's
        beam.coders.registry.register_coder(kind, _ReferenceCoder)
        models.element_type = kind
    return models


class _ReferenceCoder(beam.coders.Coder):
    def encode(self, value: Any) -> bytes:
        reference = str(id(value)).encode()
        _HELD[reference] = value
        return reference

    def decode(self, encoded: bytes) -> Any:
        return _HELD[encoded]
