"""Time, CPU time and peak memory of every command and of the Python API, each as a whole process, at three sizes.

python benchmarks/every_command.py [--inputs FOLDER] [--sizes small large tenfold] [--only run "export *" ...]
"""

import argparse
import contextlib
import os
import shutil
import sys
import tempfile
from datetime import date, timedelta
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from every_command_inputs import NEW_PAGES, write_inputs
from processes import ADMATCH, Cost, measure
from served_site import serve, write_earlier_calls

SAMPLE = Path(__file__).resolve().parents[1] / "sample_logs"
PAGES = {"small": 1_000, "large": 10_000, "tenfold": 100_000}


class Case(NamedTuple):
    command: list[object]
    needs: str | None
    """The case whose output this one reads."""


def admatch(arguments: str, needs: str | None = None) -> Case:
    return Case([ADMATCH, *arguments.split()], needs)


def python(code: str, needs: str | None = None) -> Case:
    return Case([sys.executable, "-c", f"import matching\n{code}"], needs)


def export(format: str, out: str) -> Case:
    return admatch(f"export out/run --format {format} --out out/{out}", needs="run")


TODAY, IN_A_MONTH = date.today(), date.today() + timedelta(days=30)
SITE = "--pages pages.jsonl --ads ads.csv"
PAGE = "/golf/a-guide-to-golf-and-tennis-12/"
FRAMES = "import pandas as pd; pages = pd.read_json('pages.jsonl', lines=True); ads = pd.read_csv('ads.csv')\n"
LOADED = "run = matching.load_run('out/run')\n"
EACH_URL = LOADED + "for url in run.table('pages').url.dropna(): "
CASES = {
    "run": admatch(f"run --logs access.log {SITE} --out out/run"),
    "run --clicks": admatch(f"run --logs access.log {SITE} --clicks impressions.csv --out out/clicks"),
    "parse": admatch("parse --logs access.log --out out/parse"),
    "sessions": admatch("sessions --logs access.log --out out/sessions"),
    "sessions, HAProxy": admatch("sessions --logs haproxy.log --out out/haproxy"),
    "sessions, Google Cloud JSON": admatch("sessions --logs google.log --out out/google"),
    "segments": admatch("segments --logs access.log --out out/segments"),
    "classify": admatch("classify --pages pages.jsonl --out out/classify"),
    "match": admatch(f"match {SITE} --out out/match"),
    "ctr train": admatch("ctr train ctr_rows.csv --label label --out out/model"),
    "ctr predict": admatch("ctr predict out/model ctr_rows.csv --out out/pctr.csv", needs="ctr train"),
    "ctr compare": admatch("ctr compare ctr_rows.csv --label label --models lr boosted"),
    "bandit choose": admatch(
        "bandit choose --state out/state --requests requests.csv --ads bandit_ads.csv --out out/a.csv"
    ),
    "bandit choose --run": admatch(
        "bandit choose --state out/of_run --requests requests.csv --run out/run --out out/b.csv", "run"
    ),
    "bandit update": admatch("bandit update --state out/state --feedback feedback.csv", needs="bandit choose"),
    "bandit evaluate": admatch("bandit evaluate out/state", needs="bandit update"),
    "explain": admatch(f"explain out/run --page {PAGE}", needs="run"),
    "explain --ad": admatch(f"explain out/run --page {PAGE} --ad ad-1", needs="run"),
    "export csv": export("csv", "ads.csv"),
    "export xlsx": export("xlsx", "ads.xlsx"),
    "export jsonl": export("jsonl", "ads.jsonl"),
    "export sqlite": export("sqlite", "ads.sqlite"),
    "export json, a file": export("json", "ads.json"),
    "export json, a folder": export("json", "cdn"),
    "export gam": export("gam", "gam.csv"),
    "export prebid": export("prebid", "prebid.json"),
    "forecast": admatch(f"forecast out/run --target-pages /golf/* --start {TODAY} --end {IN_A_MONTH}", needs="run"),
    "matching.match": python(FRAMES + "matching.match(pages, ads)"),
    "matching.classify": python(FRAMES + "matching.classify(pages)"),
    "matching.load_run": python(LOADED, needs="run"),
    "Run.table, page views": python(LOADED + "run.table('pageviews')", needs="run"),
    "Run.recommend, every page": python(EACH_URL + f"run.recommend(url, history=[{PAGE!r}])", needs="run"),
    "Run.recommend, a new page": python(LOADED + "run.recommend('/new', text='Choosing a golf putter')", needs="run"),
    "Run.candidates, every page": python(EACH_URL + "run.candidates(url)", needs="run"),
    "update, 200 new pages": admatch("update out/run --pages new_pages.jsonl", needs="run"),
    "fetch, 200 new pages": admatch("fetch SITE --out out/fetched --rate 1000000"),
}


def costs_at(size: str, names: list[str], inputs: Path) -> dict[str, Cost]:
    folder, costs = inputs / size, {}
    if not folder.exists():
        partial = Path(tempfile.mkdtemp(dir=inputs))
        write_inputs(partial, PAGES[size])
        partial.rename(folder)
    shutil.rmtree(folder / "out", ignore_errors=True)
    (fetched := folder / "out" / "fetched").mkdir(parents=True)
    write_earlier_calls(fetched, site := serve(PAGES[size] + NEW_PAGES), PAGES[size])

    def run_once(name: str | None) -> None:
        if name and name not in costs:
            run_once(CASES[name].needs)
            command = [site if word == "SITE" else word for word in CASES[name].command]
            warm = [path for word in command if isinstance(word, str) and (path := Path(word[:200])).is_file()]
            costs[name] = measure(*command, warm=warm)
            print(f"{size}, {name}: {cell(costs[name])}", file=sys.stderr)

    with contextlib.chdir(folder):
        for name in names:
            run_once(name)
    return costs


def cell(cost: Cost) -> str:
    return f"{cost.seconds:.1f} s, {cost.cpu_seconds:.1f} s, {cost.gigabytes:.2f} GB"


def table(names: list[str], costs: dict[str, dict[str, Cost]]) -> str:
    columns = {size: [cell(of_size[name]) for name in names] for size, of_size in costs.items()}
    if {"large", "tenfold"} <= costs.keys():
        pairs = [(costs["large"][name], costs["tenfold"][name]) for name in names]
        columns["growth"] = [
            f"×{after.seconds / before.seconds:.1f}, ×{after.cpu_seconds / before.cpu_seconds:.1f}, "
            f"×{after.gigabytes / before.gigabytes:.1f}"
            for before, after in pairs
        ]
    rows = [
        ["time, CPU time, peak memory", *columns],
        ["---", *["--:"] * len(columns)],
        *zip(names, *columns.values(), strict=True),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main(scratch: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--inputs", type=Path, default=scratch, help="keeps the generated files for the next call")
    parser.add_argument("--sizes", nargs="+", choices=PAGES, default=list(PAGES))
    parser.add_argument("--only", nargs="+", default=["*"], metavar="CASE", help="names, or patterns with *")
    asked = parser.parse_args()
    names = [name for name in CASES if any(fnmatch(name, pattern) for pattern in asked.only)]
    if not names:
        parser.error(f"--only matches none of: {'; '.join(CASES)}")
    os.environ["no_proxy"] = "*"
    asked.inputs.mkdir(parents=True, exist_ok=True)
    # The first of the two fills the caches of compiled code.
    sample = min(measure(ADMATCH, "run", "--config", SAMPLE / "admatch.toml", "--out", scratch / out) for out in "ab")
    print(table(names, {size: costs_at(size, names, asked.inputs.resolve()) for size in asked.sizes}))
    print(f"\n`run` on the sample site: {cell(sample)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
