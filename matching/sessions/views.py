"""The narrow rows that are shuffled by user: one for each page view, and a few marks about users."""

from enum import IntEnum

import numpy as np
import polars as pl

from matching.kernels.hashing import hash_text
from matching.logs.batches import Lines
from matching.logs.page_rules import PersonalPart
from matching.logs.page_views import Selection, site_codes, site_of_lines
from matching.sessions.users import addresses, identify

UNDATED = 24 << 25
"""Added to the `hour` of a log that names no month. It is a whole number of days."""
NO_REFERRER, UNKNOWN_REFERRER = 0, 1
"""Values of `source_site`: the browser sent none; the log has no such field."""


class Kind(IntEnum):
    VIEW = PersonalPart.NONE
    QUERY_VIEW = PersonalPart.QUERY
    PATH_VIEW = PersonalPart.PATH  # the last kind that is a view
    ROBOTS_FILE = 3
    CROWD = 4  # stands for views that were dropped before the shuffle


def view_rows(selection: Selection, several_sites: bool) -> pl.DataFrame:
    """user, network, time, hour, kind, site, page with its hash `key`, and the referrer as `source(_site)`."""
    rows = _rows(selection.views, several_sites)
    if not selection.robots.count:
        return rows
    marks = _rows(selection.robots, several_sites).with_columns(kind=pl.lit(Kind.ROBOTS_FILE.value, pl.UInt8))
    return pl.concat([rows, marks])


def pages_of(lines: Lines, several_sites: bool) -> pl.DataFrame:
    """site, and page with its hash `key`."""
    page, key, site = lines["target"].series("page"), lines["target"].array("key"), site_of_lines(lines)
    if several_sites and site is not None:
        page = site.fill_null("") + page
        key = hash_text(page)
    codes = np.zeros(lines.count, np.uint32) if site is None else site_codes(site)
    return pl.DataFrame({"site": codes, "page": page, "key": key})


def _rows(lines: Lines, several_sites: bool) -> pl.DataFrame:
    time, pages = lines["time"], pages_of(lines, several_sites)
    hours = time.values["hour"].to_numpy() + ~time.values["dated"].to_numpy() * np.int32(UNDATED)
    columns = {
        "user": identify(lines),
        "network": addresses(lines, "network"),
        "time": lines.times(),
        "hour": hours.take(time.codes),
        "kind": _kinds(lines, pages["page"]),
        **pages.to_dict(),
    }
    if "referrer" in lines.all:
        referrer = lines["referrer"]
        sites = np.where(referrer.codes, referrer.array("site_code"), np.uint32(UNKNOWN_REFERRER))
        columns |= {"source": referrer.array("key"), "source_site": sites}
    return pl.DataFrame(columns)


def _kinds(lines: Lines, page: pl.Series) -> np.ndarray:
    """An address that holds its viewer's login, as a word, may be personal too."""

    def words(text: pl.Series) -> pl.Expr:
        return pl.lit("/" + text.str.to_lowercase().str.replace_all(r"[^\w]+|_", "/") + "/")

    kinds = lines["target"].array("personal_part")
    if lines.all["user"].values["hash"].max():
        named = np.flatnonzero(lines["user"].array("hash"))
        login = lines["user"].series("text").gather(named)
        holds_login = pl.select(words(page.gather(named)).str.contains(words(login), literal=True)).to_series()
        kinds[named[holds_login.to_numpy()]] = Kind.PATH_VIEW
    return kinds
