"""Fuzzes Apache's and nginx's format strings. The input is a format on its first line, and a log below it."""

from tests.fuzz.harness import LOG, fuzz, with_coverage

with with_coverage():
    from matching.errors import InputError
    from tests.logs.test_formats import AGENT, EXPECTED, OWN_FORMATS
    from tests.logs.test_reading import read

import random
import re

# Each field as nginx and Apache name it, and as they write it.
FIELDS = [
    ("${remote_addr}", "%h", "192.0.2.7"),
    ("[$time_local]", "%t", "[09/Jun/2026:14:30:05 +0200]"),
    ('"$request"', r"\"%r\"", '"GET /tents?size=2 HTTP/1.1"'),
    ("${status}", "%>s", "200"),
    ("${body_bytes_sent}", "%b", "512"),
    ('"$http_referer"', '"%{Referer}i"', '"https://example.com/"'),
    ('"$http_user_agent"', '"%{User-Agent}i"', f'"{AGENT}"'),
    ("${request_time}", "%D", "0.25"),
    ("${remote_user}", "%u", "-"),
]
SEPARATORS = [" ", "\t", "|", " | ", ";", ", ", " - ", " a rather long label=", " é ", "  "]
WORDS = [
    *(name for field in FIELDS for name in field[:2]),
    *("%{", "}t", "${", "$_", "$uri", "$args", "$msec", "$trailer", "log_format x ", "LogFormat ", "escape=json", "'"),
    *(f"%{letter}" for letter in "%aAbBcCdDeEfFGHIjklmMNpqrRsSTuUVwyYzZ+:.#3"),
    *("msec_frac", "begin:", "strftime:", "\\t", "é"),
]


def check(data):
    log_format, _, content = data.partition(b"\n")
    LOG.write_bytes(content)
    try:
        # A command line can hold any byte but NUL.
        requests, rejects, lines = read(
            str(LOG), log_format=log_format.replace(b"\0", b"").decode(errors="surrogateescape")
        )
    except InputError:
        return
    assert lines == len(re.findall(rb"[^\n]*\n|[^\n]+", content.removeprefix(b"\xef\xbb\xbf")))
    assert requests.height + rejects.height <= lines
    if len(data) % 4 == 0:
        check_that_a_written_line_is_read_back(random.Random(data))


def check_that_a_written_line_is_read_back(chance):
    first, *fields = chance.sample(FIELDS, len(FIELDS))
    server = chance.randrange(2)
    log_format, line = first[server], first[2]
    for field in fields:
        separator = chance.choice(SEPARATORS)
        log_format, line = log_format + separator + field[server], line + separator + field[2]
    LOG.write_text(line, "utf-8")
    requests = read(str(LOG), log_format=log_format)[0]
    assert requests.drop("file", "offset").to_dicts() == [EXPECTED], (log_format, line)


if __name__ == "__main__":
    plain = [(" ".join(field[server] for field in FIELDS), " ".join(field[2] for field in FIELDS)) for server in (0, 1)]
    seeds = ["\n".join([log_format, *[line] * 8]).encode() for log_format, line in [*OWN_FORMATS, *plain]]
    fuzz("format_strings", check, seeds, WORDS)
