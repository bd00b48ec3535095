"""Polite, bounded requests to one site."""

import time
import urllib.request
from collections.abc import Callable, Mapping
from email.message import Message
from importlib.metadata import version
from typing import NamedTuple
from urllib.parse import unquote, urljoin

import urllib3
from protego import Protego
from urllib3.exceptions import HTTPError, InvalidHeader, LocationParseError
from urllib3.util import Retry, Url, parse_url

from matching.errors import InputError
from matching.sources.fetching.settings import FetchSettings

ROBOT = "admatch-bot"
REQUEST_SECONDS = 30
MAX_REDIRECTS = 5
MAX_ROBOTS_BYTES = 500 << 10  # as much as RFC 9309 has a crawler read
_BUSY = (429, 503)
_FIRST_WAIT, _LONGEST_WAIT, _RETRIES = 1.0, 120.0, 2
_RECOVERY = 0.95  # by which each good answer shortens a pause that was lengthened
_FAILURES_IN_A_ROW = 10
_CHUNK = 1 << 16


class Answer(NamedTuple):
    url: str
    """After redirects."""
    status: int
    headers: Mapping[str, str]
    body: bytes
    is_detour: bool = False
    """Whether a redirect on the way was only temporary."""

    @property
    def validators(self) -> dict[str, str]:
        """The headers with which to ask whether this has changed."""
        names = {"If-None-Match": "ETag", "If-Modified-Since": "Last-Modified"}
        return {asked: self.headers[given] for asked, given in names.items() if given in self.headers}

    @property
    def charset(self) -> str | None:
        header = Message()
        header["Content-Type"] = self.headers.get("Content-Type", "")
        return header.get_content_charset()


class Refused(Exception):
    """An address that must not be requested. Its text is the reason, which is one of those below."""

    OTHER_SITE, PRIVATE, NO_PAGE, ROBOTS = "on another host", "private", "no page", "closed by robots.txt"

    def __init__(self, reason: str, url: str) -> None:
        super().__init__(reason)
        self.reason, self.url = reason, url


class Failed(Exception):
    """A request that brought no usable answer. Its text is the cause, in a few words."""


class Stopped(Exception):
    """This call should ask for nothing more. Its text says why."""


class Client:
    def __init__(self, address: str, settings: FetchSettings) -> None:
        self.home = address if "://" in address else f"https://{address.strip()}"
        if (parsed := _parsed(self.home)) is None:
            raise InputError(
                f"{address.rpartition('@')[2]} is not the address of a site. "
                "Write it like https://example.com, with no name or password."
            )
        self.home, self._site = parsed._replace(path=parsed.path or "/", fragment=None).url, _site(parsed)
        self._headers = urllib3.make_headers(
            accept_encoding="gzip", user_agent=f"{ROBOT}/{version('admatch')} (reads the pages of its own site)"
        )
        self._pool = _pool(parsed)
        self._robots: dict[str, Protego] = {}
        self._usual_pause = self._pause = 1 / settings.rate
        self._next_request, self._failures = 0.0, 0
        self._minutes, self._deadline = settings.max_minutes, time.monotonic() + 60 * settings.max_minutes

    def close(self) -> None:
        self._pool.clear()

    def is_own(self, url: str) -> bool:
        """On the host that the user named or its www twin, and on the same port."""
        return (parsed := _parsed(url)) is not None and _site(parsed) == self._site

    def refusal(self, url: str) -> str | None:
        """Why an address must not be requested, as far as is known without a request."""
        if not self.is_own(url):
            return Refused.OTHER_SITE
        robots = self._robots.get("/".join([*url.split("/")[:3], "robots.txt"]))
        return Refused.ROBOTS if robots and not robots.can_fetch(url, ROBOT) else None

    def robots(self, url: str) -> Protego:
        """Those of the address's origin. As RFC 9309 has it, none allows everything, and a fault nothing."""
        if (address := urljoin(url, "/robots.txt")) not in self._robots:
            try:
                answer = self._follow(address, MAX_ROBOTS_BYTES, self._check_own, lambda _: {}, is_cut_short=True)
            except Refused:
                answer = Answer(address, 404, {}, b"")
            except Failed as fault:
                raise Failed(f"{address} cannot be read: {fault}") from None
            robots = Protego.parse(answer.body.decode("utf-8-sig", "replace"))
            self._usual_pause = max(self._usual_pause, robots.crawl_delay(ROBOT) or 0)
            self._robots[address] = robots
        return self._robots[address]

    def get(
        self, url: str, limit: int, check: Callable[[str], None], validators: Callable[[str], Mapping[str, str]]
    ) -> Answer:
        """Each address on the way must pass `check`, and is asked with its `validators`. `limit` is in bytes."""

        def check_all(address: str) -> None:
            self._check_own(address)
            check(address)
            if not self.robots(address).can_fetch(address, ROBOT):
                raise Refused(Refused.ROBOTS, address)

        return self._follow(url, limit, check_all, validators)

    def _check_own(self, url: str) -> None:
        if not self.is_own(url):
            raise Refused(Refused.OTHER_SITE, url)

    def _follow(
        self,
        url: str,
        limit: int,
        check: Callable[[str], None],
        validators: Callable[[str], Mapping[str, str]],
        is_cut_short: bool = False,
    ) -> Answer:
        is_detour = False
        for _ in range(MAX_REDIRECTS + 1):
            check(url)
            answer = self._patiently(url, limit, validators(url))
            if len(answer.body) > limit and not is_cut_short:
                raise Failed(f"over the limit of {limit / 1e6:.0f} MB")
            if answer.status not in (301, 302, 303, 307, 308):
                return answer._replace(is_detour=is_detour)
            is_detour |= answer.status not in (301, 308)
            try:
                # A header is read as Latin-1, but servers write addresses in UTF-8.
                target = answer.headers["Location"].encode("latin-1").decode(errors="replace")
                url = urljoin(url, target).partition("#")[0]
            except (KeyError, ValueError):
                raise Failed("a redirect to no address") from None
        raise Failed(f"over {MAX_REDIRECTS} redirects")

    def _patiently(self, url: str, limit: int, validators: Mapping[str, str]) -> Answer:
        if self._failures >= _FAILURES_IN_A_ROW:
            raise Stopped(f"{_FAILURES_IN_A_ROW} requests in a row failed")
        for attempt in range(_RETRIES + 1):
            self._failures += 1
            answer = self._request(url, limit, validators)
            if answer.status not in _BUSY:
                break
            wait = max(_retry_after(answer), _FIRST_WAIT * 2**attempt)
            if wait > _LONGEST_WAIT:
                raise Stopped(f"the server asks for a pause of {wait:,.0f} seconds")
            self._pause = min(2 * max(self._pause, self._usual_pause), _LONGEST_WAIT)
            self._next_request = time.monotonic() + max(wait, self._pause)
        if answer.status in _BUSY or answer.status >= 500:
            self._failures -= answer.status not in _BUSY  # one broken section must not keep the rest from being read
            raise Failed(f"status {answer.status}")
        self._failures, self._pause = 0, self._pause * _RECOVERY
        return answer

    def _request(self, url: str, limit: int, validators: Mapping[str, str]) -> Answer:
        """The body is read only after status 200, and only to just past the `limit`, however far it would unpack."""
        if max(self._next_request, time.monotonic()) > self._deadline:
            raise Stopped(f"it reached --max-minutes {self._minutes:g}")
        time.sleep(max(self._next_request - time.monotonic(), 0))
        start, body = time.monotonic(), bytearray()
        self._next_request = start + max(self._pause, self._usual_pause)
        try:
            response = self._pool.request(
                "GET",
                url,
                headers={**self._headers, **validators},
                redirect=False,
                retries=Retry(total=1, connect=0, other=0, respect_retry_after_header=False),  # a stale connection
                timeout=REQUEST_SECONDS,
                preload_content=False,
            )
            try:
                while response.status == 200 and len(body) <= limit and (chunk := response.read1(_CHUNK)):
                    body += chunk
                    if time.monotonic() - start > REQUEST_SECONDS:
                        raise Failed(f"no whole answer in {REQUEST_SECONDS} seconds")
                if response.length_remaining == 0:
                    response.drain_conn()
                elif response.status == 200 and len(body) <= limit and response.length_remaining:
                    raise Failed("the answer broke off")
            finally:
                response.close()
                response.release_conn()
        except (HTTPError, OSError, ValueError) as error:
            raise Failed(_cause(error)) from None
        return Answer(url, response.status, response.headers, bytes(body))


def _parsed(url: str) -> Url | None:
    """By the parser that will also make the request, so that the two cannot disagree on the host."""
    try:
        parsed = parse_url(url)
    except LocationParseError:
        return None
    return parsed if parsed.scheme in ("http", "https") and parsed.host and parsed.auth is None else None


def _site(url: Url) -> tuple[str, int | None]:
    is_usual = url.port in (None, 443 if url.scheme == "https" else 80)
    return str(url.host).removeprefix("www."), None if is_usual else url.port


def _pool(home: Url) -> urllib3.PoolManager:
    """Through the proxy that the environment names, as other programs go."""
    proxy = urllib.request.getproxies().get(str(home.scheme))
    if not proxy or urllib.request.proxy_bypass(str(home.host)):
        return urllib3.PoolManager()
    through = parse_url(proxy if "://" in proxy else f"http://{proxy}")
    login = urllib3.make_headers(proxy_basic_auth=unquote(through.auth)) if through.auth else None
    return urllib3.ProxyManager(through.url, proxy_headers=login)


def _retry_after(answer: Answer) -> float:
    try:
        return Retry().parse_retry_after(answer.headers.get("Retry-After", "0"))
    except InvalidHeader:
        return 0


def _cause(error: BaseException) -> str:
    """The innermost error says most: `Connection refused`, not `Max retries exceeded`."""
    while error.__cause__ is not None:
        error = error.__cause__
    return (getattr(error, "strerror", None) or str(error))[:120]
