import gzip
import os
import shlex
from collections import Counter

import pytest
from apache_beam.options.pipeline_options import PipelineOptions

from beam_jobs.cli import main
from beam_jobs.runners.spark import job_server_jar
from matching.storage.runs import open_run
from tests.deployed.machines import environment_with, has_survivors, kill, running, uv, wait_until
from tests.deployed.spark_cluster import EventLog, sandbox, standalone
from tests.runners.sample_runs import assert_same_run, bandit_state, main_job, sample_site, save, with_beacons

SPARK = "pyspark==3.5.10"  # only as a packaged Spark, for its master and workers


@pytest.fixture(scope="module")
def programs(wheel, tmp_path_factory):
    """The environment of the launcher and of the Python workers. It has the wheel and its dependencies alone."""
    return environment_with(tmp_path_factory.mktemp("python"), wheel)


@pytest.fixture(scope="module")
def enter(programs):
    job_server_jar(PipelineOptions([]), print)  # into Beam's cache, while there is a network
    with sandbox() as prefix:
        yield prefix


@pytest.fixture(scope="module")
def large_site(tmp_path_factory):
    """With a log of 20 MB, and the local run on it."""
    site = save(sample_site(copies=3), tmp_path_factory.mktemp("large"))
    assert main(main_job(site, site / "local")) == 0
    return site, open_run(str(site / "local"))


@pytest.fixture(scope="module")
def spark_home(programs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("spark")
    uv("pip", "install", "--python", programs / "python", "--target", folder, "--no-deps", SPARK)
    return folder / "pyspark"


@pytest.fixture
def cluster(spark_home, programs, enter, tmp_path):
    (tmp_path / "events").mkdir()
    with standalone(spark_home, programs, enter, tmp_path) as started:
        yield started


@pytest.fixture
def start(cluster, programs, enter, tmp_path, monkeypatch):
    """Starts a command on the cluster."""
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    properties = {
        "eventLog.enabled": "true",
        "eventLog.dir": tmp_path / "events",
        "ui.enabled": "false",
        "cores.max": 2,
        "scheduler.minRegisteredResourcesRatio": 1,
    }
    options = ["--runner=SparkRunner", f"--spark_master_url={cluster.url}"]
    options += [f"--job_server_jvm_properties=-Dspark.{name}={value}" for name, value in properties.items()]
    return lambda command: running([*enter, programs / "admatch", *command, *options], tmp_path / "log", cwd=tmp_path)


def test_a_local_spark_starts_by_itself_and_gives_the_local_tables(programs, enter, site, local_run, tmp_path):
    command = [*enter, programs / "admatch", *main_job(site, "out"), "--runner=SparkRunner"]

    with running(command, tmp_path / "log", cwd=tmp_path) as job:
        assert job.wait(timeout=600) == 0, (tmp_path / "log").read_text()
        assert not has_survivors(job)

    assert_same_run(open_run(str(tmp_path / "out")), local_run)


def test_a_terminated_launcher_takes_java_with_it_and_publishes_nothing(programs, enter, site, tmp_path):
    command = [*enter, programs / "admatch", *main_job(site, "out"), "--runner=SparkRunner"]

    with running(command, tmp_path / "log", cwd=tmp_path) as job:
        wait_until(lambda: any(tmp_path.glob("out/runs/*/*/*.parquet")), job)
        job.terminate()
        assert job.wait(timeout=120) == 1
        assert not has_survivors(job)

    assert (tmp_path / "log").read_text() == "admatch: interrupted. No output was left half written.\n"
    assert not (tmp_path / "out" / "run.json").exists()


def test_the_main_job_gives_the_local_tables_and_both_workers_share_it(start, large_site, tmp_path):
    site, local = large_site

    with start(main_job(site, tmp_path / "out")) as job:
        assert job.wait(timeout=600) == 0, (tmp_path / "log").read_text()

    assert_same_run(open_run(str(tmp_path / "out")), local)
    log = EventLog(tmp_path / "events")
    reading, building = log.busy_tasks_after("ReadLogs/Spread/GroupByKey"), log.busy_tasks_after("By user/GroupByKey")
    print(f"Tasks by executor. Reading one log: {dict(reading)}. Building sessions: {dict(building)}.")
    assert reading.total() >= 16
    assert len(reading) == len(building) == 2
    assert {task.outcome for task in log.tasks} == {"Success"}


def test_a_worker_killed_while_sessions_are_built_changes_no_row(start, cluster, large_site, tmp_path):
    site, local = large_site

    with start(main_job(site, tmp_path / "out")) as job:
        wait_until(lambda: any(tmp_path.glob("out/runs/*/sessions/*.parquet")), job)
        kill(cluster.workers[0])
        assert job.wait(timeout=600) == 0, (tmp_path / "log").read_text()

    assert_same_run(open_run(str(tmp_path / "out")), local)
    log = EventLog(tmp_path / "events")
    outcomes = Counter(task.outcome for task in log.tasks)
    print(f"Tasks by outcome: {dict(outcomes)}.")
    assert log.of_kind("ExecutorRemoved")[0]["Timestamp"] < log.of_kind("JobStart")[-1]["Submission Time"]


def test_spark_submit_gives_the_local_tables_over_two_nights(admatch, cluster, spark_home, programs, enter, tmp_path):
    """With clicks from the log, a bandit's state, targeted ads, and what was delivered handed on."""
    site = save(sample_site(), tmp_path / "site")
    state, log, jar = bandit_state(admatch, site), with_beacons((site / "access.log").read_bytes()), tmp_path / "a.jar"
    variables = os.environ | {"SPARK_HOME": str(spark_home), "SPARK_LOCAL_IP": "127.0.0.1"}

    def job(out, day):
        command = [word for word in main_job(site, tmp_path / out) if not word.startswith(("--ctr=", "--date="))]
        return [*command, f"--bandit-state={state}", f"--date=2026-03-0{day}"]

    def submit(advised):
        program, *options, jar = shlex.split(advised)
        arguments = *options, "--conf", "spark.default.parallelism=2", jar  # for speed
        command = [*enter, spark_home / "bin" / program, "--master", cluster.url, "--conf", "spark.ui.enabled=false"]
        with running([*command, *arguments], tmp_path / "submitted", cwd=tmp_path, env=variables) as submitted:
            return submitted.wait(timeout=600), (tmp_path / "submitted").read_text()

    for day, logged in ((7, log[: log.rindex(b"\n", 0, log.index(b"[07/Mar")) + 1]), (8, log)):
        (site / "access.log").write_bytes(logged)
        admatch(*job("local", day))
        writing = [
            *enter,
            programs / "admatch",
            *job("out", day),
            "--runner=SparkRunner",
            "--output_executable_path",
            jar,
        ]
        with running(writing, tmp_path / "log", cwd=tmp_path) as writer:
            assert writer.wait(timeout=600) == 0, (tmp_path / "log").read_text()
        assert jar.stat().st_mode & 0o777 == 0o600
        advised = (tmp_path / "log").read_text().rpartition("Next")[2]
        code, printed = submit(advised)
        assert code == 0, printed[-5_000:]
        assert_same_run(run := open_run(str(tmp_path / "out")), open_run(str(tmp_path / "local")))

    assert run.frame("results")["clicks"].sum() > 50
    assert run.manifest["findings"]["bandit"]["answered"] == 300
    assert "target" in run.frame("assignments")["placed_by"]
    assert run.frame("delivered").filter(source="counted")["views"].sum() > 0  # of the first night's plan

    code, printed = submit(advised)
    assert code != 0
    assert "If this job has already run" in printed
    assert_same_run(open_run(str(tmp_path / "out")), run)


def test_a_workers_input_error_reads_as_in_a_local_run(admatch, start, programs, site, tmp_path):
    save({"cut.log.gz": gzip.compress((site / "access.log").read_bytes(), 1)[:-100]}, tmp_path)
    command = ["parse", "--logs", tmp_path / "cut.log.gz", "--out", tmp_path / "out"]

    with start([*command, f"--environment_options=process_command={programs}/admatch-worker"]) as job:
        assert job.wait(timeout=600) == 2

    assert "ExceptionFailure" in {task.outcome for task in EventLog(tmp_path / "events").tasks}
    assert not list(tmp_path.glob("out/runs/*"))
    assert (tmp_path / "log").read_text() == admatch(*command, expect=2).err
