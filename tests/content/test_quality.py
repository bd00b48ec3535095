"""Whether the right ads come first, and the wrong ones not at all."""

import polars as pl
import pytest

from matching.content.taxonomy import Taxonomy
from matching.ranking.settings import RelevanceSettings
from matching.ranking.top_k import best_ads
from matching.sources.ads import read_ads
from matching.sources.pages import conform_pages
from matching.storage.files import LOCAL


def matches(model, pages, ads, count=1, **settings):
    return best_ads(model.describe_pages(pages), model.describe_ads(ads), count, RelevanceSettings(**settings))


@pytest.mark.parametrize(
    ("page", "ad", "suits"),
    [
        ("Fix your slice: tips for a straighter drive down the fairway", "Golf clubs and putters", True),
        ("Fix your slice: tips for a straighter drive down the fairway", "Compare mortgage rates", False),
        ("golf", "Putters and drivers for golfers", True),
        ("contacts", "Welding supplies: contact us", False),
    ],
)
def test_one_page_and_one_ad_match_only_if_they_suit(content, page, ad, suits):
    pages, ads = content.pages(page), content.ads(ad)
    assert matches(content.fit(pages, ads), pages, ads).height == suits


def test_a_site_of_one_topic_takes_ads_of_that_topic(content, sample_site):
    pages, ads, _ = sample_site
    pages = pages.filter(pl.col("page").str.starts_with("/movies/"))
    ads = ads.filter(pl.col("title").str.contains("(?i)film|movie"))
    assert matches(content.fit(pages, ads), pages, ads).height >= 0.9 * len(pages) > 5


@pytest.mark.parametrize("size", [1, 30, 3000])
def test_an_unrelated_catalogue_of_any_size_gives_few_assignments(content, sample_site, size):
    trades = ["Drain cleaning", "Divorce lawyers", "Forklift hire", "Wedding dresses", "Dog grooming", "Welding rods"]
    offers = ["at fair prices", "since 1950", "you can trust", "open every day", "with a free quote"]
    pages, ads = sample_site[0], content.ads(*(f"{trades[n % 6]} {offers[n % 5]}, branch {n}" for n in range(size)))
    assert matches(content.fit(pages, ads), pages, ads).height <= 0.05 * len(pages)


def test_real_posts_get_ads_of_their_own_topic(content, shared_data):
    folder = shared_data / "matching"
    pages = conform_pages(pl.read_ndjson(folder / "pages.jsonl"), "pages")
    ads = read_ads(LOCAL, str(folder / "ads.csv"))
    truth = dict(pl.read_csv(folder / "truth.csv").select("id", "category").iter_rows())
    found = matches(content.fit(pages, ads), pages, ads, 3, min_relevance=0)
    topics = (keys.replace_strict(truth) for keys in (pages["url"][found["page_row"]], ads["ad_id"][found["ad_row"]]))
    assert pl.Series.eq_missing(*topics).mean() > 0.55


def test_class_names_alone_classify_most_real_posts(content, shared_data):
    posts = pl.read_csv(shared_data / "topics" / "labelled.csv")
    pages = content.pages(*posts["text"])
    model = content.fit(pages, taxonomy=Taxonomy().with_paths(posts["category"].unique()))
    assert (pl.Series(content.answers(model, pages)) == posts["category"]).mean() > 0.93
