import pytest

from matching.content.taxonomy import Taxonomy, builtin_taxonomy, read_taxonomy
from matching.errors import InputError
from matching.storage.files import LOCAL


@pytest.fixture
def read(tmp_path):
    def from_text(text):
        (tmp_path / "taxonomy.csv").write_text(text)
        return read_taxonomy(LOCAL, str(tmp_path / "taxonomy.csv"))

    return from_text


@pytest.mark.parametrize("spelling", ["512", "Golf", " golf ", "Sports > Golf", "SPORTS>golf"])
def test_a_category_resolves_by_id_name_or_path(spelling):
    assert builtin_taxonomy().resolve(spelling) == "Sports > Golf"


def test_an_unknown_category_resolves_to_nothing_and_has_no_descendants():
    assert builtin_taxonomy().resolve("Travel > Golf") is None
    assert builtin_taxonomy().descendants("Quidditch") == []


def test_children_may_come_before_their_parents_and_inherit_sensitivity(read):
    taxonomy = read("id,name,parent_id,sensitive\n3,Pills,2.0,\n2,Remedies,1,yes\n1,Shop,0,\n4,Hats,1,\n")
    assert taxonomy.paths == ["Shop", "Shop > Remedies", "Shop > Remedies > Pills", "Shop > Hats"]
    assert taxonomy.sensitive == [False, True, True, False]
    assert taxonomy.descendants("remedies") == ["Shop > Remedies", "Shop > Remedies > Pills"]


def test_each_ancestor_gets_half_of_its_child():
    taxonomy = Taxonomy().with_paths(["a > b > c"])
    assert taxonomy.with_ancestors.toarray().tolist() == [[1, 0, 0], [0.5, 1, 0], [0.25, 0.5, 1]]


def test_of_two_categories_with_one_name_the_higher_wins():
    assert Taxonomy().with_paths(["Books > Travel", "Travel"]).resolve("travel") == "Travel"


def test_a_users_category_takes_the_sensitivity_and_iab_id_of_its_namesake():
    taxonomy = Taxonomy().with_paths(["Golf", "Debt", "Diabetes care", "Religion", "Widgets"])
    assert {path for path, flag in zip(taxonomy.paths, taxonomy.sensitive, strict=True) if not flag} == {
        "Golf",
        "Widgets",
    }
    assert [taxonomy.iab_ids[taxonomy.place(name)] for name in ("Golf", "Widgets")] == ["512", None]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,A,\n1,B,", "id of an earlier row"),
        ("1,A,\n2,B,9", "'2' has the parent '9'"),
        ("1,A,2\n2,B,1", "leads to no top category"),
        ("1,A,\n2,,1", "must be filled in"),
        ("1,Golf,\n2,golf,", "same name and parent"),
        ("", "no category|no rows"),
    ],
)
def test_a_broken_tree_is_refused_with_the_file_and_the_cause(read, rows, message):
    with pytest.raises(InputError, match=f"taxonomy.csv.*({message})"):
        read(f"id,name,parent_id\n{rows}\n")


@pytest.mark.parametrize(("version", "size"), [("2.2", 710), ("3.1", 704)])
def test_iabs_files_are_read_as_published(shared_data, version, size):
    taxonomy = read_taxonomy(LOCAL, str(shared_data / "iab" / f"content-{version}.tsv"))
    assert len(taxonomy) == size
    assert taxonomy.resolve("Antarctica") is None
    assert taxonomy.iab_ids[taxonomy.place("Golf")] == "512"
    assert [taxonomy.sensitive[taxonomy.place(name)] for name in ("Menopause", "Smart Home")] == [True, False]


def test_a_chain_of_parents_past_the_limit_is_refused(tmp_path):
    (tmp_path / "deep.csv").write_text("id,name,parent_id\n" + "".join(f"{n + 1},Level {n},{n}\n" for n in range(5000)))
    with pytest.raises(InputError, match="category '21' is over the limit of 20 levels"):
        read_taxonomy(LOCAL, str(tmp_path / "deep.csv"))


@pytest.mark.parametrize("typed", ["GOLF", "Golf.", "Ｇｏｌｆ"])
def test_a_name_resolves_however_it_is_typed(typed):
    assert builtin_taxonomy().resolve(typed) == "Sports > Golf"


def test_a_name_is_not_sensitive_for_being_part_of_a_few_sensitive_ones():
    taxonomy = Taxonomy().with_paths(["Games", "Video", "Life", "Debt"])
    assert [path for path, marked in zip(taxonomy.paths, taxonomy.sensitive, strict=True) if marked] == ["Debt"]
