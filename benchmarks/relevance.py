"""How well the first ads fit, what each term of the relevance adds, and how true to its number a relevance is.

    python benchmarks/relevance.py [DATA] [--embedding NAME]

It measures on training/held_out, and on the folders news, products and matching of DATA, if that is given.
docs/measurements/relevance.md describes them.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer

from matching.content.ads import is_one_item
from matching.content.examples import ad_items
from matching.content.model import ContentModel, fit_content
from matching.content.settings import ContentSettings
from matching.ranking.floors import default_floors, rival_counts
from matching.ranking.relevance import acceptance, evidence, weights_for
from matching.ranking.settings import DEFAULT_FLOOR, RelevanceSettings
from matching.sources.ads import conform_ads
from matching.sources.labels import read_labels
from matching.sources.pages import conform_pages
from matching.storage.files import LOCAL

HELD_OUT = Path(__file__).parents[1] / "training" / "held_out"
DISCOUNTS = 1 / np.log2([2, 3, 4])
DEFAULT = "the default"
LEFT_OUT = {DEFAULT: None, "without sim_bow": 0, "without sim_class": 1, "without sim_product": 3}


class Task(NamedTuple):
    pages: pl.DataFrame
    ads: pl.DataFrame
    labels: pl.DataFrame | None = None


Scores = dict[str, np.ndarray]
"""For each method, pages × ads."""
Scorer = Callable[[Task], Scores]


def task_of(pages: pl.DataFrame, ads: pl.DataFrame) -> Task:
    pages = conform_pages(pages, "pages").with_columns(pl.col("title", "text").fill_null(""))
    return Task(pages, conform_ads(ads, "ads"))


def model_of(task: Task, settings: ContentSettings) -> ContentModel:
    options = {"taxonomy": None, "labels": task.labels, "settings": settings, "seed": 0, "keep_builtin": True}
    return fit_content(task.pages, task.ads, **options)


def scores_of(task: Task, settings: ContentSettings) -> Scores:
    model = model_of(task, settings)
    pages, ads = model.describe_pages(task.pages), model.describe_ads(task.ads)
    bow, classes, product = (
        (getattr(pages, side) @ getattr(ads, side).T).toarray() for side in ("words", "classes", "suits")
    )
    terms, weights = [bow, classes, pages.meaning @ ads.meaning.T, product], weights_for(ads, RelevanceSettings())
    scores = {
        method: acceptance(evidence(*(term * (at != out) for at, term in enumerate(terms)), weights).astype(float))
        for method, out in LEFT_OUT.items()
    }
    texts = [*(task.pages["title"] + " " + task.pages["text"]), *(task.ads["title"] + " " + task.ads["description"])]
    vectors = TfidfVectorizer(stop_words="english", sublinear_tf=True).fit_transform(texts)
    return scores | {
        "the paper's formula": evidence(*terms, weights_for(ads, RelevanceSettings("paper"))),
        "plain TF-IDF": (vectors[: len(pages)] @ vectors[len(pages) :].T).toarray(),
    }


def top_three(scores: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.take_along_axis(values, np.argsort(-scores, axis=1, kind="stable")[:, :3], axis=1)


def show(name: str, scores: Scores, measure: Callable[[np.ndarray], float]) -> None:
    print(f"{name}: " + "; ".join(f"{method} {measure(pairs):.3f}" for method, pairs in scores.items()), flush=True)


def listed(lists: pl.Series, names: pl.Series) -> np.ndarray:
    return np.array([np.isin(names.to_numpy(), (cell or "").split()) for cell in lists])


def first_ads(name: str, scores: Scores, good: np.ndarray, accepted: np.ndarray, has_fit: np.ndarray) -> None:
    show(f"{name}, first ad fits, no floor", scores, lambda pairs: top_three(pairs, good)[has_fit, 0].mean())
    pairs = scores[DEFAULT]
    relevance, fits, passes = (top_three(pairs, values) for values in (pairs, good, accepted))
    for floor in (0.3, DEFAULT_FLOOR, 0.7):
        filled = relevance[:, 0] >= floor
        found, wrong = (fits[:, 0] & filled)[has_fit].mean(), 1 - passes[filled, 0].mean()
        print(f"  floor {floor}: filled {filled.mean():.3f}, first ad fits {found:.3f}, is wrong {wrong:.3f}")
    for low in (0.1, 0.3, 0.5, 0.7, 0.9):
        band = (relevance >= low) & (relevance < low + 0.2)
        print(f"  top three from relevance {low}: {band.sum()} pairs, {passes[band].mean():.2f} accepted")


def held_out(score: Scorer) -> None:
    pages, ads = (pl.read_csv(HELD_OUT / name, separator="\t", quote_char=None) for name in ("pages.tsv", "ads.tsv"))
    pages = pages.with_columns(url=pl.format("/{}", pl.int_range(pl.len()).cast(str).str.zfill(4)))
    task = task_of(pages.drop("fits"), ads)
    good = listed(pages["fits"], task.ads["ad_id"])
    first_ads("written pages", score(task), good, good, good.any(axis=1))


def news(folder: Path, score: Scorer) -> None:
    task = task_of(pl.read_ndjson(folder / "articles.jsonl.gz"), pl.read_csv(folder / "ads.csv"))
    truth = task.pages.join(pl.read_csv(folder / "truth.csv"), on="url", maintain_order="left")
    kinds = task.ads.join(pl.read_csv(folder / "ad_kinds.csv"), on="ad_id", maintain_order="left")["kind"]
    safe = truth["safety"].eq_missing("safe")
    scores, truth = {method: pairs[safe.to_numpy()] for method, pairs in score(task).items()}, truth.filter(safe)
    good, has_fit = listed(truth["good"], kinds), (truth["agreed"].fill_null("") != "").to_numpy()
    first_ads("news", scores, good, good | listed(truth["tolerable"], kinds), has_fit)


def products(folder: Path, score: Scorer) -> None:
    task = task_of(pl.read_ndjson(folder / "pages.jsonl.gz"), pl.read_csv(folder / "ads.csv"))
    links = pl.read_csv(folder / "truth.csv").group_by("url").agg(pl.col("ad_id").str.join(" "))
    linked = listed(task.pages.join(links, on="url", maintain_order="left")["ad_id"], task.ads["ad_id"])
    show("linked product in the top three", score(task), lambda pairs: top_three(pairs, linked).any(axis=1).mean())


def large_catalogues(
    task: Task, model: ContentModel, pairs: np.ndarray, of_pages: np.ndarray, of_ads: np.ndarray
) -> None:
    """Catalogues of each size are drawn from the ads of a few broad fields."""
    ads, is_item = model.describe_ads(task.ads), is_one_item(ad_items(task.ads))
    shares, random, everyone = model.site_shares(ads), np.random.default_rng(2), np.arange(len(ads))
    for size in (60, 120, 200, 300, 450):
        filled: list[list[list[float]]] = []
        while len(filled) < 40:
            sold = random.choice(np.unique(of_pages), random.integers(3, 8), replace=False)
            if len(on_offer := np.flatnonzero(np.isin(of_ads, sold))) < size:
                continue
            runs, suited = np.isin(everyone, random.choice(on_offer, size, replace=False)), np.isin(of_pages, sold)
            own = default_floors(rival_counts(everyone, is_item, runs), ads, shares)[runs]
            has_ad = [(pairs[:, runs] >= floor).any(axis=1) for floor in (own, DEFAULT_FLOOR, 0.7, 0.8, 0.9)]
            filled.append([[marks[suited].mean(), marks[~suited].mean()] for marks in has_ad])
        means = "; ".join(f"{inside:.2f}, {outside:.2f}" for inside, outside in np.mean(filled, axis=0))
        print(f"  {size} ads, filled in and outside their fields, by default and at 0.5, 0.7, 0.8 and 0.9: {means}")


def forums(folder: Path, score: Scorer, settings: ContentSettings) -> None:
    posts = pl.read_ndjson(folder / "pages.jsonl")
    task = task_of(posts, pl.read_csv(folder / "ads.csv"))
    truth = dict(pl.read_csv(folder / "truth.csv").select("id", "category").iter_rows())
    narrow = [keys.replace_strict(truth).fill_null("none") for keys in (task.pages["url"], task.ads["ad_id"])]
    of_pages, of_ads = (names.str.split(" > ").list.first().to_numpy() for names in narrow)
    gains = np.where(narrow[0].to_numpy()[:, None] == narrow[1].to_numpy(), 3, of_pages[:, None] == of_ads)

    def ndcg(pairs: np.ndarray) -> float:
        return (top_three(pairs, gains) @ DISCOUNTS).mean() / (3 * DISCOUNTS.sum())

    scores = score(task)
    show("field, nDCG@3", scores, ndcg)
    show("the same with labels", score(task._replace(labels=read_labels(LOCAL, str(folder / "labels.csv")))), ndcg)
    large_catalogues(task, model_of(task, settings), scores[DEFAULT], of_pages, of_ads)

    titled = task_of(posts.select("url", "text"), posts.select("title", ad_id="url"))
    own = titled.pages["url"].to_numpy()[:, None] == titled.ads["ad_id"].to_numpy()
    show("own title in the top three", score(titled), lambda pairs: top_three(pairs, own).any(axis=1).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--embedding", default=ContentSettings.embedding)
    args = parser.parse_args()
    settings = ContentSettings(embedding=args.embedding)
    score = partial(scores_of, settings=settings)
    held_out(score)
    if args.data:
        news(args.data / "news", score)
        products(args.data / "products", score)
        forums(args.data / "matching", score, settings)


if __name__ == "__main__":
    main()
