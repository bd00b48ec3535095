"""Finding the fields of a text line, by following a layout."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from matching.kernels.intrinsics import inlined, load_word, positions_of
from matching.logs.formats import Slot
from matching.logs.layouts import Layout, LogField
from matching.logs.spans import COMMA, QUOTE, SPACE, TAB, find, is_escaped

# One row for each field. The `length` bytes of `text` must come first. The field then runs to the `closer` byte that
# has `follower` after it (any, if 0), passing over `inner` closers that belong to it.
STEP = np.dtype(
    [
        *((name, np.uint64) for name in ("text", "mask")),
        *((name, np.uint32) for name in ("length", "slot", "inner", "next_layout", "slots")),
        *((name, np.uint8) for name in ("closer", "follower", "optional", "is_list", "usual")),
    ],
    align=True,
)
NO_SLOT = len(Slot)
_LINE_END = ord("\n")
_ONE_WORD = {Slot.CLIENT, Slot.FORWARDED, Slot.HOST, Slot.STATUS, Slot.BYTES}
_FREE_TEXT = {Slot.REQUEST, Slot.AGENT, Slot.COOKIE, Slot.TRAILER}
_USUAL_LENGTH = {"remote_user": 1, "time_local": 26, "status": 3}
_WRITTEN_AS = {"%T": "::", "%R": ":", "%F": "--", "%D": "//"}


def compile_layouts(layouts: Sequence[Layout]) -> np.ndarray:
    """The steps of all layouts. Each also tells where the next layout starts, and has a bit for each of its `slots`."""
    compiled = [np.empty(0, STEP)]
    for layout in layouts:
        fields = zip(layout.fields, [*layout.fields[1:], None], strict=True)
        steps = np.array([step for field, following in fields for step in _steps(field, following, layout)], STEP)
        steps["next_layout"] = sum(map(len, compiled)) + len(steps)
        steps["slots"] = sum(1 << field.slot for field in layout.fields if field.slot is not None)
        compiled.append(steps)
    return np.concatenate(compiled, dtype=STEP)


def _steps(field: LogField, following: LogField | None, layout: Layout) -> Iterator[tuple[int, ...]]:
    """A text is compared eight bytes at a time, so a longer one takes more steps, each with an empty field."""

    def word(text: bytes) -> tuple[int, int, int]:
        return int.from_bytes(text, "little"), (1 << 8 * len(text)) - 1, len(text)

    before = field.before.encode()
    while len(before) > 8:
        yield *word(before[:8]), NO_SLOT, 0, 0, 0, before[8], 0, field.optional, False, 0
        before = before[8:]
    closer, follower = _ending(field, following, layout)
    slot, is_list = NO_SLOT if field.slot is None else field.slot, field.slot in (Slot.CLIENT, Slot.FORWARDED)
    inner = _inner_closers(field, closer)
    usual = 0 if inner or closer == QUOTE else _USUAL_LENGTH.get(field.name, 0)
    yield *word(before), slot, inner, 0, 0, closer, follower, field.optional, is_list, usual


def _ending(field: LogField, following: LogField | None, layout: Layout) -> tuple[int, int]:
    after = (following.before if following else layout.after).encode()
    if following and following.slot == Slot.TRAILER:
        after += b" "
    if not after:
        separator = TAB if field.before.endswith("\t") else SPACE
        return (_LINE_END if field.slot in _FREE_TEXT else separator), 0
    one_word = after[0] == SPACE and (field.slot in _ONE_WORD or field.name == "one_word_user")
    return after[0], 0 if one_word or len(after) == 1 else after[1]


def _inner_closers(field: LogField, closer: int) -> int:
    """A time may hold the very character that ends it."""
    if field.name == "time_local":
        return int(closer == SPACE)
    if field.name.startswith("strftime:"):
        return re.sub("%.", lambda code: _WRITTEN_AS.get(code[0], ""), field.name.partition(":")[2]).count(chr(closer))
    return 0


@inlined
def follow_layout(buffer: np.ndarray, at: int, end: int, steps: np.ndarray, first: int, fields: np.ndarray) -> bool:
    """Whether the line has the layout that starts at `steps[first]`. Fills in `fields`."""
    for index in range(first, steps[first].next_layout):
        step = steps[np.uint64(index)]
        if not _has_text(buffer, at, end, step):
            if not step.optional:
                return False
            # Other fields may stand before an optional one that is quoted.
            at = find(buffer, at + 1, end, QUOTE) - 1
            if step.length != 2 or not _has_text(buffer, at, end, step):
                return True
        start = at + step.length
        at = start + step.usual
        # Each search waits for the last. Confirming a guess does not, so the processor can run ahead.
        if not (step.usual and at < end and _ends_plainly_at(buffer, start, step)):
            at = _field_end(buffer, start, end, step)
        if at == end and step.closer > SPACE:
            return False
        fields[step.slot].start, fields[step.slot].end = start, at
    return True


@inlined
def _has_text(buffer: np.ndarray, at: int, end: int, step: np.record) -> bool:
    return (at + step.length <= end) & (load_word(buffer, at) & step.mask == step.text)


@inlined
def _ends_plainly_at(buffer: np.ndarray, start: int, step: np.record) -> bool:
    closers = np.uint64(positions_of(buffer, start, step.closer)) << np.uint64(63 - step.usual)
    follower = buffer[np.uint64(start + step.usual + 1)]
    return closers == np.uint64(1 << 63) and (step.follower == 0 or follower == step.follower)


@inlined
def _field_end(buffer: np.ndarray, start: int, end: int, step: np.record) -> int:
    at, inner = start, np.int64(step.inner)
    while True:
        at = find(buffer, at, end, step.closer)
        if at == end:
            break
        if inner:
            inner -= 1
        elif not (
            (step.follower and at + 1 < end and buffer[np.uint64(at + 1)] != step.follower)
            or (step.closer == QUOTE and is_escaped(buffer, start, at))
            or (step.is_list and at > start and buffer[np.uint64(at - 1)] == COMMA)
        ):
            break
        at += 1
    return at
