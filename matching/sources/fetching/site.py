"""Bringing a folder of pages up to date with a live site: which addresses to ask for, and what each answer means."""

import heapq
import re
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any
from urllib.parse import unquote, urljoin

import polars as pl

from matching.errors import InputError
from matching.logs.page_rules import Drop, PersonalPart, are_searches, judge_pages, personal_parts
from matching.logs.settings import ViewSettings
from matching.sources.fetching.client import ROBOT, Answer, Client, Failed, Refused, Stopped
from matching.sources.fetching.folder import PageFolder, Visit, identity, open_folder
from matching.sources.fetching.listings import Listings, is_html
from matching.sources.fetching.settings import FetchSettings
from matching.sources.html_pages import (
    MAX_PAGE_BYTES,
    SiteTemplate,
    decoded,
    html_page,
    redirect_in,
    resolved,
    titles_in,
)
from matching.sources.markup import parse_html
from matching.sources.web_roots import NOINDEX
from matching.urls import EMAIL, dropped_parameters, page_keys, split_url

_HOUR = 3600
# A page with no date is asked for again after this long; those that have waited longest are asked for by every call.
UNDATED_HOURS, UNDATED_PER_CALL = 12, 100
DATED_HOURS = 7 * 24  # since a sitemap's dates can be wrong
LATEST_PAGES = 100  # checked as often as those with no date: a story may turn grim and keep its date
_SECRET = re.compile(r"token|secret|passw|pwd|sig|nonce|jwt|otp|auth|key|sess|mail|subscriber|recipient|login", re.I)
_EMAIL = re.compile(r"[\w.+-]" + EMAIL.removeprefix(r"[\w.+-]+"))
# Some sites act on a GET.
_ACTION = (
    r"(?i)[/?&=_](?:un-?sub(?:scribe)?|opt-?out|log-?(?:out|off)|sign-?out|delete|remove|add[-_]to[-_]\w+|(?:up|down)vote)"
    r"(?:$|[/?&=.])|[?&](?:action|do|cmd)="
)
_NEW, _CHANGED, _UNCHANGED, _GONE, _FAILED = "new", "changed", "unchanged", "gone", "failed"
_MOVED, _PROTECTED, _NO_HTML = "redirected", "behind a login", "not HTML"


def fetch_site(
    address: str,
    out: str,
    settings: FetchSettings,
    views: ViewSettings,
    read_in_logs: Callable[[], Sequence[str]] | None,
    show: Callable[[str], None],
) -> list[tuple[str, str]]:
    """Gives the lines of a summary. `read_in_logs` gives the keys of the logs' public pages, the busiest first."""
    with closing(Client(address, settings)) as client, open_folder(out) as folder:
        if other := next((held.url for held in folder.pages.values() if not client.is_own(held.url)), None):
            raise InputError(f"--out {out} holds the pages of {urljoin(other, '/')}. Name another folder.")
        call = _Call(client, folder, views, show)
        call.run(settings.max_pages, read_in_logs)
        lines = list(call.summary(out))
        if not folder.pages:
            raise InputError(f"{client.home}: no page could be read. " + " ".join(f"{a}: {b}." for a, b in lines[:-1]))
        return lines


class _Call:
    def __init__(self, client: Client, folder: PageFolder, views: ViewSettings, show: Callable[[str], None]) -> None:
        self._client, self._folder, self._views, self._show = client, folder, views, show
        self._listings = Listings(client, folder, self._check_listing, show)
        self._template = SiteTemplate()
        self._known: dict[str, str] = {}  # the address to ask for, by identity
        self._changed: dict[str, str] = {}  # of the listed ones
        self._done: set[str] = set()
        self._waiting: deque[str] = deque()
        self._outcomes: dict[str, list[str]] = defaultdict(list)
        self._left_out: dict[str, set[str]] = defaultdict(set)
        self._failures: dict[str, list[str]] = defaultdict(list)
        self._follows_links, self._in_logs, self._stop = False, 0, ""

    def run(self, max_pages: int, read_in_logs: Callable[[], Sequence[str]] | None) -> None:
        try:
            home = self._home()
            busiest = read_in_logs() if read_in_logs else []
            self._listings.read(home)
            # A sitemap that fails today must not set off a crawl.
            was_listed = self._listings.faults and any(
                seen.changed is not None for seen in self._folder.visits.values()
            )
            self._follows_links = not (read_in_logs or self._listings.pages or was_listed)
            self._plan(home, busiest)
            for asked in range(max_pages + 1):
                while self._waiting and self._waiting[0] in self._done:
                    self._waiting.popleft()
                if not self._waiting:
                    return
                if asked == max_pages:
                    raise Stopped(f"it reached --max-pages {max_pages}")
                self._show(f"{asked:,} of {asked + len(self._waiting):,} pages: {self._known[self._waiting[0]][:80]}")
                self._visit(self._waiting[0])
                self._waiting.popleft()
        except Stopped as stop:
            self._stop = str(stop)

    def _home(self) -> Answer:
        """If it fails, so may all, and a site that is down must not pass for one whose pages are gone."""
        url = self._client.home
        try:
            home = self._listings.get(url)
            if home.status != 200:
                raise Failed(f"status {home.status}")
            self._listings.start_with(home)
            if is_html(home):
                tree = parse_html(decoded(home.body, home.charset), url)
                self._template = SiteTemplate(titles=frozenset(titles_in(tree)[:2]) - {""})
        except Failed as fault:
            fix = f"Check the address, and that the site lets {ROBOT} in."
            if "SSL" in str(fault):
                fix = "Check the site's certificate. If it has none, begin the address with http://."
            raise InputError(f"{url}: {fault}. {fix}") from None
        except Refused as refusal:
            fixes = {
                Refused.OTHER_SITE: f"leads to {refusal.url}. If that is your site, name it.",
                Refused.ROBOTS: f"is closed by robots.txt. Add the lines `User-agent: {ROBOT}` and `Allow: /` to it.",
            }
            raise InputError(
                f"{url} {fixes.get(refusal.reason, 'leads to a private page, such as a login.')}"
            ) from None
        return home

    def _plan(self, home: Answer, busiest: Sequence[str]) -> None:
        """New pages first, the busiest and then the latest; then changed ones; then those that may have changed."""
        listed = dict(sorted(self._listings.pages.items(), key=lambda entry: entry[1], reverse=True))
        spelt = {identity(url): url for url in self._allowed([url.partition("#")[0] for url in listed])}
        self._changed = {identity(url.partition("#")[0]): changed for url, changed in reversed(listed.items())}
        own = [key for key in busiest if split_url(key)[0] in (None, split_url(home.url)[0])]
        read = self._allowed([urljoin(home.url, split_url(key)[1]) for key in own if not key.endswith("?*")], False)
        self._in_logs = len(read)
        held = {key: page.url for key, page in self._folder.pages.items()}
        unlisted = {key: url for key, url in held.items() if spelt.get(key) != url}
        for key in unlisted.keys() - set(map(identity, self._allowed(list(unlisted.values())))):
            self._drop(key, _GONE)
            del held[key]
        self._known = {identity(url): url for url in read} | spelt | held
        if self._follows_links:
            self._known = self._linked(self._folder.links()) | self._known
        if not self._listings.faults:
            self._folder.visits = {key: visit for key, visit in self._folder.visits.items() if key in self._known}
        self._waiting.extend(self._due(key for key in self._known if key != identity(home.url)))
        if is_html(home) and self._allowed([home.url]):
            self._finish(identity(home.url), home.url, self._outcome(home))

    def _due(self, keys: Iterable[str]) -> Iterator[str]:
        now, changed, doubtful = time.time(), [], []
        latest = set(heapq.nlargest(LATEST_PAGES, self._changed, key=self._changed.__getitem__))
        for key in keys:
            hours = UNDATED_HOURS if key in latest else DATED_HOURS
            visit, date = self._folder.visits.get(key), self._changed.get(key)
            is_lost = visit and visit.outcome in (_NEW, _CHANGED, _UNCHANGED) and key not in self._folder.pages
            if is_lost or (visit is None and key not in self._folder.pages):
                yield key
            elif visit is None or (date != visit.changed and not (date is None and self._listings.faults)):
                changed.append(key)
            elif self._may_have_changed(key, visit) or now - visit.time > hours * _HOUR:
                doubtful.append((visit.time, key))
        yield from changed
        for place, (asked, key) in enumerate(sorted(doubtful)):
            if place < UNDATED_PER_CALL or now - asked > UNDATED_HOURS * _HOUR:
                yield key

    def _may_have_changed(self, key: str, visit: Visit) -> bool:
        is_undated = key in self._folder.pages and not _is_exact(self._changed.get(key), visit)
        return is_undated or visit.outcome in (_GONE, _FAILED)

    def _visit(self, key: str) -> None:
        url = self._known[key]
        try:
            answer = self._client.get(url, MAX_PAGE_BYTES, self._check_page, self._validators)
            if (target := identity(answer.url)) == key:
                outcome = self._outcome(answer)
            else:
                if target not in self._done and answer.status in (200, 304):
                    self._finish(target, answer.url, self._outcome(answer))
                elif answer.status not in (200, 304, 404, 410):
                    raise Failed(f"status {answer.status}")
                if answer.is_detour and key in self._folder.pages:  # as to a notice of maintenance
                    raise Failed("redirected for now")
                outcome = self._drop(key, _MOVED)
        except Refused as refusal:
            if refusal.reason == Refused.PRIVATE and refusal.url != url:
                outcome = self._restrict(url)
            else:
                outcome = self._drop(key, refusal.reason)
        except (Failed, InputError) as fault:
            self._failures[str(fault).removeprefix(f"{url}: ").partition(". ")[0]].append(url)
            outcome = _FAILED
        self._finish(key, url, outcome)

    def _outcome(self, answer: Answer) -> str:
        """Stores the page, or takes it away."""
        key = identity(answer.url)
        if answer.status == 304:
            return _UNCHANGED
        if answer.status in (404, 410, 451):
            return self._drop(key, _GONE)
        if answer.status == 401:
            return self._restrict(answer.url)
        if answer.status != 200:
            raise Failed(f"status {answer.status}")
        if not is_html(answer):
            return self._drop(key, _NO_HTML)
        tree = parse_html(decoded(answer.body, answer.charset), answer.url)
        if (target := redirect_in(tree)) is not None:
            self._queue(filter(None, [resolved(answer.url, target)]))
            return self._drop(key, _MOVED)
        page: dict[str, Any] = html_page(tree, answer.url, self._template)
        page["noindex"] |= bool(NOINDEX.search(answer.headers.get("X-Robots-Tag", "")))
        if self._follows_links:
            self._queue(page["links"])
        is_new = key not in self._folder.pages
        differs = self._folder.put(
            page | {"linked_urls": page["links"], "private": False, "validators": answer.validators}
        )
        return _NEW if is_new else _CHANGED if differs else _UNCHANGED

    def _restrict(self, url: str) -> str:
        self._folder.put({"url": url, "private": True, "validators": {}})
        return _PROTECTED

    def _drop(self, key: str, outcome: str) -> str:
        if url := self._folder.pages[key].url if key in self._folder.pages else None:
            self._folder.remove(key)
            self._outcomes["removed"].append(url)
        return outcome

    def _finish(self, key: str, url: str, outcome: str) -> None:
        self._done.add(key)
        self._outcomes[outcome].append(url)
        self._folder.note(key, Visit(time.time(), outcome, self._changed.get(key)))

    def _queue(self, links: Iterable[str]) -> None:
        found = {key: url for key, url in self._linked(links).items() if key not in self._known}
        self._known |= found
        self._waiting.extend(found)

    def _linked(self, links: Iterable[str]) -> dict[str, str]:
        """Anybody may have written a link, so one that could be somebody's own is not followed."""
        urls = self._allowed(sorted({link.partition("#")[0] for link in links}), False)
        keys = page_keys(pl.Series(urls, dtype=pl.String))
        plain = (personal_parts(keys) == int(PersonalPart.NONE)).to_list()
        # Asked for as it was written, closing slash and all, but with only the query that its key keeps.
        bare = (url.partition("?")[0] + "".join(key.partition("?")[1:]) for url, key in zip(urls, keys, strict=True))
        return {key: url for key, url, is_plain in zip(keys, bare, plain, strict=True) if is_plain}

    def _validators(self, url: str) -> dict[str, str]:
        held = self._folder.pages.get(identity(url))
        return held.validators if held and held.url == url else {}

    def _allowed(self, urls: Sequence[str], is_counted: bool = True) -> list[str]:
        allowed = []
        for url, reason in zip(urls, self._reasons(urls), strict=True):
            reason = self._client.refusal(url) or reason
            if reason is None:
                allowed.append(url)
            elif is_counted:
                self._left_out[reason].add(url)
        return allowed

    def _reasons(self, urls: Sequence[str]) -> list[str | None]:
        """Why each is not to be requested, by the rules that `admatch run` has for page views."""
        keys = page_keys(pl.Series(urls, dtype=pl.String)).rename("page")
        is_personal = keys.to_frame().select(pl.col("page").str.contains(_ACTION) | are_searches(pl.col("page")))[:, 0]
        return [
            Refused.PRIVATE
            if drop == Drop.PRIVATE or personal or _holds_secret(url)
            else Refused.NO_PAGE
            if drop
            else None
            for url, drop, personal in zip(urls, judge_pages(keys, self._views), is_personal, strict=True)
        ]

    def _check_page(self, url: str) -> None:
        if url != self._known.get(identity(url)) and (reason := self._reasons([url])[0]):
            raise Refused(reason, url)

    def _check_listing(self, url: str) -> None:
        if self._reasons([url]) == [Refused.PRIVATE]:
            raise Refused(Refused.PRIVATE, url)

    def summary(self, out: str) -> Iterator[tuple[str, str]]:
        listings, outcomes = self._listings, self._outcomes
        found = [
            f"{len(listings.pages):,} addresses in sitemaps ({listings.sitemaps:,}) and feeds ({listings.feeds:,})"
        ]
        found = (
            ["no sitemap or feed" + ", so links were followed" * self._follows_links] if not listings.pages else found
        )
        yield "Found", "; ".join(found + [f"{self._in_logs:,} pages in the logs"] * bool(self._in_logs))
        counts = (f"{len(outcomes[name]):,} {name}" for name in (_NEW, _CHANGED, _UNCHANGED, "removed"))
        not_due = len(self._folder.pages.keys() - self._done - set(self._waiting))
        yield "Read", ", ".join(counts) + f"; {not_due:,} not due to be asked for" * bool(not_due)
        for reason in (_GONE, _MOVED, _NO_HTML, _PROTECTED, Refused.ROBOTS, Refused.OTHER_SITE, Refused.NO_PAGE):
            if urls := self._left_out[reason].union(outcomes[reason]):
                yield "Left out", f"{len(urls):,} {reason}, such as {min(urls)[:200]}"
        if private := self._left_out[Refused.PRIVATE].union(outcomes[Refused.PRIVATE]):
            yield "Left out", f"{len(private):,} private, which were not requested"
        for cause, failed in self._failures.items():
            yield "Failed", f"{len(failed):,} ({cause}), such as {failed[0][:200]}. Any earlier text is kept"
        for fault in listings.faults[:5]:
            yield "Failed", fault
        if self._stop:
            left = f", with {len(self._waiting):,} pages to go" * bool(self._waiting)
            yield "Note", f"It stopped early{left}: {self._stop}. The next call goes on from there"
        if listings.feeds and not (listings.sitemaps or self._in_logs):
            yield "Note", "A feed lists only the latest pages. Add --logs, or a sitemap, to find the rest"
        yield "Pages", f"{len(self._folder.pages):,} in {out}, for --pages"


def _holds_secret(url: str) -> bool:
    """In the part that its key leaves out."""
    return bool(_EMAIL.search(unquote(url))) or any(map(_SECRET.search, dropped_parameters(url)))


def _is_exact(changed: str | None, visit: Visit) -> bool:
    """Whether a page's date would show its next change. A day alone does not, while that day may still go on."""
    day_before = time.strftime("%Y-%m-%d", time.gmtime(visit.time - 24 * _HOUR))
    return bool(changed) and (len(str(changed)) > len(day_before) or str(changed) < day_before)
