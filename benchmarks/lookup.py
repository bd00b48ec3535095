"""How long does the serving side wait? On a generated site, with logs, dates, rules and click rates.

python benchmarks/lookup.py FOLDER [--pages 100000] [--ads 2000]

The first call makes the site and its run in FOLDER. A later one, in a process that has imported nothing yet, times it.
"""

import argparse
import random
import resource
import statistics
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import matching

TOPICS, USERS, CALLS = 100, 20_000, 20_000


def make_run(folder: Path, pages: int, ads: int) -> None:
    import polars as pl

    from beam_jobs.cli import main as admatch
    from matching.content.taxonomy import builtin_taxonomy

    rng, taxonomy, today = random.Random(0), builtin_taxonomy(), datetime.now(UTC).date()
    plain = [words for words, marked in zip(taxonomy.keywords, taxonomy.sensitive, strict=True) if not marked]
    topics = rng.sample([words for words in plain if len(words) >= 8], TOPICS)

    def text(number: int, words: int) -> str:
        return " ".join(rng.choices(topics[number % TOPICS], k=words))

    def ad(number: int) -> dict:
        start = today + timedelta(rng.randint(-30, 3))
        return {
            "ad_id": f"ad{number}",
            "title": text(number, 5),
            "bid": rng.uniform(0.2, 3),
            "start": start,
            "end": start + timedelta(rng.randint(25, 90)),
            "exclusive_group": f"group{rng.randrange(300)}",
            "negative_keywords": text(rng.randrange(TOPICS), 1) if number % 4 == 0 else "",
            "pctr": rng.uniform(0.002, 0.03),
        }

    folder.mkdir(parents=True, exist_ok=True)
    pl.DataFrame({"url": f"/story/{n}", "text": text(n, 15)} for n in range(pages)).write_csv(folder / "pages.csv")
    catalogue = pl.DataFrame(map(ad, range(ads)))
    catalogue.drop("pctr").write_csv(folder / "ads.csv")
    catalogue.select("ad_id", "pctr").write_csv(folder / "ctr.csv")
    with (folder / "access.log").open("w") as log:
        for user in range(USERS):
            for view in range(8):
                page = (int((pages / TOPICS) ** rng.random()) - 1) * TOPICS + user % 10 * 10 + rng.randrange(10)
                when = f"{datetime(2026, 3, 1) + timedelta(seconds=user * 20 + view * 90):%d/%b/%Y:%H:%M:%S}"
                log.write(f'10.0.{user // 250}.{user % 250} - - [{when} +0000] "GET /story/{page} HTTP/1.1" 200 900\n')
    files = [f"--{name}={folder / name}.csv" for name in ("pages", "ads", "ctr")]
    # The run is two days old, so that ads have ended and started since.
    admatch(["run", f"--logs={folder}/access.log", *files, f"--date={today - timedelta(2)}", f"--out={folder}/out"])


def once(label: str, work: Callable[[], object]) -> None:
    start = time.perf_counter()
    work()
    print(f"{label:<52}{time.perf_counter() - start:8.3f} s")


def often(label: str, work: Callable[..., object], calls: list[tuple]) -> None:
    times = []
    for arguments in calls:
        start = time.perf_counter()
        work(*arguments)
        times.append((time.perf_counter() - start) * 1e6)
    print(f"{label:<52}{statistics.median(times):8.0f} µs, 99% under {statistics.quantiles(times, n=100)[-1]:.0f}")


def time_run(out: Path) -> None:
    once("load_run, with its imports", lambda: matching.load_run(out))
    run, rng = matching.load_run(out), random.Random(1)
    once("the first recommend", lambda: run.recommend("/story/0"))
    pages = run.manifest["counts"]["pages"]

    def keys(count: int, among: int = pages) -> list[str]:
        return [f"/story/{rng.randrange(among)}" for _ in range(count)]

    def urls(count: int, among: int = pages) -> list[str]:
        return [f"https://www.example.com{key}/?utm_source=feed&fbclid={rng.random()}" for key in keys(count, among)]

    often("a known page, by key", run.recommend, [(key,) for key in keys(CALLS)])
    often("by a URL that it never saw spelt so", run.recommend, [(url,) for url in urls(CALLS)])
    often("by key, with 20 pages of history", run.recommend, [(key, keys(20, 2000)) for key in keys(CALLS)])
    earlier = urls(2000, 2000)
    often("by a new URL, with 5 URLs of history", run.recommend, [(url, rng.sample(earlier, 5)) for url in urls(CALLS)])
    often("candidates", run.candidates, [(key,) for key in keys(CALLS)])

    def new_page(page: str) -> object:
        return run.recommend(page, text="How to choose a golf putter that suits your swing. " * 40)

    once("the first new page, by its text", lambda: new_page("/new"))
    often("a further new page", new_page, [(f"/new/{n}",) for n in range(50)])
    often("the same new page again", new_page, [("/new",)] * CALLS)
    print(f"{'peak memory':<52}{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:8.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pages", type=int, default=100_000)
    parser.add_argument("--ads", type=int, default=2_000)
    arguments = parser.parse_args()
    if (arguments.folder / "out" / "run.json").exists():
        time_run(arguments.folder / "out")
    else:
        make_run(arguments.folder, arguments.pages, arguments.ads)
        print("The run is made. Call this again to time it.")


if __name__ == "__main__":
    main()
