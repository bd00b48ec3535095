"""From page views to segments of users and of pages."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import polars as pl
from apache_beam.pvalue import AsList, AsSingleton

from beam_jobs.job import Job
from beam_jobs.transforms.shuffle import Exchange, Gather, Shard, as_shard, shard_count
from beam_jobs.transforms.steps import BackgroundStep, Step
from matching.kernels.hashing import hash_text
from matching.segments.continuity import Lineage, read_lineage
from matching.segments.description import (
    PageDigest,
    describe_segments,
    digest_pages,
    digest_users,
    published_pairs,
    segment_sizes,
)
from matching.segments.matrix import count_readers, count_user_pages, sample_readers, users_of
from matching.segments.model import SegmentModel, count_pairs, fit_segments
from matching.segments.settings import SegmentSettings
from matching.storage.counts import Counts

CELLS_PER_PAGE_SHARD = 4_000_000
_BY_PAGE = {"page": pl.String, "category": pl.String, "segment": pl.Int32} | dict.fromkeys(
    ["views", "users", "votes"], pl.Int64
)
"""Pages' categories and their counts by segment share one shuffle. Each leaves the other's columns null."""


class Segments(NamedTuple):
    step_counts: list[beam.PCollection]
    segment_pages: beam.PCollection
    """The finished table's frames, split by page."""
    user_pages: beam.PCollection
    """`Shard`s of (user_id, page, segment), if they were asked for."""
    table: beam.PCollection
    """One element: the `segments` table."""
    changes: beam.PCollection
    """One element: the ids that carried on, appeared and ended, as in `run.json`."""


class FindSegments(beam.PTransform):
    """{"user_views": `Shard`s by user, "categories": `Shard`s of (page, category, sensitive)} → the segment tables.

    The inputs are only read, so other transforms may read them too, but none may consume them.
    """

    def __init__(self, job: Job, settings: SegmentSettings, with_user_pages: bool | AsList = False) -> None:
        super().__init__()
        self._job, self._settings, self._with_user_pages = job, settings, with_user_pages
        self._lineage = read_lineage(job.pending, settings.previous)

    def expand(self, inputs: dict[str, beam.PCollection]) -> Segments:
        job, settings, views, categories = self._job, self._settings, inputs["user_views"], inputs["categories"]
        withheld = AsList((categories | Step("Finding sensitive pages", job, _sensitive, settings)).main)
        counted = views | Step("Counting users' pages", job, _count, job, withheld, outputs=["matrix"])
        matrix, sizes = counted.matrix | "Matrix" >> Gather(), AsList(counted.main)
        sampled = matrix | Step("Sampling users", job, _sample, job, sizes, outputs=["sample"])
        fit = BackgroundStep("Finding segments", job, _fit, job, settings, self._lineage, sizes)
        fitted = sampled.sample | Gather() | fit
        model = AsSingleton(fitted.main)

        arguments: tuple = job, model, sizes, self._with_user_pages
        placed = matrix | Step("Placing users", job, _place_users, *arguments, outputs=["by_page", "user_pages"])
        user_digests = AsList(placed.main)
        sorted_categories = categories | Step(
            "Sorting categories", job, _sort_categories, job, sizes, outputs=["by_page"]
        )
        by_page = (placed.by_page, sorted_categories.by_page) | beam.Flatten() | "By page" >> Gather()
        pages = by_page | Step("Placing pages", job, _place_pages, job, model, user_digests, outputs=["segment_pages"])
        arguments = job, self._lineage, user_digests, AsList(pages.main)
        described = fitted.main | Step("Describing segments", job, _describe, *arguments, outputs=["changes"])
        steps = counted, fitted, placed, pages, described
        return Segments(
            [step.step_counts for step in steps],
            pages.segment_pages,
            placed.user_pages,
            described.main,
            described.changes,
        )


class _Size(NamedTuple):
    """Of one shard of the matrix."""

    users: int
    readers: int
    cells: int


def _sensitive(categories: Shard, settings: SegmentSettings) -> Iterator[pl.DataFrame]:
    """A page that was set aside may be sensitive too."""
    if not settings.use_sensitive_pages:
        yield categories.read().filter(pl.col("sensitive").fill_null(True)).select("page", "sensitive")


def _count(views: Shard, job: Job, withheld: list[pl.DataFrame]) -> Iterator[Any]:
    read, pages = (
        views.read(),
        pl.concat([pl.DataFrame(schema={"page": pl.String, "sensitive": pl.Boolean}), *withheld]),
    )
    if pages.height > read.height:  # millions may have been set aside
        pages = pages.filter(pl.col("page").is_in(read["page"].implode()))
    user_pages = count_user_pages(read, pages["page"])
    table = user_pages.select("user_id", "page", "views")
    yield job.pending.write_table("user_pages", views.number, table)
    is_sensitive = read["page"].cast(pl.String).is_in(pages.filter("sensitive")["page"].implode())
    yield Counts(Counter(sensitive_views=int(is_sensitive.sum())))
    yield Exchange(job, "matrix", 1).send_to(views.number, user_pages)
    yield _Size(users_of(user_pages).height, count_readers(user_pages), user_pages.height)


def _sample(matrix: Shard, job: Job, sizes: list[_Size]) -> Iterator[Any]:
    sample = sample_readers(matrix.read(), sum(size.readers for size in sizes), job.seed)
    yield Exchange(job, "sample", 1).send_to(0, sample)


def _fit(sample: Shard, job: Job, settings: SegmentSettings, lineage: Lineage, sizes: list[_Size]) -> Iterator[Any]:
    users = sum(size.users for size in sizes)
    model, note = fit_segments(sample.consume(), users, settings.segments, lineage, job.seed)
    if not model.ids:
        lineage.hand_on(job.pending)
    findings = {"segments": lineage.changes(model.ids)}
    yield Counts(Counter(segments=len(model.ids)), notes={note} if note else set(), findings=findings)
    yield model


def _place_users(matrix: Shard, job: Job, model: SegmentModel, sizes: list[_Size], hands_on: bool) -> Iterator[Any]:
    user_pages = matrix.consume()
    placed = model.place_users(user_pages)
    if hands_on:
        known = user_pages.select("user_id", "page").join(placed.drop("user"), on="user_id", how="left")
        yield beam.pvalue.TaggedOutput("user_pages", as_shard(job, matrix.number, known))
    yield job.pending.write_table("user_segments", matrix.number, placed.drop("user").sort("user_id"))
    yield from _send_by_page(count_pairs(user_pages, placed), job, sizes)
    yield digest_users(user_pages, placed)


def _sort_categories(categories: Shard, job: Job, sizes: list[_Size]) -> Iterator[Any]:
    yield from _send_by_page(categories.read().select("page", "category").drop_nulls(), job, sizes)


def _place_pages(shard: Shard, job: Job, model: SegmentModel, user_digests: list[pl.DataFrame]) -> Iterator[Any]:
    rows = shard.consume()
    pairs = rows.drop_nulls("segment").drop("category").group_by("segment", "page").sum()
    pages, published = model.place_pages(pairs), published_pairs(pairs)
    yield job.pending.write_table("page_segments", shard.number, pages.select("page", "segment", "users"))
    yield job.pending.write_table("segment_pages", shard.number, published)
    yield beam.pvalue.TaggedOutput("segment_pages", published)
    yield digest_pages(pairs, pages, rows.drop_nulls("category"), segment_sizes(user_digests))


def _describe(
    model: SegmentModel, job: Job, lineage: Lineage, user_digests: list[pl.DataFrame], page_digests: list[PageDigest]
) -> Iterator[Any]:
    tables = describe_segments(user_digests, page_digests)
    yield tables["segments"]
    yield beam.pvalue.TaggedOutput("changes", lineage.changes(model.ids))
    yield from (job.pending.write_table(name, 0, table) for name, table in tables.items())


def _send_by_page(frame: pl.DataFrame, job: Job, sizes: list[_Size]) -> Iterator[Any]:
    rows = pl.concat([pl.DataFrame(schema=_BY_PAGE), frame], how="diagonal_relaxed")
    shards = shard_count(sum(size.cells for size in sizes), CELLS_PER_PAGE_SHARD)
    return Exchange(job, "by_page", shards).send(rows, hash_text(rows["page"]))
