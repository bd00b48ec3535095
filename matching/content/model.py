"""The content model: fitted once on a sample, it describes any page or ad by its words, categories and meaning."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from matching.content import ads as ad_side
from matching.content import examples
from matching.content.languages import ENGLISH
from matching.content.meaning import Neighbourhood, reading_of
from matching.content.naive_bayes import LIKELIEST, NaiveBayes
from matching.content.products import product_model
from matching.content.settings import WORDLLAMA, ContentSettings
from matching.content.taxonomy import Taxonomy, builtin_taxonomy
from matching.content.text_reader import TextReader, fit_reader
from matching.content.training import broad, learn, no_topics
from matching.content.vectors import Descriptions, centred, sparse_largest, sparse_rounded, sparse_unit, stacked
from matching.content.words import batches
from matching.storage.stored_fields import added

FIT_PAGES = 4_000
FIT_LABELS = 20_000
LEAST_PAGE_WORDS = 16  # rare ones: a page known by two words has more, and one in common is no match of subject
KNOWN_SHARE = 0.6  # of the probability goes to the categories that the user gave; the rest says what else the text is


@dataclass(frozen=True, eq=False)
class _Side:
    """What the model keeps of the pages."""

    neighbourhood: Neighbourhood
    labelled: pl.DataFrame
    """(place, key) of those that the labels name."""
    no_topics: list[int]
    """The places of the categories in their file that are passed over."""
    broad: Sequence[int] = added(())
    """The places of those that are kept as categories, but hold several topics and so play no part in matching."""


@dataclass(frozen=True, eq=False)
class _Builtin:
    """Reads pages in the built-in categories, and knows nothing of the user's."""

    classifier: NaiveBayes
    pages: Neighbourhood


@dataclass(frozen=True, eq=False)
class ContentModel:
    """A row's description does not depend on what else is in its batch."""

    taxonomy: Taxonomy
    notes: list[str]
    """What the user should be told."""
    _reader: TextReader
    _classifier: NaiveBayes
    _pages: _Side
    _labelled_ads: pl.DataFrame | None = added(None)
    """(place, key) of the ads that the labels name."""
    _builtin: _Builtin | None = added(None)
    """None if the model itself learnt from nothing that the user gave."""

    @property
    def language(self) -> str:
        """What the text seems to be in."""
        return self._reader.language

    @property
    def understands_language(self) -> bool:
        """If not, the built-in categories are unreliable, the sensitive ones among them."""
        return self._reader.understands

    def describe_pages(self, frame: pl.DataFrame) -> Descriptions:
        return self._describe(examples.page_items(frame), self._pages)

    def describe_ads(self, frame: pl.DataFrame) -> Descriptions:
        items = examples.ad_items(frame)
        return stacked([self._describe_ads(items[rows]) for rows in batches(items["text"])])

    def categories(self, descriptions: Descriptions, k: int = 3) -> pl.DataFrame:
        """(row, rank, category, probability): each row's likeliest categories, as paths. An empty text has none."""
        return _categories(descriptions.probabilities, self.taxonomy, k)

    def second_opinion(self, texts: pl.Series, k: int) -> pl.DataFrame:
        """The built-in `categories` of pages or ads by their text alone; none if the model reads them so anyway."""
        parts = [sparse.csr_array((0, len(builtin_taxonomy())))]
        if self._builtin:
            for rows in batches(texts):
                tfidf, meaning, _ = self._reader.read(texts[rows])
                reading = reading_of(self._builtin.classifier, self._reader.vocabulary.vectors(tfidf), meaning)
                parts.append(self._builtin.pages.averaged(reading)[1])
        return _categories(sparse.vstack(parts), builtin_taxonomy(), k)

    def shared_words(self, page: Descriptions, ad: Descriptions, k: int = 5) -> pl.Series:
        """Row by row, the words that add most to sim_bow, stop words apart."""
        vocabulary = self._reader.vocabulary
        telling = sparse.diags_array((~vocabulary.spellings.is_in(list(self._reader.stop_words))).to_numpy() * 1.0)
        shared = _ranked(page.words.multiply(ad.words).tocsr()[:, : len(vocabulary.stems)] @ telling, k)
        words = shared.with_columns(word=vocabulary.spellings.gather(shared["column"])).group_by("row").agg("word")
        rows = pl.select(row=pl.int_range(len(page))).join(words, on="row", how="left", maintain_order="left")
        return rows["word"].fill_null([])

    def _describe(self, items: pl.DataFrame, side: _Side) -> Descriptions:
        return stacked([self._describe_some(items[rows], side) for rows in batches(items["text"])])

    def _describe_some(self, items: pl.DataFrame, side: _Side) -> Descriptions:
        tfidf, own_meaning, enough_text = self._reader.read(items["text"])
        words = self._reader.vocabulary.vectors(tfidf)
        meaning, found = side.neighbourhood.averaged(reading_of(self._classifier, words, own_meaning))
        known = examples.known_places(items, side.labelled, self.taxonomy, side.no_topics)
        probabilities = _with_known(found, known)
        narrow = known.filter(~pl.col("listed") | ~pl.col("place").is_in(side.broad))
        topics = probabilities if len(narrow) == len(known) else _with_known(found, narrow)
        classes = sparse_unit(topics @ self.taxonomy.with_ancestors)
        words = self._reader.vocabulary.page_vectors(tfidf, LEAST_PAGE_WORDS)
        return Descriptions(words, classes, meaning, enough_text, probabilities, sparse_rounded(topics.copy()))

    def _describe_ads(self, items: pl.DataFrame) -> Descriptions:
        reader, is_english = self._reader, self.language == ENGLISH
        tfidf, meaning, enough_text = reader.read(items["text"])
        products, is_wordllama = (
            ad_side.products_of(items, self.taxonomy, is_english),
            reader.embedding.lower() == WORDLLAMA,
        )
        if is_english:
            tfidf = ad_side.discounted(tfidf, reader.vocabulary)
        if is_english and is_wordllama:
            meaning = centred(product_model().embedded(product_model().cut(items["text"])), reader.origin)
        by_text = self._classifier.probabilities(reader.vocabulary.vectors(tfidf), meaning)
        labelled = self._pages.labelled.clear() if self._labelled_ads is None else self._labelled_ads
        known = examples.known_places(items, labelled, self.taxonomy)
        probabilities = _with_known(ad_side.categories_of(products, by_text, self.taxonomy), known)
        given = sparse.csr_array((known["weight"], (known["row"], known["place"])), shape=by_text.shape)
        return Descriptions(
            reader.vocabulary.ad_vectors(tfidf),
            sparse_unit(probabilities @ self.taxonomy.with_ancestors),
            ad_side.meaning_of(meaning, products if is_wordllama else None, probabilities @ self._classifier.centres),
            enough_text,
            probabilities,
            ad_side.suited_categories(products, probabilities, given, self.taxonomy),
            products,
        )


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
    """Learns from a sample of the pages, which should hold those that labels name, in any order.

    The ads teach nothing, unless labels name them, so that no ad changes another's relevance.

    With labels and no taxonomy, `keep_builtin` keeps the built-in categories for the topics that the labels miss.
    """
    labels = examples.NO_LABELS if labels is None else labels.cast(examples.NO_LABELS.schema)
    page_items, ad_items = examples.page_items(pages), examples.ad_items(ads)
    in_files = page_items["categories"].explode().drop_nulls()
    labels_alone = taxonomy is None and not keep_builtin and not labels.is_empty()
    finds_topics = taxonomy is None and keep_builtin
    first_from_files = len(examples.taxonomy_for(taxonomy, labels["category"], in_files.clear(), keep_builtin))
    taxonomy = examples.taxonomy_for(taxonomy, labels["category"], in_files, keep_builtin)
    labels = labels.with_columns(examples.placed(labels["category"], taxonomy))
    seeds = examples.seeds(taxonomy, settings.embedding)
    if labels_alone:  # the ancestors of the labels are no answers
        seeds = seeds.join(labels, on="place", how="semi", maintain_order="left")
    corpus = _corpus(seeds, labels, page_items, ad_items, taxonomy, seed)
    reader, words, meaning = fit_reader(corpus, ad_items["text"], taxonomy, settings)

    notes = reader.notes(settings.language) + examples.unused(labels, page_items, ad_items, in_files, taxonomy)
    builtin, sections = _fit_builtin(corpus, words, meaning, taxonomy), []
    if builtin and finds_topics and ads is not None:
        narrowest = set(range(len(builtin_taxonomy()))) - set(builtin_taxonomy().parents)
        in_use = {*labels["place"], *narrowest}
        found = broad(corpus, meaning, builtin.classifier.probabilities(words, meaning))
        sections = [place for place in found if place not in in_use]
    # A built-in category keeps its keywords, while a section's bare name would draw texts from the topics.
    is_section = pl.col("place").is_in(sections) & ((pl.col("kind") == "label") | (pl.col("place") >= first_from_files))
    kept = ~corpus.select(is_section.fill_null(False)).to_series()
    passed_over = {}
    for kind in ("page",):
        places = no_topics(corpus, meaning, kind)
        teaches = pl.col("listed_in").ne_missing(kind) | ~pl.col("place").is_in(places)
        corpus = corpus.with_columns(place=pl.when(teaches).then("place"))
        # "Golf" on every page teaches nothing, but it is still true. Only what the files alone name is passed over.
        passed_over[kind] = [place for place in places if place >= first_from_files]
        if names := ", ".join(taxonomy.paths[place] for place in passed_over[kind][:5]):
            notes.append(f"These categories of the {kind}s do not tell topics apart, so the text decides: {names}.")
    notes += _section_notes(corpus, taxonomy, set(sections) - set(passed_over["page"]))
    if sections:  # even unlabelled, a second copy of each page would change what every word weighs
        corpus = corpus.filter(kept)
        reader, words, meaning = fit_reader(corpus, ad_items["text"], taxonomy, settings)
        builtin = _fit_builtin(corpus, words, meaning, taxonomy)
    trained = learn(corpus, words, meaning, len(taxonomy))
    page_side = _Side(trained.pages, _labelled(labels, "page"), passed_over["page"], sections)
    return ContentModel(taxonomy, notes, reader, trained.classifier, page_side, _labelled(labels, "ad_id"), builtin)


def _corpus(
    seeds: pl.DataFrame, labels: pl.DataFrame, pages: pl.DataFrame, ads: pl.DataFrame, taxonomy: Taxonomy, seed: int
) -> pl.DataFrame:
    """All that the model learns from, as `training` describes it. The pages and the ads are items."""
    known = [
        examples.known_places(pages, _labelled(labels, "page"), taxonomy).with_columns(listed_in=_if_listed("page")),
        examples.known_places(ads, _labelled(labels, "ad_id"), taxonomy).filter(~pl.col("listed")),
        labels.select("text", "place", weight=1.0).drop_nulls(),
    ]
    parts = {
        "seed": pl.concat([seeds, examples.untaught(builtin_taxonomy(), seeds)]),
        "label": examples.sample(pl.concat(known, how="diagonal").drop("row", "listed"), FIT_LABELS, seed),
        "page": examples.sample(pages.select("text"), FIT_PAGES, seed),
    }
    return pl.concat([part.with_columns(kind=pl.lit(kind)) for kind, part in parts.items()], how="diagonal")


def _fit_builtin(
    corpus: pl.DataFrame, words: sparse.csr_array, meaning: np.ndarray, taxonomy: Taxonomy
) -> _Builtin | None:
    if taxonomy == builtin_taxonomy() and not (corpus["kind"] == "label").any():
        return None
    trained = learn(examples.builtin_only(corpus), words, meaning, len(builtin_taxonomy()))
    return _Builtin(trained.classifier, trained.pages)


def _section_notes(corpus: pl.DataFrame, taxonomy: Taxonomy, sections: set[int]) -> list[str]:
    listed = set(corpus.filter(listed_in="page")["place"].drop_nulls())
    uses = {"are learnt as topics": listed - sections, "label the pages, but ads go by the text": sections}
    return [
        f"Categories from the pages' category, section or topic column {use}: {len(places)}, such as "
        f"{min(taxonomy.paths[place] for place in places)!r}."
        for use, places in uses.items()
        if places
    ]


def _labelled(labels: pl.DataFrame, key: str) -> pl.DataFrame:
    """(place, key) of the labels that name a page, or an ad."""
    return labels.select("place", key=key).drop_nulls()


def _if_listed(kind: str) -> pl.Expr:
    return pl.when("listed").then(pl.lit(kind))


def _with_known(found: sparse.csr_array, known: pl.DataFrame) -> sparse.csr_array:
    given = KNOWN_SHARE * sparse.csr_array((known["weight"], (known["row"], known["place"])), shape=found.shape)
    return sparse_largest(given + sparse.diags_array(1 - given.sum(axis=1)) @ found, LIKELIEST)


def _categories(probabilities: sparse.csr_array, taxonomy: Taxonomy, k: int) -> pl.DataFrame:
    return _ranked(probabilities, k).select(
        "row", "rank", category=pl.lit(pl.Series(taxonomy.paths)).gather("column"), probability="value"
    )


def _ranked(rows: sparse.csr_array, count: int) -> pl.DataFrame:
    kept = sparse_largest(rows, count).tocoo()
    cells = pl.DataFrame({"row": kept.row.astype(int), "column": kept.col.astype(int), "value": kept.data})
    cells = cells.cast({"value": pl.Float64}).sort("row", -pl.col("value"), "column")
    return cells.with_columns(rank=pl.int_range(1, pl.len() + 1).over("row"))
