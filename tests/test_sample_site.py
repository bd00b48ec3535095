import csv
import gzip
import ipaddress
import subprocess
import sys
from pathlib import Path

import matching
from matching.urls import page_key

SAMPLE = Path(__file__).parents[1] / "sample_logs"
TAXONOMY = Path(matching.__file__).parent / "content" / "data" / "taxonomy.tsv"
DOCUMENTATION_NETWORKS = ["192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32"]


def rows(path, delimiter=","):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def values(file_name, column):
    return {row[column] for row in rows(SAMPLE / file_name)} - {""}


def log_lines(path=SAMPLE / "access.log.gz"):
    return gzip.decompress(path.read_bytes()).decode().splitlines()


def pages():
    return {page_key(url) for url in values("pages.csv", "url")}


def category_paths():
    paths = {}
    for row in rows(TAXONOMY, "\t"):  # a parent comes before its children
        paths[row["id"]] = f"{paths[row['parent_id']]} > {row['name']}" if row["parent_id"] else row["name"]
    return set(paths.values())


def test_the_script_reproduces_the_committed_log(tmp_path):
    subprocess.run([sys.executable, SAMPLE / "make_log.py", tmp_path / "again.log.gz"], check=True)
    # The content, not the archive: builds of zlib compress differently.
    assert log_lines(tmp_path / "again.log.gz") == log_lines()


def test_the_script_reproduces_the_committed_click_report(tmp_path):
    subprocess.run([sys.executable, SAMPLE / "make_clicks.py", tmp_path / "again.csv"], check=True)
    assert (tmp_path / "again.csv").read_text() == (SAMPLE / "clicks.csv").read_text()


def test_every_page_is_requested_in_the_log():
    requested = {page_key(line.split()[6]) for line in log_lines() if '"GET ' in line}
    assert len(pages()) == 60
    assert pages() <= requested


def test_the_log_holds_only_addresses_reserved_for_documentation():
    networks = [ipaddress.ip_network(network) for network in DOCUMENTATION_NETWORKS]
    clients = {line.split()[0] for line in log_lines() if '"GET ' in line}
    assert len(clients) > 500
    assert [client for client in clients if not any(ipaddress.ip_address(client) in net for net in networks)] == []


def test_the_ctr_file_names_ads_pages_and_categories_that_exist():
    for column, known in [("ad_id", values("ads.csv", "ad_id")), ("page", pages()), ("category", category_paths())]:
        named = values("ctr.csv", column)
        assert named
        assert named <= known


def test_blocked_categories_are_in_the_built_in_taxonomy():
    blocked = {path for cell in values("ads.csv", "blocked_categories") for path in cell.split(";")}
    assert blocked
    assert blocked <= category_paths()
