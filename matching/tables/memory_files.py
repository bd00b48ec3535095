"""Files that a Python caller never sees: its frames and models, and a run that it does not save."""

import io
from typing import BinaryIO

import pandas as pd
import pyarrow.parquet as pq

from matching.storage.files import FileInfo, LocalFiles
from matching.tables.pandas_frames import as_arrow


class MemoryFiles(LocalFiles):
    """The local files, and beside them those in memory, which are read and checked in just the same way."""

    def __init__(self) -> None:
        self._contents: dict[str, bytes] = {}
        self._folders: tuple[str, ...] = ()

    def add_folder(self, name: str) -> str:
        """What is written below it stays in memory."""
        self._folders += (f"{name}/",)
        return name

    def add_frame(self, name: str, frame: pd.DataFrame) -> str:
        """Gives its path, which is how messages speak of it."""
        path, content = f"The {name} frame", io.BytesIO()
        pq.write_table(as_arrow(frame, path), content)
        self._contents[path] = content.getvalue()
        return path

    def find(self, pattern: str) -> list[FileInfo]:
        if pattern not in self._contents and not f"{pattern}/".startswith(self._folders):
            return super().find(pattern)
        below = (path for path in self._contents if f"{path}/".startswith(f"{pattern}/"))
        return sorted(FileInfo(path, len(self._contents[path])) for path in below)

    def open(self, path: str) -> BinaryIO:
        return io.BytesIO(self._contents[path]) if path in self._contents else super().open(path)

    def write(self, path: str, data: bytes | memoryview) -> None:
        if path.startswith(self._folders):
            self._contents[path] = bytes(data)
        else:
            super().write(path, data)
