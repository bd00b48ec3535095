"""A segment's label may be made from a page's address, which not every reader may see."""

import polars as pl


def labels_hiding(segments: pl.DataFrame, pages: pl.Series) -> pl.DataFrame:
    """The `segments` table, with a plain label in place of each that names one of these pages."""
    typical = segments.select("segment", "label", page="top_pages").explode("page")
    revealing = typical.filter(
        pl.col("page").is_in(pages.implode()), pl.col("label").str.contains(pl.col("page"), literal=True)
    )
    reveals = pl.col("segment").is_in(revealing["segment"].implode())
    return segments.with_columns(label=pl.when(reveals).then(pl.format("Segment {}", "segment")).otherwise("label"))
