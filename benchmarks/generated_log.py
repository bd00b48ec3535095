"""A generated access log of any size, in any of the formats that admatch knows.

python benchmarks/generated_log.py PATH LINES [--format NAME] [--proxy-share SHARE]

A day has a million lines. A visit is a few articles, each with its images; a tenth of the visits are crawlers'.
Addresses end in a slash, as WordPress writes them, and some visits arrive with a click id that never comes again.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

DAY = 1_000_000
ARTICLES, BROWSERS = 100_000, 20_000
FIRST_DAY = 1_772_323_200  # 1 March 2026
TOPICS = "golf tennis mortgage savings sleep running cinema actors planets climate baking hiking".split()
CRAWLER = "Mozilla/5.0 (compatible; Applebot/0.1; +http://www.apple.com/go/applebot)"


def as_json(fields: dict) -> str:
    """A template in which `<name>` is a text and `[[name]]` a number."""
    return json.dumps(fields, separators=(",", ":")).replace('"[[', "<").replace(']]"', ">")


COMBINED = '<client> - - [<clock> +0000] "GET <target> HTTP/2.0" <status> <bytes> "<referrer>" "<agent>"'
CADDY_HEADERS = {"Accept": ["text/html,*/*;q=0.8"], "Accept-Encoding": ["gzip, br"], "Accept-Language": ["en-GB"]}
FORMATS = {
    "combined": COMBINED,
    "common": COMBINED.partition(' "<referrer>"')[0],
    "vhost": "www.example.com:443 " + COMBINED,
    "syslog": "Mar  1 <second> web1 nginx[812]: " + COMBINED,
    "alb": "h2 <iso> app/front/50dc6c495c0c9188 <address>:<port> 10.0.0.1:80 0.000 0.003 0.000 <status> <status> 34 "
    '<bytes> "GET https://www.example.com:443<target> HTTP/2.0" "<agent>" ECDHE-RSA-AES128-GCM-SHA256 TLSv1.2 '
    'arn:aws:elasticloadbalancing:eu-west-1:123456789012:targetgroup/web/73e2d6bc24d8a067 "Root=1-<port>" "-" "-" 0',
    "iis": "<date> <second> 10.0.0.1 GET <path> <query> 443 - <client> <plus_agent> <referrer> <status> 0 0 <bytes>",
    "cloudfront": "<date>\t<second>\tLHR3-C1\t<bytes>\t<client>\tGET\td111.cloudfront.net\t<path>\t<status>\t<referrer>"
    "\t<percent_agent>\t<query>\t-\tHit\t<port>\twww.example.com\thttps",
    "nginx-json": as_json(
        {"time_local": "<clock> +0000", "remote_addr": "<client>", "request": "GET <target> HTTP/2.0"}
        | {"status": "<status>", "body_bytes_sent": "<bytes>", "http_referer": "<referrer>"}
        | {"http_user_agent": "<agent>"}
    ),
    "caddy": as_json(
        {"level": "info", "ts": "[[epoch]]", "logger": "http.log.access", "msg": "handled request"}
        | {
            "request": {"remote_ip": "<client>", "remote_port": "<port>", "proto": "HTTP/2.0", "method": "GET"}
            | {"host": "www.example.com", "uri": "<target>"}
            | {"headers": CADDY_HEADERS | {"User-Agent": ["<agent>"], "Referer": ["<referrer>"]}}
        }
        | {"user_id": "", "size": "[[bytes]]", "status": "[[status]]", "resp_headers": {"Server": ["Caddy"]}}
    ),
    "traefik": as_json(
        {"ClientHost": "<client>", "ClientPort": "<port>", "ClientUsername": "-", "DownstreamContentSize": "[[bytes]]"}
        | {"DownstreamStatus": "[[status]]", "RequestHost": "www.example.com", "RequestMethod": "GET"}
        | {"RequestPath": "<target>", "RouterName": "web@docker", "StartUTC": "<iso>"}
        | {"request_Referer": "<referrer>", "request_User-Agent": "<agent>"}
    ),
    "cloudflare": as_json(
        {"ClientIP": "<client>", "ClientRequestHost": "www.example.com", "ClientRequestMethod": "GET"}
        | {"ClientRequestURI": "<target>", "ClientRequestReferer": "<referrer>", "ClientRequestUserAgent": "<agent>"}
        | {"EdgeResponseBytes": "[[bytes]]", "EdgeResponseStatus": "[[status]]", "EdgeStartTimestamp": "[[nanos]]"}
    ),
    "behind a cdn": COMBINED.replace("<client>", "<edge>") + ' "<client>"',
    "docker": as_json({"log": COMBINED + "\n", "stream": "stdout", "time": "<iso>"}),
    "kubernetes": "<iso> stdout F " + COMBINED + " 512 0.004 [web-80] [] 10.0.0.9:80 <bytes> 0.004 <status> <port>",
    "haproxy": "Mar  1 <second> lb1 haproxy[811]: <client>:<port> [<clock>.000] web~ pages/node1 0/0/1/12/13 <status> "
    '<bytes> - - ---- 3/3/0/0/0 0/0 "GET <target> HTTP/2.0"',
    "istio": '[<iso>] "GET <target> HTTP/2" <status> - via_upstream - "-" 0 <bytes> 4 3 "<client>" "<agent>" "<port>" '
    '"www.example.com" "10.0.0.9:80" outbound|80||web 10.0.0.2:<port> 10.0.0.2:8443 <address>:0 www.example.com -',
    "s3": "79a59df900b949e55d96a1e698fbaced www.example.com [<clock> +0000] <client> - <port> WEBSITE.GET.OBJECT key "
    '"GET <target> HTTP/1.1" <status> - <bytes> <bytes> 7 6 "<referrer>" "<agent>" - s9lzHYrFp76ZVxRcpX9 - - - s3 -',
    "bunny": "HIT|<status>|<millis>|<bytes>|42|<client>|<referrer>|https://www.example.com<target>|DE|<agent>|<port>|DE",
    "quoted-w3c": '"<date>" "<second>" "<client>" "GET" "<path>" "<query>" "<agent>" "<referrer>" "<status>"',
    "google": as_json(
        {
            "httpRequest": {"requestMethod": "GET", "requestUrl": "https://www.example.com<target>"}
            | {"status": "[[status]]", "responseSize": "<bytes>", "userAgent": "<agent>", "remoteIp": "<client>"}
            | {"referer": "<referrer>", "latency": "0.004s"},
            "insertId": "<port>",
            "jsonPayload": {"statusDetails": "response_sent_by_backend"},
            "resource": {"type": "http_load_balancer", "labels": {"project_id": "site", "zone": "global"}},
            "timestamp": "<iso>",
        }
    ),
    "azure": as_json(
        {"time": "<iso>", "category": "FrontDoorAccessLog", "operationName": "Microsoft.Cdn/Profiles/AccessLog/Write"}
        | {
            "properties": {"httpMethod": "GET", "requestUri": "https://www.example.com:443<target>"}
            | {"responseBytes": "<bytes>", "userAgent": "<agent>", "clientIp": "<client>", "clientPort": "<port>"}
            | {"httpStatusCode": "<status>", "referer": "<referrer>", "cacheStatus": "HIT", "pop": "LON"}
        }
    ),
    "fastly": as_json(
        {"timestamp": "<date>T<second>+0000", "client_ip": "<client>", "host": "www.example.com", "url": "<target>"}
        | {"request_method": "GET", "request_referer": "<referrer>", "request_user_agent": "<agent>"}
        | {"response_state": "HIT", "response_status": "[[status]]", "response_body_size": "[[bytes]]"}
    ),
    "cloudfront-json": as_json(
        {"date": "<date>", "time": "<second>", "x-edge-location": "LHR3-C1", "sc-bytes": "<bytes>", "c-ip": "<client>"}
        | {"cs-method": "GET", "cs-uri-stem": "<path>", "sc-status": "<status>", "cs(Referer)": "<referrer>"}
        | {"cs(User-Agent)": "<percent_agent>", "cs-uri-query": "<query>", "x-host-header": "www.example.com"}
    ),
}
HEADERS = {
    "quoted-w3c": "#Fields: date time c-ip cs-method cs-uri-stem cs-uri-query cs(User-Agent) cs(Referer) sc-status\n",
    "iis": "#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) "
    "cs(Referer) sc-status sc-substatus sc-win32-status sc-bytes\n",
    "cloudfront": "#Fields: date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status "
    "cs(Referer) cs(User-Agent) cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id x-host-header "
    "cs-protocol\n",
}


def article(number: pl.Expr) -> pl.Expr:
    topic, other = (pl.lit(pl.Series(TOPICS)).gather(n % len(TOPICS)) for n in (number, number // len(TOPICS)))
    return pl.format("/{}/a-guide-to-{}-and-{}-{}/", topic, topic, other, number)


def requests_of_day(day: int, lines: int, users: int, proxy_share: float, articles: int, seed: int) -> pl.DataFrame:
    random = np.random.default_rng(day + 1000 * seed)
    is_view = random.random(lines) < 1 / 3
    enters = is_view & (random.random(lines) < 1 / 4)
    is_view[0] = enters[0] = True
    view, visit = np.cumsum(is_view) - 1, np.cumsum(enters) - 1
    user = random.integers(1, users, visit[-1] + 1) * (random.random(visit[-1] + 1) >= proxy_share)
    # Nine pages in ten are of the reader's own topic, and popularity falls as 1 / rank.
    rank = ((articles // len(TOPICS)) ** random.random(view[-1] + 1)).astype(int)
    topic = user[visit[is_view]] + (random.random(len(rank)) < 0.1) * random.integers(len(TOPICS), size=len(rank))
    page = rank * len(TOPICS) + topic % len(TOPICS)
    clock = np.cumsum(np.where(is_view, random.exponential(45, lines) + 4, 0.02))
    time = FIRST_DAY + 86_400 * day + random.uniform(0, 82_000, len(user))[visit] + clock - clock[enters][visit]
    columns = {"time": (time * 1e6).astype(int), "user": user[visit], "is_view": is_view, "enters": enters}
    columns |= {"page": page[view], "source": page[view - is_view], "noise": random.integers(1 << 62, size=lines)}
    return pl.DataFrame(columns).sort("time")


def fields() -> dict[str, pl.Expr]:
    user, noise, time = pl.col("user"), pl.col("noise"), pl.col("time").cast(pl.Datetime)
    version4 = pl.format("{}.{}.{}.{}", 11 + user % 200, user // 200 % 250, user // 50_000, user % 7)
    client = (
        pl.when(user % 5 == 4).then(pl.format("2001:db8:{}:{}::1", user // 9_000, user % 9_000)).otherwise(version4)
    )
    browser = pl.format(
        "Mozilla/5.0 (Linux; Android 15; SM-A{}) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{}.0.0.0 Safari/537.36",
        user % BROWSERS // 20,
        125 + user % 20,
    )
    agent = pl.when(user % 10 == 3).then(pl.lit(CRAWLER)).otherwise(browser)
    image = pl.format("/media/{}/photo-{}.webp", noise % 50, noise % 20_000)
    path = pl.when("is_view").then(article(pl.col("page"))).otherwise(image)
    query = pl.when(pl.col("enters") & (noise % 10 == 0)).then(pl.format("fbclid=IwAR{}", noise))
    own_page = "https://www.example.com" + article(pl.col("source"))
    return {
        "client": client,
        "address": version4,
        "port": 1024 + noise % 60_000,
        "clock": time.dt.strftime("%d/%b/%Y:%H:%M:%S"),
        "date": time.dt.strftime("%Y-%m-%d"),
        "second": time.dt.strftime("%H:%M:%S"),
        "iso": time.dt.strftime("%Y-%m-%dT%H:%M:%S%.6fZ"),
        "epoch": pl.col("time") / 1e6,
        "edge": pl.format("172.68.{}.{}", noise % 4, noise % 251),
        "millis": pl.col("time") // 1000,
        "nanos": pl.col("time") * 1000,
        "path": path,
        "query": query.fill_null("-"),
        "target": pl.concat_str(path, query, separator="?", ignore_nulls=True),
        "status": pl.when(noise % 31 == 0).then(404).when(noise % 13 == 0).then(304).otherwise(200),
        "bytes": 300 + noise % 70_000,
        "referrer": pl.when("enters").then(pl.lit("https://duckduckgo.com/")).otherwise(own_page),
        "agent": agent,
        "plus_agent": agent.str.replace_all(" ", "+", literal=True),
        "percent_agent": agent.str.replace_all(" ", "%20", literal=True),
    }


def days(
    lines: int, form: str = "combined", proxy_share: float = 0, articles: int = ARTICLES, seed: int = 0
) -> Iterator[bytes]:
    """The log, one day at a time. `proxy_share` of the visits come from one address with one agent."""
    parts, values = FORMATS[form].replace(">", "<").split("<"), fields()
    line = pl.concat_str(values[part] if index % 2 else pl.lit(part) for index, part in enumerate(parts))
    for day, first in enumerate(range(0, lines, DAY)):
        frame = requests_of_day(day, min(DAY, lines - first), max(lines // 30, 20), proxy_share, articles, seed)
        yield (HEADERS.get(form, "") + frame.select(line).write_csv(include_header=False, quote_style="never")).encode()


def write_log(path: Path, lines: int, form: str = "combined", proxy_share: float = 0) -> Path:
    with path.open("wb") as log:
        log.writelines(days(lines, form, proxy_share))
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("lines", type=int)
    parser.add_argument("--format", choices=FORMATS, default="combined")
    parser.add_argument("--proxy-share", type=float, default=0)
    options = parser.parse_args()
    write_log(options.path, options.lines, options.format, options.proxy_share)
