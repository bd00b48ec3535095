"""Write access.log.gz, a week of generated Combined log for the site in pages.csv: `python make_log.py [FILE]`."""

import csv
import gzip
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path
from random import Random

FOLDER = Path(__file__).parent
SITE = "https://www.example.com"
SEED = 2026
READERS = 900
START = datetime(2026, 3, 1, tzinfo=timezone(timedelta(hours=-5)))
DAY = 24 * 3600
WEEK = 7 * DAY

# Each section's share of the readers, and the hour around which they like to read.
SECTIONS = {"/sports": (24, 19), "/science": (18, 15), "/finance": (21, 9), "/movies": (19, 21), "/health": (18, 7)}
TRAFFIC_BY_HOUR = [3, 2, 1, 1, 1, 2, 5, 8, 10, 9, 8, 9, 12, 11, 9, 8, 9, 10, 11, 13, 14, 13, 9, 5]
ASSETS = ["/static/site.css", "/static/site.js", "/static/logo.svg", "/static/serif.woff2", "/favicon.ico"]
MISSING = ["/apple-touch-icon.png", "/sports/live-scores", "/movies/listings-2019", "/finance/rates.html"]
SEARCHES = ["https://search.example/", "https://www.finder.example/"]
SOCIAL = ["https://social.example/", "https://forum.example/t/weekend-reading"]
NEWSLETTER = "?utm_source=newsletter&utm_medium=email&utm_campaign=march"
BLINK = "AppleWebKit/537.36 (KHTML, like Gecko) Chrome/145.0.0.0"
WEBKIT = "AppleWebKit/605.1.15 (KHTML, like Gecko) Version/18.6"
BROWSERS = [
    f"Mozilla/5.0 (Windows NT 10.0; Win64; x64) {BLINK} Safari/537.36",
    f"Mozilla/5.0 (Linux; Android 10; K) {BLINK} Mobile Safari/537.36",
    f"Mozilla/5.0 (iPhone; CPU iPhone OS 18_6 like Mac OS X) {WEBKIT} Mobile/15E148 Safari/604.1",
    f"Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) {WEBKIT} Safari/605.1.15",
    "Mozilla/5.0 (X11; Linux x86_64; rv:148.0) Gecko/20100101 Firefox/148.0",
]
CRAWLERS = [
    "Mozilla/5.0 (compatible; Googlebot/2.1)",
    "Mozilla/5.0 (compatible; bingbot/2.0)",
    "Mozilla/5.0 (compatible; AhrefsBot/7.0)",
    "Mozilla/5.0 (compatible; GPTBot/1.2)",
    "python-requests/2.32.3",
]

Line = tuple[int, str]  # seconds since START, and the text


@dataclass(frozen=True)
class Client:
    address: str
    agent: str
    login: str = "-"

    def get(self, second: int, target: str, referrer: str = "-", status: int = 200) -> Line:
        time = START + timedelta(seconds=second)
        path = target.partition("?")[0].rstrip("/")
        size = {200: 4000 + zlib.crc32(path.encode()) % 40_000, 301: 162, 304: 0, 404: 1270}[status]
        request = f'[{time:%d/%b/%Y:%H:%M:%S %z}] "GET {target} HTTP/1.1" {status} {size}'
        return second, f'{self.address} - {self.login} {request} "{referrer}" "{self.agent}"'


def read_paths() -> list[str]:
    with (FOLDER / "pages.csv").open(encoding="utf-8", newline="") as file:
        return [row["url"].removeprefix(SITE) for row in csv.DictReader(file)]


def pick_article(rng: Random, paths: list[str], interest: str) -> str:
    """Mostly from the reader's own section, whose first articles are the most read."""
    section = rng.choices([interest, rng.choice(list(SECTIONS)), "/news"], [85, 12, 3])[0]
    articles = [path for path in paths if path.startswith(section + "/")]
    return rng.choices(articles, [1 / (rank + 4) for rank in range(len(articles))])[0]


def pick_arrival(rng: Random, article: str, interest: str) -> tuple[str, str, str]:
    """The first page of a session, its query and its referrer."""
    arrivals = [
        (article, "", rng.choice(SEARCHES)),
        (article, rng.choice(["", "?utm_source=social&utm_medium=post"]), rng.choice(SOCIAL)),
        (article, NEWSLETTER, "-"),
        ("/", "", "-"),
        (interest, "", "-"),
    ]
    return rng.choices(arrivals, [42, 14, 10, 24, 10])[0]


def pick_link(rng: Random, paths: list[str], interest: str, source: str) -> str:
    """The page that a reader opens from `source`."""
    if source == "/" and rng.random() < 0.6:
        return interest
    return pick_article(rng, [path for path in paths if path != source], interest)


def session(rng: Random, reader: Client, paths: list[str], interest: str, second: int, fetched: set[str]) -> list[Line]:
    """One sitting. `fetched` is the browser's cache, which lasts all week."""
    page, query, referrer = pick_arrival(rng, pick_article(rng, paths, interest), interest)
    lines = []
    if referrer in SOCIAL and rng.random() < 0.2:  # a link from before the site moved its articles
        lines.append(reader.get(second, f"/articles{page}.html", referrer, 301))
    trail: list[tuple[str, str]] = []  # the pages that the back button leads through, each with its address
    while True:
        is_article = page.count("/") == 2
        target = page + ("/" if page != "/" and rng.random() < 0.06 else "") + query
        lines.append(reader.get(second, target, referrer, 304 if target in fetched else 200))
        assets = [*ASSETS, f"/images{page}.jpg"] if is_article else ASSETS
        lines += [reader.get(second + 1, asset, SITE + target) for asset in assets if asset not in fetched]
        fetched.update([target, *assets])
        if rng.random() < 0.015:
            lines.append(reader.get(second + 2, rng.choice(MISSING), SITE + target, 404))
        if is_article and rng.random() < 0.25:
            return lines
        second += rng.randint(25, 240) if is_article else rng.randint(5, 30)
        trail.append((page, SITE + target))
        if len(trail) > 1 and rng.random() < 0.12:  # back to a cached page, which the server never sees
            trail.pop()
        source, referrer = trail[-1]
        page, query = pick_link(rng, paths, interest, source), ""


def reader_lines(rng: Random, paths: list[str], number: int) -> Iterator[Line]:
    network = rng.choice(["198.51.100.", "203.0.113."])
    address = network + str(rng.randint(1, 254)) if number % 3 else f"2001:db8:{number:x}::{rng.getrandbits(16):x}"
    reader = Client(address, rng.choice(BROWSERS), f"member{number:03}" if number % 40 == 0 else "-")
    interest = rng.choices(list(SECTIONS), [share for share, _ in SECTIONS.values()])[0]
    favorite_hour = SECTIONS[interest][1]
    hours = [traffic * (3 if abs(hour - favorite_hour) <= 1 else 1) for hour, traffic in enumerate(TRAFFIC_BY_HOUR)]
    fetched: set[str] = set()
    for day in sorted(rng.sample(range(7), rng.choices(range(1, 8), [18, 26, 24, 15, 9, 5, 3])[0])):
        second = day * DAY + rng.choices(range(24), hours)[0] * 3600 + rng.randrange(3600)
        yield from session(rng, reader, paths, interest, second, fetched)


def crawler_lines(rng: Random, paths: list[str]) -> Iterator[Line]:
    for number, agent in enumerate(CRAWLERS, 10):
        crawler = Client(f"192.0.2.{number}", agent)
        for day in range(7):
            second = day * DAY + rng.randrange(DAY)
            for target in ["/robots.txt", "/sitemap.xml", *rng.sample(paths, rng.randint(30, len(paths)))]:
                second += rng.randint(2, 40)
                yield crawler.get(second, target)
    feed_reader = Client("192.0.2.50", "Feedfetcher-Google")
    for second in range(420, WEEK, 1800):
        yield feed_reader.get(second, "/feed.xml", status=rng.choice([200, 304, 304, 304]))


def broken_lines(rng: Random) -> Iterator[Line]:
    """What real logs hold too: idle connections, writes cut short, and a stray error message."""
    for _ in range(4):
        client = Client(f"203.0.113.{rng.randint(1, 254)}", BROWSERS[0])
        second, line = client.get(rng.randrange(WEEK), "/")
        yield second, line.partition('"')[0] + '"-" 408 0 "-" "-"'
        second, line = client.get(rng.randrange(WEEK), "/")
        yield second, line[: rng.randint(20, 40)]
    yield rng.randrange(WEEK), "[warn] worker process 2114 exited on signal 9"


def make_log() -> bytes:
    rng = Random(SEED)
    paths = read_paths()
    lines = [line for number in range(1, READERS + 1) for line in reader_lines(rng, paths, number)]
    lines += [*crawler_lines(rng, paths), *broken_lines(rng)]
    lines.sort(key=lambda line: line[0])
    return "".join(f"{text}\n" for second, text in lines if second < WEEK).encode()


if __name__ == "__main__":
    destination = Path(sys.argv[1]) if len(sys.argv) > 1 else FOLDER / "access.log.gz"
    # With no name or time in its header, the archive is the same on every run.
    with destination.open("wb") as file, gzip.GzipFile("", "wb", fileobj=file, mtime=0) as archive:
        archive.write(make_log())
