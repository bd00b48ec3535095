"""From a format's description to the grammar that the scanner follows."""

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from typing import Any, NamedTuple

from matching.errors import InputError
from matching.logs import formats
from matching.logs.formats import JSON_FORMATS, OPTIONAL, SHAPES, TEXT_FORMATS, VARIABLES, Slot
from matching.logs.settings import LONGEST_FORMAT, LogSettings
from matching.logs.times import check_time_format

_VARIABLE = re.compile(r"\$(?:\{([^}]*)\}|(\w+))")
_STRFTIME = "strftime:"
_NEEDED = {
    "the visitor's address": {Slot.CLIENT, Slot.FORWARDED},
    "the time": {Slot.TIME},
    "the request": {Slot.REQUEST, Slot.URI, Slot.PATH},
    "the status": {Slot.STATUS},
}
KNOWN_FORMATS = tuple(dict.fromkeys([*TEXT_FORMATS, *JSON_FORMATS, *formats.JSON_WITH_USUAL_KEYS, *formats.W3C_NAMES]))
# Apache's LogFormat directives, as nginx variables. See httpd.apache.org/docs/2.4/mod/mod_log_config.html.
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

Names = dict[Slot, list[str]]


class Dialect(Enum):
    """How a server writes the characters that would break its line, and by which clock."""

    BACKSLASH = "Apache, nginx and JSON"
    W3C = "a space in the agent is a plus, and times are in UTC"
    W3C_LOCAL = "the same, with times by the server's clock"
    CLOUDFRONT = "one more layer of percent-encoding, and times are in UTC"


class LogField(NamedTuple):
    before: str
    """The text that comes before it."""
    name: str
    slot: Slot | None = None
    optional: bool = False
    maybe_quoted: bool = False
    """A template marks it as `${name?}`."""


class Layout(NamedTuple):
    fields: tuple[LogField, ...]
    after: str = ""
    is_whole: bool = False
    """Whether nothing may follow."""


@dataclass(frozen=True)
class Grammar:
    """All that a line may be."""

    layouts: tuple[Layout, ...] = ()
    json_keys: tuple[tuple[str, Slot], ...] = ()
    dialect: Dialect = Dialect.BACKSLASH
    time_format: str | None = None
    is_own: bool = False
    """Whether the user described the lines."""


def grammar_for(settings: LogSettings, cookie: str | None = None, visitor_first: bool = False) -> Grammar:
    """The grammar of `--log-format`, or else of every known format.

    `cookie` is the one that names a user. `visitor_first` says how to read a line that starts with two addresses.
    """
    wanted = (settings.log_format or "").strip()
    names = [wanted.lower()] if wanted else KNOWN_FORMATS
    variables = _variables(settings, cookie)
    if names[0] not in KNOWN_FORMATS:
        return _own_grammar(wanted, variables, _keys(["json"], settings, cookie))
    templates = dict.fromkeys(template for name in names for template in TEXT_FORMATS.get(name, ()))
    replaced = {formats.TWO_ADDRESSES: formats.VISITOR_THEN_PROXY} if visitor_first else {}
    layouts = tuple(_built_in(replaced.get(template, template)) for template in templates)
    return Grammar(layouts + _surroundings(), _keys(names, settings, cookie))


@lru_cache(64)  # logs that were joined into one file repeat the line
def w3c_grammar(directive: str, settings: LogSettings, path: str) -> Grammar:
    """The grammar of the lines below a `#Fields:` line."""
    names = directive.lower().split()[1:]
    if len(directive) > LONGEST_FORMAT:
        raise InputError(f"{path}: a #Fields line is over {LONGEST_FORMAT:,} characters long. Leave the file out.")
    known = {slot: [name.lower() for name in named] for slot, named in _spelt(formats.W3C_FIELDS, settings).items()}
    layouts = []
    for separator in "\t ":
        fields = (LogField(separator if column else "", name, maybe_quoted=True) for column, name in enumerate(names))
        layouts.append(_with_slots(Layout(tuple(fields), is_whole=True), known))
    needed = _NEEDED if "timestamp(ms)" in names else {**_NEEDED, "the date": {Slot.DATE}}
    _check_complete(
        layouts[0], needed, f"{path}: its list of fields", "Turn that field on in the server's log settings."
    )
    dialect = Dialect.W3C if "time" in names or "time-local" not in names else Dialect.W3C_LOCAL
    # SHOUTcast, which alone has c-status, encodes as CloudFront does.
    is_encoded = any(name.startswith(("x-edge-", "x-host-header", "c-status")) for name in names)
    return Grammar(tuple(layouts), dialect=Dialect.CLOUDFRONT if is_encoded else dialect)


@lru_cache
def _built_in(template: str) -> Layout:
    slots = {name: slot for slot, names in VARIABLES.items() for name in names}
    slots |= {"trailer": Slot.TRAILER, "message": Slot.MESSAGE}
    layout = _parsed(template)
    fields = (field._replace(slot=SHAPES.get(field.name, [slots.get(field.name)])[0]) for field in layout.fields)
    return layout._replace(fields=tuple(fields))


def _surroundings() -> tuple[Layout, ...]:
    return tuple(map(_built_in, formats.SERVER_MESSAGES + formats.WRAPPERS))


def _variables(settings: LogSettings, cookie: str | None) -> Names:
    own_cookie = [f"cookie_{cookie.lower().replace('-', '_')}"] if cookie else []
    variables = {**VARIABLES, Slot.COOKIE: own_cookie + VARIABLES[Slot.COOKIE], Slot.TRAILER: ["trailer"]}
    return _spelt(variables, settings)


def _keys(names: Sequence[str], settings: LogSettings, cookie: str | None) -> tuple[tuple[str, Slot], ...]:
    """The keys of these formats, the most trusted first."""
    tables = [JSON_FORMATS[name] for name in names if name in JSON_FORMATS]
    if set(names) & set(formats.JSON_WITH_USUAL_KEYS):
        variables = _spelt(VARIABLES, settings)
        usual = {slot: variables.get(slot, []) + formats.USUAL_KEYS.get(slot, "").split() for slot in Slot}
        spelt = {slot: [spelling for key in keys for spelling in _spellings(key)] for slot, keys in usual.items()}
        # A vendor's own keys go first. Those that are usual too, such as `time`, keep their usual rank.
        tables = [
            {slot: [key for key in keys if key not in spelt[slot]] for slot, keys in own.items()} for own in tables
        ]
        tables.append(spelt)
    tables.append({Slot.MESSAGE: formats.MESSAGE_KEYS})
    if cookie:
        tables.insert(0, {Slot.COOKIE: [f"cookie_{cookie}", f"Cookies.{cookie}"]})
    pairs = ((key, slot) for table in tables for slot, keys in _spelt(table, settings).items() for key in keys)
    return tuple(dict.fromkeys(pairs))


def _spellings(key: str) -> Iterator[str]:
    camel = re.sub("_(.)", lambda letter: letter[1].upper(), key)
    for spelling in (key, camel, camel[0].upper() + camel[1:], camel.lower(), key.replace("_", "-")):
        yield from (spelling, re.sub("(Ip|Uri|Url)$", lambda word: word[0].upper(), spelling))
    yield key.replace("_", "-").title()


def _spelt(names: Names, settings: LogSettings) -> Names:
    """Fills in the forwarding headers in each server's spelling."""
    named = (settings.forwarded_for or "").lower().lstrip("$").removeprefix("http_").replace("_", "-")
    forwarded = (
        name.format(header=lower.title(), lower=lower, variable=lower.replace("-", "_"))
        for lower in ([named] if named not in ("", "none") else formats.FORWARDING_HEADERS)
        for name in names.get(Slot.FORWARDED, ())
    )
    return {**names, Slot.FORWARDED: list(dict.fromkeys(forwarded))}


def _own_grammar(text: str, variables: Names, usual_keys: tuple[tuple[str, Slot], ...]) -> Grammar:
    if "$" not in text and not _is_apache_format(text):
        raise InputError(
            f"--log-format {text}: give one of {', '.join(KNOWN_FORMATS)}, or your server's format string."
        )
    text = _without_directive(text)
    template = _apache_template(text) if _is_apache_format(text) else text.replace(r"\t", "\t")
    if keyed := _json_template(template):
        layout = _with_slots(keyed, variables)
        own_keys = tuple((field.before, field.slot) for field in layout.fields if field.slot is not None)
        taken = {field.before for field in layout.fields}
        layouts, keys = _surroundings(), own_keys + tuple(pair for pair in usual_keys if pair[0] not in taken)
    else:
        layout = _with_slots(_joined(_parsed(template)), variables)
        _check_complete(layout, _NEEDED, "--log-format", "Give the whole format, as the server's configuration has it.")
        layouts, keys = (layout, *_surroundings()), tuple(pair for pair in usual_keys if pair[1] == Slot.MESSAGE)
    time = next((field.name for field in layout.fields if field.slot == Slot.TIME), "")
    time_format = time.removeprefix(_STRFTIME) if time.startswith(_STRFTIME) else None
    if time_format is not None:
        check_time_format(time_format)
    return Grammar(layouts, keys, time_format=time_format, is_own=True)


def _json_template(template: str) -> Layout | None:
    """The variables of a JSON object, each with its dotted key as `before`. None unless each key holds one field."""

    def fields(value: Any, key: str) -> Iterator[LogField]:
        if isinstance(value, dict):
            yield from (field for name, inner in value.items() for field in fields(inner, f"{key}.{name}"))
        elif isinstance(value, str):
            yield from (field._replace(before=key[1:]) for field in _joined(_parsed(value)).fields)

    quoted = re.sub(r'("(?:[^"\\]|\\.)*")|(?:\$\{[^}]*\}|\$\w+)+', lambda part: part[1] or f'"{part[0]}"', template)
    with suppress(ValueError, RecursionError):
        found = tuple(fields(json.loads(quoted), "")) if template.startswith("{") else ()
        used = [field.before for field in found if any(field.name in names for names in VARIABLES.values())]
        if found and len(used) == len(set(used)):
            return Layout(found)
    return None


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
        fields.append(LogField(before.replace(OPTIONAL, ""), name.rstrip("?"), None, optional, name.endswith("?")))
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


def _with_slots(layout: Layout, names: Names) -> Layout:
    """Gives each slot to the field with its most trusted name."""
    present = ["time" if field.name.startswith(_STRFTIME) else field.name for field in layout.fields]
    slots = {}
    for slot, trusted in names.items():
        if name := next((name for name in trusted if name in present), None):
            slots[present.index(name)] = slot
    return layout._replace(fields=tuple(field._replace(slot=slots.get(i)) for i, field in enumerate(layout.fields)))


def _check_complete(layout: Layout, needed: dict[str, set[Slot]], subject: str, fix: str) -> None:
    slots = {field.slot for field in layout.fields}
    if missing := [what for what, any_of in needed.items() if not any_of & slots]:
        raise InputError(f"{subject} lacks {' and '.join(missing)}. {fix}")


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
