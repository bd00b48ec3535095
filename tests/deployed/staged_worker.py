"""Stands for Dataflow's worker: runs the graph in `pipeline.pb` with the options in `options.json`."""

import json
from pathlib import Path

from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability import python_urns
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

graph = beam_runner_api_pb2.Pipeline.FromString(Path("pipeline.pb").read_bytes())
for environment in graph.components.environments.values():
    environment.CopyFrom(beam_runner_api_pb2.Environment(urn=python_urns.EMBEDDED_PYTHON))
FileSystems.set_options(PipelineOptions.from_dictionary(json.loads(Path("options.json").read_text())))
FnApiRunner().run_via_runner_api(graph, PipelineOptions([]))
