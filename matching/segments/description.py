"""What is published about each segment. Shards are cut down to small digests, which one step then adds up."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from matching.segments.labels import EXCESS, contrasted, label_segments
from matching.segments.settings import MIN_PAIR_USERS
from matching.sessions.tables import DAYPARTS

_TOP_PAGES = 10
_TOP_CATEGORIES = 5
_WHOLE = 1_000_000
"""Fractions travel as whole numbers, so that they add up the same in any order."""


class PageDigest(NamedTuple):
    top_pages: pl.DataFrame
    interests: pl.DataFrame
    audiences: pl.DataFrame


def digest_users(user_pages: pl.DataFrame, placed: pl.DataFrame) -> pl.DataFrame:
    """For one shard of users: each segment's users, and its views in each day part."""
    counted = user_pages.drop_nulls("page").join(placed.select("user", "segment"), on="user")
    by_daypart = counted.group_by("segment").agg(pl.col(DAYPARTS).cast(pl.Int64).sum())
    sizes = placed.group_by("segment").agg(users=pl.len().cast(pl.Int64))
    return sizes.join(by_daypart, on="segment", how="left").fill_null(0)


def segment_sizes(user_digests: Sequence[pl.DataFrame]) -> dict[int, int]:
    return dict(_added(user_digests, "segment").select("segment", "users").iter_rows())


def published_pairs(pairs: pl.DataFrame) -> pl.DataFrame:
    """The segment_pages table."""
    shared = pairs.filter(pl.col("users") >= MIN_PAIR_USERS)
    return shared.select("segment", "page", "views", "users").sort("segment", "page")


def digest_pages(
    pairs: pl.DataFrame, pages: pl.DataFrame, categories: pl.DataFrame, sizes: dict[int, int]
) -> PageDigest:
    """For one shard of pages, from all their pairs, their segments and their categories."""
    typical = contrasted(pairs, "page", "users", sizes).filter(pl.col("users") >= MIN_PAIR_USERS)
    # A page that nearly everybody reads is typical of nobody, even of those who read it a little more.
    score = EXCESS * EXCESS / pl.col("inside")
    top_pages = _leading(typical.filter(EXCESS > 0).select("segment", "page", score=score), "page", _TOP_PAGES)
    interests = (
        pairs.join(categories.select("page", "category"), on="page", how="left")
        .group_by("segment", "category")
        .agg(
            pl.col("views").sum(),
            reads=pl.col("users").sum(),
            shared_pages=(pl.col("users") >= MIN_PAIR_USERS).sum().cast(pl.Int64),
        )
    )
    audiences = (
        pairs.join(pages.select("page", page_segment="segment", all_users="users"), on="page")
        .group_by("page_segment", "segment")
        .agg(weight=(_WHOLE * pl.col("users") / pl.col("all_users").sqrt()).cast(pl.Int64).sum())
    )
    return PageDigest(top_pages, interests, audiences)


def describe_segments(
    user_digests: Sequence[pl.DataFrame], page_digests: Sequence[PageDigest]
) -> dict[str, pl.DataFrame]:
    """The tables segments, segment_categories and segment_priors."""
    segments = _added(user_digests, "segment")
    top_pages = _leading(pl.concat(digest.top_pages for digest in page_digests), "page", _TOP_PAGES)
    interests = _added([digest.interests for digest in page_digests], "segment", "category")
    audiences = _added([digest.audiences for digest in page_digests], "page_segment", "segment")

    reads = dict.fromkeys(segments["segment"], 0)
    reads |= dict(interests.group_by("segment").agg(pl.col("reads").sum()).iter_rows())
    interests = interests.drop_nulls("category")
    categories = (
        contrasted(interests, "category", "reads", reads)
        .with_columns(site=pl.col("reads").sum().over("category") / sum(reads.values()))
        .filter(pl.col("shared_pages") > 0)
    )
    top_categories = _leading(categories.filter(EXCESS > 0).with_columns(score=EXCESS), "category", _TOP_CATEGORIES)
    pages_of, categories_of = _lists(top_pages, "page"), _lists(top_categories, "category")
    labels = label_segments(categories.select("segment", "category", "reads"), reads, pages_of)

    ids, views = segments["segment"].to_list(), pl.sum_horizontal(DAYPARTS)
    return {
        "segments": segments.select(
            "segment",
            pl.Series("label", [labels[id] for id in ids], pl.String),
            "users",
            views.alias("views"),
            pl.Series("top_pages", [pages_of.get(id, []) for id in ids], pl.List(pl.String)),
            pl.Series("top_categories", [categories_of.get(id, []) for id in ids], pl.List(pl.String)),
            *(pl.col(name) / views.clip(lower_bound=1) for name in DAYPARTS),
        ),
        "segment_categories": categories.select(
            "segment", "category", "views", share="inside", lift=pl.col("inside") / pl.col("site")
        ).sort("segment", "share", "category", descending=[False, True, False]),
        "segment_priors": audiences.select(
            "page_segment", "segment", probability=pl.col("weight") / pl.col("weight").sum().over("page_segment")
        ),
    }


def _added(frames: Sequence[pl.DataFrame], *keys: str) -> pl.DataFrame:
    return pl.concat(frames).group_by(keys).sum().sort(keys)


def _leading(scored: pl.DataFrame, item: str, count: int) -> pl.DataFrame:
    ranked = scored.sort("score", item, descending=[True, False])
    return ranked.filter(pl.int_range(pl.len()).over("segment") < count)


def _lists(ranked: pl.DataFrame, item: str) -> dict[int, list[str]]:
    return dict(ranked.group_by("segment").agg(item).iter_rows())
