import gzip

from beam_jobs.runners.launch import explained
from matching.errors import InputError
from tests.runners.sample_runs import sample_site, save


def as_a_runner_reports(kind, message):
    """The worker's traceback shows the error twice: as raised, and with the step's name."""
    frames = 'Traceback (most recent call last):\n  File "steps.py", line 1, in process\n    work()\n'
    return RuntimeError(
        f"Pipeline job-1 failed in state FAILED: java.lang.RuntimeException: Error received from SDK harness: {frames}"
        f"{kind}: {message}\n\nDuring handling of the above exception, another exception occurred:\n\n"
        f"{frames}{kind}: {message} [while running 'Reading/ParDo(_Work)']\n\n\tat java.base/java.lang.Thread.run"
    )


def test_an_input_error_of_several_lines_comes_back_whole():
    message = "ads.csv: two faults.\nrow 3: no id.\nrow 9: no title."

    error = explained(as_a_runner_reports("matching.errors.InputError", message), "SparkRunner")

    assert (type(error), str(error)) == (InputError, message)


def test_any_other_error_is_cut_down_to_what_the_step_raised():
    error = explained(as_a_runner_reports("MemoryError", "no room"), "SparkRunner")

    assert type(error) is OSError
    assert str(error).startswith("the job failed on SparkRunner: MemoryError: no room (--verbose")


def test_a_worker_program_that_java_cannot_find_is_named():
    reported = "Pipeline job-1 failed in state FAILED: java.io.IOException: error=2, No such file or directory"

    assert "cannot start admatch-worker" in str(explained(RuntimeError(reported), "SparkRunner"))


def test_an_input_error_in_another_process_reads_as_in_this_one(admatch, tmp_path):
    save({"cut.log.gz": gzip.compress(sample_site()["access.log"], 1)[:-100]}, tmp_path)
    command = ["sessions", "--logs", tmp_path / "cut.log.gz", "--out", tmp_path / "out"]

    elsewhere = admatch(*command, "--direct_running_mode=multi_processing", expect=2)

    assert elsewhere.err == admatch(*command, expect=2).err
    assert not list((tmp_path / "out").rglob("*.parquet"))
