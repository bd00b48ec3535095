import polars as pl
import pytest

from matching.storage.runs import open_run


@pytest.fixture
def log_of(tmp_path):
    def write(views):
        lines = views.with_columns(user=pl.col("name").rank("dense"), step=pl.int_range(pl.len()).over("name"))
        path = tmp_path / "access.log"
        path.write_text(
            "".join(
                f"10.0.{user // 250}.{user % 250} - - [02/Mar/2026:{8 + step // 60:02}:{step % 60:02}:00 +0000] "
                f'"GET {page} HTTP/1.1" 200 900\n'
                for user, step, page in lines.select("user", "step", "page").iter_rows()
            )
        )
        return path

    return write


def test_a_log_alone_gives_named_segments_and_none_for_a_health_condition(admatch, readers, log_of, tmp_path):
    views = readers(golf=150, physics=100, diabetes=100).with_columns(pl.col("page").str.replace("story-", ""))
    printed = admatch("segments", "--logs", log_of(views), "--out", tmp_path)
    run = open_run(str(tmp_path))
    assert sorted(run.frame("segments")["label"]) == ["Golf", "Physics"]
    assert "Segments   2: " in printed.out
    assert run.frame("user_pages")["views"].sum() == run.manifest["counts"]["pageviews"]
    assert not run.frame("user_pages")["page"].str.contains("diabetes").any()


def test_pages_name_the_segments_of_opaque_urls(admatch, readers, log_of, tmp_path):
    views = readers(**{"17": 100, "42": 100})
    texts = {"17": "Putting and driver tips for golfers", "42": "Quantum particles and the physics of relativity"}
    title = pl.col("page").str.split("/").list.get(1).replace(texts)
    views.filter(pl.col("page") != "/").unique("page").select(url="page", title=title).write_csv(tmp_path / "pages.csv")
    admatch("segments", "--logs", log_of(views), "--pages", tmp_path / "pages.csv", "--segments", 2, "--out", tmp_path)
    assert sorted(open_run(str(tmp_path)).frame("segments")["label"]) == ["Golf", "Physics"]


@pytest.mark.parametrize(
    ("option", "message"), [("--segments=0", "from 1 to 100"), ("--previous=nowhere", "--previous nowhere: no run")]
)
def test_a_bad_option_is_refused_and_nothing_is_written(admatch, readers, log_of, tmp_path, option, message):
    printed = admatch("segments", "--logs", log_of(readers(golf=3)), option, "--out", tmp_path / "out", expect=2)
    assert message in printed.err
    assert not list(tmp_path.glob("out/run*"))


def test_the_epa_log_parts_readers_of_press_releases_vacancies_ozone_and_water(admatch, shared_data, tmp_path):
    admatch("segments", "--logs", shared_data / "real_logs" / "epa.log.gz", "--out", tmp_path)
    segment = dict(open_run(str(tmp_path)).frame("page_segments", ["page", "segment"]).iter_rows())
    assert len({segment[page] for page in ("/PressReleases", "/hrmd", "/docs/ozone", "/OWOW")}) == 4
    assert segment["/Press.html"] == segment["/PressReleases/1995/August"] == segment["/PressReleases"]
    assert segment["/hrmd/vacancy"] == segment["/hrmd"]
