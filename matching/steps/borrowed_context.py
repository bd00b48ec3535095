"""A page with little text borrows context: the opening words of the pages that its readers saw just before or after.

Nothing is borrowed from a sensitive or excluded page, by one, or by a page that is often read with such pages. Nor,
unless the user allows it, by a page with no text: brand safety has not read it, and grim news is read among the rest.
"""

import numpy as np
import polars as pl
from scipy import sparse

from matching.content.languages import stop_words_of
from matching.content.model import ContentModel
from matching.content.pages import ClassifiedPages, classify_pages, in_sample_order, is_public, top_categories
from matching.content.taxonomy import SEPARATOR
from matching.content.vectors import stacked
from matching.content.words import cut
from matching.ranking.exclusions import PageRules
from matching.ranking.settings import RankingSettings
from matching.segments.settings import MIN_PAIR_USERS

SHORT_SAMPLE = 2_000
_SHORT, _OPENING = 200, 600  # characters
_COMMON_SHARE, _COMMON_PAGES = 0.05, 3  # a word on this many of the short pages, such as "article", tells nothing
_FEW_WORDS = 2
_SURE = 0.6  # the probability of one top-level category
_NEIGHBOURS, _LENDERS, _WORDS_LENT = 50, 8, 30
_AGREED = 0.4  # of the reading beside a page must be on one subject; that beside a home page is not
_TAINTED = 0.25
_WORDING = pl.concat_str("title", "text", separator=" ").str.strip_chars().alias("wording")
_WEIGHT = pl.col("weight")


def standing(model: ContentModel, pages: ClassifiedPages, settings: RankingSettings) -> pl.DataFrame:
    """The public pages' frame with `sensitive`, `enough_text`, a top-level `subject` and whether it is `sure`.

    Of each text only the opening is kept.
    """
    pages = pages.where(is_public(settings.min_users))
    tops, of_category = np.unique([path.partition(SEPARATOR)[0] for path in model.taxonomy.paths], return_inverse=True)
    by_subject = (pages.descriptions.probabilities @ sparse.eye_array(len(tops), format="csr")[of_category]).toarray()
    return pages.frame.drop("categories", "sizes", "likely").with_columns(
        top_categories(model, pages)["sensitive"],
        text=pl.col("text").str.head(_OPENING),
        enough_text=pages.descriptions.enough_text,
        subject=pl.Series(tops).gather(by_subject.argmax(axis=1)),
        sure=by_subject.max(axis=1) >= _SURE,
    )


def short_sample(pages: pl.DataFrame, settings: RankingSettings, seed: int) -> pl.DataFrame:
    """(draw, wording) of one shard's part in a sample of the short pages."""
    return in_sample_order(_short(pages), None, settings.min_users, seed).head(SHORT_SAMPLE).select("draw", _WORDING)


def borrowers_among(pages: pl.DataFrame, sample: pl.DataFrame, language: str, settings: RankingSettings) -> pl.Series:
    """The pages of `standing` that have no telling word, or a word or two that leave their subject in doubt."""
    stop_words = stop_words_of(language)
    usual = cut(sample.sort("draw").head(SHORT_SAMPLE)["wording"], stop_words)
    holders = np.bincount(usual.bags.indices, minlength=len(usual.words))
    common = usual.words.filter(holders >= max(_COMMON_SHARE * len(usual), _COMMON_PAGES))
    is_vetted = pl.col("has_text") | ("unread" in settings.allow)
    pages = _short(pages).filter(is_vetted, ~pl.col("sensitive"), pl.col("users") >= MIN_PAIR_USERS)
    telling = pl.Series(np.diff(cut(pages.select(_WORDING).to_series(), stop_words | set(common)).bags.indptr))
    return pages.filter(~pages["enough_text"] | (telling == 0) | ((telling <= _FEW_WORDS) & ~pages["sure"]))["page"]


def count_neighbours(views: pl.DataFrame, borrowers: pl.Series) -> pl.DataFrame:
    """(borrower, page, readers): how many users saw the two in a row. Each user's views are together, in order."""
    borrows = pl.col("page").is_in(borrowers.implode())
    views = views.select("user", "page", borrows=borrows)
    pairs = pl.concat(
        views.select("user", "borrows", borrower="page", page=pl.col("page").shift(step)).filter(
            "borrows", views["user"] == views["user"].shift(step), ~views["borrows"].shift(step)
        )
        for step in (-1, 1)
    )
    return pairs.group_by("borrower", "page").agg(readers=pl.col("user").n_unique().cast(pl.Int64))


def lend(pages: pl.DataFrame, neighbours: pl.DataFrame, rules: PageRules) -> pl.DataFrame:
    """From one shard of `standing`: (borrower, page, readers, weight, tainted, subject, words)."""
    pages = pages.join(neighbours, on="page", how="semi")
    reason = rules.standing(pages)["reason"]
    lenders = pages.with_columns(tainted=pages["sensitive"] | reason.is_not_null()).filter(
        pl.col("enough_text") | pl.col("tainted")
    )
    opening = _WORDING.str.extract(rf"^((?:\S+\s*){{0,{_WORDS_LENT}}})").str.strip_chars()
    lenders = lenders.select("page", "users", "tainted", "subject", words=pl.when(~pl.col("tainted")).then(opening))
    pairs = neighbours.group_by("borrower", "page").sum().join(lenders, on="page")
    # Everybody passes the home page, so a neighbour counts by the share of its readers who came this way.
    return _closest(pairs.with_columns(weight=pl.col("readers") ** 2 * 1_000_000 // pl.col("users")).drop("users"))


def contexts(lent: pl.DataFrame) -> pl.DataFrame:
    """(page, context, context_pages) for the borrowers whose neighbours agree on a subject."""
    lent = _closest(lent).with_columns(total=_WEIGHT.sum().over("borrower"))
    clean = lent.filter(
        ~pl.col("tainted"), (_WEIGHT * pl.col("tainted")).sum().over("borrower") < _TAINTED * pl.col("total")
    )
    subjects = clean.group_by("borrower", "subject").agg(
        pl.col("readers").sum(),
        share=_WEIGHT.sum() / pl.col("total").first(),
        context=pl.col("words").head(_LENDERS).str.join(". "),
        context_pages=pl.col("page").head(_LENDERS),
    )
    agreed = subjects.filter(pl.col("share") >= _AGREED, pl.col("readers") >= MIN_PAIR_USERS)
    best = agreed.sort(-pl.col("share"), "subject").unique("borrower", keep="first")
    return best.select(pl.col("borrower").alias("page"), "context", "context_pages")


def with_context(model: ContentModel, pages: ClassifiedPages, found: pl.DataFrame) -> ClassifiedPages:
    """The pages, classified anew where `contexts` found one that does not make them look sensitive."""
    listed = pages.frame.drop("category", "likely", "context", "context_pages").with_row_index("place")
    borrowers = listed.join(found, on="page", maintain_order="left")
    if borrowers.is_empty():
        return pages
    anew = classify_pages(model, borrowers.drop("place"))
    kept = np.flatnonzero(~top_categories(model, anew)["sensitive"])
    order = np.arange(len(pages))
    order[borrowers["place"].to_numpy()[kept]] = len(pages) + kept
    frame = pl.concat([pages.frame, anew.frame.select(pages.frame.columns)])
    return ClassifiedPages(frame, stacked([pages.descriptions, anew.descriptions]))[order]


def _short(pages: pl.DataFrame) -> pl.DataFrame:
    return pages.filter(pl.col("title").str.len_chars() + pl.col("text").str.len_chars() <= _SHORT)


def _closest(pairs: pl.DataFrame) -> pl.DataFrame:
    return pairs.sort(-_WEIGHT, "page").filter(pl.int_range(pl.len()).over("borrower") < _NEIGHBOURS)
