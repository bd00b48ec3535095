"""The content model: fitted once on a sample, it describes any page or ad by its words, categories and meaning."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from matching.content import examples
from matching.content.bayes import NaiveBayes, train
from matching.content.embeddings import MULTILINGUAL, embed
from matching.content.meaning import Neighbourhood, Reading, centred, fit_neighbourhood
from matching.content.settings import WORDLLAMA, ContentSettings
from matching.content.taxonomy import Taxonomy, builtin_taxonomy
from matching.content.vectors import Descriptions, sparse_largest, sparse_unit, stacked
from matching.content.words import Vocabulary, bags_of, fit_vocabulary, ignored_words, likely_language, words_in

FIT_PAGES = 5_000
FIT_ADS = 5_000
FIT_LABELS = 20_000
KNOWN_SHARE = 0.6
_ROWS_AT_ONCE = 2_000


@dataclass(frozen=True, eq=False)
class ContentModel:
    taxonomy: Taxonomy
    notes: list[str]
    settings: ContentSettings
    ignored: frozenset[str]
    vocabulary: Vocabulary
    origin: np.ndarray
    classifier: NaiveBayes
    pages: tuple[Neighbourhood, pl.DataFrame]
    ads: tuple[Neighbourhood, pl.DataFrame]

    def describe_pages(self, frame: pl.DataFrame) -> Descriptions:
        return self._describe(examples.page_items(frame), *self.pages)

    def describe_ads(self, frame: pl.DataFrame) -> Descriptions:
        return self._describe(examples.ad_items(frame), *self.ads)

    def categories(self, descriptions: Descriptions, k: int = 3) -> pl.DataFrame:
        """(row, rank, category, probability): each row's likeliest categories, as paths. An empty text has none."""
        return _ranked(descriptions.probabilities, k).select(
            "row", "rank", category=pl.lit(pl.Series(self.taxonomy.paths)).gather("column"), probability="value"
        )

    def shared_words(self, page: Descriptions, ad: Descriptions, k: int = 5) -> list[list[str]]:
        """Row by row, the words that add most to sim_bow."""
        shared = _ranked(page.words.multiply(ad.words).tocsr(), k)
        words: list[list[str]] = [[] for _ in range(len(page))]
        for row, word in zip(shared["row"], self.vocabulary.spellings.gather(shared["column"]), strict=True):
            words[row].append(word)
        return words

    def _describe(self, items: pl.DataFrame, near: Neighbourhood, labelled: pl.DataFrame) -> Descriptions:
        parts = []
        for start in range(0, max(len(items), 1), _ROWS_AT_ONCE):
            part = items.slice(start, _ROWS_AT_ONCE)
            bags = bags_of(part["text"], self.ignored)
            words = self.vocabulary.vectors(bags)
            own = centred(embed(self.settings.embedding, part["text"], bags), self.origin)
            meaning, probabilities = near.averaged(_reading(self.classifier, words, own))
            known = examples.own_places(part, labelled, self.taxonomy)
            given = sparse.csr_array((known["weight"], (known["row"], known["place"])), shape=probabilities.shape)
            probabilities = (
                sparse.diags_array(1 - KNOWN_SHARE * given.sum(axis=1)) @ probabilities + KNOWN_SHARE * given
            )
            probabilities = sparse_largest(probabilities, 12)
            classes = sparse_unit(probabilities @ self.taxonomy.with_ancestors)
            parts.append(Descriptions(words, classes, meaning, np.diff(bags.counts.indptr) > 0, probabilities))
        return stacked(parts)


def _reading(classifier: NaiveBayes, words: sparse.csr_array, meaning: np.ndarray) -> Reading:
    probabilities = classifier.probabilities(words, meaning)
    return Reading(words, meaning, probabilities, probabilities @ classifier.centres)


def _ranked(rows: sparse.csr_array, count: int) -> pl.DataFrame:
    kept = sparse_largest(rows, count).tocoo()
    cells = pl.DataFrame(
        {"row": kept.row.astype(int), "column": kept.col.astype(int), "value": kept.data.astype(float)}
    )
    return cells.sort("row", -pl.col("value"), "column").with_columns(rank=pl.int_range(1, pl.len() + 1).over("row"))


def fit_content(
    pages: pl.DataFrame,
    ads: pl.DataFrame | None,
    *,
    taxonomy: Taxonomy | None,
    labels: pl.DataFrame | None,
    settings: ContentSettings,
    seed: int,
    keep_builtin: bool,
) -> ContentModel:
    labels = examples.NO_LABELS if labels is None else labels
    sides = examples.page_items(pages), examples.ad_items(ads)
    in_files = pl.concat(side["categories"].explode() for side in sides).drop_nulls()
    taxonomy = examples.taxonomy_for(taxonomy, labels["category"], in_files, keep_builtin)
    labels = labels.with_columns(examples.placed(labels["category"], taxonomy))
    labelled = [labels.select("place", key=pl.col(key).cast(pl.String)).drop_nulls() for key in ("page", "ad_id")]
    known = [examples.own_places(*side, taxonomy).drop("row") for side in zip(sides, labelled, strict=True)]
    known.append(labels.select(pl.col("text").cast(pl.String), "place", weight=1.0).drop_nulls())
    seeds = examples.seed_examples(taxonomy)
    taught = pl.concat([seeds, examples.sample(pl.concat(known), FIT_LABELS, seed)])
    page_texts = examples.sample(sides[0].select("text"), FIT_PAGES, seed)["text"]
    ad_texts = examples.sample(sides[1].select("text"), len(sides[1]), seed)["text"]
    texts = pl.concat([taught["text"], page_texts, ad_texts])
    names = [word for c in (*builtin_taxonomy().categories, *taxonomy.categories) for word in (c.name, *c.keywords)]
    ignored = ignored_words(settings.language, pl.Series(names))
    bags = bags_of(texts, ignored)
    vocabulary = fit_vocabulary(bags, settings.language)
    words = vocabulary.vectors(bags)
    meaning = embed(settings.embedding, texts, bags)
    general = examples.seed_examples(builtin_taxonomy())["text"]
    origin = embed(settings.embedding, general, bags_of(general, ignored)).mean(axis=0)
    meaning = centred(meaning, origin)
    usual = words.sum(axis=0) + 1e-3
    weights = sparse.csr_array((taught["weight"], (range(len(taught)), taught["place"])), (len(texts), len(taxonomy)))
    classifier = train(words, meaning, weights, usual / usual.sum())
    first_ad = len(taught) + len(page_texts)
    near = [
        fit_neighbourhood(_reading(classifier, words[rows], meaning[rows]))
        for rows in (slice(len(taught), first_ad), slice(first_ad, first_ad + FIT_ADS))
    ]
    notes = []
    language = likely_language(words_in(page_texts.head(200))["word"], settings.language)
    if language != "english" and settings.embedding == WORDLLAMA:
        notes.append(f"WordLlama knows English best. For {language}, try --embedding {MULTILINGUAL}.")
    return ContentModel(
        taxonomy, notes, settings, ignored, vocabulary, origin, classifier, *zip(near, labelled, strict=True)
    )
