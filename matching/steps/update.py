"""Adding new and changed pages to a finished run, with its stored model. All that they do not touch is carried over."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import polars as pl

from matching.content.pages import as_listed, with_traffic
from matching.delivery.plan import Offered
from matching.ranking.interests import interest_exclusions
from matching.ranking.ranker import Ranker
from matching.ranking.stored import load_page_rules, load_ranker
from matching.sessions.privacy import ClosedPages
from matching.sources.page_files import PageSource, read_pages
from matching.sources.pages import PAGE_SCHEMA, noindex_unlisted
from matching.steps import variants
from matching.steps.content import page_tables, ranking_tables
from matching.steps.counts import assignment_counts, page_counts
from matching.steps.delivery import allocate_new_pages, allocation_counts, offered_on
from matching.storage.counts import Counts
from matching.storage.pending_runs import PendingRun
from matching.storage.runs import MANIFEST, StoredRun
from matching.urls import Sites

_AS_LISTED = ("page", "url", "title", "text", "categories", "sizes", "restricted", "noindex")
_UPDATED_PART = "updated"


class ChangedPages(NamedTuple):
    """Rows of `with_traffic`."""

    before: pl.DataFrame
    after: pl.DataFrame
    """It lacks a page that is no longer public, if nobody has read it."""

    @property
    def keys(self) -> pl.Series:
        return pl.concat([self.before["page"], self.after["page"]]).unique()

    def figures(self, run_id: str) -> dict[str, Any]:
        """For `run.json`."""
        return {"of": run_id, "new_pages": len(self.keys) - len(self.before), "changed_pages": len(self.before)}


def changed_pages(run: StoredRun, sources: Sequence[PageSource]) -> ChangedPages:
    """The pages of `sources` that the run lacks or has otherwise, and their other addresses."""
    sites, has_logs = Sites.of_settings(run.manifest["settings"]), run.has("page_stats")
    batches = (batch for source in sources for batch in read_pages(run.files, source, sites, with_restricted=True))
    listed = as_listed(pl.concat([PAGE_SCHEMA.to_frame(), *batches]))
    known = run.frame("pages", ["page", "url", "restricted", "noindex", "has_text", "variant_of", "views", "users"])
    traffic = known.drop_nulls("views").filter(pl.col("views") > 0).select("page", "views", "users")

    closed, rules = ClosedPages.of(run), load_page_rules(run)
    min_users = rules.settings.min_users

    def merged(rows: pl.DataFrame, pages: pl.Series) -> pl.DataFrame:
        seen = as_listed(traffic.filter(pl.col("page").is_in(pages.implode())))
        return closed.restrict(noindex_unlisted(with_traffic(pl.concat([rows, seen]), has_logs)))

    given = rules.overrides.with_categories(merged(listed, listed["page"]))
    stored = _stored(run, given["page"])
    changed = given.filter(variants.OF_THE_SITE | pl.col("page").is_in(stored["page"].implode()))
    changed = changed.join(stored, on=_AS_LISTED, how="anti", nulls_equal=True)
    # A restricted variant holds what it took from its article, and a restricted page has nothing that could change.
    changed = changed.filter(
        ~pl.col("restricted") | ~pl.col("page").is_in(stored.filter("restricted")["page"].implode())
    )
    others = merged(listed.clear(), _possible_variants(known, changed["page"]))
    sections = variants.claims(
        known.drop_nulls("url").vstack(changed.select(known.columns).drop_nulls("url")), min_users
    )
    claims = pl.concat([variants.claims(others, min_users), sections])
    spellings = variants.any_spelling(claims.drop_nulls("page")["article"]).implode()
    unchanged = known.filter(variants.any_spelling(known["page"]).is_in(spellings)).join(changed, on="page", how="anti")
    articles = pl.concat([changed, _stored(run, unchanged["page"]).select(changed.columns)])
    others = variants.with_articles(others, variants.granted(articles, claims))
    after = pl.concat([changed, others.filter(pl.col("variant_of").is_in(changed["page"].implode()))])
    before = _stored(run, after["page"]).select(after.columns)
    return ChangedPages(before, after.filter(variants.OF_THE_SITE).sort("page"))


def write_update(pending: PendingRun, run: StoredRun, changed: ChangedPages) -> Counts:
    """Writes the whole run again: the files with a changed page anew, and all others as links."""
    ranker, keys = load_ranker(run), changed.keys.implode()
    unsafe_words = ranker.settings.unsafe_words
    tables, offered, added = _ranked(
        run, ranker, variants.without_needless_articles(ranker.model, changed.after, unsafe_words)
    )
    planned = pl.concat(part.filter(pl.col("page").is_in(keys)) for part in run.parts("allocations"))
    tables["allocations"] = _allocations(run, ranker, offered, planned)
    counts = Counts.merge(
        [Counts.from_json(run.manifest), added, allocation_counts(tables["allocations"], changed.after)]
    )
    if changed.before.height:
        counts.totals.subtract(_ranked(run, ranker, changed.before)[-1].totals)
        counts.totals.subtract(allocation_counts(planned, changed.before).totals)

    for table, rows in tables.items():
        del counts.tables[table], counts.parts[table]
        counts = Counts.merge([counts, *_replace_rows(pending, run, table, keys, rows)])
    # Counted anew, since the reason of a page that was set aside is not what ranking it would give.
    reasons = pending.finished(counts, {}).frame("unassigned", ["reason"])["reason"].value_counts()
    others = {name: count for name, count in counts.totals.items() if not name.startswith("unassigned.")}
    counts.totals = Counter(others | {f"unassigned.{reason}": count for reason, count in reasons.rows()})
    for name in run.file_names():
        if name.partition("/")[0] not in (*tables, MANIFEST, *run.manifest["copies"]):
            run.files.link(f"{run.folder}/{name}", f"{pending.folder}/{name}")
    return counts


def _stored(run: StoredRun, pages: pl.Series) -> pl.DataFrame:
    """These rows of `pages`. No text is read from a file that has none of them."""
    is_wanted, paths = pl.col("page").is_in(pages.implode()), run.paths("pages")
    holding = [path for path in paths if run.part("pages", path, ["page"]).filter(is_wanted).height]
    return pl.concat(run.part("pages", path).filter(is_wanted) for path in holding or paths[:1])


def _possible_variants(known: pl.DataFrame, articles: pl.Series) -> pl.Series:
    """The pages that only the logs know, and that are or may become a variant of one of these."""
    names = variants.any_spelling(articles).str.replace(r"\?.*", "").str.replace(".*/", "")
    is_alike = variants.any_spelling(known["page"]).str.contains_any(
        pl.lit(list(set(names) - {""}), pl.List(pl.String))
    )
    is_unread = ~variants.IS_LISTED & ~pl.col("has_text") | pl.col("variant_of").is_not_null()
    is_variant = pl.col("variant_of").is_in(articles.implode())
    return known.filter(is_unread, is_variant | is_alike, ~pl.col("page").is_in(articles.implode()))["page"]


def _ranked(run: StoredRun, ranker: Ranker, listed: pl.DataFrame) -> tuple[dict[str, pl.DataFrame], Offered, Counts]:
    pages = ranker.rules.of_pages.judge(ranker.model, listed)
    ranking = ranker.rank(pages)
    tables = page_tables(ranker.model, pages) | ranking_tables(ranker, pages, ranking)
    if run.has("interest_bars"):
        tables["interest_bars"] = interest_exclusions(ranker, pages, run.frame("segment_interests"), ranking.mentions)
        # Each segment's ads on a page come with the next night's logs.
        tables["segment_assignments"] = next(run.parts("segment_assignments")).clear()
    counts = Counts.merge([page_counts(pages.frame), assignment_counts(ranker, pages.frame, ranking)])
    return tables, offered_on(ranker, pages, ranking), counts


def _allocations(run: StoredRun, ranker: Ranker, offered: Offered, planned: pl.DataFrame) -> pl.DataFrame:
    """An edited page keeps its part in the night's plan for paced ads, as long as all its ads may still run there."""
    possible = pl.DataFrame(
        [offered.pages["page"].gather(offered.offers["page_row"]), ranker.ads["ad_id"].gather(offered.offers["ad_row"])]
    )
    broken = planned.join(possible, on=["page", "ad_id"], how="anti")
    kept = planned.filter((pl.col("served_as") == "paced").any().over("page")).join(broken, on="page", how="anti")
    fresh = allocate_new_pages(run, offered).join(kept, on="page", how="anti", maintain_order="left")
    return pl.concat([kept, fresh], how="vertical_relaxed")


def _replace_rows(
    pending: PendingRun, run: StoredRun, table: str, pages: pl.Series, rows: pl.DataFrame
) -> Iterator[Counts]:
    """All updates add to one file, so that a day of them does not leave hundreds."""
    key = "pages" if table == "interest_bars" else "page"
    for path in run.paths(table):
        part, keys = path.rpartition("part-")[2].removesuffix(".parquet"), run.part(table, path, [key])
        if part == _UPDATED_PART:
            rows = pl.concat([_without(run.part(table, path), pages), rows], how="vertical_relaxed")
        elif _without(keys, pages).equals(keys):
            yield pending.link_table(table, part, path, keys.height)
        else:
            yield pending.write_table(table, part, _without(run.part(table, path), pages))
    yield pending.write_table(table, _UPDATED_PART, rows)


def _without(rows: pl.DataFrame, pages: pl.Series) -> pl.DataFrame:
    if "page" in rows.columns:
        return rows.filter(~pl.col("page").is_in(pages).fill_null(False))
    lists = rows.with_columns(pl.col("pages").list.filter(~pl.element().is_in(pages)))
    return lists.filter(pl.col("pages").list.len() > 0)
