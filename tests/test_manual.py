"""The manual's commands and examples run, its options exist, and its links lead somewhere.

Blocks fenced as sh, python or pycon are run, page by page. Those that need a cluster, a cloud or a long wait are fenced
as bash, console or text, and only their options are checked.
"""

import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import polars as pl
import pytest

from beam_jobs.cli import app, main
from beam_jobs.cli.command_line import options_of
from beam_jobs.cli.remote import beam_mistake

CHECKOUT = Path(__file__).parents[1]
PAGES = [CHECKOUT / "README.md", CHECKOUT / "sample_logs/README.md", *sorted(CHECKOUT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
# Targets of make are only looked up: CI runs them itself.
SHELL_START = f'set -euo pipefail\nmake() {{ command make --dry-run --directory {shlex.quote(str(CHECKOUT))} "$@"; }}\n'

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))


def blocks(page, *languages):
    return [code for language, code in BLOCK.findall(page.read_text()) if language in languages]


@pytest.fixture(scope="module")
def after_the_demo(tmp_path_factory):
    """The sample site, what `make demo` makes of it, and the same site in the shape that the README's reader has."""
    folder = tmp_path_factory.mktemp("manual")
    site = shutil.copytree(CHECKOUT / "sample_logs", folder / "sample_logs")
    pl.read_csv(site / "ads.csv", columns=["ad_id", "title", "description", "url"]).write_csv(folder / "ads.csv")
    for url, title, text in pl.read_csv(site / "pages.csv", columns=["url", "title", "text"]).iter_rows():
        (page := folder / "public_html" / re.sub("^(https?://[^/]+)?/", "", url) / "index.html").parent.mkdir(
            parents=True, exist_ok=True
        )
        page.write_text(f"<title>{title}</title><article><p>{text}</p></article>")
    demo = re.search(r"/admatch (run .*)", (CHECKOUT / "Makefile").read_text())[1]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main(shlex.split(demo)) == 0
    return folder


@pytest.fixture(scope="module")
def live_site(after_the_demo):
    """The address at which that site is served here, in place of the manual's."""
    root = after_the_demo / "public_html"
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@each_page
def test_the_examples_run(page, after_the_demo, live_site, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(after_the_demo, tmp_path / "reader"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    script = "".join(blocks(page, "sh")).replace("/var/log/nginx", "sample_logs")
    script = re.sub(r"admatch fetch \S+", f"no_proxy='*' admatch fetch {live_site} --rate 1000", script)
    done = subprocess.run(["bash", "-c", SHELL_START + script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    names = {}
    for code in blocks(page, "python"):
        exec(compile(code, page.name, "exec"), names)
    examples = doctest.DocTestParser().get_doctest("\n".join(blocks(page, "pycon")), names, page.name, None, 0)
    assert not doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(examples).failed


def options_by_command(group=app, prefix=""):
    options = {}
    for name in (name for name in group if not name.startswith("-")):
        if group[name].default_command:
            options[prefix + name] = {*options_of(group[name].assemble_argument_collection()), "--help"}
        else:
            options |= options_by_command(group[name], f"{name} ")
    return options


@each_page
def test_every_option_that_is_named_exists(page):
    known, text = options_by_command(), page.read_text().replace("\\\n", " ")
    typed = re.findall(rf"\badmatch ({'|'.join(known)})\b([^`\n|&]*)", text)
    named = [(known[command], option) for command, rest in typed for option in re.findall(r" (--[\w-]+)", rest)]
    # An option on its own may be any command's, or a benchmark's.
    benchmarks = re.findall(r'"(--[\w-]+)"', "".join(map(Path.read_text, CHECKOUT.glob("benchmarks/*.py"))))
    named += [(set(benchmarks).union(*known.values()), option) for option in re.findall(r"`(--[\w-]+)", text)]
    strangers = {option for options, option in named if option not in options}
    assert not [option for option in strangers if "neither admatch nor Beam" in (beam_mistake([option]) or "")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert set(re.findall(r"\(docs/([\w-]+\.md)", PAGES[0].read_text())) == {page.name for page in PAGES[2:]}
