"""What the user asked for, from the command line and the settings file, before any of it is judged.

Cyclopts declares the options and converts their values. Its own parser stops at the first mistake, so it is not used.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

from cyclopts import App, Argument

from beam_jobs.cli.config import Key, read_config
from beam_jobs.cli.remote import beam_mistake, files_for
from beam_jobs.cli.values import takes_many
from matching.errors import InputError, Mistakes

_OPTION = re.compile(r"--?[A-Za-z][\w.-]*(=.*)?", re.DOTALL)
_NOT_WITH_FOLDS = ("--pages", "--out", "--keep", "--force")  # `classify --folds` only prints


class Command:
    def __init__(self, name: str, app: App) -> None:
        assert app.default_command is not None
        self.name, self.function, self.parameters = name, app.default_command, app.assemble_argument_collection()
        self.options = [option for option in self.parameters if option.parse and not option.children]
        self.by_name = {name: option for option in self.options for name in option.names}
        self.is_pipeline = "--runner" in self.by_name
        self.takes_beams_options = any(option.field_info.name == "beam_arguments" for option in self.parameters)
        self.takes_positionals = any(option.index is not None for option in self.options)
        self._app = app

    def help_of(self, option: Argument) -> str:
        documented = self._app.assemble_argument_collection(parse_docstring=True)
        return next(twin.parameter.help or "" for twin in documented if twin.name == option.name)


@dataclass
class Asked:
    texts: dict[str, list[str] | None] = field(default_factory=dict)
    """By the option's name. None where the value is missing."""
    for_beam: list[str] = field(default_factory=list)
    config: str | None = None
    from_config: set[str] = field(default_factory=set)


def read_command_line(command: Command, words: Sequence[str], mistakes: Mistakes) -> Asked:
    asked = Asked()
    positional, groups = _grouped(words)
    for typed, *following in groups:
        spelt, equals, attached = typed.partition("=")
        name = spelt.replace("_", "-")
        values = [attached, *following] if equals else following
        if name == "--config" and command.is_pipeline:
            if asked.config or len(values) != 1:
                mistakes.add("--config takes one file.")
            asked.config = next(iter(values), None)
        elif option := command.by_name.get(name):
            if option.is_flag() and not equals:
                values = ["true", *values]
            taken = len(values) if takes_many(option) else 1
            positional += values[taken:]
            asked.texts[option.name] = [*(asked.texts.get(option.name) or ()), *values[:taken]] or None
            if not values:
                mistakes.add(f"{name} needs a value.")
        else:
            group = [typed, *following]
            if command.takes_positionals:  # so an unknown option is taken to have one value
                own_words = 1 if equals else 2
                group, positional = group[:own_words], positional + group[own_words:]
            if (mistake := _unknown_option(command, group)) is None:
                asked.for_beam += group
            else:
                mistakes.add(mistake)
    _place(positional, command.options, asked, mistakes)
    return asked


def add_config(asked: Asked, command: Command, pipelines: Mapping[str, Command], mistakes: Mistakes) -> None:
    """Fill in from the settings file what the command line leaves open. Keys for other commands are spell-checked."""
    assert asked.config is not None
    keys = read_config(files_for([asked.config], asked.for_beam), asked.config)
    ours = {name for pipeline in pipelines.values() for name in pipeline.by_name}
    chosen: dict[str, Key] = {}
    for place, key in enumerate(keys):
        if any((key.table, key.option) == (earlier.table, earlier.option) for earlier in keys[:place]):
            mistakes.add(f"{asked.config}: {key.name} is set twice. Keep one.")
        elif mistake := _key_mistake(key, pipelines, ours):
            mistakes.add(f"{asked.config}: {mistake}")
        elif key.table in (None, command.name):
            chosen[key.option] = key
    only_prints = "--folds" in command.by_name and "--folds" in asked.texts.keys() | chosen.keys()
    typed = {*asked.texts, *(word.partition("=")[0].replace("_", "-") for word in asked.for_beam)}
    for name, key in chosen.items():
        if asked.texts.get(name) == ["none"] and command.by_name[name].field_info.default in (None, ()):
            del asked.texts[name]
        if name in typed or (only_prints and (name in _NOT_WITH_FOLDS or name not in ours)):
            continue
        if name not in ours:
            asked.for_beam[:0] = _as_beams(key)
        elif name in command.by_name and key.texts:
            asked.texts[name] = key.texts
            asked.from_config.add(name)


def _grouped(words: Sequence[str]) -> tuple[list[str], list[list[str]]]:
    """The words that follow no option, and each option with the words that follow it."""
    end = words.index("--") if "--" in words else len(words)
    groups: list[list[str]] = [[]]
    for word in words[:end]:
        if _OPTION.fullmatch(word):
            groups.append([])
        groups[-1].append(word)
    return [*groups[0], *words[end + 1 :]], groups[1:]


def _place(words: list[str], options: Sequence[Argument], asked: Asked, mistakes: Mistakes) -> None:
    for option in options:
        if words and option.index is not None and option.name not in asked.texts:
            taken = len(words) if takes_many(option) else 1
            asked.texts[option.name], words = words[:taken], words[taken:]
    for word in words:
        mistakes.add(f"{word} belongs to no option. See --help.")


def _unknown_option(command: Command, group: list[str]) -> str | None:
    name = group[0].partition("=")[0]
    mistake = beam_mistake(group) if command.takes_beams_options else f"{name} is not an option here. See --help."
    known = [*command.by_name, "--config"] if command.is_pipeline else list(command.by_name)
    if mistake and mistake.startswith(name) and (alike := _alike(name, known)):
        return mistake.replace("See --help.", f"Did you mean --{alike}?")
    return mistake


def _key_mistake(key: Key, pipelines: Mapping[str, Command], ours: set[str]) -> str | None:
    if key.table is not None and key.table not in pipelines:
        return f"[{key.table}] is not one of the commands {', '.join(pipelines)}. Move its keys above the first table."
    if key.option in (ours if key.table is None else pipelines[key.table].by_name):
        return None
    if key.option in ours:
        return f"{key.name} is not an option of {key.table}. Move it above the first table."
    mistake = beam_mistake(_as_beams(key))
    if mistake and " is an option of neither " in mistake:
        alike = _alike(key.option, sorted(ours))
        fix = f"Did you mean {alike}?" if alike else mistake.partition(". ")[2].replace("'s --", "'s ")
        return f"{key.name} is an option of neither admatch nor Beam. {fix}"
    if mistake and key.value is False:
        return f"{key.name}: a switch of Beam's can only be turned on. Leave it out, or turn on its opposite."
    return mistake


def _as_beams(key: Key) -> list[str]:
    name = "--" + key.option[2:].replace("-", "_")
    return [name] if key.value is True else [f"{name}={text}" for text in key.texts]


def _alike(option: str, known: Sequence[str]) -> str | None:
    names = [name.lstrip("-") for name in known]
    return next(iter(get_close_matches(option.lstrip("-").replace("_", "-").lower(), names, 1, 0.7)), None)


def unknown_command(word: str, app: App) -> InputError:
    commands = [name for name in app if not name.startswith("-")]
    alike = None if word.startswith("-") else _alike(word, commands)
    fix = f"Did you mean {alike}?" if alike else f"Start with one of: {', '.join(commands)}."
    return InputError(f"{word} is not a command. {fix}")
