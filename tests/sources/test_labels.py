import pytest

from matching.errors import InputError
from matching.sources.labels import read_labels
from matching.storage.files import LOCAL


def labels_in(folder, content):
    (folder / "labels.csv").write_text(content, encoding="utf-8")
    return read_labels(LOCAL, str(folder / "labels.csv"), ())


def test_a_label_is_for_a_text_a_page_or_an_ad(tmp_path):
    labels = labels_in(
        tmp_path,
        "Label,text,URL,ad id\nSports>Golf,Tee,,\n/Food/Pies,,https://a.example/pie/,\n"
        "Movies › Action/Adventure; 42,,,007\n,Not labelled yet,,\n",
    )
    assert labels.columns == ["category", "text", "page", "ad_id"]
    assert labels.rows() == [
        ("42", None, None, "007"),
        ("Food > Pies", None, "/pie", None),
        ("Movies > Action/Adventure", None, None, "007"),
        ("Sports > Golf", "Tee", None, None),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("category\nGolf\n", "no column `text` or"),
        ("category,text\nGolf,a\nPies,\n", "row 3.*labels nothing"),
        ("category,text\n,a\n", "no row has a category"),
    ],
)
def test_labels_of_nothing_are_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        labels_in(tmp_path, content)
