import pytest

from matching.ranking.settings import RelevanceSettings
from matching.ranking.top_k import best_ads

# Each page's ad, then a page and an ad that suit nothing.
GERMAN = {
    "Mit dem richtigen Griff fliegt der Ball weiter. Wir zeigen, wie Sie mit dem Golfschläger das Handicap senken.": (
        "Golfschläger und Bälle für Ihr Handicap"
    ),
    "Für ein gutes Brot braucht man nur Mehl, Wasser und Salz. Der Teig ruht über Nacht und kommt dann in den Ofen.": (
        "Mehle aus der Mühle für Brote aus dem eigenen Ofen"
    ),
    "Wer ein Haus kaufen will, sollte die Zinsen der Banken vergleichen. Mit Eigenkapital wird der Kredit günstiger.": (
        "Günstige Kredite für Häuser: jetzt Zinsen vergleichen"
    ),
    "Junge Hunde brauchen Impfungen und das richtige Futter. Der Tierarzt prüft auch die Zähne der Welpen.": (
        "Gesundes Futter für Hunde und Welpen"
    ),
    "Die Parteien streiten über die Rente, und die Regierung hat noch keine Mehrheit im Parlament gefunden.": (
        "Winterreifen für Ihr Auto montieren lassen"
    ),
}
JAPANESE = {
    "ゴルフのスイングを改善するには、ゴルフクラブの握り方が大切です。": "ゴルフクラブのセール",
    "小麦粉と水と塩だけで、おいしいパンを焼くことができます。小麦粉の選び方がパンの味を決めます。": "パン用の小麦粉",
    "住宅ローンの金利を銀行ごとに比較しましょう。": "低金利の住宅ローン",
    "国会では年金についての議論が続いています。": "冬用タイヤの交換",
}


@pytest.mark.parametrize(("site", "language"), [(GERMAN, "german"), (JAPANESE, "japanese")], ids=["german", "japanese"])
def test_a_site_in_another_language_gets_the_right_ads_and_no_others(content, site, language):
    pages, ads = content.pages(*site), content.ads(*site.values())
    model = content.fit(pages, ads, language=language)
    found = best_ads(model.describe_pages(pages), model.describe_ads(ads), 3, RelevanceSettings())
    assert found.select("page_row", "ad_row").rows() == [(row, row) for row in range(len(site) - 1)]
    (note,) = model.notes
    assert "--embedding sentence-transformers/paraphrase-multilingual" in note


@pytest.mark.parametrize(("site", "language"), [(GERMAN, "german"), (JAPANESE, "none")], ids=["german", "japanese"])
def test_by_default_a_site_is_read_as_if_its_language_had_been_given(content, site, language):
    pages, ads = content.pages(*site), content.ads(*site.values())
    told, found = content.fit(pages, ads, language=language), content.fit(pages, ads)
    assert found.language == language
    assert "is not read as English" in found.notes[0]
    assert (told.describe_pages(pages).words != found.describe_pages(pages).words).nnz == 0


def test_a_language_that_the_text_belies_is_pointed_out(content):
    assert "seems to be in German, not French" in content.fit(content.pages(*GERMAN), language="fr").notes[0]


def test_english_needs_no_note(sample_site):
    assert sample_site[2].notes == []
