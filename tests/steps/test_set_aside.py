"""Addresses that one user saw, and that no file lists."""

import polars as pl

from matching.content.model import ContentModel
from matching.storage.runs import open_run


def test_they_are_counted_but_never_described_or_tied_to_a_user(admatch, tmp_path, monkeypatch):
    junk = [f"/shop/diabetes-{n}/golf-size-{n}" for n in range(30)]
    line = '10.0.0.{} - - [02/Mar/2026:10:00:00 +0000] "GET {} HTTP/1.1" 200 5\n'
    (tmp_path / "a.log").write_text(
        "".join(line.format(n, page) for n, page in enumerate(junk + ["/golf-lessons"] * 9))
    )
    (tmp_path / "ads.csv").write_text("ad_id,title\ngolf,Golf lessons\n")
    described, describe = [], ContentModel.describe_pages
    monkeypatch.setattr(
        ContentModel, "describe_pages", lambda model, pages: described.extend(pages["page"]) or describe(model, pages)
    )

    admatch("run", "--logs", tmp_path / "a.log", "--ads", tmp_path / "ads.csv", "--out", tmp_path / "out")

    run = open_run(str(tmp_path / "out"))
    assert set(described) == set(run.frame("user_pages")["page"].drop_nulls()) == {"/golf-lessons"}
    assert dict(run.frame("unassigned", ["page", "reason"]).rows()) == dict.fromkeys(junk, "too_few_users")
    assert run.frame("pages").select(pl.len(), pl.sum("views")).row(0) == (31, 39)
    assert (run.manifest["counts"]["pages"], run.manifest["counts"]["sensitive_views"]) == (31, 0)
    assert "It may be private" in admatch("explain", tmp_path / "out", "--page", junk[0]).out
