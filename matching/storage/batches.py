"""Joining small batches of rows, since much work costs as much for a few rows as for many."""

from collections.abc import Iterable, Iterator

import polars as pl


def joined_up_to(size: int, batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Each is just over `size` bytes, but for the last."""
    held, held_size = [], 0.0
    for batch in batches:
        held.append(batch)
        if (held_size := held_size + batch.estimated_size()) > size:
            yield pl.concat(held)
            held, held_size = [], 0
    if held:
        yield pl.concat(held)
