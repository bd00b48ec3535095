"""The page key: the one spelling of an address that logs, referrers, pages, links and click reports all join on.

A key is the path, plus any query that selects content. It starts with the host only if the user names several sites.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, Self
from urllib.parse import unquote

import polars as pl

# Parameters that say where a visitor came from or who they are, not what the page shows.
IGNORED_PARAMETER = (
    r"(utm|pk|mtm|matomo|piwik|hsa|mc|oly|vero|wt|_ga|gad|itm|at|ns|sfmc|bsft|__cf|x-amz|x-goog|fb)[_.-].*"
    r"|(g|d|fb|y|tt|tw)clid|(msclk|igsh|cmp|srslt|mibext|irclick|nc|oc|ic|sm)id"
    r"|__?hs(enc|mi|tc|sc|fp)|_ga|_gl|_ke|_kx|_|[gw]braid|gclsrc|igsh|li_fat_id|rdt_cid|epik|mkt_tok|s_k?wcid|s_cid"
    r"|xtor|ito|ref|ref_src|ref_url|referr?er|share|amp|print|printable|replytocom|nocache|cachebust"
    r"|(php|j|asp)?_?sess(ion)?_?id|aspsessionid.*|cfid|cftoken|oscsid|zenid"
    r"|([^=]*[_-])?(token|secret|passw(or)?d|pwd|signature|sig|nonce|jwt|otp|auth|e-?mail)"
    r"|(access|auth|csrf|reset|id)token|(api|access|auth|reset|activation)[_-]?key|_wpnonce|login"
    r"|(first|last|full|sur|given|family)[_-]?name|[fl]name|dob|ssn|moderation-hash|unapproved|nk"
    r"|invite|friend|redirect(_?(to|ur[il]))?|return_?(to|url)"
    r"|([^=]*[_-])?(subscriber|recipient)([_-]?(id|hash|key))?|sc_(cid|src|lid|llid|uid|eh|customer)|_bhlid|__s|vgo_ee"
    r"|dm_i|elq(track(id)?|campaignid)?|ss_(source|campaign_[a-z_]+|email_id)|(jetpack|relatedposts)_[a-z_]+"
    r"|like_comment|like_actor|showcomment|spref|sfnsn|noamp|no_?redirect|(wpmp|wptouch)_switch(er)?"
)
# These go by their value: a short `sid=` is a story's number, and `phone=pixel-9` is a product.
PERSONAL_PARAMETER = r"(s|sid|session)=[0-9a-z]{24,}|(phone|tel|mobile)=(%2[0B]|[0-9().-]){6,}"
# So do these: `m=202603` is a month's archive, and `cmp=12` may compare products.
_SWITCH = r"(m|mobile)=(0|1|true|false)|(nb|like|shared)=(1|true|email)|(output(type)?|format|view)=amp|cmp=[a-z].*"
EMAIL = r"[\w.+-]+(@|%(25)*40)[\w-]+(\.[\w-]+)*\.[A-Za-z]{2,}"

# The browser snippet runs these too. So case is ASCII's, and `\w` is Unicode's only within brackets.
_ANY_CASE = re.IGNORECASE | re.ASCII | re.DOTALL
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\ufeff"
_SCHEME_AND_HOST = re.compile(r"^[A-Za-z][A-Za-z0-9+.-]*://(?:[^/?#]*@)?([^/?#]*)")
_BARE_HOST = re.compile(
    r"^((?:(?:[\w-]+\.)+(?!(?:s?html?|php|aspx?|jsp)(?![A-Za-z]))(?:[A-Za-z]{2,}|xn--[a-z0-9-]+)"
    r"|localhost|[0-9]{1,3}(?:\.[0-9]{1,3}){3})(?::[0-9]+)?)(?![^/?#])"
)
_SESSION = r";(?:jsessionid|phpsessid|sid)=.*"
_SESSION_IN_PATH = re.compile(rf"^\((?:[A-Z]\(\w+\))+\)(?:{_SESSION})?$|{_SESSION}", _ANY_CASE)
# Of a path's last two segments. `/roses-in-pots/amp` is another view of an article, but `/guitars/amp` is a page.
_SAME_AS_PARENT = re.compile(
    r"/(?:index\.(?:s?html?|php)|default\.(?:aspx?|html?)|comment-page-[0-9]+)$|^/[^/-]*-[^/]*/(?:amp|print|embed)$",
    _ANY_CASE,
)
_ESCAPED_AMPERSAND = re.compile(r"^(?:amp;)+", _ANY_CASE)  # what is left of HTML's `&amp;` after a split at `&`
_IGNORED = re.compile(f"^(?:({IGNORED_PARAMETER})(=.*)?|{PERSONAL_PARAMETER}|{_SWITCH})$", _ANY_CASE)
_EMAIL = re.compile(r"[\w.+-]" + EMAIL.removeprefix(r"[\w.+-]+"))  # no leading repeat, so that a search is linear
# A path that names one article: it has a date and a name, or ends in several words and is no script or section.
ARTICLE = re.compile(
    r"/[0-9]{4}/[0-9]{2}/(?:[0-9]{2}/)?(?![0-9]*$|page$)[^/]+$"
    r"|/(?![0-9_-]*$|[^/]*(?:\.(?:php|aspx?|jsp|cfm|cgi|pl|do)|[_-](?:news|blog|posts|stories))$)[^/_-]+[_-][^/]+$",
    _ANY_CASE,
)
LATER_PAGE = re.compile(r"/(?:(?:page[/-]?)?[0-9]{1,2}|amp|print)$", _ANY_CASE)
# As in `/amp/a-story` and `a-story.amp.html`. It stays in the key, since `/amp/fender-twin` may be a page of its own.
AMP_MARK = re.compile(r"/amp(/)|\.amp([./?]|$)", _ANY_CASE)
SELECTS_CONTENT = re.compile(
    r"(?:^|&)(?:[pqstvf]|(?:[a-z]+_|[a-z]|page|post|story|item|news|article)?id|query|search|title|name|slug|article"
    r"|story|item|product|topic|tag|cat|category|lang|hl|locale)=",
    _ANY_CASE,
)
# These stay escaped: they would change how the key splits, cannot be seen, or stand for a byte that is not UTF-8.
_KEEP_ESCAPED = rf"\x00-\x20\x7f-\xa0%#\udc80-\udcff{_SPACES}"
_UNSAFE_IN_PATH = re.compile(f"[{_KEEP_ESCAPED}/?]")
_UNSAFE_IN_QUERY = re.compile(f"[{_KEEP_ESCAPED}&=+]")
# Most paths are their own key, and `page_keys` need not call Python for them.
_PLAIN_PATH = r"^(?:/[0-9A-Za-z_~-][0-9A-Za-z_~.-]*)+/?$"
_MAYBE_SAME = ["/index.", "/default.", "/comment-page-", "/amp", "/print", "/embed"]
_UP_TO_PATH = r"^(?:[A-Za-z][A-Za-z0-9+.-]*://)?[^/?#]*"


_CAMPAIGN = re.compile(r"(?:utm|mtm|hsa|_ga)_|\w*clid$|_gl?a?$", _ANY_CASE)  # these never select content
_ROUTE = ("/", "!")  # how a fragment starts that names a page of a single-page application


class Sites(tuple[str, ...]):
    """The hosts that the user named, and the parts of addresses that keys keep there, though they usually do not."""

    kept: dict[str, frozenset[str]]
    """By path: names of parameters, and `#` for a route in the fragment."""

    def __new__(cls, hosts: Iterable[str] = (), page_parameters: Iterable[str] = ()) -> Self:
        """Each of the `page_parameters` is like `/show.php?ref` or `/#`."""
        sites = super().__new__(cls, hosts)
        sites.kept = {}
        for rule in page_parameters:
            path, name = page_key(rule).partition("?")[0], rule.partition("?")[2].removesuffix("=") or "#"
            sites.kept[path] = sites.kept.get(path, frozenset()) | {name}
        return sites

    @classmethod
    def of_settings(cls, settings: Mapping[str, Any]) -> Self:
        """Those of a finished run."""
        return cls(settings.get("site") or (), settings.get("page_parameters") or ())


def with_hosts(sites: Sequence[str], hosts: Iterable[str] = ()) -> Sites:
    """The same rules for keys, with other hosts or none."""
    other = Sites(hosts)
    other.kept = kept_parameters(sites)
    return other


def kept_parameters(sites: Sequence[str]) -> dict[str, frozenset[str]]:
    return sites.kept if isinstance(sites, Sites) else {}


def site_of(host: str) -> str:
    """`WWW.Example.com:443` and `https://example.com/` are both the site `example.com`."""
    origin = _SCHEME_AND_HOST.match(host)
    host = (origin[1] if origin else host).strip(_SPACES).rstrip("/").lower()
    host = re.sub(r"^(?:[0-9]*:|\.)+", "", host[::-1])[::-1]  # ports and dots; backwards, so that it is linear
    return re.sub(r"^(?:www\.)+", "", host)


def split_url(url: str) -> tuple[str | None, str]:
    """The site, if the address names one, and what follows it."""
    url = url.strip(_SPACES)
    origin = _SCHEME_AND_HOST.match(url) or _BARE_HOST.match(url)
    return (site_of(origin[1]), url[origin.end() :]) if origin else (None, url)


def is_page_pattern(text: str) -> bool:
    """Whether a user's text is a path, a full address, or either with `*` in it."""
    return text.startswith(("/", "*")) or split_url(text)[0] is not None


def page_key(url: str, sites: Sequence[str] = ()) -> str:
    """The key of an address. With several `sites`, one that names no host belongs to the first."""
    site, target = split_url(url)
    target, _, fragment = target.partition("#")
    path, _, query = target.partition("?")
    path = _plain_path(path)
    kept = kept_parameters(sites).get(path, frozenset())
    query, route = _content_query(query, kept), _route(fragment) if "#" in kept else ""
    prefix = (site or site_of(sites[0])) if len(sites) > 1 else ""
    return prefix + path + (f"?{query}" if query else "") + (f"#{route}" if route else "")


def dropped_parameters(url: str) -> dict[str, str]:
    """What a key leaves out of an address and might select content, by name; a route is named `#`."""
    target, _, fragment = url.partition("#")
    dropped = {"#": route} if (route := _route(fragment)) else {}
    for name, parameter in _parameters(target.partition("?")[2]):
        if _IGNORED.match(parameter) and not _CAMPAIGN.match(name):
            dropped[name] = parameter
    return dropped


def page_keys(urls: pl.Series, sites: Sequence[str] = ()) -> pl.Series:
    """`page_key` of each address; a null stays null."""
    site, target = split_urls(urls.cast(pl.String))
    parts = target.str.splitn("#", 2).struct[0].str.splitn("?", 2)
    keys = keys_of(parts.struct[0], parts.struct[1], sites).alias(urls.name)
    if any("#" in names for names in kept_parameters(sites).values()):
        rows, one_site = target.str.contains("#", literal=True).arg_true(), with_hosts(sites)
        keys = keys.scatter(rows, pl.Series([page_key(url, one_site) for url in target.gather(rows)], dtype=pl.String))
    return (site.replace("", None).fill_null(site_of(sites[0])) + keys).alias(urls.name) if len(sites) > 1 else keys


def split_urls(urls: pl.Series) -> tuple[pl.Series, pl.Series]:
    """`split_url` of each address. Python sees only the distinct origins."""
    urls = urls.str.strip_chars(_SPACES)
    origins = urls.str.extract(_UP_TO_PATH, 0)
    found = {origin: split_url(f"{origin}/")[0] for origin in origins.drop_nulls().unique()}
    named = {origin: site for origin, site in found.items() if site is not None}
    sites = origins.replace_strict(list(named), list(named.values()), default=None, return_dtype=pl.String)
    return sites, urls.str.strip_prefix(origins).zip_with(sites.is_not_null(), urls)


def keys_of(paths: pl.Series, queries: pl.Series, sites: Sequence[str] = ()) -> pl.Series:
    """The keys, without a site, of paths and their queries (null for none)."""
    odd = ~paths.str.contains(_PLAIN_PATH) | paths.str.contains_any(_MAYBE_SAME, ascii_case_insensitive=True)
    rows = odd.arg_true()
    keys = paths.str.strip_suffix("/").scatter(rows, pl.Series(map(_plain_path, paths.gather(rows)), dtype=pl.String))
    distinct = queries.drop_nulls().unique()
    # A click id makes a new query on every visit, so those with nothing to keep are known without Python.
    is_ignored = pl.element().str.contains("(?i)" + _IGNORED.pattern)
    distinct = distinct.filter(
        ~(distinct.str.contains("^[ -~]*$") & distinct.str.split("&").list.eval(is_ignored).list.all())
    )
    plain_paths = keys
    if kept := {query: f"?{content}" for query in distinct if (content := _content_query(query))}:
        keys = keys + queries.replace_strict(kept, default="", return_dtype=pl.String).fill_null("")
    if by_path := kept_parameters(sites):
        rows = (plain_paths.is_in(list(by_path)) & queries.is_not_null()).arg_true()
        pairs = zip(plain_paths.gather(rows), queries.gather(rows), strict=True)
        whole = [f"{path}?{_content_query(query, by_path[path])}".removesuffix("?") for path, query in pairs]
        keys = keys.scatter(rows, pl.Series(whole, dtype=pl.String))
    return keys


def without_amp(key: str) -> str:
    return AMP_MARK.sub(r"\1\2", key, count=1)


def same_article(key: str) -> str | None:
    """The article that a key shows, if it only adds AMP's mark, a page number or a query that selects nothing else."""
    path, _, query = without_amp(key).partition("?")
    path = LATER_PAGE.sub("", path)
    return path if path != key and ARTICLE.search(path) and not SELECTS_CONTENT.search(query) else None


def key_spelling(target: str) -> str:
    """A path and query, percent-encoded as in a key, with nothing left out."""
    path, mark, query = target.partition("?")
    path = re.sub("[^/]+", lambda segment: _respelt(segment[0], _UNSAFE_IN_PATH), path)
    return path + mark + re.sub("[^&=]+", lambda part: _respelt(part[0].replace("+", " "), _UNSAFE_IN_QUERY), query)


def patterns_for_javascript() -> dict[str, tuple[str, str]]:
    """The source and flags of each pattern, by its name in the browser snippet."""
    patterns = {
        "outerSpace": re.compile(f"^[{_SPACES}]+|[{_SPACES}]+$"),
        "schemeAndHost": _SCHEME_AND_HOST,
        "bareHost": _BARE_HOST,
        "sessionInPath": _SESSION_IN_PATH,
        "sameAsParent": _SAME_AS_PARENT,
        "escapedAmpersand": _ESCAPED_AMPERSAND,
        "ignored": _IGNORED,
        "email": _EMAIL,
        "article": ARTICLE,
        "ampMark": AMP_MARK,
        "laterPage": LATER_PAGE,
        "selectsContent": SELECTS_CONTENT,
        "unsafeInPath": _UNSAFE_IN_PATH,
        "unsafeInQuery": _UNSAFE_IN_QUERY,
    }
    return {
        name: (found.pattern, "is") if found.flags & re.ASCII else (found.pattern.replace(r"[\w", r"[\p{L}\p{N}_"), "u")
        for name, found in patterns.items()
    }


@lru_cache(1 << 17)
def _plain_path(path: str) -> str:
    segments: list[str] = []
    for segment in path.split("/"):
        segment = _SESSION_IN_PATH.sub("", _respelt(segment, _UNSAFE_IN_PATH))
        if segment == "..":
            del segments[-1:]
        elif segment not in ("", "."):
            segments.append(segment)
    while _SAME_AS_PARENT.search("/" + "/".join(segments[-2:])):
        segments.pop()
    return "/" + "/".join(segments)


@lru_cache(1 << 12)
def _content_query(query: str, kept: frozenset[str] = frozenset()) -> str:
    content = {parameter for name, parameter in _parameters(query) if name in kept or not _IGNORED.match(parameter)}
    return "&".join(sorted(content))


def _parameters(query: str) -> Iterator[tuple[str, str]]:
    """Each one's name, and the whole of it. None that holds an e-mail address."""
    for parameter in filter(None, query.replace("+", " ").split("&")):
        name, _, value = (_respelt(part, _UNSAFE_IN_QUERY) for part in parameter.partition("="))
        name = _ESCAPED_AMPERSAND.sub("", name)
        parameter = f"{name}={value}" if value else name
        if name and not _EMAIL.search(parameter):
            yield name, parameter


def _route(fragment: str) -> str:
    """`!/golf/` is `/golf`. An anchor is no route, and nor is the application's home."""
    route = page_key("/" + fragment.removeprefix("!")) if fragment.startswith(_ROUTE) else "/"
    return "" if route == "/" else route


def _respelt(text: str, unsafe: re.Pattern[str]) -> str:
    """One spelling for all the ways to percent-encode a text: decoded, except where that is unsafe.

    A letter and its accent become one character, since macOS spells file names with two.
    """
    text = unsafe.sub(_escaped, unquote(text, errors="surrogateescape"))
    return text if text.isascii() else re.sub("%..|[^%]+", lambda run: unicodedata.normalize("NFC", run[0]), text)


def _escaped(character: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in character[0].encode(errors="surrogateescape"))


_HOST = r"^[^/]+"
_PARAMETER_NAME = r"[?&][^=&]*="
_EXTENSION = r"(?i)\.(?:[sxp]?html?|php\d?|aspx?|jsp|cfm|cgi|pl|do|txt|pdf|xml|md|docx?|wpd|ps|gif|jpe?g|png)\b"
_UUID = r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# Hashes and short links: long hexadecimal, or letters and digits that keep taking turns.
_OPAQUE = r"^[0-9a-fA-F]{8,}$|\d\pL{1,3}\d+\pL|\pL\d+\pL{1,3}\d"
# These say what kind of file a page is. Beside one or two telling words, they would make all pages look alike.
_STRUCTURE = (
    r"(?i)\b(?:story|stories|articles?|posts?|pages?|blogs?|wiki|docs?|content|node|items?|entry|view|detail|details"
    r"|archives?|category|categories|tags?|topics?|threads?|index|default|main|html?|amp|cgi|bin|www|files?|images?)\b"
)


def url_words(keys: pl.Series) -> pl.Series:
    """`/Reviews/golfClubs2026.html?id=9f3a77c1` is `Reviews golf Clubs`. A page key is already percent-decoded."""
    path = keys.str.replace(_HOST, "").str.replace_all(f"{_PARAMETER_NAME}|{_EXTENSION}|{_UUID}|%[0-9A-F]{{2}}", " ")
    tokens = path.str.extract_all(r"[\pL\pM\pN]+").list.filter(~pl.element().str.contains(_OPAQUE)).list.join(" ")
    parted = tokens.str.replace_all(r"\B(\p{Ll})(\p{Lu})", "$1 $2").str.replace_all(
        r"(\p{Lu})(\p{Lu}\p{Ll}{2})", "$1 $2"
    )
    parted = parted.str.replace_all(_STRUCTURE, " ")
    return parted.str.extract_all(r"[\pL\pM]{2,}|\p{Han}").list.join(" ").fill_null("")
