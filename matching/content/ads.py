"""What the content model adds to an ad's own text: the product that it sells, and the pages that suit that.

Each ad is read by itself, so no ad changes another's description.
"""

from functools import lru_cache

import numpy as np
import polars as pl
from scipy import sparse

from matching.content.products import likeliest, product_model
from matching.content.taxonomy import Taxonomy, builtin_namesakes, builtin_taxonomy
from matching.content.vectors import sparse_rounded, unit
from matching.content.words import Vocabulary

PRODUCT_SHARE = 0.5  # of an ad's categories come from its product, and the rest from its own text
PRODUCT_PULL, CATEGORY_PULL = 1.5, 0.5  # on the ad's meaning, which itself weighs 1
_HINT_WEIGHT = 2.0  # of the words of an ad's `category`, beside its text's 1
_RULED_OUT = -50.0  # nats
_NEGLIGIBLE = 0.04
SURE, _A_GUESS = 0.5, 0.05  # probabilities of a product


def products_of(ads: pl.DataFrame, taxonomy: Taxonomy, is_english: bool) -> sparse.csr_array:
    """Ads × products: the probabilities of each ad's likeliest. In another language only a `category` can name one."""
    model = product_model()
    scores = model.scores(ads["text"], ads["names"]) * is_english
    cells = ads["categories"].list.join("; ")
    given = cells.filter(cells != "").unique()
    hints = _HINT_WEIGHT * model.scores(given, given) * is_english
    for cell, hint in zip(given, hints, strict=True):
        allowed = [place for name in cell.split("; ") for place in _products_in(name, taxonomy)]
        hint[allowed] -= _RULED_OUT
        scores[(cells == cell).to_numpy()] += hint
    return likeliest(scores)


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
    first = products.argmax(axis=1)
    others = products - sparse.csr_array((products.max(axis=1).toarray(), (rows, first)), products.shape)
    cells = ads["category"].cast(pl.String)
    settled = [
        cell
        for cell in cells.drop_nulls().unique()
        if any(taxonomy.place(name) is not None or _products_in(name, taxonomy) for name in cell.split("; "))
    ]

    def named(among: sparse.csr_array, names: pl.Series) -> pl.Series:
        return names.gather(among.argmax(axis=1)).set(pl.Series(among.max(axis=1).toarray() < _A_GUESS), None)

    return ads.select(
        "ad_id",
        product=named(products, known["product"]),
        iab_product_id=named(products, known["iab_ids"].list.first()),
        probability=pl.Series(products.max(axis=1).toarray(), dtype=pl.Float64),
        alternative=named(others, known["product"]),
    ).with_columns(unsure=(pl.col("probability") < SURE) & ~cells.is_in(settled).fill_null(False))


def discounted(tfidf: sparse.csr_array, vocabulary: Vocabulary) -> sparse.csr_array:
    """With less weight on what any ad may say. A pair of words is worth what the better of them is."""
    stems, pairs = len(vocabulary.stems), vocabulary.pairs
    columns, of_entry = np.unique(tfidf.indices, return_inverse=True)
    is_stem, is_pair = columns < stems, (columns >= stems) & (columns < stems + len(pairs))

    def worth(places: np.ndarray) -> np.ndarray:
        return product_model().worth_of_stems(vocabulary.stems.gather(places))

    worths, numbers = np.ones(len(columns)), pairs[columns[is_pair] - stems]
    worths[is_stem] = worth(columns[is_stem])
    worths[is_pair] = np.maximum(worth(numbers >> 32), worth(numbers & 0xFFFFFFFF))
    return sparse.csr_array((tfidf.data * worths[of_entry], tfidf.indices, tfidf.indptr), tfidf.shape)


def categories_of(products: sparse.csr_array, by_text: sparse.csr_array, taxonomy: Taxonomy) -> sparse.csr_array:
    """Ads × categories: probabilities from the text, blended with those of the categories that the product suits.

    The text chooses among the latter: tickets suit every sport, and the ad says which.
    """
    best = _suitability(taxonomy).power(3)
    usual = sparse.diags_array(1 / best.sum(axis=1).clip(1e-9)) @ best
    suited = products @ usual
    named = (products @ best).multiply(by_text)
    of_product = _scaled(named + 0.3 * suited, PRODUCT_SHARE * suited.sum(axis=1))
    return of_product + sparse.diags_array(1 - of_product.sum(axis=1)) @ by_text


def suited_categories(
    products: sparse.csr_array, probabilities: sparse.csr_array, given: sparse.csr_array, taxonomy: Taxonomy
) -> sparse.csr_array:
    """Ads × categories: how well a page of that category suits the ad, from 0 to 1.

    The ad's own categories stand in as far as its product is unknown, and for the categories that no product knows.
    """
    suitability = _suitability(taxonomy)
    own = _scaled(probabilities, np.ones(products.shape[0]), by="max")
    unknown = sparse.diags_array((1 - products @ (suitability.sum(axis=1) > 0)).clip(0)) @ own
    is_users = np.array([iab_id is None for iab_id in taxonomy.iab_ids], float)
    suits = (products @ suitability + unknown).maximum(own @ sparse.diags_array(is_users))
    suits = suits.maximum((given @ _below(taxonomy)).sign()).tocsr()
    suits.data = np.where(suits.data < _NEGLIGIBLE, 0, suits.data.clip(max=1))
    return sparse_rounded(suits)


def meaning_of(own: np.ndarray, products: sparse.csr_array | None, categories: np.ndarray) -> np.ndarray:
    """The embedding, drawn towards the centres of its `categories`, and of the pages where its product fits."""
    pages = 0 if products is None else products @ product_model().page_centres
    return unit(own + PRODUCT_PULL * pages + CATEGORY_PULL * categories)


def _scaled(rows: sparse.csr_array, totals: np.ndarray, by: str = "sum") -> sparse.csr_array:
    now = rows.sum(axis=1) if by == "sum" else rows.max(axis=1).toarray()
    return sparse.diags_array(totals / now.clip(1e-9)) @ rows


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
