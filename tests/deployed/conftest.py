"""admatch as it is deployed: installed from a wheel, on object stores, on Spark and on Dataflow."""

import os
import runpy
import shutil
import subprocess
from pathlib import Path

import pytest

from beam_jobs.cli import main
from matching.storage.runs import open_run
from tests.deployed.machines import uv
from tests.runners.sample_runs import CHECKOUT, main_job, sample_site, save


@pytest.fixture(scope="session")
def guard(tmp_path_factory):
    """Dummy credentials in place of the developer's, no look-up of a metadata service, and no other host."""
    folder = tmp_path_factory.mktemp("guard")
    shutil.copy(Path(__file__).with_name("loopback_only.py"), folder / "sitecustomize.py")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "CLOUDSDK_"))]:
            patch.delenv(name)
        variables = {
            "PYTHONPATH": folder,
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
            "GOOGLE_APPLICATION_CREDENTIALS": os.devnull,
            "NO_GCE_CHECK": "true",
            "no_proxy": "localhost,127.0.0.1",
        }
        for name, value in variables.items():
            patch.setenv(name, str(value))
        yield folder


@pytest.fixture(scope="session")
def guarded(guard):
    """The guard in this process too. It cannot be taken off again."""
    runpy.run_path(str(guard / "sitecustomize.py"))


@pytest.fixture(autouse=True)
def _no_other_host_is_tried(guard):
    yield
    refused = guard / "refused_hosts"
    assert not refused.exists(), refused.read_text()


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """The checkout as it stands, less what git ignores, committed to a repository of its own."""
    folder = tmp_path_factory.mktemp("repository")
    listed = subprocess.check_output(["git", "ls-files", "-z", "-co", "--exclude-standard"], cwd=CHECKOUT, text=True)
    for name in listed.split("\0"):
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init", "--quiet"], ["add", "."], [*author, "commit", "--quiet", "--message", "All"]):
        subprocess.run(["git", *command], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="session")
def wheel(repository, tmp_path_factory):
    """Built by way of the source archive, so both must hold everything."""
    folder = tmp_path_factory.mktemp("dist")
    uv("build", repository, "--out-dir", folder)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    return save(sample_site(), tmp_path_factory.mktemp("site"))


@pytest.fixture(scope="session")
def local_run(guard, site, tmp_path_factory):
    out = tmp_path_factory.mktemp("local")
    assert main(main_job(site, out)) == 0
    return open_run(str(out))


@pytest.fixture
def google(guarded, site, monkeypatch):
    """Google's services, with the sample site in gs://bucket/site."""
    from tests.deployed.google_stand_in import serving

    with serving() as stand_in:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", stand_in.url)
        stand_in.objects.update({f"site/{file.name}": file.read_bytes() for file in site.iterdir()})
        yield stand_in
