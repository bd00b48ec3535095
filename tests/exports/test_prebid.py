import csv

from matching.content.taxonomy import builtin_taxonomy
from matching.exports.prebid import ids_in_2_2


def ids_of(name):
    taxonomy = builtin_taxonomy()
    return [taxonomy.ids[place] for place in taxonomy.lineage(taxonomy.place(name))][::-1]


def test_version_2_2_gets_its_own_parents_and_no_id_that_means_something_else_there():
    assert ids_in_2_2(ids_of("Elections")) == ["379", "386", "387"]
    assert ids_in_2_2(ids_of("Movies")) == ["324"]
    assert ids_in_2_2(ids_of("Fantasy")) == []  # 335 is Fantasy Movies there


def test_every_id_is_in_iabs_file_of_2_2_with_the_top_one_above_it(shared_data):
    with (shared_data / "iab" / "content-2.2.tsv").open(encoding="utf-8") as file:
        rows = list(csv.reader(file, delimiter="\t"))[2:]
    tops = {row[2].strip(): row[0] for row in rows if row[0] and not row[1]}
    top_of = {row[0]: tops.get(row[3].strip(), row[0]) for row in rows}
    for id in builtin_taxonomy().ids:
        ids = ids_in_2_2(ids_of(id))
        assert {top_of[each] for each in ids} <= set(ids), id
