import polars as pl

import matching
from matching.ranking.interests import interests_of
from matching.ranking.stored import load_ranker
from matching.storage.runs import open_run


def test_a_broad_category_does_not_let_a_sensitive_ad_follow_readers(tmp_path):
    pages = pl.DataFrame({"url": ["/golf"], "text": ["Golf putters and clubs for your swing"]})
    titles = ["Insulin pens and blood sugar meters for diabetes", "Golf putters and golf clubs"]
    ads = pl.DataFrame({"ad_id": ["insulin", "putters"], "title": titles, "category": "Hobbies & Interests"})
    matching.match(pages.to_pandas(), ads.to_pandas(), out=tmp_path / "out")
    ranker = load_ranker(open_run(str(tmp_path / "out")))
    reading = pl.DataFrame({"segment": 1, "ad_id": ads["ad_id"], "reading": 10, "relevant": 9})

    assert interests_of(ranker, [reading], use_sensitive=False)["ad_id"].to_list() == ["putters"]
    assert interests_of(ranker, [reading], use_sensitive=True)["ad_id"].to_list() == ["insulin", "putters"]
