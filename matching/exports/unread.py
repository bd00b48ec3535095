"""The files for pages that the run never saw, which may show only ads that accept `unread`.

The snippet must tell such a page from one that the run saw and the export may not name. So each of those leaves a
*mark*: so few bits of its hash that one address in 32 to 64 has a mark by chance. A list of guesses therefore gives
mostly false hits. The hash has no salt, since marks that changed with each export could be intersected.
"""

import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from matching.exports.public_data import PublicData
from matching.exports.tables import ExportTables
from matching.logs.page_rules import PRIVATE_PAGE
from matching.ranking.exclusions import UTILITY_PAGE
from matching.ranking.offers import IS_PACED
from matching.ranking.patterns import PagePatterns
from matching.ranking.targeting import IS_TARGETED, RUN_OF_SITE
from matching.safety.risks import UNREAD
from matching.steps.variants import any_spelling
from matching.urls import Sites, page_keys, with_hosts

MARKS_PER_FILE = 4_000
_SPARE_BITS = 5
_PIECE_BITS = 20  # more than a mark has, since a pattern that fits by chance takes a whole section


def unread_files(source: ExportTables, data: PublicData) -> list[dict[str, Any]]:
    """A page's mark is in the file of its hash's remainder. There are none if no ad could show on such a page."""
    rules = _rules(source)
    named = {ad_id for ids in (*rules["tiers"], *rules["segments"].values()) for ad_id in ids}
    if not named:
        return []
    rules["ads"] = {ad_id: data.ads[ad_id] for ad_id in sorted(named)}
    hashes = np.array([zlib.crc32(key.encode()) for key in _withheld(source, data)], np.int64)
    bits = min(max(len(hashes) - 1, 0).bit_length() + _SPARE_BITS, 32)
    marks, files = np.unique(hashes % 2**bits), 2 ** (len(hashes) // MARKS_PER_FILE).bit_length()
    steps = (np.diff(marks[marks % files == number], prepend=0).tolist() for number in range(files))
    return [rules | {"bits": bits, "steps": some} for some in steps]


def _withheld(source: ExportTables, data: PublicData) -> pl.Series:
    """The pages that the export does not name, and the unsafe ones, in the spelling that their variants share."""
    is_named = pl.col("page").is_in(pl.Series(list(data.pages), dtype=pl.String).implode())
    keys = source.standings.filter(~is_named | pl.col("reason").is_not_null())["page"]
    if (sites := Sites.of_settings(source.run.manifest["settings"])).kept:
        as_in_index = with_hosts(sites, sites)
        as_in_index.kept = {path: frozenset(names) for path, names in data.kept_parameters().items()}
        keys = page_keys(keys, as_in_index)
    return any_spelling(keys).unique()


def _rules(source: ExportTables) -> dict[str, Any]:
    """An ad that needs a page's words to be placed, or to be kept off it, is not among the `tiers`."""
    rules, excluded = source.rules, source.run.manifest["settings"].get("exclude", ())

    def is_limited_by(column: str) -> pl.Expr:
        return (pl.col(column).list.len() > 0) & ~pl.col(column).list.contains(RUN_OF_SITE)

    def hashed(entries: Iterable[str]) -> list:
        return _hashed(PagePatterns.of(entries, rules.sites))

    ads = source.run.frame("ads").sort("ad_id")
    ads = ads.filter(
        pl.col("accepts").list.contains(UNREAD) | (UNREAD in rules.settings.allow),
        pl.col("barred").is_null() & ~IS_PACED,
        ~is_limited_by("target_categories") & ~is_limited_by("target_keywords"),
        pl.col("negative_keywords").list.len() + pl.col("blocked_categories").list.len() == 0,
    )
    is_house = (pl.col("priority") == "house") | pl.col("ad_id").eq_missing(rules.settings.fallback_ad)
    tiers = [IS_TARGETED & (pl.col("priority") == kind) for kind in ("sponsorship", "standard")]
    tiers.append(is_house & ~pl.any_horizontal(tiers))
    anywhere = source.served_to_segments.filter(pl.col("page").is_null(), pl.col("ad_id").is_in(ads["ad_id"].implode()))
    placed = ads.filter(pl.any_horizontal(tiers) | pl.col("ad_id").is_in(anywhere["ad_id"].implode()))
    bans = rules.overrides.rows.filter(pl.col("value").is_in(placed["ad_id"].implode()), action="ban")
    in_address = (f"*{'*'.join(words.split())}*" for words in rules.settings.unsafe_words)
    return {
        "tiers": [ads.filter(tier)["ad_id"].to_list() for tier in tiers],
        "segments": dict(anywhere.group_by("segment", maintain_order=True).agg("ad_id").iter_rows()),
        "targets": {
            ad_id: hashed(entries)
            for ad_id, entries in placed.filter(is_limited_by("target_pages"))["ad_id", "target_pages"].iter_rows()
        },
        "banned": {ad_id: hashed(urls) for ad_id, urls in bans.group_by("value").agg("url").sort("value").iter_rows()},
        "closed": _hashed(rules.closed_addresses) + hashed([*excluded, *in_address]),
        "piece_bits": _PIECE_BITS,
        "never": f"{PRIVATE_PAGE}|{UTILITY_PAGE.removeprefix('(?i)')}",
    }


def _hashed(patterns: PagePatterns) -> list[list[tuple[int, int]]]:
    """For each pattern, the length and hash of each piece between its stars."""
    stems = {key.removesuffix("/*") for keys in patterns.entries.values() for key in keys}
    pieces = (stem.encode().split(b"*") for stem in stems)
    return sorted([(len(piece), zlib.crc32(piece) % 2**_PIECE_BITS) for piece in some] for some in pieces)
