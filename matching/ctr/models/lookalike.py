"""Implicit look-alike modelling (Zhang, Chen and Wang 2016): one factorization machine each for browsing and clicks.

A click weight is the browsing weight of the same value plus a departure from it. A Gaussian prior on the departure is
the paper's bridge. So each example has two sets of codes, which are added, and a last code that names its task.

One term is not the paper's. For each field, a `leaning` says which browsing vectors go with more clicks, so that a few
labels tell of every user who reads alike, and of every page with a like audience.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import polars as pl

from matching.ctr.features import Field, Rows, category_field, encode
from matching.ctr.metrics import base_logit
from matching.ctr.models.history import USER
from matching.ctr.models.learner import Learner, Staged
from matching.ctr.models.networks import Array, Weights, fm, linear
from matching.ctr.models.neural import Centred, Examples, batch_size, descend, starting_weights
from matching.ctr.models.scorers import Scorer
from matching.ctr.sampling import Table, draw_sample, read_tables
from matching.ctr.settings import DataSettings, NetworkSettings
from matching.errors import InputError
from matching.storage.files import FileSystem
from matching.tables.cells import as_text
from matching.tables.columns import ROW, Column, match_header
from matching.tables.personal_data import without_personal_data

_KEYS = (
    USER,
    Column("page", synonyms=("page_id", "url", "page_url", "path", "domain", "item", "item_id"), required=True),
)
_VISITED = "a visit"
ALPHAS = (0.3, 0.1, 0.03, 0.01)
_BROWSING_PENALTY = 5.0
_DEPARTURE_PENALTY = 10.0
_OWN_PENALTY = 1.0
_BROWSING_EPOCHS = 8
_BROWSING_GAIN = 6.0
"""Multiplies the log-odds of browsing. A visit is far easier to tell from a random page than a click from none, so at
one scale the browsing weights would be too large a prior."""


def read_browsing(files: FileSystem, path: str, settings: DataSettings) -> Table:
    return sample_browsing(read_tables(files, path, _KEYS), settings, path)


def sample_browsing(batches: Iterable[Table], settings: DataSettings, source: str) -> Table:
    """At most `max_rows` visits."""
    visits = (replace(batch, frame=batch.frame.with_columns(pl.lit(1).alias(_VISITED))) for batch in batches)
    return draw_sample(visits, DataSettings(_VISITED, max_rows=settings.max_rows, seed=settings.seed), source).table


def shared_fields(clicks: Table, browsing: Table, seed: int) -> tuple[tuple[Field, ...], Rows]:
    """The fields of the columns that both tables have, user first, and the browsing task's rows.

    Each visit is a row that is "clicked". Beside it stands one that is not: the same user, on a page drawn at random.
    """
    own, theirs = (match_header(table.columns, _KEYS[:1], table.source)["user"] for table in (clicks, browsing))
    page = match_header(browsing.columns, _KEYS, browsing.source)["page"]
    own_page = match_header(clicks.columns, [replace(_KEYS[1], required=False)], clicks.source).get("page", "")
    names = {theirs: own, page: own_page or " page"}
    others = {name: clicks.find(name) for name in sorted(browsing.columns) if name not in names}
    names |= {name: spelt for name, spelt in others.items() if spelt and spelt not in names.values()}
    visits = pl.DataFrame({spelt: as_text(browsing.cells(name)) for name, spelt in names.items()})
    visits = visits.drop_nulls(visits.columns[:2]).sort(pl.all())

    fields: list[Field] = []
    for name in visits.columns:
        values = pl.concat([visits[name], as_text(clicks.cells(name))]) if name in clicks.columns else visits[name]
        fields += category_field(without_personal_data(Table(values.to_frame(name), browsing.source).cells(name)))
    users = as_text(clicks.cells(own))
    if [field.column for field in fields[:2]] != visits.columns[:2]:
        raise InputError(
            f"{browsing.source}: this needs several users and several pages, and some that repeat. "
            "Users must be ids, and not logins or addresses."
        )
    if not users.is_in(visits[own].implode()).any():
        raise InputError(
            f"{browsing.source}: no user here is in {clicks.source}, which has {users.drop_nulls().first()!r} "
            f"where this has {visits[own][0]!r}. Use the same user ids in both."
        )

    page = visits.columns[1]
    of_page = [name for name in visits.columns[1:] if visits.n_unique({page, name}) == visits[page].n_unique()]
    pages = visits.select(of_page).unique(maintain_order=True)
    unvisited = visits.with_columns(pages[np.random.default_rng(seed).integers(pages.height, size=visits.height)])
    unvisited = unvisited.join(visits, on=[own, page], how="anti", maintain_order="left")
    both = pl.concat([visits, unvisited]).with_row_index(ROW)
    rows = encode(Table(both, browsing.source), tuple(fields), np.arange(both.height) < visits.height)
    return tuple(field for field in fields if field.column in clicks.columns), rows


def _bridged(network: Callable[[Weights, Array], Array], weights: Weights, embedded: Array) -> Array:
    fields, browses = embedded.shape[1] // 2, embedded[:, -1, 0]
    logits = network(weights, embedded[:, :fields] + embedded[:, fields:-1])
    of_browsing = _BROWSING_GAIN * logits + weights["browsing_bias"] - weights["bias"]
    of_clicks = logits + (embedded[:, :fields] * weights["leaning"]).sum((1, 2))
    return browses * of_browsing + (1 - browses) * of_clicks


_BRIDGED_FM, _BRIDGED_LINEAR = partial(_bridged, fm), partial(_bridged, linear)


class _Bridge:
    """One table: the browsing weights, the departures, a code fixed at 0, and one fixed at 1 that marks browsing."""

    def __init__(self, visits: Rows, clicks: Rows, settings: NetworkSettings, seed: int, vectors: bool) -> None:
        self.vectors = vectors
        self.visits, self.clicks, self.settings, self.seed = visits, clicks, settings, seed
        self.first_departure = int(visits.starts[-1])
        self.nothing = self.first_departure + int(clicks.starts[-1])
        self.browsing_code = np.full(clicks.starts[-1], self.nothing)
        """For each code of the clicks."""
        for field, start in zip(clicks.fields, clicks.starts, strict=False):
            for shared, first in zip(visits.fields, visits.starts, strict=False):
                if shared is field:
                    self.browsing_code[start : start + field.size] = first + np.arange(field.size)
        self.is_browsing = np.arange(self.nothing + 2) < self.first_departure

    def start(self) -> np.ndarray:
        parts = [starting_weights("fm", rows, self.settings, self.seed)["table"] for rows in (self.visits, self.clicks)]
        table = np.pad(np.vstack(parts), ((0, 2), (0, 0)))
        table[-1, 0] = 1
        return table

    def train(
        self, table: np.ndarray, alpha: float, penalty: float, frozen: np.ndarray | bool = False
    ) -> Iterator[Weights]:
        """The loss is α times the sum over visits, and 1 - α times that over clicks, with the larger factor at 1."""
        fields = max(len(self.visits.fields), len(self.clicks.fields))
        tasks = [
            (alpha, self.visits, self.visits.codes, self.visits.codes[:, :0], self.nothing + 1),
            (
                1 - alpha,
                self.clicks,
                self.browsing_code[self.clicks.codes],
                self.first_departure + self.clicks.codes,
                self.nothing,
            ),
        ]
        parts = []
        for share, rows, browsing, departures, task in tasks:
            if share > 0:
                codes = np.full((len(rows), 2 * fields + 1), self.nothing, np.int32)
                codes[:, : browsing.shape[1]], codes[:, fields : fields + departures.shape[1]] = browsing, departures
                codes[:, -1] = task
                parts.append((codes, rows.clicked, np.full(len(rows), share / max(alpha, 1 - alpha))))
        examples = Examples(*map(np.concatenate, zip(*parts, strict=True)))
        penalties = np.full(len(table), _BROWSING_PENALTY)
        own = self.browsing_code == self.nothing  # an ad's weights, say, are all departure
        penalties[self.first_departure : self.nothing] = np.where(own, _OWN_PENALTY, penalty)
        start = {"table": table, "bias": np.array([base_logit(self.clicks.clicked)]), "browsing_bias": np.zeros(1)}
        return descend(
            _BRIDGED_FM if self.vectors else _BRIDGED_LINEAR,
            start | {"leaning": np.zeros((fields, table.shape[1]))},
            examples,
            penalties,
            batch_size(self.settings, len(examples.codes)),
            self.seed,
            frozen | (np.arange(len(table)) >= self.nothing),
        )

    def click_models(self, epochs: Iterator[Weights]) -> Iterator[Scorer]:
        for trained in islice(epochs, self.settings.epochs):
            browsing = trained["table"][self.browsing_code]
            added = browsing + trained["table"][self.first_departure : self.nothing]
            field = np.repeat(np.arange(len(self.clicks.fields)), np.diff(self.clicks.starts))
            added[:, 0] += (browsing * trained["leaning"][field]).sum(1)
            arrays = {"table": added if self.vectors else added[:, :1], "bias": trained["bias"]}
            yield Scorer("fm" if self.vectors else "linear", arrays)


def lookalike(name: str, visits: Rows, settings: NetworkSettings, seed: int) -> Learner:
    """`lookalike` learns both tasks at once, and its α is tuned. The disjoint ones learn browsing first and fix it, and
    `base` ignores it; having no α, they tune the prior on the departures."""
    vectors = name != "lookalike-disjoint-lr"

    def joint(rows: Rows, alpha: float) -> Iterator[Scorer]:
        bridge = _Bridge(visits, rows, settings, seed, vectors)
        return bridge.click_models(bridge.train(bridge.start(), alpha, _DEPARTURE_PENALTY))

    def apart(rows: Rows, penalty: float) -> Iterator[Scorer]:
        bridge = _Bridge(visits, rows, settings, seed, vectors)
        table = bridge.start()
        if name == "lookalike-base":
            table[bridge.is_browsing] = 0
        else:
            table = deque(islice(bridge.train(table, 1, penalty), _BROWSING_EPOCHS), maxlen=1)[0]["table"]
        return bridge.click_models(bridge.train(table, 0, penalty, frozen=bridge.is_browsing))

    if name == "lookalike":
        return Centred(Staged(joint, ALPHAS if settings.alpha is None else [settings.alpha]))
    return Centred(Staged(apart, (10.0, 3.0) if vectors else (3.0,)))
