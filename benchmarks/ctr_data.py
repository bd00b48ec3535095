"""The tables that the CTR benchmarks use, each with its response in `label`. See docs/measurements/ctr.md."""

from pathlib import Path

import numpy as np
import polars as pl

ADS_NUMBERS = ["Daily Time Spent on Site", "Age", "Area Income", "Daily Internet Usage"]


def criteo(folder: Path) -> pl.DataFrame:
    names = ["label", *(f"I{n}" for n in range(1, 14)), *(f"C{n}" for n in range(1, 27))]
    return pl.read_csv(
        folder / "train-10k.txt", separator="\t", has_header=False, new_columns=names, infer_schema=False
    )


def ads(folder: Path) -> pl.DataFrame:
    return pl.read_csv(folder / "ad_10000records.csv").rename({"Clicked on Ad": "label"})


def ads_numbers(folder: Path) -> pl.DataFrame:
    return ads(folder).select(*ADS_NUMBERS, "label")


def movielens(folder: Path) -> pl.DataFrame:
    return movielens_in_turn(folder).drop("turn")


def movielens_in_turn(folder: Path) -> pl.DataFrame:
    """A rating of 4 or 5 is a click, and a film is a page. `turn` runs from 0 to 1 over each user's ratings in time."""

    def read(name: str, separator: str) -> pl.DataFrame:
        text = (folder / name).read_text("latin-1").encode()
        frame = pl.read_csv(text, separator=separator, has_header=False, comment_prefix="#", quote_char=None)
        return frame.rename({name: f"_{place}" for place, name in enumerate(frame.columns)})

    turn = (pl.col("_3").rank("min") / pl.len()).over("_0")
    ratings = read("u.data", "\t").select(user="_0", page="_1", label=pl.col("_2") >= 4, turn=turn)
    users = read("u.user", "|").select(user="_0", age="_1", gender="_2", occupation="_3")
    films = read("u.item", "|").select(
        page="_0",
        year=pl.col("_2").str.slice(-4).cast(pl.Int32),
        genres="g" + pl.concat_str(f"_{place}" for place in range(5, 24)),
    )
    return ratings.join(users, on="user", maintain_order="left").join(films, on="page", maintain_order="left")


def frappe(folder: Path) -> pl.DataFrame:
    """A use of an app is a click. Beside each stand two apps that were not used, in the same context."""
    names = ["label", "user", "item", "daytime", "weekday", "weekend", "place", "cost", "weather", "country", "city"]
    parts = (folder / f"frappe.{part}.libfm" for part in ("validation", "test"))
    frame = pl.concat(pl.read_csv(part, separator=" ", has_header=False, new_columns=names) for part in parts)
    return frame.select(pl.col("label") > 0, pl.exclude("label").str.replace(r"(\d+):1", "v$1"))


def generated(rows: int, sizes: list[int], base_logit: float, seed: int = 0) -> pl.DataFrame:
    """Ids with Zipf's frequencies, in columns of the given sizes. Each id, and each pair of them, moves the chance."""
    world, random = np.random.default_rng(0), np.random.default_rng(seed + 1)
    columns, logits, total = {}, np.full(rows, base_logit), np.zeros((rows, 3))
    for place, size in enumerate(sizes):
        ids = (size ** random.random(rows)).astype(np.int32) - 1
        vectors = world.normal(0, 0.8 / len(sizes) ** 0.5, (size, 3))[ids]
        logits += world.normal(0, 0.8 / len(sizes) ** 0.5, size)[ids] + (vectors * total).sum(1)
        total += vectors
        columns[f"c{place:02}_id"] = ids
    return pl.DataFrame({**columns, "label": random.random(rows) < 1 / (1 + np.exp(-logits))})


PUBLIC = {"criteo": criteo, "movielens": movielens, "frappe": frappe, "ads": ads, "ads-numbers": ads_numbers}
