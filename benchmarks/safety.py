"""Brand safety on labelled pages: what it catches, what it costs, and how well its probabilities hold.

python benchmarks/safety.py DATA [--speed]

DATA/news holds GROUP.jsonl.gz (url, title, text) and truth.csv (url, group, safety: `safe`, the risks, or blank).
"""

import argparse
import time
from pathlib import Path

import polars as pl

from matching.content.pages import as_listed, with_traffic
from matching.safety.pages import risk_table, with_risks
from matching.safety.risks import RISKS, UNREAD
from matching.sources.pages import conform_pages

STORIES = Path(__file__).parent / "data" / "safety_stories.tsv"
_FLAGGED = pl.col("risks").list.len() > 0


def as_pages(table: pl.DataFrame) -> pl.DataFrame:
    return with_traffic(as_listed(conform_pages(table.select("^(url|title|text)$"), "pages")), has_logs=False)


def labelled(data: Path) -> pl.DataFrame:
    """The judged pages, each with its `group` and the risks that it was `given`."""
    truth = pl.read_csv(data / "news" / "truth.csv").drop_nulls("safety")
    news = pl.concat(pl.read_ndjson(data / "news" / f"{group}.jsonl.gz") for group in truth["group"].unique())
    stories = pl.read_csv(STORIES, separator="\t", quote_char=None).select(
        "text", safety="harm", group=pl.lit("stories"), url=pl.format("https://pages.example/{}", pl.row_index())
    )
    pages = pl.concat([news.join(truth, on="url"), stories], how="diagonal")
    labels = pages.select("url", "group", given=pl.col("safety").str.extract_all("|".join(RISKS)))
    return with_risks(as_pages(pages)).join(labels, on="url")


def report(pages: pl.DataFrame) -> None:
    is_unsafe = pl.col("given").list.len() > 0
    groups = pages.group_by(pl.col("group").replace(["german", "french"], "german and french")).agg(
        unsafe=is_unsafe.sum(),
        caught=_FLAGGED.filter(is_unsafe).mean(),
        safe=(~is_unsafe).sum(),
        lost=_FLAGGED.filter(~is_unsafe).mean(),
        unread=pl.col("risks").list.contains(UNREAD).sum(),
    )
    news = pages.filter(pl.col("group") != "stories")
    given = news.select("risks", risk="given").explode("risk").drop_nulls()
    by_risk = given.group_by("risk").agg(
        pages=pl.len(), caught=_FLAGGED.mean(), named=pl.col("risks").list.contains(pl.col("risk")).mean()
    )
    found = risk_table(news).join(news.select("page", "given"), on="page")
    by_probability = found.group_by(band=(pl.col("probability") * 5 + 0.5).floor().clip(1, 5)).agg(
        findings=pl.len(),
        probability=pl.col("probability").mean(),
        has_that_risk=pl.col("given").list.contains(pl.col("risk")).mean(),
        is_unsafe=is_unsafe.mean(),
    )
    with pl.Config(float_precision=3):
        print(groups.sort("group"), by_risk.sort("risk"), by_probability.sort("band"), sep="\n")


def speed(data: Path, count: int = 100_000) -> None:
    """The articles' first 300 words, repeated."""
    articles = pl.read_ndjson(data / "news" / "articles.jsonl.gz").with_columns(pl.col("text").str.split(" "))
    articles = articles.filter(pl.col("text").list.len() >= 300).with_columns(
        pl.col("text").list.head(300).list.join(" ")
    )
    pages = as_pages(
        articles.sample(count, with_replacement=True, seed=0).with_columns(url=pl.format("/{}", pl.row_index()))
    )
    for part in (pages.head(1), pages.head(1), pages):
        start = time.process_time()
        with_risks(part)
        print(f"{len(part):,} pages: {time.process_time() - start:.2f} CPU seconds")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--speed", action="store_true", help="time a first page, a second, and 100,000")
    options = parser.parse_args()
    if options.speed:
        speed(options.data)
    else:
        report(labelled(options.data))


if __name__ == "__main__":
    main()
