"""The address that a static site generator gives each file, by the rules of Hugo and of Jekyll.

See gohugo.io/content-management/urls and jekyllrb.com/docs/permalinks.
"""

import posixpath
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta, timezone
from fnmatch import fnmatchcase
from typing import Any, NamedTuple
from urllib.parse import quote
from zoneinfo import ZoneInfo

MARKDOWN_NAME = re.compile(r"\.(?:md|markdown|mdown|mkdn?|mdx)$", re.IGNORECASE)
_PLACEHOLDER = re.compile(r":([a-z_]+|2006|0[126])(?:\[(last|\d*)(:?)(last|\d*)\])?")
_DATED_NAME = re.compile(r"(\d{4}-\d\d?-\d\d?)-(.+)")
_JEKYLL_STYLES = {
    "date": "/:categories/:year/:month/:day/:title:output_ext",
    "pretty": "/:categories/:year/:month/:day/:title/",
    "ordinal": "/:categories/:year/:y_day/:title:output_ext",
    "weekdate": "/:categories/:year/W:week/:short_day/:title:output_ext",
    "none": "/:categories/:title:output_ext",
}
_DATE_PARTS = {
    **{"year": "%Y", "month": "%m", "day": "%d", "monthname": "%B", "weekday": "%w", "weekdayname": "%A"},
    **{"short_year": "%y", "short_month": "%b", "long_month": "%B", "y_day": "%j", "week": "%V", "short_day": "%a"},
    **{"long_day": "%A", "hour": "%H", "minute": "%M", "second": "%S"},
    **{"2006": "%Y", "06": "%y", "01": "%m", "02": "%d"},
}

_NOT_RENDERED, _NEVER = ("never", "link", "false"), ("never", "false")
_AS_WRITTEN = timezone(timedelta(0), "as written")  # for a time that names no zone

Matter = Mapping[str, Any]


class Post(NamedTuple):
    url: str
    matter: Matter
    """With what it inherits."""
    start: Any
    is_published: bool
    is_listed: bool = True


@dataclass(frozen=True)
class Hugo:
    """Also for a folder with no settings: most generators make a file's path its address, as Hugo does."""

    settings: Matter = field(default_factory=dict)
    cascades: Mapping[str, Any] = field(default_factory=dict)
    """What each section's _index.md hands down."""

    def post(self, below: str, own: Matter | None) -> Post | None:
        folder, name = posixpath.split(below)
        stem, language = self._language(posixpath.splitext(name)[0])
        parts = folder.split("/") if folder else []
        above = ["/".join(parts[:depth]) for depth in range(len(parts) + 1)]
        cascades = [self.settings.get("cascade"), *map(self.cascades.get, above)]
        handed_down = [each for found in cascades for each in (found if type(found) is list else [found])]
        handed_down = [each for each in handed_down if _is_aimed_at(each, below)]
        matter = {name: value for found in (*handed_down, own) for name, value in _named(found).items()}
        if stem == "index" and parts:
            stem = parts.pop()
        path = _first(matter, "url", "permalink") or language + self._path(parts, stem, matter)
        build = _named(matter.get("build") or matter.get("_build"))
        is_built = not is_true(matter.get("headless")) and _first(build, "render").lower() not in _NOT_RENDERED
        is_published = is_built and not is_true(matter.get("draft")) and not _is_false(matter.get("published"))
        start = (
            _first(matter, "publishdate", "pubdate", "date") if not is_true(self.settings.get("buildfuture")) else ""
        )
        url = _first(self.settings, "baseurl").rstrip("/") + "/" + quote(path.lstrip("/"), safe="/%+@~")
        return Post(url, matter, start, is_published and path != "false", _first(build, "list").lower() not in _NEVER)

    def _language(self, stem: str) -> tuple[str, str]:
        """`post.fr` is `post` below `/fr`."""
        usual = _first(self.settings, "defaultcontentlanguage") or "en"
        base, _, code = stem.rpartition(".")
        stem, code = (
            (base, code.lower()) if base and code.lower() in _named(self.settings.get("languages")) else (stem, usual)
        )
        is_shown = code != usual or is_true(self.settings.get("defaultcontentlanguageinsubdir"))
        return stem, f"/{code}" if is_shown else ""

    def _path(self, parts: list[str], stem: str, matter: Matter) -> str:
        patterns, slug = _named(self.settings.get("permalinks")), _first(matter, "slug")
        section = parts[0] if parts else ""
        if stem in ("_index", "index"):
            pattern = _first(_named(patterns.get("section")), section.lower()) or "/:sections/"
            stem = slug = parts[-1] if parts else ""
        else:
            pattern = _first(patterns, section.lower() or "/") or _first(
                _named(patterns.get("page")), section.lower() or "/"
            )
        title = _first(matter, "title").replace("+", " ")
        day = moment(_first(matter, "date", "publishdate", "pubdate", "lastmod")) or datetime(1, 1, 1, tzinfo=UTC)
        values = {
            **_date_parts(day),
            **{"yearday": str(day.timetuple().tm_yday), "section": section, "title": title, "slug": slug or title},
            **dict.fromkeys(("filename", "contentbasename"), stem),
            **dict.fromkeys(("slugorfilename", "slugorcontentbasename"), slug or stem),
        }
        # Only a folder with an _index.md is a section, besides those at the top.
        depths = [depth for depth in range(len(parts) + 1) if "/".join(parts[:depth]) in self.cascades]
        sections = parts[: max([1, *depths])]
        path = _filled(pattern, values, sections) if pattern else "/" + "/".join([*parts, slug or stem]) + "/"
        if is_true(self.settings.get("uglyurls")) and (pattern != "/:sections/" or parts):
            path = path.rstrip("/") + ".html"
        return self._urlized(path)

    def _urlized(self, path: str) -> str:
        if is_true(self.settings.get("removepathaccents")):
            path = "".join(c for c in unicodedata.normalize("NFD", path) if not unicodedata.combining(c))
        kept = "".join(c for c in path if c.isspace() or c in "./_-#+~@" or unicodedata.category(c)[0] in "LMN")
        path = re.sub(r"\s+", "-", re.sub(r"(?<![^/-])\s+|\s+(?![^/-])", "", " ".join(kept.split())))
        return path if is_true(self.settings.get("disablepathtolower")) else path.lower()


@dataclass(frozen=True)
class Jekyll:
    settings: Matter = field(default_factory=dict)

    def post(self, below: str, own: Matter | None) -> Post | None:
        parts = below.removeprefix(_first(self.settings, "collections_dir") + "/").split("/")
        stem = posixpath.splitext(parts.pop())[0]
        place = next((depth for depth, part in enumerate(parts) if part.startswith("_")), None)
        kind = "pages" if place is None else parts[place][1:]
        if stem.startswith(("_", "#")) or self._excludes(below):
            return None
        matter = {**self._defaults(below, kind), **(own or {})}
        dated = _DATED_NAME.fullmatch(stem)
        day = moment(matter.get("date")) or (moment(dated[1]) if dated else None)
        style = _first(self.settings, "permalink") or "date"
        style = _JEKYLL_STYLES.get(style, style)
        ending = "/" if style.endswith("/") else ":output_ext" if style.endswith(":output_ext") else ""
        collection = _named(_named(self.settings.get("collections")).get(kind))
        if kind == "posts" and dated:
            pattern = _first(collection, "permalink") or style
        elif kind == "pages" and own is not None:
            pattern = "/:path/" if stem == "index" else f"/:path/:basename{ending}"
        elif own is not None and is_true(collection.get("output")):
            pattern = _first(collection, "permalink") or f"/:collection/:path{ending}"
        else:
            return None
        slug = _first(matter, "slug") or (dated[2] if dated else stem)
        categories = [*parts[:place], *_categories(matter)] if kind == "posts" else _categories(matter)
        values = {
            **(_date_parts(self._local(day)) if day else {}),
            **{"basename": stem, "collection": kind, "output_ext": ".html", "name": _slugified(stem).lower()},
            "title": _slugified(slug, keep=r"._~!$&'()+,;=@"),
            "slug": _slugified(slug).lower(),
            "path": "/".join(parts if place is None else [*parts[place + 1 :], stem]),
            "categories": "/".join(dict.fromkeys(name.lower() for name in categories)),
            "slugified_categories": "/".join(dict.fromkeys(_slugified(name).lower() for name in categories)),
        }
        path = f"/{_first(self.settings, 'baseurl')}/{_filled(_first(matter, 'permalink') or pattern, values, [])}"
        url = _first(self.settings, "url").rstrip("/") + quote(re.sub("/+", "/", path), safe="/%~!$&'()+,;=@")
        start = None if kind == "pages" or is_true(self.settings.get("future")) else day
        matter["categories"] = categories
        is_published = not _is_false((own or {} if kind == "pages" else matter).get("published"))
        return Post(url, matter, start, is_published, not _is_false(matter.get("sitemap")))

    def copies(self, below: str) -> bool:
        """Whether a file with no front matter is served as it is."""
        return "/_" not in f"/{below}" and not self._excludes(below)

    def _excludes(self, below: str) -> bool:
        return any(_lies_in(below, pattern) for pattern in [*names_in(self.settings.get("exclude")), "vendor/bundle"])

    def _defaults(self, below: str, kind: str) -> Matter:
        """The values of each scope that holds the file, the narrowest last."""
        listed = self.settings.get("defaults")
        scopes = [(_named(_named(each).get("scope")), _named(each)) for each in listed] if type(listed) is list else []
        fitting = [
            (len(_first(scope, "path")), "type" in scope, place, _named(default.get("values")))
            for place, (scope, default) in enumerate(scopes)
            if _first(scope, "type") in ("", kind) and _lies_in(below, _first(scope, "path"))
        ]
        return {name: value for *_, values in sorted(fitting) for name, value in values.items()}

    def _local(self, day: datetime) -> datetime:
        with suppress(KeyError, ValueError, OSError):
            return day if day.tzinfo is _AS_WRITTEN else day.astimezone(ZoneInfo(_first(self.settings, "timezone")))
        return day


Generator = Hugo | Jekyll


def is_true(value: Any) -> bool:
    return isinstance(value, str | bool) and str(value).lower() in ("true", "yes", "on")


def names_in(value: Any) -> list[str]:
    """A value, or the values of a list, as texts."""
    values = value if isinstance(value, list) else [value]
    return [text for each in values if isinstance(each, str | int | float | date) and (text := str(each).strip())]


def moment(value: Any) -> datetime | None:
    from dateutil.parser import parse

    with suppress(ValueError, OverflowError, IndexError):
        found = parse(names_in(value)[0], default=datetime(1, 1, 1), tzinfos=lambda _, offset: offset)
        return found if found.tzinfo else found.replace(tzinfo=_AS_WRITTEN)
    return None


def _is_false(value: Any) -> bool:
    return isinstance(value, str | bool) and str(value).lower() in ("false", "no", "off")


def _first(matter: Matter, *names: str) -> str:
    return next((text for name in names for text in names_in(matter.get(name))), "")


def _named(value: Any) -> dict[str, Any]:
    return {name.lower(): inner for name, inner in value.items()} if isinstance(value, Mapping) else {}


def _is_aimed_at(cascade: Any, below: str) -> bool:
    target = _named(_named(cascade).get("_target") or _named(cascade).get("target"))
    return _first(target, "kind") in ("", "page") and fnmatchcase(f"/{below}".lower(), _first(target, "path") or "*")


def _categories(matter: Matter) -> list[str]:
    """Jekyll splits a text of several at its spaces."""
    several = matter.get("categories")
    return [*names_in(matter.get("category")), *(several.split() if isinstance(several, str) else names_in(several))]


def _lies_in(path: str, pattern: str) -> bool:
    pattern = pattern.strip("/")
    return pattern in ("", ".") or fnmatchcase(path, pattern) or fnmatchcase(path, f"{pattern}/*")


def _slugified(text: str, keep: str = "") -> str:
    return re.sub(rf"(?:(?![{keep}])[\W_])+" if keep else r"[\W_]+", "-", text).strip("-")


def _date_parts(day: datetime) -> dict[str, str]:
    parts = {name: day.strftime(code) for name, code in _DATE_PARTS.items()}
    return parts | {"i_month": str(day.month), "i_day": str(day.day)}


def _filled(pattern: str, values: Mapping[str, str], sections: list[str]) -> str:
    def value(found: re.Match[str]) -> str:
        name, first, colon, last = found.groups()
        if name != "sections":
            known = name.rstrip("_")  # as in :year_:month
            return values[known] + name[len(known) :] if known in values else found[0]
        start, stop = (None if not end else -1 if end == "last" else int(end) for end in (first, last))
        return "/".join(sections[start:stop] if colon or not first else sections[start:][:1])

    return _PLACEHOLDER.sub(value, pattern)
