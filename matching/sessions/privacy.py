"""Which addresses may be named: not those that may be somebody's own, nor pages behind a password.

One person has many IP addresses but few browsers, so readers are counted by their browsers.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from matching.logs.batches import Batch, Lines
from matching.logs.page_rules import Drop, are_searches, hold_tokens
from matching.logs.page_views import Selection, site_codes
from matching.logs.scanner import Outcome
from matching.sessions.site_map import are_listed
from matching.sessions.survey import Site
from matching.sessions.views import Kind, pages_of
from matching.storage.archive import load, save
from matching.storage.counts import Counts
from matching.storage.pending_runs import PendingRun
from matching.storage.runs import StoredRun

PUBLIC_BROWSERS = 5
PUBLIC_USERS = 50
"""So many users are several readers even if their browsers look alike, as where the log has no agents."""
HIDDEN_QUERY = "?*"
ANSWERS_TO_A_CHALLENGE = 4
"""A log with no logins shows a password only by its 401s: one for every few views of the page."""
_CLOSED_PAGES = "model/closed_pages"
WHOLE_SITE_SHARE = 0.9
WHOLE_SITE_NOTE = (
    "Nearly all page views carry a login, so the whole site is taken to be behind it, and its pages get ads. "
    "Keep the exports behind that login too."
)


def personal_sightings(views: Lines, rows: pl.DataFrame) -> pl.DataFrame:
    """Who saw each address that may be personal, with no more users than it takes to decide.

    `rows` are the `view_rows` of these views. A search is left out, since no number of readers makes it public.
    `linked_from` is the site whose page led to the address.
    """
    places = np.flatnonzero(rows["kind"].to_numpy()[: views.count])
    seen = rows[places].with_columns(browser=views.all["agent"].values["browser"].gather(views["agent"].codes[places]))
    linked_from = pl.lit(0)
    if "source" in rows.columns:
        linked_from = pl.when(pl.col("source") != 0, pl.col("source") != pl.col("key")).then("source_site").otherwise(0)
    seen = seen.select("page", "key", "kind", "user", "browser", linked_from=linked_from.cast(pl.UInt32)).unique()
    if seen.is_empty():
        return seen.with_columns(is_token=False).drop("page", "kind")
    is_token = (pl.col("kind") == Kind.PATH_VIEW.value) | hold_tokens(pl.col("page"))
    seen = seen.filter(~are_searches(pl.col("page"))).with_columns(is_token=is_token).drop("page", "kind")
    return seen.filter(pl.int_range(pl.len()).over("key", "browser", "linked_from", "is_token") < PUBLIC_USERS)


def public_pages(sightings: pl.DataFrame, site: Site) -> np.ndarray:
    """Those that enough readers saw. For an address with a token, only those who followed the site's link count."""
    own = site_codes(pl.Series(site.hosts + site.referrer_hosts, dtype=pl.String))
    counted = sightings.filter(~pl.col("is_token") | pl.col("linked_from").is_in(pl.Series(own).implode()))
    readers = counted.group_by("key").agg(pl.col("user", "browser").n_unique())
    is_public = (pl.min_horizontal("user", "browser") >= PUBLIC_BROWSERS) | (pl.col("user") >= PUBLIC_USERS)
    return readers.filter(is_public)["key"].to_numpy()


def are_unknown(keys: np.ndarray, public: Sequence[np.ndarray], site_map: np.ndarray) -> np.ndarray:
    """Whether each of these pages is neither public nor listed."""
    return ~np.isin(keys, np.concatenate(public)) & ~are_listed(site_map, keys)


def with_hidden_queries(pages: pl.Series, rows: np.ndarray) -> pl.Series:
    """The pages in these `rows` lose their query, but stay apart from the page that has none."""
    return pages.scatter(rows, pages.gather(rows).str.replace(r"\?.*", HIDDEN_QUERY))


def private_notes(counts: dict[str, Any]) -> Iterator[str]:
    """From the counts of `run.json`. A site whose articles have tokens for addresses would lose them in silence."""
    private = counts.get("dropped", {}).get("private", 0)
    if private > max(counts.get("pageviews", 0) / 4, PUBLIC_USERS):
        yield (
            f"{private:,} requests were dropped as private. If they are for articles with a code in their address, "
            "list those in --pages or --links."
        )


def password_signs(batch: Batch, selection: Selection, several_sites: bool) -> pl.DataFrame:
    """(site, page) with its numbers of `challenged` (401), `forbidden` (403) and `logged_in` requests."""
    refused = np.flatnonzero(((batch.status == 401) | (batch.status == 403)) & (batch.outcome == Outcome.REQUEST.value))
    lines, status = batch.pick(refused), batch.status[refused]
    # Many sites forbid crawlers what they show to everybody else.
    is_sign = (status == 401) | (lines["agent"].array("drop") == Drop.KEPT)
    is_sign &= (lines["target"].array("drop") == Drop.KEPT) & (lines["time"].array("drop") == Drop.KEPT)
    signs = [pages_of(lines, several_sites).with_columns(status=status).filter(is_sign)]
    if batch["user"].values["text"].is_not_null().any():
        views = pages_of(selection.views, several_sites).filter(selection.views["user"].series("text").is_not_null())
        signs.append(views.with_columns(status=pl.lit(200, pl.Int16)))
    kinds = {"challenged": 401, "forbidden": 403, "logged_in": 200}
    sums = {name: (pl.col("status") == code).sum().cast(pl.Int64) for name, code in kinds.items()}
    return pl.concat(signs).group_by("site", "page").agg(**sums)


@dataclass(frozen=True)
class ClosedPages:
    """What the logs show to be behind a password."""

    pages: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
    """Each ends in a slash. One of its pages asked for a password, and none was shown without."""

    @classmethod
    def find(cls, signs: Sequence[pl.DataFrame], page_stats: Iterable[pl.DataFrame], site: Site) -> tuple[Self, Counts]:
        """From all the `password_signs`. `page_stats` is read only if there are any."""
        hosts = pl.Series([0, *site_codes(pl.Series(site.hosts, dtype=pl.String)).tolist()], dtype=pl.UInt32)
        signed = pl.concat(signs).filter(pl.col("site").is_in(hosts.implode())).drop("site").group_by("page").sum()
        if signed.is_empty():
            return cls(), Counts()
        seen = pl.concat(stats.select("page", "views") for stats in page_stats)
        pages = seen.join(signed, on="page", how="full", coalesce=True).fill_null(0)
        views, logged_in, challenged = pl.col("views"), pl.col("logged_in"), pl.col("challenged")
        all_views, with_login = pages.select(views, with_login=pl.min_horizontal(views, logged_in)).sum().row(0)
        is_whole_site = with_login >= WHOLE_SITE_SHARE * all_views > 0
        is_closed = views == 0 if is_whole_site else views - logged_in <= ANSWERS_TO_A_CHALLENGE * challenged
        closed = pages.filter(is_closed)
        folders = _closed_folders(closed.filter(challenged > 0)["page"], pages.filter(~is_closed)["page"])
        found = cls(tuple(closed["page"].sort()), tuple(folders))
        return found, Counts(notes={WHOLE_SITE_NOTE} if is_whole_site else set())

    @classmethod
    def of(cls, run: StoredRun) -> Self:
        """As a run found them. An update reads no logs, and must keep them closed too."""
        return load(run, _CLOSED_PAGES, cls) if run.has("page_stats") else cls()

    def save(self, pending: PendingRun) -> None:
        save(pending.write_file, _CLOSED_PAGES, self)

    def restrict(self, pages: pl.DataFrame) -> pl.DataFrame:
        """Rows of `with_traffic`, of which a closed page keeps its key and its figures, as any restricted page does."""
        if not self.pages:
            return pages
        is_closed = pl.col("page").is_in(pl.Series(self.pages).implode())
        if self.folders:
            is_closed |= ("\n" + pl.col("page") + "/").str.contains_any([f"\n{folder}" for folder in self.folders])
        blank: dict[str, object] = {
            "url": None,
            "title": "",
            "text": "",
            "categories": [],
            "sizes": [],
            "has_text": False,
        }
        return pages.with_columns(
            pl.when(is_closed).then(pl.lit(value, pages.schema[name])).otherwise(name).alias(name)
            for name, value in {**blank, "restricted": True}.items()
        )


def _closed_folders(challenged: pl.Series, open_pages: pl.Series) -> pl.Series:
    """Of each challenged page's folder, and the page as a folder, those with no open page."""
    paths = challenged.filter(~challenged.str.contains("?", literal=True))
    folders = pl.concat([paths + "/", paths.str.replace("[^/]*$", "")]).unique().sort()
    folders = folders.filter(folders.str.contains("/[^/]+/"))
    ordered = (open_pages + "/").sort().extend_constant("", 1)
    following = ordered.gather(ordered.head(-1).search_sorted(folders))
    return folders.filter(pl.select(~pl.lit(following).str.starts_with(pl.lit(folders))).to_series())
