import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from matching.ctr import training
from tests.ctr.click_tables import planted

FRAME, _ = planted(1500)
TRAIN = ("ctr", "train", "clicks.csv", "--label", "Clicked", "--model", "lr", "--out", "model")


@pytest.fixture(autouse=True)
def clicks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.write_csv("clicks.csv")


def test_predictions_keep_the_order_and_name_no_visitor(admatch):
    assert "1,500, with" in admatch(*TRAIN).out
    admatch("ctr", "predict", "model", "clicks.csv", "--out", "pctr.parquet")
    written = pl.read_parquet("pctr.parquet")
    assert written.columns == ["row", "ad_id", "pctr"]
    assert written["ad_id"].equals(FRAME["ad_id"])
    assert roc_auc_score(FRAME["clicked"], written["pctr"]) > 0.62


def test_predictions_for_an_ad_servers_report_name_the_ad_and_skip_its_total(admatch, sample):
    report = sample / "clicks.csv"
    admatch("ctr", "train", report, "--label=Ad server clicks", "--model=lr", "--max-rows=5000", "--out=model")
    admatch("ctr", "predict", "model", report, "--out", "pctr.parquet")
    written = pl.read_parquet("pctr.parquet")
    assert written.columns == ["row", "page url", "creative id", "pctr"]
    assert written["page url"].str.starts_with("https://").all()


def test_a_table_in_parts_of_other_formats_and_spellings_gives_the_same_model(admatch, tmp_path):
    admatch(*TRAIN)
    (tmp_path / "parts").mkdir()
    FRAME[700:].write_parquet("parts/a.parquet")
    spelt = FRAME[:700].rename({"ad_id": "Ad ID", "slot": "SLOT"}).with_columns(pl.col("clicked").cast(int))
    (tmp_path / "parts/b.csv").write_text("Impressions in May\n\n" + spelt.write_csv(separator=";"))
    admatch("ctr", "train", "parts", "--label", "clicked", "--model", "lr", "--out", "other")
    for model in ("model", "other"):
        admatch("ctr", "predict", model, "clicks.csv", "--out", f"{model}.csv")
    assert pl.read_csv("model.csv").equals(pl.read_csv("other.csv"))


def test_predicting_loads_neither_beam_nor_scikit_learn_nor_jax(admatch):
    admatch(*TRAIN)
    script = (
        "import sys; from beam_jobs.cli import main;"
        "assert main('ctr predict model clicks.csv --out pctr.csv'.split()) == 0;"
        "assert not {'apache_beam', 'sklearn', 'jax'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_compare_prints_and_plots_each_figure_within_its_interval(admatch):
    printed = admatch("ctr", "compare", "clicks.csv", "--label", "clicked", "--models", "lr", "boosted", "--out", "out")
    assert "Trained on 1,200 rows and scored on 300 others" in printed.out
    table = pl.read_csv("out/comparison.csv")
    assert table["model"].to_list() == ["boosted", "lr"]
    assert table["behind_low"][1] > 0
    for name in ("auc", "log_loss", "rmse", "accuracy", "precision", "recall", "f1", "calibration"):
        assert table[name].is_between(table[f"{name}_low"], table[f"{name}_high"]).all()
        assert any(f"{table[name][0]:.{digits}f} ±" in printed.out for digits in (3, 4))
    assert table.select("^.*(positives|negatives)$").sum_horizontal().to_list() == [300, 300]
    assert {"boosted", "AUC", "Confusion matrix"} <= set(ElementTree.parse("out/comparison.svg").getroot().itertext())


def test_a_column_that_gives_the_label_away_is_named_and_can_be_left_out(admatch):
    FRAME.with_columns(landed=pl.when("clicked").then(pl.lit("yes"))).write_csv("clicks.csv")
    assert "landed alone gives the label away" in admatch(*TRAIN).out
    assert "landed" not in admatch(*TRAIN, "--ignore", "landed").out


def test_ids_that_match_nothing_from_training_are_pointed_out(admatch):
    admatch(*TRAIN)
    FRAME.with_columns(pl.col("ad_id").str.to_uppercase()).write_csv("new.csv")
    assert "ad_id 100%" in admatch("ctr", "predict", "model", "new.csv", "--out", "pctr.csv").out


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (FRAME.drop("clicked"), (), "there is no column 'Clicked', which --label names"),
        (FRAME.with_columns(clicked=np.arange(1500)), (), "row 4, column 'clicked': '2' is neither yes nor no"),
        (FRAME.with_columns(clicked=0), (), "has 0 clicks in 1,500 rows"),
        (FRAME.head(0), (), "has 0 clicks in 0 rows"),
        (FRAME.select("clicked"), (), "nothing to learn from"),
        (FRAME, ("--ignore", "slots"), "no column 'slots', which --ignore names"),
        (FRAME.sort("clicked").with_row_index("n"), ("--time", "n"), "by 'n', the latest rows all have one label"),
        (FRAME, ("--browsing", "clicks.csv"), "Only the lookalike models"),
    ],
)
def test_a_table_that_cannot_train_a_model_is_refused_with_the_cause(admatch, tmp_path, frame, options, message):
    frame.write_csv("clicks.csv")
    assert message in admatch(*TRAIN, *options, expect=2).err
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("model", "few.csv", "--out", "p.csv"), "no column 'ad_id', 'user', which the model needs"),
        (("nowhere", "clicks.csv", "--out", "p.csv"), "there is no ctr-model.zip"),
        (("model", "clicks.csv", "--out", "p.doc"), "end the name in .csv"),
        (("model", "clicks.csv", "--out", "./clicks.csv"), "is also the input"),
    ],
)
def test_a_prediction_that_cannot_be_made_is_refused_with_the_cause(admatch, arguments, message):
    admatch(*TRAIN)
    FRAME.select("slot").write_csv("few.csv")
    assert message in admatch("ctr", "predict", *arguments, expect=2).err


def test_a_table_with_no_rows_leaves_the_earlier_predictions(admatch):
    admatch(*TRAIN)
    FRAME.head(1).write_csv("one.csv")
    FRAME.head(0).write_csv("none.csv")
    admatch("ctr", "predict", "model", "one.csv", "--out", "pctr.csv")
    assert "there are no rows" in admatch("ctr", "predict", "model", "none.csv", "--out", "pctr.csv", expect=2).err
    assert pl.read_csv("pctr.csv").height == 1


def test_the_smallest_table_trains_but_is_too_small_to_compare_on(admatch):
    pl.DataFrame({"ad": np.arange(20) % 3, "clicked": np.arange(20) % 2}).write_csv("clicks.csv")
    assert "no better than the overall click rate" in admatch(*TRAIN).out
    refusal = admatch("ctr", "compare", "clicks.csv", "--label", "clicked", "--models", "lr", expect=2).err
    assert "without its test rows: 'clicked' has 8 clicks in 16 rows" in refusal


def test_without_jax_a_neural_model_names_the_extra(admatch, monkeypatch):
    monkeypatch.setattr(training, "has_jax", lambda: False)
    assert "[neural]" in admatch(*TRAIN[:5], "--model", "deepfm", "--out", "model", expect=2).err


def test_browsing_by_other_users_is_refused_with_an_example_of_each(admatch):
    pytest.importorskip("jax")
    pl.DataFrame({"user_id": ["u1", "u2"] * 4, "page": ["/a", "/b"] * 4}).write_csv("visits.csv")
    refusal = admatch(*TRAIN[:5], "--model", "lookalike", "--browsing", "visits.csv", "--out", "model", expect=2).err
    assert f"which has '{FRAME['user'][0]}' where this has 'u1'" in refusal


def test_predictions_keep_the_page_under_any_of_its_names(admatch):
    FRAME.with_columns(pl.lit("/golf").alias("Page URL")).write_csv("clicks.csv")
    admatch(*TRAIN)
    admatch("ctr", "predict", "model", "clicks.csv", "--out", "pctr.csv")
    assert pl.read_csv("pctr.csv").columns == ["row", "page url", "ad_id", "pctr"]


REPORT = """Ad name,Advertiser,Ad server impressions,Ad server clicks,Ad server CTR,Total revenue
golf,Total,"2,000,000,000","40,000,000",2%,9
tea,Pots,"6,000,000,000","6,000,000",0.1%,1
late,Pots,0,3,--,0
Total,,"8,000,000,000","46,000,003",0.6%,10
"""


def test_a_report_of_counts_trains_without_its_total_and_its_results(admatch, tmp_path):
    (tmp_path / "report.csv").write_text(REPORT)
    options = ("--label", "ad server clicks", "--max-rows", "20000", *TRAIN[5:])
    printed = admatch("ctr", "train", "report.csv", *options).out
    assert "8,000,000,000, with 46,000,000 clicks" in printed
    assert "more clicks than impressions: 1." in printed
    assert "results of the clicks: Ad server CTR, Total revenue." in printed
    admatch("ctr", "predict", "model", "report.csv", "--out", "pctr.csv")
    assert pl.read_csv("pctr.csv")["pctr"][:2].to_list() == pytest.approx([0.02, 0.001], rel=0.1)


def test_counts_give_the_model_that_their_impressions_give(admatch):
    FRAME.group_by("user", "ad_id", "slot").agg(shown=pl.len(), won=pl.sum("clicked")).write_csv("counts.csv")
    admatch(*TRAIN)
    admatch("ctr", "train", "counts.csv", "--label=won", "--impressions-column=shown", "--model=lr", "--out=other")
    for model in ("model", "other"):
        admatch("ctr", "predict", model, "clicks.csv", "--out", f"{model}.csv")
    assert pl.read_csv("model.csv").equals(pl.read_csv("other.csv"))
    swapped = ("--label=shown", "--impressions-column=won", "--out=other")
    assert "swapped?" in admatch("ctr", "train", "counts.csv", *swapped, expect=2).err


def test_beside_a_label_of_yes_or_no_impressions_are_a_column_like_any_other(admatch):
    FRAME.rename({"slot": "impressions"}).write_csv("clicks.csv")
    assert "1,500, with" in admatch(*TRAIN).out


def test_clicks_with_no_impressions_beside_them_are_refused(admatch):
    FRAME.with_columns(clicked=pl.int_range(pl.len()) % 5).write_csv("clicks.csv")
    assert "--impressions-column" in admatch(*TRAIN, expect=2).err


def test_predictions_copy_no_page_that_holds_an_address(admatch):
    admatch(*TRAIN)
    FRAME.head(2).with_columns(page=pl.Series(["/golf", "/leave?who=ann@example.com"])).write_csv("new.csv")
    admatch("ctr", "predict", "model", "new.csv", "--out", "pctr.csv")
    assert pl.read_csv("pctr.csv")["page"].to_list() == ["/golf", None]
