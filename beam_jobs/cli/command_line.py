"""What the user asked for. Cyclopts splits the command line; the values are judged later, all together."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import NoReturn

from cyclopts import App, ArgumentCollection, CycloptsError, UnknownOptionError

from beam_jobs.cli.remote import beam_mistake
from matching.errors import InputError


@dataclass
class Asked:
    command: str
    parameters: ArgumentCollection
    texts: dict[str, list[str]]
    """By the option's name."""
    for_beam: list[str]
    from_config: set[str] = field(default_factory=set)

    @property
    def config(self) -> str | None:
        return self.texts.get("--config", [None])[0]


class _Split(CycloptsError):
    """Ends Cyclopts' parsing before it converts the values, since that would stop at the first bad one."""

    parameters: ArgumentCollection


def stop_before_converting(_app: App, _commands: tuple[str, ...], parameters: ArgumentCollection) -> NoReturn:
    """Cyclopts calls this, as a source of settings, once it has given each option its words."""
    split = _Split()
    split.parameters = parameters
    raise split


def read_command_line(app: App, words: Sequence[str]) -> Asked | None:
    """None if the words only ask for help or the version, which is then printed."""
    try:
        show, arguments, *_ = app.parse_known_args(words)
    except _Split as split:
        given = (option for option in split.parameters if option.tokens)
        texts = {
            option.name: [str(token.implicit_value) if option.is_flag() else token.value for token in option.tokens]
            for option in given
        }
        asked = Asked(" ".join(split.command_chain or ()), split.parameters, texts, split.unused_tokens or [])
        _check_unknown(asked)
        return asked
    except CycloptsError as error:
        error.verbose = False
        place = " Beam's options go last." if isinstance(error, UnknownOptionError) else ""
        raise InputError(" ".join(str(error).split()) + place) from None
    show(*arguments.args, **arguments.kwargs)
    return None


def options_of(parameters: ArgumentCollection) -> list[str]:
    return [
        name for option in parameters if option.parse and not option.children for name in option.parameter.name or ()
    ]


def alike(option: str, known: Iterable[str]) -> str | None:
    """The known name that a misspelt option is closest to, without its dashes."""
    names = [name.lstrip("-") for name in known]
    return next(iter(get_close_matches(option.lstrip("-").replace("_", "-").lower(), names, 1, 0.7)), None)


def _check_unknown(asked: Asked) -> None:
    """The words that no option took must be Beam's."""
    if any(word.partition("=")[0] == "--config" for word in asked.for_beam):
        raise InputError(f"`admatch {asked.command}` reads no settings file. Leave out --config, and type its options.")
    if asked.for_beam and (mistake := beam_mistake(asked.for_beam)):
        if mistake.startswith("-") and (meant := alike(mistake.split()[0], options_of(asked.parameters))):
            mistake = mistake.replace("See --help.", f"Did you mean --{meant}?")
        raise InputError(mistake)
