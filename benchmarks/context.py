"""What do pages with opaque addresses gain by borrowing context, in a run with `--allow unread` and no pages?

python benchmarks/context.py [--wikispeedia DATA] [--share 0.25] [--seed 0]

A share of the articles get an address such as /p/81f3c9a2. What they borrow is compared with a run that knows them: on
the sample site by their whole text, and in Wikispeedia (DATA holds access.log.gz) by their titles. Wikispeedia's ads
are one for each built-in category, made of its keywords.
"""

import argparse
import contextlib
import gzip
import hashlib
import io
import re
import tempfile
from pathlib import Path

import polars as pl

from beam_jobs.cli import main as admatch
from matching.content.taxonomy import SEPARATOR, builtin_taxonomy
from matching.ranking.exclusions import PAGE_EXCLUSIONS
from matching.storage.runs import StoredRun, open_run
from matching.urls import page_key

SAMPLE = Path(__file__).parents[1] / "sample_logs"
SUBJECT = pl.col("category").str.split(SEPARATOR).list.first()


def run(out: Path, *options: str) -> StoredRun:
    with contextlib.redirect_stdout(io.StringIO()):
        if admatch(["run", *options, "--date=2026-03-08", f"--out={out}"]):
            raise SystemExit(1)
    return open_run(str(out))


def hide(log: Path, out: Path, articles: str, share: float, seed: int) -> pl.DataFrame:
    """Writes the log with some addresses made opaque, and gives (page, hidden)."""
    names: dict[str, str] = {}

    def renamed(address: re.Match[str]) -> str:
        page = page_key(address[0])
        digest = hashlib.sha256(f"{seed} {page}".encode()).hexdigest()
        return names.setdefault(page, f"/p/{digest[8:16]}") if int(digest[:8], 16) < share * 16**8 else address[0]

    out.write_text(re.sub(articles, renamed, gzip.decompress(log.read_bytes()).decode()))
    return pl.DataFrame({"page": list(names), "hidden": list(names.values())})


def compare(known: StoredRun, blind: StoredRun, names: pl.DataFrame) -> None:
    reasons = known.frame("unassigned", ["page", "reason"])
    truth = known.frame("pages").select("page", "views", "users", subject=SUBJECT).join(reasons, on="page", how="left")
    found = blind.frame("pages").select(hidden="page", borrowed=pl.col("context").is_not_null(), guess=SUBJECT)
    first = blind.frame("assignments").filter(rank=1).select(hidden="page", ad_id="ad_id")
    pages = names.join(truth, on="page").join(found, on="hidden").join(first, on="hidden", how="left")
    pages = pages.filter(pl.col("users") >= 5)
    borrowed, served = pages.filter("borrowed"), pages.drop_nulls("ad_id")
    relevant = known.frame("candidates", ["page", "ad_id"])
    suited = served.join(relevant, on=["page", "ad_id"], how="semi")
    best_single = max(served.join(relevant, on="page", suffix="_any")["ad_id_any"].value_counts()["count"], default=0)
    barred = pages.filter(pl.col("reason").is_in(PAGE_EXCLUSIONS))
    print(f"opaque pages with 5 users or more: {pages.height}")
    print(f"  get an ad: {served.height}, with {sum(served['views']) / sum(pages['views']):.0%} of their views")
    print(f"  the first ad is relevant to the real page: {suited.height}; the best single ad would be: {best_single}")
    right, commonest = borrowed.filter(pl.col("guess") == pl.col("subject")), borrowed["subject"].value_counts()
    print(f"  right subject: {right.height} of {borrowed.height}; always the commonest: {max(commonest['count'])}")
    print(f"  barred when known: {barred.height}, of which get an ad: {barred['ad_id'].count()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--wikispeedia", type=Path)
    parser.add_argument("--share", type=float, default=0.25)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if arguments.wikispeedia:
            log, articles, texts = arguments.wikispeedia / "access.log.gz", r'/wiki/[^\s"]+', []
            ads = [(category.id, category.text) for category in builtin_taxonomy().categories]
            pl.DataFrame(ads, ["ad_id", "title"], orient="row").write_csv(folder / "ads.csv")
            catalogue = [f"--ads={folder / 'ads.csv'}"]
        else:
            log, articles = (
                SAMPLE / "access.log.gz",
                r'/(?:sports|science|finance|movies|health|news)/[\w-]+(?=[\s"?/])',
            )
            texts, catalogue = [f"--pages={SAMPLE / 'pages.csv'}"], [f"--{n}={SAMPLE / n}.csv" for n in ("ads", "ctr")]
        names = hide(log, folder / "opaque.log", articles, arguments.share, arguments.seed)
        known = run(folder / "known", f"--logs={log}", *catalogue, *texts)
        compare(known, run(folder / "blind", f"--logs={folder / 'opaque.log'}", "--allow=unread", *catalogue), names)


if __name__ == "__main__":
    main()
