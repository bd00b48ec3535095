"""Product feeds as ads: Google Merchant Center's, in XML or as a table, and Shopify's export of products.

Names and values follow Merchant Center's product data specification, support.google.com/merchants/answer/7052112,
and both spellings of Shopify's product CSV file.
"""

import re
from collections.abc import Sequence

import polars as pl
import polars.selectors as cs

from matching.errors import InputError
from matching.sources import ad_columns
from matching.sources.ad_columns import STATUSES, is_running, plain_words
from matching.sources.markup import plain_text, xml_elements
from matching.storage.compression import open_bounded
from matching.storage.files import FileSystem
from matching.tables.cells import cells_of
from matching.tables.columns import ROW, Column, check_width, match_header, plain_name, spellings
from matching.tables.reader import conform

# With those of Meta's catalogues and schema.org, which the same feeds serve. Spaces are left out.
_FOR_SALE = ["instock", "preorder", "backorder", "availablefororder", "limitedavailability", "buildtoorder"]
_SOLD_OUT = ["outofstock", "soldout", "discontinued"]
_YES, _NO = ["available", "yes", "true", "1"], ["unavailable", "notavailable", "no", "false", "0"]
_TEXTS = cs.string() | cs.categorical()
_TYPES = ("product_type", "google_product_category", "product category", "type")
_SIZES = spellings(column for column in ad_columns.COLUMNS if column.name == "size")
_MERCHANT = (
    *(column for column in ad_columns.COLUMNS if column.name != "size"),
    *(Column(name, "hint") for name in ("availability", "item_group_id", "pause", *_TYPES)),
)
_MERCHANT_NAMESPACE = re.compile(rb"""["']https?://base\.google\.com/c?ns/1\.0""")
_SHOPIFY = (
    Column("handle", synonyms=("url handle",), required=True),
    Column("title", required=True),
    Column("description", synonyms=("body (html)", "body html")),
    Column("vendor"),
    Column("image", synonyms=("image src", "product image url")),
    Column("published", "flag", ("published on online store",)),
    Column("tracker", synonyms=("variant inventory tracker", "inventory tracker")),
    Column("quantity", "number", ("variant inventory qty", "inventory quantity")),
    Column("policy", synonyms=("variant inventory policy", "continue selling when out of stock")),
    Column("option", synonyms=("option1 value",)),
    Column("shop"),
)


def is_merchant_xml(head: bytes) -> bool:
    return head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<") and bool(_MERCHANT_NAMESPACE.search(head))


def merchant_cells(files: FileSystem, path: str) -> pl.DataFrame:
    """The items of an RSS or Atom feed, as the table that the same feed would be. A row is an item."""
    items = []
    names = {"availability": pl.String}
    with open_bounded(files, path) as content:
        for item in xml_elements(content, path, ("{*}item", "{*}entry"), "Export the feed again."):
            cells: dict[str, str] = {}
            # Atom has an id and a title of its own, beside Google's.
            for field in sorted(item.iterchildren("{*}*"), key=lambda field: "base.google.com" not in field.tag):
                name = field.tag.rpartition("}")[2].lower().replace("summary", "description")
                cells[name] = cells.get(name) or (field.text or "").strip() or field.get("href", "")
            items.append({"availability": "in_stock", **{name: cell for name, cell in cells.items() if cell}})
            names |= dict.fromkeys(cells, pl.String)
            check_width(len(names), path)
    if not items:
        raise InputError(f"{path}: the feed has no items. Export it again.")
    return pl.DataFrame(items, names).with_row_index(ROW, 1)


def is_shopify_export(header: Sequence[str]) -> bool:
    names = set(map(plain_name, header))
    own = {"bodyhtml", "variantprice", "variantsku", "option1name", "vendor", "imagesrc"}
    return bool(names & {"handle", "urlhandle"} and names & own and "adid" not in names)


def lacks_links(header: Sequence[str]) -> bool:
    links = spellings(column for column in ad_columns.COLUMNS if column.name == "url") | {"shop"}
    return is_shopify_export(header) and not links & set(map(plain_name, header))


def is_product_feed(cells: pl.DataFrame) -> bool:
    stock = (_stock_words(cells[name].cast(pl.String)) for name in _named(cells.select(_TEXTS), "availability"))
    return is_shopify_export(cells.columns) or any(words.is_in(_FOR_SALE + _SOLD_OUT).any() for words in stock)


def product_ads(cells: pl.DataFrame, source: str) -> pl.DataFrame:
    """A feed's cells as those of a plain ads table, with one row for each product: its first variant that can run."""
    cells = cells.rename(lambda name: name.removeprefix("g:"))
    cells = cells if ROW in cells else cells.with_row_index(ROW, 1)
    if is_shopify_export(cells.columns):
        cells = _shopify_products(cells, source)
    cells = cells.drop(_named(cells, *_SIZES))
    feed = conform(cells, _MERCHANT, source)
    stock = _stock_words(feed["availability"])
    cells_of(feed, "availability", source).refuse(
        ~stock.is_in(_FOR_SALE + _SOLD_OUT + _YES + _NO), "is not known. Write in_stock or out_of_stock."
    )
    stopped = [stock.is_in(_SOLD_OUT + _NO), plain_words(feed["pause"]).is_in(["ads", "all"]), feed["paused"]]
    stopped += [~is_running(cells_of(feed, name, source)) for name in STATUSES]
    # A type is words that describe the product. As a category, each shop's own would join the site's taxonomy.
    types = (pl.col(name).str.replace(r"^\d+$", "").str.extract_all("[^>,;]+").fill_null([]) for name in _TYPES)
    feed = feed.with_columns(
        *(plain_text(feed[name], source).alias(name) for name in ("title", "description")),
        pl.concat_list("keywords", *types),
        paused=pl.any_horizontal(*stopped).fill_null(False),
    )
    product = pl.col("item_group_id")
    chosen = feed.sort("paused", "ad_id").filter(product.is_null() | product.is_first_distinct())
    remade = chosen.select("title", "description", "keywords", "paused", pl.col("row").alias(ROW))
    spelt = match_header(cells.columns, _MERCHANT, source)
    others = cells.drop(spelt[name] for name in (*remade.columns, "pause") if name in spelt)
    return others.cast({ROW: pl.Int64}).join(remade, on=ROW, maintain_order="left")


def _shopify_products(cells: pl.DataFrame, source: str) -> pl.DataFrame:
    """A product's first row describes it. Further rows are its other variants, or only hold a picture."""
    spelt = match_header(cells.columns, _SHOPIFY, source)
    rows = conform(cells, _SHOPIFY, source)
    cells_of(rows, "handle", source).refuse(rows["handle"].is_null(), "needs the product's handle. Export it again.")
    sold_out = (
        pl.col("tracker").is_not_null()
        & (pl.col("quantity") <= 0)
        & ~pl.col("policy").str.contains("(?i)^(continue|true|yes)$").fill_null(False)
    ).fill_null(False)
    is_variant = pl.any_horizontal(pl.col("title", "option", "quantity").is_not_null())
    for_sale = (~sold_out).filter(is_variant).any() & pl.col("published").all()
    products = rows.group_by(ad_id="handle", maintain_order=True).agg(
        pl.col("title", "description", "image").drop_nulls().first(),
        pl.col("row").sort_by(pl.col("title").is_null(), maintain_order=True).first().alias(ROW),
        advertiser=pl.col("vendor").drop_nulls().first(),
        availability=pl.when(for_sale).then(pl.lit("in_stock")).otherwise(pl.lit("out_of_stock")),
    )
    if shop := rows["shop"].drop_nulls().first():
        products = products.with_columns(url=str(shop).rstrip("/") + "/products/" + pl.col("ad_id"))
    taken = spellings(column for column in ad_columns.COLUMNS if column.name in products)
    others = cells.drop(name for name in cells.columns if name in spelt.values() or plain_name(name) in taken)
    # An unlisted product is sold only to those who have its link.
    others = others.with_columns(
        pl.col(name).cast(pl.String).str.replace("(?i)^unlisted$", "inactive") for name in _named(others, "status")
    )
    return products.join(others.cast({ROW: pl.Int64}), on=ROW, maintain_order="left")


def _named(cells: pl.DataFrame, *plain_names: str) -> list[str]:
    return [name for name in cells.columns if plain_name(name.removeprefix("g:")) in plain_names]


def _stock_words(text: pl.Series) -> pl.Series:
    return plain_words(text.str.replace(r"^https?://schema\.org/", "")).str.replace_all(" ", "")
