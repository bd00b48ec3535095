import io
import pickle
from contextlib import contextmanager
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_jobs.files import BeamFiles
from matching.errors import InputError
from matching.storage.files import LOCAL


class StoreInMemory:
    def __init__(self, objects):
        self.objects, self.fetches = objects, []

    def list(self, bucket, prefix):
        return [(name, len(content)) for name, content in self.objects.items() if name.startswith(prefix)]

    def size(self, bucket, name):
        return len(self.objects[name])

    def read(self, bucket, name, first, last):
        assert first <= last
        self.fetches.append(last + 1 - first)
        return self.objects[name][first : last + 1]

    def delete(self, bucket, names):
        for name in names:
            del self.objects[name]


@contextmanager
def bucket_of(objects):
    with mock.patch("beam_jobs.runners.stores._connect", return_value=StoreInMemory(objects)) as connect:
        yield connect.return_value


NAMES = ["a.log", "a.log.1", "site[1].log", "logs/b.log", "logs/2026/c.log", "logs/2026/c.txt", "logs-old/d.log"]


@pytest.mark.parametrize(
    "pattern",
    [
        "a.log",
        "a.log*",
        "*.log",
        "site[1].log",
        "logs",
        "logs/",
        "logs*",
        "logs/*/c.???",
        "**/*.log",
        "[ab].log",
        "lo",
        "",
    ],
)
def test_a_pattern_finds_in_a_bucket_what_it_finds_on_a_disk(pattern, tmp_path):
    for name in NAMES:
        LOCAL.write(f"{tmp_path}/{name}", name.encode())
    on_disk = [(path.removeprefix(str(tmp_path)), size) for path, size in LOCAL.find(f"{tmp_path}/{pattern}")]

    with bucket_of({"logs/": b"", **{name: name.encode() for name in NAMES}}):
        found = BeamFiles().find(f"s3://bucket/{pattern}")

    assert [(path.removeprefix("s3://bucket"), size) for path, size in found] == on_disk


def test_deleting_takes_a_name_literally_and_spares_its_neighbours():
    with bucket_of(dict.fromkeys(NAMES, b"")) as store:
        for name in ("logs", "a.log", "*.log"):
            BeamFiles().delete(f"s3://bucket/{name}")

    assert set(store.objects) == {"a.log.1", "site[1].log", "logs-old/d.log"}


OFFSETS = st.integers(0, 400_000)


@given(
    OFFSETS,
    st.lists(
        st.tuples(st.just("seek"), OFFSETS) | st.tuples(st.sampled_from(["read", "readline"]), OFFSETS | st.just(-1))
    ),
)
def test_a_remote_file_reads_as_its_bytes_do(size, calls):
    content = b"".join(b"%d\n" % number for number in range(70_000))[:size]
    plain = io.BytesIO(content)

    with bucket_of({"a": content}), BeamFiles().open("s3://bucket/a") as remote:
        for method, argument in calls:
            assert getattr(remote, method)(argument) == getattr(plain, method)(argument)
            assert remote.tell() == plain.tell()
        assert remote.seek(0, io.SEEK_END) == len(content)


def test_a_range_of_a_large_file_fetches_little_more_than_the_range():
    with bucket_of({"a": (b"x" * 99 + b"\n") * 500_000}) as store, BeamFiles().open("s3://bucket/a") as remote:
        remote.seek(30_000_050)
        remote.readline()
        remote.read(1_000_000)
        remote.readline()

    assert len(store.fetches) <= 3
    assert sum(store.fetches) < 1_200_000


def test_reading_a_whole_file_in_small_steps_takes_few_requests():
    with bucket_of({"a": bytes(50_000_000)}) as store, BeamFiles().open("s3://bucket/a") as remote:
        while remote.read(32_768):
            pass

    assert len(store.fetches) < 25
    assert sum(store.fetches) == 50_000_000


def test_a_file_that_shrinks_while_it_is_read_is_an_error():
    with bucket_of({"a": bytes(100)}) as store, BeamFiles().open("s3://bucket/a") as remote:
        store.objects["a"] = bytes(10)
        with pytest.raises(InputError, match="s3://bucket/a: the file changed"):
            remote.read()


def test_a_worker_that_cannot_see_the_launchers_folder_writes_nothing(tmp_path):
    on_worker = pickle.loads(pickle.dumps(BeamFiles(shared_folder=str(tmp_path / "pending"))))

    with pytest.raises(InputError, match="a worker cannot see this folder"):
        on_worker.write(str(tmp_path / "pending" / "part.parquet"), b"rows")

    assert not list(tmp_path.iterdir())
