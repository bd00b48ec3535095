"""What a web root's own settings say of its pages: which need a password, and which are not to be listed.

The rules are those of Apache's .htaccess, IIS's web.config, Netlify's _headers and _redirects, Azure's
staticwebapp.config.json and robots.txt. Where a file leaves it open whether everybody is let in, they are not.
"""

import json
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from matching.errors import InputError

RULE_FILES = (
    *(".htaccess", ".htpasswd", ".htdigest", "web.config", "Web.config"),
    *("_headers", "_redirects", "staticwebapp.config.json", "robots.txt"),
)
NOINDEX = re.compile(r"\bnoindex\b|(?:^|,)\s*none\s*(?:,|$)", re.IGNORECASE)

_SECTION = re.compile(r"<(/?)(\w+)\s*(.*?)>")
_TRANSPARENT = ("ifmodule", "ifversion", "ifdefine", "requireall", "requireany")


class _Rule(NamedTuple):
    """A later rule on the same `subject` overrides an earlier one. A page is hidden if any subject says so."""

    subject: Literal["login", "address", "noindex"]
    hides: bool
    covers: Callable[[str], object] = bool
    """Given a page's path below the rule's folder."""


class Access:
    def __init__(self, contents: Mapping[str, str], folder: str) -> None:
        """From the text of each of the `RULE_FILES`, by its path below the root `folder`."""
        self._rules: dict[str, list[_Rule]] = {}
        apache_names = " ".join(text for path, text in contents.items() if path.endswith(".htaccess"))
        for path, text in sorted(contents.items()):
            above, name = posixpath.split(path)
            if name in (".htpasswd", ".htdigest"):
                # nginx's settings are not in the web root, but the passwords often lie in the folder that they guard.
                is_explained = posixpath.join(above, ".htaccess") in contents or f"{above}/{name}" in apache_names
                rules = [_Rule("login", True)] if above and not is_explained else []
            elif above and name.lower() not in (".htaccess", "web.config"):
                continue
            else:
                try:
                    rules = list(_READERS[name.lower()](text))
                except (ValueError, SyntaxError, AttributeError, TypeError, RecursionError, re.error) as error:
                    raise InputError(
                        f"{posixpath.join(folder, path)}: cannot tell which pages this protects ({error}). Correct it."
                    ) from None
            self._rules.setdefault(above, []).extend(rules)

    def of(self, path: str) -> Literal["public", "noindex", "protected"]:
        """For a file's path below the root."""
        hidden, parts = {}, path.split("/")
        for depth in range(len(parts) if self._rules else 0):
            for rule in self._rules.get("/".join(parts[:depth]), ()):
                if rule.covers("/".join(parts[depth:])):
                    hidden[rule.subject] = rule.hides
        if hidden.get("login") or hidden.get("address"):
            return "protected"
        return "noindex" if hidden.get("noindex") else "public"


def _apache(text: str) -> Iterator[_Rule]:
    directives: dict[tuple[tuple[str, str], ...], list[str]] = {(): []}  # <Files> is applied after the rest
    sections: list[tuple[str, str]] = []
    for line in map(str.strip, re.sub(r"\\\r?\n", " ", text).splitlines()):
        if section := _SECTION.fullmatch(line):
            sections = sections[:-1] if section[1] else [*sections, (section[2].lower(), section[3].strip())]
            if section[2].lower() != "requireall":
                continue
        scope = tuple(section for section in sections if section[0] not in _TRANSPARENT)
        directives.setdefault(scope, []).append(" ".join(line.lower().split()))
    for scope, lines in directives.items():
        tests = [_apache_scope(*section) for section in scope]
        for subject, hides in _apache_verdicts("\n".join(lines)):
            yield _Rule(subject, hides, lambda path, tests=tests: all(test(path) for test in tests))  # type: ignore[misc]


def _apache_scope(section: str, argument: str) -> Callable[[str], object]:
    if section in ("limit", "limitexcept"):
        return lambda _: ("GET" in argument.split()) == (section == "limit")
    pattern = argument.removeprefix("~").strip().strip("\"'")
    if section == "filesmatch" or (section == "files" and argument.startswith("~")):
        # Python takes a flag only at the start of a pattern.
        names = re.compile(pattern.replace("(?i)", ""), re.IGNORECASE if "(?i)" in pattern else 0)
        return lambda path: names.search(posixpath.basename(path))
    if section == "files":
        return lambda path: fnmatchcase(posixpath.basename(path), pattern)
    # Of <If>, only a test of the address is known here. One of the host or the visitor is about somebody else.
    about_path = re.fullmatch(r"%\{REQUEST_URI\}\s*=~\s*m?(.)(.*)\1i?", pattern) if section == "if" else None
    paths = about_path and re.compile(about_path[2])
    return lambda path: paths and paths.search(f"/{path}")


def _apache_verdicts(lines: str) -> Iterator[tuple[Literal["login", "address", "noindex"], bool]]:
    def has(pattern: str) -> bool:
        return bool(re.search(f"^(?:{pattern})", lines, re.MULTILINE))

    if has("satisfy any") and has("allow from all"):
        yield from (("login", False), ("address", False))
        return
    if has("require "):  # several lines are alternatives, unless <RequireAll> joins them
        is_closed = has("require (?!all granted|not |method )")
        yield "login", is_closed and (has("<requireall>") or not has("require all granted"))
    if has("(?:allow|deny) from|order "):
        allow_first, allows = has("order allow ?,"), has("allow from all")
        yield "address", (has("deny from all") or not allows) if allow_first else (has("deny from all") and not allows)
    if has(r"header .*x-robots-tag(?!.* (?:env|\"?expr)=)"):
        yield "noindex", has(r"header .*x-robots-tag.*\b(?:noindex|none)\b")


def _iis(text: str) -> Iterator[_Rule]:
    from lxml import etree

    root = etree.fromstring(text.strip().encode(), etree.XMLParser(encoding="utf-8", resolve_entities=False))
    for scope in (root, *root.iterfind("{*}location")):
        below = scope.get("path", "").strip("/.").lower()

        def covers(path: str, below: str = below) -> bool:
            return not below or f"{path.lower()}/".startswith(f"{below}/")

        for section in (child for child in scope.iterchildren("{*}system.web", "{*}system.webServer")):
            for rules in section.iter("{*}authorization"):
                verdicts = [
                    (etree.QName(rule).localname, rule.get("accessType", "").lower())
                    for rule in rules.iterchildren("{*}*")
                    if rule.tag.endswith("clear") or {"*", "?"} & set(re.split(r"\s*,\s*", rule.get("users", "")))
                ]
                # ASP.NET takes the first rule that fits an anonymous visitor; IIS builds a list.
                for name, access in verdicts[:1] if section.tag.endswith("web") else verdicts[-1:]:
                    yield _Rule("login", "allow" not in (name, access), covers)
            for anonymous in section.iter("{*}anonymousAuthentication"):
                yield _Rule("address", anonymous.get("enabled", "").lower() == "false", covers)


def _netlify_headers(text: str) -> Iterator[_Rule]:
    route = None
    for line in map(str.strip, text.splitlines()):
        name, _, value = line.lower().partition(":")
        if line.startswith(("/", "http")):
            route = _route(line) if line.startswith("/") else None  # with a host, it is a preview's
        elif route and name == "basic-auth":
            yield _Rule("login", True, route)
        elif route and name == "x-robots-tag" and NOINDEX.search(value):
            yield _Rule("noindex", True, route)


def _netlify_redirects(text: str) -> Iterator[_Rule]:
    for route in re.findall(r"(?im)^[ \t]*(/\S*)[ \t].*\brole=", text):
        yield _Rule("login", True, _route(route))


def _azure(text: str) -> Iterator[_Rule]:
    for rule in reversed(json.loads(text).get("routes", [])):  # the first that fits counts
        yield _Rule("login", "anonymous" not in rule.get("allowedRoles", ["anonymous"]), _route(rule.get("route", "")))


def _robots(text: str) -> Iterator[_Rule]:
    from protego import Protego

    robots = Protego.parse(text)
    if robots.can_fetch("/", "*") and robots.can_fetch("/any-page", "*"):  # to turn all crawlers away hides no page
        yield _Rule("noindex", True, lambda path: not robots.can_fetch(f"/{path}", "*"))


def _route(pattern: str) -> Callable[[str], bool]:
    """`/clients/*` or `/clients/:name`, with or without a page's extension."""
    wild = re.sub(r":\w+", "*", pattern).strip("/")
    return lambda path: any(fnmatchcase(spelt, wild) for spelt in (path, re.sub(r"/index\.html$|\.html$", "", path)))


_READERS: dict[str, Callable[[str], Iterator[_Rule]]] = {
    ".htaccess": _apache,
    "web.config": _iis,
    "_headers": _netlify_headers,
    "_redirects": _netlify_redirects,
    "staticwebapp.config.json": _azure,
    "robots.txt": _robots,
}
