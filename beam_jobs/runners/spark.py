"""Getting ready for Spark: Java, the job server's jar, and settings that suit this pipeline."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import apache_beam as beam
from apache_beam.options.pipeline_options import (
    JobServerOptions,
    PipelineOptions,
    PortableOptions,
    SetupOptions,
    SparkRunnerOptions,
)
from apache_beam.pipeline import AppliedPTransform, PipelineVisitor
from apache_beam.utils.subprocess_server import JavaJarServer

from beam_jobs.runners.options import has_local_master
from beam_jobs.runners.threads import thread_count
from beam_jobs.transforms.steps import Spread
from matching.errors import InputError

FEWEST_PARTITIONS = 16  # on a cluster
_WORKER = "admatch-worker"
_RECIPE = Path(__file__).parent / "data" / "job_server.xml"
_WAYS_OUT = "Name a mirror with --maven_repository_url, or the jar with --spark_job_server_jar."


def choose_spark_workers(options: PipelineOptions) -> None:
    """Each executor starts `admatch-worker`. Beam's default for a local Spark prints a traceback for bad input."""
    portable = options.view_as(PortableOptions)
    if portable.environment_type in (None, "PROCESS"):
        portable.environment_type = "PROCESS"
        if not portable.environment_config and not portable.lookup_environment_option("process_command"):
            # The launcher's own environment need not be on the PATH.
            own = has_local_master(options) and shutil.which(_WORKER, path=sysconfig.get_path("scripts"))
            portable.add_environment_option(f"process_command={own or _WORKER}")
    # Otherwise Spark starts Python anew for each stage.
    portable.environment_cache_millis = portable.environment_cache_millis or 600_000


def prepare_job_server(pipeline: beam.Pipeline, show: Callable[[str], None]) -> None:
    options = pipeline.options
    if options.view_as(PortableOptions).job_endpoint:
        return
    server = options.view_as(JobServerOptions)
    server.job_server_java_launcher = _java(server.job_server_java_launcher)
    options.view_as(SparkRunnerOptions).spark_job_server_jar = str(job_server_jar(options, show))
    properties = [f"-D{_parallelism(pipeline)}"]
    if has_local_master(options):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")  # or Spark listens on the machine's public address
        properties.append("-Dspark.ui.enabled=false")
    # Of two values for one property, Java takes the later: the user's.
    server.job_server_jvm_properties = [*properties, *server.job_server_jvm_properties]


def write_jar(pipeline: beam.Pipeline, jar: Path) -> str:
    """Gives the command that submits it. Only its owner may read it, since it holds the hashing key."""
    with tempfile.TemporaryDirectory(dir=jar.parent) as folder:
        (written := Path(folder, "job.jar").absolute()).touch(0o600)
        pipeline.options.view_as(PortableOptions).output_executable_path = str(written)
        pipeline.run().wait_until_finish()
        written.replace(jar)
    return shlex.join(["spark-submit", "--conf", _parallelism(pipeline), str(jar)])


def _java(launcher: str) -> str:
    in_java_home = os.path.join(os.environ.get("JAVA_HOME", ""), "bin", launcher)
    if found := ("JAVA_HOME" in os.environ and shutil.which(in_java_home)) or shutil.which(launcher):
        return found
    raise InputError(f"SparkRunner needs Java, and {launcher} is not on the PATH. Install Java 17, or set JAVA_HOME.")


def _parallelism(pipeline: beam.Pipeline) -> str:
    """A task holds all its output in memory, so the tasks must be as many as the pieces of input."""
    counts = [2 * thread_count() if has_local_master(pipeline.options) else FEWEST_PARTITIONS]

    class Counter(PipelineVisitor):
        def enter_composite_transform(self, node: AppliedPTransform) -> None:
            if isinstance(node.transform, Spread):
                counts.append(node.transform.count)

    pipeline.visit(Counter())
    return f"spark.default.parallelism={max(counts)}"


def job_server_jar(options: PipelineOptions, show: Callable[[str], None]) -> Path:
    """Beam's own download ignores --maven_repository_url, has no time-out, and keeps a file that was cut short."""
    named = options.view_as(SparkRunnerOptions).spark_job_server_jar
    if named and "://" not in named:
        if not (jar := Path(named).expanduser()).is_file():
            raise InputError(f"--spark_job_server_jar {named}: no such file. Check the path.")
        return jar
    mirror = (options.view_as(SetupOptions).maven_repository_url or "").rstrip("/")
    url = named or JavaJarServer.path_to_beam_jar(":runners:spark:3:job-server:shadowJar", maven_repository_url=mirror)
    cache = Path(options.view_as(JobServerOptions).jar_cache_dir or JavaJarServer.JAR_CACHE).expanduser().absolute()
    published = cache / url.rpartition("/")[2]
    assembled = cache / f"admatch-job-server-{hashlib.sha256(_RECIPE.read_bytes()).hexdigest()[:8]}.jar"
    for jar in (published,) if named else (published, assembled):
        if jar.is_file():
            return jar
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        try:
            show("Downloading Spark's job server")
            return _download(url, Path(scratch)).replace(published)
        except (OSError, ValueError, HTTPException) as error:
            absent = isinstance(error, HTTPError) and error.code == 404
            if named or mirror or not absent or not shutil.which("mvn"):
                raise InputError(f"{url}: cannot be downloaded ({error}). {_WAYS_OUT}") from None
        show("Assembling Spark's job server with Maven")
        return _assemble(Path(scratch)).replace(assembled)


def _download(url: str, folder: Path) -> Path:
    with urlopen(url, timeout=60) as response:
        (jar := folder / "job-server.jar").write_bytes(response.read())
    return jar


def _assemble(folder: Path) -> Path:
    """Some mirrors of Maven Central hold Beam's libraries but not the large jar that bundles them."""
    shutil.copy(_RECIPE, folder / "pom.xml")
    maven = subprocess.run(["mvn", "--batch-mode", "--quiet", "package"], cwd=folder, capture_output=True, text=True)
    if maven.returncode:
        cause = (maven.stdout or maven.stderr).partition("\n")[0]
        raise InputError(f"Spark's job server can be neither downloaded nor assembled ({cause}). {_WAYS_OUT}")
    return folder / "target" / "job-server.jar"
