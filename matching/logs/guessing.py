"""Guessing the `--log-format` of lines that fit no known format, from what their fields look like.

A guess is only ever offered to the user. It repeats nothing of the lines but separators and the names of keys.
"""

import json
import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from http import HTTPStatus
from typing import Any

from matching.logs.files import open_log
from matching.logs.formats import MESSAGE_KEYS
from matching.storage.files import FileSystem

_LINES, _LONGEST_LINE = 50, 8_000
_WRAPPER = re.compile(r"(?:<\d+>)?(?:\w{3} +\d+ [\d:]{8}|\d{4}-\S+) (?:\S+ \S+:|std\w+ F) |\S+ +\| ")
_IP = r"(?:\d{1,3}(?:\.\d{1,3}){3}|\[?[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*\]?)(?::\d+)?"
_TIME = r"(?:\d\d/\w{3}/\d{4}:|\d{4}-\d\d-\d\d[ T])\d\d:\d\d:\d\d(?:\.\d+)?(?: ?[+-]\d\d:?\d\d|Z)?"
# Each variable goes to the first free column whose values look like this.
_LOOKS = {
    "request": r"[A-Z]{3,9} \S+(?: HTTP/[\d.]+)?",
    "time_iso8601": rf"{_TIME}|1\d{{9}}(?:\.\d+|\d{{3}}|\d{{6}}|\d{{9}})?",
    "remote_addr": rf"{_IP}(?:, ?\S+)*",
    "request_method": "GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS",
    "http_referer": r"https?://\S+",
    "http_user_agent": r"(?!HTTP/|TLS)[A-Za-z][\w.-]*/\d.*",
    "host": r"(?:[a-z0-9-]+\.)+[a-z]{2,}(?::\d+)?",
    "status": "|".join(map(str, [*map(int, HTTPStatus), 444, 499])),
}
_OTHER_TIMES = ("%a %b %d %H:%M:%S %Y", "%d.%m.%Y %H:%M:%S", "%Y/%m/%d %H:%M:%S", "%d-%b-%Y %H:%M:%S")
_NEEDED = {
    "a visitor's address": ("remote_addr",),
    "a time in a usual spelling": ("time_", "strftime"),
    "a request": ("request",),
    "a status": ("status",),
}

Cell = tuple[str, str, str]
"""What stands before a value, the value, and what closes it."""


def format_advice(files: FileSystem, path: str, offset: int) -> str:
    """A sentence about the lines from `offset` on: the option to try, or what they lack."""
    with open_log(files, path) as content:
        content.seek(offset)
        text = content.read(1 << 16).decode(errors="replace")
    lines = [line.strip("\0\ufeff\r ") for line in text.split("\n")[:_LINES] if len(line) < _LONGEST_LINE]
    log_format, missing = guess_format([line for line in lines if line and not line.startswith("#")])
    if missing:
        return f"Its lines seem to lack {' and '.join(missing)}; if they do not, describe them with --log-format."
    return f"Compare this with your server's configuration, and add it: --log-format {shlex.quote(log_format)}"


def guess_format(lines: list[str]) -> tuple[str, list[str]]:
    """The likeliest format, and the needed fields that it lacks."""
    records = [_unwrapped(line) for line in lines]
    rows = [dict(_flattened(record)) if isinstance(record, dict) else _cells(record) for record in records]
    kinds = Counter(len(row) if isinstance(row, list) else 0 for row in rows)
    guesses = [_json_format([row for row in rows if isinstance(row, dict)])] if kinds.pop(0, None) else []
    for width, _ in kinds.most_common(3):
        guesses.append(_text_format([row for row in rows if isinstance(row, list) and len(row) == width]))
    return min(((guess, _missing(guess)) for guess in guesses or [""]), key=lambda guess: len(guess[1]))


def _missing(log_format: str) -> list[str]:
    names = [name for name in re.findall(r"\$\{?(\w+)", log_format) if name != "request_method"]
    return [what for what, starts in _NEEDED.items() if not any(name.startswith(starts) for name in names)]


def _unwrapped(line: str) -> str | dict[str, Any]:
    line = line[wrapper.end() :] if (wrapper := _WRAPPER.match(line)) else line
    with suppress(ValueError, RecursionError):
        if isinstance(record := json.loads(line), dict):
            inner = next((record[key] for key in MESSAGE_KEYS if '"' in str(record.get(key))), None)
            return _unwrapped(inner.strip()) if isinstance(inner, str) else record
    return line


def _flattened(record: dict[str, Any], parent: str = "") -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{parent}{key}.")
        elif value is not None:
            yield parent + key, str(value[0] if isinstance(value, list) and value else value)


def _json_format(rows: list[dict[str, str]]) -> str:
    keys = list(dict.fromkeys(key for row in rows for key in row))[:200]
    names = _variables([[row.get(key, "") for row in rows] for key in keys], in_order=False)
    return json.dumps({key: _spelt(name) for key, name in zip(keys, names, strict=True) if name != "_"})


def _cells(line: str) -> list[Cell]:
    separator = max("\t|;,", key=line.count)
    separator = separator if re.sub(r'"[^"]*"|\([^)]*\)', "", line).count(separator) >= 4 else " "
    bare = rf"{_TIME}|{_IP}(?:, {_IP})+|Mozilla/.*|[^ ]*" if separator == " " else f"[^{separator}]*"
    label = r"\w+=|[a-z_]+:(?!//)" if separator == "\t" else r"\w+="
    cell = rf'(^|[{separator}] *)({label})?(?:"((?:[^"\\]|\\.)*)"|\[([^\]]*)\](?![:\w])|({bare}))'
    cells = []
    for found in re.finditer(cell, line):
        opener, closer = '""' if found[3] is not None else "[]" if found[4] is not None else ("", "")
        value = found[3] or found[4] or found[5] or ""
        if re.fullmatch(r"\d+[),;]", value):
            value, closer = value[:-1], value[-1] + closer
        elif labelled := re.fullmatch(rf"([A-Za-z]+ |\()({_IP})(\)?)", value):
            opener, value, closer = opener + labelled[1], labelled[2], labelled[3] + closer
        cells.append((found[1] + (found[2] or "") + opener, value, closer))
    return cells[:200]


def _text_format(rows: list[list[Cell]]) -> str:
    columns = list(zip(*rows, strict=True))
    names = _variables([[value for _, value, _ in column] for column in columns], in_order=True)
    parts: list[str] = []
    for name, column in zip(names, columns, strict=True):
        (before, closer), _ = Counter((before, closer) for before, _, closer in column).most_common(1)[0]
        if name == "body_bytes_sent" and parts[-1].endswith(")"):
            name = "_"  # the status closed a remark, so what follows is no part of the answer
        parts.append(before.replace("\t", r"\t") + _spelt(name) + closer)
    return "".join(parts)


def _variables(columns: list[list[str]], in_order: bool) -> list[str]:
    """A variable for each column. `in_order` says that neighbours mean something, as they do not in JSON."""
    filled = [[value for value in column if value not in ("", "-")] for column in columns]
    names = ["_"] * len(columns)

    def give(name: str, look: str, order: Callable[[int], int] = int) -> int | None:
        for place in sorted(range(len(names)), key=order):
            fitting = sum(bool(re.fullmatch(look, value)) for value in filled[place])
            if names[place] == "_" and fitting > 0.7 * len(filled[place]):
                names[place] = name
                return place
        return None

    request = give("request", _LOOKS["request"])
    if request is None and (request := give("request_uri", r"/\S*")) is None:
        request = give("request_uri", _LOOKS["http_referer"])
    if give("time_local", rf"(?=.* ){_TIME}") is None and give("time_iso8601", _LOOKS["time_iso8601"]) is None:
        for place, form in _other_times(filled):
            names[place] = f"strftime:{form}"
            break
    addresses = [len({value for value in values if re.fullmatch(_LOOKS["remote_addr"], value)}) for values in filled]
    give("remote_addr", _LOOKS["remote_addr"], lambda place: 2 * addresses[place] <= max(addresses))  # not a proxy's
    for name in ("request_method", "http_referer", "http_user_agent", "host"):
        give(name, _LOOKS[name])
    status = give("status", _LOOKS["status"], lambda place: in_order and place < (request or 0))
    if in_order and status is not None and names[status + 1 : status + 2] == ["_"]:
        is_size = all(map(str.isdigit, filled[status + 1])) and filled[status + 1] != filled[status]
        names[status + 1] = "body_bytes_sent" if is_size else "_"
    if in_order and "http_referer" not in names and "http_user_agent" in names[1:]:
        place = names.index("http_user_agent") - 1
        names[place] = "http_referer" if names[place] == "_" and not filled[place] else names[place]
    return names


def _other_times(columns: list[list[str]]) -> Iterator[tuple[int, str]]:
    for place, values in enumerate(columns):
        for form in _OTHER_TIMES if values else ():
            with suppress(ValueError):
                datetime.strptime(values[0], form)
                yield place, form


def _spelt(name: str) -> str:
    return f"${{{name}}}" if ":" in name else f"${name}"
