"""`--clicks` and `--ctr-model`, as users call them."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from beam_jobs.cli import main
from beam_jobs.transforms import clicks
from matching.ranking.stored import classify_again, load_ranker
from matching.storage.runs import open_run

SAMPLE = Path(__file__).parents[2] / "sample_logs"
SITE = [f"--pages={SAMPLE}/pages.csv", f"--ads={SAMPLE}/ads.csv", "--date=2026-03-08"]
RATES = ["page", "rank", "ad_id", "pctr", "ctr_source"]


def published(folder, command, *options):
    assert main([command, *SITE, *map(str, options), f"--out={folder}"]) == 0
    return open_run(str(folder))


def rates(run):
    return run.frame("assignments", RATES).sort("page", "rank")


def assert_the_stored_run_gives_the_same_rates(run):
    ranker = load_ranker(run)
    again = ranker.rank(classify_again(ranker.model, run.frame("pages"))).assignments
    assert_frame_equal(again.select(RATES).sort("page", "rank"), rates(run), check_exact=True)


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    key = tmp_path_factory.mktemp("key") / "key"
    key.write_text("a key of the site's own")
    return [f"--logs={SAMPLE}/access.log.gz", f"--key-file={key}"]


@pytest.fixture(scope="module")
def base(tmp_path_factory, logs):
    return published(tmp_path_factory.mktemp("base"), "run", *logs, f"--clicks={SAMPLE}/clicks.csv", "--top-k=20")


@pytest.fixture(scope="module")
def shown(base):
    """Impressions of relevant ads on the sample's page views, not yet clicked."""
    views = base.frame("pageviews").join(base.frame("user_segments"), on="user_id")
    rows = views.join(base.frame("assignments"), on="page").sort("time", "user_id", "page", "ad_id")
    return rows.select("time", "user_id", "segment", "page", "url", "ad_id", "relevance").sample(20_000, seed=0)


def clicked(rows, rate, path, *columns):
    draws = np.random.default_rng(0).random(rows.height)
    rows.select(*columns, clicked=rate > draws).write_csv(path)
    return path


def test_impossible_counts_and_unknown_ads_are_left_out_and_named(admatch, tmp_path):
    rows = "Telescopes,/science,5000,50\ntennis-rackets,/sports/choosing-a-putter,10,25\nsold-out,/science,70,1\n"
    (tmp_path / "report.csv").write_text(f"ad_id,page,impressions,clicks\n{rows}")
    printed = admatch("match", *SITE, "--clicks", tmp_path / "report.csv", "--out", tmp_path / "out").out
    for words in ("50 on 5,000 impressions", "such as 'sold-out'", "'tennis-rackets' has 25 on 10 at /sports/choosing"):
        assert words in " ".join(printed.split())
    assert open_run(str(tmp_path / "out")).frame("click_counts").drop("page").rows() == [("telescopes", 5000, 50)]


def test_a_ctr_file_joins_in_another_letter_case(tmp_path):
    (tmp_path / "ctr.csv").write_text("ad_id,pctr\nTelescopes,0.07\ngolf-lessons,0.01\nGolf-Lessons,0.5\n")
    found = rates(published(tmp_path / "out", "match", "--ctr", tmp_path / "ctr.csv"))
    for ad_id, rate in (("telescopes", 0.07), ("golf-lessons", 0.01)):
        assert found.filter(ad_id=ad_id)["pctr"].unique().to_list() == pytest.approx([rate])


def test_the_sample_report_joins_and_a_new_ad_starts_from_ads_like_it(base):
    counts = base.manifest["counts"]
    report = pl.read_csv(SAMPLE / "clicks.csv", skip_lines=3, infer_schema=False)[:-1]
    known = report.filter(pl.col("Creative ID") != "winter-boots")
    assert (counts["ctr_rows"], counts["ctr_joined"]) == (report.height, known.height)
    assert (
        base.frame("click_counts")["clicks"].sum()
        == known["Ad server clicks"].cast(int).sum()
        == counts["clicks"]["clicks"]
    )
    assert set(rates(base).filter(ad_id="golf-fitting")["ctr_source"]) == {"similar_ads"}
    assert_the_stored_run_gives_the_same_rates(base)


def test_explain_shows_the_counts_behind_a_rate(admatch, base):
    page = "/sports/fixing-a-golf-slice"
    report = pl.read_csv(SAMPLE / "clicks.csv", skip_lines=3, infer_schema=False).rows()
    [(shown, clicks)] = [row[2:] for row in report if row[0] == "golf-lessons" and row[1].endswith(page)]
    told = admatch("explain", base.folder, "--page", page, "--ad", "golf-lessons").out
    assert f"{clicks} clicks on {shown} impressions" in told
    rate, factor = re.search(r"(?s)smoothed to ([\d.]+)%.*multiplied by ([\d.]+\d)", told).groups()
    pctr = rates(base).filter(page=page, ad_id="golf-lessons")["pctr"].item()
    assert float(rate) / 100 * float(factor) == pytest.approx(pctr, rel=0.02)


def test_the_report_sets_predicted_beside_observed_rates(base):
    groups = base.manifest["findings"]["clicks"]["calibration"]
    assert sum(group["impressions"] for group in groups) == pytest.approx(
        base.manifest["counts"]["clicks"]["impressions"] / 5, rel=0.02
    )
    table = base.read("report.html").decode().partition('aria-labelledby="calibration"')[2].partition("</table>")[0]
    rates = [f"{group[name] / group['impressions']:.2%}" for group in groups for name in ("predicted", "clicks")]
    assert re.findall(r">([\d.]+%)<", table) == rates


def test_clicks_of_no_use_fail_the_run_and_publish_nothing(admatch, tmp_path):
    (tmp_path / "clicks.csv").write_text("ad_id,page,impressions,clicks\n138001,/sports,900,9\n")
    error = admatch("match", *SITE, "--clicks", tmp_path / "clicks.csv", "--out", tmp_path, expect=2).err
    assert all(phrase in error for phrase in ("only 0 of 1 rows", "'138001'", "'air-purifiers'")), error
    assert not (tmp_path / "run.json").exists()


def test_one_impression_gives_every_pair_the_same_rate(tmp_path):
    (tmp_path / "clicks.csv").write_text("ad_id,clicked,time,user\ngolf-lessons,1,,\n")
    found = rates(published(tmp_path / "out", "match", "--clicks", tmp_path / "clicks.csv")).drop_nulls("ctr_source")
    assert found["pctr", "ctr_source"].unique().rows() == [(0.01, "overall")]


def test_two_sources_of_rates_are_refused(admatch, tmp_path):
    error = admatch("match", *SITE, "--ctr=a", "--clicks=b", "--out", tmp_path, expect=2).err
    assert "--ctr and --clicks" in error


@pytest.mark.slow
def test_the_counts_stay_where_a_model_has_nothing_to_add_and_equal_those_of_a_report(shown, tmp_path):
    rate = pl.when(pl.col("ad_id") < "g").then(0.08).otherwise(0.03)
    rows = clicked(shown, rate, tmp_path / "rows.csv", "time", "url", "ad_id")
    run = published(tmp_path / "out", "match", "--clicks", rows, "--click-model=lr")
    assert run.manifest["findings"]["clicks"]["serves"] == []
    report = pl.read_csv(rows).group_by("url", "ad_id").agg(impressions=pl.len(), clicks=pl.sum("clicked"))
    report.write_csv(tmp_path / "report.csv")
    assert_frame_equal(rates(published(tmp_path / "out", "match", "--clicks", tmp_path / "report.csv")), rates(run))


@pytest.mark.slow
def test_a_model_takes_over_where_it_wins_however_the_rows_are_split(shown, tmp_path, monkeypatch):
    # Counts can only learn this pair by pair, and most pairs are seen a few times.
    rate = pl.when(pl.col("relevance") > pl.col("relevance").median()).then(0.6).otherwise(0.01)
    rows = clicked(shown.head(3_000), rate, tmp_path / "rows.csv", "time", "url", "ad_id")
    run = published(tmp_path / "out", "match", "--clicks", rows)
    assert set(rates(run)["ctr_source"]) == {"model"}
    plainly_relevant = run.frame("assignments").filter(pl.col("relevance") > shown["relevance"].quantile(0.6))
    assert plainly_relevant["pctr"].mean() == pytest.approx(0.6, abs=0.1)
    assert_the_stored_run_gives_the_same_rates(run)

    (tmp_path / "parts").mkdir()
    for number, part in enumerate(pl.read_csv(rows).reverse().iter_slices(2_500)):
        part.write_parquet(tmp_path / "parts" / f"{number}.parquet")
    monkeypatch.setattr(clicks, "MEGABYTE", 1_000)
    again = published(tmp_path / "again", "match", "--clicks", tmp_path / "parts")
    assert len(list(again.parts("click_counts"))) > 1
    assert_frame_equal(rates(again), rates(run), check_exact=True)


@pytest.mark.parametrize("model", ["lr", "lookalike"])
@pytest.mark.slow
def test_clicks_that_name_the_runs_users_give_rates_by_segment(shown, logs, tmp_path, model):
    if model == "lookalike":
        pytest.importorskip("jax")
    keen = shown["segment"].min()
    rate = pl.when(pl.col("segment") == keen).then(0.2).otherwise(0.02)
    rows = clicked(shown, rate, tmp_path / "rows.csv", "time", "user_id", "url", "ad_id")
    run = published(tmp_path / "out", "run", *logs, "--clicks", rows, "--click-model", model)
    assert run.manifest["findings"]["learnt_rates"]["models"]["segments"] == model
    pairs = run.frame("assignments").drop("pctr", "ctr_source").join(run.frame("segments", ["segment"]), how="cross")
    means = load_ranker(run).rates.attach(pairs).group_by(pl.col("segment") == keen).agg(pl.mean("pctr"))
    assert dict(means.rows())[True] > 3 * dict(means.rows())[False]


@pytest.mark.slow
def test_lookalike_is_refused_where_the_clicks_name_no_user(admatch, logs, tmp_path):
    pytest.importorskip("jax")
    options = f"--clicks={SAMPLE}/clicks.csv", "--click-model=lookalike", "--out", tmp_path
    assert "names no user of this run" in admatch("run", *logs, *SITE, *options, expect=2).err


def train(admatch, rows, folder):
    admatch("ctr", "train", rows, "--label=clicked", "--model=lr", "--out", folder)
    return folder


@pytest.mark.slow
def test_a_saved_model_gives_the_rates_that_predict_gives(admatch, shown, tmp_path):
    rate = pl.when(pl.col("url").str.contains("sports")).then(0.1).otherwise(0.02)
    rows = clicked(shown, rate, tmp_path / "rows.csv", pl.col("url").alias("Page"), "ad_id", "relevance")
    model = train(admatch, rows, tmp_path / "model")
    options = (
        "match",
        f"--config={SAMPLE}/admatch.toml",
        "--date=2026-03-08",
        "--ctr-model",
        model,
        "--out",
        tmp_path / "out",
    )
    assert "`--clicks none`" in admatch(*options, expect=2).err
    assert f"rates from the model in {model}" in " ".join(admatch(*options, "--clicks", "none").out.split())
    run = open_run(str(tmp_path / "out"))
    assignments = run.frame("assignments")
    assignments.select("ad_id", "relevance", page="url").write_parquet(tmp_path / "pairs.parquet")
    admatch("ctr", "predict", model, tmp_path / "pairs.parquet", "--out", tmp_path / "predicted.parquet")
    assert assignments["pctr"].to_list() == pytest.approx(pl.read_parquet(tmp_path / "predicted.parquet")["pctr"])
    assert_the_stored_run_gives_the_same_rates(run)


@pytest.mark.slow
def test_a_saved_model_of_times_and_segments_is_averaged_over_them(admatch, shown, logs, tmp_path):
    rate = pl.when(pl.col("segment") == shown["segment"].min()).then(0.2).otherwise(0.02)
    rows = clicked(shown, rate, tmp_path / "rows.csv", "time", "segment", "ad_id")
    run = published(tmp_path / "out", "run", *logs, "--ctr-model", train(admatch, rows, tmp_path / "model"))
    assert rates(run)["pctr"].mean() == pytest.approx(pl.read_csv(rows)["clicked"].mean(), rel=0.3)
    assert_the_stored_run_gives_the_same_rates(run)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (["ad_id", pl.col("page").alias("device"), "segment"], "needs 'device', 'segment', which this run cannot"),
        ([pl.col("ad_id") + "-old"], "knows no 'ad_id' of this run"),
    ],
)
@pytest.mark.slow
def test_a_saved_model_that_does_not_fit_the_run_is_refused(admatch, shown, tmp_path, columns, message):
    rows = clicked(shown.head(2_000), pl.lit(0.1), tmp_path / "rows.csv", *columns)
    model = train(admatch, rows, tmp_path / "model")
    assert message in admatch("match", *SITE, "--ctr-model", model, "--out", tmp_path / "out", expect=2).err
