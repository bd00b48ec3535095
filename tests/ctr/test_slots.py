"""One ad mostly stands at the top, which triples any ad's clicks, and a better one mostly in the footer."""

import numpy as np
import polars as pl
import pytest

import matching
from matching.ctr.click_reports import read_clicks
from matching.ctr.slots import slot_factors
from matching.storage.files import LOCAL
from matching.storage.runs import open_run

PAGE = "/sports/fixing-a-golf-slice"
REPORT = pl.DataFrame(
    [
        ("tennis-rackets", "top", 90_000, 2700),
        ("tennis-rackets", "footer", 10_000, 100),
        ("golf-lessons", "top", 10_000, 600),
        ("golf-lessons", "footer", 90_000, 1800),
    ],
    ["ad_id", "Position", "impressions", "clicks"],
    orient="row",
).with_columns(page=pl.lit(PAGE))
IN_THE_USUAL_MIX = {"tennis-rackets": 0.02, "golf-lessons": 0.04}


def matched(admatch, sample, folder, *options):
    site = ("--pages", sample / "pages.csv", "--ads", sample / "ads.csv", "--date", "2026-03-08")
    printed = admatch("match", *site, *options, "--min-relevance", "0", "--top-k", "99", "--out", folder).out
    run = matching.load_run(str(folder))
    rates = run.table("assignments").query("page == @PAGE").set_index("ad_id")["pctr"]
    return {ad: rates[ad] for ad in IN_THE_USUAL_MIX}, " ".join(printed.split()), run


def test_a_reports_rates_are_those_of_the_pages_usual_mix_of_slots(admatch, sample, tmp_path):
    REPORT.write_csv(tmp_path / "report.csv")
    rates, printed, run = matched(admatch, sample, tmp_path / "out", "--clicks", tmp_path / "report.csv")
    assert rates == pytest.approx(IN_THE_USUAL_MIX, rel=0.03)
    assert "3.0 times as often in 'top' as in 'footer'" in printed
    assert run.table("click_counts")["impressions"].tolist() == [100_000, 100_000]


def test_a_model_that_knows_slots_takes_their_mean_where_none_is_given(admatch, sample, tmp_path):
    model = matching.train_ctr(REPORT, "clicks", model="lr", out=tmp_path / "model")
    assert model.predict(REPORT) == pytest.approx([0.03, 0.01, 0.06, 0.02], rel=0.1)
    rates, *_ = matched(admatch, sample, tmp_path / "out", "--ctr-model", tmp_path / "model")
    assert rates == pytest.approx(IN_THE_USUAL_MIX, rel=0.1)


def test_the_mean_over_many_numbered_positions_is_near_the_whole_tables():
    position = np.arange(1, 41)
    counts = pl.DataFrame({"pos": position, "ad": position % 2, "impressions": 500, "clicks": 200 - 4 * position})
    model = matching.train_ctr(counts, "clicks", model="lr")
    assert model.predict(pl.DataFrame({"ad": [0, 1]})) == pytest.approx([0.236, 0.236], rel=0.05)


def test_a_slot_gets_no_credit_for_the_ads_that_it_had():
    pairs = pl.DataFrame({"page_row": 0, "ad_row": [0, 1], "slot": ["a", "b"], "impressions": 900, "clicks": [90, 9]})
    assert slot_factors(pairs).is_empty()


def test_ad_managers_position_comes_before_its_ad_unit(tmp_path):
    rows = "a,sport,pos=top,9,1\nb,sport,am_cat=golf; POS = side,9,1\nc,sport,,9,1\n"
    (tmp_path / "report.csv").write_text(f"Creative ID,Ad unit,Key-values,Total impressions,Total clicks\n{rows}")
    [batch] = read_clicks(LOCAL, str(tmp_path / "report.csv"), pl.Series(["a"]))
    assert batch["slot"].to_list() == ["top", "side", "sport"]


@pytest.mark.slow
def test_a_model_that_takes_over_from_the_counts_is_corrected_too(admatch, sample, tmp_path):
    random = np.random.default_rng(0)
    rows = REPORT[random.choice(4, 60_000, p=[0.45, 0.05, 0.05, 0.45])]
    hours = np.sort(random.integers(240, size=rows.height))
    # A model wins by following the fall in all rates.
    chance = rows["clicks"] / rows["impressions"] * np.where(hours < 150, 8, 3)
    rows = rows.select("ad_id", "Position", "page", clicked=chance > random.random(rows.height))
    rows.with_columns(time=pl.from_epoch(pl.Series(1_772_323_200 + 3600 * hours))).write_csv(tmp_path / "rows.csv")
    options = ("--clicks", tmp_path / "rows.csv", "--click-model", "lr")
    rates, *_ = matched(admatch, sample, tmp_path / "out", *options)
    assert open_run(str(tmp_path / "out")).manifest["findings"]["clicks"]["serves"] == ["pages"]
    assert rates["golf-lessons"] / rates["tennis-rackets"] == pytest.approx(2, rel=0.2)
