"""Files at and past each limit of docs/reference/files.md, each in its own process. The caps are guards."""

import bz2
import gzip
import io
import lzma
import subprocess
import sys
import zipfile

import polars as pl
import pytest
import xlsxwriter

from matching.storage.compression import zstd

READER = """
import resource, sys
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
resource.setrlimit(resource.RLIMIT_DATA, (8 << 30, 8 << 30))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
from matching.sources.page_files import plan_pages, read_pages
from matching.errors import InputError
from matching.storage.files import LOCAL
try:
    print(sum(batch.height for source in plan_pages(LOCAL, sys.argv[1:]) for batch in read_pages(LOCAL, source, ())))
except InputError as refusal:
    print(refusal)
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""
MOST_KILOBYTES = 1_500_000
TABLE = "url,text\n/a,golf\n"
LAUGHS = '<!DOCTYPE rss [<!ENTITY a0 "ha">' + "".join(f'<!ENTITY a{n + 1} "{f"&a{n};" * 10}">' for n in range(9)) + "]>"


def bomb(compress, start=TABLE):
    """Four gigabytes of line ends. Archives may be joined end to end."""
    return compress(start.encode()) + compress(b"\n" * (1 << 22)) * 1000


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(members):
    def write(buffer):
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(name, content)

    return written(write)


def xlsx_with_stray_cell(row, column):
    def write(buffer):
        with xlsxwriter.Workbook(buffer) as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, ["url", "text"])
            sheet.write_row(1, 0, ["/a", "golf"])
            sheet.write(row, column, "stray")

    return written(write)


def ods_of_one_repeated_cell():
    cell = '<table-cell t:number-columns-repeated="90"><p>x</p></table-cell>'
    namespace = '"urn:oasis:names:tc:opendocument:xmlns:table:1.0"'
    table = f'<table xmlns={namespace} xmlns:t={namespace}><table-row t:number-rows-repeated="1000000">{cell}'
    return zipped({"mimetype": "", "content.xml": table + "</table-row></table>"})


def parquet_of_one_repeated_text():
    return written(pl.select(url=pl.repeat("/a", 20_000), text=pl.lit("golf " * 40_000)).write_parquet)


def wide(columns):
    return "url,text" + "".join(f",c{n}" for n in range(columns - 2)) + ("\n/a,golf" + ",1" * (columns - 2)) * 100


def json_line(more):
    return f'{{"url": "/a", "text": "golf", {more}}}\n'


def nested_json(depth):
    return json_line('"x": ' + '{"a": ' * (depth - 1) + "1" + "}" * (depth - 1))


def export(content="golf", more="", prolog=""):
    return (
        f'{prolog}<rss xmlns:wp="http://wordpress.org/export/1.2/" xmlns:c="http://purl.org/rss/1.0/modules/content/">'
        f"<channel><item><link>/a</link><c:encoded><![CDATA[{content}]]></c:encoded>{more}"
        "<wp:status>publish</wp:status><wp:post_type>post</wp:post_type></item></channel></rss>"
    )


PAST = {
    "line.csv": (lambda: TABLE + "a" * 21_000_000, "16,000,000 characters"),
    "cell.parquet": (
        lambda: written(pl.DataFrame({"url": "/a", "text": "a" * 16_000_001}).write_parquet),
        "16,000,000",
    ),
    "columns.csv": (lambda: wide(2001), "limit of 2,000"),
    "keys.jsonl": (lambda: "".join(json_line(f'"x": {{"k{n}": 1}}') for n in range(30_000)), "2,000 different keys"),
    "deep.jsonl": (lambda: nested_json(900), "limit of 24 deep"),
    "deep.json": (lambda: f"[{nested_json(1_000_000)}]", "limit of 24 deep"),
    "bomb.csv.gz": (lambda: bomb(gzip.compress), "250 times"),
    "bomb.csv.bz2": (lambda: bomb(bz2.compress), "250 times"),
    "bomb.csv.zst": (lambda: bomb(zstd.compress), "250 times"),
    "bomb.csv.xz": (lambda: bomb(lzma.compress), "250 times"),
    "bomb.xlsx": (lambda: zipped({"[Content_Types].xml": "", "xl/sharedStrings.xml": " " * 70_000_000}), "250 times"),
    "bomb.parquet": (parquet_of_one_repeated_text, "1,000 times"),
    "stray.xlsx": (lambda: xlsx_with_stray_cell(1_048_575, 16_383), "25,000,000 cells"),
    "repeated.ods": (ods_of_one_repeated_cell, "25,000,000 cells"),
    "bomb.html.gz": (lambda: bomb(gzip.compress), "limit of 10 MB"),
    "deep.html": (lambda: "<div>" * 1_000_000, "2,048 deep"),
    "deep-cell.csv": (lambda: TABLE + "/b," + "<div>" * 3000 + "</div>", "2,048 deep"),
    "bomb.xml.gz": (lambda: bomb(gzip.compress, export().removesuffix("</channel></rss>")), "250 times"),
    "post.xml": (lambda: export("golf " * 2_100_000), "10 MB for a text"),
    "deep.xml": (lambda: export(more="<a>" * 100_000), "256 for the depth"),
    "entities.xml": (lambda: export(more="<title>&a9;</title>", prolog=LAUGHS), "DOCTYPE"),
}
WITHIN = {
    "cell.csv": (lambda: 'url,text\n/a,"' + "golf tip\n" * 1_700_000 + '"', 1),
    "columns.csv": (lambda: wide(2000), 100),
    "unnamed.csv": (lambda: "url,text" + "," * 16_000 + "\n" + "/a,golf\n" * 50_000, 50_000),
    "deep.jsonl": (lambda: nested_json(24) * 100, 100),
    "stray.xlsx": (lambda: xlsx_with_stray_cell(100, 16_383), 1),
    "menus.html": (lambda: "<nav>a</nav>x<div role=navigation>b</div><h1>c</h1>" * 50_000, 1),
    "spans.html": (lambda: "<p>" + f"<span>{'golf club ' * 25}</span>{'and more ' * 20}" * 19_000, 1),
    "lists.html": (lambda: ("<ul><li>golf <a href=x>y</a>" * 1000 + "</li></ul>" * 1000) * 6, 1),
    "brackets.xml": (lambda: export("[a " * 3_000_000), 1),
}


def outcome(path, content):
    """How many pages were read, or the refusal."""
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    done = subprocess.run([sys.executable, "-c", READER, path], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-500:]
    *printed, kilobytes = done.stdout.splitlines()
    assert int(kilobytes) < MOST_KILOBYTES
    return "\n".join(printed)


pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")


@pytest.mark.parametrize("name", PAST)
def test_a_file_past_a_limit_is_refused_by_name(tmp_path, name):
    content, limit = PAST[name]
    refusal = outcome(tmp_path / name, content())
    assert name in refusal
    assert limit in refusal


@pytest.mark.parametrize("name", WITHIN)
def test_an_awkward_file_within_the_limits_is_read(tmp_path, name):
    content, pages = WITHIN[name]
    assert outcome(tmp_path / name, content()) == str(pages)
