from pathlib import Path

import polars as pl
import pytest

from matching.content.model import fit_content
from matching.content.settings import ContentSettings
from matching.sources.ads import conform_ads, read_ads
from matching.sources.pages import conform_pages
from matching.storage.files import LOCAL

SAMPLE = Path(__file__).parents[2] / "sample_logs"


class Content:
    """Small frames and models, in a line each."""

    @staticmethod
    def pages(*texts, **columns):
        urls = [f"/{number:04}" for number in range(len(texts))]
        return conform_pages(pl.DataFrame({"url": urls, "text": texts, **columns}), "pages")

    @staticmethod
    def ads(*titles, **columns):
        ids = [f"{number:04}" for number in range(len(titles))]
        return conform_ads(pl.DataFrame({"ad_id": ids, "title": titles, **columns}), "ads")

    @staticmethod
    def labels(*rows):
        return pl.DataFrame(list(rows), dict.fromkeys(("category", "text", "page", "ad_id"), pl.String))

    @staticmethod
    def fit(pages, ads=None, taxonomy=None, labels=None, keep_builtin=True, **settings):
        options = {"taxonomy": taxonomy, "labels": labels, "keep_builtin": keep_builtin}
        return fit_content(pages, ads, settings=ContentSettings(**settings), seed=0, **options)

    @staticmethod
    def answers(model, pages):
        return model.categories(model.describe_pages(pages), 1)["category"].to_list()


@pytest.fixture(scope="session")
def content():
    return Content


@pytest.fixture(scope="session")
def sample_site():
    """The sample site's pages and ads, and their model."""
    pages = conform_pages(pl.read_csv(SAMPLE / "pages.csv"), "pages")
    ads = read_ads(LOCAL, str(SAMPLE / "ads.csv"))
    return pages, ads, Content.fit(pages, ads)
