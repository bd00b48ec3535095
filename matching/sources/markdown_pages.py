"""A folder of Markdown as pages: each file's front matter and text, and whether it is published."""

import json
import posixpath
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from pathlib import PurePosixPath
from typing import Any

from matching.errors import InputError
from matching.sources.generators import MARKDOWN_NAME, Generator, Hugo, Jekyll, Post, is_true, moment, names_in
from matching.sources.html_pages import read_page_text
from matching.sources.markup import strip_markup
from matching.sources.web_roots import NOINDEX
from matching.storage.files import FileSystem

_JEKYLL_SETTINGS = ("_config.yml", "_config.yaml", "_config.toml")
_HUGO_SETTINGS = tuple(
    f"{folder}{name}.{language}"
    for folder in ("", "config/_default/")
    for name in ("hugo", "config")
    for language in ("toml", "yaml", "yml", "json")
)
_JEKYLL_NAME = re.compile(rf"\.html$|{MARKDOWN_NAME.pattern}", re.IGNORECASE)
_LONGEST_FRONT_MATTER = 200_000
_FENCED = re.compile(r"\s*(---|\+\+\+)[ \t]*\n(.*?)^(?:\1|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_OPENED = re.compile(r"\s*(?:---|\+\+\+)[ \t]*\n[\w-]+ *[:=]")
# Hugo's shortcodes, Liquid's tags and MDX's imports.
_TEMPLATE_CODE = re.compile(r"\{\{[^{}]{0,2000}\}\}|\{%[^{}]{0,2000}%\}|^import .{0,500} from ['\"].*$", re.MULTILINE)
_FIRST_HEADING = re.compile(r"\s*# +(.+)")


def is_generators_folder(listing: Collection[str]) -> bool:
    """From the paths below a folder."""
    has_content = any(path.startswith("content/") for path in listing)
    return any(name in listing for name in _JEKYLL_SETTINGS + _HUGO_SETTINGS * has_content)


def plan_site(files: FileSystem, folder: str, paths: Sequence[str]) -> tuple[str, Generator, list[str]]:
    """The folder below which addresses start, the rules for them, and those of the `paths` that may be pages.

    The generator's settings are also found from its folder of content or of posts.
    """
    folder = folder.rstrip("/") or "/"
    inner = re.search(r"(?:^|/)(?:content|_posts)(?:/|$)", folder)
    project = (folder[: inner.start()] or ".") if inner else folder
    for top in dict.fromkeys([folder, project]):
        if settings := _find_settings(files, top, _JEKYLL_SETTINGS):
            if "source_dir" in settings:
                raise InputError(f"{top}: this seems to be a Hexo site. Build it, and give its folder of HTML.")
            root = posixpath.join(top, *names_in(settings.get("source"))).removesuffix("/.")
            return root, Jekyll(settings), _lying_in(root, paths, _JEKYLL_NAME)
        if settings := _find_settings(files, top, _HUGO_SETTINGS):
            for name in ("permalinks", "languages"):  # which may have a file of their own
                own_files = [f"config/_default/{name}.{language}" for language in ("toml", "yaml", "json")]
                settings.setdefault(name, _find_settings(files, top, own_files))
            root = posixpath.join(top, *names_in(settings.get("contentdir")) or ["content"])
            if pages := _lying_in(root, paths, MARKDOWN_NAME):
                return root, Hugo(settings, _cascades(files, root, pages)), _without_resources(root, pages)
    if any("_posts" in path.split("/") for path in paths):
        return project, Jekyll(), _lying_in(project, paths, _JEKYLL_NAME)
    pages = _lying_in(folder, paths, MARKDOWN_NAME)
    return folder, Hugo({}, _cascades(files, folder, pages)), pages


def _find_settings(files: FileSystem, folder: str, names: Sequence[str]) -> dict[str, Any]:
    for path in (posixpath.join(folder, name) for name in names):
        if files.find(path):
            return _settings(_read_text(files, path), posixpath.splitext(path)[1][1:], path) or {"title": ""}
    return {}


def _lying_in(folder: str, paths: Sequence[str], name: re.Pattern[str]) -> list[str]:
    return [path for path in paths if name.search(path) and not posixpath.relpath(path, folder).startswith("../")]


def _cascades(files: FileSystem, root: str, paths: Sequence[str]) -> dict[str, Any]:
    return {
        posixpath.dirname(posixpath.relpath(path, root)): (read_post(files, path)[0] or {}).get("cascade")
        for path in paths
        if posixpath.basename(path).startswith("_index.")
    }


def _without_resources(root: str, paths: Sequence[str]) -> list[str]:
    """To Hugo, a folder with an index.md is one page, and its other files are parts of that."""
    below = {path: PurePosixPath(posixpath.relpath(path, root)) for path in paths}
    bundles = {file.parent for file in below.values() if file.name.startswith("index.")} - {PurePosixPath()}
    return [path for path, file in below.items() if bundles.isdisjoint(file.parents[file.name.startswith("index.") :])]


def read_markdown(files: FileSystem, path: str, below: str, generator: Generator) -> Iterator[dict[str, Any]]:
    """The page in the file that lies at `below` in the site's folder, if it is one. Of a draft, only the url."""
    matter, body = read_post(files, path)
    post = generator.post(below, matter)
    if post is None:
        return
    if not post.is_published or not _is_due(post):
        yield {"url": post.url, "restricted": True}
        return
    heading = _FIRST_HEADING.match(body)
    title = next(iter(names_in(post.matter.get("title"))), heading[1] if heading else "")
    text = _TEMPLATE_CODE.sub(" ", body)
    text = strip_markup(text if path.endswith(".html") else _renderer().render(text), path)
    robots = ",".join(names_in(post.matter.get("robots")))
    yield {
        "url": post.url,
        "title": strip_markup(title, path),
        "text": text or " ".join(names_in(post.matter.get("description"))),
        "categories": names_in(post.matter.get("categories") or post.matter.get("category")),
        "noindex": not post.is_listed or is_true(post.matter.get("noindex")) or bool(NOINDEX.search(robots)),
    }


def read_post(files: FileSystem, path: str) -> tuple[dict[str, Any] | None, str]:
    """The front matter, if there is any, and what follows it."""
    text = _read_text(files, path)
    if fenced := _FENCED.match(text):
        return _settings(fenced[2], "yaml" if fenced[1] == "---" else "toml", path), text[fenced.end() :]
    if _OPENED.match(text):
        raise InputError(f"{path}: the front matter is not closed. End it with the line that starts it.")
    if braced := re.match(r'\{\s*".*?^\}', text, re.DOTALL | re.MULTILINE):
        return _settings(braced[0], "json", path), text[braced.end() :]
    return None, text


def _read_text(files: FileSystem, path: str) -> str:
    return read_page_text(files, path).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _settings(text: str, language: str, path: str) -> dict[str, Any]:
    """With names in lower case, since Hugo takes them in any."""
    import yaml

    if len(text) > _LONGEST_FRONT_MATTER:
        raise InputError(f"{path}: its settings are over the limit of {_LONGEST_FRONT_MATTER:,} characters.")
    try:
        if language in ("yaml", "yml"):
            found = yaml.load(text, yaml.BaseLoader) or {}  # which makes only texts, lists and dicts
        else:
            found = tomllib.loads(text) if language == "toml" else json.loads(text)
        if not isinstance(found, Mapping):
            raise ValueError("it holds no names with values")
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        problem = " ".join(str(error).split())[:200]
        raise InputError(f"{path}: the settings at its top cannot be read ({problem}). Correct them.") from None
    return {name.lower(): value for name, value in found.items()}


def _is_due(post: Post) -> bool:
    now = datetime.now(UTC)
    start, end = moment(post.start), moment(post.matter.get("expirydate") or post.matter.get("unpublishdate"))
    return (start is None or start <= now) and (end is None or now < end)


@cache
def _renderer() -> Any:
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark").enable(["table", "strikethrough"])
