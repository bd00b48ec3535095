"""Pages and ads for the generated log. The texts are built-in keywords among filler: fit for timing only."""

from pathlib import Path

import numpy as np
import polars as pl
from generated_log import TOPICS, article

from matching.content.taxonomy import builtin_taxonomy

PAGE_WORDS, AD_WORDS, FILLER_WORDS = 300, 20, 60_000
# The likeliest filler is English, or brand safety would find the pages unread.
COMMONEST = """the of and to in is that for it with as was on be by at this have from or an they which you were all
    we when there can had not but what some so if will more about""".split()


def texts(categories: np.ndarray, words: int, topical: float, random: np.random.Generator) -> pl.Series:
    keywords = builtin_taxonomy().keywords
    filler = [
        "".join(letters) for letters in np.random.default_rng(0).choice(list("aeioubdklmnprt"), (FILLER_WORDS, 6))
    ]
    filler[: len(COMMONEST)] = COMMONEST
    vocabulary = pl.Series([*filler, *(own[place % len(own)] for own in keywords for place in range(20))])
    parts = []
    for block in np.array_split(categories, len(categories) // 10_000 + 1):
        shape = len(block), words
        own = FILLER_WORDS + 20 * block[:, None] + random.integers(20, size=shape)
        chosen = np.where(random.random(shape) < topical, own, (FILLER_WORDS ** random.random(shape)).astype(int) - 1)
        parts.append(vocabulary.gather(chosen.ravel()).reshape(shape).arr.join(" "))
    return pl.concat(parts)


def write_site(folder: Path, pages: int, ads: int, seed: int = 0) -> tuple[Path, Path]:
    """A page's topic follows its section, and the pages are those that a log with as many articles names."""
    random, taxonomy = np.random.default_rng(seed), builtin_taxonomy()
    harmless = np.flatnonzero(~np.array(taxonomy.sensitive))
    per_section = len(harmless) // len(TOPICS)
    topics = harmless[np.arange(pages) % len(TOPICS) * per_section + random.integers(per_section, size=pages)]
    pl.select(
        url="https://www.example.com" + article(pl.int_range(len(TOPICS), pages + len(TOPICS))),
        title=texts(topics, 7, 0.4, random),
        text=texts(topics, PAGE_WORDS, 0.15, random),
    ).write_ndjson(folder / "pages.jsonl")
    sold = random.choice(harmless, ads)
    pl.select(
        ad_id=pl.format("ad-{}", pl.int_range(ads)),
        title=texts(sold, 5, 0.5, random),
        description=texts(sold, AD_WORDS, 0.3, random),
        bid=random.uniform(0.1, 3, ads).round(2),
        advertiser=pl.format("brand-{}", pl.Series(random.zipf(1.3, ads) % ads)),
        exclusive_group=pl.when(pl.int_range(ads) % 5 == 0).then(pl.format("rivals-{}", pl.Series(sold))),
        negative_keywords=pl.when(pl.int_range(ads) % 7 == 0).then(texts(random.choice(harmless, ads), 1, 1, random)),
    ).write_csv(folder / "ads.csv")
    return folder / "pages.jsonl", folder / "ads.csv"
