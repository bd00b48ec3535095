"""The settings file: TOML whose keys are the options' names. A table named for a command holds for that one alone."""

import glob
import os
import posixpath
import tomllib
from collections.abc import Iterator
from typing import Any, NamedTuple

from beam_jobs.cli.values import takes_path
from matching.errors import InputError
from matching.storage.files import FileSystem

_BEAM_PATHS = ("--setup-file", "--requirements-file", "--extra-package", "--extra-packages", "--dataflow-job-file")
_BEAM_JARS = ("--spark-job-server-jar", "--flink-job-server-jar")


class Key(NamedTuple):
    table: str | None
    name: str
    """As the file spells it."""
    value: Any
    texts: list[str]
    """The value as it would be typed on the command line."""

    @property
    def option(self) -> str:
        return "--" + self.name.lstrip("-").replace("_", "-").lower()


def read_config(files: FileSystem, path: str) -> list[Key]:
    """The keys at the top, then those in tables. Paths are made relative to the file."""
    from matching.tables.text_files import open_text

    with files.open(path) as content, open_text(content, path) as text:
        try:
            # As text, so that an id such as 1.10 keeps its last digit.
            document = tomllib.loads(text.read(), parse_float=str)
        except tomllib.TOMLDecodeError as error:
            raise InputError(
                f"{path}: not valid TOML: {error}. Write each option once, as top-k = 3 or gap = '30m', "
                "with text in single quotes."
            ) from None
    folder = posixpath.dirname(path) if "://" in path else os.path.realpath(os.path.dirname(os.path.expanduser(path)))
    return [_placed(key, folder) for key in sorted(_keys(document, None), key=lambda key: key.table is not None)]


def _keys(entries: dict[str, Any], table: str | None) -> Iterator[Key]:
    for name, value in entries.items():
        if isinstance(value, dict):
            yield from _keys(value, f"{table} {name}" if table else name)
        else:
            yield Key(table, name, value, list(map(str, value if isinstance(value, list) else [value])))


def _placed(key: Key, folder: str) -> Key:
    if takes_path(key.option) or key.option in _BEAM_PATHS + _BEAM_JARS:
        return key._replace(texts=[_beside(folder, text) for text in key.texts])
    if key.option == "--embedding":  # a folder, or else a model's name
        return key._replace(
            texts=[path if os.path.isdir(path := _beside(folder, text)) else text for text in key.texts]
        )
    return key


def _beside(folder: str, path: str) -> str:
    if "://" in path or os.path.isabs(path) or path.startswith("~") or not path.strip():
        return path
    if "://" in folder:
        scheme, _, rest = folder.partition("://")
        return f"{scheme}://{posixpath.normpath(f'{rest}/{path}')}"
    literal = os.path.normpath(os.path.join(folder, path))
    if glob.escape(path) == path or os.path.exists(literal):
        return literal
    return os.path.normpath(os.path.join(glob.escape(folder), path))
