import gzip
import json
import shutil
import signal
import socket
import sys
from http.client import HTTPConnection
from pathlib import Path

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from beam_jobs.files import BeamFiles
from matching.storage.runs import open_run
from tests.deployed.machines import free_ports, running, wait_until
from tests.runners.sample_runs import assert_same_run, main_job

USERS = {"dummy": ["Admin", "Read", "Write", "List"], "reader": ["Read", "List"]}


@pytest.fixture(scope="module")
def s3(guarded, site, tmp_path_factory):
    """A client of a SeaweedFS server, which holds the sample site in s3://bucket/site."""
    assert shutil.which("weed"), "These tests need SeaweedFS, which conda-forge has as `seaweedfs`."
    folder = tmp_path_factory.mktemp("seaweedfs")
    identities = [
        {"name": name, "actions": actions, "credentials": [{"accessKey": name, "secretKey": "dummy-secret"}]}
        for name, actions in USERS.items()
    ]
    (folder / "users.json").write_text(json.dumps({"identities": identities}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [
        *("weed", "server", "-s3", "-dir=.", "-s3.config=users.json", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=20", "-s3.port.iceberg=0"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    client = boto3.client("s3", endpoint_url=endpoint, config=Config(retries={"total_max_attempts": 1}))

    def made_bucket():
        try:
            return client.create_bucket(Bucket="bucket")
        except (BotoCoreError, ClientError):
            return None

    with running(command, folder / "log", cwd=folder) as server:
        wait_until(made_bucket, server)
        for file in site.iterdir():
            client.put_object(Bucket="bucket", Key=f"site/{file.name}", Body=file.read_bytes())
        yield client


@pytest.fixture
def on_s3(admatch, s3):
    return lambda *arguments, expect=0: admatch(*arguments, f"--s3_endpoint_url={s3.meta.endpoint_url}", expect=expect)


def sessions(out, logs="s3://bucket/site/access.log"):
    return ["sessions", "--logs", logs, "--out", f"s3://bucket/{out}"]


def stored(s3, prefix):
    """Each object's name and checksum."""
    listing = s3.list_objects_v2(Bucket="bucket", Prefix=f"{prefix}/").get("Contents", [])
    return {item["Key"]: item["ETag"] for item in listing if not item["Key"].endswith("/")}


def run_ids(s3, out):
    return {name.split("/")[2] for name in stored(s3, f"{out}/runs")}


def test_a_run_on_s3_equals_a_local_one(on_s3, s3, local_run):
    on_s3(*main_job("s3://bucket/site", "s3://bucket/main"))

    assert_same_run(open_run("s3://bucket/main", BeamFiles()), local_run)
    copy = s3.get_object(Bucket="bucket", Key="main/assignments.csv")["Body"].read()
    assert copy == local_run.read("assignments.csv")

    s3.put_object(Bucket="bucket", Key="new.csv", Body=b"url,text\n/sports/new,Golf lessons to fix your golf swing\n")
    on_s3("update", "s3://bucket/main", "--pages", "s3://bucket/new.csv")
    updated = open_run("s3://bucket/main", BeamFiles())
    assert "/sports/new" in updated.frame("allocations")["page"]
    assert updated.frame("sessions").equals(local_run.frame("sessions"))


def test_a_failed_run_leaves_every_object_as_it_was(on_s3, s3, site):
    log = (site / "access.log").read_bytes()
    s3.put_object(Bucket="bucket", Key="cut/a.log", Body=log)
    s3.put_object(Bucket="bucket", Key="cut/b.log.gz", Body=gzip.compress(log, 1)[:-100])
    on_s3(*sessions("failed"))
    before = stored(s3, "failed")

    printed = on_s3("parse", "--logs", "s3://bucket/cut/*.log*", "--out", "s3://bucket/failed", expect=2)

    assert "s3://bucket/cut/b.log.gz: the archive is truncated" in printed.err
    assert stored(s3, "failed") == before


def test_a_killed_run_publishes_nothing_and_the_next_clears_its_pending_run(on_s3, s3, tmp_path):
    on_s3(*sessions("killed"))
    before, first = stored(s3, "killed"), run_ids(s3, "killed")
    command = [Path(sys.executable).with_name("admatch"), *main_job("s3://bucket/site", "s3://bucket/killed")]

    with running([*command, f"--s3_endpoint_url={s3.meta.endpoint_url}"], tmp_path / "log") as process:
        pending = wait_until(lambda: run_ids(s3, "killed") - first, process)

    assert process.returncode == -signal.SIGKILL
    assert before.items() < stored(s3, "killed").items()
    on_s3(*sessions("killed"))
    assert first < run_ids(s3, "killed")
    assert not pending & run_ids(s3, "killed")


def test_old_runs_go_and_other_objects_stay(on_s3, s3):
    others = {"kept/notes.txt", "kept/runs/mine.txt", "kept/runs-archive/a.txt"}
    for name in others:
        s3.put_object(Bucket="bucket", Key=name, Body=b"mine")

    for _ in range(2):
        on_s3(*sessions("kept"), "--keep", 1)

    current = open_run("s3://bucket/kept", BeamFiles()).manifest["id"]
    assert {name for name in stored(s3, "kept") if current not in name} == {*others, "kept/run.json"}


def test_an_interrupted_write_leaves_the_old_object(on_s3, s3, monkeypatch):
    on_s3(*sessions("interrupted"))
    before = stored(s3, "interrupted")
    send = HTTPConnection.send

    def send_half_of_the_body(connection, data):
        if bytes(data[:4]) != b"xxxx":
            return send(connection, data)
        send(connection, data[: len(data) // 2])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("http.client.HTTPConnection.send", send_half_of_the_body)
        with pytest.raises(KeyboardInterrupt):
            BeamFiles().write("s3://bucket/interrupted/run.json", b"x" * 6_000_000)

    assert stored(s3, "interrupted") == before


@pytest.mark.parametrize(
    ("logs", "options", "message"),
    [
        ("s3://bucket/site/absent.log", [], "s3://bucket/site/absent.log: no file matches"),
        ("s3://bucket/site/access.log", ["--s3_access_key_id=x", "--s3_secret_access_key=y"], "access is refused"),
        (
            "s3://bucket/site/access.log",
            ["--s3_access_key_id=reader", "--s3_secret_access_key=dummy-secret"],
            ".parquet: access is refused",
        ),
        ("s3://absent/access.log", [], "s3://absent/access.log: no such bucket"),
    ],
)
def test_what_the_store_refuses_is_one_clear_line(on_s3, s3, logs, options, message):
    printed = on_s3(*sessions("refused", logs), *options, expect=2)

    assert message in printed.err
    assert printed.err.count("\n") == 1
    assert not stored(s3, "refused")


def test_an_endpoint_that_does_not_answer_is_one_clear_line(guarded, admatch, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        printed = admatch(*sessions("out"), f"--s3_endpoint_url=http://127.0.0.1:{deaf.getsockname()[1]}", expect=1)

    assert "Check the endpoint" in printed.err
    assert printed.err.count("\n") == 1
