"""The probability of each risk for a text: logistic regression on the terms of its passages.

`training/safety/fit.py` makes `data/classifier.npz`, and docs/measurements/safety.md describes the method.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files as package_files
from typing import IO, Self

import numpy as np
import polars as pl
from scipy import sparse
from scipy.special import expit

from matching.safety.passages import KnownTerms, Passages
from matching.safety.risks import RISKS, UNREAD

OUTPUTS = 1 + len(RISKS)
"""Log odds: that a passage is unsafe, and then of each risk given that it is."""
_OPENING_SHARE = 0.6  # a report gives its news first, and the rest confirms it or not
_TITLE_HANDICAP = 2.5  # in log odds: titles love a figure of speech, so one must be plain to overrule its text
_LENGTH_BONUS = 0.5  # in log odds: even a grim report has calm passages, which pull the mean down
_REPORTED = 0.1
_TELLING = 2.0  # a term on no list is shown as evidence only if it leans this far
TERMS_SHOWN, _LEAST_SHARE_SHOWN = 5, 0.2
_FOUND = pl.Schema({"row": pl.UInt32, "risk": pl.String, "probability": pl.Float64, "evidence": pl.String})


@dataclass(frozen=True, eq=False)
class RiskClassifier:
    vocabulary: KnownTerms
    leanings: np.ndarray
    """Terms × outputs: what each term adds, by its meaning."""
    signs: np.ndarray
    """Terms × kinds of sign: how strongly each speaks of a risk, or of fiction, sport and the like."""
    weights: np.ndarray
    """`sign_features` × outputs."""

    @classmethod
    def load(cls, file: IO[bytes]) -> Self:
        with np.load(file) as saved:
            terms = pl.Series([saved["terms"].tobytes().decode()]).str.split("\n").explode()
            entries = pl.DataFrame({"term": terms, "language": saved["languages"]})
            leanings, signs = (saved[name] * saved[f"{name}_unit"] for name in ("leanings", "signs"))
            return cls(KnownTerms(entries), leanings, signs, saved["weights"])

    def log_odds(self, passages: Passages) -> np.ndarray:
        """Passages × outputs."""
        by_meaning = (passages.terms @ self.leanings) * meaning_scale(passages.words)[:, None]
        return by_meaning + sign_features(passages.terms @ self.signs, passages.words) @ self.weights

    def risks_in(self, titles: pl.Series, texts: pl.Series) -> pl.DataFrame:
        """(row, risk, probability, evidence) for each risk that is not remote. The texts start with their titles."""
        if not (count := len(texts)):
            return _FOUND.to_frame()
        passages = self.vocabulary.passages(pl.concat([texts, titles]))
        views, handicaps = _views(passages, count)
        odds = views @ self.log_odds(passages)
        unsafe = expit(odds[:, :1] - handicaps[:, None]) * (np.diff(views.indptr) > 0)[:, None]
        by_view = (unsafe * _shares(odds[:, 1:])).reshape(-1, count, len(RISKS))
        probabilities = by_view.max(axis=0).round(3)
        rows, risks = np.nonzero(probabilities >= _REPORTED)
        decisive = views[by_view.argmax(axis=0)[rows, risks] * count + rows]
        found = {
            "row": rows,
            "risk": pl.Series(list(RISKS)).gather(risks),
            "probability": probabilities[rows, risks],
            "evidence": self._evidence(passages, decisive, risks),
        }
        return pl.concat([pl.DataFrame(found, _FOUND), _unread(passages, count)])

    @cached_property
    def _is_telling(self) -> np.ndarray:
        return self.signs[:, : len(RISKS)].any(axis=1) | (self.leanings[:, 0] > _TELLING)

    def _evidence(self, passages: Passages, decisive: sparse.csr_array, risks: np.ndarray) -> pl.Series:
        """For each finding, the words that speak most for its risk. `decisive` is findings × passages."""
        pairs = decisive.tocoo()
        counted = pl.DataFrame({"finding": pairs.row, "passage": pairs.col.astype(np.int32), "share": pairs.data})
        words = counted.join(passages.as_written(pairs.col, self._is_telling), on="passage")
        term, risk = words["term"].to_numpy(), risks[words["finding"]]
        leaning = np.minimum(self.leanings[term, 0], self.leanings[term, 1 + risk]).clip(0)
        words = words.with_columns(points=(self.signs[term, risk] + leaning / 30) * np.sqrt(words["share"]))
        points = pl.col("points")
        words = words.filter(points > _LEAST_SHARE_SHOWN * points.max().over("finding")).sort(-points, "written")
        shown = pl.col("written").unique(maintain_order=True).head(TERMS_SHOWN).str.join(", ")
        listed = words.group_by("finding").agg(shown)
        return pl.repeat("its wording as a whole", len(risks), eager=True).scatter(listed["finding"], listed["written"])


@cache
def builtin_classifier() -> RiskClassifier:
    with (package_files("matching.safety") / "data" / "classifier.npz").open("rb") as file:
        return RiskClassifier.load(file)


def meaning_scale(words: np.ndarray) -> np.ndarray:
    """A sum of unrelated vectors grows as the root of their number. A word or two must not pass for a whole text."""
    return (words + 6.0) ** -0.5


def sign_features(signs: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Each further sign of a kind says less, a longer passage needs more, and a grim word counts less in a story.

    The signs are those of each risk; of harmless subjects and of fiction; and of any risk, from weak terms to strong.
    """
    amounts = np.log1p(signs)
    settings, strengths = amounts[:, len(RISKS) : len(RISKS) + 2], amounts[:, len(RISKS) + 2 : len(RISKS) + 5]
    together = (settings[:, :, None] * strengths[:, None, :]).reshape(len(words), 6)
    return np.c_[amounts, together, np.log1p(words), np.ones(len(words))]


def _shares(odds: np.ndarray) -> np.ndarray:
    """The chance of each risk on an unsafe page, which has at least one."""
    chances = expit(odds)
    return chances / (1 - np.prod(1 - chances, axis=1, keepdims=True)).clip(1e-9)


def _views(passages: Passages, count: int) -> tuple[sparse.csr_array, np.ndarray]:
    """Three weighted means of each page's passages, and their handicaps: mostly the opening; the rest; the title."""
    is_title, page = passages.text >= count, passages.text % count
    is_opening = np.diff(passages.text, prepend=-1) > 0
    words = np.where(is_opening | is_title, 0, passages.words)
    later_words, opening_words = (
        np.bincount(page, each, count)[page] for each in (words, passages.words * (is_opening & ~is_title))
    )
    body = words / later_words.clip(1)
    body_share = (1 - _OPENING_SHARE) * (later_words / opening_words.clip(1)).clip(0, 1)
    whole = np.where(is_opening & ~is_title, 1 - body_share, body_share * body)
    shares = whole, body * (later_words >= opening_words), is_opening & is_title
    cells, shape = (page, np.arange(len(page))), (count, len(page))
    views = sparse.vstack([sparse.csr_array((each, cells), shape, float) for each in shares], "csr")
    views.eliminate_zeros()
    bonus = _LENGTH_BONUS * np.bincount(page, body_share * body, count) / (1 - _OPENING_SHARE)
    return views, np.r_[-bonus, -bonus, np.full(count, _TITLE_HANDICAP)]


def _unread(passages: Passages, count: int) -> pl.DataFrame:
    """The pages of which most is in a language that the classifier does not know."""
    words = passages.words * (passages.text < count)
    unread, total = (np.bincount(passages.text % count, each, count) for each in (words * passages.is_unread, words))
    rows = pl.DataFrame({"row": np.flatnonzero(2 * unread > total)})
    why = pl.lit("not in a language that brand safety reads")
    return rows.with_columns(risk=pl.lit(UNREAD), probability=1.0, evidence=why).cast(_FOUND)
