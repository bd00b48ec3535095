"""What the report and an advertiser's page share: the pages that they may name, templates, and spellings."""

from datetime import date, datetime
from importlib.resources import files
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import polars as pl

from matching.content.pages import is_public
from matching.content.taxonomy import SEPARATOR
from matching.ranking.settings import RankingSettings
from matching.ranking.stored import load_page_rules
from matching.serving.wording import counted, day, share, words
from matching.storage.runs import StoredRun
from matching.urls import site_of

if TYPE_CHECKING:
    from jinja2 import Environment

LISTED_ROWS = 50
LONGEST_TEXT = 160
LONGEST_LINK = 500
_WEB_ADDRESS = r"(?i)^https?://[^\s/@]+(/\S*)?$"
_FORMATS = {"impressions": ",", "clicks": ",", "click_rate": ".2%", "revenue": ",.2f", "ecpm": ",.2f"}


class Listing(NamedTuple):
    """The first rows of a table, and how many it has in all."""

    rows: list[dict[str, Any]]
    total: int

    @classmethod
    def of(cls, frame: pl.DataFrame, most: int = LISTED_ROWS) -> Self:
        return cls(frame.head(most).to_dicts(), frame.height)


def fewest_users(run: StoredRun) -> int:
    """These files get passed around, so a lowered `--min-users` does not count for them."""
    return max(RankingSettings.min_users, run.manifest["settings"]["min_users"])


def short_pages(run: StoredRun) -> pl.DataFrame:
    """(page, title, link, category, views, restricted, has_text, public, addresses). Only a public page may be named.

    Addresses that were set aside share rows, whose `page` is empty. `addresses` is how many a row stands for.
    """
    url, kept, found = pl.col("url"), ["page", "views", "restricted", "has_text"], []
    rules = load_page_rules(run)
    for part in run.batches("pages", [*kept, "url", "title", "users", "category", "variant_of", "risks"]):
        is_aside = (rules.standing(part)["reason"] == "too_few_users").fill_null(False) & part["category"].is_null()
        rows = part.filter(~is_aside).select(
            *kept,
            pl.col("category").cast(pl.Categorical),
            title=pl.when(url.is_not_null()).then(_shortened("title")),
            link=pl.when(url.str.contains(_WEB_ADDRESS), url.str.len_bytes() <= LONGEST_LINK).then(url),
            public=(is_public(fewest_users(run)) & ~pl.col("restricted")).fill_null(False),
            addresses=pl.lit(1, pl.Int64),
        )
        aside = part.filter(is_aside).select(
            pl.sum("views"), page=pl.lit(""), restricted=False, has_text=False, public=False, addresses=pl.len()
        )
        found += [rows, aside.filter(pl.col("addresses") > 0)]
    return pl.concat(found, how="diagonal_relaxed")


def site_name(run: StoredRun, public_pages: pl.DataFrame) -> str:
    named = run.manifest["findings"].get("sites") or run.manifest["settings"].get("site")
    return ", ".join(named or map(site_of, public_pages["link"].drop_nulls().head(1)))


def _shortened(column: str) -> pl.Expr:
    """One character over, so that the text is shown as cut."""
    return pl.col(column).str.head(LONGEST_TEXT + 1).replace("", None)


AD_TITLE = pl.coalesce(_shortened("title"), _shortened("description"), "ad_id").alias("ad_title")


def template_text(package: str, name: str) -> str:
    return files(package).joinpath("templates", name).read_text("utf-8")


def html_templates(*packages: str) -> "Environment":
    """Those of this package, and of any others."""
    from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in (*packages, __package__)]),
        extensions=["jinja2.ext.do"],
        autoescape=True,
        finalize=clipped,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (number, counted, share, extent, duration, day, span, moment, last_name, words, measure, change, clipped)
    templates.filters.update({function.__name__: function for function in filters})
    return templates


def clipped(value: Any, length: int = LONGEST_TEXT) -> Any:
    """Everything that a template prints passes here, so no text of the user's can swell the file."""
    if isinstance(value, str) and len(value) > length and not hasattr(value, "__html__"):
        return value[: length - 1] + "…"
    return value


def number(count: float) -> str:
    return f"{count:,.0f}"


def measure(value: float | None, name: str) -> str:
    """One of the `MEASURES` of results."""
    return "–" if value is None else format(value, _FORMATS[name])


def change(value: float) -> str:
    return f"{value:+,.0%}".replace("-", "−") if round(value, 2) else "0%"


def extent(part: float, whole: float) -> str:
    """A CSS length."""
    return f"{min(part / (whole or 1), 1):.1%}"


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def span(days: list[date]) -> str:
    return " to ".join(dict.fromkeys([day(days[0]), day(days[-1])]))


def moment(value: str) -> str:
    return f"{day(value)}, {datetime.fromisoformat(value):%H:%M} UTC"


def last_name(category: str) -> str:
    return category.rpartition(SEPARATOR)[2]
