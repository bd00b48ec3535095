import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from matching.content import words
from matching.content.settings import ContentSettings
from matching.errors import InputError


def words_of(text):
    texts = words.cut(pl.Series([text]), frozenset())
    return texts.words.gather(texts.occurrences).to_list()


def vectors(fitted, others=(), language="english", stop_words=()):
    def cut(texts):
        return words.cut(pl.Series(texts), frozenset(stop_words))

    vocabulary = words.fit_vocabulary([], [cut(fitted)], [], [], language)
    return vocabulary.vectors(vocabulary.tfidf(cut([*fitted, *others]))).toarray()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The Golfer’s ＣＬＵＢ, see https://example.com/x", ["the", "golfer", "club", "see"]),
        ("Größe und Ёлка", ["größe", "und", "ёлка"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("東京都のiPhone 猫", ["東京", "京都", "都の", "iphone", "猫"]),
        ("อาหาร", ["อา", "าห", "หา", "าร"]),
    ],
)
def test_every_script_gives_words(text, expected):
    assert words_of(text) == expected


def test_cosines_are_scikit_learns_where_the_weights_are_the_same(monkeypatch):
    monkeypatch.setattr(words, "IDF_POWER", 1)
    monkeypatch.setattr(words, "PAIR_WEIGHT", 1)
    texts = ["red golf ball red golf", "golf ball sale", "blue ball", "red wine sale today"]
    theirs = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2)).fit_transform(texts).toarray()
    ours = vectors(texts, language="none")
    np.testing.assert_allclose(ours @ ours.T, theirs @ theirs.T, atol=1e-3)


def test_forms_of_a_word_match_in_the_given_language():
    german, english = (vectors(["Häuser", "Haus"], language=language) for language in ("german", "english"))
    assert (german[0] @ german[1], english[0] @ english[1]) == (1, 0)


def test_unknown_words_weaken_a_match():
    golf, _, wordy = vectors(["golf", "wine"], ["golf zebra quartz"])
    assert 0 < golf @ wordy < 0.6


def test_a_stop_word_counts_only_where_it_is_rare():
    texts = ["the fire", "a fire", *(f"the thing{number}" for number in range(30))]
    found = vectors(texts, stop_words={"the", "fire"})
    assert found[0] @ found[1] > 0
    assert found[0] @ found[2] == 0


@pytest.mark.parametrize("name", ["German", "de", "de-AT"])
def test_a_language_may_be_named_by_its_code(name):
    assert ContentSettings(language=name).language == "german"


def test_an_unknown_language_is_refused_with_the_choices():
    with pytest.raises(InputError, match=r"klingon.*french, german"):
        ContentSettings(language="klingon")


def test_the_vocabulary_is_the_same_however_the_texts_are_batched():
    texts = pl.Series(["red golf balls", "the golf ball sale", "", "red wine sales", "golf"])

    def fitted(parts):
        cut = [words.cut(texts[rows], frozenset({"the"})) for rows in parts]
        found = words.fit_vocabulary(cut, cut, [], [], "english")
        return found.spellings.to_list(), found.pairs.tolist(), found.weights.tolist()

    assert fitted([slice(0, 5)]) == fitted([slice(0, 1), slice(1, 1), slice(1, 5)])


def test_long_texts_are_read_fewer_at_a_time():
    short, long = (list(words.batches(pl.Series(["x" * length] * 2000))) for length in (10, 10_000))
    assert short == [slice(0, 2000)]
    assert [row for rows in long for row in range(2000)[rows]] == list(range(2000))
    assert max(rows.stop - rows.start for rows in long) == 800  # 8 million characters
