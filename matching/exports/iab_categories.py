"""IAB's categories for pages that a site files under names of its own, such as "Baking"."""

import polars as pl
from threadpoolctl import threadpool_limits

from matching.content.model import FIT_PAGES, fit_content
from matching.content.pages import category_table, classify_pages, in_sample_order
from matching.content.settings import ContentSettings
from matching.content.taxonomy import taxonomy_table
from matching.storage.runs import StoredRun


@threadpool_limits.wrap(1, "blas")  # the products are small, so further threads would only spin
def builtin_categories(run: StoredRun, pages: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
    """(page, category, probability) by the text alone, and the taxonomy table of those categories.

    The run's own probabilities will not do: the site's category has taken the place of IAB's that means the same, so
    the runner-up is an unrelated one.
    """
    settings = run.manifest["settings"]
    content = ContentSettings(settings["language"], settings["embedding"])
    unfiled = run.frame("pages").drop("category").with_columns(pl.col("categories").list.head(0))
    sample = in_sample_order(unfiled, None, settings["min_users"], settings["seed"]).head(FIT_PAGES)
    model = fit_content(
        sample.sort("page").drop("draw"),
        None,
        taxonomy=None,
        labels=None,
        settings=content,
        seed=settings["seed"],
        keep_builtin=True,
    )
    classified = classify_pages(model, unfiled.filter(pl.col("page").is_in(pages.implode())))
    return category_table(model, classified.frame[["page"]], classified.descriptions), taxonomy_table(model.taxonomy)
