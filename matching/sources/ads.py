"""The ad catalogue, from a plain table, an export of Google Ads Editor or a product feed."""

import polars as pl

from matching.errors import InputError, Mistakes
from matching.sources import ads_editor, product_feeds
from matching.sources.ad_columns import COLUMNS, STATUSES, bid_types, is_running, priorities, target_pages
from matching.sources.fields import category_paths, slot_sizes
from matching.storage.files import FileSystem
from matching.tables.cells import Cells, cells_of
from matching.tables.columns import ROW, match_header, plain_name, spellings
from matching.tables.formats import read_batches, read_head
from matching.tables.reader import read_cells, readable_columns, table_files

_COLUMNS_NAMED = 20
_BIDS = ("bid", "max_cpc", "max_cpm")
_HOST_FIRST = r"^(?:[\p{L}\d][\p{L}\d-]*\.)+(?:\p{L}{2,}|xn--[\w-]+)(?::\d+)?(?:[/?#]|$)"
_FILE_NAME = r"(?i)^[^/?#]*\.(?:[sx]?html?|php|aspx?|jsp|cgi|pdf|png|jpe?g|gif)(?:[/?#]|$)"
_PRODUCT_FEED = (
    "The ads are a product feed: each product is one ad, what is out of stock is paused, and a price is no bid."
)
_NO_LINKS = (
    "Shopify's export has no links, so its ads lead nowhere. Add a column `shop`, with the shop's address in any row."
)
_FAULTS = (
    ("ad_id", pl.col("ad_id").is_null(), "needs an id. Give each ad one, or delete the row."),
    (
        "ad_id",
        pl.col("ad_id").str.contains(r"^\d[.,]\d+E\+\d\d$"),
        "is an id that a spreadsheet has rounded. Format the column as text and enter the ids again.",
    ),
    (
        "ad_id",
        pl.col("title").is_null() & pl.col("description").is_null() & (pl.col("keywords").list.len() == 0),
        "has no title, description or keywords. Add one, or delete the row.",
    ),
    ("end", pl.col("end") < pl.col("start"), "is before the ad's start. Correct one of the dates."),
    *((name, pl.col(name) < 0, "is negative. A bid is 0 or more.") for name in _BIDS),
)
"""The column to point at, the rows that are wrong, and what to say."""


def read_ads(files: FileSystem, path: str) -> pl.DataFrame:
    """The ads of a file, folder or glob, as `conform_ads` gives them."""
    parts = table_files(files, path)
    return _catalogue({part: _priced(_cells(files, part)) for part in parts}, path)


def _cells(files: FileSystem, path: str) -> pl.DataFrame:
    if product_feeds.is_merchant_xml(read_head(files, path)):
        return product_feeds.merchant_cells(files, path)
    return read_cells(files, path, ads_editor.COLUMNS)


def column_notes(files: FileSystem, path: str) -> list[str]:
    """What the user should know of the header of ads that `read_ads` has taken."""
    notes = set()
    ignored: dict[str, None] = {}  # in the header's order
    for part in table_files(files, path):
        is_xml = product_feeds.is_merchant_xml(read_head(files, part))
        if is_xml or product_feeds.is_product_feed(first := next(read_batches(files, part, ads_editor.COLUMNS))):
            notes.add(_PRODUCT_FEED)
            if not is_xml and product_feeds.lacks_links(first.columns):
                notes.add(_NO_LINKS)
            continue
        header, is_editors = first.columns, ads_editor.is_editor_export(first.columns)
        if is_editors and "campaign" in map(plain_name, header):
            continue  # the Editor writes a hundred columns of its own
        used = {ROW, *match_header(header, ads_editor.COLUMNS if is_editors else COLUMNS, part).values()}
        if price := _price_as_bid(header):
            used.add(price)
            notes.add(f"The ads' column {price!r} is read as the bid. If it is something else, rename it.")
        ignored |= {repr(name.strip()[:40]): None for name in header if name not in used and name.strip()}
    if ignored:
        more = f" and {len(ignored) - _COLUMNS_NAMED:,} more" if len(ignored) > _COLUMNS_NAMED else ""
        notes.add(
            f"These columns of the ads are ignored: {', '.join(list(ignored)[:_COLUMNS_NAMED])}{more}. "
            "If one holds a rule or a bid, give it a name such as end, status, negative_keywords or bid."
        )
    # Such a column may as well list each ad's rivals, and as groups those would keep the wrong ads apart.
    for name in [name for name in ignored if "compet" in name.lower()][:1]:
        notes.add(f"If {name} names a group of ads that must not share a page, rename it exclusive_group.")
    return sorted(notes)


def _price_as_bid(header: list[str]) -> str | None:
    """Beside a bid, a price is the product's."""
    bids = spellings(column for column in COLUMNS if column.name in _BIDS)
    if ads_editor.is_editor_export(header) or bids & set(map(plain_name, header)):
        return None
    return next((name for name in header if plain_name(name) == "price"), None)


def _priced(frame: pl.DataFrame) -> pl.DataFrame:
    price = _price_as_bid(frame.columns)
    return frame.rename({price: "bid"}) if price and not product_feeds.is_product_feed(frame) else frame


def conform_ads(frame: pl.DataFrame, source: str) -> pl.DataFrame:
    """One row for each ad, sorted by `ad_id`. Title, description and lists are never null; other blanks are."""
    return _catalogue({source: frame}, source)


def _catalogue(parts: dict[str, pl.DataFrame], source: str) -> pl.DataFrame:
    """From each file's cells. The mistakes of all are reported together."""
    with Mistakes() as mistakes:
        tables = {part: mistakes.attempt(_checked, cells, part, mistakes) for part, cells in parts.items()}
        mistakes.attempt(_check_ids, {part: table for part, table in tables.items() if table is not None}, source)
    ads = pl.concat(_ads(table, part) for part, table in tables.items()).sort("ad_id")
    if ads.is_empty():
        raise InputError(f"{source}: there are no ads below the header.")
    return ads


def _checked(frame: pl.DataFrame, source: str, mistakes: Mistakes) -> pl.DataFrame:
    """One file, typed. Each check is made if the columns that it needs could be read."""
    if product_feeds.is_product_feed(frame):
        frame = product_feeds.product_ads(frame, source)
    if ads_editor.is_editor_export(frame.columns):
        table, spelt = ads_editor.editor_ads(frame, source), match_header(frame.columns, ads_editor.COLUMNS, source)
    else:
        table = readable_columns(frame, COLUMNS, source, mistakes)
        spelt = match_header(frame.columns, COLUMNS, source)

    def cells(name: str) -> Cells:
        return Cells(table[name].alias(spelt.get(name, name)), table["row"], source)

    for name, is_bad, problem in _FAULTS:
        if {name, *is_bad.meta.root_names()} <= set(table.columns):
            mistakes.attempt(cells(name).refuse, table.select(is_bad).to_series(), problem)
    readers = {"size": slot_sizes, "bid_type": bid_types, "priority": priorities, "target_pages": target_pages}
    for name, read in (readers | dict.fromkeys(STATUSES, is_running)).items():
        if name in table:
            mistakes.attempt(read, cells(name))
    if {*_BIDS, "bid_type"} <= set(table.columns):
        mistakes.attempt(_bids, table, source)
    return table


def _ads(table: pl.DataFrame, source: str) -> pl.DataFrame:
    def cells(name: str) -> Cells:
        return cells_of(table, name, source)

    bid, bid_type = _bids(table, source)
    return table.select(
        "ad_id",
        pl.col("title", "description").fill_null(""),
        _with_scheme(pl.col("url")),
        _with_scheme(pl.col("image")).alias("image"),
        category_paths(pl.col("category")).list.join("; ").replace("", None),
        "advertiser",
        "exclusive_group",
        "keywords",
        # Ad tools mark a phrase with quotes or brackets, and a negative with a minus.
        pl.col("negative_keywords").list.eval(_unquoted(pl.element().str.strip_chars_start("-"))),
        category_paths(pl.col("blocked_categories")),
        slot_sizes(cells("size")).alias("size"),
        bid.alias("bid"),
        bid_type.alias("bid_type"),
        pl.all_horizontal(~pl.col("paused").fill_null(False), *(is_running(cells(name)) for name in STATUSES)).alias(
            "active"
        ),
        "start",
        "end",
        "impression_goal",
        "max_impressions",
        target_pages(cells("target_pages")).alias("target_pages"),
        category_paths(pl.col("target_categories")),
        pl.col("target_keywords").list.eval(_unquoted(pl.element())),
        priorities(cells("priority")).alias("priority"),
        pl.col("accepts").list.eval(pl.element().str.to_lowercase()),
    )


def _unquoted(keyword: pl.Expr) -> pl.Expr:
    return keyword.str.strip_chars('"[]“” ').replace("", None).drop_nulls()


def _with_scheme(link: pl.Expr) -> pl.Expr:
    """A browser would take `www.shop.example/mixer` for a path on the publisher's own site."""
    starts_with_host = link.str.contains(_HOST_FIRST) & ~link.str.contains(_FILE_NAME)
    return pl.when(starts_with_host).then("https://" + link).otherwise(link).alias("url")


def _bids(table: pl.DataFrame, source: str) -> tuple[pl.Series, pl.Series]:
    """A column named for a kind of bid, such as `CPM`, says the kind too."""
    stated = bid_types(cells_of(table, "bid_type", source))
    general, per_click, per_mille = table["bid"], table["max_cpc"], table["max_cpm"]
    cells_of(table, "max_cpm", source).refuse(
        general.is_null() & stated.is_null() & per_click.is_not_null() & per_mille.is_not_null(),
        "stands beside a bid per click. Keep one, or say which counts in a `bid_type` column.",
    )
    only_mille = general.is_null() & per_click.is_null() & per_mille.is_not_null()
    kind = stated.fill_null(only_mille.replace_strict({True: "cpm", False: "cpc"}, return_dtype=pl.String))
    bid = general.fill_null(per_mille.zip_with(kind == "cpm", per_click))
    cells_of(table, "bid_type", source).refuse(
        bid.is_null() & (per_click.is_not_null() | per_mille.is_not_null()),
        "is not the kind of bid that the row gives. Correct it, or name the bid's column `bid`.",
    )
    return bid, kind


def _check_ids(tables: dict[str, pl.DataFrame], source: str) -> None:
    parts = [table.select("ad_id", "row", source=pl.lit(part)) for part, table in tables.items() if "ad_id" in table]
    if not parts:
        return
    ads = pl.concat(parts).drop_nulls("ad_id").sort("ad_id", "source", "row")
    place = pl.format("{} of {}", "row", "source") if len(parts) > 1 else pl.col("row").cast(pl.String)
    repeated = ads.filter(pl.col("ad_id").is_duplicated()).group_by("ad_id", maintain_order=True).agg(place.head(5))
    if repeated.height:
        shown = "; ".join(f"{ad_id!r} is on rows {' and '.join(rows)}" for ad_id, rows in repeated.head(5).rows())
        more = f"; and {repeated.height - 5:,} more ids repeat" if repeated.height > 5 else ""
        raise InputError(f"{source}: the ad_id {shown}{more}. Give each ad an id of its own.")


def as_catalogued(ids: pl.Series, ad_ids: pl.Series) -> pl.Series:
    """Another file's ids in the letter case of `ad_ids`, where only one of those can be meant."""
    if ids.is_in(ad_ids.implode()).all():
        return ids
    folded = ad_ids.str.to_lowercase()
    alone = folded.is_unique()
    meant = ids.str.to_lowercase().replace_strict(
        folded.filter(alone), ad_ids.filter(alone), default=None, return_dtype=pl.String
    )
    return meant.fill_null(ids)
