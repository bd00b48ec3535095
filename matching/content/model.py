"""The content model: fitted once on a sample, it describes any page or ad by its words, categories and meaning."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from zipfile import ZipFile

import numpy as np
import polars as pl
from scipy import sparse

from matching.content import ads as ad_side
from matching.content import examples
from matching.content.builtin_classifier import builtin_classifier
from matching.content.classifier import Classifier, among_neighbours, softened
from matching.content.languages import ENGLISH
from matching.content.naive_bayes import LIKELIEST
from matching.content.neighbours import Neighbourhood, reading_of
from matching.content.paper_classifier import fit_paper_classifier
from matching.content.settings import WORDLLAMA, ContentSettings
from matching.content.taxonomy import Taxonomy, builtin_taxonomy
from matching.content.text_reader import TextReader, fit_reader
from matching.content.training import broad_sections, learn, unrelated_sections
from matching.content.vectors import Descriptions, centred, sparse_largest, sparse_rounded, sparse_unit, stacked
from matching.content.words import Texts, batches
from matching.storage.stored_fields import added, stored_as
from matching.threads import on_all_cores

FIT_PAGES = 4_000
FIT_LABELS = 20_000
LEAST_PAGE_WORDS = 16  # rare ones: a page known by two words has more, and one in common is no match of subject
RARE_IDF = 19.4  # of a word that one page in 1,000 has: a smaller site cannot show that a word is so rare
KNOWN_SHARE = 0.6  # of the probability goes to the categories that the user gave; the rest says what else the text is
_VIOLENCE = ("I4GWl6", "XtODT3", "8FD8nI", "433")  # IAB's death and war, crime, terrorism, and celebrity deaths


@dataclass(frozen=True, eq=False)
class _Side:
    """What the model keeps of the pages."""

    neighbourhood: Neighbourhood
    labelled: pl.DataFrame
    """(place, key) of those that the labels name."""
    passed_over: list[int] = stored_as("no_topics")
    """The places of the categories in their file whose pages have nothing in common."""
    broad: Sequence[int] = added(())
    """The places of those that are kept as categories, but say too little to play a part in matching."""


@dataclass(frozen=True, eq=False)
class ContentModel:
    """A row's description does not depend on what else is in its batch."""

    taxonomy: Taxonomy
    notes: list[str]
    """What the user should be told."""
    _reader: TextReader
    _classifier: Classifier
    _pages: _Side
    _labelled_ads: pl.DataFrame | None = added(None)
    """(place, key) of the ads that the labels name."""

    @property
    def language(self) -> str:
        """What the text seems to be in."""
        return self._reader.language

    @property
    def understands_language(self) -> bool:
        """If not, the built-in categories are unreliable, the sensitive ones among them."""
        return self._reader.understands

    def describe_pages(self, frame: pl.DataFrame) -> Descriptions:
        is_safe = frame["has_text"] & (frame["risks"].list.len() == 0) if "risks" in frame else False
        items = examples.page_items(frame).with_columns(is_safe=is_safe)
        return stacked([self._describe_pages(items[rows]) for rows in batches(items["text"])])

    def describe_ads(self, frame: pl.DataFrame) -> Descriptions:
        items = examples.ad_items(frame)
        return stacked(on_all_cores(lambda rows: self._describe_ads(items[rows]), batches(items["text"])))

    def site_shares(self, ads: Descriptions) -> np.ndarray:
        """Each ad's mean sim_product over the sample of pages."""
        sample = self._pages.neighbourhood
        pages = sample.filled_up(sample.probabilities, self.taxonomy)
        return ads.suits @ pages.sum(axis=0) / max(pages.shape[0], 1)

    def categories(self, descriptions: Descriptions, k: int = 3) -> pl.DataFrame:
        """(row, rank, category, probability): each row's likeliest categories, as paths. An empty text has none."""
        return ranked_categories(descriptions.probabilities, self.taxonomy, k)

    def second_opinion(self, texts: pl.Series) -> sparse.csr_array:
        """Texts × `builtin_taxonomy`: the probabilities by the text alone, whatever the user gave."""
        builtin = builtin_classifier(self._reader.embedding)
        parts = (builtin.probabilities(*self._reader.meaning_of(texts[rows])) for rows in batches(texts))
        return sparse.vstack(list(parts))

    @property
    def has_learnt(self) -> bool:
        """Whether the user's taxonomy, labels, sections or choice of classifier have a say in the categories."""
        return bool(self._classifier.learnt or self._classifier.paper)

    @property
    def uses_builtin(self) -> bool:
        """Whether the taxonomy is the built-in one, perhaps with categories of the user's beside it."""
        return self._classifier.uses_builtin

    def shared_words(self, page: Descriptions, ad: Descriptions, k: int = 5) -> pl.Series:
        """Row by row, the words that add most to sim_bow, stop words apart."""
        vocabulary = self._reader.vocabulary
        telling = sparse.diags_array((~vocabulary.spellings.is_in(list(self._reader.stop_words))).to_numpy() * 1.0)
        shared = _ranked(page.words.multiply(ad.words).tocsr()[:, : len(vocabulary.stems)] @ telling, k)
        words = shared.with_columns(word=vocabulary.spellings.gather(shared["column"])).group_by("row").agg("word")
        rows = pl.select(row=pl.int_range(len(page))).join(words, on="row", how="left", maintain_order="left")
        return rows["word"].fill_null([])

    def _describe_pages(self, items: pl.DataFrame) -> Descriptions:
        classifier, side = self._classifier, self._pages
        texts, tfidf, meaning, enough_text = self._reader.read(items["text"])
        words = self._reader.vocabulary.vectors(tfidf)
        own = self._probabilities(texts, words, meaning)
        is_calibrated = classifier.builtin is not None
        if is_calibrated:
            own = _without_violence(own, items["is_safe"].to_numpy(), self.taxonomy)
        reading = reading_of(words, meaning, softened(own) if is_calibrated else own, classifier.centres)
        near = side.neighbourhood.averaged(reading)
        found = about = classifier.paper.probabilities(items["text"]) if classifier.paper else near.probabilities
        if is_calibrated and not classifier.paper:
            found = among_neighbours(own, near.of_neighbours, self.taxonomy)
        known = examples.known_places(items, side.labelled, self.taxonomy, side.passed_over)
        narrow = known.filter(~pl.col("listed") | ~pl.col("place").is_in(side.broad))
        vocabulary = self._reader.vocabulary
        small_site = max(RARE_IDF / vocabulary.rarest, 1) ** 2 if is_calibrated and self.understands_language else 1
        return Descriptions(
            vocabulary.page_vectors(tfidf, round(LEAST_PAGE_WORDS * small_site)),
            sparse_unit(_with_known(about, narrow) @ self.taxonomy.with_ancestors),
            near.meaning,
            enough_text,
            _with_known(classifier.tempered(found), known, self.taxonomy),
            sparse_rounded(side.neighbourhood.filled_up(_with_known(found, narrow), self.taxonomy)),
        )

    def _probabilities(self, texts: Texts, words: sparse.csr_array, meaning: np.ndarray) -> sparse.csr_array:
        classifier = self._classifier
        builtin = classifier.builtin if classifier.uses_builtin else None
        return classifier.probabilities(words, meaning, builtin.probabilities(texts, meaning) if builtin else None)

    def _describe_ads(self, items: pl.DataFrame) -> Descriptions:
        reader, is_english = self._reader, self.language == ENGLISH
        texts, tfidf, meaning, enough_text = reader.read(items["text"])
        sold = ad_side.what_is_sold(items, self.taxonomy, is_english)
        is_wordllama = reader.embedding.lower() == WORDLLAMA  # the products' own embedding
        if is_english:
            tfidf = ad_side.discounted(tfidf, reader.vocabulary)
            meaning = centred(sold.embedding, reader.origin) if is_wordllama else meaning
        by_text = softened(self._probabilities(texts, reader.vocabulary.vectors(tfidf), meaning))
        labelled = self._pages.labelled.clear() if self._labelled_ads is None else self._labelled_ads
        known = examples.known_places(items, labelled, self.taxonomy)
        if paper := self._classifier.paper:
            found = paper.probabilities(items["text"])
        else:
            found = ad_side.categories_of(sold, by_text, self._classifier, self.taxonomy)
        probabilities = _with_known(found, known)
        given = sparse.csr_array((known["weight"], (known["row"], known["place"])), shape=by_text.shape)
        return Descriptions(
            reader.vocabulary.ad_vectors(tfidf),
            sparse_unit(probabilities @ self.taxonomy.with_ancestors),
            ad_side.meaning_of(meaning, sold if is_wordllama else None, probabilities @ self._classifier.centres),
            enough_text,
            probabilities,
            ad_side.suited_categories(sold, by_text, given, self._classifier, self.taxonomy),
            sold.products,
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

    With labels and no taxonomy, `keep_builtin` keeps the built-in categories for what the labels miss.
    """
    labels = examples.NO_LABELS if labels is None else labels.cast(examples.NO_LABELS.schema)
    page_items, ad_items = examples.page_items(pages), examples.ad_items(ads)
    in_files = page_items["categories"].explode().drop_nulls()
    keeps_builtin = taxonomy is None and (keep_builtin or labels.is_empty())
    labels_alone = taxonomy is None and not keeps_builtin
    matches_ads = keeps_builtin and keep_builtin and ads is not None
    first_from_files = len(examples.taxonomy_for(taxonomy, labels["category"], in_files.clear(), keep_builtin))
    taxonomy = examples.taxonomy_for(taxonomy, labels["category"], in_files, keep_builtin)
    labels = labels.with_columns(examples.placed(labels["category"], taxonomy))
    seeds = pl.DataFrame(schema=examples.EXAMPLES)
    if not keeps_builtin or len(labels) or len(in_files) or settings.classifier == "paper":
        seeds = examples.seeds(taxonomy, settings.embedding)
    if labels_alone:  # the ancestors of the labels are no answers
        seeds = seeds.join(labels, on="place", how="semi", maintain_order="left")
    rows = _corpus_rows(seeds, labels, page_items, ad_items, taxonomy, seed)
    reader, corpus = fit_reader(rows, ad_items["text"], taxonomy, settings)

    broad = []
    if matches_ads:  # the built-in classifier knows best what lies below a built-in category
        parents = set(rows.filter("listed")["place"]).intersection(builtin_taxonomy().parents)
        own = {place for place in broad_sections(corpus) if place >= len(builtin_taxonomy())}
        broad = sorted((parents | own) - set(labels["place"]))
    unrelated = unrelated_sections(corpus)
    # "Golf" on every page teaches nothing, but it is still true. Only what the files alone name is passed over.
    passed_over = [place for place in unrelated if place >= first_from_files]
    # A built-in category keeps its keywords, while a section's bare name would draw texts from the others.
    place, is_own = pl.col("place"), pl.col("place") >= first_from_files
    is_dropped = place.is_in([*broad, *unrelated]) & (pl.col("listed") | is_own)
    kept = rows.filter(~is_dropped.fill_null(False))
    if len(kept) < len(rows):  # even unlabelled, a second copy of each page would change what every word weighs
        reader, corpus = fit_reader(kept, ad_items["text"], taxonomy, settings)

    notes = reader.notes(settings.language) + examples.unused(labels, page_items, ad_items, in_files, taxonomy)
    notes += _section_notes(taxonomy, set(kept.filter("listed")["place"]), set(broad) - set(passed_over), passed_over)
    classifier, neighbourhood = learn(corpus, builtin_classifier(settings.embedding), len(taxonomy), keeps_builtin)
    if settings.classifier == "paper":
        paper = fit_paper_classifier(kept, len(taxonomy), reader.vocabulary.language, reader.stop_words)
        classifier = replace(classifier, paper=paper)
    page_side = _Side(neighbourhood, _labelled(labels, "page"), passed_over, broad)
    return ContentModel(taxonomy, notes, reader, classifier, page_side, _labelled(labels, "ad_id"))


def from_format_1(stored: dict[str, Any], _: ZipFile) -> dict[str, Any]:
    """Every category was learnt in the run."""
    model = stored["model"]
    is_taught = np.ones(len(model["taxonomy"]["categories"]), bool)
    return model | {"classifier": {"builtin": None, "learnt": model["classifier"], "is_taught": is_taught}}


def _corpus_rows(
    seeds: pl.DataFrame, labels: pl.DataFrame, pages: pl.DataFrame, ads: pl.DataFrame, taxonomy: Taxonomy, seed: int
) -> pl.DataFrame:
    """All that the model learns from, as `Corpus` describes it. The pages and the ads are items."""
    known = [
        examples.known_places(pages, _labelled(labels, "page"), taxonomy),
        examples.known_places(ads, _labelled(labels, "ad_id"), taxonomy).filter(~pl.col("listed")),
        labels.select("text", "place", weight=1.0).drop_nulls(),
    ]
    parts = {
        "seed": seeds,
        "label": examples.sample(pl.concat(known, how="diagonal").drop("row"), FIT_LABELS, seed),
        "page": examples.sample(pages.select("text"), FIT_PAGES, seed),
    }
    rows = pl.concat([part.with_columns(kind=pl.lit(kind)) for kind, part in parts.items()], how="diagonal")
    return rows.with_columns(pl.col("listed").fill_null(False))


def _section_notes(taxonomy: Taxonomy, learnt: set[int], broad: set[int], passed_over: list[int]) -> list[str]:
    uses = {
        "Ads are matched to what their pages have in common. Nothing needs doing.": learnt,
        "They are broad, so ads are matched to each page's own text. To sell one whole, use target_categories.": broad,
    }
    notes = [
        f"Your pages name their own categories ({len(places)}, such as "
        f"{min(taxonomy.paths[place] for place in places)!r}), which the report and exports use. {use}"
        for use, places in uses.items()
        if places
    ]
    if names := ", ".join(taxonomy.paths[place] for place in passed_over[:5]):
        notes.append(
            f"These categories of your pages are not used, as their pages have little in common: {names}. "
            "Those pages are classified by their text. Nothing needs doing."
        )
    return notes


def _labelled(labels: pl.DataFrame, key: str) -> pl.DataFrame:
    """(place, key) of the labels that name a page, or an ad."""
    return labels.select("place", key=key).drop_nulls()


def _without_violence(found: sparse.csr_array, is_safe: np.ndarray, taxonomy: Taxonomy) -> sparse.csr_array:
    """Fiction, games and sport are full of violent words. Brand safety tells them from reports, so its word holds."""
    is_violent = np.array([category.iab_id in _VIOLENCE for category in taxonomy.categories])
    rows, kept = found.tocoo().row, found.copy()
    kept.data[is_safe[rows] & is_violent[found.indices]] = 0
    kept.data *= (found.sum(axis=1) / kept.sum(axis=1).clip(1e-12))[rows]
    kept.eliminate_zeros()
    return kept


def _with_known(found: sparse.csr_array, known: pl.DataFrame, narrowed_in: Taxonomy | None = None) -> sparse.csr_array:
    """With a taxonomy, a given category passes on to those below it as much of its share as the text gives them."""
    if known.is_empty():
        return sparse_largest(found.astype(float), LIKELIEST)
    given = KNOWN_SHARE * sparse.csr_array((known["weight"], (known["row"], known["place"])), shape=found.shape)
    rest = sparse.diags_array(1 - given.sum(axis=1)) @ found
    if narrowed_in:
        above = narrowed_in.lineages - sparse.eye_array(len(narrowed_in))
        given = given - given.multiply(found @ above) + (given @ above.T).multiply(found)
    return sparse_largest(given + rest, LIKELIEST)


def ranked_categories(probabilities: sparse.csr_array, taxonomy: Taxonomy, k: int) -> pl.DataFrame:
    return _ranked(probabilities, k).select(
        "row", "rank", category=pl.lit(pl.Series(taxonomy.paths)).gather("column"), probability="value"
    )


def _ranked(rows: sparse.csr_array, count: int) -> pl.DataFrame:
    kept = sparse_largest(rows, count).tocoo()
    order = np.lexsort((-kept.data, kept.row))  # equals stay in the order of their columns
    row, column = (side[order].astype(int) for side in kept.coords)
    rank = np.arange(1, len(row) + 1) - np.searchsorted(row, row)
    return pl.DataFrame({"row": row, "column": column, "value": kept.data[order].astype(float), "rank": rank})
