import json
import re
import shutil
from importlib.metadata import version
from pathlib import Path

import pytest

from beam_jobs.cli import app
from tests.runners.test_remote_files import bucket_of

SITE = Path(__file__).parents[2] / "sample_logs"
LOG = '192.0.2.1 - - [01/Mar/2026:10:00:00 +0000] "GET /a HTTP/1.1" 200 5 "-" "Mozilla/5.0 (X11) Firefox/120.0"\n'
BASICS = "logs = 'logs/*.log'\nout = 'out'\n"


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder that is not the working one, and whose name would be a glob."""
    folder = tmp_path / "site [1]"
    (folder / "logs").mkdir(parents=True)
    (folder / "logs" / "access.log").write_text(LOG)
    monkeypatch.chdir(tmp_path)
    return folder


@pytest.fixture
def with_file(admatch, site):
    def run(text, *options, command="sessions", expect=0, encoding="utf-8"):
        (site / "admatch.toml").write_text(text, encoding)
        return admatch(command, "--config", "site [1]/admatch.toml", *options, expect=expect).err

    return run


def test_a_settings_file_that_was_not_named_is_pointed_out(admatch, site):
    assert "--config" not in admatch("sessions", expect=2).err
    Path("admatch.toml").write_text(BASICS)
    assert "add --config admatch.toml" in admatch("sessions", expect=2).err


def settings_of(folder):
    return json.loads((folder / "run.json").read_text())["settings"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_gives_the_same_run_as_the_command_line(admatch, with_file, site, encoding):
    text = "gap = '10m'\nmax_rejects = 0.5\nsince = 2026-03-01\nexclude = ['/é', '/b']\nSeed = 4\n"
    typed = ["--gap=10m", "--max-rejects", "0.5", "--since", "2026-03-01", "--exclude", "/é", "/b", "--seed", "4"]

    with_file(BASICS + text, encoding=encoding)
    admatch("sessions", "--logs", site / "logs", "--out", "typed", *typed)

    assert settings_of(site / "out") | {"logs": None} == settings_of(site.parent / "typed") | {"logs": None}
    assert settings_of(site / "out")["gap"] == "0:10:00"


def test_the_command_line_beats_the_commands_table_which_beats_the_top(with_file, site):
    text = (
        "seed = 1\ngap = '1m'\nexclude = ['/b']\nlinks = 'gone.csv'\n[sessions]\nseed = 2\ngap = '2m'\n[run]\nseed = 9"
    )

    with_file(BASICS + text, "--gap", "3m", "--exclude", "/c", "--links", "none", "--out", "here")

    settings = settings_of(site.parent / "here")
    assert [settings[name] for name in ("seed", "gap", "exclude", "links")] == [2, "0:03:00", ["/c"], None]


def test_the_samples_file_serves_every_command(admatch, tmp_path):
    config = shutil.copytree(SITE, tmp_path / "sample") / "admatch.toml"

    for command in ("run", "parse", "classify"):
        admatch(command, "--config", config)

    assert (tmp_path / "out" / "assignments.csv").exists()
    assert settings_of(tmp_path / "out" / "parse")["timezone"] == "America/New_York"


def test_a_file_in_a_bucket_names_its_neighbours(admatch, site):
    with bucket_of({"jobs/a.toml": b"logs = '../logs/*.log'", "logs/access.log": LOG.encode()}):
        admatch("sessions", "--config", "s3://bucket/jobs/a.toml", "--out", "out")

    assert settings_of(site.parent / "out")["logs"] == ["s3://bucket/logs/*.log"]


def test_cross_validation_passes_over_the_files_pages_and_output(admatch, site):
    rows = [f"Golf,putter green birdie {n}\nBaking,flour oven dough {n}\n" for n in range(4)]
    (site / "labels.csv").write_text("category,text\n" + "".join(rows))
    (site / "a.toml").write_text("pages = 'pages.csv'\nout = 'out'\nlabels = 'labels.csv'\nproject = 'mine'")

    assert "of 8 texts" in admatch("classify", "--config", site / "a.toml", "--folds", 2).out


def test_beams_options_come_from_the_file_too_and_the_command_line_wins(with_file, monkeypatch):
    from beam_jobs.runners import launch

    seen, original = [], launch.pipeline_options
    monkeypatch.setattr(launch, "pipeline_options", lambda *given: seen.append(original(*given)) or seen[-1])
    text = "project = 'a'\nnum-workers = 2\nexperiments = ['x', 'y']\nno_use_public_ips = true\n"

    with_file(BASICS + text, "--project", "b")

    options = seen[0].get_all_options()
    assert (options["project"], options["num_workers"], options["use_public_ips"]) == ("b", 2, False)
    assert options["experiments"][:2] == ["x", "y"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max_durtion = '1h'", "max_durtion is an option of neither admatch nor Beam. Did you mean max-duration?"),
        ("topk = 2", "Did you mean top-k?"),
        ("temp_locaton = 'gs://a/b'", "Did you mean Beam's temp_location?"),
        ("[run]\nblocklst = 'a'", "Did you mean blocklist?"),
        ("[sessions]\ntop-k = 2", "top-k is not an option of sessions"),
        ("[ranking]\ntop-k = 2", "[ranking] is not one of the commands"),
        ("max-rejects = 0.2\nmax_rejects = 0.3", "max_rejects is set twice"),
        ("gap = 30", "--gap 30: give a duration with its unit"),
        ("gap = 30m", "line 3"),
        ("keep = 0", "--keep 0: give 1 or more"),
        ("keep = 2.5", "--keep 2.5: give a whole number"),
        ("force = 'maybe'", "--force maybe: give true or false"),
        ("timezone = ['UTC', 'CET']", "--timezone takes one value"),
        ("use_public_ips = false", "can only be turned on"),
        ("num_workers = 'many'", "'many'"),
    ],
)
def test_a_mistake_in_the_file_is_one_line_that_names_the_file(with_file, site, text, message):
    (line,) = with_file(BASICS + text, expect=2).splitlines()

    assert line.startswith("admatch: site [1]/admatch.toml: ")
    assert message in line
    assert not (site / "out").exists()


def test_mistakes_in_the_file_the_command_line_and_the_inputs_come_together(with_file, site):
    (site / "ads.csv").write_text("title\nPutters\n")
    (site / "pages.csv").write_text("title\nGolf\n")
    text = "logs = 'gone'\nads = 'ads.csv'\npages = 'pages.csv'\nmonth = 'May'\nmax-rejects = 2\nsead = 1"
    typed = ["--top-k", "0", "--date", "1/2/27", "--allow", "Death,crim"]

    lines = with_file(text, *typed, command="run", expect=2).splitlines()

    expected = [
        *("--month May", "--max-rejects 2", "Did you mean seed?", "--top-k 0", "--date 1/2/27", "--allow crim:"),
        *("--out is missing", "ads.csv", "pages.csv", "gone: no file"),
    ]
    assert [sum(part in line for line in lines) for part in expected] == [1] * len(lines)


def test_a_switch_in_the_file_is_undone_on_the_command_line(with_file, site):
    with_file(BASICS + "transitions = true", "--transitions=false")

    assert "transitions" not in json.loads((site / "out" / "run.json").read_text())["tables"]


def test_a_missing_file_is_not_followed_by_all_that_it_would_have_set(admatch, site):
    assert admatch("run", "--config", "gone.toml", expect=2).err.count("\n") == 1


@pytest.mark.parametrize(("typed", "meant"), [("30M", "0:30:00"), ("1 hour 5 min", "1:05:00"), ("90s", "0:01:30")])
def test_a_duration_is_read_as_people_write_it(with_file, site, typed, meant):
    with_file(BASICS, "--gap", typed)

    assert settings_of(site / "out")["gap"] == meant


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["sesions"], 'Unknown command "sesions". Did you mean "sessions"?'),
        (["--config", "a.toml", "run"], 'Unknown command "--config". Available commands: fetch, run'),
        (["export"], "DIR is missing"),
        (["export", "out", "--config", "a.toml"], "`admatch export` reads no settings file"),
        (["match"], "--pages is missing"),
        (["classify", "--seed", "x"], "--out is missing"),
        (["sessions", "--gap", "5ms"], "--gap 5ms: give a duration"),
        (["sessions", "--gap", "9" * 20 + "d"], "give a duration"),
        (["sessions", "--max-rejects", "nan"], "--max-rejects nan: give a number"),
        (["sessions", "--out", "a", "--out", "b"], "--out specified multiple times"),
        (["run", "--segmnts", "3"], "Did you mean --segments?"),
        (["run", "--gap"], "--gap requires an argument"),
        (["explain", "--s3_region_name", "a", "out"], "Beam's options go last"),
        (["sessions", "--force", "stray"], "stray belongs to no option"),
    ],
)
def test_a_mistake_on_the_command_line_is_named(admatch, words, message):
    assert message in admatch(*words, expect=2).err


def help_pages(parent=app, names=()):
    for name in parent:
        if not name.startswith("-"):
            yield (*names, name)
            yield from help_pages(parent[name], (*names, name))


@pytest.mark.parametrize("names", list(help_pages()), ids=" ".join)
def test_help_speaks_no_python(admatch, names):
    page = admatch(*names, "--help").out

    assert page.startswith(f"Usage: admatch {' '.join(names)}")
    assert not re.search(r"\b(STR|INT|FLOAT|TIMEDELTA|False|None)\b|default:\W+\(\)", page)
    assert ("--config FILE" in page) == ("--runner" in page)


def test_the_version_is_the_distributions(admatch):
    assert admatch("--version").out.strip() == version("admatch")
