"""Fits the brand-safety classifier on the model-written texts and terms beside this file.

pip install torch transformers lingua-language-detector
python training/safety/fit.py CACHE_FOLDER [--folds 5]

With --folds it saves nothing, and reports on texts that were held out.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from examples import variations, written_texts
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score, roc_curve
from sklearn.preprocessing import normalize
from vocabulary import entries, listed_terms, without_accents
from word_vectors import multilingual_vectors, wordllama_vectors

from matching.safety.classifier import OUTPUTS, RiskClassifier, meaning_scale, sign_features
from matching.safety.passages import KnownTerms, Language, Passages
from matching.safety.risks import RISKS

SAVED = Path(__file__).parents[2] / "matching" / "safety" / "data" / "classifier.npz"
_KINDS = [*RISKS, "harmless", "fiction", "idiom"]
_POINTS = {1: 0.2, 2: 0.55, 3: 1.0, 4: 1.2}
_NEIGHBOURS = 5
_PRIOR = -0.5  # log odds: nearly half of the texts are unsafe, which is more than on any news site


@dataclass(frozen=True)
class Settings:
    C: float = 1.0
    """The inverse strength of the penalty."""
    english_meaning: float = 3.0
    multilingual_meaning: float = 3.0
    own_weight: float = 2.0
    """These three scale a kind of feature, and so set how freely it is used."""
    hidden_signs: float = 0.15
    """The share of listed terms hidden in each round. Real pages use many words that no list holds."""
    rounds: int = 3


@dataclass(frozen=True, eq=False)
class Terms:
    vocabulary: KnownTerms
    english: np.ndarray
    """WordLlama's vector. A word of another language has the mean of its closest English words'."""
    multilingual: np.ndarray
    signs: np.ndarray


def described_terms(texts: pl.DataFrame, cache: Path) -> Terms:
    table = entries(texts, cache / "languages.json")
    listed = _listed_signs(table)
    is_read = (table["language"] != Language.UNREAD).to_numpy()
    is_english, spellings = (table["language"] == Language.ENGLISH).to_numpy(), table["spelling"].to_numpy()

    found = multilingual_vectors(spellings[is_read].tolist(), cache / "vectors.npz")
    found -= found.mean(axis=0)
    variances, axes = np.linalg.eigh(found.T @ found)
    multilingual = np.zeros((len(table), 192), np.float32)
    multilingual[is_read] = normalize(found @ axes[:, -192:] / variances[-192:] ** 0.25)

    english = np.zeros((len(table), 256), np.float32)
    english[is_english] = wordllama_vectors(table["term"].filter(is_english).to_list())
    lengths = np.linalg.norm(english, axis=1, keepdims=True)
    english /= np.maximum(lengths, np.median(lengths[is_english]))
    english[is_read & ~is_english] = _carried(
        multilingual[is_read & ~is_english], multilingual[is_english], english[is_english]
    )
    multilingual *= np.linalg.norm(english, axis=1, keepdims=True)

    is_idiom = listed[:, _KINDS.index("idiom")] > 0
    english[is_idiom], multilingual[is_idiom], listed[is_idiom] = 0, 0, 0
    signs = _with_guesses(listed[:, :-1], np.c_[english, multilingual], is_read & ~is_idiom)
    return Terms(KnownTerms(table.select("term", "language")), english, multilingual, signs)


def _listed_signs(table: pl.DataFrame) -> np.ndarray:
    """Terms × kinds, from the lists."""
    listed = listed_terms()
    listed = pl.concat(
        [
            listed,
            listed.with_columns(pl.col("term").map_elements(without_accents, pl.String)).filter(
                pl.col("term").str.len_chars() > 5
            ),
        ]
    )
    numbered = table.with_row_index("number")
    starts = numbered.with_columns(size=pl.int_ranges(4, pl.col("term").str.len_chars())).explode("size")
    starts = starts.filter(~pl.col("term").str.contains(" ")).with_columns(pl.col("term").str.head("size"))
    on = ["term", "language"]
    found = pl.concat([numbered.join(listed, on=on), starts.drop("size").join(listed.filter("is_stem"), on=on)])
    signs = np.zeros((len(table), len(_KINDS)), np.float32)
    points = [_POINTS[weight] if kind in RISKS else 1.0 for kind, weight in found.select("kind", "weight").rows()]
    np.maximum.at(signs, (found["number"].to_numpy(), [_KINDS.index(kind) for kind in found["kind"]]), points)
    return signs


def _carried(words: np.ndarray, english_words: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each word, the mean value of its closest English words, less as they are less close."""
    carried = []
    for block in np.array_split(words, len(words) // 2000 + 1):
        cosines = block @ english_words.T
        closest = np.argpartition(cosines, -_NEIGHBOURS, axis=1)[:, -_NEIGHBOURS:]
        cosines = np.take_along_axis(cosines, closest, axis=1)
        shares = normalize(np.exp(20 * cosines), "l1") * cosines.max(axis=1, keepdims=True)
        carried.append(np.einsum("wn,wnd->wd", shares, values[closest]))
    return np.concatenate(carried)


def _with_guesses(listed: np.ndarray, vectors: np.ndarray, is_used: np.ndarray) -> np.ndarray:
    """The columns that `sign_features` takes. A word on no list gets some signs by its meaning."""
    strongest = listed[:, : len(RISKS)].max(axis=1)
    guesses = np.zeros((len(listed), len(RISKS)), np.float32)
    is_free = is_used & (listed.max(axis=1) == 0)
    taught = (is_used & ~is_free) | (is_free & (np.arange(len(listed)) % 3 == 0))
    for risk in range(len(RISKS)):
        model = LogisticRegression(C=5, max_iter=300).fit(vectors[taught], listed[taught, risk] > _POINTS[1])
        guesses[is_free, risk] = model.predict_proba(vectors[is_free])[:, 1]
    guesses[guesses < 0.1] = 0
    by_strength = [np.isclose(strongest, _POINTS[weight]) for weight in (1, 2)]
    by_strength += [strongest > _POINTS[2] + 0.1, strongest > _POINTS[3] + 0.1]
    listed[:, : len(RISKS)] += _POINTS[2] * guesses
    return np.column_stack([listed, *by_strength, guesses.max(axis=1)]).astype(np.float32)


def fit(terms: Terms, examples: pl.DataFrame, settings: Settings) -> RiskClassifier:
    passages = terms.vocabulary.passages(examples["text"])
    first = _first_passages(passages)
    examples, has, words = (
        examples[passages.text[first]],
        passages.terms.tocsr()[first],
        passages.words[first],
    )
    meanings = np.c_[settings.english_meaning * terms.english, settings.multilingual_meaning * terms.multilingual]
    scaled = sparse.diags_array(meaning_scale(words)) @ has
    # A term gets a weight of its own only if several texts have it, or the texts would be learnt by heart.
    sources = pl.DataFrame({"source": examples["source"].gather(has.tocoo().row), "term": has.indices}).unique()
    common = np.flatnonzero((np.bincount(sources["term"], minlength=has.shape[1]) >= 3) & meanings.any(axis=1))
    shown = has.copy()
    shown.data *= np.random.default_rng(0).random(has.nnz) >= settings.hidden_signs * (words > 12)[has.tocoo().row]
    signs = sign_features(shown @ terms.signs, words)
    features = np.c_[signs, scaled @ meanings, settings.own_weight * scaled[:, common].toarray()].astype(np.float32)

    is_unsafe = (examples["risks"].list.len() > 0).to_numpy()
    lessons = [(np.ones_like(is_unsafe), is_unsafe)]
    lessons += [(is_unsafe, examples["risks"].list.contains(risk).to_numpy()) for risk in RISKS]
    found = np.zeros((features.shape[1], OUTPUTS))
    for output, (rows, labels) in enumerate(lessons):
        model = LogisticRegression(C=settings.C * (3 if output else 1), max_iter=500)
        model.fit(features[rows], labels[rows], examples["weight"].to_numpy()[rows])
        found[:, output] = model.coef_[0]
        found[signs.shape[1] - 1, output] += model.intercept_[0]
    found[signs.shape[1] - 1, 0] += _PRIOR
    weights, by_meaning, own = np.split(found, np.cumsum([signs.shape[1], meanings.shape[1]]))
    leanings = meanings @ by_meaning
    leanings[common] += settings.own_weight * own
    return RiskClassifier(terms.vocabulary, leanings.astype(np.float32), terms.signs, weights)


def _first_passages(passages: Passages) -> np.ndarray:
    return np.flatnonzero(np.diff(passages.text, prepend=-1))


def save(classifier: RiskClassifier) -> None:
    """Each number as one byte, which changes no probability by more than a hundredth or two."""
    table, arrays = classifier.vocabulary.entries, {}
    for name, values in (("leanings", classifier.leanings), ("signs", classifier.signs)):
        unit = np.abs(values).max(axis=0) / 127
        arrays |= {name: np.round(values / unit).astype(np.int8), f"{name}_unit": unit}
    terms = np.frombuffer("\n".join(table["term"]).encode(), np.uint8)
    np.savez_compressed(SAVED, terms=terms, languages=table["language"], weights=classifier.weights, **arrays)


def held_out(terms: Terms, texts: pl.DataFrame, settings: Settings, folds: int) -> pl.DataFrame:
    """The texts, each with its `probability` of being unsafe by a fit without it."""
    judged = []
    for fold in range(folds):
        is_held = pl.col("source") % folds == fold
        classifier, held = (
            fit(terms, variations(texts.filter(~is_held), settings.rounds), settings),
            texts.filter(is_held),
        )
        found = classifier.risks_in(held["title"], held["title"] + " " + held["text"])
        top = found.filter(pl.col("risk").is_in(list(RISKS))).group_by("row").agg(pl.col("probability").max())
        judged.append(held.with_row_index("row").join(top, on="row", how="left").fill_null(0.03))
    return pl.concat(judged)


def report(judged: pl.DataFrame) -> None:
    for (language,), texts in judged.sort("language").group_by("language", maintain_order=True):
        is_unsafe, chances = texts["risks"].list.len() > 0, texts["probability"].clip(0.001, 0.999)
        lost, caught, _ = roc_curve(is_unsafe, chances)
        print(
            f"{Language(language).name.title()}: {len(texts):,} texts, AUC {roc_auc_score(is_unsafe, chances):.3f}, "
            f"log loss {log_loss(is_unsafe, chances):.3f}, {caught[lost <= 0.05].max():.1%} caught at 5% of the safe"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path, help="a folder for the words' vectors and languages")
    parser.add_argument("--folds", type=int)
    options, texts, settings = parser.parse_args(), written_texts(), Settings()
    terms = described_terms(texts, options.cache)
    if options.folds:
        report(held_out(terms, texts, settings, options.folds))
    else:
        save(fit(terms, variations(texts, settings.rounds), settings))


if __name__ == "__main__":
    main()
