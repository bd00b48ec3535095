import sys

import pytest

from tests.runners.sample_runs import CHECKOUT

SITE = CHECKOUT / "sample_logs"


@pytest.fixture
def classify(admatch, tmp_path):
    def run(*options, pages=SITE / "pages.csv", out=tmp_path / "out", expect=2):
        printed = admatch("classify", "--pages", pages, "--out", out, *options, expect=expect)
        assert expect == 0 or (printed.err.count("\n") == 1 and not (tmp_path / "out" / "run.json").exists())
        return printed.err

    return run


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--taxonomi", "a.csv"], "--taxonomi is an option of neither admatch nor Beam"),
        (["--see=3"], "--see is an option of neither"),
        (["--proj=x"], "--proj is an option of neither"),
        (["--temp-location=gs://a/b"], "Did you mean Beam's --temp_location?"),
        (["-x"], "-x is an option of neither"),
        (["stray"], "stray"),
        (["--project", "mine", "stray"], "stray"),
        (["--no_auth", "stray"], "stray"),
        (["--num_workers", "many"], "--num_workers: invalid int value: 'many'"),
        (["--project"], "--project: expected one argument"),
        (["--label", "a=b"], "give --job-labels"),
        (["--runner", "Sparc"], "--runner Sparc: give one of FnApiRunner, SparkRunner, DataflowRunner"),
        (["--no-wait"], "for --runner=DataflowRunner alone"),
        (["--runner=dataflow", "--job-labels", "Team=Ads"], "--job-labels Team=Ads: give key=value"),
        (["--environment_type=PROCESS"], "process_command is required"),
    ],
)
def test_a_wrong_argument_is_named_in_one_line(classify, options, message):
    assert message in classify(*options)


def test_beams_options_pass_in_each_of_their_spellings(classify):
    classify(
        "--runner=direct", "--project", "mine", "--no_use_public_ips", "--experiment=a", "--num_workers=2", expect=0
    )


def test_a_cluster_refuses_a_path_that_depends_on_the_working_folder(classify, monkeypatch):
    monkeypatch.chdir(SITE)
    cluster = ["--runner=SparkRunner", "--spark_master_url=spark://127.0.0.1:7077"]

    assert "pages.csv: the cluster's workers have a working folder" in classify(*cluster, pages="pages.csv")
    assert "admatch: out: the cluster's workers have a working folder" in classify(*cluster, out="out")


def test_an_unknown_kind_of_store_is_refused(classify):
    assert "ftp://localhost/pages.csv: give a local path, s3://" in classify(pages="ftp://localhost/pages.csv")


@pytest.mark.parametrize(
    ("module", "arguments", "extra"),
    [
        ("boto3", {"pages": "s3://bucket/pages.csv"}, "[aws]"),
        ("google.cloud.storage", {"out": "gs://bucket/out"}, "[gcp]"),
    ],
)
def test_a_missing_extra_is_named(classify, monkeypatch, module, arguments, extra):
    monkeypatch.setitem(sys.modules, module, None)

    assert f"needs admatch's extra {extra}" in classify(**arguments)
