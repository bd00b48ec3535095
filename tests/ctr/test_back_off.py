import polars as pl
import pytest

from matching.content.taxonomy import Taxonomy
from matching.ctr.back_off import Rates, read_ctr
from matching.errors import InputError
from matching.storage.files import LOCAL

TAXONOMY = Taxonomy().with_paths(["Sports > Golf > Putting", "Sports > Tennis", "Food"])
RATES = """ad_id,page,category,segment,probability
007,https://example.com/putters/?utm_source=x,,,0.5
007,,sports/golf,,0.9
007,,Sports>Golf,,0.4
007,,sports,,0.3
007,,,,0.2
007,,,4,0.99
b,/one,,,0.02
b,/two,,,0.06
gone,,,,0.8
"""


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "ctr.csv").write_text(text)
        return read_ctr(LOCAL, str(tmp_path / "ctr.csv"))

    return read


@pytest.mark.parametrize(
    ("page", "category", "ad_id", "pctr", "source"),
    [
        ("/putters", "Sports > Golf > Putting", "007", 0.5, "page"),
        ("/greens", "Sports > Golf > Putting", "007", 0.4, "category"),
        ("/serve", "Sports > Tennis", "007", 0.3, "category"),
        ("/soup", "Food", "007", 0.2, "ad"),
        ("/blank", None, "007", 0.2, "ad"),
        ("/soup", "Food", "b", 0.04, "ad_mean"),
        ("/putters", "Sports > Golf", "new", 0.12, "overall"),
    ],
)
def test_a_pair_takes_the_nearest_rate_that_there_is(read, page, category, ad_id, pctr, source):
    rates = Rates.of(read(RATES), pl.Series(["007", "b", "new"]), TAXONOMY)
    pair = pl.DataFrame(
        [(page, category, ad_id)], dict.fromkeys(["page", "category", "ad_id"], pl.String), orient="row"
    )
    assert rates.attach(pair).select("pctr", "ctr_source").rows() == [(pytest.approx(pctr), source)]


def test_rows_join_only_if_their_ad_and_their_page_or_category_are_known(read):
    rates = Rates.of(read(RATES), pl.Series(["007", "b"]), TAXONOMY)
    assert rates.rows_joined_anywhere() == 3
    assert rates.rows_joined_on(pl.Series(["/putters", "/two", "/three"])) == 2


def test_a_models_prediction_for_each_impression_is_averaged(read):
    ctr = read("Ad ID;URL;Predicted CTR\na;/x;1,5%\na;/x/;2,5%\n")
    assert ctr.select("ad_id", "page", "pctr", "rows").rows() == [("a", "/x", pytest.approx(0.02), 2)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,2.5", r"row 2, column 'pctr': '2.5' is not a rate from 0 to 1"),
        ("a,0.1\nb,", "row 3.*needs a rate"),
        (",0.1", "row 2.*needs an ad's id"),
        ("", "no rates"),
    ],
)
def test_a_bad_row_is_refused_with_its_place(read, rows, message):
    with pytest.raises(InputError, match=message):
        read(f"ad_id,pctr\n{rows}\n")


def test_rates_that_could_be_percentages_are_refused(read):
    with pytest.raises(InputError, match=r"0\.4 could mean 0\.4% or 40%.*`probability`"):
        read("ad_id,ctr\na,0.4\nb,0.8\nc,0.1\nd,0\ne,0\n")


@pytest.mark.parametrize(
    ("text", "rate"),
    [
        ("ad_id,ctr\na,0.4%", 0.004),
        ("ad_id,ctr\na,40%", 0.4),
        ("ad_id,CTR (%)\na,40", 0.4),
        ("ad_id,probability\na,0.4", 0.4),
        ("row,ad_id,pctr\n2,a,0.4", 0.4),
        ("ad_id,ctr\na,0.4\nb,0.01\nc,0.02", 0.4),
    ],
)
def test_a_high_rate_is_taken_where_the_table_shows_its_unit(read, text, rate):
    assert read(text)["pctr"][0] == rate
