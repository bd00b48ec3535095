"""Requests, ads, candidates and feedback, from the user's frames to checked ones."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from matching.bandits.features import PAGE, PREFIX, top_category, typed_features
from matching.bandits.pools import Offer
from matching.bandits.state import State
from matching.errors import InputError
from matching.sources import ad_columns
from matching.sources.ads import conform_ads
from matching.sources.ads_editor import COLUMNS as EDITOR_COLUMNS
from matching.sources.ads_editor import is_editor_export
from matching.sources.fields import AD_ID
from matching.storage.files import FileSystem
from matching.tables.cells import cells_of
from matching.tables.columns import ROW
from matching.tables.personal_data import holds_contact_detail, without_personal_pages
from matching.tables.reader import Column, conform, read_cells, read_table, table_files
from matching.urls import page_keys

MAX_ADS = 100_000

REQUEST_ID = Column("request_id", synonyms=("request", "impression id", "event id", "id"), required=True)
AD = Column("ad_id", synonyms=(*AD_ID, "item id", "arm", "action"), required=True)
CLICKED = Column("clicked", "flag", ("click", "is click", "is clicked", "clicks", "reward"), required=True)
_PAGE = Column("page", synonyms=("url", "page url", "page path"))
_PCTR = Column("pctr", "number", ("predicted ctr", "prior"))
CONTEXT = (_PAGE, Column("eligible", "list", ("eligible ads", "eligible ad ids", "candidates")))
REQUESTS = (REQUEST_ID, *CONTEXT, Column("clicked", synonyms=("click",)))  # an outcome must never become a feature
FEEDBACK = (REQUEST_ID, CLICKED)
# A bandit serves by no priority, so to it a column of that name is a feature like any other.
_ADS = (AD, _PCTR, *(replace(c, required=False) for c in ad_columns.COLUMNS if c.name not in ("ad_id", "priority")))
_CANDIDATES = (replace(_PAGE, required=True), AD, _PCTR, Column("category"))


def read_requests(files: FileSystem, path: str, state: State, sites: Sequence[str]) -> pl.DataFrame:
    return conform_requests(read_table(files, path, REQUESTS, keep_others=True), path, state, sites)


def conform_requests(table: pl.DataFrame, source: str, state: State, sites: Sequence[str] = ()) -> pl.DataFrame:
    """From `conform` with the other columns kept: row, features, and request_id and eligible where they are given."""
    declared = {column.name for column in REQUESTS} | {"row"}
    others = [cells_of(table, name, source) for name in table.columns if name not in declared]
    requests = table[["row"]].with_columns(typed_features(others, state.request_types(), state.settings.categorical))
    if "request_id" in table:
        ids = cells_of(table, "request_id", source)
        ids.refuse(table["request_id"].is_null(), "needs an id. Give each request one, or delete the row.")
        ids.refuse(~table["request_id"].is_first_distinct(), "is on an earlier row too. Give each request its own id.")
        ids.refuse(
            holds_contact_detail(table["request_id"]),
            "holds an e-mail or IP address, or a phone number. Use an id that names nobody.",
        )
        requests = requests.with_columns(table["request_id"])
    if "page" in table and (table["page"].count() or table.is_empty()):
        requests = requests.with_columns(without_personal_pages(page_keys(table["page"], sites)).alias(PAGE))
    if "eligible" in table and table["eligible"].list.len().sum():
        requests = requests.with_columns(table["eligible"])
    return requests


def check_requests(requests: pl.DataFrame, offer: Offer, source: str) -> None:
    if offer.candidates is not None and PAGE not in requests and requests.height:
        raise InputError(f"{source}: candidates are found by page, so the requests need a `page` column. Add one.")
    if "eligible" in requests:
        named = requests["row", "eligible"].explode("eligible").drop_nulls()
        known = named["eligible"].is_in(
            pl.concat([offer.ads["ad_id"], pl.Series(offer.idle, dtype=pl.String)]).implode()
        )
        cells_of(named, "eligible", source).refuse(~known, "is not among the ads. Add the ad, or take it off the list.")


def read_catalogue(files: FileSystem, path: str, state: State) -> pl.DataFrame:
    parts = [read_cells(files, part, (*_ADS, *EDITOR_COLUMNS)) for part in table_files(files, path)]
    return conform_catalogue(pl.concat(parts, how="diagonal_relaxed"), path, state)


def conform_catalogue(frame: pl.DataFrame, source: str, state: State) -> pl.DataFrame:
    """The ads as `conform_ads` gives them, with `prior` and the features. Here they need no text."""
    if frame.height > MAX_ADS:
        raise InputError(f"{source}: there are over {MAX_ADS:,} ads. Offer only those that are running.")
    if is_editor_export(frame.columns):
        return described_ads(conform_ads(frame, source))
    table = conform(frame, _ADS, source, keep_others=True)
    declared = [column.name for column in _ADS]
    others = [cells_of(table, name, source) for name in table.columns if name not in (*declared, "row")]
    features = typed_features(others, state.ads.schema, state.settings.categorical)
    worded = table.select(*declared, pl.col("row").alias(ROW))
    if not table["title"].count() + table["description"].count():
        worded = worded.with_columns(title="ad_id")
    own = table[["ad_id"]].with_columns(_priors(table, source), *features)
    return described_ads(conform_ads(worded, source)).drop("prior").join(own, "ad_id", maintain_order="left")


def described_ads(ads: pl.DataFrame) -> pl.DataFrame:
    """The ads of `conform_ads`, with the features that any ads file has, and no prior."""
    features = {
        "category": pl.col("category"),
        "topic": top_category(pl.col("category")),
        "advertiser": pl.col("advertiser"),
        "size": pl.col("size").list.sort().list.join(" ").replace("", None),
    }
    return ads.with_columns(
        *(feature.str.to_lowercase().alias(f"{PREFIX}ad {name}") for name, feature in features.items()),
        prior=pl.lit(None, pl.Float64),
    )


def conform_candidates(frame: pl.DataFrame, source: str, sites: Sequence[str]) -> pl.DataFrame:
    table = conform(frame, _CANDIDATES, source)
    for name in ("page", "ad_id"):
        cells_of(table, name, source).refuse(table[name].is_null(), "needs a value. Add it, or delete the row.")
    candidates = table.select(page_keys(table["page"], sites), "category", "ad_id", _priors(table, source))
    repeated = candidates.select(~pl.struct("page", "ad_id").is_first_distinct()).to_series()
    cells_of(table, "ad_id", source).refuse(repeated, "is a candidate for this page twice. Keep one row.")
    return candidates


def _priors(table: pl.DataFrame, source: str) -> pl.Series:
    cells_of(table, "pctr", source).refuse(~table["pctr"].is_between(0, 1), "is not a rate from 0 to 1. Write 0.025.")
    return table["pctr"].alias("prior")


def read_feedback(files: FileSystem, path: str) -> pl.DataFrame:
    return conform_feedback(read_table(files, path, FEEDBACK), path)


def conform_feedback(table: pl.DataFrame, source: str) -> pl.DataFrame:
    """From `conform`: one row for each request_id, which is clicked if any of its rows is."""
    cells_of(table, "request_id", source).refuse(
        table["request_id"].is_null(), "needs an id. Add it, or delete the row."
    )
    cells_of(table, "clicked", source).refuse(table["clicked"].is_null(), "needs 1 or 0. Add it, or delete the row.")
    # A CSV file from `choose` has an apostrophe before an id that a spreadsheet would take for a formula.
    return table.group_by(pl.col("request_id").str.replace(r"^'([=+@-])", "$1")).agg(pl.col("clicked").any())
