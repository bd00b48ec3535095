"""From a format's description to the layout that the scanner follows."""

import re
import shlex
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

from matching.errors import InputError
from matching.logs.formats import JSON_FORMATS, OPTIONAL, TEXT_FORMATS, VARIABLES, W3C_FIELDS, W3C_NAMES, Slot
from matching.logs.settings import LONGEST_FORMAT, LogSettings
from matching.logs.times import check_time_format

_VARIABLE = re.compile(r"\$(?:\{([^}]*)\}|(\w+))")
_STRFTIME = "strftime:"
_FORWARDING = ["http_x_forwarded_for", "proxy_add_x_forwarded_for", "http_x_real_ip", "http_cf_connecting_ip"]
_NEEDED = {
    "the visitor's address": {Slot.CLIENT},
    "the time": {Slot.TIME},
    "the request": {Slot.REQUEST, Slot.URI, Slot.PATH},
    "the status": {Slot.STATUS},
}


class Escaping(Enum):
    """How a server writes the characters that would break its line."""

    BACKSLASH = "Apache, nginx and JSON"
    PLUS = "IIS: a space in the agent is a plus"
    PERCENT = "CloudFront: one more layer of percent-encoding"


class LogField(NamedTuple):
    before: str
    """The text that comes before it."""
    name: str
    slot: Slot | None = None
    optional: bool = False


class Layout(NamedTuple):
    fields: tuple[LogField, ...]
    after: str = ""


@dataclass(frozen=True)
class Grammar:
    """All that a line may be."""

    layouts: tuple[Layout, ...] = ()
    json_keys: tuple[tuple[str, Slot], ...] = ()
    escaping: Escaping = Escaping.BACKSLASH
    time_format: str | None = None


def grammar_for(settings: LogSettings, cookie: str | None = None) -> Grammar:
    """The grammar of `--log-format`, or else of every known format. `cookie` is the one that names a user."""
    wanted = (settings.log_format or "").strip()
    known = [*TEXT_FORMATS, *JSON_FORMATS, *W3C_NAMES]
    variables = _variables(settings, cookie)
    if wanted and wanted.lower() not in known:
        if "$" not in wanted and not _is_apache_format(wanted):
            raise InputError(f"--log-format {wanted}: give one of {', '.join(known)}, or your server's format string.")
        return _own_grammar(wanted, variables)
    names = [wanted.lower()] if wanted else known
    templates = dict.fromkeys(template for name in names for template in TEXT_FORMATS.get(name, ()))
    keys = {slot: [key for name in names for key in JSON_FORMATS.get(name, {}).get(slot, ())] for slot in Slot}
    keys[Slot.COOKIE] += [f"cookie_{cookie}", f"Cookies.{cookie}"] if cookie and keys[Slot.STATUS] else []
    return Grammar(
        layouts=tuple(_with_slots(_parsed(template), variables) for template in templates),
        json_keys=tuple((key, slot) for slot, named in _spelt(keys, settings).items() for key in named),
    )


@lru_cache(64)  # logs that were joined into one file repeat the line
def w3c_grammar(directive: str, settings: LogSettings, path: str) -> Grammar:
    """The grammar of the lines below a `#Fields:` line."""
    names = directive.lower().split()[1:]
    if len(directive) > LONGEST_FORMAT:
        raise InputError(f"{path}: a #Fields line is over {LONGEST_FORMAT:,} characters long. Leave the file out.")
    layouts = []
    for separator in "\t ":
        fields = tuple(LogField(separator if column else "", name) for column, name in enumerate(names))
        layouts.append(_with_slots(Layout(fields), _spelt(W3C_FIELDS, settings)))
    _check_complete(layouts[0], f"{path}: its #Fields line", "Turn that field on in the server's log settings.")
    cloudfront = any(name.startswith("x-edge-") for name in names)
    return Grammar(tuple(layouts), escaping=Escaping.PERCENT if cloudfront else Escaping.PLUS)


def _variables(settings: LogSettings, cookie: str | None) -> dict[Slot, list[str]]:
    own_cookie = [f"cookie_{cookie.lower().replace('-', '_')}"] if cookie else []
    variables = {
        **VARIABLES,
        Slot.CLIENT: VARIABLES[Slot.CLIENT] + _FORWARDING,
        Slot.COOKIE: own_cookie + VARIABLES[Slot.COOKIE],
        Slot.FORWARDED: JSON_FORMATS["nginx-json"][Slot.FORWARDED],
    }
    return _spelt(variables, settings)


def _spelt(names: dict[Slot, list[str]], settings: LogSettings) -> dict[Slot, list[str]]:
    """Fills in the forwarded-for header in each server's spelling."""
    lower = (settings.forwarded_for or "").lower().lstrip("$").removeprefix("http_").replace("_", "-")
    spellings = {"header": lower.title(), "lower": lower, "variable": lower.replace("-", "_")}
    forwarded = [name.format(**spellings) for name in names.get(Slot.FORWARDED, ())] if lower else []
    return {**names, Slot.FORWARDED: forwarded}


def _own_grammar(text: str, variables: dict[Slot, list[str]]) -> Grammar:
    text = _without_directive(text)
    layout = _parsed(_apache_template(text) if _is_apache_format(text) else text.replace(r"\t", "\t"))
    layout = _with_slots(_joined(layout), variables)
    _check_complete(layout, "--log-format", "Give the whole format, as the server's configuration has it.")
    time = next(field.name for field in layout.fields if field.slot == Slot.TIME)
    if not time.startswith(_STRFTIME):
        return Grammar((layout,))
    time_format = time.removeprefix(_STRFTIME)
    check_time_format(time_format)
    return Grammar((layout,), time_format=time_format)


def _without_directive(text: str) -> str:
    """The format alone, if the user pasted the whole line of the server's configuration."""
    if not re.match(r"(?i)log_?format\s|'", text):
        return text
    try:
        words = shlex.split(text.rstrip("; \n"))
    except ValueError:
        raise InputError("--log-format: a quotation mark is not closed.") from None
    if words[0].lower() == "logformat":
        return "".join(words[1:2])
    return "".join(word for word in words[2 if words[0] == "log_format" else 0 :] if not word.startswith("escape="))


def _parsed(template: str) -> Layout:
    fields, end, optional = [], 0, False
    for variable in _VARIABLE.finditer(template):
        before, end = template[end : variable.start()], variable.end()
        optional |= OPTIONAL in before
        name = variable[2] or variable[1]
        name = name if name.startswith(_STRFTIME) else name.lower()
        fields.append(LogField(before.replace(OPTIONAL, ""), name, optional=optional))
    return Layout(tuple(fields), template[end:])


def _joined(layout: Layout) -> Layout:
    """Makes one field of a time written in parts, and of a path with its query."""
    fields: list[LogField] = []
    for field in layout.fields:
        last = fields[-1].name if fields else None
        if last and last.startswith(_STRFTIME) and field.name.startswith(_STRFTIME):
            name = last + field.before + field.name.removeprefix(_STRFTIME)
        elif last is None or field.before:
            fields.append(field)
            continue
        elif last in ("uri", "request_uri") and field.name in ("is_args", "args", "query_string"):
            name = "request_uri"
        elif not any(name in names for names in VARIABLES.values() for name in (last, field.name)):
            name = "_"
        else:
            raise InputError(f"--log-format: nothing separates {last} from {field.name}, so they cannot be told apart.")
        fields[-1] = fields[-1]._replace(name=name)
    return layout._replace(fields=tuple(fields))


def _with_slots(layout: Layout, names: dict[Slot, list[str]]) -> Layout:
    """Gives each slot to the field with its most trusted name."""
    present = ["time" if field.name.startswith(_STRFTIME) else field.name for field in layout.fields]
    slots = {}
    for slot in reversed(Slot):  # so that a forwarded address can also stand in for a missing client
        if name := next((name for name in names.get(slot, ()) if name in present), None):
            slots[present.index(name)] = slot
    return layout._replace(fields=tuple(field._replace(slot=slots.get(i)) for i, field in enumerate(layout.fields)))


def _check_complete(layout: Layout, subject: str, fix: str) -> None:
    slots = {field.slot for field in layout.fields}
    needed = _NEEDED if Slot.REQUEST in slots else {**_NEEDED, "the method": {Slot.METHOD}}
    if missing := [what for what, any_of in needed.items() if not any_of & slots]:
        raise InputError(f"{subject} lacks {' and '.join(missing)}. {fix}")


_DIRECTIVE = re.compile(r"%[!\d,<>]*(?:\{([^}]*)\})?[<>]?(\^t[io]|[A-Za-z%])")
_APACHE_VARIABLES = {
    "a": "remote_addr",
    "h": "remote_addr",
    "u": "remote_user",
    "r": "request",
    "m": "request_method",
    "U": "uri",
    "q": "args",
    "s": "status",
    "b": "body_bytes_sent",
    "B": "body_bytes_sent",
    "O": "bytes_sent",
    "v": "server_name",
    "V": "host",
}
_APACHE_PREFIXES = {"i": "http_", "o": "sent_http_", "C": "cookie_"}
# Polars' spelling of the parts of a time that Apache has its own words for.
_TIME_PARTS = {"msec_frac": "%3f", "usec_frac": "%6f"}
_EPOCHS = ("sec", "msec", "usec")


def _is_apache_format(text: str) -> bool:
    return "$" not in text and bool(_DIRECTIVE.search(text))


def _apache_template(log_format: str) -> str:
    """A time with its own strftime format becomes `${strftime:FORMAT}`."""
    return _DIRECTIVE.sub(_apache_variable, log_format.replace(r"\"", '"').replace(r"\t", "\t"))


def _apache_variable(directive: re.Match[str]) -> str:
    argument, letter = directive.groups()
    if letter == "%":
        return "%"
    if letter == "t":
        argument = re.sub(r"^(begin|end):?", "", argument or "")
        if argument in _EPOCHS:
            return "${msec}"
        return f"${{strftime:{_TIME_PARTS.get(argument, argument)}}}" if argument else "[${time_local}]"
    if letter in _APACHE_PREFIXES and argument:
        return f"${{{_APACHE_PREFIXES[letter]}{argument.lower().replace('-', '_')}}}"
    return f"${{{_APACHE_VARIABLES.get(letter, '_')}}}"
