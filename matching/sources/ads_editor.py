"""The export of Google Ads Editor, where one table holds campaigns, ad groups, keywords and ads, a row each.

No column says what a row is: the cells that are filled do. Column names follow the Editor's help page "CSV file
columns", https://support.google.com/google-ads/editor/answer/57747.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from matching.errors import InputError
from matching.sources import ad_columns
from matching.sources.ad_columns import is_running
from matching.tables.cells import cells_of
from matching.tables.columns import plain_name
from matching.tables.reader import Column, conform

_HEADLINES = [*(f"headline {n}" for n in range(1, 16)), "short headline", "long headline"]
_HEADLINES += [f"long headline {n}" for n in range(1, 6)]
_DESCRIPTIONS = [f"description {n}" for n in range(1, 6)]
_LINES = ["description line 1", "description line 2"]  # of older text ads, but also of sitelinks
_ITEMS = ["ad type", "location", "audience segment", "link text", "callout text", "website"]
_INHERITED = ["max_cpc", "max_cpm", "bid strategy type", "start", "end"]
_GROUP = ["campaign", "ad_group"]
# The Editor's `ID` is a location's, `Keyword` is a row's own, and only some kinds of ad have a `Business name`.
_RENAMED = {"ad_id": ("creative id",), "keywords": (), "advertiser": ("advertiser name", "brand", "sponsor", "client")}
_TOKEN_BID = 0.01  # what the Editor writes for a bid that is not in use

COLUMNS = (
    *(replace(c, required=False, synonyms=_RENAMED.get(c.name, c.synonyms)) for c in ad_columns.COLUMNS),
    *map(
        Column,
        [*_HEADLINES, *_DESCRIPTIONS, *_LINES, *_ITEMS, "id", "keyword", "shared set name", "account keyword type"],
    ),
    Column("campaign", synonyms=("campaign name",)),
    Column("ad_group", synonyms=("ad group name",)),
    Column("criterion_type", synonyms=("keyword type", "match type", "type")),
    Column("approval_status"),
    Column("account", synonyms=("customer id",)),
    *map(Column, ("account name", "business name", "bid strategy type", "asset group", "asset group status")),
    Column("color", "hint"),  # of a label
)


def is_editor_export(header: Sequence[str]) -> bool:
    names = set(map(plain_name, header))
    return bool(names & {"headline1", "description1"}) or {"campaign", "adgroup", "descriptionline1"} <= names


def editor_ads(frame: pl.DataFrame, source: str) -> pl.DataFrame:
    """The ads in the columns of a plain ads table, each with what it inherits from its ad group and campaign."""
    rows = conform(frame, COLUMNS, source)
    texts = [*_HEADLINES, *_DESCRIPTIONS, *_LINES, "title", "description"]
    rows = rows.with_columns(  # Performance Max has asset groups where other campaigns have ad groups
        pl.coalesce("ad_group", "asset group"), pl.coalesce("ad_group_status", "asset group status")
    ).with_columns(
        _advertiser(),
        pl.col(texts).replace(["[]", "--"], None),  # the Editor's way to say "nothing"
        pl.col(_GROUP).fill_null("").str.normalize("NFKC").str.to_lowercase(),
        running=is_running(cells_of(rows, "status", source)),
        campaign_on=is_running(cells_of(rows, "campaign_status", source)),
        group_on=is_running(cells_of(rows, "ad_group_status", source)),
    )
    has_text = pl.any_horizontal(pl.col(name).is_not_null() for name in texts if name not in _LINES)
    # Labels, lead forms and price lists have a description too.
    is_sure = pl.col("headline 1").is_not_null() | pl.col("ad type").is_not_null()
    in_group = (pl.col("ad_group") != "") & pl.any_horizontal(pl.col("title", *_HEADLINES, "url").is_not_null())
    is_label = pl.col("color").is_not_null() & (pl.col("campaign") == "")
    is_ad = has_text & (is_sure | in_group | ((pl.col("ad_group") == "").all() & ~is_label))
    ads, others = rows.filter(is_ad), rows.filter(~is_ad)
    if ads.is_empty():
        raise InputError(f"{source}: no row has a headline or description. Export the account with its ads.")
    others = _with_shared_negatives(others, ads["campaign"].unique())
    ads = ads.join(_settings(others, _GROUP), on=_GROUP, how="left", suffix="_group")
    ads = ads.join(_settings(others.filter(ad_group=""), ["campaign"]), on="campaign", how="left", suffix="_campaign")

    def levels(name: str) -> list[pl.Expr]:
        return [pl.col(name + level) for level in ("", "_group", "_campaign")]

    stopped = ~pl.all_horizontal("running", *levels("campaign_on"), *levels("group_on")[:2]).fill_null(True)
    disapproved = pl.col("approval_status").str.contains("(?i)disapproved").fill_null(False)
    own_keyword = pl.col("keyword").str.extract_all(r"[^,;|]+").fill_null([])
    ads = ads.with_columns(
        *(pl.coalesce(levels(name)).alias(name) for name in _INHERITED),
        title=_joined(["title", *_HEADLINES]),
        description=_joined(["description", *_DESCRIPTIONS, *_LINES]),
        keywords=_merged([own_keyword, *levels("keywords")]),
        negative_keywords=_merged(levels("negative_keywords")),
        paused=pl.col("paused").fill_null(False) | stopped | disapproved,
    )
    return _with_ids(_with_bids_in_use(ads)).select(*(column.name for column in ad_columns.COLUMNS), "row")


def _advertiser() -> pl.Expr:
    """An account is one advertiser. A table with no campaigns is no account's, and each row keeps its own name."""
    business = pl.col("business name")
    name = pl.coalesce("account name", pl.col("account name").drop_nulls().first().over("account"))
    usual = pl.when(pl.col("campaign").is_not_null().any()).then(business.drop_nulls().mode().min().over("account"))
    return pl.coalesce("advertiser", name, usual, business, "account")


def _with_bids_in_use(ads: pl.DataFrame) -> pl.DataFrame:
    """Under an automatic strategy Google sets the bids, and the ad group's are left over or a token."""
    strategy = pl.col("bid strategy type").str.to_lowercase()

    def in_use(name: str, manual: str) -> pl.Expr:
        return pl.when(strategy.str.contains(manual).fill_null(pl.col(name) != _TOKEN_BID)).then(name)

    per_click = in_use("max_cpc", r"(manual|enhanced) ?cpc|^e?cpc$")
    per_mille = in_use("max_cpm", r"(manual|viewable) ?cpm|^v?cpm$")
    return ads.with_columns(per_click, pl.when(per_click.is_null()).then(per_mille))


def _with_shared_negatives(rows: pl.DataFrame, campaigns: pl.Series) -> pl.DataFrame:
    """The negative keywords of the account, and of its shared lists, as rows of each campaign that they apply to."""
    name = "shared set name"
    loose = rows.filter(pl.col("keyword").is_not_null(), campaign="").select(
        "keyword", "running", name, "account keyword type"
    )
    listed = rows.filter(pl.col("campaign") != "").select("campaign", name).unique().join(loose, on=name)
    everywhere = campaigns.to_frame().join(loose.drop_nulls("account keyword type"), how="cross")
    negatives = pl.concat([listed, everywhere], how="diagonal").with_columns(
        ad_group=pl.lit(""), criterion_type=pl.lit("negative")
    )
    return pl.concat([rows, negatives], how="diagonal")


def _settings(rows: pl.DataFrame, level: list[str]) -> pl.DataFrame:
    """What the rows that are no ads say of each ad group, or of each campaign."""
    keyword = pl.col("keyword").str.replace_all(r'^-|["\[\]]|(?:^|\s)\+', " ").str.strip_chars()
    keyword = keyword.str.replace_all(r"\s+", " ")
    negative = pl.col("criterion_type").str.contains("(?i)negative").fill_null(False) | pl.col(
        "keyword"
    ).str.starts_with("-")
    # Keywords, audiences and sitelinks have bids, dates and a status of their own.
    own = pl.all_horizontal(pl.col("keyword", "criterion_type", "url", "shared set name", *_ITEMS, *_LINES).is_null())
    first = own & (own.cum_sum() == 1)  # the Editor writes a group's own row before those of its members
    return rows.group_by(level).agg(
        pl.col(_INHERITED).filter(first).first(),
        campaign_on=pl.col("campaign_on").all() & (pl.col("running") | (pl.col("ad_group") != "")).filter(first).all(),
        group_on=pl.col("group_on").all() & pl.col("running").filter(first).all(),
        keywords=keyword.filter(~negative & pl.col("running")).drop_nulls().sort(),
        negative_keywords=keyword.filter(negative & pl.col("running")).drop_nulls().sort(),
    )


def _joined(names: list[str]) -> pl.Expr:
    """`{KeyWord:Golf shoes}` shows its default text."""
    text = pl.concat_str(names, separator=" | ", ignore_nulls=True).replace("", None)
    return text.str.replace_all(r"(?i)\{(?:keyword|customizer\.[^:{}]*|location\([^)]*\)):([^{}]*)\}", "$1")


def _merged(lists: list[pl.Expr]) -> pl.Expr:
    items = pl.concat_list(items.fill_null([]) for items in lists)
    return items.list.eval(pl.element().str.strip_chars()).list.unique(maintain_order=True)


def _with_ids(ads: pl.DataFrame) -> pl.DataFrame:
    """An ad with no id gets one from where it stands and what it says, so that the next export gives the same."""
    contents = ads.select(*_GROUP, "title", "description", "url").rows()
    digests = ["\x1f".join(part or "" for part in content).encode() for content in contents]
    made = pl.Series(["ad-" + hashlib.sha256(digest).hexdigest()[:12] for digest in digests])
    ads = ads.with_columns(
        ad_id=pl.coalesce("ad_id", "id", made), made=pl.col("ad_id").is_null() & pl.col("id").is_null()
    )
    # An ad that was pasted twice is one ad, and runs if either copy does.
    return ads.sort("paused", "row").filter(~pl.col("made") | pl.col("ad_id").is_first_distinct()).sort("row")
