"""The generated files that every_command.py works on, in the proportions of one site."""

from pathlib import Path

import numpy as np
import polars as pl
from ctr_data import generated
from generated_log import FIRST_DAY, days
from generated_site import write_site

SEED = 47
"""No other benchmark uses it, so nothing was tuned to these files."""
LINES_PER_PAGE, IMPRESSIONS_PER_PAGE, CTR_ROWS_PER_PAGE, REQUESTS_PER_PAGE, PAGES_PER_AD = 200, 100, 30, 5, 10
CTR_COLUMN_SIZES = [3, 7, 50, 400, 3000, 60_000, 500_000]
BANDIT_ADS, NEW_PAGES = 30, 200


def write_inputs(folder: Path, pages: int) -> None:
    random = np.random.default_rng(SEED)
    for name, form in (("access", "combined"), ("haproxy", "haproxy"), ("google", "google")):
        lines = pages * LINES_PER_PAGE // (1 if form == "combined" else 4)
        with (folder / f"{name}.log").open("wb") as log:
            log.writelines(days(lines, form, articles=pages, seed=SEED))
    pages_file, ads_file = write_site(folder, pages, pages // PAGES_PER_AD, SEED)
    urls, ads = pl.read_ndjson(pages_file)["url"], pl.read_csv(ads_file)
    new_pages = pl.read_ndjson(pages_file, n_rows=NEW_PAGES).with_columns(pl.col("url") + "continued/")
    new_pages.write_ndjson(folder / "new_pages.jsonl")
    impressions(urls, ads["ad_id"], random).write_csv(folder / "impressions.csv", datetime_format="%FT%T")
    generated(pages * CTR_ROWS_PER_PAGE, CTR_COLUMN_SIZES, -3.5, SEED).write_csv(folder / "ctr_rows.csv")
    ads.select("ad_id", "advertiser").head(BANDIT_ADS).write_csv(folder / "bandit_ads.csv")
    asked = requests(urls, random)
    asked.drop("clicked").write_csv(folder / "requests.csv")
    asked.select("request_id", "clicked").write_csv(folder / "feedback.csv")


def popular(values: pl.Series, count: int, random: np.random.Generator) -> pl.Series:
    """Draws whose frequency falls as 1 / rank."""
    return values.gather((len(values) ** random.random(count)).astype(int) - 1)


def impressions(urls: pl.Series, ad_ids: pl.Series, random: np.random.Generator) -> pl.DataFrame:
    """A row for each impression of a month. Pages and ads are drawn apart, so that many pairs are distinct."""
    count = len(urls) * IMPRESSIONS_PER_PAGE
    shown, rates = random.integers(len(ad_ids), size=count), 0.01 * random.lognormal(0, 0.5, len(ad_ids))
    return pl.select(
        time=pl.from_epoch(pl.Series(FIRST_DAY + np.sort(random.integers(30 * 86_400, size=count)))),
        page=popular(urls, count, random),
        ad_id=ad_ids.gather(shown),
        clicked=(random.random(count) < rates[shown]).astype(np.int8),
    )


def requests(urls: pl.Series, random: np.random.Generator) -> pl.DataFrame:
    count = len(urls) * REQUESTS_PER_PAGE
    hours = random.integers(24, size=count)
    return pl.select(
        request_id=pl.format("r{}", pl.int_range(count)),
        page=popular(urls, count, random),
        device=popular(pl.Series(["phone", "desktop", "tablet", "tv"]), count, random),
        hour=hours,
        clicked=(random.random(count) < 0.01 + hours / 1000).astype(np.int8),
    )
