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

import matching
from beam_jobs.cli import app, main
from beam_jobs.cli.command_line import options_of
from beam_jobs.cli.remote import beam_mistake

CHECKOUT = Path(__file__).parents[1]
README, TUTORIAL = CHECKOUT / "README.md", CHECKOUT / "docs/tutorial.md"
PAGES = [README, CHECKOUT / "CHANGELOG.md", CHECKOUT / "sample_logs/README.md", *sorted(CHECKOUT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
# Targets of make are only looked up: CI runs them itself.
SHELL_START = f'set -euo pipefail\nmake() {{ command make --dry-run --directory {shlex.quote(str(CHECKOUT))} "$@"; }}\n'


def each_of(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(CHECKOUT)))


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


@pytest.fixture
def shell(after_the_demo, live_site, tmp_path, monkeypatch):
    """Runs a script as a reader would, in a copy of that folder which is their home too."""
    home = shutil.copytree(after_the_demo, tmp_path / "reader")
    (home / "nginx").mkdir()
    shutil.copy(home / "sample_logs/access.log.gz", home / "nginx")
    programs = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    (home / ".venv/bin").mkdir(parents=True)
    (home / ".venv/bin/activate").write_text(f"export VIRTUAL_ENV={shlex.quote(str(home / '.venv'))}")
    monkeypatch.chdir(home)

    def run(script):
        script = script.replace("/var/log/nginx", f"{home}/nginx").replace("/var/www/html", f"{home}/public_html")
        script = re.sub(r"admatch fetch \S+", f"admatch fetch {live_site} --rate 1000", script)
        variables = os.environ | {"PATH": programs, "HOME": str(home), "no_proxy": "*"}
        done = subprocess.run(["bash", "-c", SHELL_START + script], capture_output=True, text=True, env=variables)
        assert done.returncode == 0, done.stderr

    return run


@pytest.mark.slow
def test_the_tutorial_leads_to_a_corrected_match_on_the_site_and_to_results(shell):
    """Before the nightly job, 40 readers see the pinned ad and two of them click it."""
    line = (
        '198.51.100.{0} - - [08/Mar/2026:10:{0:02}:0{1} -0500] "GET /admatch/admatch-count.json?event={2}&ad=lessons'
        '&page=%2Fsports%2Fchoosing-a-putter&site=www.example.com&id=k3x{0:02} HTTP/1.1" 200 2 "-" '
        '"Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"\n'
    )
    events = [(reader, 0, "view") for reader in range(1, 41)] + [(7, 5, "click"), (9, 5, "click")]
    Path("counted.log").write_text("".join(line.format(*event) for event in sorted(events)))
    script = "".join(blocks(TUTORIAL, "sh"))
    shell(script.replace("\nsh nightly.sh", "\ncp ~/counted.log /var/log/nginx/access.log\nsh nightly.sh"))

    run = matching.load_run("ads/out")
    assert run.pick("/sports/choosing-a-putter").ad_id == "lessons"
    assert run.pick("/finance/comparing-savings-accounts").ad_id == "savings"
    assert Path("public_html", re.search(r'<script async src="/(.*?)"', TUTORIAL.read_text())[1]).exists()
    results = pl.read_csv("ads/results.csv").filter(ad_id="lessons").select("impressions", "clicks", "revenue")
    assert results.sum().row(0) == (40, 2, pytest.approx(1.80))
    assert "Golf lessons" in Path("ads/straightaway.html").read_text()


@pytest.mark.slow
@each_of([page for page in PAGES if page != TUTORIAL and blocks(page, "sh", "python", "pycon")])
def test_the_examples_run(page, shell):
    shell("".join(blocks(page, "sh")))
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


@each_of(PAGES)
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


def links(page):
    found = re.findall(r'(?:\]\(|src=")(?!https?:)([^)#"]*)#?([^)"]*)', BLOCK.sub("", page.read_text()))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


@each_of(PAGES)
def test_every_link_leads_somewhere(page):
    assert not [target for target, _ in links(page) if not target.exists()]
    assert not [(target, anchor) for target, anchor in links(page) if anchor and anchor not in anchors(target)]


def test_the_readme_leads_to_every_page_and_the_index_to_every_measurement():
    index = CHECKOUT / "docs/measurements/README.md"
    listed = {target for page in (README, index) for target, _ in links(page)}
    assert not set(PAGES) - listed - {README}
