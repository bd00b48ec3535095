"""How fast a folder of HTML and a WordPress export are read, on one core. The posts are generated.

python benchmarks/page_reading.py FOLDER [--posts 5000]
"""

import argparse
import time
from pathlib import Path

import numpy as np
from generated_site import texts

from matching.sources.page_files import plan_pages, read_pages
from matching.storage.files import LOCAL

PARAGRAPHS = 12
PAGE = """<!DOCTYPE html><html lang="en"><head><meta charset="utf-8"><title>{title} | The Daily</title>
<link rel="canonical" href="https://daily.example/story-{number}/"><style>{style}</style></head><body>
<header class="site-header"><nav><ul>{menu}</ul></nav></header>
<div id="content"><main><article class="post"><h1>{title}</h1><div class="entry-content">{body}</div></article>
<div class="related"><ul>{related}</ul></div></main><aside class="sidebar"><ul>{recent}</ul></aside></div>
<footer><ul>{menu}</ul><p>© The Daily</p></footer></body></html>"""
ITEM = """<item><title>{title}</title><link>https://daily.example/story-{number}/</link>
<content:encoded><![CDATA[{body}]]></content:encoded><wp:post_id>{number}</wp:post_id>
<wp:post_name>story-{number}</wp:post_name><wp:status>publish</wp:status><wp:post_type>post</wp:post_type>
<category domain="category" nicename="news">News</category>{meta}</item>
"""
META = "<wp:postmeta><wp:meta_key>_edit_last</wp:meta_key><wp:meta_value>1</wp:meta_value></wp:postmeta>"
CHANNEL = """<?xml version="1.0" encoding="UTF-8"?><rss xmlns:wp="http://wordpress.org/export/1.2/"
xmlns:content="http://purl.org/rss/1.0/modules/content/"><channel>{items}</channel></rss>"""


def links(section: str, numbers: range) -> str:
    return "".join(f'<li class="item"><a href="/{section}-{n}/"><span>More on {n}</span></a></li>' for n in numbers)


def write_blog(folder: Path, posts: int) -> None:
    """The same posts of 600 words, as themed pages with 170 links and as an export."""
    paragraphs = texts(np.arange(posts * PARAGRAPHS) % 100, 50, 0.15, np.random.default_rng(0))
    theme = {"menu": links("section", range(70)), "recent": links("story", range(20)), "style": ".a{top:0}" * 2000}
    (folder / "site").mkdir(parents=True)
    items = []
    for number in range(posts):
        own = paragraphs.slice(number * PARAGRAPHS, PARAGRAPHS)
        body = "".join(f"<!-- wp:paragraph --><p>{text}, <b>it’s</b> said.</p><!-- /wp:paragraph -->" for text in own)
        post = {"number": number, "title": own[0][:50], "body": body}
        page = PAGE.format(**post, **theme, related=links("story", range(number, number + 10)))
        (folder / "site" / f"story-{number}.html").write_text(page, "utf-8")
        items.append(ITEM.format(**post, meta=META * 10))
    (folder / "export.xml").write_text(CHANNEL.format(items="".join(items)), "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the posts are written, unless they are there")
    parser.add_argument("--posts", type=int, default=5000)
    options = parser.parse_args()
    if not (options.folder / "export.xml").exists():
        write_blog(options.folder, options.posts)
    for name in ("site", "export.xml"):
        start = time.process_time()
        sources = plan_pages(LOCAL, [str(options.folder / name)])
        pages = sum(batch.height for source in sources for batch in read_pages(LOCAL, source, ()))
        print(f"{name}: {pages:,} pages in {time.process_time() - start:.1f} CPU seconds")


if __name__ == "__main__":
    main()
