"""Writes the sample's pages as a static site with slots for ads: python sample_logs/make_site.py FOLDER

It expects the `json` export in FOLDER/ads.
"""

import csv
import re
import sys
from html import escape
from pathlib import Path
from urllib.parse import urlsplit

PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<link rel="icon" href="data:,">
<style>
  :root {{ color-scheme: light dark; font: 18px/1.6 Georgia, serif; }}
  body {{ max-width: 728px; margin: 0 auto; padding: 16px 16px 64px; }}
  header {{ display: flex; flex-wrap: wrap; gap: 0 16px; align-items: baseline; padding-bottom: 10px;
    border-bottom: 1px solid #8886; font: 15px/2 system-ui, sans-serif; }}
  header b {{ font: bold 22px/2 Georgia, serif; margin-right: 12px; }}
  a {{ color: inherit; }}
  header a {{ text-decoration: none; }}
  h1 {{ line-height: 1.2; }}
  h2 {{ clear: both; font-size: 20px; }}
  [data-admatch] {{ margin: 20px auto; max-width: 100%; }}
  @media (min-width: 700px) {{ .beside {{ float: right; margin: 6px 0 12px 24px; }} }}
</style>
<script async src="{export}/admatch.js" data-remember="true"></script>
<header><a href="/"><b>The Example Journal</b></a> {sections}</header>
<main>
{banner}
<h1>{title}</h1>
{box}
<p>{text}</p>
<h2>Read next</h2>
<ul>{links}</ul>
</main>
"""
SLOT = '<div class="{place}" data-admatch="{0}x{1}" style="width: {0}px; height: {1}px"></div>'
SECTIONS = ["/sports", "/science", "/finance", "/movies", "/health"]


def write_site(folder: Path, export: str = "/ads") -> None:
    with (Path(__file__).parent / "pages.csv").open(encoding="utf-8") as table:
        pages = {urlsplit(row["url"]).path: row for row in csv.DictReader(table)}

    def link(path: str) -> str:
        return f'<a href="{path}/">{escape(pages[path]["title"])}</a>'

    for path, page in pages.items():
        sizes = re.findall(r"(\d+)x(\d+)", page["sizes"]) or [("728", "90"), ("300", "250")]
        section = "/" + path.split("/")[1]
        others = [other for other in pages if other.startswith(section) and other.count("/") > 1 and other != path]
        content = PAGE.format(
            title=escape(page["title"]),
            text=escape(page["text"]),
            export=export,
            sections=" ".join(map(link, SECTIONS)),
            banner="".join(SLOT.format(*size, place="above") for size in sizes if int(size[1]) < 200),
            box="".join(SLOT.format(*size, place="beside") for size in sizes if int(size[1]) >= 200),
            links="".join(f"<li>{link(other)}" for other in others),
        )
        file = folder / path.strip("/") / "index.html"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content, "utf-8")


if __name__ == "__main__":
    write_site(Path(sys.argv[1]))
