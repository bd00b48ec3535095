"""Which of a run's categories are IAB's, and under which number the ad industry knows their list."""

import polars as pl

from matching.content.taxonomy import Taxonomy

# From AdCOM's list of category taxonomies, which OpenRTB's `segtax` shares.
SEGTAX_2_1, SEGTAX_2_2, SEGTAX_3_1 = 5, 6, 9
_IN_VERSION_2 = {("1", "Automotive"), ("150", "Events and Attractions"), ("680", "Video Gaming")}
_NEW_IN_2_2 = ("v9i3On", "Sensitive Topics")


def taxonomy_table(taxonomy: Taxonomy) -> pl.DataFrame:
    """(id, category, sensitive, iab_id, segtax). A user's own category has no IAB id, though its name may be IAB's."""
    named = set(zip(taxonomy.ids, taxonomy.paths, strict=True))
    table = pl.DataFrame(
        [taxonomy.ids, taxonomy.paths, taxonomy.sensitive, taxonomy.iab_ids],
        {"id": pl.String, "category": pl.String, "sensitive": pl.Boolean, "iab_id": pl.String},
        orient="col",
    )
    if named >= _IN_VERSION_2:
        is_iab, segtax = pl.lit(True), SEGTAX_2_2 if _NEW_IN_2_2 in named else SEGTAX_2_1
    else:
        is_iab, segtax = pl.col("id") == pl.col("iab_id"), SEGTAX_3_1
    return table.with_columns(iab_id=pl.when(is_iab).then("id"), segtax=pl.when(is_iab).then(pl.lit(segtax, pl.Int32)))
