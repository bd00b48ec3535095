import base64
import gzip
import json
import re
import runpy
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.dataflow.dataflow_runner import DataflowPipelineResult

from beam_jobs.files import BeamFiles
from matching.sessions.users import SecretKey
from matching.storage.pending_runs import PendingRun
from matching.storage.runs import open_run
from tests.deployed.machines import environment_with, uv
from tests.runners.sample_runs import CHECKOUT, KEY, assert_same_run, main_job, save

MAIN_JOB = main_job("gs://bucket/site", "gs://bucket/out")
SESSIONS = ["sessions", "--logs=gs://bucket/site/access.log", "--out=gs://bucket/out"]


@pytest.fixture
def on_dataflow(google):
    return [
        *("--runner=DataflowRunner", "--project=my-project", "--region=europe-west1"),
        *("--temp_location=gs://bucket/temp", f"--dataflow_endpoint={google.url}", "--no_auth"),
    ]


@pytest.fixture(scope="module")
def worker_image(tmp_path_factory):
    """What Google's image holds before a job starts: Beam, and no admatch."""
    return environment_with(tmp_path_factory.mktemp("image"), f"apache-beam[gcp]=={version('apache-beam')}")


@pytest.fixture
def run_on_worker(google, worker_image, tmp_path):
    """Does with a job's staged files what the image's boot program does. Gives the job's error, if it fails."""

    def run(job):
        folder = save(staged_files(google, job), tmp_path / "worker")
        (folder / "options.json").write_text(json.dumps(job["environment"]["sdkPipelineOptions"]["options"]))
        shutil.copy(Path(__file__).with_name("staged_worker.py"), folder)
        for name in (folder / "extra_packages.txt").read_text().split():
            uv("pip", "install", "--python", worker_image / "python", folder / name)
        worker = subprocess.run([worker_image / "python", "staged_worker.py"], cwd=folder, capture_output=True)
        return worker.stderr.decode() if worker.returncode else None

    return run


def staged_files(google, job):
    names = [
        package["location"].partition("/bucket/")[2] for package in job["environment"]["workerPools"][0]["packages"]
    ]
    names.append(job["environment"]["sdkPipelineOptions"]["options"]["pipelineUrl"].removeprefix("gs://bucket/"))
    return {name.rpartition("/")[2]: google.objects[name] for name in names}


def test_a_worker_with_only_the_staged_files_publishes_the_same_run_after_the_launcher_has_gone(
    google, on_dataflow, run_on_worker, local_run, tmp_path
):
    launcher = save({"key": KEY.encode()}, tmp_path / "launcher")
    command = [*main_job("gs://bucket/site", "gs://bucket/out", key="key"), *on_dataflow, "--no-wait"]
    del google.objects["site/key"]

    printed = subprocess.check_output([Path(sys.executable).with_name("admatch"), *command], cwd=launcher, text=True)

    assert "Dataflow job job-0" in printed
    assert not google.outcomes, "the launcher asked how the job was going"
    assert "out/run.json" not in google.objects
    shutil.rmtree(launcher)
    assert run_on_worker(google.jobs[0]) is None
    FileSystems.set_options(PipelineOptions(["--no_auth"]))
    assert_same_run(open_run("gs://bucket/out", BeamFiles()), local_run)


def test_a_workers_input_error_reaches_the_waiting_user_as_in_a_local_run(admatch, google, on_dataflow, run_on_worker):
    google.objects["site/access.log"] = gzip.compress(google.objects["site/access.log"], 1)[:-100]
    google.execute = run_on_worker

    printed = admatch(*SESSIONS, *on_dataflow, expect=2)

    assert google.outcomes["0"]
    assert printed.err == admatch(*SESSIONS, "--no_auth", expect=2).err
    assert not [name for name in google.objects if name.startswith("out/")]


def test_the_job_carries_beams_options_and_the_labels_but_not_the_key(admatch, google, on_dataflow):
    admatch(*MAIN_JOB, *on_dataflow, "--no-wait", "--job-labels", "team=ads", "tier=1", "--max_num_workers", 9)

    (job,) = google.jobs
    assert job["labels"] == {"team": "ads", "tier": "1"}
    assert job["environment"]["workerPools"][0]["autoscalingSettings"]["maxNumWorkers"] == 9
    visible = json.dumps(job)
    assert KEY not in visible
    for secret in (KEY.encode(), SecretKey.load(BeamFiles(), "gs://bucket/site/key").secret):
        for trace in (secret.hex(), base64.b64encode(secret).decode()[:20], json.dumps(repr(secret))[3:20]):
            assert trace not in visible


def test_an_interrupted_wait_cancels_the_job_and_spares_its_files(admatch, google, on_dataflow, monkeypatch):
    def interrupt(result):
        raise KeyboardInterrupt

    monkeypatch.setattr(DataflowPipelineResult, "wait_until_finish", interrupt)
    monkeypatch.setattr(PendingRun, "discard", lambda pending: pytest.fail("the job may still commit"))
    google.stays_running = True

    admatch(*SESSIONS, *on_dataflow, expect=1)

    assert google.cancelled == ["0"]


@pytest.mark.parametrize("option", ["logs", "pages", "ads", "ctr", "out"])
def test_a_local_path_is_refused_before_anything_is_submitted(admatch, google, on_dataflow, site, option):
    command = [
        argument.replace("gs://bucket/site", str(site)).replace("gs://bucket", str(site))
        if argument.startswith(f"--{option}=")
        else argument
        for argument in MAIN_JOB
    ]

    printed = admatch(*command, *on_dataflow, expect=2)

    assert re.fullmatch(rf"admatch: {site}/\S+: Dataflow's workers cannot see this machine's disk.*\n", printed.err)
    assert not google.jobs


def test_missing_options_are_named_together(admatch, google):
    printed = admatch(*SESSIONS, "--runner=dataflow", "--project=my-project", expect=2)

    assert printed.err == "admatch: DataflowRunner needs --region and --temp_location.\n"


def test_the_flex_template_describes_its_job_and_does_not_wait(google, on_dataflow, monkeypatch):
    template = CHECKOUT / "dataflow"
    parameters = {
        **{name: f"gs://bucket/site/{name}.csv" for name in ("ads", "pages", "ctr")},
        "logs": "gs://bucket/site/*.log",
        "out": "gs://bucket/out",
        "key_file": "gs://bucket/site/key",
        "options": "--top-k 2 --gap '20m'",
    }
    declared = json.loads((template / "metadata.json").read_text())["parameters"]
    assert set(parameters) == {parameter["name"] for parameter in declared}
    for parameter in declared:
        assert all(re.fullmatch(pattern, parameters[parameter["name"]]) for pattern in parameter.get("regexes", ()))
    from_launcher = ["--template_location=gs://bucket/launch/job", "--job_name=nightly", '--labels={"team":"ads"}']
    arguments = [*(f"--{name}={value}" for name, value in parameters.items()), *on_dataflow, *from_launcher]
    monkeypatch.setattr(sys, "argv", ["launch.py", *arguments, "--sdk_container_image=example.com/admatch:1"])

    with pytest.raises(SystemExit) as ended:
        runpy.run_path(str(template / "launch.py"), run_name="__main__")

    assert ended.value.code == 0
    assert not google.jobs
    job = json.loads(google.objects["launch/job"])
    assert (job["name"], job["labels"]) == ("nightly", {"team": "ads"})
    assert job["environment"]["workerPools"][0]["workerHarnessContainerImage"] == "example.com/admatch:1"
    assert not [name for name in google.objects if name.endswith(".whl")]
