import pytest

from beam_jobs.files import BeamFiles
from matching.storage.runs import open_run
from tests.runners.sample_runs import assert_same_run, main_job

SESSIONS = ["sessions", "--logs", "gs://bucket/site/*.log", "--out", "gs://bucket/out", "--no_auth"]


def test_a_run_on_cloud_storage_equals_a_local_one(admatch, google, local_run):
    admatch(*main_job("gs://bucket/site", "gs://bucket/out"), "--no_auth")

    assert_same_run(open_run("gs://bucket/out", BeamFiles()), local_run)
    assert google.objects["out/assignments.csv"] == local_run.read("assignments.csv")


@pytest.mark.parametrize("refused", ["page_stats/part-00000.parquet", "out/run.json"])
def test_a_refused_write_leaves_the_earlier_run_as_it_was(admatch, google, refused):
    admatch(*SESSIONS)
    before = dict(google.objects)
    google.refuses_upload = lambda name: name.endswith(refused)

    printed = admatch(*SESSIONS, expect=2)

    assert f"{refused}: access is refused" in printed.err
    assert google.objects == before


def test_a_missing_bucket_is_named(admatch, google):
    printed = admatch("sessions", "--logs", "gs://absent/a.log", "--out", "gs://bucket/out", "--no_auth", expect=2)

    assert printed.err == "admatch: gs://absent/a.log: no such bucket or file. Check the path.\n"
