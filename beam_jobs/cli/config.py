"""The settings file: TOML whose keys are the options' names. A table named for a command holds for that one alone."""

import glob
import os
import posixpath
import tomllib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from beam_jobs.cli.command_line import Asked, alike
from beam_jobs.cli.remote import beam_mistake, files_for
from beam_jobs.cli.values import takes_path
from matching.errors import InputError, Mistakes
from matching.storage.files import FileSystem

_NOT_WITH_FOLDS = ("--pages", "--out", "--keep", "--force")  # `classify --folds` only prints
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


def add_config(asked: Asked, pipelines: Mapping[str, list[str]], mistakes: Mistakes) -> None:
    """Fill in from the settings file what the command line leaves open. `pipelines` has each command's options."""
    assert asked.config is not None
    keys = _read_config(files_for([asked.config], asked.for_beam), asked.config)
    ours = {name for pipeline in pipelines.values() for name in pipeline} - {"--config"}
    own = pipelines[asked.command]
    chosen: dict[str, Key] = {}
    for place, key in enumerate(keys):
        if any((key.table, key.option) == (earlier.table, earlier.option) for earlier in keys[:place]):
            mistakes.add(f"{asked.config}: {key.name} is set twice. Keep one.")
        elif mistake := _key_mistake(key, pipelines, ours):
            mistakes.add(f"{asked.config}: {mistake}")
        elif key.table in (None, asked.command):
            chosen[key.option] = key
    only_prints = "--folds" in own and "--folds" in asked.texts.keys() | chosen.keys()
    typed = {*asked.texts, *(word.partition("=")[0].replace("_", "-") for word in asked.for_beam)}
    for name, key in chosen.items():
        if asked.texts.get(name) == ["none"] and asked.parameters[name].field_info.default in (None, ()):
            del asked.texts[name]
        if name in typed or (only_prints and (name in _NOT_WITH_FOLDS or name not in ours)):
            continue
        if name not in ours:
            asked.for_beam[:0] = _as_beams(key)
        elif name in own and key.texts:
            asked.texts[name] = key.texts
            asked.from_config.add(name)


def _key_mistake(key: Key, pipelines: Mapping[str, list[str]], ours: set[str]) -> str | None:
    if key.table is not None and key.table not in pipelines:
        return f"[{key.table}] is not one of the commands {', '.join(pipelines)}. Move its keys above the first table."
    if key.option in (ours if key.table is None else pipelines[key.table]):
        return None
    if key.option in ours:
        return f"{key.name} is not an option of {key.table}. Move it above the first table."
    mistake = beam_mistake(_as_beams(key))
    if mistake and " is an option of neither " in mistake:
        meant = alike(key.option, sorted(ours))
        fix = f"Did you mean {meant}?" if meant else mistake.partition(". ")[2].replace("'s --", "'s ")
        return f"{key.name} is an option of neither admatch nor Beam. {fix}"
    if mistake and key.value is False:
        return f"{key.name}: a switch of Beam's can only be turned on. Leave it out, or turn on its opposite."
    return mistake


def _as_beams(key: Key) -> list[str]:
    name = "--" + key.option[2:].replace("-", "_")
    return [name] if key.value is True else [f"{name}={text}" for text in key.texts]


def _read_config(files: FileSystem, path: str) -> list[Key]:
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
