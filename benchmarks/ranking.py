"""Describing and ranking a large generated site: time, memory, and the simple ways to get the same top k.

    python benchmarks/ranking.py DATA [--pages 100000] [--ads 50000] [--compare 10000]

Each page is made of passages of three real posts in DATA/matching, and each ad of the halves of two real ads.
sparse_dot_topn is timed if it is installed. It can only add products, so it races on the paper's formula.
"""

import argparse
import importlib.util
import os
import resource
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse
from threadpoolctl import threadpool_limits

from matching.content.model import FIT_PAGES, fit_content
from matching.content.settings import ContentSettings
from matching.content.vectors import Descriptions
from matching.ranking.relevance import evidence, weights_for
from matching.ranking.settings import RelevanceSettings
from matching.ranking.top_k import best_ads
from matching.sources.ads import read_ads
from matching.storage.files import LOCAL

COUNT = 20
CORES = os.cpu_count()


def spliced(texts: pl.Series, count: int, parts: int, random: np.random.Generator) -> pl.Series:
    words = pl.first().str.split(" ")
    length = words.list.len() // parts
    passages = pl.concat(
        texts.to_frame().select(words.list.slice(part * length, length).list.join(" ")) for part in range(parts)
    ).to_series()
    chosen = {str(part): passages.gather(random.integers(len(passages), size=count)) for part in range(parts)}
    return pl.DataFrame(chosen).select(pl.concat_str(pl.all(), separator=" ")).to_series()


def generated(data: Path, pages: int, ads: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    random = np.random.default_rng(0)
    posts, slogans = pl.read_ndjson(data / "matching/pages.jsonl"), read_ads(LOCAL, str(data / "matching/ads.csv"))
    key = pl.int_range(pl.len()).cast(pl.String)
    site = spliced(posts["text"], pages, 3, random).to_frame("text")
    catalogue = slogans.sample(ads, with_replacement=True, seed=0)
    return (
        site.with_columns(page=key, title=pl.lit(""), categories=pl.lit([], pl.List(pl.String))),
        catalogue.with_columns(ad_id=key, description=spliced(slogans["description"].drop_nulls(), ads, 2, random)),
    )


def with_numpy(pages: Descriptions, ads: Descriptions, settings: RelevanceSettings) -> np.ndarray:
    """Dense blocks and argpartition, in float32, on every core."""
    by_word, by_class, by_suit = ads.words.T.tocsr(), ads.classes.T.tocsr(), ads.suits.T.tocsr()

    def block(start: int) -> np.ndarray:
        part = pages[start : start + 128]
        meaning = part.meaning @ ads.meaning.T if settings.scoring == "default" else np.float32(0)
        bow, classes = (part.words @ by_word).toarray(), (part.classes @ by_class).toarray()
        scores = evidence(bow, classes, meaning, (part.suits @ by_suit).toarray(), weights_for(ads, settings))
        return np.argpartition(scores, -COUNT, axis=1)[:, -COUNT:].copy()

    with threadpool_limits(1, "blas"), ThreadPoolExecutor(CORES) as threads:
        return np.vstack(list(threads.map(block, range(0, len(pages), 128))))


def with_sparse_dot_topn(pages: Descriptions, ads: Descriptions, settings: RelevanceSettings) -> np.ndarray:
    from sparse_dot_topn import sp_matmul_topn

    left = sparse.csr_matrix(sparse.hstack([settings.alpha * pages.words, settings.beta * pages.classes]))
    right = sparse.csr_matrix(sparse.hstack([ads.words, ads.classes]).T)
    return np.array(sp_matmul_topn(left, right, COUNT, n_threads=CORES).tolil().rows)


def timed(work: Callable, *args: object, **options: object) -> tuple:
    start = time.perf_counter()
    return work(*args, **options), time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--pages", type=int, default=100_000)
    parser.add_argument("--ads", type=int, default=50_000)
    parser.add_argument("--compare", type=int, default=10_000, help="the pages on which the peers race")
    args = parser.parse_args()

    site, catalogue = generated(args.data, args.pages, args.ads)
    options = {"taxonomy": None, "labels": None, "settings": ContentSettings(), "seed": 0, "keep_builtin": True}
    model, fitting = timed(fit_content, site.head(FIT_PAGES), catalogue, **options)
    ads, for_ads = timed(model.describe_ads, catalogue)
    pages, for_pages = timed(model.describe_pages, site)
    print(f"fit {fitting:.1f} s; describe {len(ads):,} ads {for_ads:.1f} s, {len(pages):,} pages {for_pages:.1f} s")
    _, ranking = timed(best_ads, pages, ads, COUNT, RelevanceSettings(min_relevance=0))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"rank, top {COUNT}, with compiling: {ranking:.1f} s; peak memory of it all {peak:.2f} GB")

    pages = pages[: args.compare]
    races = [("default", with_numpy), ("paper", with_numpy)]
    if importlib.util.find_spec("sparse_dot_topn"):
        races.append(("paper", with_sparse_dot_topn))
    for scoring, peer in races:
        settings = RelevanceSettings(scoring, min_relevance=0)
        ours, our_time = timed(best_ads, pages, ads, COUNT, settings)
        theirs, their_time = timed(peer, pages, ads, settings)
        found = set(ours.select("page_row", "ad_row").iter_rows())
        recall = np.mean([(row, ad) in found for row, best in enumerate(theirs) for ad in best])
        print(
            f"{scoring}, {len(pages):,} pages: admatch {our_time:.2f} s, {peer.__name__} {their_time:.2f} s, "
            f"{their_time / our_time:.1f} times; recall {recall:.4f}"
        )


if __name__ == "__main__":
    main()
