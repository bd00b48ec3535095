"""Beam's file systems, in the shape that `matching` asks for."""

from typing import BinaryIO

from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems

from matching.storage.files import LOCAL, FileInfo


def is_remote(path: str) -> bool:
    return "://" in path


class BeamFiles:
    """Any path that Beam can reach. Local ones go to `LOCAL`, since Beam's local writes are not atomic."""

    def find(self, pattern: str) -> list[FileInfo]:
        if not is_remote(pattern):
            return LOCAL.find(pattern)
        results = FileSystems.match([pattern, pattern.rstrip("/") + "/**"])
        found = {FileInfo(file.path, file.size_in_bytes) for result in results for file in result.metadata_list}
        return sorted(file for file in found if not file.path.endswith("/"))

    def open(self, path: str) -> BinaryIO:
        if not is_remote(path):
            return LOCAL.open(path)
        return FileSystems.open(path, compression_type=CompressionTypes.UNCOMPRESSED)

    def write(self, path: str, data: bytes | memoryview) -> None:
        if not is_remote(path):
            return LOCAL.write(path, data)
        with FileSystems.create(path, compression_type=CompressionTypes.UNCOMPRESSED) as target:
            target.write(data)
        return None

    def delete(self, path: str) -> None:
        if not is_remote(path):
            LOCAL.delete(path)
        elif found := self.find(path):
            FileSystems.delete([file.path for file in found])
