"""No command writes over a file that it, or the run that it reads, was given."""

import shutil

import pytest

from beam_jobs.cli import main

FILES = {
    "pages/golf.csv": "url,text\n/golf,How to choose a golf putter and golf clubs for the course\n",
    "ads.csv": "ad_id,title\n1,Golf putters\n",
    "rates-1.csv": "ad_id,pctr\n1,0.02\n",
    "requests.csv": "request_id,page\nr1,/golf\n",
}


@pytest.fixture(scope="module")
def blog(tmp_path_factory):
    """A folder in which a run was made with relative paths."""
    folder = tmp_path_factory.mktemp("site") / "blog [new]"
    (folder / "pages").mkdir(parents=True)
    for name, text in FILES.items():
        (folder / name).write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main(["match", "--pages=pages", "--ads=ads.csv", "--ctr=rates-*.csv", "--out=out"]) == 0
    return folder


@pytest.mark.parametrize("name", ["ads.csv", "pages/golf.csv", "rates-1.csv"])
@pytest.mark.parametrize("moved", ["nothing", "the run", "everything"])
def test_an_export_from_another_folder_spares_the_runs_inputs(admatch, blog, tmp_path, monkeypatch, name, moved):
    monkeypatch.chdir(tmp_path)
    inputs = shutil.copytree(blog, tmp_path / "moved") if moved == "everything" else blog
    run = shutil.copytree(blog / "out", tmp_path / "out") if moved == "the run" else inputs / "out"

    assert "one of its inputs" in admatch("export", run, "--out", inputs / name, expect=2).err
    assert (inputs / name).read_text() == FILES[name]


def test_a_namesake_of_an_input_in_another_folder_is_replaced(admatch, blog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ads.csv").write_text("an earlier export")
    admatch("export", blog / "out", "--out", "ads.csv")
    assert "/golf" in (tmp_path / "ads.csv").read_text()


@pytest.mark.parametrize(
    ("offer", "out"),
    [("ads.csv", "ads.csv"), ("ads.csv", "requests.csv"), ("out", "ads.csv"), ("out", "out/assignments.csv")],
)
def test_a_bandit_spares_its_inputs_under_any_name(admatch, blog, tmp_path, offer, out):
    (tmp_path / "link").symlink_to(blog)
    before = (blog / out).read_bytes()
    given = "--requests", blog / "requests.csv", "--run" if offer == "out" else "--ads", blog / offer

    printed = admatch("bandit", "choose", "--state", tmp_path / "s", *given, "--out", tmp_path / "link" / out, expect=2)
    assert "input" in printed.err
    assert (blog / out).read_bytes() == before
