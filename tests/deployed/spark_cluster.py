"""A standalone Spark master and two workers, and what Spark's event log says of their tasks."""

import json
import os
import subprocess
import warnings
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.deployed.machines import free_ports, running, wait_until
from tests.runners.sample_runs import CHECKOUT


@contextmanager
def sandbox():
    """The start of a command that runs with no network but loopback, and with the checkout hidden.

    Beam's Java servers listen on every interface and have no option against it, so this keeps them private.
    """
    as_root = os.geteuid() == 0
    setup = 'ip link set lo up && mount -t tmpfs none "$0" && echo ready && exec cat'
    command = ["unshare", *([] if as_root else ["--map-root-user"]), "--net", "--mount", "sh", "-c", setup, CHECKOUT]
    # `env` turns a missing `unshare` into an ordinary failure.
    with subprocess.Popen(["env", *command], stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd="/") as holder:
        if holder.stdout.readline():
            user = [] if as_root else ["--user", "--preserve-credentials"]
            yield ["nsenter", f"--target={holder.pid}", *user, "--net", "--mount", "--wd=."]
        else:
            warnings.warn("No Linux namespaces here: Beam's job server will listen on every interface.", stacklevel=1)
            yield []


@dataclass
class Cluster:
    url: str
    workers: list[subprocess.Popen]


@contextmanager
def standalone(spark_home, python_programs, enter, folder):
    """`python_programs` is where the executors find `admatch-worker`."""
    variables = os.environ | {
        "SPARK_HOME": str(spark_home),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_DIRS": str(folder),
        "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
        "PATH": f"{python_programs}{os.pathsep}{os.environ['PATH']}",
    }
    (port,) = free_ports(1)
    url = f"spark://127.0.0.1:{port}"
    with ExitStack() as stack:

        def start(name, program, *arguments):
            command = [*enter, spark_home / "bin/spark-class", f"org.apache.spark.deploy.{program}"]
            command += ["--host", "127.0.0.1", "--webui-port", 0, *arguments]

            return stack.enter_context(running(command, folder / f"{name}.log", cwd=folder, env=variables))

        master = start("master", "master.Master", "--port", port)
        wait_until(lambda: "New state: ALIVE" in (folder / "master.log").read_text(), master)
        size = ("--cores", 1, "--memory", "1g")
        workers = [start(name, "worker.Worker", *size, "--work-dir", folder / name, url) for name in "ab"]
        wait_until(lambda: (folder / "master.log").read_text().count("Registering worker") == 2, master)
        yield Cluster(url, workers)


@dataclass
class Task:
    stage: int
    executor: str
    outcome: str
    records_read: int
    """From a shuffle."""


class EventLog:
    def __init__(self, folder: Path):
        (file,) = folder.iterdir()
        self._events = [json.loads(line) for line in file.read_text().splitlines()]

    def of_kind(self, kind):
        return [event for event in self._events if event["Event"] == f"SparkListener{kind}"]

    @property
    def tasks(self):
        return [
            Task(
                event["Stage ID"],
                event["Task Info"]["Executor ID"],
                event["Task End Reason"]["Reason"],
                event.get("Task Metrics", {}).get("Shuffle Read Metrics", {}).get("Total Records Read", 0),
            )
            for event in self.of_kind("TaskEnd")
        ]

    def busy_tasks_after(self, shuffle):
        """By executor, the tasks that got some work from the shuffle with that Beam label."""
        stages = [event["Stage Info"] for event in self.of_kind("StageSubmitted")]
        first = next(stage for stage in stages if any(shuffle in rdd["Name"] for rdd in stage["RDD Info"]))
        return Counter(task.executor for task in self.tasks if task.stage == first["Stage ID"] and task.records_read)
