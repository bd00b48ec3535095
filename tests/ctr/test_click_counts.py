import polars as pl
import pytest

from matching.ctr.click_counts import Catalogue, ClickSource, sum_up
from matching.ctr.click_reports import read_clicks
from matching.errors import InputError
from matching.storage.files import LOCAL

PAGES = pl.DataFrame({"page": ["/golf"], "category": "Sports"})
CATALOGUE = Catalogue(PAGES, pl.DataFrame({"ad_id": ["clubs"], "ad_category": "Sports"}), ())


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("138001,/golf,900,9", "only 0 of 1 rows.*'138001'.*'clubs'"),
        ("clubs,/en/golf,900,9", "only 0 of 1 rows.*'/en/golf'.*'/golf'"),
        ("clubs,/golf,9,900", "swapped"),
        ("clubs,/golf,5000,", "5,000 impressions and not one click"),
        ("", "no impression"),
    ],
)
def test_clicks_of_no_use_are_refused_with_the_cause(tmp_path, rows, message):
    (path := tmp_path / "clicks.csv").write_text(f"ad_id,page,impressions,clicks\n{rows}\n")
    digests = [CATALOGUE.join(batch)[1] for batch in read_clicks(LOCAL, str(path), CATALOGUE.ads["ad_id"])]
    with pytest.raises(InputError, match=message):
        sum_up(digests, CATALOGUE, ClickSource.of_file(str(path)))
