"""Finding the fields of a text line, by following a layout."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from matching.kernels.intrinsics import inlined, load_word, positions_of
from matching.logs.formats import SHAPES, Shape, Slot
from matching.logs.layouts import Layout, LogField
from matching.logs.spans import (
    COLON,
    COMMA,
    DASH,
    QUOTE,
    SLASH,
    SPACE,
    TAB,
    find,
    is_blank,
    is_dotted_number,
    is_escaped,
    shape_of,
)

# One row for each field. The `length` bytes of `text` must come first. The field then runs to the `closer` byte that
# has `follower` after it (any, if 0), passing over `inner` closers that belong to it. It must have one of `shapes`.
STEP = np.dtype(
    [
        *((name, np.uint64) for name in ("text", "mask")),
        *((name, np.uint32) for name in ("length", "slot", "inner", "next_layout", "slots", "shapes")),
        *((name, np.uint8) for name in ("closer", "follower", "optional", "is_list", "usual", "manner", "is_whole")),
    ],
    align=True,
)
NO_SLOT = len(Slot)
_PLAIN, _MAYBE_QUOTED, _WITH_PORT, _TO_THE_END = range(4)  # a step's `manner`
_MANNERS = {"address_and_port": _WITH_PORT, "message": _TO_THE_END}
_ANY_ADDRESS = int(Shape.IP | Shape.NUMBER | Shape.SYMBOLS)
_LINE_END = ord("\n")
_REFERRER, _AGENT, _TRAILER = map(int, (Slot.REFERRER, Slot.AGENT, Slot.TRAILER))
_ONE_WORD = {Slot.CLIENT, Slot.FORWARDED, Slot.PEER, Slot.HOST, Slot.STATUS, Slot.BYTES}
_FREE_TEXT = {Slot.REQUEST, Slot.AGENT, Slot.COOKIE, Slot.TRAILER}
_USUAL_LENGTH = {"remote_user": 1, "login": 1, "time_local": 26, "status": 3}
_WRITTEN_AS = {"%T": "::", "%R": ":", "%F": "--", "%D": "//"}


def compile_layouts(layouts: Sequence[Layout]) -> np.ndarray:
    """The steps of all layouts. Each also tells where the next layout starts, and has a bit for each of its `slots`."""
    compiled = [np.empty(0, STEP)]
    for layout in layouts:
        fields = zip(layout.fields, [*layout.fields[1:], None], strict=True)
        rows = [step for field, following in fields for step in _steps(field, following, layout)]
        steps = np.array([tuple(row.get(name, 0) for name in STEP.names or ()) for row in rows], STEP)
        steps["is_whole"] = layout.is_whole
        steps["next_layout"] = sum(map(len, compiled)) + len(steps)
        steps["slots"] = sum(1 << field.slot for field in layout.fields if field.slot is not None)
        compiled.append(steps)
    return np.concatenate(compiled, dtype=STEP)


def _steps(field: LogField, following: LogField | None, layout: Layout) -> Iterator[dict[str, int]]:
    """A text is compared eight bytes at a time, so a longer one takes more steps, each with an empty field."""

    def after_text(text: bytes, **step: int) -> dict[str, int]:
        word = {"text": int.from_bytes(text, "little"), "mask": (1 << 8 * len(text)) - 1, "length": len(text)}
        return word | {"optional": field.optional} | step

    before = field.before.encode()
    while len(before) > 8:
        yield after_text(before[:8], slot=NO_SLOT, closer=before[8])
        before = before[8:]
    closer, follower = _ending(field, following, layout)
    inner = _inner_closers(field, closer)
    slot, shapes = SHAPES.get(field.name, (None, 0))
    is_built_in = slot == field.slot and not field.maybe_quoted  # and no namesake in a format of the user's
    manner = _MANNERS.get(field.name, _PLAIN) if field.slot is not None else _PLAIN
    yield after_text(
        before,
        slot=NO_SLOT if field.slot is None else field.slot,
        closer=closer,
        follower=follower,
        inner=inner,
        shapes=shapes if is_built_in else 0,
        is_list=field.slot in (Slot.CLIENT, Slot.FORWARDED),
        usual=0 if inner or closer == QUOTE else _USUAL_LENGTH.get(field.name, 0),
        manner=_MAYBE_QUOTED if field.maybe_quoted else manner,
    )


def _ending(field: LogField, following: LogField | None, layout: Layout) -> tuple[int, int]:
    after = (following.before if following else layout.after).encode()
    if following and following.slot == Slot.TRAILER:
        after += b" "
    if not after:
        separator = TAB if field.before.endswith("\t") else SPACE
        return (_LINE_END if field.slot in _FREE_TEXT and not field.maybe_quoted else separator), 0
    is_one_word = field.slot in _ONE_WORD or field.name in ("one_word_login", "stamp", "number")
    return after[0], 0 if (after[0] == SPACE and is_one_word) or len(after) == 1 else after[1]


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
    is_at_agent = False
    for index in range(first, steps[first].next_layout):
        step = steps[np.uint64(index)]
        if not _has_text(buffer, at, end, step) and not (is_at_agent and step.slot == _AGENT):
            if not step.optional:
                return False
            # Other fields may stand before an optional one that is quoted.
            rest, at = at, find(buffer, at + 1, end, QUOTE) - 1
            if step.length != 2 or not _has_text(buffer, at, end, step):
                fields[_TRAILER].start, fields[_TRAILER].end = rest + (buffer[rest] == QUOTE), end
                return True
            if step.slot == _REFERRER and _is_agent_after_dash(buffer, at + 2, end):
                fields[_REFERRER].start, fields[_REFERRER].end = at - 1, at
                at, is_at_agent = at - 1, True
                continue
        start = at + step.length
        if step.manner:
            start, stop, at = _unusual_field(buffer, start, end, step)
            if at < 0:
                return False
        else:
            at = start + step.usual
            # Each search waits for the last. Confirming a guess does not, so the processor can run ahead.
            if not (step.usual and at < end and _ends_plainly_at(buffer, start, step)):
                at = _field_end(buffer, start, end, step)
            if at == end and step.closer > SPACE:
                return False
            stop = at
        if step.shapes and not _has_shape(buffer, start, stop, step):
            return False
        fields[step.slot].start, fields[step.slot].end = start, stop
    return at == end or not steps[first].is_whole


@inlined
def _has_shape(buffer: np.ndarray, start: int, end: int, step: np.record) -> bool:
    if step.shapes & _ANY_ADDRESS == _ANY_ADDRESS and is_dotted_number(buffer, start, end):
        return True
    return shape_of(buffer, start, end) & step.shapes != 0


@inlined
def _is_agent_after_dash(buffer: np.ndarray, start: int, end: int) -> bool:
    """Whether a bare dash stands for the referrer, since the quoted field from `start` is neither blank nor a URL."""
    stop = find(buffer, start, end, QUOTE)
    colon = find(buffer, start, stop, COLON)
    is_url = colon < min(stop, find(buffer, start, stop, SPACE)) and buffer[colon + 1] == SLASH
    is_after_dash = buffer[start - 3] == DASH and buffer[start - 4] == SPACE
    return is_after_dash and stop < end and not is_url and not is_blank(buffer, start, stop)


@inlined
def _unusual_field(buffer: np.ndarray, start: int, end: int, step: np.record) -> tuple[int, int, int]:
    """Where the value starts and stops, and where the line goes on: -1 if the field is not there."""
    if step.manner == _TO_THE_END:
        if step.closer != QUOTE:
            return start, end, end
        return start, end - 1, end if start < end and buffer[end - 1] == QUOTE else -1
    if step.manner == _WITH_PORT:
        stop = at = find(buffer, start, end, step.closer)
        while stop > start and buffer[np.uint64(stop)] != COLON:
            stop -= 1
        return start, stop if stop > start else at, at
    while step.closer == SPACE and start < end and buffer[np.uint64(start)] == SPACE:
        start += 1
    if start < end and buffer[np.uint64(start)] == QUOTE:
        stop = find(buffer, start + 1, end, QUOTE)
        while stop + 1 < end and buffer[np.uint64(stop + 1)] != step.closer:
            stop = find(buffer, stop + 1 + (buffer[np.uint64(stop + 1)] == QUOTE), end, QUOTE)  # two stand for one
        if stop < end:
            return start + 1, stop, stop + 1
    at = _field_end(buffer, start, end, step)
    return start, at, at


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
