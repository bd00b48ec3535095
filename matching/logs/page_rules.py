"""Which addresses are pages that a person reads, and which of those may be named in an output."""

import re
from collections.abc import Sequence
from enum import IntEnum

import polars as pl
from crawlerdetect.providers import crawlers, exclusions

from matching.logs.settings import ViewSettings
from matching.urls import EMAIL, key_spelling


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
    AD_EVENT = 16  # overrules the rest, since a pixel looks like an asset and a click like a redirect


class PersonalPart(IntEnum):
    """What part of a page's address may be somebody's own, unless many have seen it."""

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
_PRIVATE = (
    r"^(/[a-z]{2}([-_][a-z]{2})?)?(/(users?|auth|customer|members?|shop|store))?"
    r"/(admin|administrator|phpmyadmin|log-?(in|out|on)|sign[-_]?(in|out|up)|register|oauth2?|sso|auth"
    r"|(my-?)?accounts?|settings|dashboard|checkouts?|cart|basket|orders?|billing|invoices?|unsubscribe"
    r"|verify|confirm|activate|invites?|invitations?|reset|passwords?)(\.[a-z]+)?($|[/?])"
    r"|/(wp-admin|wp-login\.php|(reset|forgot|lost|change)[-_]?password|password[-_]?reset"
    r"|(verify|confirm)[-_]?e?mail|magic[-_]?link)($|[/?.])|[?&]preview=true"
)
_PERSONAL = rf"{EMAIL}|eyJ[\w-]{{8,}}\.[\w-]{{8,}}"  # the second is a JSON Web Token
# These may be a secret or somebody's address, or just an article's id. Many visitors tell the two apart.
_MAYBE_PERSONAL = (
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"  # a UUID
    r"|[0-9a-f]{16}|[0-9][a-z][0-9a-z]{14}|[0-9a-z]{14}[0-9][a-z]|[0-9a-z]{7}[0-9][a-z][0-9a-z]{7}"
    r"|(?-i:([a-z0-9][A-Z][\w-]*){4})"  # Base64
    r"|\d{1,3}(\.\d{1,3}){3}|([0-9a-f]{1,4}:){2}[0-9a-f:]+"
)
# Any other query may be a search, or a secret under a name of the site's own.
_HARMLESS_PARAMETER = (
    r"(p|pg|page|paged|start|offset|cat|f|t|sid|(page|post|tag|topic|article|story|news|item|product|cat)?_?id)=\d{1,7}"
    r"|(lang|hl|locale)=[a-z]{2}([_-][a-z]{2})?"
)
# No person asks for these: the crawlers' rules, and the secrets that scanners hope to find.
_ONLY_FOR_MACHINES = r"^/(robots\.txt$|\.(env($|\.)|(git|svn|aws|ssh)/|htpasswd$)|wp-config\.php|vendor/phpunit/)"
_PREFETCHING = r"(?i)prefetch|prerender|preview"


def judge_pages(pages: pl.Series, settings: ViewSettings) -> pl.Series:
    """The `Drop` of each key, which has no site."""
    page = pl.col("page")
    reasons = {}
    for drop, rule in {**_NOT_PAGES, Drop.PRIVATE: _PRIVATE}.items():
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
    """The `PersonalPart` about each key."""
    page = pl.col("page")
    part = pl.when(_found(page, _MAYBE_PERSONAL)).then(int(PersonalPart.PATH))
    if (has_query := pages.str.contains("?", literal=True)).any():
        is_harmless = _found(page, rf"^[^?]*\?(({_HARMLESS_PARAMETER})(&|$))+$")
        part = part.when(pl.lit(has_query) & ~is_harmless).then(int(PersonalPart.QUERY))  # type: ignore[assignment]
    return (
        pages.to_frame("page").select(personal_part=part.otherwise(int(PersonalPart.NONE)).cast(pl.UInt8)).to_series()
    )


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


_BROWSER_WORDS = "(?i)" + "|".join(exclusions.data)
# Polars matches the list some 70 times as fast as Python does, but has no look-ahead.
_LOOKS_AHEAD = [pattern for pattern in crawlers.data if "(?!" in pattern]
_CRAWLER = "(?i)" + "|".join(pattern for pattern in crawlers.data if pattern not in _LOOKS_AHEAD)
_LOOK_AHEAD = re.compile(r"(.*)\(\?!(.*)\)")


def judge_agents(agents: pl.Series) -> pl.DataFrame:
    """A missing agent is no crawler: many logs have none."""
    rest = agents.str.replace_all(_BROWSER_WORDS, "").str.strip_chars()
    crawler = rest.str.contains(_CRAWLER)
    for word, unless in (parts.groups() for parts in map(_LOOK_AHEAD.fullmatch, _LOOKS_AHEAD) if parts):
        crawler |= rest.str.replace_all(f"(?i){word}(?:{unless})", "").str.contains(f"(?i){word}")
    drop = pl.when(agents.str.contains("Prefetch Proxy")).then(int(Drop.PREFETCH)).when(crawler).then(int(Drop.CRAWLER))
    return pl.select(drop=drop.otherwise(0).cast(pl.UInt8))
