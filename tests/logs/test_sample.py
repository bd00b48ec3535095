"""What only many lines together can show: whose an address is, and whether a field is in its place."""

import json
import re
import shlex

import pytest

from matching.errors import InputError

TIME, REQUEST = "[09/Jun/2026:14:30:05 +0200]", '"GET /tents HTTP/1.1"'
VISITORS = [f"192.0.2.{n // 3}" for n in range(60)]
AGENTS = [f"Mozilla/5.0 (X11; Linux) Firefox/{n // 3}.0" for n in range(60)]


@pytest.fixture
def parse(requests_in):
    """Reads 60 lines of 20 visitors. In the template, <edge> differs on every line, and <server> takes three values."""

    def run(template, log_format=None):
        lines = []
        for n, (visitor, agent) in enumerate(zip(VISITORS, AGENTS, strict=True)):
            line = (template if isinstance(template, str) else template(n)).replace(
                "<tail>", f'{TIME} {REQUEST} 200 5 "-" "<agent>"'
            )
            values = {
                "visitor": visitor,
                "agent": agent,
                "edge": f"198.51.100.{n * 7 % 31}",
                "server": f"10.0.0.{n % 3}",
                "other": f"203.0.113.{n % 20}",
                "n": n,
            }
            lines.append(re.sub(r"<(\w+)>", lambda name, values=values: str(values[name[1]]), line))
        return requests_in("\n".join(lines), log_format=log_format)

    return run


@pytest.mark.parametrize(
    "template",
    [
        '<edge> - - <tail> "<visitor>"',
        '10.0.0.1 - - <tail> "<visitor>, <edge>" 0.25',
        '10.0.0.1 - - <tail> "<visitor>:5<n>"',
        json.dumps({"ip": "<edge>", "ts": 1781008205, "uri": "/", "status": 200, "x_forwarded_for": "<visitor>"}),
        '<visitor> - - <tail> "<edge>"',
        '<visitor> - - <tail> "<edge>:8080"',
        '<visitor> - - <tail> "<server>"',
        lambda n: '<visitor> - - <tail> "<edge>"' if n % 9 == 0 else '<visitor> - - <tail> "-"',
        "<visitor> <server> - - <tail>",
        "<server> <visitor> - - <tail>",
        lambda n: "<visitor> <edge> - - <tail>" if n else "<visitor>, 10.0.0.1 <edge> - - <tail>",
        lambda n: "<edge> <visitor> - - <tail>" if n else "<edge> <visitor>, 10.0.0.1 - - <tail>",
        lambda n: "example.com <visitor> - - <tail>" if n % 4 else "<edge> <visitor> - - <tail>",
    ],
    ids=range(13),
)
def test_the_visitors_address_is_told_from_a_proxys_and_a_servers(parse, template):
    assert parse(template)["client"].to_list() == VISITORS


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("<visitor> <other> - - <tail>", "two addresses"),
        ("<visitor> <server> - <tail>", "unknown format"),
        ("<server> - <visitor> <tail>", "unknown format"),
        ("<visitor> - www.example.com <tail>", "the site's name"),
        ("<visitor> - blog.example.org <tail>", "the site's name"),
        ("<server> (<visitor>) - - <tail>", "unknown format"),
        ("<server> [Client <visitor>] <tail>", "unknown format"),
        ("<visitor> - 5f2a<n> <tail>", "differs on every line"),
        (f'<visitor> - - {TIME} {REQUEST} 200 5 "<agent>" "https://example.com/"', "a browser's name"),
        (f'<visitor> - - {TIME} {REQUEST} 200 5 "example.com" "-" "<agent>"', "a browser's name"),
        (f'<visitor> - - {TIME} {REQUEST} 200 5 "-" 0.25 "<agent>"', "a browser's name"),
        (f"<visitor> - - {TIME} {REQUEST} 200 5 https://example.com/ <agent>", "a browser's name"),
        (f'web-1 | {TIME} ip=<visitor> {REQUEST} status=200 5 ua="<agent>"', "unknown format"),
        ("2026-06-09 12:30:05|<visitor>|GET|/tents|200|5|-|<agent>", "unknown format"),
        ("time:1781008205\thost:<visitor>\treq:GET /tents HTTP/1.1\tstatus:200\tua:<agent>", "unknown format"),
        ('<visitor> [Tue Jun  9 12:30:05 2026] GET /tents (HTTP/1.1 200) "<agent>"', "unknown format"),
        (
            json.dumps(
                {"a": "<visitor>", "date": "2026-06-09T12:30:05Z", "b": {"c": "/tents", "d": "<agent>"}, "status": 200}
            ),
            "no address",
        ),
    ],
)
def test_an_unsure_layout_is_refused_with_a_format_that_reads_it(parse, template, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        parse(template)
    assert "192.0.2" not in str(refusal.value)
    (log_format,) = shlex.split(str(refusal.value).rpartition("--log-format")[2])
    found = parse(template, log_format).select("client", "user", "path", "status", "user_agent").rows()
    assert found == [(visitor, None, "/tents", 200, agent) for visitor, agent in zip(VISITORS, AGENTS, strict=True)]


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (f"{TIME} <visitor> TLSv1.2 {REQUEST} 1375", "seem to lack a status"),
        (json.dumps({"ip": "<visitor>", "path": "/", "status": 200}), "no time.*lack a time"),
        (json.dumps({"ip": "<visitor>", "path": "/", "ts": 1781008205}), "no status.*lack a status"),
        ("#Fields: time c-ip cs-uri-stem sc-status", "lacks the date"),
        (
            lambda n: (
                "2026-06-09 10:00:00 / a b ::1 200" if n else "#Fields: date time cs-uri cs(Cookie) c-ip sc-status"
            ),
            "no line",
        ),
    ],
    ids=range(5),
)
def test_a_log_that_lacks_a_field_is_refused_for_that_field(parse, template, message):
    with pytest.raises(InputError, match=message):
        parse(template)
