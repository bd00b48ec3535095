"""What the content model adds to an ad's own text: the product that it sells, and the pages that suit that.

Each ad is read by itself, so no ad changes another's description.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from matching.content.classifier import Classifier
from matching.content.products import likeliest, product_model
from matching.content.taxonomy import Taxonomy, builtin_namesakes, builtin_taxonomy
from matching.content.vectors import sparse_rounded, top_places, unit
from matching.content.words import Vocabulary

PRODUCT_SHARE = 0.5  # of an ad's categories come from its product, and the rest from its own text
PRODUCT_PULL, CATEGORY_PULL = 1.5, 0.5  # on the ad's meaning, which itself weighs 1
_HINT_WEIGHT = 2.0  # of the words of an ad's `category`, beside its text's 1
_PAIR_WORTH = 2.0  # two adjacent words are seldom shared by accident
_RULED_OUT = -50.0  # nats
_TYPICAL, _LEAST_GENERALITY = 0.5, 0.3  # the first is the cosine of a plain ad with the centre of its product's
_GRAMMAR = [
    "a",
    "an",
    "the",
    "to",
    "for",
    "of",
    "in",
    "on",
    "at",
    "from",
    "and",
    "is",
    "it",
    "we",
    "you",
    "your",
    "our",
]
_NEGLIGIBLE = 0.04
_BRANCHES = "483", "422", "655", "453"  # Sports, Pets, Travel Locations and Religion, whose children exclude each other
_NO_ALTERNATIVES = "551", "508", "524", "428", "430", "431", "455"  # but for those such as Sports Equipment
_NAMED = 0.3, 0.6  # the probabilities from which an ad begins to be for some of those children only, and wholly is
SURE, _A_GUESS = 0.5, 0.05  # probabilities of a product


class Sold(NamedTuple):
    products: sparse.csr_array
    """Ads × products: the probabilities of each ad's likeliest."""
    embedding: np.ndarray
    generality: np.ndarray
    """1 for an ad that speaks of its product as a whole. One for a single model or a niche suits fewer of its pages."""
    is_item: np.ndarray
    """Whether it is one item of a catalogue."""


def what_is_sold(ads: pl.DataFrame, taxonomy: Taxonomy, is_english: bool) -> Sold:
    """`ads` has title, text, names and categories. In another language, only a category can name the product."""
    model = product_model()
    scores, embedding = model.read(ads["text"], ads["names"])
    scores *= is_english
    cells, of_ad = np.unique(ads["categories"].list.join("; ").to_numpy(), return_inverse=True)
    given = pl.Series(cells, dtype=pl.String)
    hints, is_named = _HINT_WEIGHT * model.read(given, given)[0] * is_english, np.zeros(len(cells), bool)
    for row, cell in enumerate(cells):
        allowed = [place for name in cell.split("; ") if name for place in _products_in(name, taxonomy)]
        hints[row, allowed] -= _RULED_OUT
        is_named[row] = bool(allowed)
    products = likeliest(scores + hints[of_ad])
    likeness = (embedding * (products @ unit(model.ad_centres))).sum(axis=1)
    generality = (likeness / _TYPICAL).clip(_LEAST_GENERALITY, 1)
    is_item = is_one_item(ads) & is_english
    generality = np.where(is_item, _LEAST_GENERALITY, np.where(is_named[of_ad] | (not is_english), 1, generality))
    return Sold(products, embedding, generality, is_item)


def is_one_item(ads: pl.DataFrame) -> np.ndarray:
    """A catalogue's title is a long run of capitalised names, which stands alone or holds a model's number."""
    title = pl.col("title")
    is_names = title.str.contains(r"^(?:\w?[\p{Lu}\d][\w'-]* +){3,}[\w'-]+$")
    has_grammar = title.str.to_lowercase().str.split(" ").list.eval(pl.element().is_in(_GRAMMAR)).list.any()
    is_model = (title == pl.col("text")) | title.str.contains(r"\p{L}\d|\d\p{L}")
    return ads.select((is_names & ~has_grammar & is_model).fill_null(False)).to_series().to_numpy()


def _products_in(name: str, taxonomy: Taxonomy) -> list[int]:
    """The product of this name, or else those that suit this category well, or else those of this IAB name or id."""
    model, place = product_model(), taxonomy.place(name)
    if (own := model.place(name)) is not None:
        return [own]
    if place is None:
        return model.with_iab_name(name)
    fits = (_suitability(taxonomy) @ _below(taxonomy)[[place]].T > 0).toarray().ravel()
    return np.flatnonzero(fits).tolist()


def product_table(ads: pl.DataFrame, products: sparse.csr_array, taxonomy: Taxonomy) -> pl.DataFrame:
    """(ad_id, product, iab_product_id, probability, alternative, unsure), with no product where any might be right.

    An ad is unsure if its likeliest product is more likely wrong than right, and its `category` does not settle it.
    """
    known, rows = product_model().products, np.arange(len(ads))
    first = top_places(products)
    others = products - sparse.csr_array((products.max(axis=1).toarray(), (rows, first)), products.shape)
    cells = ads["category"].cast(pl.String)
    settled = [
        cell
        for cell in cells.drop_nulls().unique()
        if any(taxonomy.place(name) is not None or _products_in(name, taxonomy) for name in cell.split("; "))
    ]

    def named(among: sparse.csr_array, names: pl.Series) -> pl.Series:
        return names.gather(top_places(among)).set(pl.Series(among.max(axis=1).toarray() < _A_GUESS), None)

    return ads.select(
        "ad_id",
        product=named(products, known["product"]),
        iab_product_id=named(products, known["iab_ids"].list.first()),
        probability=pl.Series(products.max(axis=1).toarray(), dtype=pl.Float64),
        alternative=named(others, known["product"]),
    ).with_columns(unsure=(pl.col("probability") < SURE) & ~cells.is_in(settled).fill_null(False))


def discounted(tfidf: sparse.csr_array, vocabulary: Vocabulary) -> sparse.csr_array:
    """With less weight on what any ad may say. A pair of words goes by the better of the two."""
    stems, pairs = len(vocabulary.stems), vocabulary.pairs
    columns, of_entry = np.unique(tfidf.indices, return_inverse=True)
    is_stem, is_pair = columns < stems, (columns >= stems) & (columns < stems + len(pairs))

    def worth(places: np.ndarray) -> np.ndarray:
        return product_model().worth_of_stems(vocabulary.stems.gather(places))

    worths, numbers = np.ones(len(columns)), pairs[columns[is_pair] - stems]
    worths[is_stem] = worth(columns[is_stem])
    worths[is_pair] = _PAIR_WORTH * np.maximum(worth(numbers >> 32), worth(numbers & 0xFFFFFFFF))
    return sparse.csr_array((tfidf.data * worths[of_entry], tfidf.indices, tfidf.indptr), tfidf.shape)


def categories_of(
    sold: Sold, by_text: sparse.csr_array, classifier: Classifier, taxonomy: Taxonomy
) -> sparse.csr_array:
    """Ads × categories: probabilities from the text, blended with those of the categories that the product suits.

    The text chooses among the latter: tickets suit every sport, and the ad says which. What the user
    taught stands.
    """
    best = _suitability(taxonomy).power(3)
    usual = sparse.diags_array(1 / best.sum(axis=1).clip(1e-9)) @ best
    # With sorted indices, a row's sums run in the same order in any batch.
    suited = (sold.products @ usual).sorted_indices()
    named = (sold.products @ best).sorted_indices().multiply(by_text)
    of_product = _scaled(
        named + 0.3 * suited, PRODUCT_SHARE * suited.sum(axis=1) * (1 - by_text @ classifier.is_taught).clip(0)
    )
    return of_product + sparse.diags_array(1 - of_product.sum(axis=1)) @ by_text


def suited_categories(
    sold: Sold, by_text: sparse.csr_array, given: sparse.csr_array, classifier: Classifier, taxonomy: Taxonomy
) -> sparse.csr_array:
    """Ads × categories: how well a page of that category suits the ad, from 0 to 1.

    The ad's own categories stand in as far as its product is unknown, and for the categories that the user taught.
    """
    products, suitability = sold.products, _suitability(taxonomy)
    own = _scaled(by_text, np.ones(products.shape[0]), by="max")
    unknown = sparse.diags_array((1 - products @ (suitability.sum(axis=1) > 0)).clip(0)) @ own
    suits = sparse.diags_array(sold.generality) @ (_narrowed(products @ suitability, by_text, taxonomy) + unknown)
    suits = (
        suits.maximum(own @ sparse.diags_array(classifier.is_taught * 1.0))
        .maximum((given @ _below(taxonomy)).sign())
        .tocsr()
    )
    suits.data = np.where(suits.data < _NEGLIGIBLE, 0, suits.data.clip(max=1))
    return sparse_rounded(suits)


def _narrowed(suits: sparse.csr_array, probabilities: sparse.csr_array, taxonomy: Taxonomy) -> sparse.csr_array:
    """Tickets suit every sport, but tickets for the tennis only that one; and so with pets, continents and faiths."""
    sharp = _scaled(probabilities.power(2), probabilities.sum(axis=1))  # as they were before they were softened
    for members, branch in _alternatives(taxonomy):
        named = (sharp.multiply(suits.sign()) @ members).toarray()
        narrowness = np.clip((named.sum(axis=1) - _NAMED[0]) / (_NAMED[1] - _NAMED[0]), 0, 1)
        kept = sparse.csr_array(np.clip(3 * named / named.max(axis=1, keepdims=True).clip(1e-9) - 0.5, 0, 1))
        in_branch = suits @ sparse.diags_array(branch)
        suits = suits - sparse.diags_array(narrowness) @ (in_branch - in_branch.multiply(kept @ members.T))
    return suits


@lru_cache(4)
def _alternatives(taxonomy: Taxonomy) -> list[tuple[sparse.csr_array, np.ndarray]]:
    """For each of `_BRANCHES`: categories × its children, and the categories that an ad for one child gives up."""
    found = []
    for top in (place for place, iab_id in enumerate(taxonomy.iab_ids) if iab_id in _BRANCHES):
        children = [place for place, parent in enumerate(taxonomy.parents) if parent == top]
        if children := [place for place in children if taxonomy.iab_ids[place] not in _NO_ALTERNATIVES]:
            members = _below(taxonomy)[children].T.tocsr()
            found.append((members, members.sum(axis=1) + 0.5 * (np.arange(len(taxonomy)) == top)))
    return found


def meaning_of(own: np.ndarray, sold: Sold | None, categories: np.ndarray) -> np.ndarray:
    """The embedding, drawn towards the centre of the pages where its product fits, and that of its `categories`.

    One book on Perl does not stand for all of programming, so an item is drawn only towards the latter.
    """
    pages = categories if sold is None else ~sold.is_item[:, None] * (sold.products @ product_model().page_centres)
    return unit(own + PRODUCT_PULL * pages + CATEGORY_PULL * categories)


def _scaled(rows: sparse.csr_array, totals: np.ndarray, by: str = "sum") -> sparse.csr_array:
    now = rows.sum(axis=1) if by == "sum" else rows.max(axis=1).toarray()
    return (sparse.diags_array(totals / now.clip(1e-9)) @ rows).sorted_indices()


@lru_cache(4)
def _below(taxonomy: Taxonomy) -> sparse.csr_array:
    """Categories × categories: 1 for a category itself, and for all below it."""
    return taxonomy.with_ancestors.T.sign().tocsr()


@lru_cache(4)
def _suitability(taxonomy: Taxonomy) -> sparse.csr_array:
    """Products × categories. A category that a product does not list is as good as the nearest listed one above it."""
    builtin, products = builtin_taxonomy(), product_model().products
    places = {id: place for place, id in enumerate(builtin.ids)}
    listed = np.zeros((len(products), len(builtin)))
    for row, (ids, degrees) in enumerate(products.select("suits", "degrees").iter_rows()):
        listed[row, [places[id] for id in ids]] = degrees
    for place, parent in enumerate(builtin.parents):
        if parent is not None:
            listed[:, place] = np.where(listed[:, place] > 0, listed[:, place], listed[:, parent])
    found = np.zeros((len(products), len(taxonomy)))
    for place, category in enumerate(taxonomy.categories):
        if alike := [places[category.iab_id]] if category.iab_id in places else builtin_namesakes(category.path):
            found[:, place] = listed[:, alike].max(axis=1)
        elif category.parent is not None:
            found[:, place] = found[:, category.parent]
    return sparse.csr_array(found)
