import subprocess
import zipfile

import pytest

from beam_jobs.runners.dataflow import pack_installed
from matching.storage.runs import open_run
from tests.deployed.machines import environment_with
from tests.runners.sample_runs import assert_same_run, main_job


def package_files(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name for name in archive.namelist() if ".dist-info/" not in name}


def test_the_wheel_holds_every_file_of_the_packages_and_nothing_else(wheel, repository):
    tracked = subprocess.check_output(["git", "ls-files", "matching", "beam_jobs"], cwd=repository, text=True)
    assert package_files(wheel) == set(tracked.splitlines())


def test_the_wheel_for_dataflow_holds_the_same_files(wheel, tmp_path):
    assert package_files(pack_installed(tmp_path)) == package_files(wheel)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_command_runs_with_no_checkout_and_no_network(
    source, wheel, repository, site, local_run, tmp_path, monkeypatch
):
    programs = environment_with(tmp_path / "env", wheel if source == "wheel" else f"git+{repository.as_uri()}")
    monkeypatch.setenv("HOME", str(tmp_path))  # no model from a cache either

    subprocess.run([programs / "admatch", *main_job(site, "out")], cwd=tmp_path, check=True)

    assert_same_run(open_run(str(tmp_path / "out")), local_run)
