"""A Python caller's pandas frames, as the table files that they would be, and a run that it does not save."""

import io
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from matching.errors import InputError
from matching.storage.files import FileInfo, LocalFiles


def as_arrow(frame: pd.DataFrame, source: str) -> pa.Table:
    """A named index counts as columns."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"{source} is of type {type(frame).__name__}: give a pandas or Polars frame.")
    frame = frame.reset_index(drop=not any(frame.index.names) or frame.index.name in frame.columns)
    if frame.columns.has_duplicates:
        raise InputError(f"{source} has two columns {frame.columns[frame.columns.duplicated()][0]!r}. Drop one.")
    # Arrow takes one type in a column, and a spreadsheet's ids are often numbers and text mixed.
    mixed = [
        column
        for column in frame.select_dtypes("object", "string")
        if not frame[column].map(pd.api.types.is_list_like).any()
    ]
    return pa.Table.from_pandas(frame.astype(dict.fromkeys(mixed, "string")).rename(columns=str), preserve_index=False)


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
