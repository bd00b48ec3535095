"""What each part of the relevance adds, how the floor behaves, and how well the classifier does.

    python benchmarks/relevance.py DATA [--embedding NAME] [--only methods,floor,classes]

DATA holds matching/ (pages.jsonl, ads.csv, labels.csv, truth.csv) and topics/labelled.csv.
Topic is nDCG@3, with gain 3 for an ad of the page's topic and 1 for its broad topic. Subject is the share of pages
that have their own title among the top three, when all titles are the ads.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer

from matching.content import meaning
from matching.content.evaluation import cross_validate
from matching.content.model import ContentModel, fit_content
from matching.content.settings import ContentSettings
from matching.content.taxonomy import Taxonomy
from matching.ranking.relevance import evidence, formula
from matching.ranking.relevance_settings import RelevanceSettings
from matching.ranking.top_k import best_ads
from matching.sources.ads import conform_ads
from matching.sources.labels import read_labels
from matching.sources.pages import conform_pages
from matching.storage.files import LOCAL

Fit = Callable[..., ContentModel]
DISCOUNTS = 1 / np.log2([2, 3, 4])


class Site:
    """The pages and ads, with their true topics."""

    def __init__(self, folder: Path) -> None:
        self.pages = conform_pages(pl.read_ndjson(folder / "pages.jsonl"), "pages").fill_null("")
        self.ads = conform_ads(pl.read_csv(folder / "ads.csv"), "ads")
        self.labels = read_labels(LOCAL, str(folder / "labels.csv"))
        truth = dict(pl.read_csv(folder / "truth.csv").select("id", "category").iter_rows())
        topics = [keys.replace_strict(truth).fill_null("none") for keys in (self.pages["url"], self.ads["ad_id"])]
        self.page_broad, self.ad_broad = (names.str.split(" > ").list.first().to_numpy() for names in topics)
        same = topics[0].to_numpy()[:, None] == topics[1].to_numpy()
        self.gains = np.where(same, 3, self.page_broad[:, None] == self.ad_broad)
        self.bodies = self.pages.with_columns(title=pl.lit(""))
        self.titles = conform_ads(self.pages.select("title", ad_id="url"), "titles")
        self.own_title = self.pages["url"].to_numpy()[:, None] == self.titles["ad_id"].to_numpy()

    def row(self, method: str, topic: np.ndarray, subject: np.ndarray) -> None:
        ndcg = (top_three(topic, self.gains) @ DISCOUNTS).mean() / (3 * DISCOUNTS.sum())
        print(f"| {method} | {ndcg:.3f} | {top_three(subject, self.own_title).any(axis=1).mean():.3f} |", flush=True)


def top_three(scores: np.ndarray, gains: np.ndarray) -> np.ndarray:
    return np.take_along_axis(gains, np.argsort(-scores, axis=1, kind="stable")[:, :3], axis=1)


def plain_tfidf(pages: pl.DataFrame, ads: pl.DataFrame) -> np.ndarray:
    texts = [*(pages["title"] + " " + pages["text"]), *(ads["title"] + " " + ads["description"].fill_null(""))]
    vectors = TfidfVectorizer(stop_words="english", sublinear_tf=True).fit_transform(texts)
    return (vectors[: len(pages)] @ vectors[len(pages) :].T).toarray()


def cosines(model: ContentModel, pages: pl.DataFrame, ads: pl.DataFrame) -> list[np.ndarray]:
    page, ad = model.describe_pages(pages), model.describe_ads(ads)
    return [(page.words @ ad.words.T).toarray(), (page.classes @ ad.classes.T).toarray(), page.meaning @ ad.meaning.T]


def methods(site: Site, fit: Fit) -> None:
    tasks = (site.pages, site.ads), (site.bodies, site.titles)

    def show(rows: dict[str, tuple[str, tuple[int, int, int]]], labels: pl.DataFrame | None = None) -> None:
        found = [cosines(fit(*task, labels=labels), *task) for task in tasks]
        for method, (scoring, terms) in rows.items():
            kept = ([cosine * used for cosine, used in zip(task, terms, strict=True)] for task in found)
            site.row(method, *(evidence(*task, *formula(RelevanceSettings(scoring))) for task in kept))

    default, meaning_alone = ("default", (1, 1, 1)), ("default", (0, 0, 1))
    site.row("plain TF-IDF", *(plain_tfidf(*task) for task in tasks))
    with patch.object(meaning, "TOPIC_PULL", 0):
        with patch.object(meaning, "NEIGHBOURS", 0):
            show({"the embedding alone": meaning_alone})
        show({"+ neighbours": meaning_alone})
    show(
        {
            "+ drawn towards its categories: sim_meaning": meaning_alone,
            "+ sim_class": ("default", (0, 1, 1)),
            "+ sim_bow: the default": default,
            "sim_bow alone": ("paper", (1, 0, 0)),
            "sim_class alone": ("paper", (0, 1, 0)),
            "the paper's formula": ("paper", (1, 1, 0)),
        }
    )
    show({"the default, with labels": default, "the paper's formula, with labels": ("paper", (1, 1, 0))}, site.labels)
    left_out = site.labels["category"].unique().sort()[::4].implode()
    show({"a quarter of the topics unlabelled": default}, site.labels.filter(~pl.col("category").is_in(left_out)))


def floor(site: Site, fit: Fit) -> None:
    """Ads for a third of the broad topics; the mean over the three thirds."""
    for size, labels in ((10, None), (40, None), (150, None), (None, None), (None, site.labels)):
        shares = []
        for third in range(3):
            offered = np.flatnonzero(np.isin(site.ad_broad, np.unique(site.page_broad)[third::3]))
            rows = np.random.default_rng(0).permutation(offered)[:size]
            model = fit(site.pages, site.ads[rows], labels=labels)
            found = best_ads(
                model.describe_pages(site.pages), model.describe_ads(site.ads[rows]), 1, RelevanceSettings()
            )
            filled = np.isin(np.arange(len(site.pages)), found["page_row"])
            suited = site.gains[:, rows].max(axis=1)
            shares.append((len(rows), filled[suited == 3].mean(), filled[suited == 0].mean()))
        ads, suited, unsuited = np.mean(shares, axis=0)
        print(f"{ads:.0f} ads, labels {labels is not None}: filled {suited:.2f} if suited, else {unsuited:.2f}")


def classes(path: Path, fit: Fit, settings: ContentSettings) -> None:
    texts, labels = pl.read_csv(path), read_labels(LOCAL, str(path))
    print(f"ten folds: accuracy {cross_validate(labels, 10, settings, 0).accuracy:.4f}")
    pages = conform_pages(
        texts.select("text", url=pl.format("/{}", pl.int_range(pl.len()).cast(str).str.zfill(6))), "pages"
    )
    model = fit(pages, None, taxonomy=Taxonomy().with_paths(texts["category"].unique()), labels=None)
    found = model.categories(model.describe_pages(pages), 1)
    accuracy = (found["category"] == texts["category"].gather(found["row"])).sum() / len(texts)
    print(
        f"class names alone: accuracy {accuracy:.4f}, mean probability of the answer {found['probability'].mean():.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--embedding", default=ContentSettings.embedding)
    parser.add_argument("--only", default="methods,floor,classes")
    args = parser.parse_args()
    settings = ContentSettings(embedding=args.embedding)
    fit = partial(fit_content, taxonomy=None, settings=settings, seed=0, keep_builtin=True)
    site = Site(args.data / "matching")
    if "methods" in args.only:
        methods(site, fit)
    if "floor" in args.only:
        floor(site, fit)
    if "classes" in args.only:
        classes(args.data / "topics/labelled.csv", fit, settings)


if __name__ == "__main__":
    main()
