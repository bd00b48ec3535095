"""Fits the classifier of the built-in categories, and writes it into the package. README.md beside it has the method.

python training/categories/fit.py build/teacher.npz
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from scipy import optimize, sparse, special
from sklearn.preprocessing import normalize

from matching.content.builtin_classifier import FILE, FORMAT, BuiltinClassifier, with_relatives
from matching.content.embeddings import embed
from matching.content.languages import ENGLISH
from matching.content.settings import WORDLLAMA
from matching.content.taxonomy import builtin_taxonomy
from matching.content.text_reader import stop_words_for
from matching.content.vectors import centred, largest, unit
from matching.content.words import Texts, cut

HERE = Path(__file__).parent
TAXONOMY = builtin_taxonomy()
FOLDS = 5
TEXT_WEIGHT = 0.4  # beside the 1 of a category's keywords
TAUGHT_WEIGHT, TAUGHT_FROM, TAUGHT_CATEGORIES = 0.5, 0.17, 24  # the words that the teacher finds near a category
SMOOTHING = 0.01
IDF_POWER = 0.75
BRANCH_PRIOR = 0.3  # a branch with many categories is not likelier in proportion
PARENT_PRIOR = -1.0  # a parent shares its children's words, and gets their probabilities anyway
WHOLE_PAGE_WEIGHT = 4
REAL_PAGES = 0.6  # real pages are less plain than written ones, so the scores that suit the latter are scaled by this
_LEAST_LIFT, _STEPS = 0.25, 16


def read(path: Path) -> pl.DataFrame:
    return pl.read_csv(path, separator="\t", infer_schema=False, quote_char=None)


def words_of(texts: list[str] | pl.Series) -> Texts:
    return cut(pl.Series(texts), stop_words_for(ENGLISH, TAXONOMY))


def by_stem(texts: Texts, stems: pl.Series) -> sparse.csr_array:
    """Texts × stems: 1 + the log of the count."""
    places = texts.stem_places(ENGLISH, stems)
    cells = np.arange(len(places)), places
    counts = texts.bags @ sparse.csr_array((np.ones(len(places)), cells), (len(places), len(stems)))
    counts.data = 1 + np.log(counts.data)
    return counts


def log_prior() -> np.ndarray:
    branch_sizes = np.bincount(TAXONOMY.tops)[TAXONOMY.tops]
    is_parent = np.isin(np.arange(len(TAXONOMY)), TAXONOMY.parents)
    return (PARENT_PRIOR * is_parent - BRANCH_PRIOR * np.log(branch_sizes)).astype(np.float32)


class Knowledge:
    """All that the classifier is fitted on."""

    def __init__(self, teacher: dict[str, np.ndarray]) -> None:
        files = sorted((HERE / "texts").glob("*.tsv"))
        self.written = pl.concat(read(file).with_columns(is_whole=file.stem.startswith("whole")) for file in files)
        self.places = np.array([TAXONOMY.ids.index(id) for id in self.written["id"]])
        common = dict(read(HERE / "common_words.tsv").iter_rows())
        keywords = words_of([f"{category.text} {common.get(category.id, '')}" for category in TAXONOMY.categories])
        texts = words_of(self.written["text"])
        filler, words = words_of(read(HERE / "no_category.tsv")["text"]), words_of(teacher["words"].tolist())
        self.stems = pl.concat(each.stems(ENGLISH) for each in (keywords, texts, filler, words)).unique().sort()
        self.keywords, self.texts, self.filler = (by_stem(each, self.stems) for each in (keywords, texts, filler))
        self.of_keywords, self.of_texts = embed(WORDLLAMA, keywords), embed(WORDLLAMA, texts)
        self.taught = self._taught(teacher, words)

    def _taught(self, teacher: dict[str, np.ndarray], words: Texts) -> sparse.csr_array:
        """Categories × stems: how near the teacher and WordLlama put each word to a category."""

        def apart(vectors: np.ndarray) -> np.ndarray:
            return normalize(vectors - vectors.mean(axis=0))

        categories = normalize(apart(teacher["of_keywords"]) + 0.5 * apart(teacher["of_names"]))
        cosines = 0.7 * apart(teacher["of_words"]) @ categories.T
        cosines += 0.3 * apart(embed(WORDLLAMA, words)) @ apart(self.of_keywords).T
        mean_of_stem = normalize(by_stem(words, self.stems).T.tocsr(), "l1")
        return largest(mean_of_stem @ cosines - TAUGHT_FROM, TAUGHT_CATEGORIES).T.tocsr()

    def fit(self, kept: np.ndarray) -> BuiltinClassifier:
        """On the keywords, the teacher and the written texts that are `kept`. It is not yet calibrated."""
        shape = len(TAXONOMY), len(kept)
        weights = sparse.csr_array((TEXT_WEIGHT * kept, (self.places, np.arange(len(kept)))), shape)
        origin = (self.of_keywords.mean(axis=0) + self.of_texts[kept].mean(axis=0)) / 2
        centres = normalize(centred(self.of_keywords, origin) + weights @ centred(self.of_texts, origin))

        counts = self.keywords + weights @ self.texts
        in_branches = (np.eye(len(TAXONOMY))[np.unique(TAXONOMY.tops)][:, TAXONOMY.tops] @ counts > 0).sum(axis=0)
        spread = in_branches + 3 * (self.filler > 0).sum(axis=0)
        idf = np.log(45 / spread.clip(1, 44)) ** IDF_POWER
        shares = normalize(normalize(counts * idf) + TAUGHT_WEIGHT * normalize(self.taught * idf))
        lifts = np.log1p(normalize(with_relatives(shares.toarray(), TAXONOMY)) / SMOOTHING)
        lifts = np.where(lifts < _LEAST_LIFT, 0, np.rint(lifts * _STEPS) / _STEPS)
        return BuiltinClassifier(
            pl.Series(TAXONOMY.paths),
            self.stems,
            idf.astype(np.float32),
            sparse.csr_array(lifts.T.astype(np.float32)),
            log_prior(),
            origin,
            unit(with_relatives(centres, TAXONOMY)),
            concentration=1.0,
            word_weight=1.0,
        )


def held_out(knowledge: Knowledge) -> np.ndarray:
    """Texts × categories × (cosine, words, prior), each text judged by a classifier that has not seen it.

    A short text is given stray words of others, as a real page has.
    """
    random, written = np.random.default_rng(0), knowledge.written
    stray = written["text"].str.split(" ").explode().to_numpy()
    pages = pl.Series(
        text if is_whole else " ".join([text, *random.choice(stray, 18)])
        for text, is_whole in written.select("text", "is_whole").iter_rows()
    )
    evidence, folds = np.zeros((len(pages), len(TAXONOMY), 3), np.float32), np.arange(len(pages)) % FOLDS
    for fold in range(FOLDS):
        model, texts = knowledge.fit(folds != fold), words_of(pages.filter(folds == fold))
        evidence[folds == fold, :, 0] = centred(embed(WORDLLAMA, texts), model.origin) @ model.centres.T
        evidence[folds == fold, :, 1] = (model.words(texts) @ model.lifts).toarray()
        evidence[folds == fold, :, 2] = model.log_prior
    return evidence


def calibration(knowledge: Knowledge) -> tuple[float, float]:
    """The weights of the cosine and of the words under which held-out texts' categories and branches are likeliest."""
    evidence, places, is_whole = held_out(knowledge), knowledge.places, knowledge.written["is_whole"].to_numpy()
    is_right = np.arange(len(TAXONOMY)) == places[:, None], TAXONOMY.tops == TAXONOMY.tops[places, None]

    def probabilities(weights: np.ndarray) -> np.ndarray:
        return special.softmax(evidence @ np.r_[weights, 1], axis=1)

    def log_loss(weights: np.ndarray) -> float:
        found = probabilities(weights)
        losses = -sum(np.log((found * right).sum(axis=1)) for right in is_right)
        return float(np.average(losses, weights=np.where(is_whole, WHOLE_PAGE_WEIGHT, 1)))

    best = optimize.minimize(log_loss, [18, 3], method="L-BFGS-B")
    answers = np.arange(len(places)), probabilities(best.x).argmax(axis=1)
    for name, rows in {"short texts": ~is_whole, "whole pages": is_whole}.items():
        category, branch = (right[answers][rows].mean() for right in is_right)
        print(f"{rows.sum()} {name}, held out: category right {category:.3f}, top category right {branch:.3f}")
    print(f"log loss {best.fun:.3f} at weights {best.x.round(2)}")
    return best.x[0], best.x[1]


def main(teacher: str) -> None:
    knowledge = Knowledge(dict(np.load(teacher)))
    concentration, word_weight = (round(float(REAL_PAGES * weight), 2) for weight in calibration(knowledge))
    model = knowledge.fit(np.ones(len(knowledge.places), bool))
    FILE.write_bytes(FORMAT.pack(replace(model, concentration=concentration, word_weight=word_weight)))
    print(f"{len(model.stems):,} stems, {model.lifts.nnz:,} lifts, {FILE.stat().st_size:,} bytes")


if __name__ == "__main__":
    main(*sys.argv[1:])
