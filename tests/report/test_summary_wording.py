from types import SimpleNamespace

import polars as pl

from matching.report.summary import summary_lines


def test_one_page_and_many_segments_read_as_sentences():
    manifest = {
        "counts": {"segments": 7, "pages": 1, "pages_with_text": 1},
        "findings": {"segments": {"previous_run": "a", "appeared": [], "ended": []}},
        **{"inputs": {}, "notes": [], "folder": "runs/b", "copies": [], "tables": {}},
    }
    segments = pl.DataFrame({"label": list("ABCDEFG"), "users": 1})
    lines = dict(summary_lines(SimpleNamespace(manifest=manifest, folder="out/runs/b", frame=lambda _: segments)))
    assert lines["Pages"] == "1, of which 1 has a text"
    assert "E (1 user); and 2 more. Since" in lines["Segments"]
