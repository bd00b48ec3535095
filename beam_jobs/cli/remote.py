"""The two things for which a command needs Beam before any pipeline: remote files, and Beam's own options."""

from collections.abc import Iterable, Sequence

from beam_jobs.settings import JobSettings
from matching.errors import InputError
from matching.storage.files import LOCAL, FileSystem


def files_for(paths: Iterable[str], beam_arguments: Sequence[str]) -> FileSystem:
    """Beam takes seconds to import, so local paths do without it."""
    if not any("://" in path for path in paths):
        return LOCAL
    from apache_beam.io.filesystems import FileSystems

    from beam_jobs.files import BeamFiles
    from beam_jobs.runners.options import pipeline_options

    FileSystems.set_options(pipeline_options(JobSettings(), beam_arguments))
    return BeamFiles()


def beam_mistake(words: Sequence[str]) -> str | None:
    """What Beam has against one option and its value."""
    from beam_jobs.runners.options import pipeline_options

    try:
        pipeline_options(JobSettings(), words)
    except InputError as mistake:
        return str(mistake)
    return None
