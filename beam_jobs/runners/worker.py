"""`admatch-worker`: the Python worker that a Spark executor starts, in the environment where admatch is installed.

It does for that environment what the `boot` program does inside Beam's container images.
"""

import argparse
import gc
import os

import grpc
from apache_beam.portability.api import beam_provision_api_pb2, beam_provision_api_pb2_grpc
from apache_beam.runners.worker import sdk_worker_main
from google.protobuf import json_format, text_format
from threadpoolctl import threadpool_limits

from beam_jobs.runners.memory import reuse_freed_memory


def main() -> None:
    parser = argparse.ArgumentParser(description="Runs admatch's steps for a Spark executor, which starts it.")
    parser.add_argument("--id", required=True)
    parser.add_argument("--provision_endpoint", required=True)
    arguments, _ = parser.parse_known_args()
    with grpc.insecure_channel(arguments.provision_endpoint) as channel:
        provision = beam_provision_api_pb2_grpc.ProvisionServiceStub(channel).GetProvisionInfo(
            beam_provision_api_pb2.GetProvisionInfoRequest(), metadata=[("worker_id", arguments.id)]
        )
    os.environ.update(
        WORKER_ID=arguments.id,
        PIPELINE_OPTIONS=json_format.MessageToJson(provision.info.pipeline_options),
        RUNNER_CAPABILITIES=" ".join(provision.info.runner_capabilities),
        CONTROL_API_SERVICE_DESCRIPTOR=text_format.MessageToString(provision.info.control_endpoint),
        LOGGING_API_SERVICE_DESCRIPTOR=text_format.MessageToString(provision.info.logging_endpoint),
    )
    reuse_freed_memory()
    gc.set_threshold(100_000)  # the steps make many small objects and little garbage
    with threadpool_limits(1, "blas"):  # Spark gives each task one core
        sdk_worker_main.main([])
