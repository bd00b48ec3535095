"""Fits matching/content/data/products from the texts beside this script, all of which a language model wrote.

    python training/fit_products.py

A product in products/*.txt is a block of lines:

    # its name | its ids in IAB's Ad Product Taxonomy 2.0, the closest first
    sells: what its ads call it, the commonest first
    also:  further goods, and what its ads say of them
    suits: ids of the content categories where it fits well / fairly / just; each holds for those below it too
    pages: words of the pages where it fits
    ad:    a title | a description, or a description alone
    page:  the opening of a page where it fits

ad_product_taxonomy.tsv holds the ids and names of that taxonomy (IAB Tech Lab, CC BY 3.0). The weights of the kinds of
evidence are fitted on held-out ads, with half of the vocabulary hidden too: real ads use words that nobody listed.
"""

import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax

from matching.content.languages import ENGLISH, stop_words_of
from matching.content.products import FOLDER, ProductModel, terms_in
from matching.content.vectors import unit
from matching.content.words import cut

HERE = Path(__file__).parent
DEGREES = 1.0, 0.6, 0.25
FOLDS = 3
Product = dict[str, list[str]]


def read_products() -> list[Product]:
    products = []
    for path in sorted((HERE / "products").glob("*.txt")):
        for block in path.read_text().strip().split("\n\n"):
            head, *lines = block.splitlines()
            name, ids = head.removeprefix("# ").split(" | ")
            product: Product = defaultdict(list, name=[name], ids=ids.split())
            for key, _, value in (line.partition(": ") for line in lines):
                product[key] += value.split(", ") if key in ("sells", "also") else [value]
            products.append(product)
    return products


def read_wording() -> dict[str, list[str]]:
    lines = (line.partition(": ") for line in (HERE / "ad_wording.txt").read_text().splitlines()[1:])
    return {kind: phrases.split(" | ") for kind, _, phrases in lines}


def described(products: list[Product]) -> pl.DataFrame:
    names = dict(pl.read_csv(HERE / "ad_product_taxonomy.tsv", separator="\t", infer_schema=False).iter_rows())
    if missing := set(names) - {id for product in products for id in product["ids"]}:
        raise SystemExit(f"No product has these ids: {sorted(missing)}")
    rows = []
    for product in products:
        tiers = zip(product["suits"][0].split("/"), DEGREES, strict=True)
        suits = {id: degree for ids, degree in tiers for id in ids.split()}
        iab = {"iab_ids": product["ids"], "iab_names": [names[id] for id in product["ids"]]}
        rows.append({"product": product["name"][0], **iab, "suits": list(suits), "degrees": list(suits.values())})
    return pl.DataFrame(rows)


def examples(products: list[Product]) -> pl.DataFrame:
    """(product, text, weight, in_phrase): `in_phrase` is the share of the weight that a text's single words get."""
    rows = []
    for place, product in enumerate(products):
        phrases = [(text, 1 + 4 / (2 + rank)) for rank, text in enumerate(product["sells"])]
        phrases += [(text, 0.8) for text in product["also"] + product["name"]]
        rows += [(place, text, weight, 0.4 if " " in text else 1.0) for text, weight in phrases]
        rows += [(place, ad.rpartition(" | ")[2], 0.3, 1.0) for ad in product["ad"]]
        rows += [(place, word, 0.2, 1.0) for words in product["pages"] for word in words.split()]
    return pl.DataFrame(rows, ["product", "text", "weight", "in_phrase"], orient="row")


def fit(products: list[Product], wording: dict[str, list[str]]) -> tuple[ProductModel, list[np.ndarray]]:
    """The model with all weights at 1, and which of its terms are stems, spellings and pairs."""
    taught = examples(products)
    stop_words = stop_words_of(ENGLISH) - {text.lower() for text in taught["text"]} - {"computer", "home"}
    texts = cut(taught["text"], stop_words)
    is_pair, is_spelling = pl.col("term").str.contains(" "), pl.col("term").str.starts_with("=")
    counts = terms_in(texts).join(taught.with_row_index("row"), on="row").sort("row", "term")
    counts = counts.with_columns(pl.col("weight") * pl.when(is_pair).then(1).otherwise("in_phrase"))
    counts = counts.group_by("term", "product", maintain_order=True).agg(count=pl.col("weight").sum())
    slogans = wording["slogans"] + [
        ad.partition(" | ")[0] for product in products for ad in product["ad"] if " | " in ad
    ]
    offers = wording["offers"] + wording["small print"] + wording["claims"]
    weight = pl.when(pl.col("row") < len(offers)).then(2.0).otherwise(0.5)
    anywhere = terms_in(cut(pl.Series(offers + slogans), stop_words)).group_by("term").agg(anywhere=weight.sum())
    terms = counts.group_by("term").agg(top=pl.col("count").max(), total=pl.col("count").sum())
    terms = terms.join(anywhere, on="term", how="full", coalesce=True).fill_null(0).sort("term").with_row_index("place")
    top, total, in_any = pl.col("top"), pl.col("total"), pl.col("anywhere")
    terms = terms.with_columns(worth=((top + 0.5) / (top + 0.5 + 0.6 * in_any + 0.1 * (total - top))).round(3))
    # A term is evidence as far as its product's ads use it more than the ads of any product do.
    cells = counts.join(terms, on="term").with_columns(
        lift=(pl.col("count") / (0.25 + 0.5 * in_any + 0.05 * total)).log1p()
    )
    evidence = sparse.csr_array((cells["lift"], (cells["place"], cells["product"])), (len(terms), len(products)))

    nothing = np.zeros((len(products), 0))
    model = ProductModel(described(products), terms["term", "worth"], evidence, nothing, nothing, stop_words)
    members = sparse.csr_array((taught["weight"], (taught["product"].to_numpy(), np.arange(len(taught)))))
    ads = unit(members @ model.embedded(texts))
    pages = pl.Series([" ".join(product["pages"] + product["page"]) for product in products])
    pages = model.embedded(model.cut(pages))
    model = replace(model, ad_centres=unit(ads - ads.mean(axis=0)), page_centres=unit(pages - pages.mean(axis=0)))
    kinds = terms.select(stem=~is_pair & ~is_spelling, spelling=is_spelling, pair=is_pair)
    return model, [kind.to_numpy() for kind in kinds]


def weighted(model: ProductModel, kinds: list[np.ndarray], weights: np.ndarray) -> ProductModel:
    evidence = sparse.diags_array(weights[:-1] @ np.array(kinds)) @ model.evidence
    return replace(model, evidence=evidence, ad_centres=10 * weights[-1] * model.ad_centres)


def held_out(products: list[Product], wording: dict[str, list[str]], fold: int, hidden: float) -> np.ndarray:
    """Each product's ad of this fold, with an offer and a claim added: ads × products × kinds of evidence."""
    random = np.random.default_rng(fold)
    extras = [random.choice(wording[kind][fold::FOLDS], len(products)) for kind in ("offers", "claims")]
    ads = pl.Series([". ".join([product["ad"][fold], *more]) for product, *more in zip(products, *extras, strict=True)])
    rest = [
        product
        | {"ad": product["ad"][:fold] + product["ad"][fold + 1 :]}
        | {key: [text for text in product[key] if random.random() >= hidden] for key in ("sells", "also")}
        for product in products
    ]
    model, kinds = fit(rest, wording)
    return np.stack(
        [weighted(model, kinds, one).read(ads, pl.Series([""] * len(ads)))[0] for one in np.eye(4)], axis=-1
    )


def save(model: ProductModel) -> None:
    FOLDER.mkdir(exist_ok=True)
    about = {"products": model.products.to_dicts(), "stop_words": sorted(model.stop_words)}
    (FOLDER / "products.json").write_text(json.dumps(about).replace('{"product"', '\n{"product"') + "\n")
    model.terms.write_parquet(FOLDER / "terms.parquet")
    sparse.save_npz(FOLDER / "evidence.npz", model.evidence.astype(np.float32))
    np.savez_compressed(
        FOLDER / "centres.npz", ads=model.ad_centres.astype("f2"), pages=model.page_centres.astype("f2")
    )


def main() -> None:
    products, wording = read_products(), read_wording()
    trials = {
        hidden: np.concatenate([held_out(products, wording, fold, hidden) for fold in range(FOLDS)])
        for hidden in (0, 0.5)
    }
    truth = np.tile(np.arange(len(products)), FOLDS)

    def loss(weights: np.ndarray) -> float:
        return -sum(log_softmax(trial @ weights, 1)[np.arange(len(truth)), truth].mean() for trial in trials.values())

    weights = minimize(loss, np.ones(4), bounds=[(0, None)] * 4).x.round(2)
    print(f"{len(products)} products; weights of stems, spellings, pairs and the embedding: {weights}")
    for hidden, trial in trials.items():
        right = (trial @ weights).argmax(axis=1) == truth
        print(f"held-out ads, {hidden:.0%} of the vocabulary hidden: {right.mean():.1%} of {len(truth)} right")
    save(weighted(*fit(products, wording), weights))


if __name__ == "__main__":
    main()
