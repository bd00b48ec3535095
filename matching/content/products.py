"""What an ad sells, and which categories of page suit that product.

The products are groups of IAB's Ad Product Taxonomy 2.0. `training/fit_products.py` fits them, and nothing of a run
changes them. Naive Bayes reads an ad's terms and its embedding, in which offers and small print count for little:

    log P(product | ad) = Σ evidence(term, product) + κ · cos(embedding, centre of the product's ads) + constant
"""

import json
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse
from scipy.special import softmax

from matching.content.embeddings import word_vectors
from matching.content.languages import ENGLISH
from matching.content.vectors import largest, unit
from matching.content.words import Texts, cut, stems_of

FOLDER = Path(__file__).parent / "data" / "products"
LIKELIEST_PRODUCTS = 4
UNKNOWN_WORTH = 0.8  # of a word that no written ad has
_NO_EVIDENCE = 0.01  # about the probability of each product for a text that says nothing
_NUMBER_WORTH = 0.4  # mostly a price or a date
_TERMS_FOR_FULL_TRUST = 3.0  # the terms of a longer text repeat each other, which Naive Bayes takes for new evidence


@dataclass(frozen=True, eq=False)
class ProductModel:
    products: pl.DataFrame
    """(product, iab_ids, iab_names, suits, degrees). `suits` are ids of content categories, to these `degrees`."""
    terms: pl.DataFrame
    """(term, worth): from 0 for what any ad may say to 1 for what only the ads of one product do."""
    evidence: sparse.csr_array
    """Terms × products."""
    ad_centres: np.ndarray
    """Scaled by κ."""
    page_centres: np.ndarray
    """The embedding of the pages where each product fits, less what they all share."""
    stop_words: frozenset[str]

    def cut(self, texts: pl.Series) -> Texts:
        return cut(texts, self.stop_words)

    def worth_of_stems(self, stems: pl.Series) -> np.ndarray:
        return np.where(stems.str.contains(r"^\d+$"), _NUMBER_WORTH, self._worth(stems).fill_null(UNKNOWN_WORTH))

    def embedded(self, texts: Texts) -> np.ndarray:
        """WordLlama's embedding, with little weight on the words that any ad may use."""
        stems = stems_of(texts.words, ENGLISH)
        worth = self._worth("=" + texts.words).fill_null(self._worth(stems)).fill_null(UNKNOWN_WORTH).to_numpy()
        return unit(texts.bags.sign() @ (worth[:, None] ** 2 * word_vectors(texts.words)))

    def read(self, ads: pl.Series, names: pl.Series) -> tuple[np.ndarray, np.ndarray]:
        """The scores, as ads × products in nats, and the embeddings, which made-up `names` would only blur."""
        texts = self.cut(ads)
        found = pl.concat([terms_in(texts), terms_in(self.cut(names))]).unique().join(self._places, on="term")
        held = sparse.csr_array((np.ones(len(found)), (found["row"], found["place"])), (len(texts), len(self.terms)))
        telling = held @ (self.terms["worth"].to_numpy() ** 2)
        trust = np.sqrt(_TERMS_FOR_FULL_TRUST / np.maximum(telling / 2, _TERMS_FOR_FULL_TRUST))
        embedding = self.embedded(texts)
        by_meaning = sparse.csr_array(embedding) @ self.ad_centres.T  # sparse sums are the same in any batch
        return trust[:, None] * (held @ self.evidence).toarray() + by_meaning, embedding

    def place(self, name: str) -> int | None:
        return self.products["product"].str.to_lowercase().index_of(name.lower())

    def with_iab_name(self, name: str) -> list[int]:
        """The products that hold this name or id of IAB's taxonomy."""
        return self._by_iab_name.get(name.lower(), [])

    def _worth(self, terms: pl.Series) -> pl.Series:
        return terms.to_frame("term").join(self.terms, on="term", how="left", maintain_order="left")["worth"]

    @cached_property
    def _places(self) -> pl.DataFrame:
        return self.terms.select("term").with_row_index("place")

    @cached_property
    def _by_iab_name(self) -> dict[str, list[int]]:
        names = self.products.select(name=pl.concat_list("iab_ids", "iab_names")).with_row_index().explode("name")
        return dict(names.group_by(pl.col("name").str.to_lowercase()).agg("index").iter_rows())


def likeliest(scores: np.ndarray) -> sparse.csr_array:
    """The probabilities of each ad's likeliest products. What they lack of 1 is the chance of any other."""
    probabilities = softmax(scores, axis=1)
    return largest(probabilities * (probabilities > _NO_EVIDENCE), LIKELIEST_PRODUCTS)


def terms_in(texts: Texts) -> pl.DataFrame:
    """(row, term), each once: stems, pairs of adjacent stems, and words as spelt, which tell `=books` from `=book`."""
    places = texts.occurrences
    stems = stems_of(texts.words, ENGLISH).gather(places)
    words = pl.DataFrame({"row": texts.rows, "word": texts.words.gather(places), "stem": stems})
    words = words.with_columns(stop=texts.is_stop[places])
    row, stem, stop = pl.col("row"), pl.col("stem"), pl.col("stop")
    pairs = words.select(row, term=pl.when(row == row.shift(), ~(stop & stop.shift())).then(stem.shift() + " " + stem))
    words = words.filter(~stop)
    terms = [words.select(row, term=stem), words.select(row, term="=" + pl.col("word")), pairs.drop_nulls()]
    return pl.concat(terms).unique()


@cache
def product_model() -> ProductModel:
    described = json.loads((FOLDER / "products.json").read_bytes())
    with np.load(FOLDER / "centres.npz") as centres:
        ad_centres, page_centres = centres["ads"].astype(np.float32), centres["pages"].astype(np.float32)
    return ProductModel(
        pl.DataFrame(described["products"]),
        pl.read_parquet(FOLDER / "terms.parquet"),
        sparse.load_npz(FOLDER / "evidence.npz"),
        ad_centres,
        page_centres,
        frozenset(described["stop_words"]),
    )
