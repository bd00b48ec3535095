"""From what was asked to a command's arguments, with every mistake in them reported at once."""

import inspect
import os
import re
from collections.abc import Callable
from functools import partial
from typing import Any, get_args, get_type_hints

from cyclopts import App, Argument

from beam_jobs.cli.command_line import Asked, options_of
from beam_jobs.cli.config import add_config
from beam_jobs.cli.values import takes_path, value_of
from matching.errors import InputError, Mistakes
from matching.storage.files import LOCAL

# Options that other commands can do without, so that their declaration cannot require them.
_ALSO_NEEDED = {"match": ("--pages",), "classify": ("--pages", "--out")}


def bind(app: App, asked: Asked) -> Callable[[], Any]:
    """The command, ready to call."""
    command = app.parse_commands(asked.command)[1][-1]
    function, is_pipeline = command.default_command, "--config" in asked.parameters
    assert function is not None
    with Mistakes() as mistakes:
        if asked.config is not None:
            add_config(asked, _options_of_pipelines(app), mistakes)
        builder = _Builder(asked, mistakes)
        parameters = [parameter for parameter in asked.parameters if not parameter.keys and parameter.parse]
        arguments = {name: value for parameter in parameters for name, value in builder.build(parameter).items()}
        also_needed = () if "--folds" in asked.texts else _ALSO_NEEDED.get(asked.command, ())
        for name in [*builder.missing, *(name for name in also_needed if name not in asked.texts)]:
            documented = command.assemble_argument_collection(parse_docstring=True)
            option = next(option for option in documented if option.name == name)
            name = name if option.index is None else name.lstrip("-").upper()
            mistakes.add(f"{name} is missing. {option.parameter.help or ''}".strip())
        if builder.missing and is_pipeline and asked.config is None and os.path.isfile("admatch.toml"):
            mistakes.add("To use the settings in this folder, add --config admatch.toml.")
        if mistakes and is_pipeline:
            _check_inputs(function, asked, arguments, mistakes)
    signature = inspect.signature(function)
    if "beam_arguments" in signature.parameters:
        arguments["beam_arguments"] = asked.for_beam
    elif asked.for_beam:
        raise InputError(f"{asked.for_beam[0]} is not an option here. See --help.")
    bound = inspect.BoundArguments(signature, arguments)
    return partial(function, *bound.args, **bound.kwargs)


def _options_of_pipelines(app: App) -> dict[str, list[str]]:
    """The commands that a settings file may serve."""
    commands = (name for name in app if app[name].default_command and not name.startswith("-"))
    options = {name: options_of(app[name].assemble_argument_collection()) for name in commands}
    return {name: own for name, own in options.items() if "--config" in own}


class _Builder:
    """Leaves out each value that is wrong, so that the rest can still be checked."""

    def __init__(self, asked: Asked, mistakes: Mistakes) -> None:
        self._asked, self._mistakes = asked, mistakes
        self.missing: list[str] = []

    def build(self, parameter: Argument) -> dict[str, Any]:
        """{name: value} of an option or of a step's settings; empty if it is not given, or cannot be made."""
        name, needed = parameter.field_info.name, parameter.field_info.required
        if parameter.children:
            given = any(child.name in self._asked.texts for child in parameter.children)
            return self._settings(parameter) if given or needed else {}
        if needed and parameter.name not in self._asked.texts:
            self.missing.append(parameter.name)
        if (texts := self._asked.texts.get(parameter.name)) is None:
            return {}
        try:
            return {name: value_of(parameter, texts)}
        except InputError as mistake:
            self._report(mistake)
            return {}

    def _settings(self, parameter: Argument) -> dict[str, Any]:
        """A dataclass stops at its first bad value, and names the option. So it is tried again without that one."""
        kind = next(iter(get_args(parameter.hint)), parameter.hint)
        values = {name: value for child in parameter.children for name, value in self.build(child).items()}
        while all(child.field_info.name in values for child in parameter.children if child.field_info.required):
            try:
                return {parameter.field_info.name: kind(**values)}
            except InputError as mistake:
                blamed = {option[2:].replace("-", "_") for option in self._report(mistake)} & values.keys()
                if not blamed:
                    break
                values = {name: value for name, value in values.items() if name not in blamed}
        return {}

    def _report(self, mistake: InputError) -> set[str]:
        """Gives the options that the message names."""
        named: set[str] = set()
        for line in str(mistake).splitlines():
            options = set(re.findall(r"--[a-z][a-z-]*", line))
            self._mistakes.add(f"{self._asked.config}: {line}" if options & self._asked.from_config else line)
            named |= options
        return named


def _check_inputs(function: Callable[..., Any], asked: Asked, arguments: dict[str, Any], mistakes: Mistakes) -> None:
    """Run each of the commands' loaders for which there are settings, as the command itself would have.

    Remote files are left alone: the mistake may be in the option that says which server holds them.
    """
    paths = [
        text
        for name, texts in asked.texts.items()
        if takes_path(name) and name not in ("--out", "--config")
        for text in texts
    ]
    if not paths or any("://" in path for path in paths):
        return
    from beam_jobs.pipelines.logs import load_session_inputs
    from matching.logs.files import find_logs
    from matching.steps.inputs import load_ads, load_pages

    defaults = {name: parameter.default for name, parameter in inspect.signature(function).parameters.items()}
    by_type = {type(value): value for value in [None, *(defaults | arguments).values()]}
    for load in (load_session_inputs, load_pages, load_ads):
        if settings := _settings_for(load, by_type):
            mistakes.attempt(load, LOCAL, *settings)
    if logs := asked.texts.get("--logs"):
        mistakes.attempt(find_logs, LOCAL, logs)


def _settings_for(load: Callable[..., Any], by_type: dict[type, Any]) -> list[Any] | None:
    """The arguments of a loader after its file system, found by their types. None if one of them is lacking."""
    settings = []
    for name, hint in get_type_hints(load).items():
        if name not in ("files", "return"):
            at_hand = [by_type[kind] for kind in get_args(hint) or [hint] if kind in by_type]
            if not at_hand:
                return None
            settings.append(at_hand[0])
    return settings
