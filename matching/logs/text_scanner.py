"""Finding the fields of a text line, by following a layout."""

import re
from collections.abc import Sequence

import numpy as np

from matching.logs.formats import Slot
from matching.logs.layouts import Field, Layout
from matching.logs.spans import COMMA, END, QUOTE, SPACE, START, TAB, find, is_escaped
from matching.storage.intrinsics import inlined

# One row for each field. Up to `text_size` bytes of `text` must come first. The field then runs to the `closer` byte
# that has `follower` after it (any, if 0), passing over `inner` closers that belong to it.
STEP = np.dtype(
    [
        *((name, np.int32) for name in ("text", "text_size", "slot", "inner", "next_layout")),
        *((name, np.uint8) for name in ("closer", "follower", "optional", "is_list", "is_last")),
    ],
    align=True,
)
NO_SLOT = len(Slot)
_LINE_END = ord("\n")
_ONE_WORD = {Slot.CLIENT, Slot.FORWARDED, Slot.HOST, Slot.STATUS, Slot.BYTES}
_FREE_TEXT = {Slot.REQUEST, Slot.AGENT, Slot.COOKIE, Slot.TRAILER}
_WRITTEN_AS = {"%T": "::", "%R": ":", "%F": "--", "%D": "//"}


def compile_layouts(layouts: Sequence[Layout]) -> tuple[np.ndarray, np.ndarray]:
    """The steps of all layouts, and the text that they point into."""
    steps, text = [], b""
    for layout in layouts:
        next_layout = len(steps) + len(layout.fields)
        for field, following in zip(layout.fields, [*layout.fields[1:], None], strict=True):
            before = field.before.encode()
            closer, follower = _ending(field, following, layout)
            slot = NO_SLOT if field.slot is None else field.slot
            is_list = field.slot in (Slot.CLIENT, Slot.FORWARDED)
            place = len(text), len(before), slot, _inner_closers(field, closer), next_layout
            steps.append((*place, closer, follower, field.optional, is_list, following is None))
            text += before
    return np.array(steps, STEP), np.frombuffer(text + b" ", np.uint8).copy()


def _ending(field: Field, following: Field | None, layout: Layout) -> tuple[int, int]:
    after = (following.before if following else layout.after).encode()
    if following and following.slot == Slot.TRAILER:
        after += b" "
    if not after:
        separator = TAB if field.before.endswith("\t") else SPACE
        return (_LINE_END if field.slot in _FREE_TEXT else separator), 0
    one_word = after[0] == SPACE and (field.slot in _ONE_WORD or field.name == "one_word_user")
    return after[0], 0 if one_word or len(after) == 1 else after[1]


def _inner_closers(field: Field, closer: int) -> int:
    """A time may hold the very character that ends it."""
    if field.name == "time_local":
        return int(closer == SPACE)
    if field.name.startswith("strftime:"):
        return re.sub("%.", lambda code: _WRITTEN_AS.get(code[0], ""), field.name.partition(":")[2]).count(chr(closer))
    return 0


@inlined
def follow_layout(
    buffer: np.ndarray, at: int, end: int, steps: np.ndarray, first: int, text: np.ndarray, spans: np.ndarray, line: int
) -> bool:
    """Whether the line has the layout that starts at `steps[first]`. Fills in `spans[line]`."""
    for index in range(first, len(steps)):
        step = steps[np.uint64(index)]
        if not _starts_with(buffer, at, end, text, step.text, step.text_size):
            if not step.optional:
                return False
            # Other fields may stand before an optional one that is quoted.
            at = find(buffer, at + 1, end, QUOTE) - 1
            if step.text_size != 2 or not _starts_with(buffer, at, end, text, step.text, step.text_size):
                return True
        start = at + step.text_size
        at = _field_end(buffer, start, end, step)
        if at == end and step.closer > SPACE:
            return False
        spans[line, np.uint32(step.slot), START] = start
        spans[line, np.uint32(step.slot), END] = at
        if step.is_last:
            break
    return True


@inlined
def _starts_with(buffer: np.ndarray, at: int, end: int, text: np.ndarray, start: int, size: int) -> bool:
    if at + size > end:
        return False
    differences = 0
    for i in range(size):
        differences |= buffer[np.uint64(at + i)] ^ text[np.uint64(start + i)]
    return differences == 0


@inlined
def _field_end(buffer: np.ndarray, start: int, end: int, step: np.record) -> int:
    at, inner = start, step.inner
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
