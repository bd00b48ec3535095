"""Write clicks.csv, an ad server's generated report on the rates in ctr.csv: `python make_clicks.py [FILE]`."""

import csv
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from random import Random

FOLDER = Path(__file__).parent
SEED = 2026
RATE_OF_OTHERS = 0.008
RETIRED_AD = "winter-boots"
NEW_ADS = {"festival-2099", "golf-fitting"}
BOOKED_FOR_MARCH = {
    "wristwatches",
    "family-car",
    "lemon-tea",
    "air-purifiers",
    "relief-appeal",
    "newsletter",
    "podcast",
}


def read(name: str) -> list[dict[str, str]]:
    with (FOLDER / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def words(*texts: str) -> set[str]:
    return set(re.findall(r"[a-z]{4,}", " ".join(texts).lower()))


def report_rows(rng: Random) -> Iterator[tuple[str, str, int, int]]:
    """Each ad ran on the pages that share its keywords, and with fewer clicks on a few others."""
    pages = [page for page in read("pages.csv") if page["text"]]
    rates = {row["ad_id"]: float(row["pctr"]) for row in read("ctr.csv") if not row["page"] and not row["category"]}
    for ad in [*read("ads.csv"), {"ad_id": RETIRED_AD, "keywords": ""}]:
        for page in pages if ad["ad_id"] not in NEW_ADS | BOOKED_FOR_MARCH else ():
            fits = bool(words(ad["keywords"]) & words(page["title"], page["text"]))
            if fits or rng.random() < 0.06:
                impressions = round(rng.lognormvariate(7.5 if fits else 5.5, 1.2)) + 1
                rate = rates.get(ad["ad_id"], RATE_OF_OTHERS) * rng.lognormvariate(0 if fits else -0.9, 0.25)
                yield ad["ad_id"], page["url"], impressions, sum(rng.random() < rate for _ in range(impressions))


if __name__ == "__main__":
    rows = list(report_rows(Random(SEED)))
    destination = Path(sys.argv[1]) if len(sys.argv) > 1 else FOLDER / "clicks.csv"
    with destination.open("w", encoding="utf-8", newline="") as file:
        report = csv.writer(file, lineterminator="\n")
        report.writerows([["Report", "Delivery by creative and page"], ["Date range", "2026-02-01 to 2026-02-28"], []])
        report.writerow(["Creative ID", "Page URL", "Ad server impressions", "Ad server clicks"])
        report.writerows((ad, url, f"{impressions:,}", clicks) for ad, url, impressions, clicks in rows)
        report.writerow(["Total", "--", f"{sum(row[2] for row in rows):,}", f"{sum(row[3] for row in rows):,}"])
