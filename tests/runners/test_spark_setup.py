import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.metadata import version

import pytest
from apache_beam.options.pipeline_options import PipelineOptions

from beam_jobs.runners.spark import job_server_jar
from matching.errors import InputError
from tests.runners.sample_runs import CHECKOUT

BEAM = version("apache-beam")
JAR = f"/org/apache/beam/beam-runners-spark-3-job-server/{BEAM}/beam-runners-spark-3-job-server-{BEAM}.jar"


@pytest.fixture
def repository():
    """A Maven repository under /whole, and one under /cut that breaks off its answer."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests += 1
            self.send_response(200 if self.path in (f"/whole{JAR}", f"/cut{JAR}") else 404)
            self.send_header("Content-Length", "7")
            self.end_headers()
            self.wfile.write(b"the" if self.path.startswith("/cut") else b"the jar")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = 0, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def fetch(cache, option):
    return job_server_jar(PipelineOptions([f"--jar_cache_dir={cache}", option]), show=print)


@pytest.mark.parametrize("option", ["--maven_repository_url={}/whole/", "--spark_job_server_jar={}/whole" + JAR])
def test_the_jar_is_downloaded_once_from_where_the_user_says(repository, tmp_path, option):
    for _ in range(2):
        assert fetch(tmp_path, option.format(repository.url)).read_bytes() == b"the jar"
    assert repository.requests == 1


@pytest.mark.parametrize("folder", ["cut", "empty"])
def test_a_failed_download_names_the_ways_out_and_leaves_no_jar(repository, tmp_path, folder):
    with pytest.raises(InputError, match=r"cannot be downloaded .*--maven_repository_url.*--spark_job_server_jar"):
        fetch(tmp_path, f"--maven_repository_url={repository.url}/{folder}")
    assert not list(tmp_path.iterdir())


def test_a_named_jar_must_exist(tmp_path):
    with pytest.raises(InputError, match=r"absent\.jar: no such file"):
        fetch(tmp_path, "--spark_job_server_jar=absent.jar")


def test_missing_java_is_one_line(admatch, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    pages = CHECKOUT / "sample_logs" / "pages.csv"

    printed = admatch("classify", "--pages", pages, "--out", tmp_path, "--runner=SparkRunner", expect=2)

    assert (
        printed.err
        == "admatch: SparkRunner needs Java, and java is not on the PATH. Install Java 17, or set JAVA_HOME.\n"
    )
