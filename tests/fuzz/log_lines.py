"""Fuzzes the lines of every built-in log format. The input is a log file."""

from tests.fuzz.harness import LOG, atheris, fuzz, with_coverage

with with_coverage():
    from matching.errors import InputError
    from matching.logs.files import find_logs
    from matching.logs.guessing import format_advice
    from matching.logs.page_views import PageViewRules, select_page_views
    from matching.logs.requests import count_lines
    from matching.logs.sample import reader_for
    from matching.logs.settings import LogSettings, ViewSettings
    from matching.storage.counts import Counts
    from matching.storage.files import LOCAL
    from tests.logs.test_formats import COMBINED, LINES
    from tests.logs.test_reading import read

import json
import re
from contextlib import suppress
from datetime import datetime

PLAIN_COMBINED = re.compile(
    rb"(?P<client>[\w.]+) - - \[(?P<time>\d\d/[A-Z][a-z]{2}/20\d\d:\d\d:\d\d:\d\d [+-][01]\d[0-5]\d)\] "
    rb'"(?P<method>[A-Z]{3,9}) (?P<path>/[!#->@-\[\]-~]*)(\?(?P<query>[\w=&%]{2,}))? HTTP/\d\.\d" '
    rb'(?P<status>\d{3}) (?P<bytes>\d{1,15}) "(?P<referrer>[ !#-\[\]-~]{2,})" "(?P<user_agent>[ !#-\[\]-~]{2,})"'
)
WORDS = [
    *'"\\[]{}:,-?#% \t\r\0',
    '\\"',
    "\\x",
    "\\u",
    "\\ud83d",
    "null",
    "#Fields: ",
    "://",
    "HTTP/1.1",
    "é",
    ".5",
    "Z",
]


def check(content):
    LOG.write_bytes(content)
    try:
        (file,) = find_logs(LOCAL, [str(LOG)]).files
        requests, rejects, lines = read(str(LOG))
    except InputError:
        return
    assert lines == len(re.findall(rb"[^\n]*\n|[^\n]+", content.removeprefix(b"\xef\xbb\xbf")))
    check_against_plain_parsers(content, requests)
    if len(content) % 2:
        check_page_views(lines, requests.height, rejects.height)
    elif not file.archived and len(content) > 8:
        # Each half has its own batch, so no line's values may depend on its neighbours.
        halves = read(str(LOG), len(content) // 2, has_directives=True, apart=True)
        assert halves[0].equals(requests)
        assert halves[1].equals(rejects)


def check_page_views(lines, requests, rejected):
    settings = LogSettings((str(LOG),))
    try:
        format_advice(LOCAL, str(LOG), 0)
        reader = reader_for(LOCAL, find_logs(LOCAL, settings.logs), settings, None)
    except InputError:
        return
    rules = PageViewRules(reader, ViewSettings(), ("example.com",), with_referrers=True)
    step_counts, views = [], 0
    for batch in reader.batches(find_logs(LOCAL, settings.logs).pieces(1 << 30)[0], rules.decoders()):
        selection = select_page_views(batch)
        step_counts += count_lines(batch), selection.counts
        views += selection.views.count
    counts = Counts.merge(step_counts).as_json()["counts"]
    assert lines == requests + rejected + counts["skipped"]
    assert requests == views + sum(counts.get("dropped", {}).values())


@atheris.instrument_func
def check_against_plain_parsers(content, requests):
    found = {request["offset"]: request for request in requests.to_dicts()}
    for line in re.finditer(rb"[^\n]+", content):
        if b"#Fields:" in line[0]:
            break
        request = found.get(line.start())
        if expected := by_regex(line[0]):
            assert request and expected.items() <= request.items(), line[0]  # noqa: PT018
        elif request and (agent := agent_by_json(line[0])):
            assert request["user_agent"] == agent, line[0]


def by_regex(line):
    if fields := PLAIN_COMBINED.fullmatch(line):
        texts = {name: text and text.decode() for name, text in fields.groupdict().items()}
        with suppress(ValueError):
            time = datetime.strptime(texts["time"], "%d/%b/%Y:%H:%M:%S %z")
            return texts | {"time": time, "status": int(texts["status"]), "bytes": int(texts["bytes"])}
    return None


def agent_by_json(line):
    with suppress(ValueError, AttributeError, KeyError, TypeError):
        agent = json.loads(line)["http_user_agent"]
        if line.count(b"gent") == 1 and b'"http_user_agent": "' in line and agent != "-":
            return agent.encode().decode()
    return None


if __name__ == "__main__":
    samples = [line.lstrip("\0\ufeff") for line, _ in LINES.values()]
    objects = [line for line in samples if line.startswith("{")]
    w3c = [line + ("\n" + line.splitlines()[-1]) * 20 for line in samples if line.startswith("#")]
    texts = [line for line in samples if not line.startswith(("{", "#"))]
    seeds = ["\n".join(texts), "\n".join([COMBINED] * 60), "\n".join(objects), *w3c]
    fuzz("log_lines", check, [seed.encode() for seed in seeds], WORDS)
