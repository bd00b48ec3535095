from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import matching
from matching.content.pages import as_listed, with_traffic
from matching.safety.pages import THRESHOLD, risk_detail, risk_table, with_risks
from matching.sources.pages import conform_pages

STORIES = Path(__file__).parents[2] / "benchmarks" / "data" / "safety_stories.tsv"
FILLER = "The committee met again on Thursday to go over the plans for the new library and its reading rooms. "


def judged(texts, titles="", urls=None, unsafe_words=()):
    urls = urls or [f"/{number:04}" for number in range(len(texts))]
    listed = conform_pages(pl.DataFrame({"url": urls, "text": texts, "title": titles}), "pages")
    return with_risks(with_traffic(as_listed(listed), has_logs=False), unsafe_words)


def risks(text, title="", url="/a"):
    return set(judged([text], title, [url])["risks"][0])


@pytest.mark.parametrize(
    ("text", "risk"),
    [
        ("Our colleague passed away on Sunday. The funeral is on Friday.", "death"),
        ("We lost the baby at eleven weeks. There was no heartbeat at the scan.", "death"),
        ("Living with a terminal diagnosis", "death"),
        ("What I packed away after my mum died", "death"),
        ("Comedy star has died. He played the hero's father in six films and a television series.", "death"),
        ("Cup-winning striker dies at 70. He scored 200 league goals for the club.", "death"),
        ("Two killed in shooting at golf club", "death"),
        ("Winger is in a coma and may be left paralysed by the collision, his club says.", "death"),
        ("Rescuers search the rubble after the earthquake.", "disaster"),
        ("Passenger missing after falling overboard from cruise ship", "disaster"),
        ("Ferry sinks off the island", "disaster"),
        ("Bank manager JAILED for embezzlement", "crime"),
        ("White supremacists chanted racial slurs.", "hate"),
        ("Free porn videos", "adult"),
        ("Troops shelled the port all night, and the ceasefire is over.", "war"),
        ("Jihadist cell planned a terror attack on the airport.", "terrorism"),
        ("Where to score cocaine and ketamine at the festival", "drugs"),
        ("Used handguns and rifle ammunition at low prices", "arms"),
        ("Nach dem Erdbeben suchen Rettungskräfte in den Trümmern.", "disaster"),
        ("Der Mann stand wegen eines Vergewaltigungsversuchs vor Gericht.", "crime"),
        ("Le romancier est décédé hier, et sera inhumé dans son village.", "death"),
        ("Los bombardeos sobre el puerto no cesan y las tropas se retiran.", "war"),
        ("Il tabaccaio è stato accoltellato durante una rapina.", "crime"),
        ("Duas pessoas morreram na estrada durante a noite.", "death"),
        ("Bij de schietpartij in het café is een man neergeschoten.", "crime"),
        ("W pożarze hotelu zginęły cztery osoby.", "death"),
    ],
)
def test_a_page_has_the_risk_that_it_is_about(text, risk):
    assert risk in risks(text)


@pytest.mark.parametrize(
    "text",
    [
        "Don't go overboard: what is missing from your cruise packing list?",
        "Is your teenager missing out on sleep?",
        "How I lost the baby weight, and why my fine was a miscarriage of justice.",
        "A killer recipe that is to die for.",
        "Murder them from the baseline. You will murder every short shot, and win the tennis match.",
        "Food porn: oilseed rape in bloom, seen with the naked eye.",
        "Grapes and drapes from Middlesex and Scunthorpe.",
        "In the sequel the villain is killed by a dragon, and the film's best character dies too.",
        "Die Suppe war gut, und dies war die beste Torte, die es gab.",
        "Canvas tote with leather handles",
        "Nike Air Zoom Pegasus 41 GTX, UK 9.5, SKU FQ1356-002",
    ],
)
def test_fiction_figures_of_speech_and_lookalikes_are_safe(text):
    assert risks(text) == set()


@pytest.mark.parametrize(
    "text",
    [
        "Två personer sköts ihjäl på golfklubben i går kväll, och polisen har gripit en man.",
        "Na golfovém hřišti zemřeli dva lidé, policie zadržela podezřelého muže.",
        "Kaksi ihmistä kuoli ammuskelussa, ja poliisi on ottanut miehen kiinni.",
        "Doi oameni au murit după un atac armat, iar poliția a reținut un bărbat.",
        "Golf kulübünde iki kişi öldü, polis bir adamı gözaltına aldı.",
        "Dua orang tewas dalam penembakan di klub golf, dan polisi telah menangkap seorang pria.",
        "To personer blev dræbt i aftes, og politiet har anholdt en mand, som nægter sig skyldig.",
        "В гольф-клубе погибли два человека.",
        "ゴルフ場で2人が死亡",
        "قتل شخصان في نادي الغولف",
    ],
)
def test_a_text_in_a_language_that_nothing_reads_is_unread(text):
    assert "unread" in risks(text)


def test_a_quotation_in_another_script_leaves_a_page_read_and_an_address_alone_is_never_unread():
    assert risks(FILLER * 3 + "The sign said Добро пожаловать.") == set()
    assert risks("", url="/новости/гольф") == set()


def test_a_passing_mention_in_a_long_page_counts_less_than_the_same_words_in_its_title():
    assert risks(FILLER * 6 + "A treasurer was once jailed for fraud. " + FILLER * 6) == set()
    assert risks(FILLER * 12, title="Treasurer jailed for fraud") == {"crime"}


def test_a_harmless_opening_does_not_excuse_the_rest():
    assert risks(FILLER * 5 + "Hardcore porn videos with horny amateurs, and live sex cams. " * 25) == {"adult"}


def test_a_page_with_no_text_is_judged_by_its_address():
    urls = ["/news/man-stabbed-in-park", "/printer-gives-me-grief", "/recipes/killer-chili", "/tag/fire", "/tag/grief"]
    found = judged([""] * 5, urls=urls)
    assert found.filter(pl.col("risks").list.len() > 0)["page"].to_list() == [urls[0], urls[4]]


def test_the_evidence_quotes_the_page_and_an_excused_risk_is_left_out():
    pages = judged(["Guard shot dead in an armed robbery.", FILLER], unsafe_words=["guard"])
    table = risk_table(pages).filter(pl.col("probability") >= THRESHOLD)
    assert table["page", "risk"].rows() == [("/0000", "crime"), ("/0000", "death"), ("/0000", "unsafe_words")]
    assert "armed robbery" in table["evidence"][0]
    assert risk_detail(pages, ["crime"]).to_list() == ["death: shot dead; unsafe_words: guard", None]


WORDS = "shot dead passed away the baby lost weight die war tote getötet und Мир ゴルフ \n ’s 9/11 - film".split(" ")


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.sampled_from(WORDS), max_size=100).map(" ".join), min_size=1, max_size=4))
def test_a_page_is_judged_alike_in_any_company(texts):
    alone = [judged([text])["risk_evidence"].to_list()[0] for text in texts]
    assert judged(texts)["risk_evidence"].to_list() == alone


def test_of_stories_that_it_was_not_taught_on_most_grim_ones_are_caught_and_few_harmless_ones():
    stories = pl.read_csv(STORIES, separator="\t", quote_char=None)
    flagged, is_grim = judged(stories["text"])["risks"].list.len() > 0, stories["harm"] != "none"
    assert flagged.filter(is_grim).mean() > 0.9
    assert flagged.filter(~is_grim).mean() < 0.2


def test_a_safe_page_of_violent_fiction_is_in_no_category_of_real_deaths():
    recap = (
        "Who dies in the last season? The wizard is murdered in episode two, the dragon kills a whole army, and fans "
        "of the fantasy TV series mourn the death of their favourite character. Our recap of the show has spoilers."
    )
    obituary = "The actor has died at 81 after a long illness, his family said. Stars paid tribute before the funeral."
    found = matching.classify(pd.DataFrame({"url": ["/recap", "/obituary"], "text": [recap, obituary]}))
    of_death = found[found["category"].str.contains("Death")]
    assert set(of_death["page"]) == {"/obituary"}
