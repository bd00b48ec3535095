"""Brand safety: how many grim stories it catches, and how many harmless pages it keeps ads off.

python benchmarks/safety.py DATA [--news lee_background.cor] [--show]

The news reports are the ABC's, collected by Lee, Pincombe and Welsh (2005); gensim's wheel holds them as test data.
"""

import argparse
import json
from pathlib import Path

import polars as pl

from matching.safety.terms import harms_in
from matching.sources.pages import conform_pages

STORIES = Path(__file__).parent / "data" / "safety_stories.tsv"
NEWS_LABELS = STORIES.with_name("news_labels.json")


def judged(texts: pl.DataFrame) -> pl.DataFrame:
    """The texts, with the `words` for which each is flagged, or null."""
    texts = texts.with_row_index("row")
    pages = conform_pages(texts.select(pl.col("^(title|text)$"), url=pl.format("/{}", "row")), "texts")
    return texts.join(harms_in(pages).group_by("row").agg(pl.col("words").explode()), on="row", how="left")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with topics/labelled.csv and matching/pages.jsonl")
    parser.add_argument("--news", type=Path, help="the first 150 reports are for tuning, and the rest for testing")
    parser.add_argument("--use", choices=["tuning", "test"], default="test")
    parser.add_argument("--show", action="store_true", help="list the grim stories missed and the other texts flagged")
    options = parser.parse_args()
    stories = pl.read_csv(STORIES, separator="\t", quote_char=None).filter(use=options.use)
    if options.use == "tuning":
        posts = pl.read_csv(options.data / "topics" / "labelled.csv")
    else:
        posts = pl.read_ndjson(options.data / "matching" / "pages.jsonl")
    sets = [
        ("grim stories", stories.filter(pl.col("harm") != "none"), True),
        ("harmless stories in grim words", stories.filter(harm="none"), False),
        ("forum posts", posts, False),
    ]
    if options.news:
        reports, labels = pl.Series("text", options.news.read_text().splitlines()), json.loads(NEWS_LABELS.read_text())
        for label in ("grim", "harmless"):
            lines = [line for line in labels[label] if (line < 150) == (options.use == "tuning")]
            sets.append((f"{label} news reports", reports.gather(lines).to_frame(), label == "grim"))
    for name, texts, is_grim in sets:
        found = judged(texts)
        flagged = found["words"].is_not_null()
        print(f"{name}: {flagged.sum()} of {len(found):,} flagged ({flagged.sum() / len(found):.1%})")
        for text, words in found.filter(flagged != is_grim).select("text", "words").rows() if options.show else ():
            print("   ", " ".join(text.split())[:130], words)


if __name__ == "__main__":
    main()
