import polars as pl
import pytest

from matching.errors import InputError
from matching.segments.continuity import Lineage, Profiles, read_lineage
from matching.storage.counts import Counts
from matching.storage.files import LOCAL
from matching.storage.pending_runs import PendingRun
from matching.storage.settings import OutputSettings


def changes(found):
    finding = found.manifest["findings"]["segments"]
    return finding["carried_on"], finding["appeared"], finding["ended"]


def publish_a_run_without_segments(out):
    pending = PendingRun.begin(LOCAL, OutputSettings(str(out)))
    pending.commit(pending.finished(Counts(), {}))


def profiles(**segments):
    """Segments of 100 users, who all read the home page, and half of whom read each of the given pages."""
    rows = [
        (int(name[1:]), page, 100 if page == "/" else 50)
        for name, pages in segments.items()
        for page in ["/", *pages.split()]
    ]
    pairs = pl.DataFrame(rows, ["segment", "page", "users"], orient="row")
    return Profiles.of({int(name[1:]): 100 for name in segments}, pairs)


def test_ids_carry_on_with_other_users_and_sizes_and_an_ended_id_is_never_used_again(find, readers):
    first = find(readers(golf=200, tennis=150, physics=100))
    assert first.ids == {"Golf": 1, "Tennis": 2, "Physics": 3}
    second = find(readers(seed=1, tennis=200, golf=100), key="tuesday")
    assert second.ids == {"Golf": 1, "Tennis": 2}
    assert changes(second) == ([1, 2], [], [3])
    assert second.manifest["findings"]["segments"]["previous_run"] == first.manifest["id"]
    third = find(readers(seed=2, cinema=200, tennis=100, golf=150), key="wednesday")
    assert third.ids == {"Golf": 1, "Tennis": 2, "Movies": 4}
    assert changes(third) == ([1, 2], [4], [])


def test_ids_outlast_any_number_of_nights_with_too_few_users_for_a_segment(find, readers):
    first = find(readers(golf=150, physics=100))
    assert first.ids == {"Golf": 1, "Physics": 2}
    for _ in range(4):
        thin = find(readers(golf=10))
        assert (thin.ids, changes(thin)) == ({}, ([], [], []))
    later = find(readers(seed=1, physics=150, golf=100))
    assert later.ids == {"Golf": 1, "Physics": 2}
    assert later.manifest["findings"]["segments"]["previous_run"] == first.manifest["id"]


def test_ids_carry_on_when_most_articles_are_new(find, readers):
    find(readers(golf=300, physics=200))
    assert find(readers(seed=1, first_story=18, physics=300, golf=200)).ids == {"Golf": 1, "Physics": 2}


def test_previous_names_another_folder_and_looks_past_a_run_without_segments(find, readers, tmp_path):
    find(readers(golf=150, physics=100), out="monday")
    publish_a_run_without_segments(tmp_path / "monday")
    found = find(readers(seed=1, physics=150, golf=100), out="tuesday", previous=str(tmp_path / "monday"))
    assert found.ids == {"Golf": 1, "Physics": 2}


def test_a_named_folder_without_segments_is_refused(tmp_path):
    publish_a_run_without_segments(tmp_path)
    pending = PendingRun.begin(LOCAL, OutputSettings(str(tmp_path)))
    assert read_lineage(pending, None).next_id == 1
    with pytest.raises(InputError, match="no run with segments"):
        read_lineage(pending, str(tmp_path))


def test_sharing_the_home_page_does_not_make_two_segments_the_same():
    before = Lineage("run", 9, profiles(s1="/a /b", s2="/c /d"))
    assert before.ids_for(profiles(s0="/x /y", s1="/a /b")) == [9, 1]


def test_of_a_segment_that_splits_the_more_alike_part_keeps_the_id():
    before = Lineage("run", 3, profiles(s1="/a /b /c", s2="/x /y"))
    assert before.ids_for(profiles(s0="/c", s1="/x /y", s2="/a /b")) == [3, 2, 1]
