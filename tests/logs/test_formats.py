"""Each server's lines, and the requests that they are."""

import gzip
import io
import json
import re
from datetime import UTC, datetime
from itertools import product

import polars as pl
import pytest

from matching.storage.runs import open_run
from tests.logs.test_reading import read

AGENT = "Mozilla/5.0 (X11; Linux x86_64) Firefox/140.0"
TAIL = f'[09/Jun/2026:14:30:05 +0200] "GET /tents?size=2 HTTP/1.1" 200 512 "https://example.com/" "{AGENT}"'
COMBINED = f"192.0.2.7 - - {TAIL}"
EXPECTED = {
    "client": "192.0.2.7",
    "user": None,
    "time": datetime(2026, 6, 9, 12, 30, 5, tzinfo=UTC),
    "method": "GET",
    "host": None,
    "path": "/tents",
    "query": "size=2",
    "status": 200,
    "bytes": 512,
    "referrer": "https://example.com/",
    "user_agent": AGENT,
}
HOST = {"host": "example.com"}
BALANCED = (
    "2026-06-09T12:30:05.000000Z app/front/50dc 192.0.2.7:2817 10.0.0.1:80 0.000 0.001 0.000 200 200 34 512 "
    f'"GET https://example.com:443/tents?size=2 HTTP/1.1" "{AGENT}" ECDHE-RSA-AES128-GCM-SHA256 TLSv1.2'
)
CADDY = {
    "ts": 1781008205.0,
    "request": {
        "remote_ip": "192.0.2.7",
        "method": "GET",
        "host": "example.com",
        "uri": "/tents?size=2",
        "headers": {"Accept": ["a", "b"], "User-Agent": [AGENT, "other"], "Referer": ["https://example.com/"]},
        "tls": {"resumed": False, "status": 999},
    },
    "user_id": "",
    "size": 512,
    "status": 200,
}
TRAEFIK = {
    "ClientAddr": "10.0.0.1:4000",
    "ClientHost": "192.0.2.7",
    "ClientUsername": "-",
    "DownstreamContentSize": 512,
    "DownstreamStatus": 200,
    "RequestHost": "example.com",
    "RequestMethod": "GET",
    "RequestPath": "/tents?size=2",
    "StartUTC": "2026-06-09T12:30:05.000000000Z",
    "request_Referer": "https://example.com/",
    "request_User-Agent": AGENT,
    "time": "2026-06-09T12:30:09Z",
}
CLOUDFLARE = {
    "ClientIP": "192.0.2.7",
    "ClientRequestHost": "example.com",
    "ClientRequestMethod": "GET",
    "ClientRequestPath": "/tents",
    "ClientRequestURI": "/tents?size=2",
    "ClientRequestReferer": "https://example.com/",
    "ClientRequestUserAgent": AGENT,
    "EdgeResponseBytes": 512,
    "EdgeResponseStatus": 200,
    "EdgeStartTimestamp": 1781008205000000000,
}
NGINX = {
    "time_iso8601": "2026-06-09T14:30:05+02:00",
    "remote_addr": "192.0.2.7",
    "remote_user": None,
    "request_method": "GET",
    "uri": "/tents",
    "args": "size=2",
    "status": "200",
    "body_bytes_sent": "512",
    "http_referer": "https://example.com/",
    "http_user_agent": AGENT,
}
IIS = (
    "#Software: IIS\r\n#Fields: date time cs-method cs-uri-stem cs-uri-query c-ip cs(User-Agent) cs(Referer) sc-status "
    f"sc-bytes\r\n2026-06-09 12:30:05 GET /tents size=2 192.0.2.7 {AGENT.replace(' ', '+')} "
    "https://example.com/ 200 512"
)
CLOUDFRONT = (
    "#Fields: date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status cs(Referer) "
    "cs(User-Agent) cs-uri-query x-host-header\n2026-06-09\t12:30:05\tLHR3\t512\t192.0.2.7\tGET\td1.cloudfront.net\t"
    f"/tents\t200\thttps://example.com/\t{AGENT.replace(' ', '%20')}\tsize=2\texample.com"
)
NO_HEADERS = {"referrer": None, "user_agent": None}
URL, REQUEST, ISO = "https://example.com/tents?size=2", '"GET /tents?size=2 HTTP/1.1"', "2026-06-09T12:30:05.000Z"
HAPROXY = (
    f"192.0.2.7:4012 [09/Jun/2026:12:30:05.000] web~ pages/one 0/0/1/12/13 200 512 - - ---- 3/3/0/0/0 0/0 {REQUEST}"
)
ENVOY = f'[{ISO}] {REQUEST} 200 - 0 512 4 3 "192.0.2.7,10.0.0.1" "{AGENT}" "7c1e" "example.com" "10.0.0.9:80"'
ISTIO = (
    ENVOY.replace("200 - ", '200 - via_upstream - "-" ') + " outbound|80||web 10.0.0.2:51 10.0.0.2:8443 192.0.2.8:0 - -"
)
S3 = (
    f"79a59df9 a-bucket [09/Jun/2026:12:30:05 +0000] 192.0.2.7 - 3E57 WEBSITE.GET.OBJECT tents {REQUEST} 200 - 512 900 "
    f'7 6 "https://example.com/" "{AGENT}" - s9lz= - - - a-bucket.s3.amazonaws.com -'
)
GOOGLE = {
    "httpRequest": {"requestMethod": "GET", "requestUrl": URL, "status": 200, "responseSize": "512", "userAgent": AGENT}
    | {"remoteIp": "192.0.2.7", "serverIp": "10.0.0.1", "referer": "https://example.com/"},
    "receiveTimestamp": "2026-06-09T12:30:09Z",
    "timestamp": ISO,
}
AZURE = {
    "time": "2026-06-09T12:30:05.0000000Z",
    "properties": {"httpMethod": "GET", "requestUri": URL.replace(".com", ".com:443"), "responseBytes": "512"}
    | {"userAgent": AGENT, "clientIp": "192.0.2.7", "httpStatusCode": "200", "referer": "https://example.com/"},
}
FASTLY = {
    "timestamp": "2026-06-09T12:30:05+0000",
    "client_ip": "192.0.2.7",
    "host": "example.com",
    "url": "/tents?size=2",
    "request_method": "GET",
    "request_referer": "https://example.com/",
    "request_user_agent": AGENT,
    "response_status": 200,
    "response_body_size": 512,
}
CLOUDFRONT_JSON = dict(zip(*(line.removeprefix("#Fields: ").split() for line in CLOUDFRONT.split("\n")), strict=True))
OWN_KEYS = {"date": ISO, "time": 0.25, "clientIP": "192.0.2.7", "request": "/tents?size=2", "query": "size=2"}
OWN_KEYS |= {"verb": "GET", "statusCode": 200, "length": 512, "Referer": "https://example.com/", "User-Agent": AGENT}
ECS = {"@timestamp": ISO, "source.ip": "192.0.2.7", "url": {"original": "/tents?size=2"}}
ECS |= {"http": {"request": {"method": "GET"}, "response.size": 1, "response": {"status_code": 200}}}
QUOTED_W3C = (
    "#Fields:  date time  c-ip cs-method cs-uri cs-uri-query cs(Cookie) cs(User-Agent) cs(Referer) sc-status bytes\n"
    f'"2026-06-09"  12:30:05   "192.0.2.7" GET example.com/tents size=2 "a=""1"" ; b=2" "{AGENT}" https://example.com/ '
    '"200" 512'
)


def in_docker(line):
    return json.dumps({"log": line + "\n", "stream": "stdout", "time": "2026-06-09T12:30:09Z"}).replace("=", r"\u003d")


LINES = {
    "combined": (COMBINED, {}),
    "common": (COMBINED.partition(' "https')[0], NO_HEADERS),
    "no size": (COMBINED.partition(" 512")[0], NO_HEADERS | {"bytes": None}),
    "a dash for the size": (COMBINED.replace("512", "-"), {"bytes": None}),
    "a size past 32 bits": (COMBINED.replace("512", "6000000000"), {"bytes": 6_000_000_000}),
    "trailing fields": (COMBINED + ' "203.0.113.9" 0.012 rt="x"', {}),
    "a field before the referrer": (COMBINED.replace(" 512 ", " 512 0.004 "), {}),
    "a login with a space": (f"192.0.2.7 - front desk {TAIL}", {"user": "front desk"}),
    "an empty login": (f'192.0.2.7 - "" {TAIL}', {}),
    "an ident": (f"192.0.2.7 unknown editor {TAIL}", {"user": "editor"}),
    "a forwarded list": (f"192.0.2.7, 10.0.0.1,10.0.0.2 - - {TAIL}", {}),
    "IPv6 that seems to have a port": (f"2001:db8::5:8080 - - {TAIL}", {"client": "2001:db8::5:8080"}),
    "virtual host and ports": (f"example.com:443 [2001:db8::5]:4000 - - {TAIL}", HOST | {"client": "2001:db8::5"}),
    "syslog": (f"Jun  9 14:30:06 web1 nginx[77]: {COMBINED}", {}),
    "syslog with a virtual host": (f"Jun  9 14:30:06 web1 httpd: example.com {COMBINED}", HOST),
    "syslog by RFC 5424": (f"<134>1 2026-06-09T12:30:06Z web1 nginx 77 - - {COMBINED}", {}),
    "Docker Compose": (f"web-1  | {COMBINED}", {}),
    "NUL bytes before it": ("\0" * 3_000_000 + COMBINED, {}),
    "a byte order mark": ("\ufeff" + COMBINED, {}),
    "an ISO time": (COMBINED.replace("09/Jun/2026:14:30:05 +0200", "2026-06-09T09:00:05-03:30"), {}),
    "an offset with minutes": (COMBINED.replace("14:30:05 +0200", "18:15:05 +0545"), {}),
    "a negative offset with minutes": (COMBINED.replace("14:30:05 +0200", "03:00:05 -0930"), {}),
    "no protocol": (COMBINED.replace(" HTTP/1.1", ""), {}),
    "an absolute URL": (COMBINED.replace("GET /", "GET http://example.com:8080/"), HOST),
    "two slashes": (COMBINED.replace("GET /", "GET //"), {"path": "//tents"}),
    "Apache's escapes": (COMBINED.replace(AGENT, r"Tab 8\" C:\\x41\\"), {"user_agent": 'Tab 8" C:\\x41\\'}),
    "nginx's escapes": (COMBINED.replace("/tents", r"/caf\xC3\xA9\x22\xFF"), {"path": '/café"%FF'}),
    "an unescaped quote": (COMBINED.replace("/tents", '/12"records'), {"path": '/12"records'}),
    "application load balancer": ("h2 " + BALANCED, HOST | {"referrer": None}),
    "classic load balancer": (BALANCED, HOST | {"referrer": None}),
    "caddy": (json.dumps(CADDY), HOST),
    "traefik": (json.dumps(TRAEFIK, separators=(",", ":")), HOST),
    "cloudflare": (json.dumps(CLOUDFLARE), HOST),
    "nginx json": (json.dumps(NGINX), {}),
    "json escapes": (json.dumps(NGINX | {"http_user_agent": 'é "x" 😀\\'}), {"user_agent": 'é "x" 😀\\'}),
    "iis": (IIS, {}),
    "cloudfront": (CLOUDFRONT, HOST),
    "cloudfront json": (json.dumps(CLOUDFRONT_JSON), HOST),
    "quoted w3c": (QUOTED_W3C, HOST),
    "a balancer's IPv6 and port": (
        "h2 " + BALANCED.replace("192.0.2.7", "2001:db8::5"),
        HOST | {"referrer": None, "client": "2001:db8::5"},
    ),
    "haproxy": (f"Jun  9 14:30:06 lb haproxy[8]: {HAPROXY}", NO_HEADERS),
    "haproxy with captures": (HAPROXY.replace(' "GET', ' {a b|c} {} "GET').replace(" 512", " +512"), NO_HEADERS),
    "haproxy with no answer": (HAPROXY.replace(" 200 ", " -1 "), NO_HEADERS | {"status": None}),
    "envoy": (ENVOY, HOST | {"referrer": None}),
    "istio": (ISTIO, HOST | {"referrer": None}),
    "istio with nothing forwarded": (
        ISTIO.replace("192.0.2.7,10.0.0.1", "-"),
        HOST | {"referrer": None, "client": "192.0.2.8"},
    ),
    "ingress-nginx": (COMBINED + " 310 0.004 [web-80] [] 10.0.0.9:80 512 0.004 200 5f2a", {}),
    "early ingress-nginx": (f"192.0.2.7 - [192.0.2.7] - - {TAIL} 310 0.004 [web-80]", {}),
    "s3": (S3, {}),
    "s3 with a bare dash": (S3.replace('"https://example.com/"', "-"), {"referrer": None}),
    "bunny": (
        f"HIT|200|1781008205000|512|42|192.0.2.7|https://example.com/|{URL}|DE|{AGENT}|ab|DE",
        HOST | {"method": None},
    ),
    "google": (json.dumps(GOOGLE), HOST),
    "azure": (json.dumps(AZURE), HOST),
    "fastly": (f"<134>2026-06-09T12:30:06Z cache-lhr7 logs[31]: {json.dumps(FASTLY)}", HOST),
    "fastly's quoted dashes": (f'<134>{ISO} cache-lhr7 logs[31]: 192.0.2.7 "-" "-" {TAIL}', {}),
    "keys of the user's own": (json.dumps(OWN_KEYS), {}),
    "elastic's keys": (json.dumps(ECS), NO_HEADERS | {"bytes": None}),
    "a bare dash for the referrer": (COMBINED.replace('"https://example.com/"', "-") + ' "-"', {"referrer": None}),
    "a bare dash before the referrer": (COMBINED.replace(" 512 ", " 512 - "), {}),
    "a line in quotes": (f'"{COMBINED}"', {}),
    "a site in brackets": (f"[example.com] {COMBINED}", HOST),
    "a site in brackets and quotes": (f'["example.com"] "{COMBINED}"', HOST),
    "a site in quotes": (f'"example.com" {COMBINED}', HOST),
    "the site within the request": (COMBINED.replace("GET /", "GET example.com /"), HOST),
    "no ident and no login": (f"192.0.2.7 {TAIL}", {}),
    "the site second": (f"192.0.2.7 example.com - - {TAIL}", HOST),
    "the site for the ident": (f"192.0.2.7 example.com a.editor {TAIL}", HOST | {"user": "a.editor"}),
    "the site third": (f"192.0.2.7 - example.com - {TAIL}", HOST),
    "virtualmin": (f"192.0.2.7 - example.com www.example.com - {TAIL}", HOST),
    "a site with no ident": (f"example.com 192.0.2.7 - {TAIL}", HOST),
    "a forwarded list and the peer": (f"192.0.2.7, 10.0.0.1 10.0.0.2 - - {TAIL}", {}),
    "a quoted one": (f'example.com "192.0.2.7" 10.0.0.2 - - {TAIL}', HOST),
    "an empty one": (f'"-" 192.0.2.7 - - {TAIL}', {}),
    "a login with initials": (f"192.0.2.7 - A. N. Editor {TAIL}", {"user": "A. N. Editor"}),
    "docker": (in_docker(COMBINED), {}),
    "docker with escapes": (in_docker(COMBINED.replace(AGENT, r"é 8\" \\")), {"user_agent": 'é 8" \\'}),
    "json in docker": (in_docker(json.dumps(NGINX)), {}),
    "json in compose": (f"web-1  | {json.dumps(CADDY)}", HOST),
    "kubernetes": (f"{ISO} stdout F {ENVOY}", HOST | {"referrer": None}),
    "kubectl": (f"[pod/web-1/nginx] {ISO} {COMBINED}", {}),
    "journald": (json.dumps({"__CURSOR": "s=1", "_HOSTNAME": "web1", "MESSAGE": COMBINED}), {}),
    "cloudfront's own layer of encoding": (CLOUDFRONT.replace("/tents", "/a%2520b+c"), HOST | {"path": "/a%20b+c"}),
}


@pytest.fixture
def parse(requests_in):
    return lambda content, **options: requests_in(content, **options).to_dicts()


def test_every_format_is_recognised_and_files_of_all_of_them_mix_in_one_run(admatch, tmp_path):
    (logs := tmp_path / "logs").mkdir()
    for number, (name, (line, _)) in enumerate(LINES.items()):
        (logs / name).write_bytes(f"{line}\n{' ' * number}\n#{number}\n".encode())
    admatch("parse", "--logs", logs, "--out", tmp_path / "out")
    requests = open_run(str(tmp_path / "out")).frame("requests").drop("offset").to_dicts()
    found = {request.pop("file").removeprefix(f"{logs}/"): request for request in requests}
    assert found == {name: EXPECTED | differences for name, (_, differences) in LINES.items()}


def test_a_line_is_read_alike_whichever_line_comes_before_it(tmp_path):
    names = [name for name in LINES if not re.search("w3c|iis|cloudfront|NUL|order mark", name)]
    order = [name for pair in product(names, repeat=2) for name in pair]
    (tmp_path / "access.log").write_text("\n".join(LINES[name][0] for name in order), "utf-8")
    requests = read(str(tmp_path / "access.log"))[0].drop("file", "offset").to_dicts()
    assert requests == [EXPECTED | LINES[name][1] for name in order]


def test_cloudfronts_parquet_is_read_as_its_json_is(parse):
    row = {re.sub("[-(]", "_", key).rstrip(")"): value for key, value in CLOUDFRONT_JSON.items()}
    pl.DataFrame([row] * 9000).write_parquet(table := io.BytesIO())
    assert parse(table.getvalue()) == [EXPECTED | HOST] * 9000


@pytest.mark.parametrize(
    ("line", "hour"),
    [
        (HAPROXY, 10),
        (IIS.replace("date time", "date-local time-local"), 10),
        (json.dumps(NGINX | {"time_iso8601": "2026-06-09 12:30:05"}), 10),
        (IIS, 12),
        (json.dumps(CLOUDFRONT_JSON), 12),
    ],
    ids=range(5),
)
def test_a_servers_own_clock_is_in_the_sites_zone_and_w3c_is_in_utc(parse, line, hour):
    assert parse(line, timezone="Europe/Paris")[0]["time"] == EXPECTED["time"].replace(hour=hour)


def test_formats_mix_within_one_file(parse):
    assert parse(f"{COMBINED}\n{json.dumps(NGINX)}\n{COMBINED}\n{IIS}") == [EXPECTED] * 4


def test_a_new_fields_line_reorders_the_columns_below_it(parse):
    again = "#Fields: c-ip time sc-status cs-uri-stem cs-method date\n192.0.2.8 12:30:05 404 /b HEAD 2026-06-09"
    second = parse(f"{IIS}\n{again}\n")[1]
    assert (second["client"], second["status"], second["path"]) == ("192.0.2.8", 404, "/b")
    assert second["time"] == EXPECTED["time"]


def test_a_byte_that_is_not_utf8_costs_nothing_and_keeps_paths_apart(parse):
    lines = b"\n".join(COMBINED.encode().replace(b"tents", name) for name in (b"men\xfa", b"men\x85"))
    assert [request["path"] for request in parse(lines)] == ["/men%FA", "/men%85"]


def test_the_papers_short_form_is_read_with_or_without_its_spaces(parse):
    lines = [
        'a.example [29:23:53:25] "GET /Software.html HTTP/1.0" 200 1497',
        'a.example[29:23:53:25]"GET/Software.html HTTP/1.0" 200 1497',
        'a.example[29:23:53:25]"GET/HTTP/1.0"200 4889',
        'a.example[29:23:53:25]"GET/logos/small.gifHTTp/1.0"200 935',
    ]
    requests = parse("\n".join(lines), month="1995-08-0400")
    assert [request["path"] for request in requests] == ["/Software.html", "/Software.html", "/", "/logos/small.gif"]
    assert {(request["client"], request["time"]) for request in requests} == {
        ("a.example", datetime(1995, 8, 30, 3, 53, 25, tzinfo=UTC))
    }


OWN_FORMATS = [
    (
        '{"who": {"from": "$remote_addr"}, "answer": $status}',
        json.dumps({**NGINX, "remote_addr": "", "status": "ok", "answer": 200, "who": {"from": "192.0.2.7"}}),
    ),
    ('%h %t "%r" %s %b "%{Referer}i" "%{User-Agent}i"', in_docker(f"192.0.2.7 {TAIL}")),
    (
        r'LogFormat "%{%Y-%m-%d %T}t.%{msec_frac}t %{%z}t %a %D %m %U%q %>s %B \"%{Referer}i\" %{User-agent}i" own',
        f'2026-06-09 14:30:05.000 +0200 192.0.2.7 1234 GET /tents?size=2 200 512 "https://example.com/" {AGENT}',
    ),
    (
        "log_format own '$msec|$status|$remote_addr|$request|' 'a rather long label=$bytes_sent|$http_referer|"
        "$http_user_agent';",
        f"1781008205.000|200|192.0.2.7|GET /tents?size=2 HTTP/2.0|a rather long label=512|https://example.com/|{AGENT}",
    ),
    (
        '$time_local $http_x_forwarded_for "$request" $status $bytes_sent "$http_referer" "$http_user_agent"',
        TAIL.replace("[", "").replace("]", " 192.0.2.7, 10.0.0.1"),
    ),
]


@pytest.mark.parametrize(("log_format", "line"), OWN_FORMATS)
def test_the_users_own_format_string_is_followed(parse, log_format, line):
    assert parse(line, log_format=log_format) == [EXPECTED]


@pytest.mark.parametrize(
    ("form", "time"),
    [
        ("%d.%m.%Y %T", "09.06.2026 14:30:05"),
        ("%s", "1781008205"),
        ("%FT%TZ", "2026-06-09T12:30:05Z"),
        ("%z %F %T", "+0100 2026-06-09 13:30:05"),
    ],
)
def test_only_a_time_that_names_no_offset_is_in_the_sites_zone(parse, form, time):
    options = {"log_format": f'%h %{{{form}}}t "%r" %>s', "timezone": "Europe/Paris"}
    assert parse(f'192.0.2.7 {time} "GET / HTTP/1.1" 200', **options)[0]["time"] == EXPECTED["time"]


@pytest.mark.parametrize(
    "line",
    [
        COMBINED.replace("192.0.2.7", "10.0.0.1") + ' "192.0.2.7, 10.0.0.2" 0.5',
        json.dumps(NGINX | {"remote_addr": "10.0.0.1", "http_x_forwarded_for": "192.0.2.7"}),
        IIS.replace("sc-bytes", "sc-bytes X-Forwarded-For").replace("192.0.2.7", "10.0.0.1") + " 192.0.2.7,+10.0.0.2",
    ],
)
def test_one_forwarded_address_counts_only_when_it_is_named(parse, line):
    assert parse(line)[0]["client"] == "10.0.0.1"
    assert parse(line, forwarded_for="X-Forwarded-For")[0]["client"] == "192.0.2.7"


@pytest.mark.parametrize(
    ("log_format", "clue"),
    [
        ("tomcat", "give one of combined"),
        ('%h "%r" %>s', "lacks the time"),
        ("$host$request_uri", "nothing separates"),
        ('%h %{%F %H}t "%r" %s', "hour or minute"),
        ('%h %{%F %T %Z}t "%r" %s', "ambiguous"),
        ('%h %{%F %I:%M}t "%r" %s', "the time %F %I:%M cannot be read"),
        ('%h \udce9 %t "%r" %s', "not UTF-8"),
    ],
)
def test_a_format_that_cannot_work_is_refused(admatch, tmp_path, log_format, clue):
    assert clue in admatch("parse", "--logs", __file__, "--log-format", log_format, "--out", tmp_path, expect=2).err


def test_real_logs_agree_with_a_plain_split(admatch, shared_data, tmp_path):
    log = shared_data / "real_logs/nasa.log.gz"
    admatch("parse", "--logs", log, "--out", tmp_path)
    requests = open_run(str(tmp_path)).frame("requests").sort("offset")
    words = [line.split() for line in gzip.decompress(log.read_bytes()).decode().splitlines()]
    assert requests["client"].to_list() == [line[0] for line in words]
    assert requests["status"].to_list() == [int(line[-2]) for line in words]
    assert requests["time"].to_list() == [datetime.strptime(line[3] + line[4], "[%d/%b/%Y:%X%z]") for line in words]


@pytest.mark.parametrize(
    "time", ["2026-06-09T14:30:05.123456789+02:00", 1781008205.123456, 1781008205123456, "1781008205123456789"]
)
def test_fractions_of_a_second_are_kept_to_the_microsecond(parse, time):
    assert parse(json.dumps(NGINX | {"time_iso8601": time}))[0]["time"] == EXPECTED["time"].replace(microsecond=123456)


@pytest.mark.parametrize("spelling", ["%d/%b/%Y:%H:%M:%S +0000", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S.%f"])
def test_every_second_of_a_minute_is_read_and_no_other(parse, spelling):
    times = [datetime(2026, 12, 31, 23, 59, second, tzinfo=UTC) for second in range(60)]
    texts = [time.strftime(spelling) for time in times]
    impossible = [texts[7].replace(":07", wrong) for wrong in (":61", ":7x")]
    lines = "\n".join(json.dumps(NGINX | {"time_iso8601": text}) for text in texts + impossible)
    assert [request["time"] for request in parse(lines)] == times
