"""What does a direct-sold book add to ranking? On a generated site, with and without run-of-site campaigns.

python benchmarks/campaigns.py [--pages 100000] [--ads 2000] [--campaigns 1000]
"""

import argparse
import tempfile
import time
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
from generated_site import texts, write_site

from matching.content.model import fit_content
from matching.content.pages import ClassifiedPages, as_listed, with_traffic
from matching.content.settings import ContentSettings
from matching.content.vectors import blocks
from matching.ranking.exclusions import PageRules
from matching.ranking.inputs import AdInputs
from matching.ranking.offers import plan_offers
from matching.ranking.patterns import PagePatterns
from matching.ranking.ranker import Ranker
from matching.ranking.settings import RankingSettings, RelevanceSettings
from matching.sources.ads import conform_ads
from matching.sources.pages import conform_pages

VIEWS_PER_PAGE, SHARD_PAGES = 40, 10_000


def campaigns(count: int, random: np.random.Generator) -> pl.DataFrame:
    return pl.select(
        ad_id=pl.format("campaign-{}", pl.int_range(count)),
        title=texts(random.integers(100, size=count), 6, 0.2, random),
        bid=random.uniform(0.1, 3, count).round(2),
        target_pages=pl.lit("*"),
        impression_goal=random.integers(1_000, 50_000, count),
    )


def measure(label: str, ranker: Ranker, shards: list[ClassifiedPages]) -> None:
    ranking_time = offers_time = 0.0
    reach = []
    for pages in shards:
        start = time.perf_counter()
        ranking = ranker.rank(pages)
        ranked = time.perf_counter()
        offers = plan_offers(ranker, pages, ranking)
        ranking_time, offers_time = ranking_time + ranked - start, offers_time + time.perf_counter() - ranked
        reach.append(offers.join(pages.frame.select("page", "views"), on="page").select("ad_id", "views"))
    pairs, views = pl.concat(reach), sum(pages.frame["views"].sum() for pages in shards)
    print(f"{label}: ranking {ranking_time:.1f} s, the plan's offers {offers_time:.1f} s, {len(pairs):,} pairs")
    if len(booked := pairs.filter(pl.col("ad_id").str.starts_with("campaign")).group_by("ad_id").sum()):
        least = booked["views"].min() / views
        print(f"  {len(booked):,} campaigns are offered pages, each with at least {least:.0%} of all views")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in {"pages": 100_000, "ads": 2_000, "campaigns": 1_000}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    sizes, random = parser.parse_args(), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        page_file, ad_file = write_site(Path(folder), sizes.pages, sizes.ads)
        listed, plain = conform_pages(pl.read_ndjson(page_file), "pages"), pl.read_csv(ad_file)
    popularity = random.permutation(1 / np.arange(1, sizes.pages + 1))  # Zipf's law
    views = (popularity / popularity.sum() * VIEWS_PER_PAGE * sizes.pages).astype(int)
    pages = with_traffic(as_listed(listed), has_logs=False).with_columns(views=views)
    book = conform_ads(pl.concat([plain, campaigns(sizes.campaigns, random)], how="diagonal_relaxed"), "ads")
    model = fit_content(
        pages.head(3_000), book, taxonomy=None, labels=None, settings=ContentSettings(), seed=0, keep_builtin=True
    )
    shards = [PageRules().judge(model, pages[rows]) for rows in blocks(len(pages), SHARD_PAGES)]
    for label, ads in {"by relevance alone": conform_ads(plain, "ads"), "with the campaigns": book}.items():
        inputs = AdInputs(ads, None, PagePatterns(), RelevanceSettings(), RankingSettings(), None)
        ranker = Ranker.of(model, inputs, date.today())
        ranker.rank(shards[0])  # compiles
        measure(label, ranker, shards)


if __name__ == "__main__":
    main()
