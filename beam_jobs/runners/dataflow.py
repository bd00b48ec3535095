"""Getting ready for Dataflow: the options that it needs, and admatch itself for its workers."""

import base64
import hashlib
import zipfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

import apache_beam as beam
from apache_beam.options.pipeline_options import (
    GoogleCloudOptions,
    PipelineOptions,
    SetupOptions,
    TestOptions,
    WorkerOptions,
)
from packaging.requirements import Requirement
from packaging.version import Version

import beam_jobs
import matching
from beam_jobs.runners.stores import require_extra
from matching.errors import InputError


def check_dataflow_options(options: PipelineOptions) -> None:
    require_extra("DataflowRunner", "google.cloud.dataflow", "gcp")
    cloud = options.view_as(GoogleCloudOptions)
    cloud.temp_location = cloud.temp_location or cloud.staging_location
    if missing := [f"--{name}" for name in ("project", "region", "temp_location") if not getattr(cloud, name)]:
        raise InputError(f"DataflowRunner needs {' and '.join(missing)}.")
    for name in ("temp_location", "staging_location"):
        if (location := getattr(cloud, name)) and not location.startswith("gs://"):
            raise InputError(f"--{name} {location}: give a gs:// path.")


def only_describes(options: PipelineOptions) -> bool:
    """Whether Beam builds the job's description but submits no job."""
    return bool(options.view_as(GoogleCloudOptions).template_location or options.view_as(TestOptions).dry_run)


def prepare_dataflow(pipeline: beam.Pipeline) -> None:
    """Stage admatch, unless the workers start from an image of the user's, which is to hold it."""
    if not pipeline.options.view_as(WorkerOptions).sdk_container_image:
        setup = pipeline.options.view_as(SetupOptions)
        # Beam removes this folder once the job is submitted.
        setup.extra_packages = [*(setup.extra_packages or ()), str(pack_installed(Path(pipeline.local_tempdir)))]


def pack_installed(folder: Path) -> Path:
    """The running admatch as a wheel. It needs no checkout, and is the very code that built the graph."""
    release = f"admatch-{metadata.version('admatch')}"
    contents = dict(_package_files())
    headers = {
        "METADATA": [
            "Metadata-Version: 2.1",
            "Name: admatch",
            f"Version: {metadata.version('admatch')}",
            *(f"Requires-Dist: {pin}" for pin in _pins()),
        ],
        "WHEEL": ["Wheel-Version: 1.0", "Generator: admatch", "Root-Is-Purelib: true", "Tag: py3-none-any"],
    }
    contents |= {f"{release}.dist-info/{name}": _text(lines) for name, lines in headers.items()}
    record = f"{release}.dist-info/RECORD"
    contents[record] = _text([*(_record_line(*item) for item in contents.items()), f"{record},,"])
    path = folder / f"{release}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, content in contents.items():
            wheel.writestr(name, content)
    return path


def _package_files() -> Iterator[tuple[str, bytes]]:
    for package in (matching, beam_jobs):
        root = Path(package.__path__[0])
        for file in sorted(root.rglob("*")):
            if file.is_file() and "__pycache__" not in file.parts:
                yield file.relative_to(root.parent).as_posix(), file.read_bytes()


def _pins() -> list[str]:
    """The dependencies at the versions installed here, and those of each extra that is installed whole."""
    requirements = [Requirement(line) for line in metadata.requires("admatch") or ()]
    pins = set()
    for extra in {"", *metadata.metadata("admatch").get_all("Provides-Extra", [])} - {"dev"}:
        needs = [need for need in requirements if not need.marker or need.marker.evaluate({"extra": extra})]
        try:
            pins |= set(map(_as_installed, needs))
        except metadata.PackageNotFoundError:
            if not extra:
                raise
    return sorted(pins)


def _as_installed(need: Requirement) -> str:
    extras = f"[{','.join(sorted(need.extras))}]" if need.extras else ""
    return f"{need.name}{extras}=={Version(metadata.version(need.name)).public}"


def _record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}"


def _text(lines: list[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
