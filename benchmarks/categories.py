"""How often the categories are right: the figures of docs/measurements/categories.md.

    python benchmarks/categories.py DATA [--embedding NAME] [--pages N] [PART...]

DATA holds iab_pages/ and topics/. The parts are broad, narrow, classes, languages and speed; by default all.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import polars as pl

from matching.content.evaluation import cross_validate
from matching.content.model import FIT_PAGES, ContentModel, fit_content
from matching.content.settings import ContentSettings
from matching.content.taxonomy import Taxonomy, builtin_taxonomy
from matching.sources.pages import conform_pages

TAXONOMY = builtin_taxonomy()
# The first tier of IAB's version 1, in order, as ids of version 3.1. The map is model-labelled.
VERSION_1 = """42,JLBCU7,8VZQHL,201,SPSHQ5,432 1 52 123 132 192,190 223,286 210,179 239,680 274 380,383,386,389
    381,v9i3On 391 186,1KXCLD,163 464 422 483 552 80DV8O,596 150,653 441 473 453""".split()


def fitted(pages: pl.DataFrame, settings: ContentSettings, taxonomy: Taxonomy | None = None) -> ContentModel:
    return fit_content(pages, None, taxonomy=taxonomy, labels=None, settings=settings, seed=0, keep_builtin=False)


def probabilities(texts: pl.Series, settings: ContentSettings, taxonomy: Taxonomy | None = None) -> np.ndarray:
    pages = conform_pages(pl.DataFrame({"url": [f"/{row:06}" for row in range(len(texts))], "text": texts}), "pages")
    return fitted(pages, settings, taxonomy).describe_pages(pages).probabilities.toarray()


def labelled(options: argparse.Namespace, name: str) -> pl.DataFrame:
    pages = pl.read_ndjson(options.data / "iab_pages" / f"{name}.jsonl.gz")
    truth = pl.read_csv(options.data / "iab_pages" / f"{name}_truth.csv")
    return pages.join(truth, on="url").sort("url").head(options.pages)


def report(name: str, found: np.ndarray, is_right: np.ndarray) -> None:
    """`is_right` is pages × categories. A top category is stated if its probability is at least a half."""
    rows, by_top = np.arange(len(found)), found @ np.eye(len(TAXONOMY))[TAXONOMY.tops]
    sure = by_top.max(axis=1)
    top_is_right = is_right[rows, (found * (TAXONOMY.tops == by_top.argmax(axis=1)[:, None])).argmax(axis=1)]
    print(f"{name}, {len(found)} pages: right {is_right[rows, found.argmax(axis=1)].mean():.3f}")
    print(f"  stated on {(sure >= 0.5).mean():.3f}, of which right {top_is_right[sure >= 0.5].mean():.3f}")
    for band in np.unique(bands := np.digitize(sure, [0.25, 0.5, 0.75, 0.9])):
        kept = bands == band
        print(f"  {kept.sum():4} pages at a mean of {sure[kept].mean():.2f}: right {top_is_right[kept].mean():.2f}")


def broad(options: argparse.Namespace, settings: ContentSettings) -> None:
    pages = labelled(options, "broad")
    label_of = {id: f"IAB{number}" for number, ids in enumerate(VERSION_1, 1) for id in ids.split(",")}
    above = ([TAXONOMY.ids[each] for each in TAXONOMY.lineage(place)] for place in range(len(TAXONOMY)))
    labels = [next(label_of[id] for id in ids if id in label_of) for ids in above]
    is_right = np.array([np.isin(labels, truth.split()) for truth in pages["labels"]])
    report("broad", probabilities(pages["text"], settings), is_right)


def narrow(options: argparse.Namespace, settings: ContentSettings) -> None:
    pages = labelled(options, "narrow")
    answers = [TAXONOMY.paths[place] for place in probabilities(pages["text"], settings).argmax(axis=1)]
    right = [f"{path} > ".startswith(f"{truth} > ") for path, truth in zip(answers, pages["category"], strict=True)]
    print(f"narrow, {len(pages)} pages: right {np.mean(right):.3f}")


def classes(options: argparse.Namespace, settings: ContentSettings) -> None:
    posts = pl.read_csv(options.data / "topics" / "labelled.csv").select("category", "text")
    labels = posts.with_columns(page=pl.lit(None, pl.String), ad_id=pl.lit(None, pl.String))
    taxonomy = Taxonomy().with_paths(posts["category"].unique())
    for classifier in ("default", "paper"):
        chosen = ContentSettings(embedding=settings.embedding, classifier=classifier)
        found = probabilities(posts["text"], chosen, taxonomy)
        right = (pl.Series(taxonomy.paths).gather(found.argmax(axis=1)) == posts["category"]).mean()
        print(f"{classifier}: names alone {right:.4f}, at a mean probability of {found.max(axis=1).mean():.3f}")
        print(f"{classifier}: ten folds {cross_validate(labels, 10, chosen, 0).accuracy:.4f}")


def languages(_: argparse.Namespace, settings: ContentSettings) -> None:
    file = Path(__file__).parent / "data" / "categories_in_other_languages.tsv"
    texts = pl.read_csv(file, separator="\t", infer_schema=False, quote_char=None)
    found = [probabilities(part["text"], settings) for part in texts.partition_by("language")]
    tops = TAXONOMY.tops[[TAXONOMY.place(id) for id in texts["id"]]]
    report("German, French and Spanish", np.concatenate(found), tops[:, None] == TAXONOMY.tops)


def speed(options: argparse.Namespace, settings: ContentSettings) -> None:
    texts = labelled(options, "broad")["text"].sample(20_000, with_replacement=True, seed=0)
    pages = conform_pages(pl.DataFrame({"url": [f"/{row}" for row in range(len(texts))], "text": texts}), "pages")
    pages = pages.with_columns(pl.format("{} {}", "text", "page").alias("text"))  # the fit leaves out copies
    start = time.process_time()
    model = fitted(pages.head(FIT_PAGES), settings)
    fit = time.process_time()
    model.describe_pages(pages)
    print(f"CPU seconds: {fit - start:.1f} to fit, {time.process_time() - fit:.1f} to describe {len(pages):,} pages")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (broad, narrow, classes, languages, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--embedding", default="wordllama")
    parser.add_argument("--pages", type=int, default=10_000)
    options = parser.parse_intermixed_args()
    for name in options.parts:
        parts[name](options, ContentSettings(embedding=options.embedding))
