"""Which requests are for pages that a person reads, and which addresses may be somebody's own."""

import re
from collections.abc import Sequence
from enum import IntEnum

import numpy as np
import polars as pl
from crawlerdetect.providers import crawlers, exclusions
from crawleruseragents import CRAWLER_USER_AGENTS_DATA

from matching.logs.settings import ViewSettings
from matching.urls import EMAIL, SELECTS_CONTENT, key_spelling


class Drop(IntEnum):
    """Why a request is no page view. Of several reasons, the first counts. The name in lower case is the count's."""

    KEPT = 0
    NOT_GET = 1
    ERROR = 2
    REDIRECT_OR_PARTIAL = 3
    ASSET = 4
    FEED = 5
    HEALTH_CHECK = 6
    API = 7
    PREFETCH = 8
    CRAWLER = 9
    PRIVATE = 10
    EXCLUDED = 11
    OUTSIDE_DATES = 12
    OTHER_SITE = 13
    ROBOT_BEHAVIOUR = 14
    SHARED_ADDRESS = 15
    BACKGROUND_CALL = 16
    AD_EVENT = 17  # overrules the rest, since a pixel looks like an asset and a click like a redirect


class PersonalPart(IntEnum):
    """What part of a page's address may be somebody's own."""

    NONE = 0
    QUERY = 1
    PATH = 2


_ASSET_ENDINGS = (
    "css js mjs map wasm swf class jar webmanifest "
    "gif jpg jpeg jfif png apng webp avif heic svg svgz ico cur bmp tif tiff xbm xpm psd eps "
    "woff woff2 ttf otf eot "
    "mp3 m4a aac wav au aif aiff ogg oga flac mid ra ram mp4 m4v m4s ts m3u8 mpd mpg mpeg mov qt avi wmv flv webm mkv "
    "ogv vtt srt "
    "pdf ps txt csv tsv ics rtf doc docx xls xlsx ppt pptx odt ods odp wp wp5 wpd wk1 epub xsl xslt log conf "
    "zip gz tgz bz2 xz zst z tar rar 7z hqx sit exe msi dmg pkg apk deb rpm iso bin dat gem sh py rb"
)
_NOT_PAGES = {
    Drop.ASSET: (
        rf"^[^?]*\.({'|'.join(_ASSET_ENDINGS.split())})($|\?|%20)"
        r"|^/(\.well-known|cdn-cgi|_next/(static|image)|_nuxt|wp-content|wp-includes)($|[/?])"
        r"|^/(cgi-bin|htbin)/(imagemap|htimage)|\.axd($|\?)"
        r"|^/((readme|liesmich)\.html|wp-(config|load|settings|blog-header|links-opml|mail|trackback)\.php)($|\?)"
    ),
    Drop.FEED: (
        r"^([^?]*(\.(xml|rss|atom|rdf)|(?-i:/(feed|rss2?|feed/atom)))|/atom)($|\?)"
        r"|^/feeds/|[?&](feed|flav|format)=(rss|atom|rdf)"
    ),
    # A bare /health or /status may well be a section, so only what machines alone would name counts.
    Drop.HEALTH_CHECK: (
        r"^/([_-]/?health|healthz|health[_-]?check|elb-status|readyz|livez|alive|ping|heartbeat|metrics"
        r"|(server|nginx|stub|fpm)[_-]status)(\.[a-z]+)?($|\?)|^/actuator/"
    ),
    Drop.API: (
        r"^/(api|graphql|ajax|rest/v\d+|wp-json|socket\.io|_next/data)($|[/?])|^[^?]*\.jsonp?($|\?)"
        r"|/(admin-ajax|xmlrpc|wp-cron)\.php|[?&](rest_route|wc-ajax)="
    ),
    Drop.PREFETCH: r"[?&]_rsc=",
}
_CAN_BE_INCLUDED = (Drop.FEED, Drop.HEALTH_CHECK, Drop.API, Drop.PRIVATE)
PRIVATE_PAGE = (
    r"^(/[a-z]{2}([-_][a-z]{2})?)?(/(users?|auth|customer|members?|shop|store))?"
    r"/(admin|administrator|phpmyadmin|log-?(in|out|on)|sign[-_]?(in|out|up)|register|oauth2?|sso|auth"
    r"|(my-?)?accounts?|settings|dashboard|checkouts?|cart|basket|orders?|billing|invoices?|unsubscribe"
    r"|verify|confirm|activate|invites?|invitations?|reset|passwords?)(\.[a-z]+)?($|[/?])"
    r"|/(wp-admin|wp-login\.php|(reset|forgot|lost|change)[-_]?password|password[-_]?reset"
    r"|(verify|confirm)[-_]?e?mail|magic[-_]?link)($|[/?.])|[?&]preview=true"
)
_PERSONAL = rf"{EMAIL}|eyJ[\w-]{{8,}}\.[\w-]{{8,}}"  # the second is a JSON Web Token
# These may be a secret or somebody's address, or just an article's id.
_TOKEN = (
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"  # a UUID
    r"|[0-9a-f]{16}|[0-9][a-z][0-9a-z]{14}|[0-9a-z]{14}[0-9][a-z]|[0-9a-z]{7}[0-9][a-z][0-9a-z]{7}"
    r"|(?-i:([a-z0-9][A-Z][\w-]*){4})"  # Base64
    r"|\d{1,3}(\.\d{1,3}){3}|([0-9a-f]{1,4}:){2}[0-9a-f:]+"
)
# A short code is known by how often it turns between letters, digits and case, or by the folder that it lies in.
_SHORT_CODE = (
    r"([/=]([a-z]*(\d+[a-z]+){2,}\d+|\d*([a-z]+\d+){2,}[a-z]+|(?-i:[A-Za-z]?([a-z]{1,2}[A-Z]{1,2}\d+[A-Za-z]{1,3}\d*)+))"
    r"|/(s|share|shared|secret|token|private|preview)/[0-9a-z]{4,}"
    r"|/(booking|reservation|ticket|receipt|tracking|claim|redeem|voucher|rsvp|cancel)s?/"
    r"(\d{5,}|(?-i:[A-Z]{5,})|[0-9a-z-]*(\d[a-z]|[a-z]\d)[0-9a-z-]*))($|[/?&.])"
)
_SEARCH_PARAMETER = r"([a-z]+[_-])?(s|q|qs|k|kw|query|search[a-z_-]*|keywords?|keys|terms?|text|find)="
# A space in a value is a sign that somebody typed it.
_SEARCH_QUERY = rf"[?&]{_SEARCH_PARAMETER}|\?.*%20"
_SEARCH_PATH = r"^(/[a-z]{2})?/(search|suche|recherche|buscar|zoeken|ricerca|szukaj)/"
# Any other query may be a search, or a secret, under a name of the site's own.
_HARMLESS_PARAMETER = (
    r"(p|pg|page|paged|start|offset|cat|f|t|sid|(page|post|tag|topic|article|story|news|item|product|cat)?_?id)=\d{1,7}"
    r"|(lang|hl|locale)=[a-z]{2}([_-][a-z]{2})?"
)
_READERS_CHOICE = r"(sort|order|filter|view|tab|show|page|lang|colou?r|size|variant|image|photo|slide|tag|cat)[^=]*="
_SCRIPTS_PARAMETER = r"[^=]*(_action|ajax|sync|callback|jsonp|xhr|beacon|heartbeat)"
# No person asks for these: the crawlers' rules, and the secrets that scanners hope to find.
_ONLY_FOR_MACHINES = r"^/(robots\.txt$|\.(env($|\.)|(git|svn|aws|ssh)/|htpasswd$)|wp-config\.php|vendor/phpunit/)"
_PREFETCHING = r"(?i)prefetch|prerender|preview"
_BROWSER_WORDS = "(?i)" + "|".join(exclusions.data)
# Polars matches the list some 70 times as fast as Python does, but has no look-ahead.
_LOOKS_AHEAD = [pattern for pattern in crawlers.data if "(?!" in pattern]
_CRAWLER = "(?i)" + "|".join(pattern for pattern in crawlers.data if pattern not in _LOOKS_AHEAD)
_LOOK_AHEAD = re.compile(r"(.*)\(\?!(.*)\)")
# Agents that fetch for an AI model are named alike, and new ones come faster than any list.
_AI_NAME = r"[A-Za-z]-User/[0-9]|[-.][Aa][Ii](?:$|[/;)])|[Mm]eta-[Ee]xternal|\+https?://"
_AI_TAGS = {"ai-crawler", "browser-automation"}
_AI_AGENTS = [agent["pattern"] for agent in CRAWLER_USER_AGENTS_DATA if _AI_TAGS.intersection(agent.get("tags", ()))]


def judge_pages(pages: pl.Series, settings: ViewSettings) -> pl.Series:
    """The `Drop` of each key, which has no site."""
    page = pl.col("page")
    reasons = {}
    for drop, rule in {**_NOT_PAGES, Drop.PRIVATE: PRIVATE_PAGE}.items():
        # A pattern rescues the pages that it names outright: '/api/*' those under /api, but not their assets.
        rescuers = [pattern for pattern in settings.include if drop in _CAN_BE_INCLUDED and _is_about(pattern, rule)]
        reasons[drop] = _found(page, rule) & ~_matches(page, rescuers)
    reasons[Drop.PRIVATE] |= _found(page, _PERSONAL)
    reasons[Drop.EXCLUDED] = _matches(page, settings.exclude)
    if settings.include:
        reasons[Drop.EXCLUDED] |= ~_matches(page, settings.include)
    first = pl.lit(int(Drop.KEPT))
    for drop in reversed(reasons):
        first = pl.when(reasons[drop]).then(int(drop)).otherwise(first)
    return pages.to_frame("page").select(drop=first.cast(pl.UInt8)).to_series()


def personal_parts(pages: pl.Series) -> pl.Series:
    """The `PersonalPart` of each key."""
    path, part = pl.col("page"), pl.lit(int(PersonalPart.NONE))
    if (has_query := pages.str.contains("?", literal=True)).any():
        is_harmless = _found(path, rf"^[^?]*\?(({_HARMLESS_PARAMETER})(&|$))+$")
        path, part = path.str.splitn("?", 2).struct[0], (pl.lit(has_query) & ~is_harmless) * int(PersonalPart.QUERY)
    part = pl.when(hold_tokens(path) | _found(path, _SEARCH_PATH)).then(int(PersonalPart.PATH)).otherwise(part)
    return pages.to_frame("page").select(personal_part=part.fill_null(0).cast(pl.UInt8)).to_series()


def hold_tokens(page: pl.Expr) -> pl.Expr:
    return _found(page, f"{_TOKEN}|{_SHORT_CODE}")


def are_searches(page: pl.Expr) -> pl.Expr:
    return _found(page, f"{_SEARCH_PATH}|{_SEARCH_QUERY}")


def are_scripted(pages: pl.Series, calls: pl.Series) -> np.ndarray:
    """Whether each of `calls` is its page's own address with parameters that a script, and no link, would add."""

    def any_added(pattern: str) -> pl.Expr:
        return added.list.eval(_found(pl.element(), f"^({pattern})")).list.any()

    page, call = (pl.col(name).str.splitn("?", 2).struct for name in ("page", "call"))
    had, has = (parts[1].str.split("&").fill_null([]) for parts in (page, call))
    added = has.list.set_difference(had)
    # Where one script serves the whole site, any query may select another page.
    serves_site = _found(page[0], r"^[^/]*/$|\.(php|aspx?|jsp|cfm|cgi|pl|do)$")
    is_link = serves_site | any_added(f"{_SEARCH_PARAMETER}|{_READERS_CHOICE}|{SELECTS_CONTENT.pattern}")
    adds = (page[0] == call[0]) & (had.list.set_difference(has).list.len() == 0)
    is_scripted = adds & (any_added(_SCRIPTS_PARAMETER) | ~is_link)
    return pl.DataFrame({"page": pages, "call": calls}).select(is_scripted.fill_null(False)).to_series().to_numpy()


def are_for_machines(pages: pl.Series) -> pl.Series:
    return pages.str.contains(_ONLY_FOR_MACHINES).fill_null(False)


def judge_purposes(texts: pl.Series) -> pl.DataFrame:
    """A browser says in a header when it fetches a page that nobody has asked for yet."""
    return _verdict(texts.str.contains(_PREFETCHING), Drop.PREFETCH)


def judge_content_types(texts: pl.Series) -> pl.DataFrame:
    return _verdict(texts.str.contains("/") & ~texts.str.contains("(?i)html"), Drop.ASSET)


def _verdict(dropped: pl.Series, reason: Drop) -> pl.DataFrame:
    return (dropped.fill_null(False).cast(pl.UInt8) * int(reason)).to_frame("drop")


def _found(page: pl.Expr, pattern: str) -> pl.Expr:
    # ASCII classes keep the automaton small enough to be fast.
    return page.str.contains("(?i)" + pattern.replace(r"[\w", "[0-9A-Za-z_").replace(r"\d", "[0-9]"))


def _is_about(include: str, rule: str) -> bool:
    return bool(re.search(rule, "/" + _stem(include).replace("*", "").lstrip("/"), re.IGNORECASE))


def _matches(page: pl.Expr, patterns: Sequence[str]) -> pl.Expr:
    """`*` is any text. A pattern also covers what lies below it: `/blog`, `/blog/` and `/blog/*` are the same."""
    if not patterns:
        return pl.lit(False)
    choices = (".*".join(map(pl.escape_regex, _stem(pattern).split("*"))) for pattern in patterns)
    return page.str.contains(f"^({'|'.join(choices)})($|[/?&])")


def _stem(pattern: str) -> str:
    """A pattern in the spelling of page keys, though it may have been copied from a browser."""
    pattern = key_spelling(re.sub(r"(?i)^https?://[^/]*", "", pattern.strip()))
    return re.sub(r"/\*?$", "", pattern if pattern[:1] in "/*" else f"/{pattern}")


def judge_agents(agents: pl.Series) -> pl.DataFrame:
    """By the lists of the projects crawlerdetect and crawler-user-agents. A missing agent is no crawler."""
    rest = agents.str.replace_all(_BROWSER_WORDS, "").str.strip_chars()
    crawler = rest.str.contains(_CRAWLER) | agents.str.contains("|".join([_AI_NAME, *_AI_AGENTS]))
    for word, unless in (parts.groups() for parts in map(_LOOK_AHEAD.fullmatch, _LOOKS_AHEAD) if parts):
        crawler |= rest.str.replace_all(f"(?i){word}(?:{unless})", "").str.contains(f"(?i){word}")
    drop = pl.when(agents.str.contains("Prefetch Proxy")).then(int(Drop.PREFETCH)).when(crawler).then(int(Drop.CRAWLER))
    return pl.select(drop=drop.otherwise(0).cast(pl.UInt8))
