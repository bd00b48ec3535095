"""The paper's experiment (its section 6): stratified cross-validation of the classifier on labelled texts."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from matching.content import examples
from matching.content.model import fit_content
from matching.content.settings import ContentSettings
from matching.content.taxonomy import Taxonomy
from matching.errors import InputError


@dataclass(frozen=True, eq=False)
class Evaluation:
    categories: list[str]
    confusion: np.ndarray
    """The paper's Table 6: a row for each true category, and a column for each answer."""

    @property
    def instances(self) -> int:
        return int(self.confusion.sum())

    @property
    def correct(self) -> int:
        return int(self.confusion.trace())

    @property
    def accuracy(self) -> float:
        return self.correct / self.instances

    @property
    def per_class(self) -> pl.DataFrame:
        """The paper's Table 7: category, tp_rate, fp_rate, precision, recall, f_measure. A ratio of nothing is 0."""
        right, actual, answered = self.confusion.diagonal(), self.confusion.sum(axis=1), self.confusion.sum(axis=0)
        recall = right / actual.clip(1)
        return pl.DataFrame(
            {
                "category": self.categories,
                "tp_rate": recall,
                "fp_rate": (answered - right) / (self.instances - actual).clip(1),
                "precision": right / answered.clip(1),
                "recall": recall,
                "f_measure": 2 * right / (actual + answered).clip(1),
            }
        )


def cross_validate(
    labels: pl.DataFrame, folds: int, settings: ContentSettings, seed: int, taxonomy: Taxonomy | None = None
) -> Evaluation:
    """Classifies each fold as `classify` would, given the other folds as labels. Labels with no text are left out."""
    labels = labels.drop_nulls("text")
    tree = examples.taxonomy_for(taxonomy, labels["category"], pl.Series(dtype=pl.String), keep_builtin=False)
    paths = pl.Series("category", tree.paths, pl.String).gather(examples.placed(labels["category"], tree))
    labels = examples.sample(labels.with_columns(paths), len(labels), seed).sort("category", maintain_order=True)
    texts = labels["text"].unique(maintain_order=True)
    if not 2 <= folds <= len(texts):
        raise InputError(
            f"--folds {folds} must be at least 2, and at most the number of labelled texts, which is {len(texts)}."
        )
    # Dealt in turn within each category. Copies of a text stay together, or the test would see its own answer.
    fold = labels["text"].replace_strict(texts, np.arange(len(texts)) % folds)
    answers = [
        _answers(labels.filter(fold == k), labels.filter(fold != k), taxonomy, settings, seed) for k in range(folds)
    ]
    pairs = pl.concat(answers)
    categories = sorted({*pairs["category"], *pairs["answer"]})
    confusion = np.zeros((len(categories), len(categories)), int)
    np.add.at(confusion, tuple(column.cast(pl.Enum(categories)).to_physical().to_numpy() for column in pairs), 1)
    return Evaluation(categories, confusion)


def _answers(
    test: pl.DataFrame, train: pl.DataFrame, taxonomy: Taxonomy | None, settings: ContentSettings, seed: int
) -> pl.DataFrame:
    pages = test.select(
        "text", page=pl.lit(None, pl.String), title=pl.lit(""), categories=pl.lit([], pl.List(pl.String))
    )
    model = fit_content(pages, None, taxonomy=taxonomy, labels=train, settings=settings, seed=seed, keep_builtin=False)
    found = model.categories(model.describe_pages(pages), k=1).select("row", answer="category")
    answered = test.with_row_index("row").join(found, on="row", how="left")
    return answered.select("category", pl.col("answer").fill_null("(no words)"))
