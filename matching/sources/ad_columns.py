"""The columns of an ads file, and the words that ad tools use for status, pricing and priority."""

import polars as pl

from matching.sources.fields import AD_ID, CATEGORY, size_column
from matching.tables.cells import Cells
from matching.tables.reader import Column
from matching.urls import is_page_pattern

COLUMNS = (
    Column("ad_id", synonyms=AD_ID, required=True),
    Column(
        "title",
        synonyms=("headline", "ad title", "ad headline", "ad name", "name"),
        required=True,
        unless=("description",),
    ),
    Column("description", synonyms=("ad description", "desc", "body", "text", "ad text", "copy", "ad copy")),
    Column(
        "url",
        synonyms=(
            "final url",
            "landing page",
            "landing page url",
            "landing url",
            "destination url",
            "click url",
            "click through url",
            "link",
        ),
    ),
    Column("image", synonyms=("image url", "image link", "banner", "banner url", "creative url")),
    Column("category", "names", CATEGORY),
    Column("advertiser", synonyms=("advertiser name", "brand", "business name", "sponsor", "client", "advertiser id")),
    Column(
        "exclusive_group",
        synonyms=(
            "exclusion group",
            "competitive group",
            "competitive exclusion",
            "competitor group",
            "competitive separation",
        ),
    ),
    Column("keywords", "list", ("keyword", "tags", "kws")),
    Column(
        "negative_keywords",
        "list",
        (
            *(
                "negative keyword",
                "negatives",
                "excluded keywords",
                "blocked keywords",
                "exclude keywords",
                "negative kws",
            ),
            *("negative kw", "neg keywords", "neg kws", "negative terms", "negative words", "keyword exclusions"),
        ),
    ),
    Column(
        "blocked_categories",
        "names",
        ("blocked category", "excluded categories", "negative categories", "exclude categories", "category exclusions"),
    ),
    size_column("size"),
    Column("bid", "number", ("bids", "max bid", "bid amount", "bid price", "rate")),
    Column("max_cpc", "number", ("cpc", "cpc bid", "bid cpc", "default max cpc", "cost per click", "price per click")),
    Column("max_cpm", "number", ("cpm", "cpm bid", "bid cpm")),
    Column("bid_type", synonyms=("cost type", "rate type", "pricing", "pricing model")),
    Column("status", synonyms=("ad status", "state", "ad state")),
    Column("active", synonyms=("is active", "enabled")),
    Column("campaign_status", synonyms=("campaign state",)),
    Column("ad_group_status", synonyms=("ad group state", "ad set status", "line item status")),
    Column("paused", "flag", ("is paused", "disabled")),
    Column(
        "start",
        "date",
        (
            *("start date", "starts", "start time", "starts at", "flight start", "valid from", "from"),
            *("starts on", "begin date", "launch date", "first day", "run from", "campaign start"),
        ),
    ),
    Column(
        "end",
        "date",
        (
            "end date",
            "ends",
            "end time",
            "ends at",
            "flight end",
            "valid until",
            "valid to",
            "until",
            "to",
            "expires",
            "expiry date",
            "expiration date",
            *("stop date", "stop", "ends on", "expiry", "expiration", "expires on", "finish date", "last day"),
            *("run until", "campaign end"),
        ),
    ),
    Column("impression_goal", "count", ("impressions goal", "goal", "booked impressions")),
    Column(
        "max_impressions", "count", ("maximum impressions", "impression cap", "impressions cap", "impression limit")
    ),
    Column("target_pages", "list", ("target page", "targeted pages", "page targeting", "url targeting")),
    Column("target_categories", "names", ("target category", "targeted categories", "category targeting")),
    Column("target_keywords", "list", ("target keyword", "targeted keywords", "keyword targeting")),
    Column("priority", synonyms=("line item type", "line item priority")),
    Column("accepts", "list", ("accepted risks",)),
)

STATUSES = ("status", "active", "campaign_status", "ad_group_status")  # an ad runs only if none of these stops it
_RUNNING = [
    *("active", "enabled", "enable", "live", "running", "delivering", "delivery extended", "serving", "eligible"),
    *("eligible limited", "approved", "ready", "scheduled", "published", "on", "yes", "y", "true", "1", "1 0"),
]
_STOPPED = [
    *("paused", "pause", "inactive", "not active", "disabled", "stopped", "suspended", "on hold", "off", "no", "n"),
    *("removed", "deleted", "archived", "ended", "expired", "completed", "finished", "canceled", "cancelled"),
    *("draft", "pending", "pending approval", "pending review", "under review", "in review", "false", "0", "0 0"),
    *("disapproved", "rejected", "not eligible", "needs creatives", "paused inventory released"),
    *("campaign paused", "campaign removed", "campaign ended", "ad group paused", "ad group removed", "adset paused"),
]
_BID_TYPES = {
    **dict.fromkeys(("cpc", "ppc", "click", "clicks", "per click", "cost per click", "manual cpc", "max cpc"), "cpc"),
    **dict.fromkeys(("cpm", "vcpm", "impressions", "per mille", "cost per mille", "per thousand", "manual cpm"), "cpm"),
}
# Google Ad Manager's line item types and their numbers (support.google.com/admanager/answer/177279), and Revive's.
_STANDARD = [
    *("standard", "high", "medium", "normal", "low", "standard high", "standard normal", "standard low", "network"),
    *("bulk", "price priority", "adsense", "ad exchange", "preferred deal", "contract", "remnant"),
]
_PRIORITIES = {
    **dict.fromkeys(("sponsorship", "sponsor", "override", *map(str, range(5))), "sponsorship"),
    **dict.fromkeys((*_STANDARD, *map(str, range(5, 16))), "standard"),
    **dict.fromkeys(("house", "house ad", "16"), "house"),
}


def priorities(cells: Cells) -> pl.Series:
    """Of a name beside a number, as in `Standard (8)`, the number counts. `4.0` is how pandas writes 4."""
    words = plain_words(cells.values.str.replace(r"\.0+$", "")).str.replace(r"^[a-z ]+ (\d+)$|^(\d+) [a-z ]+$", "$1$2")
    cells.refuse(
        ~words.is_in(list(_PRIORITIES)),
        "is not a known priority. Write sponsorship, standard or house, or Ad Manager's number from 1 to 16. "
        "If the column means something else, rename it.",
    )
    return words.replace(_PRIORITIES).fill_null("standard")


def target_pages(cells: Cells) -> pl.Series:
    """Lists of addresses and patterns. A space parts two only where a further one starts."""
    text = cells.values.list.join("\n").str.replace_all(r"(?im)^(?:ros|run[ _-]of[ _-]site)$", "*")
    items = text.str.replace_all(r"\s+(/|\*|https?://)", "\n$1").str.extract_all("[^\n]+")
    odd = [item for item in items.explode().drop_nulls().unique() if not is_page_pattern(item)]
    Cells(cells.values.list.join(", ").alias(cells.values.name), cells.rows, cells.source).refuse(
        items.list.eval(pl.element().is_in(odd)).list.any(),
        "is not an address or a pattern. Write it like /politics/*, or * for run of site.",
    )
    return items


def is_running(status: Cells) -> pl.Series:
    """An ad with no status runs."""
    words = plain_words(status.values)
    status.refuse(~words.is_in(_RUNNING + _STOPPED), "is not a known status. Write active or paused.")
    return words.is_in(_RUNNING).fill_null(True)


def bid_types(cells: Cells) -> pl.Series:
    words = plain_words(cells.values)
    cells.refuse(~words.is_in(list(_BID_TYPES)), "is not a known kind of bid. Write cpc or cpm.")
    return words.replace(_BID_TYPES)


def plain_words(text: pl.Series) -> pl.Series:
    return text.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"[\W_]+", " ").str.strip_chars()
