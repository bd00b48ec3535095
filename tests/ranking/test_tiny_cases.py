"""Empty and tiny inputs end sensibly, and other languages safely."""

import pytest

from matching.ranking import ranker
from matching.storage.runs import open_run

PAGE, AD = "url,title\n/golf,Golf clubs and putters\n", "ad_id,title\na,Golf clubs and putters\n"


@pytest.fixture
def run(admatch, tmp_path):
    def run(command, *options, expect=0, **files):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        printed = admatch(
            command, *(f"--{name}={tmp_path / name}" for name in files), *options, f"--out={tmp_path}/o", expect=expect
        )
        return printed.err if expect else open_run(f"{tmp_path}/o")

    return run


@pytest.mark.parametrize(
    ("pages", "ads", "outcome"),
    [
        pytest.param(PAGE, AD, "a", id="one page and one ad"),
        pytest.param(PAGE, "ad_id,title,status\na,Golf clubs and putters,paused\n", "no_eligible_ad", id="paused"),
        pytest.param(PAGE, "ad_id,title\na,!!!\n", "no_relevant_ad", id="an ad with no words"),
        pytest.param(PAGE, AD + "b,Golf clubs and putters\n", "a", id="equal ads"),
        pytest.param("url,title\n/1,the\n", AD, "too_little_text", id="a page of stop words"),
        pytest.param("url,title\n/1,...\n", "ad_id,title\na,?\n", "too_little_text", id="no word anywhere"),
        pytest.param("url,title\n/1,Man stabbed to death\n", AD, "brand_safety", id="every page barred"),
    ],
)
def test_the_only_page_gets_an_ad_or_a_reason(run, pages, ads, outcome):
    done = run("match", "--top-k=1", pages=pages, ads=ads)
    assert [*done.frame("assignments")["ad_id"], *done.frame("unassigned")["reason"]] == [outcome]


@pytest.mark.parametrize(
    ("pages", "ads"),
    [
        pytest.param("url,title\n", AD, id="no page"),
        pytest.param(PAGE, "ad_id,title\n", id="no ad"),
        pytest.param(PAGE, "ad_id,title,status\na,Golf clubs and putters,paused\n", id="no eligible ad"),
    ],
)
def test_nothing_never_replaces_a_good_table(run, tmp_path, pages, ads):
    run("match", pages=PAGE, ads=AD)
    good = (tmp_path / "o" / "assignments.csv").read_text()
    assert run("match", pages=pages, ads=ads, expect=2).startswith("admatch: ")
    assert (tmp_path / "o" / "assignments.csv").read_text() == good


@pytest.mark.parametrize("file", [{"taxonomy": "id,name\n1,Fairway\n"}, {"labels": "category,text\nFairway,golf\n"}])
def test_a_single_category_is_the_answer(run, file):
    assert run("classify", pages=PAGE, **file).frame("page_categories")["category"].to_list() == ["Fairway"]


def test_ranking_one_page_at_a_time_gives_the_same_tables(run, monkeypatch):
    files = {"pages": PAGE + "/1,Man stabbed to death\n/2,the\n/3,Golf lessons\n", "ads": AD + "b,Golf lessons\n"}
    whole = run("match", "--fallback-ad=b", **files)
    monkeypatch.setattr(ranker, "_PAIRS_AT_ONCE", 1)
    monkeypatch.setattr(ranker, "_WORDED_AT_ONCE", 1)
    single = run("match", "--fallback-ad=b", **files)
    for table in ("assignments", "unassigned", "candidates"):
        assert whole.frame(table).height
        assert single.frame(table).equals(whole.frame(table))


def test_no_ad_follows_readers_in_a_language_whose_sensitive_subjects_are_not_known(run):
    texts = {
        "/a": "Wer zuckerkrank ist, muss den Blutzucker am Tag oft messen, und das ist mit dem Messgerät nicht schwer.",
        "/b": "Für ein gutes Brot braucht man nur Mehl und Salz. Der Teig ruht über Nacht und kommt dann in den Ofen.",
        "/c": "Die Parteien streiten über die Rente, und die Regierung hat noch keine Mehrheit im Parlament gefunden.",
    }
    line = '192.0.2.{} - - [01/Mar/2026:10:00:00 +0000] "GET {} HTTP/1.1" 200 900\n'
    files = {
        "logs": "".join(line.format(user, "/a" if user % 2 else "/b") for user in range(200)),
        "pages": "url,text\n" + "".join(f'{url},"{text}"\n' for url, text in texts.items()),
        "ads": "ad_id,title\nmeter,Blutzucker messen mit dem Messgerät\nflour,Mehl für gutes Brot aus dem Ofen\n",
    }
    careful = run("run", **files)
    assert dict(careful.frame("assignments")["page", "ad_id"].rows()) == {"/a": "meter", "/b": "flour"}
    assert careful.frame("segment_interests").is_empty()
    assert "meter" in run("run", "--use-sensitive-pages", **files).frame("segment_interests")["ad_id"]
