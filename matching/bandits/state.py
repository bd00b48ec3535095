"""All that a bandit remembers, and its file. It holds evidence and no fitted weights, and each part is bounded."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

import polars as pl

from matching.bandits.evidence import thin, thin_by_pair
from matching.bandits.features import PAGE, feature_columns, stack
from matching.bandits.settings import BanditSettings
from matching.errors import InputError
from matching.storage.archive import ArchiveFormat
from matching.storage.files import LOCAL, FileSystem
from matching.storage.locks import sole_writer

_ANSWER = {"number": pl.Int64, "ad_id": pl.String, "prior": pl.Float64, "clicked": pl.Boolean}
CHOICES = {**_ANSWER, "request_id": pl.String, "pool": pl.Int64, "propensity": pl.Float64}
_ARCHIVE = {**_ANSWER, "weight": pl.Float64}
_POOLS: dict[str, Any] = {"pool": pl.Int64, "ad_id": pl.List(pl.String), "prior": pl.List(pl.Float64)}
_MAX_CHUNKS = 200
_PAIR_ROWS = 6  # times `memory`; thinning leaves at most 5
STATE_FILE = "bandit.zip"
LOCK_WAIT_S = 600


class FeedbackCounts(NamedTuple):
    """What became of each request_id of some feedback."""

    new: int
    clicks: int
    """Among the new, and the late clicks."""
    late_clicks: int
    """Clicks on choices that had been reported as not clicked."""
    repeated: int
    unknown: int


@dataclass
class State:
    settings: BanditSettings = field(default_factory=BanditSettings)
    choices: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=CHOICES))
    """The latest choices in order, with their requests' features. `clicked` is null until feedback comes."""
    archive: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=_ARCHIVE))
    """A weighted sample of the answered choices before those."""
    pair_archive: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=_ARCHIVE))
    """Another sample of the same, which keeps the totals of each page and ad."""
    pools: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=_POOLS))
    """The ads that each of the latest choices was made from."""
    ads: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema={"ad_id": pl.String}))
    """Each ad's latest features."""
    made: int = 0
    """The number of the next request."""
    answered: int = 0
    lapsed: int = 0
    """Choices that left the window with no feedback."""
    kernel: dict[str, float] = field(default_factory=dict)
    kernel_for: str = ""
    """The kind of model that the kernel was fitted for."""
    kernel_at: int = 0
    """How many choices had been answered by then."""

    def request_types(self) -> dict[str, pl.DataType]:
        return {**self.archive.schema, **self.choices.schema}

    def know(self, ads: pl.DataFrame) -> None:
        """Take these ads' features, and forget the ads that nothing refers to any more."""
        used = pl.concat([self.archive["ad_id"], self.pools["ad_id"].explode()]).unique()
        others = self.ads.filter(pl.col("ad_id").is_in(used.implode())).join(ads, "ad_id", "anti")
        self.ads = stack([others, ads.select("ad_id", *feature_columns(ads))]).sort("ad_id")

    def record(self, choices: pl.DataFrame, pools: pl.DataFrame, made: int) -> None:
        """In an order that leaves a state fit to save, wherever Ctrl-C stops it."""
        self.made = made
        new_pools = pools.filter(~pl.col("pool").is_in(self.pools["pool"].implode()))
        self.pools = _compact(pl.concat([self.pools, new_pools]))
        self.choices = _compact(stack([self.choices, choices]))
        if (extra := self.choices.height - self.settings.window) > 0:
            self._archive_oldest(extra)

    def _archive_oldest(self, count: int) -> None:
        leaving = self.choices.head(count)
        answered = _as_evidence(leaving)
        archive, by_pair = _compact(stack([self.archive, answered])), self.pair_archive
        if archive.height > 2 * self.settings.memory:
            archive = self._thinned(archive)
        if PAGE in answered:
            by_pair = _compact(stack([by_pair, answered]))
        if by_pair.height > _PAIR_ROWS * self.settings.memory:
            by_pair = self._thinned_by_pair(by_pair)
        self.choices, self.archive, self.pair_archive = self.choices.slice(count), archive, by_pair
        self.lapsed += leaving["clicked"].null_count()
        self.pools = self.pools.filter(pl.col("pool").is_in(self.choices["pool"].unique().implode()))

    def answer(self, feedback: pl.DataFrame, source: str) -> FeedbackCounts:
        """Takes (request_id, clicked) with distinct ids. A click stands once reported, whichever row comes first."""
        was, now = pl.col("clicked"), pl.col("reported")
        joined = self.choices.join(
            feedback.select("request_id", reported="clicked"), "request_id", "left", maintain_order="left"
        )
        known = joined["reported"].count()
        new = joined.select(now.filter(was.is_null()).count()).item()
        clicks = joined.select((now & ~was.fill_null(False)).sum()).item()
        late = joined.select((now & ~was).sum()).item()
        if feedback.height and not known:
            raise InputError(
                f"{source}: none of its request ids, such as {feedback['request_id'].min()!r}, is among the state's "
                f"latest {self.choices.height:,} choices. Check that it is for this state."
            )
        answered = joined.with_columns(clicked=pl.max_horizontal(was, now))
        # One answer at a time may well be a click, once the state has heard of an ad that was not clicked.
        is_lone = new == 1 and not (answered["clicked"].all() and self.archive["clicked"].all())
        if new and not is_lone and joined["reported"].all() and (waiting := answered["clicked"].null_count()):
            raise InputError(
                f"{source}: every row is a click, while {waiting:,} other choices have no feedback, so the ads would "
                "seem to be clicked every time. Add a row with clicked 0 for each ad that was shown and not clicked, "
                "or send those rows first. Nothing was learnt."
            )
        self.choices = answered.drop("reported")
        self.answered += new
        return FeedbackCounts(new, clicks, late, known - new - late, feedback.height - known)

    def evidence(self) -> pl.DataFrame:
        return self._thinned(stack([self.archive, _as_evidence(self.choices)]))

    def pair_evidence(self) -> pl.DataFrame:
        return self._thinned_by_pair(stack([self.pair_archive, _as_evidence(self.choices)]))

    def condensed(self) -> "State":
        """Enough to fit the model, and small enough to send to a worker."""
        emptied = replace(self, choices=self.choices.clear(), pools=self.pools.clear())
        return replace(emptied, archive=self.evidence(), pair_archive=self.pair_evidence())

    def awaited(self) -> pl.DataFrame:
        """The choices since the last answered one. Feedback on those before it may never come."""
        last = self.choices["clicked"].is_not_null().arg_true().last()
        return self.choices.slice(0 if last is None else int(last) + 1).tail(self.settings.memory)  # type: ignore[arg-type]

    def _thinned(self, evidence: pl.DataFrame) -> pl.DataFrame:
        return thin(evidence, self.settings.memory, self.settings.half_life, self.settings.seed)

    def _thinned_by_pair(self, evidence: pl.DataFrame) -> pl.DataFrame:
        return thin_by_pair(evidence, self.settings.memory, self.settings.half_life)


def _as_evidence(choices: pl.DataFrame) -> pl.DataFrame:
    return choices.select(*_ANSWER, *feature_columns(choices)).drop_nulls("clicked").with_columns(weight=1.0)


def _compact(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.rechunk() if frame.n_chunks() > _MAX_CHUNKS else frame


def _from_format_1(stored: dict[str, Any], _: ZipFile) -> dict[str, Any]:
    tables = {name: {"table": f"{name}.parquet"} for name in ("choices", "archive", "pools", "ads")}
    return stored | tables | {"pair_archive": tables["archive"]}  # the best guess at the pairs' totals


FORMAT = ArchiveFormat(State, 2, "Restore a copy, or name another folder.", _from_format_1)


def find_state(folder: str, files: FileSystem = LOCAL) -> State | None:
    if not files.find(_path(folder)):
        return None
    return FORMAT.read(files, _path(folder))


def read_state(folder: str, files: FileSystem = LOCAL) -> State:
    if (state := find_state(folder, files)) is None:
        raise _no_state(folder)
    return state


def write_state(folder: str, state: State) -> None:
    LOCAL.write(_path(folder), FORMAT.pack(state))


@contextmanager
def locked(folder: str, create: bool = True) -> Iterator[None]:
    """Wait until no other process is changing the state. The system frees the lock of one that is killed."""
    if "://" in folder or not folder.strip():
        raise InputError(f"--state {folder}: name a folder on a disk, since a state must be locked while it changes.")
    path = Path(folder).expanduser()
    if path.is_file():
        raise InputError(f"{folder} is a file. Name a folder for the state.")
    if not create and not path.is_dir():
        raise _no_state(folder)
    with sole_writer(folder, LOCK_WAIT_S):
        yield


def _path(folder: str) -> str:
    return f"{folder.rstrip('/')}/{STATE_FILE}"


def _no_state(folder: str) -> InputError:
    return InputError(f"{folder} holds no {STATE_FILE}. Name the folder that `admatch bandit choose` had as --state.")
